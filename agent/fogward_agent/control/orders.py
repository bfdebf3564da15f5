"""How an order's handler says what it has done, and how that is undone."""

from collections.abc import Callable, Hashable, Iterable

from fogward_agent.control.parts import AgentParts
from fogward_agent.history.orders import Order, Undo, current_call
from fogward_core.base.text import duration, escape_unprintable, with_name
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
    order = Order(summary, subjects=frozenset(subjects), undo=undo, obstacle=obstacle)
    if about:
        order.host, order.mac = about.host, about.mac
    add_order(agent, order)


def add_order(agent: AgentParts, order: Order) -> None:
    """Completes an order with who gave it and its device's name, and puts it into the book."""
    if device := order.mac or order.host:
        order.name = agent.node.inventory.name_of(device)
    if call := current_call.get():
        call.order, order.by = order, call.by
        for name, meant in call.names.items():
            if f"({name})" not in order.summary:
                order.summary += f' The name "{name}" meant {meant}.'
    order.summary = escape_unprintable(order.summary)
    agent.guard.orders.add(order)


def in_words(agent: AgentParts, host: str) -> str:
    """A host or a network for a summary, as in "192.168.1.5 (camera)"."""
    return with_name(host, agent.node.inventory.name_of(host))


def length_in_words(seconds: float | None) -> str:
    return f"for {duration(seconds)}" if seconds else "for good"


def remark(text: str) -> str:
    """The operator's own words, for the end of a summary."""
    return f': "{text}"' if text else ""
