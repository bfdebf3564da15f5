"""What the survey makes of files, settings and names. No name goes to a real resolver."""

import asyncio
import socket
import threading
import time
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_agent.config.settings import Settings
from fogward_agent.site.host_names import HostNameCache
from fogward_agent.site.leases import read_leases
from fogward_agent.site.neighbours import NeighbourTable
from fogward_agent.site.servers import Lifeline, read_servers
from fogward_agent.site.survey import survey
from fogward_core.base.addresses import PRIVATE_RANGES, format_address

OWN = {ip_address("10.0.0.5")}
DHCLIENT = """\
lease {
  fixed-address 10.0.0.5;
  option dhcp-server-identifier 10.0.0.9;
}
lease {
  interface "eth0";
  fixed-address 10.0.0.5;
  option ntp-servers 10.0.0.2,10.0.0.3;
  option dhcp-server-identifier 10.0.0.1;
}
"""
NETWORKD = "ADDRESS=10.0.0.5\nSERVER_ADDRESS=10.0.0.1\nNTP=10.0.0.2 10.0.0.3\n"
NETWORK_MANAGER = """\
[dhcp4]
dhcp4.dhcp_server_identifier=10.0.0.1
dhcp4.ip_address=10.0.0.5
dhcp4.ntp_servers=10.0.0.2 10.0.0.3
"""
DHCPCD = (
    bytes([*bytes(16), 10, 0, 0, 5]).ljust(236, b"\0")
    + bytes([99, 130, 83, 99, 53, 1, 5, 0, 54, 4, 10, 0, 0, 1])
    + bytes([42, 8, 10, 0, 0, 2, 10, 0, 0, 3, 255])
)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def addresses(*texts):
    return set(map(ip_address, texts))


@pytest.fixture
def no_netlink(monkeypatch):
    monkeypatch.delattr(socket, "AF_NETLINK", raising=False)


@pytest.mark.parametrize(
    ("name", "lease"),
    [
        ("var/lib/dhcp/dhclient.eth0.leases", DHCLIENT),
        ("run/systemd/netif/leases/2", NETWORKD),
        ("run/NetworkManager/devices/2", NETWORK_MANAGER),
        ("var/lib/dhcpcd/eth0.lease", DHCPCD),
    ],
    ids=["dhclient", "networkd", "NetworkManager", "dhcpcd"],
)
def test_a_lease_names_its_servers_while_it_is_in_use(tmp_path, name, lease):
    servers = read_servers(write(tmp_path, {name: lease}), OWN)
    assert (servers.dhcp, servers.ntp) == (addresses("10.0.0.1"), {"10.0.0.2", "10.0.0.3"})
    assert not any(read_servers(tmp_path, addresses("10.7.7.7")))


def test_resolvers_and_time_servers_are_read_and_comments_and_pools_are_not(tmp_path):
    files = {
        "etc/resolv.conf": "# nameserver 10.1.0.9\r\nnameserver 10.1.0.1\r\nnameserver nonsense\n",
        "run/systemd/resolve/resolv.conf": "nameserver fe80::1%eth0\n",
        "etc/dnsmasq.d/up": "server=10.1.0.2#5353\nserver=/lab.test/10.1.0.3\nserver=/lan/\n",
        "etc/dnsmasq.d/folder/ignored": "server=10.1.0.8\n",
        "etc/systemd/timesyncd.conf": "[Time]\n#NTP=10.2.0.9\nNTP=10.2.0.1 time.test\n",
        "etc/chrony/chrony.conf": "pool many.test\nserver 10.2.0.2 iburst\nserver 0.pool.test\n",
        "etc/ntp.conf": "server -6 fd00::123 # ours\n",
    }
    servers = read_servers(write(tmp_path, files), OWN)
    assert servers.resolvers == addresses("10.1.0.1", "fe80::1", "10.1.0.2", "10.1.0.3")
    assert servers.ntp == {"10.2.0.1", "time.test", "10.2.0.2", "fd00::123"}


@settings(deadline=None, max_examples=50)
@given(junk=st.binary(max_size=40))
def test_damage_after_a_lease_loses_nothing(tmp_path_factory, junk):
    files = {
        "var/lib/dhcpcd/eth0.lease": DHCPCD[:-1] + junk,
        "var/lib/dhcpcd/short.lease": junk,
        "run/systemd/netif/leases/2": NETWORKD.encode() + junk,
    }
    root = write(tmp_path_factory.getbasetemp() / "damaged", files)
    assert ip_address("10.0.0.1") in read_servers(root, OWN).dhcp


@pytest.mark.usefixtures("no_netlink")
def test_without_netlink_the_settings_and_files_are_enough(tmp_path):
    known = {
        "broker.test": ["10.3.0.1", "fd00::3"],
        "node-2": ["10.4.0.2"],
        "time.test": ["10.2.0.1"],
    }
    write(tmp_path, {"etc/resolv.conf": "nameserver 10.1.0.1\nnameserver 127.0.0.53\n"})
    write(tmp_path, {"etc/chrony.conf": "server time.test\n"})
    configured = Settings(
        keys=tmp_path,
        broker="mqtt://broker.test:1884",
        peers="node-2:7470,node-3@10.4.0.3:7470",
        netflow_exporters="10.5.0.1,10.6.0.0/16",
        protected="10.7.0.9/24,10.1.0.1",
        lifelines="10.8.0.1:443",
    )
    names = HostNameCache(known.__getitem__)
    findings = asyncio.run(survey(configured, root=tmp_path, names=names))

    assert (findings.local, findings.own) == (PRIVATE_RANGES, ())
    assert dict(findings.protections) == {
        "10.1.0.1/32": "this gateway's DNS resolver",
        "10.2.0.1/32": "this gateway's NTP server",
        **dict.fromkeys(("10.3.0.1/32", "fd00::3/128"), "the MQTT broker"),
        **dict.fromkeys(("10.4.0.2/32", "10.4.0.3/32"), "a peer of this node"),
        "10.5.0.1/32": "a NetFlow exporter",
        "10.7.0.0/24": "in the setting protected",
    }
    assert set(findings.lifelines) == {
        *(Lifeline("10.1.0.1", kind, 53, "DNS") for kind in ("udp", "tcp")),
        Lifeline("10.2.0.1", "udp", 123, "NTP"),
        *(Lifeline(host, "tcp", 1884, "MQTT") for host in known["broker.test"]),
        *(Lifeline("10.8.0.1", kind, 443, "the setting lifelines") for kind in ("udp", "tcp")),
    }
    assert asyncio.run(survey(configured, root=tmp_path, names=names)) == findings


@pytest.mark.usefixtures("no_netlink")
def test_given_local_networks_replace_the_found_ones(tmp_path):
    assert asyncio.run(survey(Settings(local="10.1.0.0/16"), root=tmp_path)).local == (
        "10.1.0.0/16",
    )


@pytest.mark.usefixtures("no_netlink")
def test_without_netlink_no_neighbour_is_known():
    neighbours = NeighbourTable()
    assert neighbours.refresh() == []


def test_a_fresh_answer_is_not_asked_for_again():
    asked = []
    names = HostNameCache(lambda name: asked.append(name) or ["10.0.0.1"])
    for _ in range(3):
        assert names.resolve(["a.test", "::ffff:10.0.0.2"]) == {
            "a.test": addresses("10.0.0.1"),
            "::ffff:10.0.0.2": addresses("10.0.0.2"),
        }
    assert asked == ["a.test"]


def test_the_last_answer_stands_until_there_is_another():
    answers = [["10.0.0.1"], None, None, ["10.0.0.2"]]

    def ask(_):
        if (answer := answers.pop(0) if answers else None) is None:
            raise socket.gaierror
        return answer

    names, seen = HostNameCache(ask, fresh_seconds=0), set()
    deadline = time.monotonic() + 30
    while ip_address("10.0.0.2") not in seen and time.monotonic() < deadline:
        (address,) = names.resolve(["a.test"])["a.test"]
        seen.add(address)
        time.sleep(0.001)
    assert seen == addresses("10.0.0.1", "10.0.0.2")


def test_a_resolver_that_hangs_is_asked_once_and_not_waited_for():
    asked, released = [], threading.Event()

    def ask(name):
        asked.append(name)
        released.wait(10)
        return ["10.0.0.1"]  # which only a caller that waited would see

    names = HostNameCache(ask, timeout=0.2)
    assert [names.resolve(["a.test"]) for _ in range(3)] == [{"a.test": set()}] * 3
    released.set()
    assert asked == ["a.test"]


def test_the_leases_of_dnsmasq_and_isc_dhcpd_are_read(tmp_path):
    def isc(address, state, last_byte):
        return (
            f"lease {address} {{\n  starts 6 2027/01/02 05:00:00;\n  binding state {state};\n"
            f"  next binding state free;\n  hardware ethernet 02:00:00:00:00:{last_byte};\n"
            '  uid "\\001\\002";\n  client-hostname "K\\303\\274che \\"2\\"";\n}\n'
        )

    files = {
        "var/lib/misc/dnsmasq.leases": "1798900000 02:00:00:00:00:0a 10.0.0.10 camera ff:01\n"
        "0 02:00:00:00:00:0b 10.0.0.11 * *\nduid 00:01\n1798900000 7 fd00::7 * 00:01\n",
        "var/lib/dhcp/dhcpd.leases": isc("10.0.1.1", "active", "01")
        + isc("10.0.1.2", "active", "02")
        + isc("10.0.1.1", "free", "01"),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert {format_address(key): lease for key, lease in read_leases(tmp_path).items()} == {
        "10.0.0.10": ("02:00:00:00:00:0a", "ff:01", "camera"),
        "10.0.0.11": ("02:00:00:00:00:0b", None, ""),
        "10.0.1.2": ("02:00:00:00:00:02", '"\\001\\002"', r'k\xc3\xbcche "2"'),
    }
    assert not any(each.name for each in read_leases(tmp_path, with_names=False).values())
