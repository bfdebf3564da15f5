"""What a flow costs an agent that reads conntrack, with real flows in the test bed.

sudo .venv/bin/python -m benchmarks.conntrack [FLOWS_A_SECOND [SECONDS]]
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.rig import ON_ONE_CORE, Cost, peak_megabytes
from tests.command import FOGWARD
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import GATEWAY, SERVER, Bed, missing

PACES = 20, 1000  # flows a second: a lively home, and a busy site
SECONDS = 10
DEVICES, SERVERS = 100, 8
FIRST_DEVICE, FIRST_SERVER = 100, 20  # the last bytes of their addresses
WARM_UP_SECONDS = 2
_LAN, _INTERNET = (each.rpartition(".")[0] for each in (GATEWAY, SERVER))

# Answers each datagram, and each connection's one request.
SERVE = f"""
import selectors, socket
waiting = selectors.DefaultSelector()
def accept(listener):
    waiting.register(listener.accept()[0], selectors.EVENT_READ, reply)
def reply(connection):
    if request := connection.recv(2048):
        connection.send(request * 4)
    else:
        waiting.unregister(connection)
        connection.close()
def answer(resolver):
    question, asker = resolver.recvfrom(512)
    resolver.sendto(question * 2, asker)
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("{SERVER}", 53))
waiting.register(resolver, selectors.EVENT_READ, answer)
waiting.register(socket.create_server(("", 443)), selectors.EVENT_READ, accept)
while True:
    for ready, _ in waiting.select():
        ready.data(ready.fileobj)
"""
# Each device in turn asks the resolver, and then makes a short connection.
CALL = f"""
import random, socket, sys, time
pace, seconds = map(float, sys.argv[1:])
chance, due = random.Random(pace * seconds), time.monotonic()
for number in range(int(pace * seconds)):
    due += chance.expovariate(pace)
    time.sleep(max(due - time.monotonic(), 0))
    device = f"{_LAN}.{{{FIRST_DEVICE} + number // 2 % {DEVICES}}}"
    server = f"{_INTERNET}.{{{FIRST_SERVER} + chance.randrange({SERVERS})}}"
    with socket.socket(type=socket.SOCK_STREAM if number % 2 else socket.SOCK_DGRAM) as caller:
        caller.settimeout(5)
        caller.bind((device, 0))
        caller.connect((server, 443) if number % 2 else ("{SERVER}", 53))
        caller.send(bytes(chance.randrange(60, 300)))
        caller.recv(2048)
"""


def why_unavailable():
    return missing("conntrack", "ss")


def cost(flows_a_second, seconds=SECONDS):
    """The whole agent's cost from the first flow's start until the last one's end is judged."""
    with tempfile.TemporaryDirectory() as folder, Bed() as bed:
        _add_devices(bed.device)
        bed.server.start(sys.executable, "-c", SERVE)
        eventually(lambda: bed.server.run("ss", "-Htln", "sport = :443").stdout)
        agent = GatewayAgent(bed, Path(folder) / "state", read_names=False)
        agent.program = [*ON_ONE_CORE, *FOGWARD]
        (process,) = psutil.Process(agent.start().process.pid).children()
        bed.device.run(sys.executable, "-c", CALL, DEVICES, WARM_UP_SECONDS)
        _end_flows(bed)
        before = _cpu_seconds(process)
        bed.device.run(sys.executable, "-c", CALL, flows_a_second, seconds, timeout=4 * seconds)
        _end_flows(bed)
        cpu_seconds = _cpu_seconds(process) - before
        lost = sum(each["lost"] for each in agent.command("status")["sources"])
        if lost or agent.sanctioned:
            raise RuntimeError(f"the agent lost flows or sanctioned a device:\n{agent.log}")
        return Cost(int(flows_a_second * seconds), cpu_seconds, peak_megabytes(process.pid))


def costs():
    """The cost at each pace."""
    return {pace: cost(pace) for pace in PACES}


def _add_devices(host):
    """Gives each device a MAC of its own, on the link of one host."""
    host.run("sysctl", "-qw", "net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.arp_announce=2")
    for number in range(FIRST_DEVICE, FIRST_DEVICE + DEVICES, 25):
        host.ip(*(line for each in range(number, number + 25) for line in _device(each)))


def _device(number):
    link, address = f"device{number}", f"{_LAN}.{number}"
    return (
        f"link add {link} link eth0 address 02:00:00:00:01:{number:02x} type macvlan",
        f"link set {link} addrgenmode none",
        f"address add {address}/32 dev {link}",
        f"link set {link} up",
        f"route add default via {GATEWAY} dev {link} onlink table {number}",
        f"rule add from {address} table {number}",
    )


def _end_flows(bed):
    """Empties conntrack's table, as time would, so that every flow's last event is paid for."""
    time.sleep(1.2)
    bed.gateway.run("conntrack", "-F")
    time.sleep(0.8)


def _cpu_seconds(process):
    """To the nanosecond, where the usual account counts in steps of 10 ms."""
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def main(paces, seconds):
    if reason := why_unavailable():
        sys.exit(f"This benchmark {reason}.")
    print("| Flows a second | CPU time a flow | Share of a core | Peak memory |")
    print("|---|---|---|---|")
    for pace in paces:
        spent = cost(pace, seconds)
        each, share = 1e6 / spent.rate, pace / spent.rate
        print(f"| {pace:,} | {each:,.0f} µs | {share:.1%} | {spent.peak_megabytes:.0f} MB |")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:2]] or PACES, int((sys.argv[2:] or [SECONDS])[0]))
