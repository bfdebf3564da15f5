"""What phones and other computers do. Unlike small devices, they have no short list of peers."""

import numpy as np

from fogward_core.base.names import LookupResult
from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.dns import HEX, LETTERS, TXT, made_up_domains, random_labels
from fogward_generator.traffic.host import log_uniform
from fogward_generator.traffic.lan import homes, servers


def browsing(host: BenignHost) -> None:
    """Pages and apps: many servers at once, each looked up first."""
    sites, gap, kept_alive = host.sites(200), host.trait(0.05, 2), host.trait(0.05, 0.6)
    at = host.bursts(host.trait(2, 12), 3, 30, gap)
    dst = sites[host.random.zipf(1.2, len(at)) % len(sites)]
    received = host.volume(20_000, at, 2)
    sent, lasting = 600 + host.around(1200, at, 1.2), host.around(6, at, 1.7)
    how = host.random.random(len(at))
    tcp, quic, failed = how < 0.8, how > 0.84, (how >= 0.8) & (how <= 0.84)
    lasting = np.where(host.random.random(len(at)) < kept_alive, host.around(100, at, 0.7), lasting)
    host.connect(at[tcp], dst[tcp], 443, sent[tcp], received[tcp], lasting[tcp], 5)
    replies = 5 + received[quic] / 1200
    host.stream(at[quic], dst[quic], 443, 5 + replies / 4, 300, lasting[quic], replies, 1000)
    host.fail_to_connect(at[failed], dst[failed], 443, refused_share=0.3, max_tries=4)
    if host.resolver.encrypted:  # DNS over TLS, with connections that are soon dropped
        at = np.append(at[how < 0.5], host.sometimes(host.trait(20, 150)))
        sizes = host.around(1000, at, 0.4), host.around(5000, at, 0.4)
        host.connect(at, host.resolver.server, 853, *sizes, host.around(host.trait(2, 40), at), 5)


def heavy_pages(host: BenignHost) -> None:
    """A site without keep-alive serves each of a page's files on a connection of its own.

    Like any page, it brings in third parties.
    """
    for start in host.sometimes(host.trait(0.1, 1.5)):
        at = start + host.random.uniform(-5, 2, host.random.integers(8, 30))
        sizes = host.around(1500, at, 0.7), host.around(10_000, at, 1.5)
        third_parties = host.sites(len(at), host.random)
        host.connect(at, third_parties, 443, *sizes, host.around(6, at, 1.5), 5)
        count, gap = log_uniform(host.random, 15, 200), log_uniform(host.random, 0.005, 0.5)
        at = start + host.random.exponential(gap, int(count)).cumsum()
        typical = log_uniform(host.random, 1500, 200_000)
        sizes = host.around(1000, at, 0.3), host.around(typical, at, 1)
        lasting = host.around(log_uniform(host.random, 0.05, 6), at, 0.8)
        site, port = host.sites(1, host.random), host.any_of([443, 443, 80], at[:1])
        host.connect(at, site, port, *sizes, lasting, 3)


def background_apps(host: BenignHost) -> None:
    """Open tabs and apps each call home on a timer, and the system checks that it is online."""
    for server in host.sites(int(host.trait(1, 8))).reshape(-1, 1):
        at = host.every(host.trait(60, 900))
        sizes = host.volume(host.trait(500, 6000), at), host.volume(host.trait(500, 6000), at)
        host.connect(at, server, 443, *sizes, host.around(host.trait(0.2, 240), at), 4)
    checker, at = host.servers(), host.every(300)
    failed = host.random.random(len(at)) < host.trait(0.01, 0.7)
    again = (at[failed, None] + np.arange(host.favourite([1, 2, 4])) * 3).ravel()
    host.fail_to_connect(again, checker, 80, refused_share=0, max_tries=4)
    at = at[~failed]
    host.connect(at, checker, 80, host.around(90, at), host.around(150, at), host.around(0.2, at))


def lookup_bursts(host: BenignHost) -> None:
    """A browser looks up every link of a page ahead of time. A few of them are dead."""
    for start in host.sometimes(host.trait(0.1, 1)):
        count = int(log_uniform(host.random, 30, 300))
        at = start + host.random.exponential(log_uniform(host.random, 0.002, 0.1), count).cumsum()
        names = [f"www.{domain}" for domain in made_up_domains(host.random, count)]
        dead = host.random.binomial(count, 0.03)
        host.ask(at[:dead], names[:dead], result=LookupResult.NO_SUCH_NAME)
        answers = [(address,) for address in servers(host.random, count - dead).tolist()]
        host.ask(at[dead:], names[dead:], answers)


def odd_lookups(host: BenignHost) -> None:
    """Harmless names that look generated: start-up probes, a CDN's, and a reputation service's."""
    for start in host.sometimes(0.5):
        probes = random_labels(host.random, 3, int(host.random.integers(7, 16)), LETTERS)
        names = [*probes, *(f"{probe}.lan" for probe in probes)]
        host.ask(start + np.arange(6) * 0.01, names, result=LookupResult.NO_SUCH_NAME)
    cdn, reputation = made_up_domains(host.maker, 2)
    edges, at = servers(host.maker, 8), host.bursts(host.trait(1, 6), 1, 8, 2)
    names = [f"d{label}.{cdn}" for label in random_labels(host.random, len(at), 13, HEX)]
    dst = host.any_of(edges, at)
    host.ask(at, names, [(address,) for address in dst.tolist()])
    sizes = host.around(1500, at), host.around(40_000, at, 1.5)
    host.connect(at + 0.05, dst, 443, *sizes, host.around(3, at, 1), 4)
    if host.has(0.2):
        at = host.bursts(host.trait(1, 5), 1, 12, 1)
        hashes = random_labels(host.random, len(at), 32, HEX)
        host.ask(at, [f"{each}.check.{reputation}" for each in hashes], query_type=TXT)


def quic_downloads(host: BenignHost) -> None:
    """A game or an update over UDP 443. Its acknowledgements alone are thousands a second."""
    server, speed = host.sites(1), host.trait(2e6, 4e7)
    at = host.sometimes(host.trait(0.1, 1))
    lasting = host.around(60, at, 1)
    replies = host.around(speed / 1350, at) * lasting
    acks = replies / host.trait(2, 10)
    host.stream(at, server, 443, acks, host.around(70, at, 0.1), lasting, replies, 1380)


def video_calls(host: BenignHost) -> None:
    relay, port = host.sites(1), host.favourite([3478, 8801, 19305])
    for at in host.sometimes(0.2).reshape(-1, 1):
        lasting = host.around(600, at, 0.8)
        packets, replies = (host.around(250, at, 0.6) * lasting for _ in range(2))
        peer = relay if host.random.random() < 0.6 else homes(host.random)
        host.stream(at, peer, port, packets, 900, lasting, replies, 900)


def backups(host: BenignHost) -> None:
    storage, port = host.sites(1), host.favourite([443, 22, 873])
    size, speed = host.trait(2e7, 2e9), host.trait(1e6, 1e7)
    at = host.every(host.favourite([1, 6, 24]) * 3600.0)
    sent = host.volume(size, at, 0.5)
    host.connect(at, storage, port, sent, sent / 500, sent / speed)
