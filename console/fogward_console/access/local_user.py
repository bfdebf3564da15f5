"""Finds which user of this machine is at the other end of a loopback connection."""

import socket
import struct
from ipaddress import ip_address

from fogward_proto.runtime.names import Endpoint

# From sock_diag(7). Asking for one socket takes microseconds, and /proc/net/tcp lists them all.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")
_ALL_STATES = 0xFFFF_FFFF
_ANY_INTERFACE_AND_COOKIE = bytes(4) + b"\xff" * 8
_OWNER = struct.Struct("=64xII")  # the uid and the inode of an inet_diag_msg


def local_user(client: Endpoint, server: Endpoint) -> int | None:
    """Returns the uid that owns the client's socket, or None if the kernel does not tell."""
    try:
        addresses = [ip_address(each.host).packed for each in (client, server)]
        family = socket.AF_INET if len(addresses[0]) == 4 else socket.AF_INET6
        request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ALL_STATES)
        request += struct.pack("!HH16s16s", client.port, server.port, *addresses)
        request += _ANY_INTERFACE_AND_COOKIE
        header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except (OSError, ValueError, AttributeError):  # only Linux has AF_NETLINK
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    uid, inode = _OWNER.unpack_from(reply, _HEADER.size)
    return int(uid) if inode else None  # a closed socket has no owner, and reads as root's
