"""Configures NFLOG groups, through which rules copy packets to a program (nfnetlink_log.h)."""

import socket

from fogward_agent.netlink import messages

BIND, UNBIND = 1, 2
HARDWARE_ADDRESS, PAYLOAD = 8, 9  # attributes of a logged packet

_CONFIGURE, _COMMAND, _MODE = 0x401, 1, 2
_COPY_PACKET = 2


def command(link: socket.socket, group: int, number: int) -> None:
    _configure(link, group, messages.attribute(_COMMAND, bytes([number])))


def copy_packets(link: socket.socket, group: int, length: int) -> None:
    """Asks for the first `length` bytes of each packet, from its IP header on."""
    mode = length.to_bytes(4) + bytes([_COPY_PACKET, 0])
    _configure(link, group, messages.attribute(_MODE, mode))


def _configure(link: socket.socket, group: int, attribute: bytes) -> None:
    list(messages.ask_on(link, _CONFIGURE, group.to_bytes(4) + attribute, dump=False))
