"""Escapes text from outside, so that it is safe to show in a terminal or a log."""


def escape_unprintable(text: str) -> str:
    """Spells out each character that is not printable, such as an escape or a line break."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def escape_lines(text: str) -> str:
    """Escapes all but line breaks, and indents after each so that none passes for a new message."""
    return "\n  ".join(map(escape_unprintable, text.rstrip("\n").split("\n")))


def counted(count: int, noun: str) -> str:
    """As in "1 flow" or "2,000 flows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
