"""Quiet infections. They make too few flows for a sanction, and should be reported instead."""

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.names import LookupResult
from fogward_generator.traffic.attacking_host import AttackingHost, AttackType
from fogward_generator.traffic.benign_host import HOUR
from fogward_generator.traffic.dns import (
    BASE32,
    HEX,
    LETTERS,
    TXT,
    A,
    made_up_domains,
    random_labels,
)


def _until_the_end(host: AttackingHost, gap: float, jitter: float) -> Floats:
    """Times `gap` seconds apart, each wait being longer or shorter by up to the share `jitter`."""
    count = int((host.end - host.begin) / gap * 1.5) + 1
    waits = gap * host.random.uniform(1 - jitter, 1 + jitter, count)
    at: Floats = host.begin + waits.cumsum() - waits[0]
    return at[at < host.end]


def slow_beacon(host: AttackingHost) -> None:
    """A bot calls its controller every few minutes, with jitter, whether or not it answers."""
    at = _until_the_end(host, host.pick(30, 300), host.random.uniform(0, 0.5))
    controller, port = host.servers(), host.random.choice([443, 443, 80, 8080, 447, 4444])
    if host.chance(0.35):
        host.fail_to_connect(at, controller, port, host.random.choice([0, 1]), max_tries=3)
    else:
        sizes = host.around(host.pick(60, 1500), at, 0.1), host.around(host.pick(40, 4000), at, 0.2)
        host.connect(at, controller, port, *sizes, host.around(host.pick(0.1, 5), at), 3)


def long_connection(host: AttackingHost) -> None:
    """A bot holds one connection for hours, and exchanges a few bytes now and then."""
    at, lasting = np.array([host.begin]), np.array([host.pick(2, 5) * HOUR])
    turns = lasting / host.pick(15, 120)
    sizes = turns * host.pick(2, 80), turns * host.pick(2, 80)
    port = host.random.choice([443, 6667, 23, 1337, 8080])
    host.connect(at, host.servers(), port, *sizes, lasting, turns)


def dns_tunnel(host: AttackingHost) -> None:
    """Data leaves in the names of questions, and orders come back in their answers."""
    at = _until_the_end(host, host.pick(2, 30), 0.8)
    (domain,), alphabet = made_up_domains(host.random), HEX if host.chance(0.5) else BASE32
    length, count = int(host.random.integers(24, 64)), int(host.random.integers(1, 4))
    parts = [random_labels(host.random, len(at), length, alphabet) for _ in range(count)]
    names = [".".join([*labels, domain]) for labels in zip(*parts, strict=True)]
    host.ask(at, names, query_type=TXT if host.chance(0.6) else A, answer_size=host.pick(20, 300))


def generated_names(host: AttackingHost) -> None:
    """A bot tries a list of generated domains now and then, and none is registered."""
    rounds, count = _until_the_end(host, host.pick(600, 2400), 0.2), int(host.pick(20, 150))
    at = (rounds[:, None] + np.arange(count) * host.pick(0.1, 4)).ravel()
    if host.chance(0.25):  # some families make names that can be pronounced
        names = made_up_domains(host.random, len(at))
    else:
        labels = random_labels(host.random, len(at), int(host.random.integers(8, 20)), LETTERS)
        suffixes = host.any_of(["com", "net", "org", "info", "biz", "ru"], at).tolist()
        names = list(map(".".join, zip(labels, suffixes, strict=True)))
    host.ask(at, names, result=LookupResult.NO_SUCH_NAME)


def single_upload(host: AttackingHost) -> None:
    """All that was stolen leaves on one connection."""
    at, sent = np.array([host.begin]), np.array([host.pick(3e7, 1e9)])
    port, lasting = host.random.choice([443, 443, 22, 8080]), sent / host.pick(5e5, 5e6)
    host.connect(at, host.servers(), port, sent, host.around(4000, at), lasting)


INFECTIONS = {
    run.__name__: AttackType(run, inside_share=1)
    for run in (slow_beacon, long_connection, dns_tunnel, generated_names, single_upload)
}
