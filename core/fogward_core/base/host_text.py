"""Tells a MAC, an address and a name apart as people type them. It needs no numpy."""

import re
from ipaddress import ip_network

_MAC = re.compile(
    r"[0-9a-f]{2}([:-])[0-9a-f]{2}(\1[0-9a-f]{2}){4}|([0-9a-f]{4}\.){2}[0-9a-f]{4}",
    re.IGNORECASE | re.ASCII,
)
_LIKE_AN_ADDRESS = re.compile(
    r"(\d*\.[\d.]*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*|([0-9a-f]{2}-){3,}[0-9a-f]*)(/\d*)?",
    re.IGNORECASE | re.ASCII,
)


def read_mac(text: str) -> str | None:
    """Returns a MAC in lower case and with colons, or None if the text is no MAC.

    >>> read_mac("AA-BB-CC-00-11-22"), read_mac("aabb.cc00.1122"), read_mac("10.0.0.1")
    ('aa:bb:cc:00:11:22', 'aa:bb:cc:00:11:22', None)
    """
    return bytes.fromhex(re.sub("[:.-]", "", text)).hex(":") if _MAC.fullmatch(text) else None


def is_name(text: str) -> bool:
    """Whether it can only be a name. A mistyped address is none, as a device could announce it.

    >>> [is_name(each) for each in ("cafe", "cam.2", "10.0.0.0/8", "192.168.1.300", "aa:bb:cc")]
    [True, True, False, False, False]
    """
    try:
        ip_network(text, strict=False)
    except ValueError:
        return not (read_mac(text) or _LIKE_AN_ADDRESS.fullmatch(text))
    return False
