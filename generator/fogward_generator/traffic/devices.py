"""The kinds of device, and the work that each does."""

import numpy as np

from fogward_generator.traffic import computers, network_checks
from fogward_generator.traffic.benign_host import BenignHost, DeviceActivity
from fogward_generator.traffic.host import log_uniform
from fogward_generator.traffic.housekeeping import HOUSEKEEPING
from fogward_generator.traffic.lan import homes, servers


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


def standing_session(host: BenignHost) -> None:
    """A connection that stays open and carries little but keep-alives.

    While its server is down, the device tries to open it again every few seconds.
    """
    if host.has(0.6):
        server, port = host.servers(), host.favourite([443, 8883, 5222])
        length, keep_alive = host.trait(300, 3600), host.trait(15, 120)
        at, wait, refused = host.every(length), host.trait(2, 60), host.has(0.5)
        for down, up in host.outages(0.03):
            retries = host.every(wait)
            retries, at = retries[(down < retries) & (retries < up)], at[(at < down) | (up < at)]
            host.fail_to_connect(retries, server, port, refused, max_tries=3)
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
    cloud = np.concatenate([host.servers() for _ in range(int(host.trait(1, 6)))])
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


def modbus_polling(host: BenignHost) -> None:
    """A controller reads a few meters every second or so, with a new connection for each read."""
    if host.has(0.12):
        meters = host.neighbours(int(host.trait(1, 4)))
        rounds = host.every(host.trait(1, 6) * len(meters))
        at = (rounds[:, None] + np.arange(len(meters)) * 0.05).ravel()
        sizes = host.around(12, at, 0), host.around(host.trait(11, 250), at, 0)
        host.connect(at, np.tile(meters, len(rounds)), 502, *sizes, host.around(0.02, at), 1)


def hole_punching(host: BenignHost) -> None:
    """To reach a viewer behind NAT, it tries many of that viewer's ports until one answers."""
    if not host.has(0.4):
        return
    brokers, port = servers(host.maker, 3), host.favourite([3478, 32100, 10001])
    at = np.repeat(host.every(host.trait(40, 240)), len(brokers))
    host.request(at, np.resize(brokers, len(at)), port, 72, 60, host.trait(0.01, 0.4))
    own_port, tries = int(host.trait(10_000, 60_000)), host.trait(6, 150)
    for start in host.sometimes(0.5):
        viewer, first = homes(host.random, 2), host.random.integers(10_000, 60_000)
        at = start + host.random.uniform(0, 4, int(tries))
        ports, probes = first + np.arange(len(at)), host.around(3, at)
        host.stream(at, host.any_of(viewer, at), ports, probes, 60, 1.5, src_port=own_port)
        at = at[:1] + 4
        lasting = host.around(120, at, 1)
        packets = 120 * lasting
        host.stream(
            at, viewer[:1], first, packets, 1000, lasting, packets / 8, 70, src_port=own_port
        )


def mail_alerts(host: BenignHost) -> None:
    if host.has(0.1):
        server, port = host.sites(1), host.favourite([25, 465, 587])
        at = host.bursts(host.trait(0.5, 4), 1, 8, 20)
        sizes = host.around(host.trait(2000, 2e5), at), host.around(4000, at)
        host.connect(at, server, port, *sizes, host.around(2, at), 9)


def video_on_demand(host: BenignHost) -> None:
    """A film comes in pieces of a few seconds, over a few connections."""
    edges, rate = host.sites(3), host.trait(3e5, 3e6)
    for start in host.sometimes(0.5):
        piece = log_uniform(host.random, 4, 120)
        at = start + np.arange(0, log_uniform(host.random, 300, 2400), piece)
        sizes = host.around(60 * piece + 900, at), host.around(rate * piece, at)
        host.connect(at, host.any_of(edges, at[:1]), 443, *sizes, host.around(piece * 0.7, at), 4)


DEVICES: dict[str, tuple[DeviceActivity, ...]] = {
    "sensor": (*HOUSEKEEPING, telemetry, eager_polling),
    "meter": (*HOUSEKEEPING, meter_readings, standing_session),
    "camera": (
        *HOUSEKEEPING,
        *(clips, snapshots, live_view, standing_session, hole_punching, mail_alerts),
    ),
    "hub": (
        *HOUSEKEEPING,
        *(polling, cloud_calls, long_polling, eager_polling, standing_session, modbus_polling),
    ),
    "phone": (
        *HOUSEKEEPING,
        *(computers.browsing, computers.heavy_pages, computers.background_apps, standing_session),
        *(computers.lookup_bursts, computers.odd_lookups, computers.quic_downloads),
        *(computers.video_calls, network_checks.traceroutes),
    ),
    "tv": (*HOUSEKEEPING, video_on_demand, computers.quic_downloads, cloud_calls, standing_session),
    "router": (*HOUSEKEEPING, network_checks.mesh_checks, network_checks.traceroutes, cloud_calls),
    "server": (
        *HOUSEKEEPING,
        *(network_checks.uptime_monitor, computers.backups, computers.odd_lookups, mail_alerts),
    ),
}
USUAL_MIX = {"sensor": 4.0, "meter": 2.0, "camera": 2.0, "hub": 1.2, "phone": 0.8, "tv": 0.4}
AT_EVERY_SITE = ("router", "server")
COMPUTERS = ("phone", "tv", "router", "server")  # these never do without DNS
