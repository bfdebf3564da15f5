"""All that happens behind one gateway: its devices, their visitors and the attacks on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from operator import attrgetter

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_generator.traffic.attacking_host import AttackingHost
from fogward_generator.traffic.attacks import ATTACKS, BENIGN, KINDS, RANDOM_NAME
from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.devices import AT_EVERY_SITE, COMPUTERS, DEVICES, USUAL_MIX
from fogward_generator.traffic.dns import StubResolver, made_up_domains
from fogward_generator.traffic.host import SimulatedHost
from fogward_generator.traffic.infections import INFECTIONS
from fogward_generator.traffic.lan import PUBLIC_RESOLVERS, Lan
from fogward_generator.traffic.random_bursts import RANDOM_BURST
from fogward_generator.traffic.visitors import VISITS

DEVICE_COUNT = 44
LOUD_DEVICES = 12  # the first devices take turns at the loud attacks
VULNERABLE = 17  # the next, up to here, get the quiet infections; the others stay clean for good
VISITOR, VISITORS = "visitor", len(VISITS)
PRODUCTS = 6  # of each kind

# Shares of the products.
NO_DNS_SHARE = 0.12
NO_CACHE_SHARE = 0.3
PUBLIC_RESOLVER_SHARE = 0.25
IPV6_QUESTION_SHARE = 0.2
ENCRYPTED_DNS_SHARE = 0.3  # of the phones


@dataclass(frozen=True, slots=True)
class PlannedBurst:
    """An attack or infection that is to happen at a site, with its time and perhaps its size."""

    attack: str
    begin: float
    end: float  # no flow of the burst starts later
    count: int | None = None
    labelled: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class SiteTraffic:
    """Whole flows, with the truth about each."""

    flows: FlowBatch
    kind: Array  # an index into KINDS
    labelled: Mask  # whether a teacher will tell that truth
    names: list[NameRecord]  # in order of time


class SimulatedSite:
    """The LAN behind one gateway. Its number and the seed fix its devices and their traffic."""

    def __init__(self, number: int, seed: int, label_share: float = 0.0) -> None:
        self._seed = [seed, number]
        self._random = np.random.default_rng(self._seed)
        self._label_share = label_share
        self.lan = Lan(number, DEVICE_COUNT)
        mix = self._random.dirichlet(list(USUAL_MIX.values()))
        drawn = self._random.choice(list(USUAL_MIX), DEVICE_COUNT - len(AT_EVERY_SITE), p=mix)
        self.kinds: list[str] = [*drawn.tolist(), *AT_EVERY_SITE]
        self._loud_devices = cycle(self.lan.devices[:LOUD_DEVICES].reshape(-1, 1))
        self._quiet_devices = cycle(self.lan.devices[LOUD_DEVICES:VULNERABLE].reshape(-1, 1))

    def traffic(self, begin: float, end: float, bursts: Sequence[PlannedBurst]) -> SiteTraffic:
        """The flows that start between `begin` and `end`, and the names that go with them."""
        attacks, names, benign = [], [], []
        for hosts in self._benign(begin, end):
            calls = _flows_of(hosts, begin, end)
            lookups = self._lookups(hosts, calls)
            benign += [calls, *lookups.flows]
            names += [name for host in (*hosts, lookups) for name in host.names if name.at < end]
        for burst in bursts:
            attackers = self._attack(burst)
            calls = _flows_of(attackers, burst.begin, burst.end)
            attacks.append((calls, (*KINDS, RANDOM_NAME).index(burst.attack), burst.labelled))
            # To look a name up is no attack, whoever does it.
            lookups = self._lookups(attackers, calls)
            benign += lookups.flows
            told = (name for host in (*attackers, lookups) for name in host.names)
            names += [name for name in told if name.at < burst.end]
        parts = [(FlowBatch.concat(benign), BENIGN, True), *attacks]
        return SiteTraffic(
            FlowBatch.concat([flows for flows, _, _ in parts]),
            np.concatenate([np.full(len(flows), kind, np.uint8) for flows, kind, _ in parts]),
            np.concatenate([self._sample(len(flows)) & labelled for flows, _, labelled in parts]),
            sorted(names, key=attrgetter("at")),
        )

    def _sample(self, count: int) -> Mask:
        """A random share of the flows, rounded down so that the whole never exceeds it."""
        return self._random.permutation(count) < int(count * self._label_share)

    def _lookups(self, hosts: Sequence[SimulatedHost], calls: FlowBatch) -> SimulatedHost:
        """The DNS client of the device that `hosts` stand for, after it has served their calls."""
        first = hosts[0]
        client = SimulatedHost(
            first.address, self.lan, self._random, first.begin, first.end, first.resolver
        )
        client.look_up(calls, {at: each for host in hosts for at, each in host.services.items()})
        return client

    def _benign(self, begin: float, end: float) -> Iterator[list[BenignHost]]:
        """For each device and visitor, a host for each of its activities."""
        addresses = np.concatenate([self.lan.devices, self.lan.visitors(VISITORS)])
        kinds = [*self.kinds, *[VISITOR] * VISITORS]
        roles = [DEVICES[kind] for kind in self.kinds] + [(visit,) for visit in VISITS]
        for number, (kind, activities) in enumerate(zip(kinds, roles, strict=True)):
            product = [*self._seed, 0, kinds.index(kind), number % PRODUCTS]
            period = addresses[number : number + 1], self.lan, self._random, begin, end
            resolver, domain = self._firmware(kind, np.random.default_rng([*product, 1000]))
            hosts = []
            for index, activity in enumerate(activities):
                traits = np.random.default_rng([*self._seed, 1 + number, index])
                maker = np.random.default_rng([*product, index])
                hosts.append(BenignHost(*period, resolver, traits, maker, domain))
                activity(hosts[-1])
            yield hosts

    def _firmware(self, kind: str, maker: np.random.Generator) -> tuple[StubResolver, str | None]:
        """How a product looks names up, and its maker's domain if it uses names at all."""
        computer = kind in COMPUTERS
        encrypted = kind == "phone" and maker.random() < ENCRYPTED_DNS_SHARE
        public = encrypted or maker.random() < PUBLIC_RESOLVER_SHARE
        resolver = StubResolver(
            maker.choice(PUBLIC_RESOLVERS, 1) if public else self.lan.gateway,
            caches=computer or maker.random() >= NO_CACHE_SHARE,
            asks_for_ipv6=maker.random() < IPV6_QUESTION_SHARE,
            encrypted=encrypted,
        )
        uses_names = computer or maker.random() >= NO_DNS_SHARE
        return resolver, made_up_domains(maker)[0] if uses_names else None

    def _attack(self, burst: PlannedBurst) -> list[AttackingHost]:
        quiet, random = burst.attack in INFECTIONS, self._random
        attack = {**ATTACKS, **INFECTIONS, RANDOM_NAME: RANDOM_BURST}[burst.attack]
        victim = random.choice(self.lan.devices[VULNERABLE:], 1)
        if inside := random.random() < attack.inside_share:
            addresses = next(self._quiet_devices if quiet else self._loud_devices)
        else:
            high = 1 if burst.count else attack.max_attackers  # a count is for the whole burst
            addresses = self.lan.hostile(random, int(random.integers((high + 1) // 2, high + 1)))
        public = random.random() < PUBLIC_RESOLVER_SHARE
        resolver = StubResolver(random.choice(PUBLIC_RESOLVERS, 1) if public else self.lan.gateway)
        period = self.lan, random, burst.begin, burst.end
        hosts = [
            AttackingHost(address, *period, resolver, victim, burst.count)
            for address in addresses.reshape(-1, 1)
        ]
        for host in hosts:
            if inside and host.chance(0.5):
                host.victim = host.servers()
            attack.run(host)
        return hosts


def _flows_of(hosts: Sequence[SimulatedHost], begin: float, end: float) -> FlowBatch:
    flows = FlowBatch.concat([each for host in hosts for each in host.flows])
    return flows[(begin <= flows.start) & (flows.start < end)]
