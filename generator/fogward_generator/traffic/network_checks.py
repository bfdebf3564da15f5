"""Devices that test the network. They probe many hosts or ports, and many probes fail."""

import numpy as np

from fogward_core.base.flows import ICMP
from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.lan import PUBLIC_RESOLVERS, servers

TRACEROUTE_PORT = 33_434
PROBES_A_HOP = 3


def traceroutes(host: BenignHost) -> None:
    """Each probe goes to the next port, and the routers' errors do not count as answers."""
    target = host.sites(1) if host.has(0.6) else servers(host.maker)
    gap = host.trait(0.005, 0.5)
    for start in host.sometimes(host.trait(0.05, 1)):
        probes = np.arange(PROBES_A_HOP * host.random.integers(8, 31))
        host.stream(start + probes * gap, target, TRACEROUTE_PORT + probes, 1, 60, 0)


def uptime_monitor(host: BenignHost) -> None:
    """It checks the same list of services in every round. Some have been down for months."""
    if not host.has(0.6):
        return
    inside, outside = host.neighbours(int(host.trait(4, 30))), host.sites(int(host.trait(2, 20)))
    targets = np.concatenate([inside, outside])
    ports = host.traits.choice([0, 0, 22, 80, 443, 443, 1883, 3306, 8080], len(targets))
    down = host.traits.random(len(targets)) < host.trait(0.05, 0.5)
    rounds = host.every(host.trait(60, 300))
    at = (rounds[:, None] + np.arange(len(targets)) * host.trait(0.005, 1)).ravel()
    dst, port, down = (np.tile(each, len(rounds)) for each in (targets, ports, down))
    for rows, lost_share in (((port == 0) & ~down, 0.01), ((port == 0) & down, 1)):
        host.request(at[rows], dst[rows], 0, 84, 84, lost_share, ICMP)
    rows = (port > 0) & down
    host.fail_to_connect(at[rows], dst[rows], port[rows], refused_share=0.5, max_tries=3)
    rows = (port > 0) & ~down
    at, web = at[rows], np.isin(port[rows], (80, 443, 8080))
    sizes = web * host.around(500, at), web * host.around(5000, at, 0.7)
    host.connect(at, dst[rows], port[rows], *sizes, host.around(0.1, at, 0.7), 1)


def mesh_checks(host: BenignHost) -> None:
    """A mesh router keeps testing its uplink, and asks each of its clients who it is."""
    period = host.trait(8, 60)
    for target in (host.lan.gateway, *PUBLIC_RESOLVERS.reshape(-1, 1)):
        host.request(host.every(period), target, 0, 84, 84, host.trait(0.005, 0.1), ICMP)
    for site in host.sites(int(host.trait(1, 5))).reshape(-1, 1):
        at, service = host.every(2 * period), host.services[site.tobytes()]
        host.ask(at, [service.name] * len(at), [service.addresses] * len(at))
        at = at[::3] + 0.05
        host.connect(at, site, 80, host.around(90, at), host.around(200, at), host.around(0.1, at))
    clients, port = host.neighbours(int(host.trait(8, 40))), host.favourite([137, 5353, 0])
    rounds = host.every(host.trait(120, 900))
    at = (rounds[:, None] + np.arange(len(clients)) * host.trait(0.01, 0.3)).ravel()
    dst = np.tile(clients, len(rounds))
    if port:
        host.request(at, dst, port, 78, 200, lost_share=0.8)
    else:
        host.request(at, dst, 0, 84, 84, 0.2, ICMP)
