"""Keeps the fleet's indicators in force on this node, and on its disk."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from cachetools import FIFOCache

from fogward_agent.history.orders import MAX_ORDERS, Order
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.indicators_file import SavedIndicators, SavedStatement, indicators_file
from fogward_agent.store.json_file import Base64
from fogward_core.base.text import duration
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import (
    MAX_INDICATORS,
    MAX_PER_MESSAGE,
    IndicatorTable,
    Statement,
)
from fogward_core.node import Node
from fogward_proto.pki.indicators import is_revoked, unseal_statement
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
SAVE_SECONDS = 6 * 3600.0  # for the time left, which a wrong date after a crash would not tell
RETRY_SECONDS = 60.0


class FleetIndicators:
    """Checks statements, saves them, and gives the node the destinations that are in force.

    `record` puts an entry into the history. `changed` is called once the node has other
    destinations, and `news` is set when there is something to tell the peers.
    """

    def __init__(
        self,
        node: Node,
        keyring: Keyring,
        state_dir: Path,
        problems: Problems,
        record: Callable[[Order], None],
        changed: Callable[[], object],
    ) -> None:
        self.table = IndicatorTable()
        self.news = asyncio.Event()
        # For undoing: the host and the destinations of each order, and the host of each id.
        self.confirmed = FIFOCache[int, set[tuple[str, str]]](MAX_ORDERS)
        self.made_for = FIFOCache[bytes, str](MAX_INDICATORS)
        self._node, self._keyring, self._problems = node, keyring, problems
        self._record, self._changed = record, changed
        self._file = indicators_file(state_dir)
        self._lock = asyncio.Lock()
        self._warnings = ThrottledLog(log)
        self._revocations = keyring.revocations
        self._in_force: dict[str, Statement] = {}
        self._applied = self._saved = 0  # revisions of the table
        self._save_at = time.monotonic() + SAVE_SECONDS
        self._retry_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._load()
        async with background(self._tick()):
            yield
        if self.table.held or self._saved != self.table.revision:
            await self.save()

    def read(self, sealed: bytes) -> Statement:
        return unseal_statement(sealed, self._keyring.identity)

    def of_order(self, order: int) -> list[Statement]:
        """The indicators in force for what an order confirmed, even if a later one signed them."""
        meant, standing = self.confirmed.get(order, ()), self.table.in_force()
        return [e for e in standing if (self.made_for.get(e.id, ""), e.destination) in meant]

    async def hear(self, sealed: Sequence[bytes], peer: str) -> bool:
        """Takes what a peer sent, and returns whether any was new here. A bad one is skipped."""
        if len(sealed) > MAX_PER_MESSAGE:
            raise InputError(f"{len(sealed):,} indicators are over the limit of {MAX_PER_MESSAGE}")
        statements, before = [], self.table.revision
        for each in sealed:
            try:
                statements.append(self.read(each))
            except InputError as error:
                self._warnings.warn(f"refused an indicator that {peer} sent", error)
            await asyncio.sleep(0)  # verdicts come between signatures
        self.take(statements)
        return self.table.revision != before

    def take(self, statements: Sequence[Statement], *, is_order: bool = False) -> None:
        """Adds checked statements. An order's handler writes the history itself."""
        date, now = time.time(), time.monotonic()
        good = (each for each in statements if not is_revoked(each, self._keyring.revocations))
        news = [each for each in good if self.table.add(each, date, now)]
        self._apply()
        if withdrawn := {each.destination for each in news if each.withdraws}:
            self._node.retract_indicators(withdrawn)
        if news:
            self.news.set()
        for each in () if is_order else news:
            if each.withdraws:
                self._tell(f"Withdrew an indicator for {each.destination}.", each)
            elif each.destination in self._in_force:
                lasts = duration(each.until - each.at)
                self._tell(f"Shared the indicator {each.destination} ({each.kind}, {lasts}).", each)

    async def save(self) -> None:
        async with self._lock:
            table, now, revision = self.table, time.monotonic(), self.table.revision
            held = [
                SavedStatement(sealed=Base64(statement.sealed), seconds_left=deadline - now)
                for statement, deadline in table.held.values()
            ]
            ended = [(Base64(each), date) for each, date in table.ended.items()]
            content = SavedIndicators(statements=held, ended=ended, horizon=table.horizon)
            try:
                await asyncio.to_thread(self._file.write, content, self._problems)
            except OSError as error:
                text = f"cannot save {self._file.paths[0]}: {error.strerror}"
                self._problems.report("saving the indicators", text)
                self._retry_at = now + RETRY_SECONDS
            else:
                self._saved, self._save_at = revision, now + SAVE_SECONDS
                self._problems.clear("saving the indicators")

    async def _load(self) -> None:
        saved, table = self._file.repair(self._problems) or SavedIndicators(), self.table
        table.ended |= {bytes(each): date for each, date in saved.ended}
        for each in saved.statements:
            try:
                statement = self.read(bytes(each.sealed))
                table.add(statement, time.time(), time.monotonic(), each.seconds_left)
            except InputError as error:
                self._warnings.warn("dropped a saved indicator", error)
            await asyncio.sleep(0)
        table.horizon = max(table.horizon, saved.horizon)
        self._apply(look_back=False)  # that was done when they came
        if len(table.held) == len(saved.statements):
            self._saved = table.revision

    async def _tick(self) -> None:
        table = self.table
        while True:
            await asyncio.sleep(TICK_SECONDS)
            table.expire(time.time(), now := time.monotonic())
            if self._revocations is not (revocations := self._keyring.revocations):
                self._revocations = revocations
                table.remove([each for each in table.statements() if is_revoked(each, revocations)])
            gone = self._apply()
            if revoked := {each.destination for each in gone if each.id not in table.ended}:
                self._node.retract_indicators(revoked)
            for each in gone:
                why = "its key is revoked" if each.destination in revoked else "it has expired"
                self._tell(f"The indicator {each.destination} has ended, as {why}.", each)
            is_due = self._saved != table.revision or (table.held and now >= self._save_at)
            if is_due and now >= self._retry_at:
                await asyncio.shield(self.save())

    def _apply(self, look_back: bool = True) -> list[Statement]:
        """Brings the node up to date, and returns the indicators whose destinations are free."""
        if self._applied == self.table.revision:
            return []
        self._applied, before = self.table.revision, self._in_force
        self._in_force = present = {each.destination: each for each in self.table.in_force()}
        if present.keys() != before.keys():
            self._node.set_indicators(present, present.keys() - before.keys() if look_back else ())
            self._changed()
        return [each for each in before.values() if each.destination not in present]

    def _tell(self, summary: str, statement: Statement) -> None:
        log.info("%s Signed by %s.", summary, statement.operator)
        self._record(Order(summary, f"the key {statement.operator}"))
