"""Alerts and decoys on flows that the gateway translates."""

import subprocess
import sys
from datetime import UTC, datetime

from tests.eve_alerts import alert
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.test_decoys import LEARNED, metric
from tests.gateway.testbed import DEVICE, GATEWAY, NEIGHBOUR, ROUTER, SERVER, STRANGER, UPLINK

ALERTS_LEARNED = LEARNED.replace("decoy", "suricata")
_NAT = f"""
table ip nat {{
    chain in {{
        type nat hook prerouting priority dstnat
        iif wan tcp dport 8080 dnat to {DEVICE}:80
        iif lan tcp dport 8081 dnat to {STRANGER}:81
        iif lan tcp dport 23 redirect to :2323
    }}
    chain out {{ type nat hook postrouting priority srcnat; oif wan masquerade random; }}
}}
"""
# Captures as Suricata does by default, with AF_PACKET, and prints the ends of the first SYN.
_SENSOR = """
import socket, struct, sys
sensor = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
sensor.bind((sys.argv[1], 3))
print(flush=True)
while (packet := sensor.recv(100))[0] != 0x45 or packet[9] != 6 or packet[33] != 2:
    pass
src, dst, *ports = struct.unpack_from("!4s4sHH", packet, 12)
print(socket.inet_ntoa(src), socket.inet_ntoa(dst), *ports)
"""
_CONNECT = """
import socket, sys
client = socket.socket()
client.settimeout(10)
client.bind((sys.argv[1], 0))
client.connect_ex((sys.argv[2], int(sys.argv[3])))
"""


def connect(host, *ends):
    host.run(sys.executable, "-S", "-c", _CONNECT, *ends)


def test_a_claim_finds_its_flow_on_either_side_of_nat(bed, tmp_path):
    bed.gateway.run("nft", "-f", "-", input=_NAT)
    (eve := tmp_path / "eve.json").touch()
    GatewayAgent(bed, tmp_path / "state", follow_alerts=eve, decoy_ports=2323).start()
    cases = [
        # Where the sensor is, who connects to what, and the addresses that the sensor sees.
        ("wan", (bed.server, STRANGER, UPLINK, 8080), (STRANGER, UPLINK)),
        ("lan", (bed.server, STRANGER, UPLINK, 8080), (STRANGER, DEVICE)),
        ("wan", (bed.device, DEVICE, SERVER, 80), (UPLINK, SERVER)),
        ("wan", (bed.device, DEVICE, ROUTER, 8081), (UPLINK, STRANGER)),
        ("port1", (bed.device, DEVICE, ROUTER, 8081), (DEVICE, ROUTER)),
    ]
    for count, (interface, connection, seen) in enumerate(cases, 1):
        command = sys.executable, "-S", "-c", _SENSOR, interface
        sensor = bed.gateway.start(*command, stdout=subprocess.PIPE, text=True)
        sensor.stdout.readline()
        connect(*connection)
        src, dst, src_port, dst_port = sensor.stdout.readline().split()
        assert (src, dst) == seen
        now = datetime.now(UTC).isoformat()
        ends = {"src_ip": src, "dest_ip": dst, "src_port": src_port, "dest_port": dst_port}
        with eve.open("a") as log:
            print(alert(timestamp=now, **ends), file=log)
        eventually(lambda count=count: metric(bed, ALERTS_LEARNED) == count, 20)

    for target in (SERVER, GATEWAY):
        connect(bed.neighbour, NEIGHBOUR, target, 23)
    eventually(lambda: metric(bed, LEARNED) == 2, 20)
