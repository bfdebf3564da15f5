"""Flows from this host's connection tracking: events as they come, and counters from dumps."""

import asyncio
import errno
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from itertools import islice

from fogward_agent.firewall import event_limit
from fogward_agent.firewall.labels import is_forged
from fogward_agent.firewall.queries import packets_counted
from fogward_agent.netlink import conntrack, messages
from fogward_agent.runtime.readiness import readable
from fogward_agent.sources.conntrack.entries import ConntrackEntry, parse_entry
from fogward_agent.sources.conntrack.schedule import DUMP_SECONDS, is_dump_due, packets_passed
from fogward_agent.sources.conntrack.stealth_probes import read_probes
from fogward_agent.sources.conntrack.tracker import FlowTracker
from fogward_agent.sources.source import Source
from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.03

_MAX_MESSAGES_PER_TURN = 1024  # messages, after which the rest of the agent has the loop


@asynccontextmanager
async def read_conntrack(intake: Source) -> AsyncIterator[None]:
    """The kernel tracks connections only while some firewall rule uses `ct` or NAT."""
    with conntrack.subscribe() as events:
        reader = _Reader(events, intake)
        reader.switch_on()
        log.info("reading flows from conntrack")
        async with background(reader.follow_events(), reader.follow_table(), read_probes(intake)):
            yield


class _Reader:
    def __init__(self, events: socket.socket, intake: Source) -> None:
        self._events = events
        self._intake = intake
        self._tracker = FlowTracker(first_id=secrets.randbits(63))
        self._dropped = self._unannounced = 0

    def switch_on(self) -> None:
        note = conntrack.switch_on()
        if note and note != self._intake.note:
            log.warning("conntrack: %s", note)
        self._intake.note = note

    async def follow_events(self) -> None:
        while True:
            if not self._tracker.is_waiting:
                await readable(self._events.fileno())
            await asyncio.sleep(BATCH_SECONDS)
            while self._read_events():  # noqa: ASYNC110
                await asyncio.sleep(0)

    async def follow_table(self) -> None:
        previous = 0.0
        while True:
            began, packets = time.monotonic(), packets_passed()
            try:
                cost = await self._read_table()
            except OSError as error:
                self._intake.lose(1, f"a dump of the table failed: {error.strerror}")
                cost = 0.0
            else:
                # A dump can miss an entry while the table changes, so it takes two.
                self._tracker.sweep(previous, time.monotonic())
                self._hand_over()
                previous = began
            await self._rest(cost, packets)

    async def _rest(self, cost: float, packets_before: int) -> None:
        began = time.monotonic()
        while True:
            await asyncio.sleep(DUMP_SECONDS)
            self.switch_on()
            self._count_unannounced()
            now, packets = time.monotonic(), abs(packets_passed() - packets_before)
            if is_dump_due(cost, now - began, packets, now <= self._tracker.frequent_dumps_until):
                return

    def _count_unannounced(self) -> None:
        before, self._unannounced = self._unannounced, packets_counted(event_limit.COUNTER)
        # A count that fell is that of a new table.
        if lost := self._unannounced - before * (self._unannounced >= before):
            self._intake.lose(lost, "one sender opened connections faster than any are followed")

    def _read_events(self) -> bool:
        """True if more may be waiting."""
        tracker, now, more = self._tracker, time.monotonic(), True
        for _ in range(_MAX_MESSAGES_PER_TURN):
            try:
                for kind, flags, payload in messages.messages(
                    self._events.recv(messages.LONGEST_DATAGRAM)
                ):
                    if kind == conntrack.DELETE:
                        tracker.closed(parse_entry(payload), now)
                    elif flags & conntrack.CREATE:
                        self._open(parse_entry(payload), now)
                    else:
                        tracker.changed(parse_entry(payload), now)
            except BlockingIOError:
                more = False
                break
            except InputError as error:
                self._intake.skip(1, error)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
        before, self._dropped = self._dropped, conntrack.dropped(self._events)
        if lost := (self._dropped - before) % 2**32:
            self._intake.lose(lost, "conntrack's events came faster than they were read")
        self._hand_over()
        return more

    def _open(self, entry: ConntrackEntry, now: float) -> None:
        """The tracker ignores the later events of a flow that it was not told of."""
        if not is_forged(entry.labels):
            self._tracker.opened(entry, now)
        elif (source := ip_address(entry.src)).is_link_local:
            self._intake.count_skipped(1)  # routine: the provider's router has such an address
        else:
            self._intake.skip(1, f"a flow came in on the uplink with the local source {source}")

    async def _read_table(self) -> float:
        """Returns the CPU seconds that it took, the kernel's included."""
        table, cost = conntrack.dump(), 0.0
        while True:
            began = time.thread_time()
            part, now = list(islice(table, _MAX_MESSAGES_PER_TURN)), time.monotonic()
            for _, _, payload in part:
                try:
                    if not is_forged((entry := parse_entry(payload)).labels):
                        self._tracker.dumped(entry, now)
                except InputError as error:
                    self._intake.skip(1, error)
            self._hand_over()
            cost += time.thread_time() - began
            if len(part) < _MAX_MESSAGES_PER_TURN:
                return cost
            await asyncio.sleep(0)

    def _hand_over(self) -> None:
        if flows := self._tracker.take(time.monotonic(), time.time()):
            self._intake.offer(flows, seen_here=True)
        if forgotten := self._tracker.forgotten:
            self._tracker.forgotten = 0
            self._intake.lose(forgotten, "too many flows at once to follow each to its end")
