"""The server name in a TLS client hello (RFC 8446 and RFC 6066)."""

import struct

from fogward_core.arrays import Ints, Mask
from fogward_core.formats.names.spelling import is_server_name, name_of_bytes
from fogward_core.formats.packets.frames import Buffer, fields, read_at

MAX_EXTENSIONS = 64  # browsers send about 20

_HANDSHAKE, _CLIENT_HELLO = b"\x16\x03", b"\x01"
_HEAD = fields(6, record=(0, ">u2"), message=(5, "u1"))
_SESSION_ID_AT = 43  # after the record's and the message's headers, the version and the random
_SERVER_NAME, _HOST_NAME = 0, 0
_EXTENSION, _FIRST_NAME = struct.Struct("!HH"), struct.Struct("!2xBH")


def may_be_hello(data: Buffer, starts: Ints) -> Mask:
    """Whether the payloads that lie at `starts` begin as a client hello does."""
    head = read_at(data, starts, _HEAD)
    found: Mask = (head["record"] == int.from_bytes(_HANDSHAKE)) & (
        head["message"] == _CLIENT_HELLO[0]
    )
    return found


def server_name(payload: bytes) -> str:
    """Empty unless a TCP segment's payload begins a client hello, and holds the whole name."""
    if not payload.startswith(_HANDSHAKE) or payload[5:6] != _CLIENT_HELLO:
        return ""
    at = _SESSION_ID_AT
    for width in (1, 2, 1):  # of the lengths of the session id, ciphers and compression methods
        at += width + int.from_bytes(payload[at : at + width])
    at += 2  # the length of all extensions
    try:
        for _ in range(MAX_EXTENSIONS):
            kind, size = _EXTENSION.unpack_from(payload, at)
            at += _EXTENSION.size
            if kind == _SERVER_NAME:
                return _first_name(payload[at : at + size])
            at += size
    except struct.error:
        pass
    return ""


def _first_name(extension: bytes) -> str:
    kind, size = _FIRST_NAME.unpack_from(extension)
    stated = extension[_FIRST_NAME.size :][:size]
    name = name_of_bytes(stated) if kind == _HOST_NAME and len(stated) == size < 256 else ""
    return name if is_server_name(name) else ""
