"""The one spelling of a name, whether it came from a packet or from a log."""

import re
from collections.abc import Sequence
from zlib import crc32

from fogward_core.base.names import MAX_NAME_LENGTH

_TO_ESCAPE = re.compile(rb"[^ -\-/-\[\]-~]")  # a dot, a backslash, and all that is not printable
_SPELLED = [rf"\x{n:02x}" if _TO_ESCAPE.match(bytes([n])) else chr(n) for n in range(256)]
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\(\\)")
_ADDRESS = re.compile(r"[\d.]+|.*:.*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def name_of_labels(labels: Sequence[bytes]) -> str:
    r"""A name as NameRecord holds it. Tunnels put any bytes into labels, so these are escaped.

    A name that is then too long keeps its end, where the domain is. A checksum replaces its start,
    so that names that differed still do.

    >>> print(name_of_labels([b"a.\xff", b"Example", b"COM"]))
    a\x2e\xff.example.com
    """
    if _TO_ESCAPE.search(b"".join(labels)):
        labels = [each.decode("latin-1").translate(_SPELLED).encode() for each in labels]
    name = b".".join(labels).lower()
    if len(name) > MAX_NAME_LENGTH:
        name = b"%08x" % crc32(name) + name[8 - MAX_NAME_LENGTH :]
    return name.decode()


def name_of_bytes(dotted: bytes) -> str:
    return name_of_labels(dotted.rstrip(b".\0").split(b"."))


def name_of_text(text: str) -> str:
    r"""The same for a name in a log, where a byte may already be written as `\xff`."""
    labels = text.encode(errors="replace").rstrip(b".").split(b".")
    if "\\" in text:
        labels = [_ESCAPE.sub(lambda m: m[2] or bytes([int(m[1], 16)]), each) for each in labels]
    return name_of_labels(labels)


def is_server_name(name: str) -> bool:
    """Some TLS clients state the server's address, which names nothing."""
    return bool(name) and not _ADDRESS.fullmatch(name)


def mdns_host_name(name: str) -> str:
    """The part before ".local". Empty for other names, and for a browser's random ones."""
    host, _, domain = name.partition(".")
    return host if domain == "local" and not _UUID.fullmatch(host) else ""
