"""Text for people: outside text made safe to show, and amounts in words."""

import re
import unicodedata

MAX_NAME_WIDTH = 24


def escape_unprintable(text: str) -> str:
    """Spells out each character that is not printable, such as an escape or a line break."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def escape_lines(text: str) -> str:
    """Escapes all but line breaks, and indents after each so that none passes for a new message."""
    return "\n  ".join(map(escape_unprintable, text.rstrip("\n").split("\n")))


def leading_name(text: str) -> str:
    """A setting's name up to the first odd character, as a secret may follow a mistyped `=`."""
    return re.sub(r"(?s)[^\w-].*", "...", text)


def display_width(text: str) -> int:
    """The columns that printable text takes in a terminal."""
    return len(text) if text.isascii() else sum(map(_width_of, text))


def short_name(name: str | None) -> str:
    """A device's name, escaped and cut short. Accents count too, so that they cannot pile up.

    >>> short_name("camera\\n"), short_name("c" * 30), short_name(None)
    ('camera\\\\n', 'ccccccccccccccccccccc...', '')
    """
    text = escape_unprintable((name or "")[: MAX_NAME_WIDTH + 1])
    costs = [max(_width_of(letter), 1) for letter in text]
    if sum(costs) <= MAX_NAME_WIDTH:
        return text
    while sum(costs) > MAX_NAME_WIDTH - len("..."):
        costs.pop()
    return f"{text[: len(costs)]}..."


def with_name(host: str, name: str | None) -> str:
    """As in "192.168.1.5 (camera)". The host comes first, as a device may choose its own name."""
    return f"{host} ({short_name(name)})" if name else host


def duration(seconds: float, *, whole: bool = False) -> str:
    """Writes a length of time in the unit that suits it. With `whole` it has no fraction.

    >>> duration(90), duration(900), duration(5400), duration(5400, whole=True), duration(3e5)
    ('90 s', '15 min', '1.5 h', '90 min', '3.5 days')
    """
    digits = 0 if whole else 1
    if seconds >= 2 * 86_400:
        return f"{round(seconds / 86_400, digits):,g} days"
    if seconds >= (7200 if whole else 3600):
        return f"{round(seconds / 3600, digits):g} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def byte_size(count: float) -> str:
    """Writes a number of bytes in the unit that suits it.

    >>> byte_size(0), byte_size(1234), byte_size(56_700_000)
    ('0 B', '1.2 kB', '57 MB')
    """
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= 0.9995 * unit:
            return f"{count / unit:,.{int(count < 9.95 * unit)}f} {name}"
    return f"{count:.0f} B"


def counted(count: float, noun: str) -> str:
    """As in "1 flow" or "2,000 flows"."""
    return f"1 {noun}" if round(count) == 1 else f"{count:,.0f} {noun}s"


def _width_of(letter: str) -> int:
    if unicodedata.category(letter) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1
