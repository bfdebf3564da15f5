"""Where members have shown their keys to this node. Those addresses are never sanctioned.

What a member says of its address counts for nothing here, or it could shield any host.
"""

from typing import Literal, NamedTuple

from fogward_agent.site.host_names import literal_address
from fogward_core.federation.gossip.membership import Membership, State

MAX_SIGHTING_SECONDS = 86_400.0  # by then DHCP may have given the address to another host

CallRole = Literal["caller", "callee"]  # one address for each, as a member may have two


class SavedSighting(NamedTuple):
    name: str
    part: CallRole
    address: str


class Sightings:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._latest: dict[tuple[str, CallRole], tuple[str, float]] = {}

    def note(self, name: str, part: CallRole, host: str, now: float) -> None:
        """After mutual TLS. A DNS name may stand for more addresses than the one that answered."""
        if address := literal_address(host):
            self._latest[name, part] = str(address), now

    def forget(self, name: str) -> None:
        self._latest = {key: seen for key, seen in self._latest.items() if key[0] != name}

    def save(self, now: float) -> list[SavedSighting]:
        """Drops the old ones, and those of the dead."""
        membership = self._membership
        self._latest = {
            (name, part): (address, seen)
            for (name, part), (address, seen) in sorted(self._latest.items())
            if now - seen <= MAX_SIGHTING_SECONDS
            and (member := membership.members.get(name))
            and membership.state(member, now) is not State.DEAD
        }
        return [SavedSighting(*key, address) for key, (address, _) in self._latest.items()]
