"""The text of a device's name: what is allowed, what is the same, and what only looks the same."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.host_text import ADDRESS_WITHIN, looks_like_address
from fogward_core.base.macs import device_key, is_mac, mac_in
from fogward_core.base.text import escape_unprintable
from fogward_core.errors import InputError

MAX_DEVICE_NAME_LENGTH = 64
MAX_OPERATOR_NAMES = 2048  # the inventory always has room for these

_NOT_LETTERS = re.compile(r"[\W_]")
# Digits, and the Cyrillic and Greek letters that pass for Latin ones in either case.
_LOOK_ALIKES = str.maketrans(
    "01i\u0131\u0430\u0432\u0435\u043a\u043c\u043d\u043e\u0440\u0441\u0442\u0443\u0445\u0455\u0456"
    "\u0458\u04bb\u0501\u03b1\u03b2\u03b5\u03b9\u03ba\u03bc\u03bd\u03bf\u03c1\u03c4\u03c5\u03c7",
    "olllabekmhopctyxsljhdabelkmvoptux",
)


def has_address(name: str) -> bool:
    """Whether a reader could take some part of a name for an address or a MAC."""
    name = unicodedata.normalize("NFKC", name)
    if "." not in name and ":" not in name and name.count("-") < 5:  # as nearly every name
        return False
    return looks_like_address(name) or ADDRESS_WITHIN.search(name) is not None


def folded(name: str) -> str:
    """The form in which two names that an operator would type alike are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def skeleton(name: str) -> str:
    """The form in which two names that a reader would confuse are equal.

    >>> skeleton("Front Door") == skeleton("fr0nt-d\\u043eor")
    True
    """
    letters = _NOT_LETTERS.sub("", unicodedata.normalize("NFKD", name).casefold())
    return letters.translate(_LOOK_ALIKES).replace("rn", "m") or name


def readable(spelled: str) -> str:
    r"""The name in a NameRecord as people read it. What is not printable stays spelled out.

    >>> print(readable(r"k\xc3\xbcche\x1b"))
    küche\x1b
    """
    if "\\" in spelled:
        with suppress(UnicodeError):
            raw = spelled.encode().decode("unicode_escape").encode("latin-1")
            spelled = escape_unprintable(raw.decode(errors="backslashreplace"))
    return spelled.strip()[:MAX_DEVICE_NAME_LENGTH]


def device_text(key: bytes) -> str:
    """A host key as its MAC, or else its address."""
    return mac_in(key) or format_address(key)


def key_of_text(device: str) -> bytes:
    return device_key(device) if is_mac(device) else pack_address(device)


class OperatorNames:
    """The names that operators have given, by host key. No two devices have the same."""

    def __init__(self) -> None:
        self.revision = 0
        self._names: dict[bytes, str] = {}
        self._by_skeleton: dict[str, list[bytes]] = {}
        self.get = self._names.get

    def __iter__(self) -> Iterator[bytes]:
        return iter(list(self._names))

    def holder_of(self, name: str) -> bytes | None:
        alike = self._by_skeleton.get(skeleton(name), ())
        return next((key for key in alike if folded(self._names[key]) == folded(name)), None)

    def is_imitated_by(self, name: str) -> bool:
        return bool(self._by_skeleton) and skeleton(name) in self._by_skeleton

    def set(self, key: bytes, name: str) -> None:
        """An empty name removes the device's. Raises InputError, and then changes nothing."""
        if name := name.strip(" "):
            self._check(key, name)
        if earlier := self._names.pop(key, None):
            self._by_skeleton[alike := skeleton(earlier)].remove(key)
            if not self._by_skeleton[alike]:
                del self._by_skeleton[alike]
        if name:
            self._names[key] = name
            self._by_skeleton.setdefault(skeleton(name), []).append(key)
        self.revision += 1

    def move(self, old: bytes, new: bytes) -> None:
        """Hands a name on, unless the new holder has one."""
        if (name := self.get(old)) and new not in self._names:
            self.set(old, "")
            self.set(new, name)

    def save(self) -> dict[str, str]:
        return {device_text(key): name for key, name in self._names.items()}

    def load(self, saved: Mapping[str, str]) -> None:
        for device, name in saved.items():
            self.set(key_of_text(device), name)

    def _check(self, key: bytes, name: str) -> None:
        if len(name) > MAX_DEVICE_NAME_LENGTH:
            raise InputError(f"a name has at most {MAX_DEVICE_NAME_LENGTH} characters")
        if not name.isprintable():
            raise InputError("a name cannot have control characters, such as a line break")
        if looks_like_address(folded(name)):
            raise InputError(f"{name!r} looks like an address or a MAC, so it cannot be a name")
        if (holder := self.holder_of(name)) not in (None, key):
            raise InputError(
                f"{name!r} is the name of {device_text(holder or key)} already. "
                "Choose another, or rename that device first"
            )
        if key not in self._names and len(self._names) >= MAX_OPERATOR_NAMES:
            raise InputError(f"at most {MAX_OPERATOR_NAMES:,} devices can have a name")
