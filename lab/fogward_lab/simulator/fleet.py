"""Runs participants as the agent would: releases, jobs and gossip. One seed gives one run."""

import heapq
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from ipaddress import IPv4Address
from itertools import count

import numpy as np

from fogward_core.detectors.registry import basis_of
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Exchange, Gossiper
from fogward_core.federation.gossip.membership import GossipTarget, Membership
from fogward_core.federation.gossip.schedule import MESSAGE_TIMEOUT
from fogward_core.jobs import catch_up
from fogward_lab.simulator.network import Network
from fogward_lab.simulator.sizes import PORT, reply_bytes, request_bytes, summary_bytes
from fogward_lab.simulator.stations import Participant, Station

Process = Generator[float, None, None]

INTERVAL = 30.0
ROUND_SECONDS = 2 * INTERVAL  # the default pace of releases in a small fleet
TICK_SECONDS = 1.0
SEEDS = 2


class VirtualEventLoop:
    """Runs processes on virtual time. Each is a generator that yields the seconds that it waits."""

    def __init__(self) -> None:
        self.now = 0.0
        self._waiting: list[tuple[float, int, Process]] = []
        self._order = count()

    def start(self, process: Process, after: float = 0.0) -> None:
        heapq.heappush(self._waiting, (self.now + after, next(self._order), process))

    def run_until(self, end: float) -> None:
        while self._waiting and self._waiting[0][0] <= end:
            self.now, _, process = heapq.heappop(self._waiting)
            if (pause := next(process, None)) is not None:
                self.start(process, pause)
        self.now = end


class Fleet:
    """Simulated nodes that gossip over a simulated network, on virtual time.

    Teach the nodes, cause faults such as `partition` and `freeze`, and let time pass with `run`.
    The first two participants are everyone's seeds. Each node does the job that is due every
    `job_seconds`, in no virtual time; with None, only `catch_up` runs jobs.
    """

    def __init__(
        self,
        participants: Sequence[Participant],
        seed: int,
        network: Network | None = None,
        interval: float = INTERVAL,
        job_seconds: float | None = INTERVAL,
    ) -> None:
        self.network = network or Network()
        self.stations: dict[str, Station] = {}
        self._interval, self._job_seconds = interval, job_seconds
        self._random = np.random.default_rng(seed)
        self._loop = VirtualEventLoop()
        self._at: dict[str, Station] = {}
        self._addresses = (f"{IPv4Address('10.0.0.1') + number}:{PORT}" for number in count())
        addresses = [next(self._addresses) for _ in participants]
        names = [each.name for each in participants]
        self._seeds = list(map(GossipTarget, names, addresses))[:SEEDS]
        for participant, address in zip(participants, addresses, strict=True):
            self.join(participant, address=address)
        self._loop.start(self._tick())

    @property
    def now(self) -> float:
        return self._loop.now

    def run(self, seconds: float) -> None:
        self._loop.run_until(self.now + seconds)

    def run_until(self, condition: Callable[[], bool], most_seconds: float) -> float:
        """Runs until the condition holds. Returns the seconds that it took, or infinity."""
        began = self.now
        while not condition():
            if self.now - began >= most_seconds:
                return math.inf
            self.run(TICK_SECONDS)
        return self.now - began

    def catch_up(self) -> None:
        """Every running node does the job that is due."""
        for station in self._running():
            catch_up(station.participant.detector)

    def agrees(self) -> bool:
        """Whether all running nodes hold the same summaries."""
        first, *others = (station.gossiper.digest() for station in self._running())
        return all(digest == first for digest in others)

    def join(
        self,
        participant: Participant,
        seeds: Iterable[GossipTarget] | None = None,
        address: str = "",
    ) -> Station:
        """Adds a node, perhaps one that has left. It gets a new address unless it is given one."""
        name, ledger = participant.name, participant.ledger
        if name in self.stations:
            raise InputError(f"{name} is already in the fleet")
        if ledger:
            ledger.pace.round_seconds = self._interval
        membership = Membership(name, self._interval)
        membership.seed(self._seeds if seeds is None else seeds, self.now)
        (random,) = self._random.spawn(1)
        gossiper = Gossiper(basis_of(participant.detector), ledger, membership, random, self.now)
        station = Station(participant, address or next(self._addresses), gossiper)
        self.stations[name] = self._at[station.address] = station
        self._loop.start(self._call_in_turns(station))
        if self._job_seconds:
            self._loop.start(self._work(station, self._job_seconds), random.random())
        return station

    def leave(self, name: str) -> None:
        """Removes a node without telling its peers, as in a power cut."""
        station = self.stations.pop(name)
        station.gone = True
        del self._at[station.address]

    def freeze(self, name: str) -> None:
        self.stations[name].frozen = True

    def thaw(self, name: str) -> None:
        self.stations[name].frozen = False

    def partition(self, *sides: Iterable[str]) -> None:
        """Cuts the network between these groups of names. Those not named form one more side."""
        self.heal()
        for side, names in enumerate(sides, 1):
            for name in names:
                self.stations[name].side = side

    def heal(self) -> None:
        for station in self.stations.values():
            station.side = 0

    def _running(self) -> list[Station]:
        return [station for station in self.stations.values() if not station.frozen]

    def _tick(self) -> Process:
        while True:
            now = self.now
            for station in self._running():
                participant = station.participant
                if participant.node:
                    participant.node.tick(now)
                elif participant.ledger:
                    participant.ledger.fade(now)
                station.released += participant.release(now)
            yield TICK_SECONDS

    def _work(self, station: Station, pause: float) -> Process:
        while not station.gone:
            if station.running:
                catch_up(station.participant.detector)
            yield pause

    def _call_in_turns(self, station: Station) -> Process:
        turns = station.gossiper.call_schedule
        while not station.gone:
            if station.frozen:
                yield TICK_SECONDS
                continue
            for call in turns.due(self.now):
                self._loop.start(self._call(station, call))
            yield turns.wake_at - self.now

    def _call(self, caller: Station, call: GossipTarget) -> Process:
        callee = self._at.get(call.address)
        is_there = callee and call.name in (None, callee.participant.name)
        if callee and is_there and (yield from self._exchange(caller, callee)):
            caller.exchanges += 1
        else:
            yield MESSAGE_TIMEOUT
            caller.gossiper.membership.failed(call.name, "no answer", self.now)
        caller.gossiper.call_schedule.ended(call)

    def _exchange(self, caller: Station, callee: Station) -> Generator[float, None, bool]:
        exchange = Exchange(caller.gossiper, callee.address)
        while request := exchange.request(self.now):
            size = request_bytes(request, exchange.opening)
            if not (yield from self._send(caller, callee, size)):
                return False
            reply, batch = callee.gossiper.answer(
                caller.participant.name, caller.address, request, exchange.opening, self.now
            )
            if not (yield from self._send(callee, caller, reply_bytes(reply, batch))):
                return False
            lacking = exchange.hear(callee.participant.name, reply, batch.more, self.now)
            caller.receive(batch.summaries, self.now)
            if lacking:
                if not (yield from self._send(caller, callee, summary_bytes(lacking))):
                    return False
                callee.receive(lacking, self.now)
        return True

    def _send(self, sender: Station, to: Station, size: int) -> Generator[float, None, bool]:
        """Whether the message arrives. It counts as sent unless no connection could be made."""
        if not (sender.running and to.running and sender.side == to.side):
            return False
        network = self.network
        sender.sent_bytes += size
        seconds = network.delay * (0.5 + self._random.random()) + size / network.bytes_per_second
        if self._random.random() < network.loss or seconds > MESSAGE_TIMEOUT:
            return False
        yield seconds
        return to.running
