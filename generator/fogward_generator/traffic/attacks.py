"""The loud attacks, as each shows in flows. Every burst draws its own rate and sizes."""

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.flows import ICMP
from fogward_generator.traffic.attacking_host import AttackingHost, AttackType
from fogward_generator.traffic.infections import INFECTIONS

ICMP_REDIRECT = 5


def port_scan(host: AttackingHost) -> None:
    at = host.times(100, 1000, host.pick(0.001, 2))
    ports = host.random.choice(np.arange(1, 10_000), len(at), replace=False)
    if host.chance(0.2):
        host.stream(at, host.victim, ports, 1, host.pick(28, 80), 0)
    else:
        refused_share, max_tries = host.random.choice([0, 0.98]), host.random.choice([1, 2])
        host.fail_to_connect(at, host.victim, ports, refused_share, max_tries)


def host_sweep(host: AttackingHost) -> None:
    """A worm looks for one service on every address."""
    at = host.times(100, 1000, host.pick(0.002, 2))
    outward = host.inside and host.chance(0.6)
    targets = (
        host.servers(len(at), named_share=0) if outward else np.resize(host.lan.subnet, len(at))
    )
    port = host.random.choice([23, 2323, 22, 445, 5555])
    host.fail_to_connect(at, targets, port, host.pick(0.02, 0.5), host.random.choice([1, 2, 3]))


def syn_flood(host: AttackingHost) -> None:
    at = host.times(300, 1500, host.pick(0.0002, 0.05))
    port = host.random.choice([80, 443, 1883])
    if host.chance(0.3):
        host.stray(at, host.victim, port)  # the same tools flood with bare ACKs
    else:
        host.fail_to_connect(at, host.victim, port, refused_share=host.random.choice([0, 0, 1]))


def _flood_flows(host: AttackingHost) -> tuple[Floats, Floats, Floats]:
    """The starts, lengths and packets of a flood in few flows: several short, or one long."""
    at = host.times(1, 20, host.pick(5, 40))
    lasting = host.around(host.pick(30, 1500) / len(at), at)
    return at, lasting, lasting * host.pick(1000, 100_000)


def udp_flood(host: AttackingHost) -> None:
    size = host.pick(28, 1400)
    if host.chance(0.5):
        at = host.times(300, 1500, host.pick(0.0002, 0.05))
        ports = host.random.integers(1, 65536, len(at) if host.chance(0.5) else 1)
        host.stream(at, host.victim, ports, 1, size, 0)
    else:
        at, lasting, packets = _flood_flows(host)
        host.stream(at, host.victim, host.random.integers(1, 65536), packets, size, lasting)


def icmp_flood(host: AttackingHost) -> None:
    (at, lasting, packets), size = _flood_flows(host), host.pick(28, 1400)
    replies = packets * host.random.choice([0, 0.1, 0.9])
    host.stream(at, host.victim, 0, packets, size, lasting, replies, size, ICMP)


def dns_amplification(host: AttackingHost) -> None:
    """Open resolvers send large answers that the victim never asked for."""
    at = host.times(60, 250, host.pick(0.02, 1))
    packets, size = host.around(host.pick(2, 200), at, 0.6), host.around(1350, at, 0.1)
    ports = host.random.integers(1024, 65536, len(at))
    host.stream(at, host.victim, ports, packets, size, host.around(2, at, 1), src_port=53)


def ddos(host: AttackingHost) -> None:
    """Each of many bots requests a page over and over, and the server starts to fail."""
    at = host.times(60, 250, host.pick(0.05, 1.5))
    served = host.random.random(len(at)) > host.random.uniform(0, 0.6)
    host.fail_to_connect(at[~served], host.victim, 80, refused_share=0.5, max_tries=3)
    at = at[served]
    sizes = host.around(host.pick(100, 600), at, 0.1), host.around(host.pick(200, 8000), at)
    host.connect(at, host.victim, 80, *sizes, host.around(host.pick(0.05, 2), at, 0.8))


def exfiltration(host: AttackingHost) -> None:
    """Stored data leaves in pieces, one upload after another."""
    at = host.times(100, 300, host.pick(1, 6))
    sent, speed = host.around(host.pick(5e4, 2e6), at, 0.4), host.pick(2e5, 5e6)
    drop, port = host.servers(), host.random.choice([443, 22, 8080])
    host.connect(at, drop, port, sent, host.around(host.pick(500, 5000), at), 0.2 + sent / speed)


def botnet_c2(host: AttackingHost) -> None:
    """A bot calls its controller without ever backing off, whether or not it answers."""
    at = host.times(100, 400, host.pick(2, 15), jitter=host.pick(0.05, 0.6))
    controller, port = host.servers(), host.random.choice([6667, 443, 80, 23, 48101])
    up = host.random.random(len(at)) < host.random.choice([0, 0.3, 1])
    host.fail_to_connect(at[~up], controller, port, host.random.choice([0, 1]), max_tries=3)
    at = at[up]
    sizes = host.around(host.pick(30, 400), at, 0.1), host.around(host.pick(20, 600), at, 0.2)
    host.connect(at, controller, port, *sizes, host.around(host.pick(0.1, 30), at), 3)


def tls_abuse(host: AttackingHost) -> None:
    """Handshakes and renegotiations that cost the server dearly and carry no data."""
    at = host.times(100, 400, host.pick(0.05, 1.5))
    handshakes = np.ceil(host.around(host.pick(1, 8), at, 0.3))
    sizes = handshakes * host.around(450, at, 0.1), handshakes * host.pick(2000, 5000)
    lasting = handshakes * host.around(0.08, at, 0.5)
    host.connect(at, host.victim, host.random.choice([443, 8883]), *sizes, lasting, 2 * handshakes)


def slow_http(host: AttackingHost) -> None:
    """Many requests held open, each fed a few bytes now and then."""
    at = host.times(100, 400, host.pick(0.02, 1))
    lasting = host.around(host.pick(40, 300), at, 0.15)
    turns = 1 + lasting / host.pick(5, 20)
    sent, received = 250 + turns * host.pick(8, 60), host.around(host.pick(1, 400), at)
    host.connect(at, host.victim, 80, sent, received, lasting, turns)


def password_guessing(host: AttackingHost) -> None:
    at = host.times(100, 400, host.pick(0.3, 6))
    port, sent, received = host.random.choice([(22, 1500, 2500), (23, 60, 250), (80, 350, 500)])
    sizes = host.around(sent, at, 0.1), host.around(received, at, 0.1)
    lasting = host.around(host.pick(0.3, 10), at)
    host.connect(at, host.victim, port, *sizes, lasting, 1 if port == 80 else host.pick(5, 14))


def kept_alive_guessing(host: AttackingHost) -> None:
    """Guess after guess on a few connections, which the service does not close."""
    at = host.times(1, 5, host.pick(0.05, 2))
    port, sent, received = host.random.choice(
        [(23, 25, 60), (21, 30, 50), (80, 300, 450), (554, 250, 150)]
    )
    lasting = host.around(host.pick(120, 900), at, 0.1)
    guesses = lasting * host.pick(2, 50)
    host.connect(at, host.victim, port, guesses * sent, guesses * received, lasting, guesses)


def spam(host: AttackingHost) -> None:
    """A bot delivers mail straight to many servers, and a good part of them turn it away."""
    at = host.times(100, 600, host.pick(0.1, 5))
    targets = host.any_of(host.servers(int(host.pick(40, 400)), named_share=0.8), at)
    taken = host.random.random(len(at)) < host.random.uniform(0.2, 0.9)
    host.fail_to_connect(at[~taken], targets[~taken], 25, refused_share=0.4, max_tries=3)
    at = at[taken]
    sizes = host.around(host.pick(300, 30_000), at, 0.4), host.around(500, at)
    host.connect(at, targets[taken], 25, *sizes, host.around(host.pick(1, 10), at, 0.6), 7)


def arp_spoofing(host: AttackingHost) -> None:
    """ARP is not IP, so flows show its effects: redirects and forged answers to the victims."""
    at = host.times(100, 300, host.pick(0.5, 4))
    victims = host.any_of(host.neighbours(4, 30), at)
    forged = host.random.random(len(at)) < host.random.uniform(0.2, 0.8)
    ports = host.random.integers(32768, 61000, forged.sum())
    host.stream(at[forged], victims[forged], ports, 1, host.around(90, at[forged]), 0, src_port=53)
    at, victims = at[~forged], victims[~forged]
    packets, size = host.around(3, at, 0.7), host.around(110, at)
    host.stream(at, victims, 1, packets, size, packets, protocol=ICMP, src_port=ICMP_REDIRECT)


def rogue_fog_node(host: AttackingHost) -> None:
    """A device poses as a gateway: it calls on its neighbours and pushes settings to them."""
    at = host.times(100, 300, host.pick(0.5, 5))
    devices, port = host.any_of(host.neighbours(8, 30), at), host.random.choice([1883, 8883, 8080])
    sizes = host.around(host.pick(1000, 20_000), at, 0.5), host.around(host.pick(100, 1500), at)
    host.connect(at, devices, port, *sizes, host.around(host.pick(0.1, 3), at, 0.5), 4)


def man_in_the_middle(host: AttackingHost) -> None:
    """An interceptor opens its victims' connections anew, so it talks like all of them at once."""
    at = host.times(100, 300, host.pick(1, 5))
    clouds = host.servers(int(host.pick(6, 25)))
    which = host.random.integers(len(clouds), size=len(at))
    ports = host.random.choice([443, 8883, 1883, 80, 4059], len(clouds))
    sent, received = host.random.lognormal([[7.0], [7.5]], 0.8, (2, len(clouds)))[:, which]
    sizes = host.around(sent, at), host.around(received, at)
    host.connect(at, clouds[which], ports[which], *sizes, host.around(1, at, 0.8), 4)


ATTACKS = {
    attack.run.__name__: attack
    for attack in (
        AttackType(port_scan, 0.6),
        AttackType(host_sweep, 0.8),
        AttackType(syn_flood, 0.6),
        AttackType(udp_flood, 0.6),
        AttackType(icmp_flood, 0.6),
        AttackType(dns_amplification, 0, max_attackers=4),
        AttackType(ddos, 0, max_attackers=8),
        AttackType(exfiltration, 1),
        AttackType(botnet_c2, 1),
        AttackType(tls_abuse, 0.6),
        AttackType(slow_http, 0.6),
        AttackType(password_guessing, 0.6),
        AttackType(arp_spoofing, 1),
        AttackType(rogue_fog_node, 1),
        AttackType(man_in_the_middle, 1),
        AttackType(spam, 1),
        AttackType(kept_alive_guessing, 0.6),
    )
}
KINDS = ("benign", *ATTACKS, *INFECTIONS)
BENIGN = 0
FIRST_QUIET = 1 + len(ATTACKS)  # the kinds from here on are quiet infections
RANDOM = len(KINDS)  # the kind of a random burst, which only a prior's hinges meet
RANDOM_NAME = "random_burst"
