"""Tells a domain from a device's name, for `fogward block` and `release`. It loads no numpy."""

import re

from fogward_core.base.domains import is_public
from fogward_core.base.host_text import looks_like_address

BLOCK_METHODS = "Block", "Release"  # whose `host` may be a network or a domain

_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9-]{0,62}")
_RESERVED = ".example", ".test"  # no registry has them, and no site names its devices so


def public_name(text: str) -> str | None:
    """Returns a text as a name under a public suffix or as such a suffix, if it is one.

    >>> list(map(public_name, ["*.Ads.Example.com.", "co.uk", "printer.lan", "10.0.0.1x", "cam"]))
    ['ads.example.com', 'co.uk', None, None, None]
    """
    if "." not in text or looks_like_address(text):
        return None
    try:
        name = text.removeprefix("*.").removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        return None
    is_known = name.endswith(_RESERVED) or is_public(f"example.{name}")
    return name if is_known and _NAME.fullmatch(name) else None


def why_too_wide(name: str) -> str | None:
    """Why a name cannot be blocked, if it is a public suffix."""
    if _NAME.fullmatch(name) and not is_public(name) and is_public(f"example.{name}"):
        return f"{name} holds the domains of many owners; name one, such as example.{name}"
    return None
