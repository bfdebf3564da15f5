"""Registrable domains, such as example.co.uk, by the public suffix list."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList


@lru_cache(maxsize=2048)
def registrable_domain(name: str) -> str:
    """The part of a name that one owner has registered, or the name if it has no such part.

    >>> registrable_domain("api.eu.example.co.uk"), registrable_domain("d1.cloudfront.net")
    ('example.co.uk', 'd1.cloudfront.net')
    """
    domain: str | None = _suffix_list().privatesuffix(name)
    return domain or name


def is_public(domain: str) -> bool:
    """Whether anybody could register it, unlike printer.lan or a single word."""
    return _suffix_list().privatesuffix(domain, accept_unknown=False) is not None


@cache
def _suffix_list() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList  # a node that sees no names never pays for it

    # Without the few hundred xn-- spellings, which would take half as much memory again.
    return PublicSuffixList(accept_encoded_idn=False)
