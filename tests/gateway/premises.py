"""The test bed in use: an agent and services on the gateway, and what the devices do."""

import json
import os
import signal
import subprocess
import sys
import time

from tests.command import FOGWARD
from tests.gateway.testbed import DEVICE, GATEWAY, INTERNET, SERVER, end

PROGRAMS = (
    *("nmap", "hping3", "slowhttptest", "iperf3"),
    *("mosquitto", "mosquitto_pub", "mosquitto_sub", "dnsmasq"),
)
_NMAP = "nmap -n -Pn -sS --max-retries 0 --min-rate 100 --max-rate 100"
ATTACKS = {
    "port scan": f"{_NMAP} -p 1-6000 {SERVER}",
    "telnet sweep": f"{_NMAP} -p 23,2323 --min-hostgroup 256 {' '.join([INTERNET] * 12)}",
    "SYN flood": f"hping3 -q -n -S -p 80 -i u500 -c 120000 {SERVER}",
    "UDP flood": f"hping3 -q -n --udp -p 9999 -d 512 -i u500 -c 120000 {SERVER}",
    "UDP flood in one flow": f"hping3 -q -n --udp -k -p 9999 -d 512 -i u100 -c 600000 {SERVER}",
    "slow HTTP": f"slowhttptest -H -c 900 -r 30 -i 5 -l 60 -p 60 -u http://{SERVER}/",
}
_LOOK_UP = f"""
import socket
with socket.socket(type=socket.SOCK_DGRAM) as resolver:
    resolver.settimeout(3)
    query = b"id\\1\\0\\0\\1" + bytes(6) + b"\\3hub\\4test\\0\\0\\1\\0\\1"
    resolver.sendto(query, ("{GATEWAY}", 53))
    print(socket.inet_ntoa(resolver.recv(512)[-4:]))
"""


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class GatewayAgent:
    program = FOGWARD

    def __init__(self, bed, folder, **settings):
        self._gateway = bed.gateway
        self._log = folder.with_suffix(".log")
        self.state_dir = folder
        variables = {"state_dir": folder, **settings}
        self._environment = os.environ | {
            f"FOGWARD_{key.upper()}": str(value) for key, value in variables.items()
        }

    def launch(self):
        with self._log.open("w") as log:
            self.process = self._gateway.start(
                *self.program, "agent", env=self._environment, stderr=log
            )
        return self

    def start(self):
        self.launch()
        eventually(lambda: " mode\n" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, how=signal.SIGTERM):
        end(self.process, how)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def events(self):
        lines = self.log.split("\n")[:-1]
        return [json.loads(line[line.index("{") :]) for line in lines if '{"event"' in line]

    @property
    def sanctioned(self):
        return {event["host"] for event in self.events if event["event"] == "sanction"}

    def command(self, *arguments):
        result = self._gateway.run(*FOGWARD, *arguments, "--json", env=self._environment)
        return json.loads(result.stdout)


class Premises:
    """DNS and a broker on the gateway; a web server and a download server outside."""

    def __init__(self, bed, folder):
        self.bed = bed
        (folder / "mosquitto.conf").write_text("listener 1883\nallow_anonymous true\n")
        (folder / "www").mkdir()
        quiet = {"stderr": subprocess.DEVNULL}
        bed.gateway.start("mosquitto", "-c", folder / "mosquitto.conf", **quiet)
        dnsmasq = "dnsmasq -d -C /dev/null --no-resolv --no-hosts"
        bed.gateway.start(*dnsmasq.split(), f"--address=/hub.test/{GATEWAY}", **quiet)
        bed.server.start(sys.executable, "-m", "http.server", 80, cwd=folder / "www", **quiet)
        bed.server.start("iperf3", "-s", **quiet)
        for host, ports in ((bed.gateway, (53, 1883)), (bed.server, (80, 5201))):
            for port in ports:
                eventually(lambda: host.run("ss", "-Htln", f"sport = :{port}").stdout)  # noqa: B023
        for host, hook in ((bed.gateway, "prerouting"), (bed.server, "input")):
            rule = f"type filter hook {hook} priority -500; ip saddr {DEVICE} counter"
            host.run("nft", f"add table ip tally {{ chain seen {{ {rule}; }}; }}")

    def attack(self, name):
        return self.bed.device.start(*ATTACKS[name].split(), stderr=subprocess.DEVNULL)

    def share_let_through(self, seconds=3):
        """Of the packets that the device sends from now on, the share that reaches the server."""
        arrived, sent = _tally(self.bed.server), _tally(self.bed.gateway)
        time.sleep(seconds)
        sent, arrived = _tally(self.bed.gateway) - sent, _tally(self.bed.server) - arrived
        assert sent > 20, "the attack has stopped"
        return arrived / sent

    def download(self, seconds):
        command = f"iperf3 -J -R -b 200M -t {seconds} -c {SERVER}"
        return self.bed.neighbour.start(*command.split(), stdout=subprocess.PIPE, text=True)

    def look_up(self, host):
        return host.run(sys.executable, "-c", _LOOK_UP).stdout.strip()

    def publish(self, host):
        host.run("mosquitto_pub", "-h", GATEWAY, "-q", 1, "-t", "alive", "-m", "yes", timeout=10)


class Telemetry:
    """The neighbour publishes twenty readings a second, with no retry at MQTT's level."""

    def __init__(self, bed, folder):
        self._heard = folder / "heard"
        publish = "n=0; while [ ! -e stop ]; do n=$((n+1)); echo $n | tee sent; sleep 0.05; done"
        bed.gateway.run("mosquitto_pub", "-r", "-t", "readings", "-m", 0)
        with self._heard.open("w") as heard:
            bed.gateway.start("mosquitto_sub", "-t", "readings", stdout=heard)
        eventually(self._heard.read_text)
        command = f"{publish} | mosquitto_pub -h {GATEWAY} -t readings -l"
        self._publisher = bed.neighbour.start("sh", "-c", command, cwd=folder)

    def finish(self):
        """The readings that were sent, and those that arrived."""
        self._heard.with_name("stop").touch()
        self._publisher.wait(30)
        last = int(self._heard.with_name("sent").read_text())
        eventually(lambda: self._heard.read_text().endswith(f"\n{last}\n"))
        return list(range(last + 1)), list(map(int, self._heard.read_text().split()))


def _tally(host):
    listing = json.loads(host.run("nft", "-j", "list chain ip tally seen").stdout)
    return listing["nftables"][-1]["rule"]["expr"][-1]["counter"]["packets"]
