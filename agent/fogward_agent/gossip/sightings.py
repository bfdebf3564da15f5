"""Remembers from which addresses the fleet's members have called or answered."""

from fogward_agent.site.host_names import literal_address
from fogward_agent.store.members_file import CallRole, SavedSighting
from fogward_core.federation.gossip.membership import Liveness, Membership

MAX_SIGHTING_SECONDS = 86_400.0  # by then DHCP may have given the address to another host


class Sightings:
    """The addresses at which members have shown their keys. These are never sanctioned.

    What a member says of its own address does not count here, or it could shield any host.
    """

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._latest: dict[tuple[str, CallRole], tuple[str, float]] = {}

    def note(self, name: str, role: CallRole, host: str, now: float) -> None:
        """Records an address after mutual TLS. A DNS name is ignored, as it may cover others."""
        if address := literal_address(host):
            self._latest[name, role] = str(address), now

    def forget(self, name: str) -> None:
        self._latest = {key: seen for key, seen in self._latest.items() if key[0] != name}

    def save(self, now: float) -> list[SavedSighting]:
        """Returns the sightings to keep, and forgets old ones and those of dead members."""
        membership = self._membership
        self._latest = {
            (name, role): (address, seen)
            for (name, role), (address, seen) in sorted(self._latest.items())
            if now - seen <= MAX_SIGHTING_SECONDS
            and (member := membership.members.get(name))
            and membership.state(member, now) is not Liveness.DEAD
        }
        return [SavedSighting(*key, address) for key, (address, _) in self._latest.items()]
