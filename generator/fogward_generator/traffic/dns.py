"""Made-up names for the simulated servers, and the ways in which devices look them up."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array

A, TXT, AAAA = 1, 16, 28
LETTERS = "abcdefghijklmnopqrstuvwxyz"
HEX, BASE32 = "0123456789abcdef", LETTERS + "234567"

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_ENDINGS = ("", "", "", "cloud", "net", "home", "tech", "link", "cdn", "-iot")
_SUFFIXES = ("com", "com", "com", "com", "net", "net", "org", "io", "de", "co.uk", "com.cn", "tv")
_LABELS = ("api", "www", "app", "cdn", "data", "edge", "eu", "us-east", "static", "m", "svc", "gw")
_TTLS = (20, 60, 60, 300, 300, 300, 900, 3600, 3600, 86_400)


class NamedService(NamedTuple):
    """A name, the addresses that its answer holds, and the seconds for which that may be cached."""

    name: str
    addresses: tuple[bytes, ...]
    ttl: float


class StubResolver(NamedTuple):
    """How one device looks names up."""

    server: Array
    caches: bool = True  # small firmware asks again before every connection
    asks_for_ipv6: bool = False
    encrypted: bool = False  # so that the gateway sees no name


def made_up_domains(random: np.random.Generator, count: int = 1) -> list[str]:
    """Registrable domains that can be pronounced, such as `bolatecloud.net`."""
    limits = [len(_SYLLABLES)] * 3 + [len(_ENDINGS), len(_SUFFIXES)]
    return [
        f"{_SYLLABLES[a]}{_SYLLABLES[b]}{_SYLLABLES[c]}{_ENDINGS[ending]}.{_SUFFIXES[suffix]}"
        for a, b, c, ending, suffix in random.integers(limits, size=(count, 5)).tolist()
    ]


def named_service(random: np.random.Generator, domain: str, addresses: Array) -> NamedService:
    label, ttl = int(random.integers(len(_LABELS))), int(random.integers(len(_TTLS)))
    return NamedService(f"{_LABELS[label]}.{domain}", tuple(addresses.tolist()), _TTLS[ttl])


def random_labels(random: np.random.Generator, count: int, length: int, alphabet: str) -> list[str]:
    letters = random.choice(np.array(list(alphabet)), (count, length))
    return ["".join(row) for row in letters.tolist()]
