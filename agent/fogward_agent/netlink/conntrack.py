"""Opens the kernel's connection tracking, and switches on its events and counters."""

import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from fogward_agent.netlink import messages
from fogward_core.errors import InputError

DELETE = 0x102  # the kind of message that ends an entry
CREATE = 0x400  # the flag on one that begins an entry

_CHANGE, _GET, _GET_STATISTICS = 0x100, 0x101, 0x105
_TUPLE, _ZONE, _LABELS, _LABELS_MASK, _NESTED = 1, 18, 22, 23, 0x8000
_ADDRESSES, _IPV4_SOURCE, _IPV6_SOURCE = 1, 1, 3
_LABEL_BYTES = 16
_EVERY_FAMILY = bytes(4)
_NEW_UPDATE_DESTROY = 0b111
_BUFFER_BYTES = 16 * 2**20

_ACCOUNTING = Path("/proc/sys/net/netfilter/nf_conntrack_acct")
_EVENTS = _ACCOUNTING.with_name("nf_conntrack_events")
_OTHER_SOURCES = "set conntrack to false and use netflow_listen, follow or broker"


def subscribe() -> socket.socket:
    """Returns a socket on which every new, changed and ended entry is announced."""
    try:
        list(messages.ask(messages.NETFILTER, _GET_STATISTICS, _EVERY_FAMILY, dump=False))
        _EVENTS.stat()
        events = messages.connect(messages.NETFILTER, _NEW_UPDATE_DESTROY)
    except PermissionError:
        raise InputError(
            "reading conntrack needs CAP_NET_ADMIN: run the agent as root or give it that "
            f"capability, or {_OTHER_SOURCES}"
        ) from None
    except OSError as error:
        raise InputError(
            f"this kernel offers no conntrack events ({error.strerror}): run "
            f"`modprobe nf_conntrack_netlink` on Linux, or {_OTHER_SOURCES}"
        ) from None
    messages.set_buffer(events, _BUFFER_BYTES)
    return events


def why_unreadable() -> str | None:
    """Returns why the events cannot be read, or None. It changes no setting."""
    try:
        subscribe().close()
    except InputError as error:
        return str(error)
    return None


def dump() -> Iterator[messages.Message]:
    """Yields a message for each connection that the kernel tracks now."""
    return messages.ask(messages.NETFILTER, _GET, _EVERY_FAMILY)


def clear_label(bit: int, applies: Callable[[bytes, bytes], bool]) -> None:
    """Takes a bit off the labels of the connections for whose source and label `applies` holds."""
    mask = (1 << bit).to_bytes(_LABEL_BYTES, sys.byteorder)
    change = messages.attribute(_LABELS, bytes(len(mask))) + messages.attribute(_LABELS_MASK, mask)
    with messages.connect(messages.NETFILTER) as link:
        for _, _, payload in dump():
            found = messages.attributes(payload, len(_EVERY_FAMILY))
            if not int.from_bytes(label := found.get(_LABELS, b""), sys.byteorder) >> bit & 1:
                continue
            ends = messages.attributes(messages.attributes(found[_TUPLE], 0)[_ADDRESSES], 0)
            if applies(ends.get(_IPV4_SOURCE) or ends[_IPV6_SOURCE], label):
                which = messages.attribute(_TUPLE | _NESTED, found[_TUPLE])
                which += messages.attribute(_ZONE, found[_ZONE]) if _ZONE in found else b""
                # It fails only for a connection that has ended meanwhile.
                messages.send(link, _CHANGE, payload[: len(_EVERY_FAMILY)] + which + change)


def accounting_enabled() -> bool:
    return _is_on(_ACCOUNTING)


def switch_on() -> str:
    """Turns on events and counters, and says what is left for the operator to do."""
    for switch, loss in ((_EVENTS, "new flows go unseen"), (_ACCOUNTING, "flows have no counters")):
        if not _is_on(switch):
            try:
                switch.write_text("1")
            except OSError:
                return f"{loss}: run `sysctl -w net.netfilter.{switch.name}=1`"
    return ""


def _is_on(switch: Path) -> bool:
    try:
        return int(switch.read_text()) != 0
    except OSError:
        return False
