"""Reads NFLOG groups, through which rules copy packets to a program (nfnetlink_log.h)."""

import socket
from collections.abc import Iterator
from typing import NamedTuple

from fogward_agent.netlink import messages
from fogward_core.base.flows import UNKNOWN

BIND, UNBIND = 1, 2
RAW_IP = 101  # the link type of a copied packet, as pcap numbers them

_CONFIGURE, _COMMAND, _MODE = 0x401, 1, 2
_COPY_PACKET = 2
_PACKET = 0x400
_HARDWARE_ADDRESS, _PAYLOAD, _PREFIX = 8, 9, 10


class CopiedPacket(NamedTuple):
    """A packet that a rule has logged."""

    data: bytes  # from the IP header on
    mac: int  # of the frame's sender, or UNKNOWN
    prefix: str  # of the rule


def command(link: socket.socket, group: int, number: int) -> None:
    _configure(link, group, messages.attribute(_COMMAND, bytes([number])))


def subscribe(link: socket.socket, group: int, length: int) -> None:
    """Asks for the first `length` bytes of each packet that is logged to a group."""
    mode = messages.attribute(_MODE, length.to_bytes(4) + bytes([_COPY_PACKET, 0]))
    _configure(link, group, messages.attribute(_COMMAND, bytes([BIND])) + mode)


def waiting(link: socket.socket, max_reads: int) -> Iterator[CopiedPacket]:
    """Yields the packets that have come. `messages.dropped` counts those that found no room."""
    for kind, _, message in messages.waiting(link, max_reads):
        if kind == _PACKET:
            found = messages.attributes(message, 4)
            mac = int.from_bytes(found.get(_HARDWARE_ADDRESS, b"")[4:10]) or UNKNOWN
            prefix = found.get(_PREFIX, b"").rstrip(b"\0").decode(errors="replace")
            yield CopiedPacket(found.get(_PAYLOAD, b""), mac, prefix)


def _configure(link: socket.socket, group: int, attribute: bytes) -> None:
    list(messages.ask_on(link, _CONFIGURE, group.to_bytes(4) + attribute, dump=False))
