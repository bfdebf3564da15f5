"""What the inventory remembers of one device."""

from dataclasses import dataclass
from enum import IntEnum

MAX_FORMER_NAMES = 4


class Proof(IntEnum):
    """How sure it is that a device is there, and is not a forged address."""

    NONE = 0
    ANSWERED = 1  # an answer went to it, or came from it
    CONFIRMED = 2  # it completed a handshake, or holds a lease


@dataclass(slots=True, eq=False)
class DeviceRecord:
    """One local device. Dates are Unix seconds, and are None until it has been seen to speak."""

    key: bytes  # its host key: its MAC where that is known, or else its address
    row: int  # in the traffic's arrays
    address: bytes | None = None  # the latest that was its own
    own_name: str | None = None  # that it announced last, which is outside text
    former_names: tuple[str, ...] = ()  # the oldest first
    speaker: str | None = None  # the MAC that announced it, while the key is only an address
    first_seen: float | None = None
    last_seen: float | None = None
    proof: Proof = Proof.NONE
    shares_mac: bool = False  # an address behind a MAC of many hosts, so that MAC is never its own
    is_unannounced: bool = False  # it came to a settled site, and nobody has been told yet
    joined: float | None = None  # when it was found to be new

    def see(self, first: float, last: float) -> None:
        if self.first_seen is None or first < self.first_seen:
            self.first_seen = first
        self.last_seen = last

    def announce(self, name: str) -> None:
        """Takes a new name. Its very first one is never forgotten, so nobody else can take it."""
        if self.own_name and self.own_name != name:
            former = [each for each in self.former_names if each != name]
            former += [self.own_name] * (self.own_name not in former)
            del former[1 : -(MAX_FORMER_NAMES - 1)]
            self.former_names = tuple(former)
        self.own_name = name

    def absorb(self, other: "DeviceRecord") -> None:
        """Adds what was gathered under one of its addresses."""
        for name in filter(None, (*other.former_names, other.own_name)):
            self.announce(name)
        if other.first_seen and other.last_seen:
            self.see(other.first_seen, max(other.last_seen, self.last_seen or 0))
        self.proof = max(self.proof, other.proof)
        self.joined = self.joined or (other.joined if self.is_unannounced else None)
        self.is_unannounced &= other.is_unannounced
