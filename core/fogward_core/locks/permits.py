"""What a lock lets a device open: by name for people, and by address for the kernel."""

from typing import Literal, NamedTuple

PortRange = tuple[int, int]
"""The first port and the last, which are the same for a single one."""

ANYWHERE, LOCAL_NETWORKS = "any", "local"


class Permit(NamedTuple):
    """One entry of a profile: a destination, and a service of it. None stands for any.

    The destination is an address, a network, a local device's MAC, ANYWHERE, LOCAL_NETWORKS, a
    whole name such as "api.example.com", or a domain with all below it, as in "*.example.com".
    """

    destination: str
    protocol: int | None = None
    ports: PortRange | None = None  # only with TCP or UDP
    source: Literal["learned", "operator", "mud"] = "learned"


class Opening(NamedTuple):
    """The connections that a permit stands for at present. None stands for any."""

    network: str  # an address or a network, never a name
    protocol: int | None = None
    ports: PortRange | None = None


class ActiveLock(NamedTuple):
    """A lock as the firewall needs it. Its lifelines are the firewall's own business."""

    macs: tuple[str, ...]  # none if the device is known only by its address
    addresses: tuple[str, ...]
    openings: frozenset[Opening]  # which may overlap
    # If one of these goes, the open connections are judged again. If only an opening does, not.
    permits: frozenset[Permit] = frozenset()
