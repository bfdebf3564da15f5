"""The latest orders of this run of the agent, and whether each can still be undone."""

import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fogward_core.errors import InputError

MAX_ORDERS = 200
# Numbers are drawn, so that none comes to mean another order after a restart or on another node.
_NUMBERS = range(10**8, 10**9)

Undo = Callable[[], Awaitable[Sequence[dict[str, Any]]]]  # returns the events that it reported


@dataclass(slots=True, eq=False)
class Order:
    """An order that has taken effect."""

    summary: str  # what was done, as a sentence
    by: str | None = None
    host: str | None = None
    mac: str | None = None
    name: str | None = None
    subjects: frozenset[Hashable] = frozenset()  # what it changed
    undo: Undo | None = None
    obstacle: Callable[[], str | None] | None = None  # why `undo` would now be wrong, if it would
    number: int = 0
    undone: bool = False


@dataclass(slots=True)
class OrderCall:
    """One call of the control service that may become an order."""

    by: str
    order: Order | None = None
    names: Mapping[str, str] = field(default_factory=dict)  # as typed, each with the device meant


current_call: ContextVar[OrderCall | None] = ContextVar("current_call", default=None)


class OrderBook:
    """Numbers each order, and keeps the latest so that they can be undone.

    An order cannot be undone while a later one stands that changed any of the same subjects.
    """

    def __init__(self) -> None:
        self.listeners: list[Callable[[Order], None]] = []  # each must return at once
        self._orders: deque[Order] = deque(maxlen=MAX_ORDERS)  # the newest first

    def add(self, order: Order) -> None:
        while not order.number or self._numbered(order.number):
            order.number = secrets.choice(_NUMBERS)
        self._orders.appendleft(order)
        for listener in self.listeners:
            listener(order)

    def can_undo(self, number: int) -> bool:
        order = self._numbered(number)
        return order is not None and not self._why_not(order)

    def take_back(self, number: int) -> tuple[Order, Undo]:
        """Marks an order as undone: for 0, the latest that can be. Raises InputError."""
        order = self._to_undo(number)
        undo, order.undo, order.undone = order.undo, None, True
        assert undo
        return order, undo

    def _to_undo(self, number: int) -> Order:
        if not number:
            if latest := next((each for each in self._orders if not self._why_not(each)), None):
                return latest
            raise InputError("no order since the agent started can be undone")
        if not (order := self._numbered(number)):
            raise InputError(
                f"this agent holds no order {number}. An order can be undone until the agent "
                f"restarts, while it is among the latest {MAX_ORDERS}"
            )
        if why := self._why_not(order):
            raise InputError(f"order {number} cannot be undone: {why}")
        return order

    def _numbered(self, number: int) -> Order | None:
        return next((each for each in self._orders if each.number == number), None)

    def _why_not(self, order: Order) -> str | None:
        if order.undone:
            return "it has been undone already"
        if not order.undo:
            return "it cannot be reversed"
        for later in self._orders:
            if later is order:
                break
            if not later.undone and not later.subjects.isdisjoint(order.subjects):
                number = f" ({later.number})" if later.undo else ""
                return f"a later order{number} has changed the same thing: {later.summary}"
        return order.obstacle() if order.obstacle else None
