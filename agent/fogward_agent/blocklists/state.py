"""What an agent or a replay knows of one of its blocklists."""

import time
from dataclasses import dataclass

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.blocklists.locations import ListLocation
from fogward_core.listed.destinations import ListedDestinations


@dataclass(slots=True, eq=False)
class ListState:
    """One list as it stands. Its times are monotonic seconds."""

    location: ListLocation
    current: Blocklist | None = None
    confirmed: float | None = None  # when `current` was last found to be the latest version
    problem: str | None = None
    is_cached: bool = False

    @property
    def age(self) -> float | None:
        return None if self.confirmed is None else time.monotonic() - self.confirmed

    def calls(self, listed: ListedDestinations) -> int:
        source = listed.sources.get(self.location.name)
        return source.calls if source else 0

    def put(self, blocklist: Blocklist, listed: ListedDestinations) -> None:
        self.current, title = blocklist, f"on the blocklist {self.location.title}"
        listed.put(self.location.name, blocklist.entries, title, big=True)
