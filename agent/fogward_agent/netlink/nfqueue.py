"""Reads NFQUEUE queues, in which packets wait for a program's verdict (nfnetlink_queue.h)."""

import socket

from fogward_agent.netlink import messages
from fogward_core.base.addresses import IPV4_PREFIX

_PACKET, _VERDICT, _CONFIGURE = 0x300, 0x301, 0x302
_COMMAND, _PARAMETERS, _MAX_LENGTH, _MASK, _FLAGS = 1, 2, 3, 4, 5
_BIND, _COPY_PACKET, _HEADER_BYTES = 1, 2, 40
_FAIL_OPEN, _UNSEGMENTED = 1, 4
_PACKET_HEADER, _VERDICT_HEADER, _PAYLOAD = 1, 2, 10
_ACCEPT = 1


def subscribe(link: socket.socket, queue: int, max_packets: int) -> None:
    """Takes a queue, and copies only IP headers. A packet that finds it full is let through."""
    flags = (_FAIL_OPEN | _UNSEGMENTED).to_bytes(4)
    settings = {
        _COMMAND: bytes([_BIND, 0, 0, 0]),
        _PARAMETERS: _HEADER_BYTES.to_bytes(4) + bytes([_COPY_PACKET]),
        _MAX_LENGTH: max_packets.to_bytes(4),
        _MASK: flags,
        _FLAGS: flags,
    }
    request = queue.to_bytes(4) + b"".join(messages.attribute(*each) for each in settings.items())
    messages.send(link, _CONFIGURE, request)
    messages.raise_if_refused(link)  # a packet could come before an acknowledgement


def waiting(link: socket.socket, max_reads: int) -> list[tuple[int, bytes]]:
    """Returns the id and the packed destination of each packet that came since the last call."""
    packets = []
    for kind, _, message in messages.waiting(link, max_reads):
        if kind == _PACKET:
            found = messages.attributes(message, 4)
            header = found.get(_PAYLOAD, b"\0")
            destination = header[24:40] if header[0] >> 4 == 6 else IPV4_PREFIX + header[16:20]
            packets.append((int.from_bytes(found[_PACKET_HEADER][:4]), destination))
    return packets


def accept(link: socket.socket, queue: int, packet: int) -> None:
    """Lets a packet go on."""
    verdict = messages.attribute(_VERDICT_HEADER, _ACCEPT.to_bytes(4) + packet.to_bytes(4))
    messages.send(link, _VERDICT, queue.to_bytes(4) + verdict)
