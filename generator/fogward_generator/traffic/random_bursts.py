"""Bursts of flows with every trait drawn at random. They stand for attacks that nobody has named.

No prior holds them to be attacks. They only show its hinges the ways in which a busy host can
differ from a benign one.
"""

from fogward_core.arrays import Array, Floats
from fogward_generator.traffic.attacking_host import AttackingHost, AttackType

_PORTS = (21, 22, 23, 25, 53, 80, 80, 123, 443, 443, 443, 445, 502, 554, 1883, 8080, 8883)


def random_burst(host: AttackingHost) -> None:
    at = host.times(60, 400, host.pick(0.02, 15), jitter=host.pick(0.05, 1.5))
    dst, ports = _targets(host, at), _ports(host, at)
    sent, received = (_sizes(host, at) for _ in range(2))
    lasting = host.around(host.pick(0.03, 300 if host.chance(0.3) else 10), at, host.pick(0.1, 1))
    failed = host.random.random(len(at)) < host.random.choice([0, 0, 0, host.random.random()])
    if host.chance(0.85):
        host.fail_to_connect(at[failed], dst[failed], ports[failed], host.random.random(), 3)
        columns = (each[~failed] for each in (at, dst, ports, sent, received, lasting))
        at, dst, ports, sent, received, lasting = columns
        host.connect(at, dst, ports, sent, received, lasting, host.pick(1, 20))
    else:
        size, reply_size = host.pick(40, 1400), host.pick(40, 1400)
        replies = ~failed * received / reply_size
        host.stream(at, dst, ports, sent / size, size, lasting, replies, reply_size)


def _targets(host: AttackingHost, at: Floats) -> Array:
    if host.chance(0.7):
        return host.any_of(host.victim, at)
    outward = host.inside and host.chance(0.5)
    return host.any_of(
        host.servers(int(host.pick(2, 60))) if outward else host.neighbours(2, 40), at
    )


def _ports(host: AttackingHost, at: Floats) -> Array:
    count = 1 if host.chance(0.8) else int(host.pick(2, 10))
    usual = host.chance(0.8)
    ports = host.random.choice(_PORTS, count) if usual else host.random.integers(1024, 65536, count)
    return host.any_of(ports, at)


def _sizes(host: AttackingHost, at: Floats) -> Floats:
    return host.around(host.pick(10, 5e6 if host.chance(0.3) else 3e4), at, host.pick(0.05, 1))


RANDOM_BURST = AttackType(random_burst, inside_share=0.65)
