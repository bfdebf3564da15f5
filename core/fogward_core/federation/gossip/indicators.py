"""Indicators: destinations that an operator has confirmed as hostile, for the whole fleet.

Operators sign statements, and each node holds the set of those that have not expired. A statement
makes an indicator or withdraws one, and never replaces another. So nodes agree in whatever order
they hear them, and no clock decides between two operators.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

DEFAULT_LIFETIME, MAX_LIFETIME = 30 * 86_400.0, 365 * 86_400.0
MAX_INDICATORS = 1000  # unexpired ones, at which a node takes no more from an operator
MAX_STATEMENTS = 2048  # which leaves room for a withdrawal of each
MAX_PER_MESSAGE = 64
ID_BYTES = 16


@dataclass(frozen=True, slots=True)
class Statement:
    """What an operator has signed: an indicator, or the withdrawal of one."""

    id: bytes  # a hash of what was signed
    destination: str  # a public address or a domain
    kind: str  # of the finding
    operator: str
    at: float  # Unix seconds, by the operator's clock
    until: float  # a withdrawal has that of its indicator
    withdraws: bytes  # an indicator's id, or nothing
    sealed: bytes


class HeldStatement(NamedTuple):
    """A statement, and when it ends on the monotonic clock at the latest."""

    statement: Statement
    deadline: float


class IndicatorTable:
    """The statements that one node holds.

    One ends at its date, or once the node has held it for the time that it had left, whichever
    comes first. A date that is too early therefore cannot keep it for ever. The ids of those that
    have ended are kept, so that a replay brings none back after the date has stepped back.
    """

    def __init__(self) -> None:
        self.revision = 0
        self.held: dict[bytes, HeldStatement] = {}
        self.ended: dict[bytes, float] = {}  # the `until` of each, by id
        self.horizon = 0.0  # stands in for the ids that `ended` had no room for

    def add(
        self, statement: Statement, date: float, now: float, left: float = MAX_LIFETIME
    ) -> bool:
        """Takes a statement whose signature was checked, and returns whether it is news."""
        if statement.id in self.held or statement.id in self.ended:
            return False
        left = min(left, statement.until - max(date, statement.at))
        self.held[statement.id] = HeldStatement(statement, now + left)
        self.revision += 1
        if left <= 0 or statement.until <= self.horizon:
            self._end(statement)
        elif len(self.held) > MAX_STATEMENTS:  # every node picks the same one
            self._end(min(self.statements(), key=lambda e: (e.until, bool(e.withdraws), e.id)))
        return statement.id in self.held

    def expire(self, date: float, now: float) -> None:
        for statement, deadline in list(self.held.values()):
            if now >= deadline or date >= statement.until:
                self._end(statement)

    def remove(self, statements: Iterable[Statement]) -> None:
        """Takes out what a revoked key signed. An indicator that it had withdrawn holds again."""
        for each in statements:
            del self.held[each.id]
            self.revision += 1

    def statements(self) -> list[Statement]:
        return [each.statement for each in self.held.values()]

    def in_force(self) -> list[Statement]:
        """The indicators that nobody has withdrawn. Of one destination, the longest comes last."""
        held = self.statements()
        withdrawn = {each.withdraws for each in held}
        standing = (each for each in held if not each.withdraws and each.id not in withdrawn)
        return sorted(standing, key=lambda each: each.until)

    def seconds_left(self, statement: Statement, date: float, now: float) -> float:
        return min(statement.until - date, self.held[statement.id].deadline - now)

    def fingerprint(self) -> bytes:
        """Equal at two nodes that have nothing to tell each other."""
        return hashlib.sha256(b"".join(sorted(self.held))).digest()[:ID_BYTES]

    def known(self) -> list[bytes]:
        """The ids of the statements that a peer need not send."""
        return [*self.held, *self.ended]

    def lacking(self, known: Collection[bytes]) -> list[Statement]:
        """What a peer lacks. Withdrawals come first, so that it enforces nothing withdrawn."""
        found = (each for each in self.statements() if each.id not in known)
        return sorted(found, key=lambda each: (not each.withdraws, -each.at))

    def _end(self, statement: Statement) -> None:
        for each in filter(None, (statement.id, statement.withdraws)):
            self.held.pop(each, None)
            self.ended[each] = statement.until
        self.revision += 1
        while len(self.ended) > MAX_STATEMENTS:
            oldest = min(self.ended, key=self.ended.__getitem__)
            self.horizon = max(self.horizon, self.ended.pop(oldest))
