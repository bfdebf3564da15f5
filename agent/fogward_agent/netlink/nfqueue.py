"""Reads NFQUEUE queues, in which packets wait for a program's verdict (nfnetlink_queue.h)."""

import socket

from fogward_agent.netlink import messages

_PACKET, _CONFIGURE, _BATCH_VERDICT = 0x300, 0x302, 0x303
_COMMAND, _PARAMETERS, _MAX_LENGTH, _MASK, _FLAGS = 1, 2, 3, 4, 5
_BIND, _COPY_METADATA = 1, 1
_FAIL_OPEN, _UNSEGMENTED = 1, 4
_PACKET_HEADER, _VERDICT_HEADER = 1, 2
_ACCEPT = 1


def subscribe(link: socket.socket, queue: int, max_packets: int) -> None:
    """Takes a queue, without its packets' bytes. A packet that finds it full is let through."""
    flags = (_FAIL_OPEN | _UNSEGMENTED).to_bytes(4)
    settings = {
        _COMMAND: bytes([_BIND, 0, 0, 0]),
        _PARAMETERS: bytes([0, 0, 0, 0, _COPY_METADATA]),
        _MAX_LENGTH: max_packets.to_bytes(4),
        _MASK: flags,
        _FLAGS: flags,
    }
    request = queue.to_bytes(4) + b"".join(messages.attribute(*each) for each in settings.items())
    messages.send(link, _CONFIGURE, request)
    messages.raise_if_refused(link)  # a packet could come before an acknowledgement


def waiting(link: socket.socket, max_reads: int) -> list[int]:
    """Returns the ids of the packets that have come since the last call."""
    ids = []
    for kind, _, message in messages.waiting(link, max_reads):
        if kind == _PACKET:
            ids.append(int.from_bytes(messages.attributes(message, 4)[_PACKET_HEADER][:4]))
    return ids


def accept_up_to(link: socket.socket, queue: int, packet: int) -> None:
    """Lets a packet go on, and all that came before it."""
    verdict = messages.attribute(_VERDICT_HEADER, _ACCEPT.to_bytes(4) + packet.to_bytes(4))
    messages.send(link, _BATCH_VERDICT, queue.to_bytes(4) + verdict)
