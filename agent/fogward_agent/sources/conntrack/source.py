"""The source that reads this host's connection tracking."""

import asyncio
import errno
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from itertools import islice

from fogward_agent.firewall import source_rules
from fogward_agent.firewall.conntrack_labels import is_forged
from fogward_agent.firewall.nft import CounterReader
from fogward_agent.netlink import conntrack, messages
from fogward_agent.sources.conntrack.copied_packets import read_probes, read_refusals
from fogward_agent.sources.conntrack.entries import ConntrackEntry, parse_entry
from fogward_agent.sources.conntrack.schedule import DUMP_SECONDS, is_dump_due, packets_passed
from fogward_agent.sources.conntrack.tracker import FlowTracker
from fogward_agent.sources.source import Source
from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.03

_MAX_MESSAGES_PER_TURN = 1024  # messages, after which the rest of the agent has the loop


class ConntrackSource(Source):
    """Reads the kernel's connection tracking: events as they come, and counters from dumps.

    The kernel tracks connections only while some firewall rule uses `ct` or NAT.
    """

    name = "conntrack"
    is_live = True

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A failure ends the agent, which would otherwise seem to guard and see nothing."""
        self._tracker = FlowTracker(first_id=secrets.randbits(63))
        self._dropped = 0
        self._unannounced = CounterReader(source_rules.UNANNOUNCED_COUNTER)
        with conntrack.subscribe() as self._events:
            self._switch_on()
            log.info("reading flows from conntrack")
            copies = read_probes(self), read_refusals(self)
            async with background(self._follow_events(), self._follow_table(), *copies):
                yield

    def _switch_on(self) -> None:
        note = conntrack.switch_on()
        if note and note != self.note:
            log.warning("conntrack: %s", note)
        self.note = note

    async def _follow_events(self) -> None:
        while True:
            if not self._tracker.is_waiting:
                await readable(self._events.fileno())
            await asyncio.sleep(BATCH_SECONDS)
            while self._read_events():  # noqa: ASYNC110
                await asyncio.sleep(0)

    async def _follow_table(self) -> None:
        previous = 0.0
        while True:
            began, packets = time.monotonic(), packets_passed()
            try:
                cost = await self._read_table()
            except OSError as error:
                self.lose(1, f"a dump of the table failed: {error.strerror}")
                cost = 0.0
            else:
                # A dump can miss an entry while the table changes, so it takes two.
                self._tracker.sweep(previous, time.monotonic())
                self._offer_reports()
                previous = began
            await self._wait_for_next_dump(cost, packets)

    async def _wait_for_next_dump(self, cost: float, packets_before: int) -> None:
        began = time.monotonic()
        while True:
            await asyncio.sleep(DUMP_SECONDS)
            self._switch_on()
            self._count_unannounced()
            now, packets = time.monotonic(), abs(packets_passed() - packets_before)
            if is_dump_due(cost, now - began, packets, now <= self._tracker.frequent_dumps_until):
                return

    def _count_unannounced(self) -> None:
        if lost := self._unannounced.increase():
            self.lose(lost, "one sender opened connections faster than any are followed")

    def _read_events(self) -> bool:
        """Takes one turn's worth of events, and says whether more may be waiting."""
        tracker, now, more = self._tracker, time.monotonic(), True
        for _ in range(_MAX_MESSAGES_PER_TURN):
            try:
                datagram = self._events.recv(messages.MAX_DATAGRAM_BYTES)
                for kind, flags, payload in messages.messages(datagram):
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
                self.skip(1, error)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
        before, self._dropped = self._dropped, messages.dropped(self._events)
        if lost := (self._dropped - before) % 2**32:
            self.lose(lost, "conntrack's events came faster than they were read")
        self._offer_reports()
        return more

    def _open(self, entry: ConntrackEntry, now: float) -> None:
        """Follows a new flow, unless it is forged. The tracker then ignores its later events."""
        if not is_forged(entry.labels):
            self._tracker.opened(entry, now)
        elif (source := ip_address(entry.src)).is_link_local:
            self.count_skipped(1)  # routine: the provider's router has such an address
        else:
            self.skip(1, f"a flow came in on the uplink with the local source {source}")

    async def _read_table(self) -> float:
        """Dumps the table, and returns the CPU seconds that this took, the kernel's included."""
        table, cost = conntrack.dump(), 0.0
        while True:
            began = time.thread_time()
            part, now = list(islice(table, _MAX_MESSAGES_PER_TURN)), time.monotonic()
            for _, _, payload in part:
                try:
                    if not is_forged((entry := parse_entry(payload)).labels):
                        self._tracker.dumped(entry, now)
                except InputError as error:
                    self.skip(1, error)
            self._offer_reports()
            cost += time.thread_time() - began
            if len(part) < _MAX_MESSAGES_PER_TURN:
                return cost
            await asyncio.sleep(0)

    def _offer_reports(self) -> None:
        if flows := self._tracker.take(time.monotonic(), time.time()):
            self.offer(flows, seen_here=True)
        if forgotten := self._tracker.forgotten:
            self._tracker.forgotten = 0
            self.lose(forgotten, "too many flows at once to follow each to its end")
