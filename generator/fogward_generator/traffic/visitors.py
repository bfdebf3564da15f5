"""What outsiders do at a site with its owner's blessing, so that inbound does not mean hostile."""

import numpy as np

from fogward_core.base.flows import ICMP
from fogward_generator.traffic.benign_host import BenignHost, DeviceActivity
from fogward_generator.traffic.host import log_uniform


def remote_access(host: BenignHost) -> None:
    """An owner who is away opens a device's page or stream."""
    device, port = host.neighbours(1), host.favourite([443, 8123, 554])
    at = host.bursts(host.trait(0.5, 4), 1, 14, host.trait(0.2, 10))
    sizes = host.around(1200, at, 0.6), host.volume(30_000, at, 2)
    host.connect(at, device, port, *sizes, host.around(3, at, 1.5), 4)


def remote_sensor(host: BenignHost) -> None:
    """A sensor in the field reports to a broker at the site."""
    broker, port = host.neighbours(1), host.favourite([1883, 8883, 443, 80, 5683])
    at = host.every(host.trait(10, 200))
    sent = host.volume(host.trait(60, 1500), at)
    if port == 5683:
        host.request(at, broker, port, sent + 28, host.around(50, at))
    else:
        tls = port in (443, 8883)
        received = host.around(3000 if tls else host.trait(10, 400), at, 0.1)
        lasting = host.around(host.trait(0.1, 3), at)
        host.connect(at, broker, port, sent + 700 * tls, received, lasting, 2 + tls)


def outside_monitor(host: BenignHost) -> None:
    """A monitoring service checks some forwarded ports. One of them may have long been closed."""
    period = host.trait(30, 120)
    for device in host.neighbours(int(host.trait(1, 6))).reshape(-1, 1):
        at, port = host.every(period), host.favourite([0, 22, 80, 443, 443, 554, 8123])
        if port == 0:
            host.request(at, device, 0, 84, 84, 0.02, ICMP)
        elif host.has(0.15):
            host.fail_to_connect(at, device, port, host.has(0.5), max_tries=3)
        else:
            sizes = host.around(host.trait(1, 900), at), host.around(host.trait(40, 9000), at)
            host.connect(at, device, port, *sizes, host.around(0.2, at))


def web_visitor(host: BenignHost) -> None:
    """Somebody reads a site that is hosted here. Each page opens several connections at once."""
    server, port, pause = host.neighbours(1), host.favourite([443, 443, 80]), host.trait(10, 90)
    for start in host.bursts(host.trait(0.7, 3), 1, 10, pause):
        at = start + host.random.exponential(0.08, host.random.integers(2, 14)).cumsum()
        sizes = host.around(1400, at, 0.5), host.around(25_000, at, 1.5)
        host.connect(at, server, port, *sizes, host.around(5, at, 1), 4)


def snapshot_viewer(host: BenignHost) -> None:
    """An app shows a camera by fetching a picture every few seconds."""
    camera, port = host.neighbours(1), host.favourite([80, 443, 8080])
    gap, size = host.trait(1, 10), host.trait(2e4, 3e5)
    for start in host.sometimes(host.trait(0.5, 2)):
        at = start + np.arange(0, log_uniform(host.random, 30, 600), gap)
        sizes = host.around(700, at, 0.1), host.around(size, at, 0.15)
        host.connect(at, camera, port, *sizes, host.around(0.4, at))


def webhooks(host: BenignHost) -> None:
    """A cloud tells a hub of events as they happen."""
    hub, port = host.neighbours(1), host.favourite([443, 8123, 8443])
    at = host.bursts(host.trait(10, 60), 1, 4, 1)
    sizes = host.around(host.trait(900, 5000), at, 0.5), host.around(3500, at, 0.1)
    host.connect(at, hub, port, *sizes, host.around(0.3, at, 0.5), 3)


def remote_work(host: BenignHost) -> None:
    """An administrator comes in by VPN or SSH, stays a while, and sometimes copies files."""
    server, by_vpn = host.neighbours(1), host.has(0.5)
    at = host.bursts(host.trait(0.5, 3), 1, 4, 60)
    lasting = host.around(200, at, 1.2)
    turns = 10 + lasting * host.around(1.5, at, 1)
    if by_vpn:
        host.stream(at, server, 51820, 5 * turns, 250, lasting, 8 * turns, 900)
    else:
        sizes = 3000 + 40 * turns, 3000 + host.around(300, at, 1.5) * turns
        host.connect(at, server, 22, *sizes, lasting, turns)


VISITS: tuple[DeviceActivity, ...] = (
    *[remote_access] * 3,
    *[remote_sensor] * 8,
    *[outside_monitor] * 3,
    *[web_visitor] * 8,
    *[snapshot_viewer] * 2,
    *[webhooks] * 2,
    *[remote_work] * 2,
)
"""What each of a site's visitors does."""
