"""The narrow exceptions that excuse what one host stands accused of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fogward_core.base.addresses import format_address
from fogward_core.base.excused_destinations import excused_destinations
from fogward_core.base.kinds import LOUD, Kind, Level
from fogward_core.devices.hosts import HostIdentity
from fogward_core.devices.profile import Profile
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.labels.selection import FlowSelection
from fogward_core.response.finding_table import OpenFinding
from fogward_core.response.responder import Responder


class Accusation(NamedTuple):
    """An open alert or a sanction in force."""

    kind: Kind
    peers: tuple[str, ...]
    destinations: list[str | None]  # of the exceptions that would excuse it; None for any
    first: float  # Unix seconds
    last: float
    finding: OpenFinding | None = None


def accusations(
    responder: Responder, identity: HostIdentity, least: Level = Level.ALERT
) -> list[Accusation]:
    """A host's open alerts, and its sanction unless one of them earned it.

    A note accuses nobody, and an exception for one would also hide the alert that it may become.
    """
    found = []
    for each in responder.findings.open(identity):
        if (notice := each.notice).kind and each.level >= least:
            destinations = excused_destinations(notice.destination, notice.peers)
            dates = notice.at, each.last
            found.append(Accusation(notice.kind, each.peers, destinations, *dates, each))
    _, offender = responder.record_of(identity)
    sanction = offender.sanction if offender else None
    if sanction and sanction.kind and all(each.kind is not sanction.kind for each in found):
        stopped = [each.address for each in sanction.stops]
        destinations = excused_destinations(None, sanction.peers, stopped)
        found.append(
            Accusation(sanction.kind, sanction.peers, destinations, sanction.at, sanction.at)
        )
    return found


def covered_by(
    label: FlowSelection,
    accused: list[Accusation],
    memory: FlowMemory,
    site: Site,
    profile: Profile | None,
) -> Iterator[Accusation]:
    """The accusations that a label speaks for, no wider than the label.

    They must have gone on in its interval. If it names a peer or a port, it must also take in most
    of that time's flows to their peers: vouching for a router's DNS excuses no scan of the router.
    """
    rows = label.rows_in_interval(memory, site)
    chosen = label.to_its_service(memory, site, rows)
    names = profile.names.domains if profile else {}
    addresses, which = np.unique(memory.dst[rows], return_inverse=True)
    known_as = [{format_address(each), names.get(each)} for each in addresses.tolist()]
    for each in accused:
        to_peers = np.array([not own.isdisjoint(each.peers) for own in known_as], bool)[which]
        # A quiet finding is not renewed at every call, so the calls show that it goes on.
        goes_on = each.last >= label.since or (each.kind not in LOUD and to_peers.any())
        is_meant = not label.is_narrowed or 2 * (chosen & to_peers).sum() > to_peers.sum()
        if each.first <= label.until and goes_on and is_meant:
            yield each._replace(destinations=[to or label.peer for to in each.destinations])
