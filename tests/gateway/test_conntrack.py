"""The conntrack source against the real kernel, in the gateway's namespace."""

import json
import os
import signal
import sys
import time
from types import SimpleNamespace

import pytest

from fogward_agent.netlink.conntrack import ESTABLISHED, TIME_WAIT
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, UNKNOWN, Phase
from tests.gateway.premises import eventually
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    GATEWAY,
    ROUTER,
    SERVER,
    SERVER6,
    UPLINK,
    end,
)

LISTENER = "-m", "tests.gateway.conntrack_listener"
TRACK = "table inet track { chain seen { type filter hook prerouting priority 0; ct state new; }; }"
NAT = f"""table ip nat {{
    chain in {{
        type nat hook prerouting priority dstnat; iif wan tcp dport 8080 dnat to {DEVICE}:7000;
    }}
    chain out {{ type nat hook postrouting priority srcnat; oif wan masquerade; }}
}}"""
ZONES = """table inet zones {
    chain out {
        type filter hook output priority raw
        meta nfproto ipv6 meta l4proto tcp ct zone set 300
        meta nfproto ipv4 meta l4proto udp ct original zone set 7
    }
}"""
DEAF = "table ip deaf { chain in { type filter hook input priority 0; policy drop; }; }"
ACCOUNTING = "net.netfilter.nf_conntrack_acct"

# Sends a byte every tenth of a second for as long as the client stays.
TICKER = """
import socket, time
with socket.create_server(("", 7000), family=socket.AF_INET6, dualstack_ipv6=True) as server:
    connection, _ = server.accept()
    while True:
        connection.send(b".")
        time.sleep(0.1)
"""
CLIENT = """
import socket, sys, time
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as connection:
    leave = time.monotonic() + float(sys.argv[3])
    while time.monotonic() < leave:
        connection.recv(100)
"""
ANSWERER = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as listener:
    listener.bind(("", 9999))
    while True:
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"here", listener.recvfrom(100)[1])
"""
ASKER = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as asker:
    asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    asker.sendto(b"anybody?", ("192.168.77.255", 9999))
    asker.recv(100)
"""
LOOK_UP = """
import json, socket, subprocess
from fogward_agent.netlink import conntrack, messages
from fogward_agent.sources.conntrack.entries import parse_entries, requests_for
link = conntrack.subscribe()
conntrack.switch_on()
for host in ("127.0.0.1", "::1"):
    family = socket.getaddrinfo(host, 0)[0][0]
    with socket.create_server((host, 7000), family=family) as server:
        socket.create_connection((host, 7000)).close()
        server.accept()[0].close()
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"", (host, 53))
    subprocess.run(["ping", "-c1", host], stdout=subprocess.DEVNULL)
def read_entries(datagrams):
    entries, errors = parse_entries(messages.split(b"".join(datagrams)), 0.0)
    assert not errors
    return entries
events = read_entries(messages.datagrams(link, 100, 4096))
found = read_entries(next(conntrack.look_up([requests_for(events)])))
shown = {"states": events["tcp_state"][events["protocol"] == 6].tolist()}
for name, entries in (("asked", events), ("found", found)):
    shown[name] = entries[["id", "protocol"]].tolist()
print(json.dumps(shown))
"""


class Listener:
    def __init__(self, gateway, path, prefix):
        self._path = path
        with path.open("w") as output:
            self.process = gateway.start(*prefix, sys.executable, *LISTENER, stdout=output)
        eventually(self._lines)

    def _lines(self):
        assert self.process.poll() is None
        lines = self._path.read_text().split("\n")[:-1]
        return [SimpleNamespace(**json.loads(line)) for line in lines]

    @property
    def state(self):
        return [line for line in self._lines() if not hasattr(line, "id")][-1]

    def reports(self, **wanted):
        reports = (line for line in self._lines() if hasattr(line, "id"))
        return [each for each in reports if wanted.items() <= vars(each).items()]

    def wait_for(self, count=1, **wanted):
        return eventually(lambda: found if len(found := self.reports(**wanted)) >= count else None)


@pytest.fixture
def listen(bed, tmp_path):
    def start(*prefix, rules=TRACK):
        bed.gateway.run("nft", "-f", "-", input=rules)
        return Listener(bed.gateway, tmp_path / f"{time.monotonic_ns()}.jsonl", prefix)

    return start


def serve(host, *command, port):
    host.start(*command)
    eventually(lambda: host.run("ss", "-Hltn", f"sport = {port}").stdout)


@pytest.mark.parametrize(("src", "dst"), [(DEVICE, SERVER), (DEVICE6, SERVER6)])
def test_a_connection_is_reported_as_it_opens_runs_and_ends(bed, listen, src, dst):
    listener = listen(rules=f"{TRACK}\n{NAT}")
    serve(bed.server, sys.executable, "-c", TICKER, port=7000)
    bed.device.run(sys.executable, "-c", CLIENT, dst, 7000, 2.6)
    closed = time.time()
    listener.wait_for(dst_port=7000, phase=Phase.END)

    reports = listener.reports(dst_port=7000)
    start, answer, running, last = reports[0], *reports[-3:]  # the first two are one, if close
    assert {(r.id, r.src, r.dst, r.protocol) for r in reports} == {(start.id, src, dst, TCP)}
    assert (start.phase, start.src_packets) == (Phase.START, UNKNOWN)
    assert (answer.handshake, answer.src_packets) == (1, UNKNOWN)
    assert (running.phase, running.handshake) == (Phase.UPDATE, 1)
    assert 1 <= running.duration < last.duration
    assert 0 < running.dst_packets < last.dst_packets
    assert last.start + last.duration < closed + 0.8
    assert (last.handshake, last.refused, listener.state.skipped) == (1, 0, 0)


def test_the_target_of_a_forwarded_port_is_the_device_behind_it(bed, listen):
    listener = listen(rules=NAT)
    serve(bed.device, sys.executable, "-c", TICKER, port=7000)
    bed.server.run(sys.executable, "-c", CLIENT, UPLINK, 8080, 0)
    answer = listener.wait_for(protocol=TCP, handshake=1)[0]
    assert (answer.src, answer.dst, answer.dst_port) == (ROUTER, DEVICE, 7000)


@pytest.mark.programs("nmap", "conntrack")
def test_a_scan_is_refused_by_closed_ports_and_completes_no_handshake(bed, listen):
    listener = listen()
    serve(bed.server, sys.executable, "-c", TICKER, port=7000)
    bed.device.run("nmap", "-n", "-Pn", "-sS", "--send-ip", "-p", "6901-7000", SERVER)
    listener.wait_for(99, phase=Phase.END)
    bed.gateway.run("conntrack", "-F")
    ends = listener.wait_for(100, protocol=TCP, phase=Phase.END)
    starts = listener.reports(protocol=TCP, phase=Phase.START)

    assert {end.id for end in ends} == {each.id for each in starts}
    assert {(end.src, end.dst, end.handshake) for end in ends} == {(DEVICE, SERVER, 0)}
    assert {end.dst_port for end in ends if end.refused} == set(range(6901, 7000))
    assert {(end.src_bytes, end.dst_bytes) for end in ends if end.refused} == {(44, 40)}


@pytest.mark.programs("hping3")
def test_stray_segments_from_a_servers_port_are_not_blamed_on_their_target(bed, listen):
    listener = listen()
    probe = ("hping3", "-n", "-A", "-s", 80, "-k", "-c", 1, "-i", "u1000", SERVER, "-p")
    bed.device.run(*probe, 50000, check=False)
    (reset,) = listener.wait_for(dst_port=50000)
    assert (reset.src, reset.phase, reset.handshake, reset.refused) == (DEVICE, Phase.END, 0, 0)

    bed.server.run("nft", "-f", "-", input=DEAF)
    bed.device.run(*probe, 50001, check=False)
    (ignored,) = listener.wait_for(dst_port=50001)
    assert (ignored.src, ignored.phase) == (DEVICE, Phase.START)


@pytest.mark.programs("ping")
def test_pings_have_type_and_code_as_ports_and_loopback_is_left_out(bed, listen):
    listener = listen()
    for target in ("127.0.0.1", "::1", GATEWAY):
        bed.gateway.run("ping", "-c1", target)
    for target in (SERVER, SERVER6):
        bed.device.run("ping", "-c1", target)
    listener.wait_for(dst=SERVER6, handshake=1)
    pings = listener.reports(protocol=ICMP) + listener.reports(protocol=ICMPV6)
    assert {(r.src, r.dst, r.protocol, r.src_port, r.dst_port) for r in pings} == {
        (DEVICE, SERVER, ICMP, 8, 0),
        (DEVICE6, SERVER6, ICMPV6, 128, 0),
    }


@pytest.mark.programs("ping")
def test_the_kernel_leaves_out_passing_states_and_finds_each_entry_that_is_asked_for(bed):
    bed.gateway.run("nft", "-f", "-", input=f"{TRACK}\n{ZONES}")
    shown = json.loads(bed.gateway.run(sys.executable, "-c", LOOK_UP).stdout)
    assert shown["states"] == [1, ESTABLISHED, TIME_WAIT] * 2
    assert shown["found"] == shown["asked"]
    assert {protocol for _, protocol in shown["found"]} == {ICMP, ICMPV6, TCP, UDP}


@pytest.mark.programs("iperf3")
def test_a_flood_in_one_flow_is_reported_every_second_and_survives_a_restart(bed, listen):
    first = listen()
    serve(bed.server, "iperf3", "-s", "-B", SERVER, port=5201)
    bed.device.start("iperf3", "-c", SERVER, "-u", "-l", 100, "-b", "4M", "-t", 30)
    before = first.wait_for(3, protocol=UDP, refused=0)
    assert before[-1].duration < 10
    end(first.process)

    after = listen().wait_for(2, protocol=UDP)
    assert {(each.src, each.phase) for each in after} == {(DEVICE, Phase.UPDATE)}
    assert after[0].id == after[1].id != before[0].id
    for report in (before[-1], after[-1]):
        assert report.src_packets / report.duration == pytest.approx(5000, rel=0.4)


@pytest.mark.programs("conntrack")
def test_a_connection_older_than_tracking_keeps_its_client_as_the_source(bed, listen):
    serve(bed.server, sys.executable, "-c", TICKER, port=7000)
    client = bed.device.start(sys.executable, "-c", CLIENT, SERVER, 7000, 60)
    eventually(lambda: bed.server.run("ss", "-Htn", "state", "established").stdout)
    listener = listen(rules="")
    bed.gateway.run("nft", "-f", "-", input=TRACK)
    # The server speaks first, so the kernel takes it for the initiator.
    entry = eventually(
        lambda: bed.gateway.run("conntrack", "-L", "-p", "tcp", "-u", "ASSURED").stdout
    )
    assert entry.index(SERVER) < entry.index(DEVICE)
    end(client)
    time.sleep(0.3)
    bed.gateway.run("conntrack", "-F")

    reports = listener.wait_for(protocol=TCP, handshake=1)
    assert {(each.src, each.dst, each.dst_port) for each in reports} == {(DEVICE, SERVER, 7000)}
    assert not listener.reports(id=reports[0].id, phase=Phase.START)


@pytest.mark.programs("ping")
def test_events_that_overflow_the_socket_are_counted_and_reading_goes_on(bed, listen):
    listener = listen()
    burst = f"""
import socket
sender = socket.socket(type=socket.SOCK_DGRAM)
for port in range(1, 60_001):
    sender.sendto(b"", ("{SERVER}", port))
"""
    bed.device.run("ping", "-c1", SERVER)
    os.killpg(listener.process.pid, signal.SIGSTOP)
    bed.device.run(sys.executable, "-c", burst)
    os.killpg(listener.process.pid, signal.SIGCONT)
    eventually(lambda: bed.device.run("ping", "-c1", SERVER6) and listener.reports(dst=SERVER6))
    started = len(listener.reports(protocol=UDP, phase=Phase.START))
    assert 10_000 < started < 60_000 <= started + listener.state.lost


@pytest.mark.programs("unshare", "ping")
def test_accounting_is_turned_on_or_else_asked_for(bed, listen):
    read_only = 'mount --bind -o ro /proc/sys /proc/sys && exec "$@"'
    listener = listen("unshare", "--mount", "sh", "-c", read_only, "sh")
    assert f"sysctl -w {ACCOUNTING}=1" in listener.state.note
    bed.device.run("ping", "-c1", SERVER)
    listener.wait_for(dst=SERVER, handshake=1)

    assert listen().state.note == ""
    assert bed.gateway.run("sysctl", "-n", ACCOUNTING).stdout == "1\n"
    eventually(lambda: listener.state.note == "")


@pytest.mark.programs("setpriv")
def test_without_the_capability_the_refusal_names_it(bed):
    powerless = ("setpriv", "--bounding-set", "-net_admin", sys.executable)
    refusal = bed.gateway.run(*powerless, *LISTENER, check=False).stderr
    assert "InputError: reading conntrack needs CAP_NET_ADMIN" in refusal

    check = (
        "from fogward_agent.netlink.conntrack import *\n"
        "print(why_unreadable(), accounting_enabled())"
    )
    assert "CAP_NET_ADMIN" in bed.gateway.run(*powerless, "-c", check).stdout
    assert bed.gateway.run(sys.executable, "-c", check).stdout == "None False\n"


def test_a_unicast_answer_to_a_broadcast_belongs_to_the_host_that_asked(bed, listen):
    listener = listen()
    bed.gateway.start(sys.executable, "-c", ANSWERER)
    eventually(lambda: bed.gateway.run("ss", "-Hlun", "sport = 9999").stdout)
    bed.device.run(sys.executable, "-c", ASKER)
    (answer,) = listener.wait_for(protocol=UDP, dst=GATEWAY)
    assert (answer.src, answer.src_packets, answer.handshake) == (DEVICE, 0, UNKNOWN)
    assert listener.reports(protocol=UDP, src=GATEWAY) == []
