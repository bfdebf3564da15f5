"""What a sanctioned device may still reach, so that it can be managed."""

from typing import Literal, NamedTuple


class Lifeline(NamedTuple):
    address: str
    protocol: Literal["tcp", "udp"]
    port: int
    purpose: str  # as in "DNS"
