"""gRPC clients resolve names as the system does.

nss-myhostname stands for mDNS here. It is another NSS source that is neither DNS nor /etc/hosts,
and it gives the addresses of a host's routers for the name `_gateway`.
"""

import sys
from ctypes.util import find_library
from types import SimpleNamespace

import pytest

from fogward_proto.pki.authority import create_fleet
from tests.command import FOGWARD, fogward
from tests.gateway.premises import GatewayAgent, eventually

ALONE = {"conntrack": False, "gossip_interval": 1}
# A lookup that never ends, as glibc's own gives up within minutes.
STUCK = """
import socket, sys, threading
from fogward_cli.main import main
from fogward_proto.runtime import resolver
resolver.LOOKUP_TIMEOUT = 0.1
socket.getaddrinfo = lambda *_, **__: threading.Event().wait()
main()
"""


@pytest.fixture
def device(bed, tmp_path):
    if not find_library("nss_myhostname"):
        pytest.skip("needs libnss-myhostname")
    (sources := tmp_path / "nsswitch.conf").write_text("hosts: myhostname\n")
    # Each `ip netns exec` has a mount namespace of its own.
    bed.device.prefix += ["sh", "-c", 'mount --bind "$0" /etc/nsswitch.conf && exec "$@"', sources]
    return bed.device


@pytest.fixture
def keys(tmp_path):
    assert fogward("init", tmp_path / "keys", "--aggregator", "hub").returncode == 0
    return tmp_path / "keys"


def test_commands_gossip_and_rounds_reach_a_name_that_only_nss_knows(bed, device, keys, tmp_path):
    # The name has an address of each family, and each server listens on only one.
    hub = "--keys", keys / "hub", "--state-dir", tmp_path / "hub", "--listen", "[fd77::1]:7480"
    bed.gateway.start(*FOGWARD, "aggregator", *hub)
    first = {"keys": keys / "node-1", "gossip_listen": "192.168.77.1:7470"}
    GatewayAgent(bed, tmp_path / "first", **first, **ALONE).launch()
    calls = {"peers": "node-1@_gateway:7470", "aggregator": "hub@_gateway:7480", "detector": "svm"}
    second = GatewayAgent(
        SimpleNamespace(gateway=device), tmp_path / "second", keys=keys / "node-2", **calls, **ALONE
    ).start()
    eventually(lambda: "joined the rounds of hub" in second.log)
    eventually(lambda: "between here and node-1" in second.log)  # it answered, with another basis

    def command(*arguments, check=True):
        return device.run(*FOGWARD, *arguments, "--keys", keys / "operator", check=check)

    assert "node-1" in command("status", "--node", "node-1@_gateway:7470").stdout
    assert "hub averages" in command("aggregator", "status", "hub@_gateway:7480").stdout
    unknown = command("status", "--node", "node-1@barn.local:7470", check=False)
    assert "the name barn.local does not resolve" in " ".join(unknown.stderr.split())


def test_a_stuck_lookup_holds_up_neither_the_answer_nor_the_exit(bed, tmp_path):
    create_fleet(tmp_path, 1)
    remote = "--node", "node-1@barn.local:7470", "--keys", tmp_path / "operator"
    result = bed.device.run(sys.executable, "-c", STUCK, "status", *remote, check=False)
    assert result.returncode == 1
    assert "barn.local did not resolve" in " ".join(result.stderr.split())
