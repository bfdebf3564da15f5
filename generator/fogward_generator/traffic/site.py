"""All that happens behind one gateway: its devices, their visitors and the attacks on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.flows import FlowBatch
from fogward_generator.traffic.attacks import ATTACKS, BENIGN, KINDS, AttackingHost
from fogward_generator.traffic.benign_host import BenignHost
from fogward_generator.traffic.devices import DEVICES, USUAL_MIX, VISITOR
from fogward_generator.traffic.lan import Lan, servers

DEVICE_COUNT = 44
VULNERABLE = 12  # only these devices are ever taken over, so the others stay clean for good
VISITORS = 3
PRODUCTS = 6  # of each kind


@dataclass(frozen=True, slots=True)
class PlannedBurst:
    """An attack that is to happen at a site, with its time and perhaps its number of flows."""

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


class SimulatedSite:
    """The LAN behind one gateway. Its number and the seed fix its devices and their traffic."""

    def __init__(self, number: int, seed: int, label_share: float = 0.0) -> None:
        self._seed = [seed, number]
        self._random = np.random.default_rng(self._seed)
        self._label_share = label_share
        self.lan = Lan(number, DEVICE_COUNT)
        mix = self._random.dirichlet(list(USUAL_MIX.values()))
        self.kinds: list[str] = self._random.choice(list(USUAL_MIX), DEVICE_COUNT, p=mix).tolist()
        self._compromised = 0

    def traffic(self, begin: float, end: float, bursts: Sequence[PlannedBurst]) -> SiteTraffic:
        """The flows that start between `begin` and `end`."""
        benign = FlowBatch.concat(list(self._benign(begin, end)))
        parts = [(benign[benign.start < end], BENIGN, True)]
        for burst in bursts:
            flows = FlowBatch.concat(list(self._attack(burst)))
            in_time = flows[flows.start < burst.end]
            parts.append((in_time, KINDS.index(burst.attack), burst.labelled))
        return SiteTraffic(
            FlowBatch.concat([flows for flows, _, _ in parts]),
            np.concatenate([np.full(len(flows), kind, np.uint8) for flows, kind, _ in parts]),
            np.concatenate([self._sample(len(flows)) & labelled for flows, _, labelled in parts]),
        )

    def _sample(self, count: int) -> Mask:
        """A random share of the flows, rounded down so that the whole never exceeds it."""
        return self._random.permutation(count) < int(count * self._label_share)

    def _benign(self, begin: float, end: float) -> Iterator[FlowBatch]:
        addresses = np.concatenate([self.lan.devices, self.lan.visitors(VISITORS)])
        roles = [DEVICES[kind] for kind in self.kinds] + [VISITOR] * VISITORS
        for host, activities in enumerate(roles):
            product = [0, roles.index(activities), host % PRODUCTS]
            for index, activity in enumerate(activities):
                traits = np.random.default_rng([*self._seed, 1 + host, index])
                maker = np.random.default_rng([*self._seed, *product, index])
                address = addresses[host : host + 1]
                benign_host = BenignHost(address, self.lan, self._random, begin, end, traits, maker)
                activity(benign_host)
                yield from benign_host.flows

    def _attack(self, burst: PlannedBurst) -> Iterator[FlowBatch]:
        attack, random = ATTACKS[burst.attack], self._random
        victim = random.choice(self.lan.devices[VULNERABLE:], 1)
        if random.random() < attack.inside_share:
            attackers = self.lan.devices[[self._compromised % VULNERABLE]]
            self._compromised += 1
            victim = servers(random) if random.random() < 0.5 else victim
        else:
            high = 1 if burst.count else attack.max_attackers  # a count is for the whole burst
            attackers = self.lan.hostile(random, int(random.integers((high + 1) // 2, high + 1)))
        for attacker in attackers.reshape(-1, 1):
            host = AttackingHost(
                attacker, self.lan, random, burst.begin, burst.end, victim, burst.count
            )
            attack.run(host)
            yield from host.flows
