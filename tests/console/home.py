"""Some hours of a small home's traffic, up to the present: a camera calls home and then scans."""

import time
from dataclasses import replace

import numpy as np

from fogward_core.base.addresses import pack_address
from fogward_core.base.names import NameKind, NameRecord
from tests.findings import attempts, lookup, requests, subnet
from tests.flows import T0
from tests.sensors import HOUR, in_order

CAMERA, PLUG, PRINTER, HOSTILE = (f"192.168.1.{n}" for n in (66, 21, 22, 23))
CONTROLLER = "203.0.113.66"
HOSTILE_NAME = "<script>"
HOSTILE_DOMAIN = '"><img/src=x/onerror=alert(1)>.com'
WATCHED = 14 * HOUR
FIRST_MAC = 0x44_19_B6_30_4F_2A  # an agent with `simulated` takes MACs from the names

# Each device's name, its cloud, and the seconds between its calls.
DEVICES = {
    CAMERA: ("ipcam-4f2a", "camera-cloud.example", 90),
    PLUG: ("kitchen-plug", "plugs.example", 300),
    PRINTER: ("printer", "ink.example", 600),
    HOSTILE: (HOSTILE_NAME, HOSTILE_DOMAIN, 300),
}


def home_traffic(devices=DEVICES):
    """Returns names and flows."""
    begin, random = time.time() - T0 - WATCHED, np.random.default_rng(1)
    names, flows = [], []
    for number, (address, (name, domain, gap)) in enumerate(devices.items()):
        cloud, count = f"198.51.100.{number + 1}", int(WATCHED / gap)
        stated = NameRecord(T0 + begin, NameKind.HOST_NAME, pack_address(address), name)
        names.append(stated._replace(mac=FIRST_MAC + number))
        names += lookup(f"api.{domain}", cloud, at=begin, device=address)
        sent, received = random.lognormal([[8], [9]], 0.8, (2, count)).astype(int)
        sizes = {"src_bytes": sent, "dst_bytes": received}
        flows.append(requests(count, cloud, begin + 1 + number, gap, address, **sizes))
    flows.append(requests(55, CONTROLLER, begin + WATCHED - 55 * 240, 240, CAMERA, dst_port=6667))
    return names, in_order(*flows)


def scan_now(source=CAMERA, size=200):
    flows = attempts(size, subnet(size), time.time() - T0 - size / 10, 0.1, source, dst_port=23)
    return replace(flows, src_port=(40_000 + np.arange(size)).astype(flows.src_port.dtype))


async def play_home(teacher, agent, devices=DEVICES):
    names, flows = home_traffic(devices)
    await teacher.wait_connected()
    teacher.name(agent, names)
    await teacher.judge(agent, flows)
