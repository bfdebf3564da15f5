"""What the decoders of exports have in common: the datagram, and the interface to feed it to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Protocol

from fogward_core.formats.pairing.records import RecordBatch

MAX_DATAGRAM_BYTES = 65_535
MAX_EXPORTERS = 64


class Datagram(NamedTuple):
    """One export message, with its number in the file and where it came from."""

    number: int
    payload: bytes
    address: str = ""
    port: int = 0  # tells two programs on one host apart
    captured: float | None = None  # Unix seconds; without it, the exporter's own clock counts


@dataclass(slots=True)
class ExportProblems:
    """What the decoders could not use or never got. Whoever reports it also clears it."""

    skipped: list[tuple[Datagram, int, str]] = field(default_factory=list)  # how many, and why
    lost: list[tuple[Datagram, int]] = field(default_factory=list)  # missing before the datagram
    # For each address, whether its latest news was a set without a template or a new template.
    lacks_template: dict[str, bool] = field(default_factory=dict)

    def skip(self, datagram: Datagram, reason: str, count: int = 1) -> None:
        self.skipped.append((datagram, count, reason))

    def clear(self) -> None:
        self.skipped.clear()
        self.lost.clear()
        self.lacks_template.clear()


class Decoder(Protocol):
    """Decodes one protocol. Neither method raises, whatever the datagrams hold."""

    def feed(self, datagram: Datagram) -> int:
        """Keeps the datagram's records, in a few µs. Returns the work left, in records."""

    def take(self) -> RecordBatch:
        """The records fed since the last call, in order."""


class ExportFormat(NamedTuple):
    """One protocol in which exporters send their records."""

    recognises: Callable[[bytes], bool]  # by at least a message's first 64 bytes, or all of it
    size: Callable[[bytes, int], int]  # of the message at an offset, with others after it
    decoder: Callable[[ExportProblems], Decoder]


@lru_cache(4 * MAX_EXPORTERS)
def exporter_number(address: str) -> int:
    """The `exporter` column for an address, the same in every run."""
    return int.from_bytes(blake2b(address.encode(), digest_size=8).digest())
