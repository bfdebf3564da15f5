"""Keeps orders.db, a second copy of the orders for the day that state.db is lost."""

import math
import sqlite3
from dataclasses import replace
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.database.state_db import Orders, StateDatabase
from fogward_core.response.expectations import Expectation
from fogward_core.response.sanctions import SavedOffender
from fogward_proto.runtime.state_folder import why_unwritable

FILE = "orders.db"
REFRESH_SECONDS = 6 * 3600.0  # after a reboot, a recovered order may last this much too long


class OrdersCopy:
    """A database like state.db, which holds only operators' blocks, allowances and exceptions.

    To spare an SD card, it takes new rows only with an operator's order. It is also written when
    one of its rows ends, so that nothing comes back that was no longer in force.
    """

    def __init__(self, folder: Path, now: float, problems: Problems) -> None:
        self._database = StateDatabase(folder, now, 0, problems, name=FILE)
        self._problems = problems
        self._held: set[object] = set()
        self._refresh_due = -math.inf

    def restore_into(self, database: StateDatabase, now: float) -> None:
        """Adds the copied orders to a damaged state.db. Where the two differ, the copy wins."""
        found, copied = database.read_orders(), self._database.read_orders()
        offenders = {each.host: each for each in (*found.offenders, *copied.offenders)}
        allowlist = {each.network: each for each in (*found.allowlist, *copied.allowlist)}
        expected = {_terms(each): each for each in (*found.expectations, *copied.expectations)}
        whole = Orders(
            [*offenders.values()], [*allowlist.values()], found.quiet_seconds, [*expected.values()]
        )
        database.stage(now, whole)
        counts = (
            f"blocks: {len(copied.offenders):,}, allowances: {len(copied.allowlist):,}, "
            f"exceptions: {len(copied.expectations):,}"
        )
        database.file.quarantine.add_outcome(
            f"The copy in {FILE} gave back the orders ({counts})"
            if self._database.file.on_disk
            else "There is no copy of the orders, so check `fogward sanctions`, `fogward allow` "
            "and `fogward expect`"
        )

    def write(self, now: float, orders: Orders, is_order: bool) -> None:
        """Updates the copy if that is due. A failure is reported, and the next save retries."""
        blocks = [e for e in orders.offenders if e.sanction and e.sanction.by_operator]
        wanted = Orders(blocks, orders.allowlist, expectations=orders.expectations)
        if not (is_order or self._refresh_due == -math.inf):
            wanted = wanted._replace(offenders=[e for e in blocks if _name(e) in self._held])
            if _names(wanted) == self._held and now < self._refresh_due:
                return
        self._refresh_due = -math.inf  # until it has succeeded
        try:
            self._database.write(now, wanted)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            text = f"cannot save {self._database.path}, the second copy of the orders: {cause}"
            is_known = why_unwritable(self._database.path.parent)  # as the folder's problem
            return self._problems.report("saving the orders", None if is_known else text)
        self._problems.clear("saving the orders")
        self._held, self._refresh_due = _names(wanted), now + REFRESH_SECONDS

    def close(self) -> None:
        self._database.close()


def _name(offender: SavedOffender) -> str:
    """Identifies a block by when it was given, which stays the same as it follows its device."""
    return str(offender.sanction.at) if offender.sanction else offender.host


def _terms(expectation: Expectation) -> Expectation:
    return replace(expectation, seconds_left=None)


def _names(orders: Orders) -> set[object]:
    networks = (each.network for each in orders.allowlist)
    return {*map(_name, orders.offenders), *networks, *map(_terms, orders.expectations)}
