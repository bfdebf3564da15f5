"""What a contact's first calls show: whether it is new, and whether it was looked up."""

from fogward_core.arrays import Array, Mask
from fogward_core.base.flows import SYN, TCP, UNKNOWN, Phase
from fogward_core.base.hashing import split_service_key
from fogward_core.base.ports import UPKEEP
from fogward_core.devices.contacts import LASTING_PERIODS, Contact, ContactKey
from fogward_core.devices.profile import Profile
from fogward_core.features.habits import PERIOD
from fogward_core.features.pipeline import DestinationQuery

SETTLING_IN_SECONDS = 600.0  # in which a device shows the calls that it was making already


def first_contact(
    profile: Profile, key: ContactKey, query: DestinationQuery, at: int, unix_time: float
) -> Contact:
    """The contact that begins with the flow in row `at` of the query."""
    if not (profile.rows or profile.watched) and (periods := query.acquaintance[at]):
        profile.watched = profile.resumed = float(periods * PERIOD)
        profile.inherited = True
    flows, destination, (protocol, port) = query.flows, key[0], split_service_key(key[1])
    start, flags = flows.start.item(at), flows.tcp_flags.item(at)
    is_named, local = isinstance(destination, str), query.to_local.item(at)
    is_midstream = protocol == TCP and flags != UNKNOWN and not flags & SYN
    begun = profile.watched - max(unix_time - start, 0)
    is_seen_to_begin = flags != UNKNOWN or flows.phase.item(at) == Phase.START
    lateness = begun - profile.resumed
    is_opened = not is_midstream and (is_seen_to_begin or lateness > SETTLING_IN_SECONDS)
    # A habit knows a destination by its network, which says little once it has a name.
    may_be_new = profile.settled and not (local or UPKEEP[port] or is_midstream)
    may_be_new = may_be_new and not (query.peer_trust[at] and (profile.inherited or not is_named))
    # A contact's first sample may come long after the contact began.
    is_sampled = flows.sampling.item(at) > 1
    return Contact(
        *(destination, protocol, port, flows.dst.item(at), is_named, local),
        opened=is_opened and not is_sampled,
        new=may_be_new and not (is_sampled or profile.knows(destination)),
        first=start,
        last=start,
        lateness=lateness,
        begun=begun,
    )


def are_undecided(contacts: Array) -> Mask:
    """Which rows of the table are young enough for `look_for_lookup`, and could need it."""
    is_young = contacts["unasked"] & (contacts["calls"] <= LASTING_PERIODS)
    matters = ~contacts["local"] & (contacts["new"] | (contacts["protocol"] == TCP))
    undecided: Mask = (is_young | (contacts["periods"] == 1)) & ~contacts["is_named"] & matters
    return undecided


def look_for_lookup(profile: Profile, row: int) -> None:
    """Decides whether a contact with an address was looked up. That may be reported after it."""
    table, names = profile.table.rows, profile.names
    if name := names.domains.get(table["address"].item(row)):
        table["new"][row] &= not profile.knows(name)
    elif names.has_lookups:
        table["unasked"][row] = True
    else:
        is_young = table["calls"][row] <= LASTING_PERIODS
        calls = table["first"][row], table["last" if is_young else "first"][row]
        table["unasked"][row] = not any(map(names.may_have_looked_up, calls))
