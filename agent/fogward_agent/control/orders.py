"""How an order's handler says what it has done, and how that is undone."""

from collections.abc import Callable, Hashable, Iterable

from fogward_agent.control.parts import AgentParts
from fogward_agent.history.orders import Order, Undo, current_call
from fogward_core.base.text import escape_unprintable
from fogward_core.devices.hosts import HostIdentity


def record_order(
    agent: AgentParts,
    summary: str,
    about: HostIdentity | None = None,
    *,
    subjects: Iterable[Hashable] = (),
    undo: Undo | None = None,
    obstacle: Callable[[], str | None] | None = None,
) -> None:
    """Puts an order into the history, and gives the reply its `summary` and its `order`.

    Call it once the order has taken effect in memory, and before waiting for the disk: a refused
    order is none, and one that cannot be saved still is.

    `summary` is a plain sentence in the past tense. `subjects` name what the order changed, such as
    `("name", mac)`; a host's sanction and findings go by its `key`. `undo` reverses the order,
    waits as a handler does, and returns what `Guard.complete_order` gave, if anything. It runs at
    most once, and not while a later order on one of the subjects stands or `obstacle` gives a
    reason.
    """
    call = current_call.get()
    for name, device in call.names.items() if call else ():
        summary += f' The name "{name}" meant {device}.'
    order = Order(escape_unprintable(summary), call.by if call else None)
    order.subjects, order.undo, order.obstacle = frozenset(subjects), undo, obstacle
    if about:
        order.host, order.mac = about.host, about.mac
    if call:
        call.order = order
    agent.guard.orders.add(order)
