"""Names that a source saw in the traffic: DNS look-ups, TLS server names and host names."""

from enum import IntEnum
from typing import NamedTuple

from fogward_core.base.domains import MAX_NAME_LENGTH as MAX_NAME_LENGTH
from fogward_core.base.flows import UNKNOWN

MAX_ANSWER_ADDRESSES = 32


class NameKind(IntEnum):
    """Where a name was seen. Only a look-up is more than the device's own word."""

    LOOKUP = 0  # a DNS question, with the answer of the server that was asked
    SERVER_NAME = 1  # in a TLS client hello
    HOST_NAME = 2  # what a device calls itself, by DHCP or mDNS


class LookupResult(IntEnum):
    """How a look-up ended."""

    ANSWERED = 0  # with or without an address
    NO_SUCH_NAME = 1
    FAILED = 2  # any other error, or no reply


class NameRecord(NamedTuple):
    """One name that a device asked for or stated.

    `name` is outside text. It is in lower case, printable ASCII, without a final dot, and at most
    MAX_NAME_LENGTH long. For a look-up it is the name in the question, never an alias from the
    answer. Addresses are packed, as in `base.addresses`.
    """

    at: float  # Unix seconds
    kind: NameKind
    device: bytes  # who asked or spoke
    name: str
    addresses: tuple[bytes, ...] = ()  # of the answer, or the TLS server's
    result: LookupResult = LookupResult.ANSWERED
    query_type: int = 0  # DNS's number, such as 1 for A; 0 if unknown
    resolver: bytes | None = None  # that was asked
    mac: int = UNKNOWN  # the device's


def saved_name(text: str) -> str:
    """A name from a state file. Raises ValueError unless a NameRecord could have had it."""
    if not (text.isascii() and text.isprintable() and len(text) <= MAX_NAME_LENGTH):
        raise ValueError("a name is not printable")
    return text
