"""Opens the kernel's connection tracking, and switches on its events and counters."""

import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fogward_agent.netlink import messages, socket_filter
from fogward_core.errors import InputError

DELETE = 0x102  # the kind of message that ends an entry
CREATE = 0x400  # the flag on one that begins an entry
GET = 0x101  # the kind of request for one entry, or for all
NESTED = 0x8000
FAMILIES = socket.AF_INET, socket.AF_INET6
SYN_RECEIVED, ESTABLISHED, FIN_WAIT, CLOSE_WAIT, LAST_ACK, TIME_WAIT, CLOSE = range(2, 9)
LIBERAL = 0x08  # among TCP's tracking flags: set on a connection whose opening the kernel missed
MAX_ENTRY_BYTES = 4096  # a message about one entry takes 200 to 400
MAX_LOOKUPS = 256  # at once, whose answers fit the smallest buffer that a socket gets

_CHANGE, _GET_STATISTICS = 0x100, 0x105
_TUPLE, _ZONE, _LABELS, _LABELS_MASK = 1, 18, 22, 23
_PROTOCOL_INFO, _TCP, _TCP_STATE, _TCP_TRACKING = 4, 1, 1, 4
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
    with suppress(OSError):  # the filter only saves work
        socket_filter.attach(events, _without_passing_states())
    return events


def has_large_buffer(events: socket.socket) -> bool:
    """Whether the socket got the room that it asked for, which a user namespace denies it."""
    return events.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= _BUFFER_BYTES


def _without_passing_states() -> list[socket_filter.Step]:
    """A filter that drops the changes to states through which a TCP connection only passes.

    They are half of its events. One that was met midstream keeps them, as they show its answer.
    """
    f = socket_filter
    kind, flags = (int.from_bytes(each.to_bytes(2, sys.byteorder)) for each in (_CHANGE, CREATE))
    passing = SYN_RECEIVED, FIN_WAIT, CLOSE_WAIT, LAST_ACK
    first_attribute = messages.HEADER_BYTES + len(_EVERY_FAMILY)
    return [
        *(f.load_half(4), f.keep_unless_equal(kind), f.load_half(6), f.keep_if_any(flags)),
        *f.load_attribute(first_attribute, _PROTOCOL_INFO, _TCP, _TCP_TRACKING),
        f.keep_if_any(LIBERAL),
        *f.load_attribute(first_attribute, _PROTOCOL_INFO, _TCP, _TCP_STATE),
        *map(f.drop_if_equal, passing),
    ]


def why_unreadable() -> str | None:
    """Returns why the events cannot be read, or None. It changes no setting."""
    try:
        subscribe().close()
    except InputError as error:
        return str(error)
    return None


def dump(at_once: int) -> Iterator[list[bytes]]:
    """Yields a message for each connection that the kernel tracks now, about `at_once` together."""
    with messages.connect(messages.NETFILTER) as link:
        gathered: list[bytes] = []
        for part in messages.answers(link, GET, _EVERY_FAMILY, dump=True):
            gathered += part
            if len(gathered) >= at_once:
                yield gathered
                gathered = []
        yield gathered


def look_up(parts: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Sends each run of up to MAX_LOOKUPS requests, and yields the entries that still exist."""
    entry = _CHANGE.to_bytes(2, sys.byteorder)
    with messages.connect(messages.NETFILTER) as link:
        messages.set_buffer(link, _BUFFER_BYTES)
        for requests in parts:
            link.send(requests)
            answers = messages.datagrams(link, MAX_LOOKUPS, MAX_ENTRY_BYTES)
            yield [each for each in answers if each[4:6] == entry]


def clear_label(bit: int, applies: Callable[[bytes, bytes], bool]) -> None:
    """Takes a bit off the labels of the connections for whose source and label `applies` holds."""
    mask = (1 << bit).to_bytes(_LABEL_BYTES, sys.byteorder)
    change = messages.attribute(_LABELS, bytes(len(mask))) + messages.attribute(_LABELS_MASK, mask)
    with messages.connect(messages.NETFILTER) as link:
        for _, _, payload in messages.ask(messages.NETFILTER, GET, _EVERY_FAMILY):
            found = messages.attributes(payload, len(_EVERY_FAMILY))
            if not int.from_bytes(label := found.get(_LABELS, b""), sys.byteorder) >> bit & 1:
                continue
            ends = messages.attributes(messages.attributes(found[_TUPLE], 0)[_ADDRESSES], 0)
            if applies(ends.get(_IPV4_SOURCE) or ends[_IPV6_SOURCE], label):
                which = messages.attribute(_TUPLE | NESTED, found[_TUPLE])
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
