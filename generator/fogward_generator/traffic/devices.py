"""The kinds of device, and the work that each does."""

from collections.abc import Callable

import numpy as np

from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.host import log_uniform
from fogward_generator.traffic.housekeeping import HOUSEKEEPING
from fogward_generator.traffic.lan import servers

DeviceActivity = Callable[[BenignHost], None]


def telemetry(host: BenignHost) -> None:
    port, period = host.favourite([1883, 8883, 443, 80, 5683]), host.trait(20, 400)
    reading, lasting = host.trait(60, 1500), host.trait(0.03, 3)
    at = host.every(period)
    server = host.lan.gateway if host.has(0.5) else host.cloud(at)
    sent = host.volume(reading, at)
    if port == 5683:
        host.request(at, server, port, sent + 28, host.around(50, at))
    else:
        tls = port in (443, 8883)
        received = host.around(4200 if tls else host.trait(10, 400), at, 0.1)
        host.connect(
            at, server, port, sent + 700 * tls, received, host.around(lasting, at), 2 + tls
        )


def eager_polling(host: BenignHost) -> None:
    """Some firmware asks its cloud for orders every few seconds, on a new connection each time."""
    if host.has(0.08):
        at, port = host.every(host.trait(1, 30)), host.favourite([80, 443, 443, 8883, 1883])
        server = host.lan.gateway if host.has(0.25) else host.cloud(at)
        tls = port in (443, 8883)
        sent, received = host.trait(60, 600) + 700 * tls, host.trait(20, 800) + 3500 * tls
        sizes = host.around(sent, at, 0.1), host.around(received, at, 0.1)
        host.connect(at, server, port, *sizes, host.around(host.trait(0.01, 1.5), at), 2 + tls)
        if host.has(0.3):
            host.request(at - 0.02, host.lan.gateway, 53, 66, host.around(130, at, 0.1))


def standing_session(host: BenignHost) -> None:
    """A connection that stays open and carries little but keep-alives."""
    if host.has(0.6):
        server, port = host.servers(), host.favourite([443, 8883, 5222])
        length, keep_alive = host.trait(300, 3600), host.trait(15, 120)
        at = host.every(length)
        lasting = host.around(length * 0.8, at, 0.1)
        turns = 4 + lasting / keep_alive
        sent, received = host.volume(60, at) * turns + 900, host.volume(40, at) * turns + 4000
        host.connect(at, server, port, sent, received, lasting, turns)


def meter_readings(host: BenignHost) -> None:
    server, port = host.servers(), host.favourite([4059, 443])
    size, at = host.trait(800, 40_000), host.every(host.trait(60, 900))
    sizes = host.volume(size, at), host.around(900, at)
    host.connect(at, server, port, *sizes, host.around(2, at, 0.5), 6)


def clips(host: BenignHost) -> None:
    storage, size, speed = host.servers(3), host.trait(3e5, 1e7), host.trait(1e5, 3e6)
    at = host.bursts(host.trait(1, 8), 1, 6, 40)
    sent = host.volume(size, at, 0.7)
    host.connect(at, host.any_of(storage, at), 443, sent, host.around(5000, at), 1 + sent / speed)


def snapshots(host: BenignHost) -> None:
    if host.has(0.6):
        server, size, speed = host.servers(), host.trait(2e4, 3e5), host.trait(1e5, 2e6)
        at = host.every(host.trait(30, 600))
        sent = host.volume(size, at)
        host.connect(at, server, 443, sent, host.around(4500, at), 0.3 + sent / speed)


def live_view(host: BenignHost) -> None:
    relays, rate = host.servers(3), host.trait(60, 500)
    at = host.every(host.trait(30, 300))
    host.request(at, host.any_of(relays, at), 3478, host.around(60, at), host.around(80, at), 0.1)
    at = host.sometimes(0.7)
    lasting = host.around(90, at, 1)
    packets = host.volume(rate, at) * lasting
    size, replies = host.around(1050, at, 0.15), packets / 30
    host.stream(at, host.any_of(relays, at), 3478, packets, size, lasting, replies, 90)


def polling(host: BenignHost) -> None:
    """A hub reads each of its devices in turn. Some of them are switched off."""
    runs_the_house = host.has(0.15)
    count, period = ((8, 36), (8, 60)) if runs_the_house else ((2, 9), (60, 600))
    devices, port = host.neighbours(int(host.trait(*count))), host.favourite([80, 502, 8080, 9999])
    reply, off_share = host.trait(60, 3000), host.trait(0.01, 0.25)
    rounds = host.every(host.trait(*period))
    at = (rounds[:, None] + np.arange(len(devices)) * host.trait(0.01, 2)).ravel()
    dst, on = np.tile(devices, len(rounds)), host.random.random(len(at)) > off_share
    host.fail_to_connect(at[~on], dst[~on], port, refused_share=0.3, max_tries=3)
    at = at[on]
    sizes = host.around(120, at), host.volume(reply, at)
    host.connect(at, dst[on], port, *sizes, host.around(0.05, at, 0.7))


def cloud_calls(host: BenignHost) -> None:
    cloud = host.servers(int(host.trait(1, 6)))
    at = np.append(host.every(host.trait(45, 600)), host.bursts(1, 2, 10, 1))
    sizes = host.volume(1300, at, 0.6), host.volume(4500, at, 0.8)
    port = host.any_of([443, 443, 80], at)
    host.connect(at, host.any_of(cloud, at), port, *sizes, host.around(0.7, at, 1), 4)


def long_polling(host: BenignHost) -> None:
    if host.has(0.5):
        server, port, wait = host.servers(), host.favourite([80, 443]), host.trait(30, 240)
        at = host.every(wait)
        sizes = host.around(500, at), host.around(400, at, 0.8)
        host.connect(at, server, port, *sizes, host.around(wait * 0.9, at, 0.1))


def browsing(host: BenignHost) -> None:
    """Pages and apps: many servers at once, each looked up first."""
    sites, gap, kept_alive = host.servers(200), host.trait(0.05, 2), host.trait(0.05, 0.6)
    at = host.bursts(host.trait(2, 12), 3, 30, gap)
    dst = sites[host.random.zipf(1.2, len(at)) % len(sites)]
    received = host.volume(20_000, at, 2)
    sent, lasting = 600 + host.around(1200, at, 1.2), host.around(6, at, 1.7)
    how = host.random.random(len(at))
    tcp, quic, failed, looked_up = how < 0.8, how > 0.84, (how >= 0.8) & (how <= 0.84), how < 0.5
    lasting = np.where(host.random.random(len(at)) < kept_alive, host.around(100, at, 0.7), lasting)
    host.connect(at[tcp], dst[tcp], 443, sent[tcp], received[tcp], lasting[tcp], 5)
    replies = 5 + received[quic] / 1200
    host.stream(at[quic], dst[quic], 443, 5 + replies / 4, 300, lasting[quic], replies, 1000)
    host.fail_to_connect(at[failed], dst[failed], 443, refused_share=0.3, max_tries=4)
    at = at[looked_up]
    if host.has(0.7):
        host.request(at, host.lan.gateway, 53, host.around(68, at, 0.15), host.around(150, at, 0.5))
    else:  # DNS over TLS, with connections that are soon dropped
        at = np.append(at, host.sometimes(host.trait(20, 150)))
        sizes = host.around(1000, at, 0.4), host.around(5000, at, 0.4)
        host.connect(at, host.servers(), 853, *sizes, host.around(host.trait(2, 40), at), 5)


def heavy_pages(host: BenignHost) -> None:
    """A site without keep-alive serves each of a page's files on a connection of its own.

    Like any page, it brings in third parties.
    """
    for start in host.sometimes(host.trait(0.1, 1.5)):
        at = start + host.random.uniform(-5, 2, host.random.integers(8, 30))
        sizes = host.around(1500, at, 0.7), host.around(10_000, at, 1.5)
        host.connect(at, servers(host.random, len(at)), 443, *sizes, host.around(6, at, 1.5), 5)
        count, gap = log_uniform(host.random, 15, 200), log_uniform(host.random, 0.005, 0.5)
        at = start + host.random.exponential(gap, int(count)).cumsum()
        typical = log_uniform(host.random, 1500, 200_000)
        sizes = host.around(1000, at, 0.3), host.around(typical, at, 1)
        lasting = host.around(log_uniform(host.random, 0.05, 6), at, 0.8)
        site, port = servers(host.random), host.any_of([443, 443, 80], at[:1])
        host.connect(at, site, port, *sizes, lasting, 3)


def background_apps(host: BenignHost) -> None:
    """Open tabs and apps each call home on a timer, and the system checks that it is online."""
    for server in host.servers(int(host.trait(1, 8))).reshape(-1, 1):
        at = host.every(host.trait(60, 900))
        sizes = host.volume(host.trait(500, 6000), at), host.volume(host.trait(500, 6000), at)
        host.connect(at, server, 443, *sizes, host.around(host.trait(0.2, 240), at), 4)
    checker, at = host.servers(), host.every(300)
    failed = host.random.random(len(at)) < host.trait(0.01, 0.7)
    again = (at[failed, None] + np.arange(host.favourite([1, 2, 4])) * 3).ravel()
    host.fail_to_connect(again, checker, 80, refused_share=0, max_tries=4)
    at = at[~failed]
    host.connect(at, checker, 80, host.around(90, at), host.around(150, at), host.around(0.2, at))


def remote_access(host: BenignHost) -> None:
    """An owner who is away opens a device's page or stream."""
    device, port = host.neighbours(1), host.favourite([443, 8123, 554])
    at = host.bursts(host.trait(0.5, 4), 1, 14, host.trait(0.2, 10))
    sizes = host.around(1200, at, 0.6), host.volume(30_000, at, 2)
    host.connect(at, device, port, *sizes, host.around(3, at, 1.5), 4)


DEVICES: dict[str, tuple[DeviceActivity, ...]] = {
    "sensor": (*HOUSEKEEPING, telemetry, eager_polling),
    "meter": (*HOUSEKEEPING, meter_readings, standing_session),
    "camera": (*HOUSEKEEPING, clips, snapshots, live_view, standing_session),
    "hub": (*HOUSEKEEPING, polling, cloud_calls, long_polling, eager_polling, standing_session),
    "phone": (*HOUSEKEEPING, browsing, heavy_pages, background_apps, standing_session),
}
USUAL_MIX = {"sensor": 4.0, "meter": 2.0, "camera": 2.0, "hub": 1.2, "phone": 0.8}
VISITOR: tuple[DeviceActivity, ...] = (remote_access,)
