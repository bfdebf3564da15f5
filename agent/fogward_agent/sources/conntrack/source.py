"""The source that reads this host's connection tracking."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import numpy as np

from fogward_agent.firewall import source_rules
from fogward_agent.firewall.conntrack_labels import are_forged
from fogward_agent.firewall.nft import CounterReader
from fogward_agent.netlink import conntrack, messages
from fogward_agent.sources.conntrack.copied_packets import read_probes, read_refusals
from fogward_agent.sources.conntrack.entries import parse_entries, requests_for
from fogward_agent.sources.conntrack.schedule import (
    COUNT_SECONDS,
    MIN_EVENTS_TO_HURRY,
    EventPace,
    could_be_a_flood,
    is_dump_due,
    packets_passed,
)
from fogward_agent.sources.conntrack.tracker import FlowTracker, opens
from fogward_agent.sources.queue import PIECE_FLOWS
from fogward_agent.sources.source import Source
from fogward_core.arrays import Array, Floats
from fogward_core.base.addresses import format_address, is_link_local
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

_MAX_MESSAGES_PER_TURN = 1024  # messages, after which the rest of the agent has the loop


class ConntrackSource(Source):
    """Reads the kernel's connection tracking: events as they come, and counters on request.

    The kernel tracks connections only while some firewall rule uses `ct` or NAT.
    """

    name = "conntrack"
    is_live = True

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A failure ends the agent, which would otherwise seem to guard and see nothing."""
        self._tracker = FlowTracker(first_id=secrets.randbits(63))
        self._dropped = 0
        self._gathered: list[bytes] = []  # events that are not decoded yet
        self._times: list[float] = []  # when each of them was read
        self._unannounced = CounterReader(source_rules.UNANNOUNCED_COUNTER)
        with conntrack.subscribe() as self._events:
            self._pace = EventPace(conntrack.has_large_buffer(self._events))
            self._switch_on()
            log.info("reading flows from conntrack")
            copies = read_probes(self), read_refusals(self)
            async with background(self._follow_events(), self._follow_counters(), *copies):
                yield
            self._offer_reports(at_once=True)

    def _switch_on(self) -> None:
        note = conntrack.switch_on()
        if note and note != self.note:
            log.warning("conntrack: %s", note)
        self.note = note

    async def _follow_events(self) -> None:
        tracker, pace = self._tracker, self._pace
        while True:
            if not (tracker.is_waiting or self._gathered):
                await readable(self._events.fileno())
            await asyncio.sleep(pace.pause(time.monotonic()))
            while True:
                more = self._read_events()
                if len(self._gathered) >= MIN_EVENTS_TO_HURRY:
                    self._track_events()
                self._offer_reports()
                if not more:
                    break
                await asyncio.sleep(0)

    async def _follow_counters(self) -> None:
        previous = 0.0
        while True:
            began, packets = time.monotonic(), packets_passed()
            cost = await self._count(conntrack.dump(_MAX_MESSAGES_PER_TURN))
            if cost is not None:
                # A dump can miss an entry while the table changes, so it takes two.
                self._track_events()
                self._tracker.sweep(previous, time.monotonic())
                self._offer_reports(at_once=True)
                previous = began
            await self._look_up_until_next_dump(cost or 0.0, packets)

    async def _look_up_until_next_dump(self, cost: float, packets_at_dump: int) -> None:
        """Asks only about the flows that are new, closed, flooding or due for a report."""
        began, tracker, passed = time.monotonic(), self._tracker, packets_at_dump
        while True:
            then, opened, before = time.monotonic(), tracker.opened, passed
            await asyncio.sleep(COUNT_SECONDS)
            self._switch_on()
            self._count_unannounced()
            now, passed = time.monotonic(), packets_passed()
            is_urgent = could_be_a_flood(passed - before, tracker.opened - opened, now - then)
            if is_dump_due(cost, now - began, abs(passed - packets_at_dump), is_urgent):
                return
            self._track_events()
            if len(due := tracker.due_lookups(now)):
                starts = range(0, len(due), conntrack.MAX_LOOKUPS)
                parts = (requests_for(due[at : at + conntrack.MAX_LOOKUPS]) for at in starts)
                await self._count(conntrack.look_up(parts))
                self._offer_reports(at_once=True)

    def _count_unannounced(self) -> None:
        if lost := self._unannounced.increase():
            self.lose(lost, "one sender opened connections faster than any are followed")

    def _read_events(self) -> bool:
        """Gathers one turn's worth of events, and says whether more may be waiting."""
        events = messages.datagrams(self._events, _MAX_MESSAGES_PER_TURN, conntrack.MAX_ENTRY_BYTES)
        self._pace.last_read = now = time.monotonic()
        self._gathered += events
        self._times += [now] * len(events)
        before, self._dropped = self._dropped, messages.dropped(self._events)
        if lost := (self._dropped - before) % 2**32:
            self.lose(lost, "conntrack's events came faster than they were read")
        return len(events) == _MAX_MESSAGES_PER_TURN

    def _track_events(self) -> None:
        """Follows the gathered events. The tracker ignores the later ones of a forged flow."""
        if not self._gathered:
            return
        events = self._parse(self._gathered, np.array(self._times))
        self._gathered, self._times = [], []
        if (forged := opens(events) & are_forged(events["labels"])).any():
            for source in events["src"][forged].tolist():
                if is_link_local(source):
                    self.count_skipped(1)  # routine: the provider's router has such an address
                else:
                    local = format_address(source)
                    self.skip(1, f"a flow came in on the uplink with the local source {local}")
            events = events[~forged]
        self._pace.note_failures(self._tracker.follow(events), time.monotonic())

    async def _count(self, parts: Iterator[list[bytes]]) -> float | None:
        """Reads counters. Returns the CPU seconds, the kernel's included, or None if it failed."""
        cost, began = 0.0, time.thread_time()
        try:
            for part in parts:
                self._track_events()  # which are older
                entries = self._parse(part, time.monotonic())
                self._tracker.count(entries.compress(~are_forged(entries["labels"])))
                cost += time.thread_time() - began
                if self._tracker.waiting_reports >= _MAX_MESSAGES_PER_TURN:
                    self._offer_reports()
                await asyncio.sleep(0)
                began = time.thread_time()
        except OSError as error:
            self.lose(1, f"reading the table failed: {error.strerror}")
            return None
        return cost

    def _parse(self, received: list[bytes], times: Floats | float) -> Array:
        entries, errors = parse_entries(received, times)
        for error in errors:
            self.skip(1, error)
        return entries

    def _offer_reports(self, at_once: bool = False) -> None:
        tracker, now = self._tracker, time.monotonic()
        if at_once or tracker.waiting_reports >= PIECE_FLOWS or self._pace.is_offer_due(now):
            self._track_events()
            if flows := tracker.take(time.monotonic(), time.time()):
                self._pace.note_offer(now)
                self.offer(flows, seen_here=True)
        if forgotten := tracker.forgotten:
            tracker.forgotten = 0
            self.lose(forgotten, "too many flows at once to follow each to its end")
