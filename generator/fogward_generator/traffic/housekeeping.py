"""What devices of every kind do, including the awkward things that resemble attacks."""

import numpy as np

from fogward_core.base.flows import ICMP
from fogward_core.base.names import LookupResult
from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.host import log_uniform
from fogward_generator.traffic.lan import BROADCAST, MDNS, SSDP


def name_lookups(host: BenignHost) -> None:
    """Look-ups that no call follows: a check that DNS works, or a name that is long gone."""
    service = host.services.get(host.servers().tobytes())
    if not service:
        return
    period, lost_share = host.trait(40, 1800), host.trait(0.005, 0.3)
    at = np.append(host.every(period), host.bursts(0.5, 2, 8, 0.2))
    lost = host.random.random(len(at)) < lost_share
    host.ask(at[lost], [service.name] * lost.sum(), result=LookupResult.FAILED)
    at = at[~lost]
    if host.has(0.9):
        host.ask(at, [service.name] * len(at), [service.addresses] * len(at))
    else:  # the resolver library tries again with the site's search suffix
        for name in (service.name, f"{service.name}.lan"):
            host.ask(at, [name] * len(at), result=LookupResult.NO_SUCH_NAME)


def time_sync(host: BenignHost) -> None:
    pool, lost_share = host.servers(host.favourite([1, 1, 4, 8])), host.trait(0.01, 0.6)
    period = host.trait(64, 1024 if len(pool) > 1 else 3600) * max(len(pool) / 4, 1)
    rounds = host.every(period)
    at = np.repeat(rounds, len(pool)) + host.random.uniform(0, 4, len(rounds) * len(pool))
    host.request(at, np.tile(pool, len(rounds)), 123, 76, 76, lost_share)


def lease_renewal(host: BenignHost) -> None:
    at = host.every(host.trait(1800, 43_200))
    host.request(at, host.any_of([host.lan.gateway[0], BROADCAST], at), 67, 328, 328, 0.3)


def reachability_checks(host: BenignHost) -> None:
    if host.has(0.25):
        target = host.lan.gateway if host.has(0.5) else host.servers()
        at = host.every(host.trait(30, 600))
        host.request(at, target, 0, 84, 84, host.trait(0.005, 0.2), ICMP)


def announcements(host: BenignHost) -> None:
    if host.has(0.5):
        group, port = host.favourite([(SSDP, 1900), (MDNS, 5353), (host.lan.broadcast, 6667)])
        at = host.every(host.trait(30, 1800))
        packets = host.around(host.trait(1, 30), at, 0.5)
        size, lasting = host.around(host.trait(70, 450), at), packets * host.trait(0.02, 3)
        host.stream(at, np.asarray(group), port, packets, size, lasting)


def discovery(host: BenignHost) -> None:
    """A search by multicast, then a call on each neighbour that might offer the service."""
    port, per_hour = host.favourite([80, 8008, 8060, 49152]), host.trait(0.05, 0.6)
    neighbours = host.neighbours(int(host.trait(3, 16)))
    for start in host.sometimes(per_hour):
        at = start + host.random.uniform(0, 2, host.random.integers(2, 9))
        host.stream(at, host.any_of([SSDP, MDNS], at), 1900, 3, host.around(150, at), 2)
        at = start + 2 + host.random.uniform(0, 5, len(neighbours))
        offered = host.random.random(len(at)) < 0.6
        host.fail_to_connect(
            at[~offered], neighbours[~offered], port, refused_share=0.7, max_tries=3
        )
        at = at[offered]
        sizes = host.around(200, at), host.around(2000, at, 0.7)
        host.connect(at, neighbours[offered], port, *sizes, host.around(0.05, at, 1))


def discovery_answers(host: BenignHost) -> None:
    """An answer to a search by multicast looks like a new flow, to which nobody replies."""
    if host.has(0.25):
        port, size = host.favourite([1900, 1900, 5353, 3702, 137, 9999]), host.trait(90, 900)
        copies, askers = host.favourite([1, 1, 3, 6]), host.neighbours(int(host.trait(1, 12)))
        at = np.append(host.every(host.trait(15, 600)), host.bursts(0.5, 5, 40, 0.3))
        ports, sizes = host.random.integers(32768, 61000, len(at)), host.around(size, at, 0.05)
        host.stream(at, host.any_of(askers, at), ports, copies, sizes, 0.3, src_port=port)


def firmware_download(host: BenignHost) -> None:
    server, port, size = host.servers(), host.favourite([80, 443]), host.trait(3e5, 2e8)
    pieces, speed = host.favourite([1, 1, 1, 4, 24]), host.trait(1e5, 1e7)
    for start in host.sometimes(0.15):
        at = start + np.arange(pieces) * (size / pieces / speed + 0.3)
        received = host.around(size / pieces, at, 0.05)
        host.connect(at, server, port, host.around(700, at), received, received / speed)


def retries_to_a_dead_server(host: BenignHost) -> None:
    """The wait doubles after each failure, up to a ceiling."""
    server, port = host.servers(), host.favourite([80, 443, 1883, 8883])
    first_wait, max_wait = host.trait(1, 8), host.trait(60, 600)
    for start in host.sometimes(0.15):
        at = start + np.minimum(first_wait * 2.0 ** np.arange(60), max_wait).cumsum()
        at = at[at < start + host.random.uniform(600, 3600)]
        host.fail_to_connect(
            at, server, port, refused_share=host.random.choice([0, 1]), max_tries=5
        )


def retries_to_a_retired_server(host: BenignHost) -> None:
    """The maker has closed a service for good, and the firmware never backs off."""
    if host.maker.random() < 0.03:
        server, port = host.servers(), int(host.maker.choice([80, 443, 1883, 8883, 10001]))
        at = host.every(log_uniform(host.maker, 5, 120))
        host.fail_to_connect(at, server, port, float(host.maker.integers(2)), max_tries=3)


def reboot(host: BenignHost) -> None:
    """A device that comes up asks for everything at once, and its old connections dangle."""
    cloud = np.concatenate([host.servers() for _ in range(int(host.trait(2, 9)))])
    busy = host.trait(3, 20)
    for start in host.sometimes(0.1):
        at = start + host.random.uniform(0, 40, int(busy))
        sizes = host.around(1200, at, 0.7), host.around(4000, at, 1)
        host.connect(at, host.any_of(cloud, at), 443, *sizes, host.around(0.8, at, 1), 4)
        host.stray(at[:3], host.any_of(cloud, at[:3]), 443)


HOUSEKEEPING = (
    name_lookups,
    time_sync,
    lease_renewal,
    reachability_checks,
    announcements,
    discovery,
    discovery_answers,
    firmware_download,
    retries_to_a_dead_server,
    retries_to_a_retired_server,
    reboot,
)
