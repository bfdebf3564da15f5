"""An agent in a container finds the host's servers in the copy of its files."""

import os
from ipaddress import ip_address

from deploy.copy_host_files import copy_once
from fogward_agent.site.servers import HOST_COPY, read_servers
from tests.agent.site.test_survey import DHCPCD, OWN, addresses, write


def test_the_hosts_servers_count_and_the_containers_do_not(tmp_path):
    container = write(tmp_path / "container", {"etc/resolv.conf": "nameserver 8.8.8.8\n"})
    files = {
        "run/resolvconf/resolv.conf": "nameserver 127.0.0.1\nnameserver 10.1.0.1\n",
        "etc/dnsmasq.conf": "server=10.1.0.2\n",
        "etc/chrony/conf.d/site.conf": "server 10.2.0.2\n",
        "var/lib/dhcpcd5/eth0.lease": DHCPCD,
        "etc/shadow": "secret",
        "etc/chrony/chrony.keys": "secret",
    }
    host, copy = write(tmp_path / "host", files), container / HOST_COPY
    (host / "var/run").symlink_to("/run")
    (host / "etc/resolv.conf").symlink_to("../var/run/resolvconf/resolv.conf")
    (host / "etc/ntp.conf").symlink_to("/etc/ntp.conf")
    os.mkfifo(host / "etc/chrony.conf")

    copy_once(host, copy)
    servers = read_servers(container, OWN)
    assert servers.resolvers == addresses("127.0.0.1", "10.1.0.1", "10.1.0.2")
    assert servers.dhcp == addresses("10.0.0.1")
    assert servers.ntp == {"10.0.0.2", "10.0.0.3", "10.2.0.2"}
    assert not any(b"secret" in each.read_bytes() for each in copy.rglob("*") if each.is_file())

    unchanged = (copy / "etc/dnsmasq.conf").stat().st_ino
    write(host, {"run/resolvconf/resolv.conf": "nameserver 10.1.0.7\n"})
    (host / "var/lib/dhcpcd5/eth0.lease").unlink()
    copy_once(host, copy)
    servers = read_servers(container, OWN)
    assert ip_address("10.1.0.7") in servers.resolvers and not servers.dhcp
    assert (copy / "etc/dnsmasq.conf").stat().st_ino == unchanged
