"""The operator's narrow exceptions: this device may do this, to these destinations."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from fogward_core.base.addresses import covers, parse_network
from fogward_core.base.kinds import Kind
from fogward_core.errors import InputError

MAX_EXPECTATIONS = 1000


@dataclass(frozen=True, slots=True)
class Expectation:
    """One exception, as `fogward expect` gives it."""

    device: str  # its MAC where that is known, and otherwise its address
    kind: Kind
    destination: str | None = None  # an address, a network, a domain or a MAC; None for any
    seconds_left: float | None = None  # None: for good

    def excuses(self, kind: Kind | None, peers: Iterable[str]) -> bool:
        """Whether a finding of its device, of this kind and with these peers, falls under it."""
        return kind is self.kind and (not self.destination or any(map(self.covers, peers)))

    def covers(self, peer: str) -> bool:
        """Whether an address or a name is this destination, or lies within it."""
        if self.destination is None or f".{peer}".endswith(f".{self.destination}"):
            return True
        try:
            return covers(self.destination, parse_network(peer))
        except InputError:  # one of the two is a name
            return False


class Expectations:
    """The exceptions in force. `now` is monotonic seconds."""

    def __init__(self) -> None:
        self.revision = 0  # rises with every change
        self._ends: dict[Expectation, float] = {}  # each without its `seconds_left`

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def ends(self) -> Mapping[Expectation, float]:
        return self._ends

    def add(self, expectation: Expectation, now: float) -> None:
        key, left = replace(expectation, seconds_left=None), expectation.seconds_left
        self.require_room([key])
        self._ends[key] = math.inf if left is None else now + left
        self.revision += 1

    def require_room(self, lasting: Iterable[Expectation]) -> None:
        """Raises InputError unless all of these would fit."""
        if len(self._ends) + len({e for e in lasting if e not in self._ends}) > MAX_EXPECTATIONS:
            raise InputError(f"a node holds {MAX_EXPECTATIONS:,} exceptions at most")

    def remove(self, expectation: Expectation) -> None:
        if self._ends.pop(replace(expectation, seconds_left=None), None) is None:
            raise InputError(f"{expectation.device} has no such exception for {expectation.kind}")
        self.revision += 1

    def expire(self, now: float) -> None:
        for each in [each for each, ends in self._ends.items() if ends <= now]:
            self.remove(each)

    def entries(self, now: float) -> list[Expectation]:
        return [
            each if ends == math.inf else replace(each, seconds_left=ends - now)
            for each, ends in self._ends.items()
        ]

    def of(self, names: Iterable[str | None], kind: Kind) -> list[Expectation]:
        """The exceptions for one kind, of the device that has these MACs and addresses."""
        own = set(names)
        return [each for each in self._ends if each.kind is kind and each.device in own]
