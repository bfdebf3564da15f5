"""How domains are spelled, and which are registrable by the public suffix list."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_NAME_LENGTH = 253

_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")


def read_domain(text: str) -> str | None:
    """A name of two labels or more as DNS spells it, or None if the text is no such name.

    >>> read_domain("Bücher.Example."), read_domain("localhost"), read_domain("10.0.0.300")
    ('xn--bcher-kva.example', None, None)
    """
    name = text.lower().removesuffix(".")
    if len(name) > MAX_NAME_LENGTH:
        return None
    if not name.isascii():
        try:
            name = name.encode("idna").decode()
        except UnicodeError:
            return None
    return name if _DOMAIN.fullmatch(name) else None


@lru_cache(maxsize=2048)
def registrable_domain(name: str) -> str:
    """The part of a name that one owner has registered, or the name if it has no such part.

    >>> registrable_domain("api.eu.example.co.uk"), registrable_domain("d1.cloudfront.net")
    ('example.co.uk', 'd1.cloudfront.net')
    """
    domain: str | None = _rules_for(name).privatesuffix(name)
    return domain or name


def is_public(domain: str) -> bool:
    """Whether anybody could register it, unlike printer.lan or a single word."""
    return _rules_for(domain).privatesuffix(domain, accept_unknown=False) is not None


def has_suffixes_within(domain: str) -> bool:
    """Whether the list knows of names below it that have owners of their own."""
    return f".{domain}\n" in _rules_by_top_level().get(domain.rpartition(".")[2], "")


def _rules_for(name: str) -> "PublicSuffixList":
    """The rules of the name's top-level domain. Parsed, the whole list would take 1.4 MB."""
    top = name.removesuffix(".").rpartition(".")[2].lower()
    return _parsed(_rules_by_top_level().get(top, ""))


@cache
def _parsed(rules: str) -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList  # a node that sees no names never pays for it

    return PublicSuffixList(rules, accept_encoded_idn=False)


@cache
def _rules_by_top_level() -> dict[str, str]:
    from publicsuffixlist import PSLFILE

    found: dict[str, str] = {}
    with Path(PSLFILE).open(encoding="utf-8") as lines:
        for line in lines:
            if (rule := line.strip()) and not rule.startswith("//"):
                top = rule.rpartition(".")[2]
                found[top] = f"{found.get(top, '')}{rule}\n"
    return found
