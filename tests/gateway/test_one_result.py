"""One traffic gives the same findings on conntrack, as a capture and as Zeek's log."""

import json
import signal
import subprocess
import sys

import pytest

from tests.command import fogward
from tests.gateway.conn_log import conn_log
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, GATEWAY, NEIGHBOUR, SERVER, STRANGER, end

LOGIN = """
import socket
with socket.create_server(("", 23)) as server:
    while True:
        with server.accept()[0] as session:
            for prompt in (b"login: ", b"Password: ", b"Login incorrect"):
                session.send(prompt)
                session.recv(100)
"""
GUESSER = f"""
import socket, time
for number in range(100):
    with socket.create_connection(("{STRANGER}", 23)) as session:
        for line in (b"root", b"secret%d" % number, b""):
            session.recv(100)
            session.send(line)
    time.sleep(0.02)
"""
BROWSER = "192.168.77.30"
LOOK_UPS = f"""
import socket, time
from tests.gateway.name_traffic import question
for number in range(300):
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(10)
        link.bind(("{BROWSER}", 0))
        link.sendto(question(f"www.shop{{number // 3}}.test"), ("{GATEWAY}", 53))
        link.recv(512)
    time.sleep(0.005)
"""
EXPECTED = {(DEVICE, "scan"), (NEIGHBOUR, "guessing")}


def kinds(findings):
    return {(each["host"], each["kind"]) for each in findings}


@pytest.mark.programs("nmap", "tcpdump", "dnsmasq")
def test_the_same_hosts_get_the_same_kinds_from_every_source(bed, tmp_path):
    browser = bed.add_device("browser", BROWSER)
    dnsmasq = f"dnsmasq -d -C /dev/null --no-resolv --no-hosts --address=/test/{SERVER}"
    bed.gateway.start(*dnsmasq.split(), stderr=subprocess.DEVNULL)
    bed.server.start(sys.executable, "-c", LOGIN)
    for host, port in (bed.gateway, 53), (bed.server, 23):
        eventually(lambda: host.run("ss", "-Htln", f"sport = :{port}").stdout)  # noqa: B023
    agent = GatewayAgent(bed, tmp_path / "state").start()
    capture, log = tmp_path / "lan.pcap", tmp_path / "conn.log"
    tcpdump = f"tcpdump -Z root -i lan --immediate-mode -s 256 -B 32768 -w {capture}"
    recorder = bed.gateway.start(*tcpdump.split(), stderr=subprocess.PIPE, text=True)
    assert "listening" in recorder.stderr.readline()

    # The harmless traffic comes first, so the agent has judged it by the time of the sanctions.
    browser.run(sys.executable, "-c", LOOK_UPS)
    bed.neighbour.run(sys.executable, "-c", GUESSER)
    bed.device.run(*f"nmap -n -Pn -sS --max-retries 0 --max-rate 400 -p 1001-1600 {SERVER}".split())
    eventually(lambda: agent.sanctioned >= {DEVICE, NEIGHBOUR})
    end(recorder, signal.SIGINT)
    log.write_text(conn_log(capture))

    assert (
        kinds(each for each in agent.events if each["event"] in ("sanction", "alert")) == EXPECTED
    )
    for path in capture, log:
        replayed = json.loads(fogward("replay", path, "--protected", GATEWAY, "--json").stdout)
        assert kinds(replayed["sanctions"]) == EXPECTED, path
        assert kinds(replayed["alerts"]) <= EXPECTED, path
