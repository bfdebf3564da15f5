"""How far a sanction on a device reaches: what it stops, and what the device keeps."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from fogward_core.arrays import Mask
from fogward_core.base.addresses import GROUPS, format_address, pack_address
from fogward_core.base.domains import registrable_domain
from fogward_core.base.flows import FlowBatch
from fogward_core.base.hashing import service_key
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.devices.hosts import host_key
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.response.sanction_table import SanctionTable
from fogward_core.response.sanctions import MAX_KEEPS, Sanction


def calls_to_keep(
    profile: Profile, recent: RecentFlows, offending: RecentFlows, stops: Sequence[TrafficMatch]
) -> tuple[TrafficMatch, ...]:
    """The calls that worked before the offending flows began, and are not among them.

    Beside `stops`, only those need keeping that the stops would hit.
    """
    since = float(offending.start.min())
    earlier = recent.where(recent.answered & (recent.start < since))
    offences = set(offending.calls())
    calls = dict.fromkeys([*profile.usual_calls(before=since), *earlier.calls()])
    kept = (each for each in calls if each not in offences)
    return tuple(each for each in kept if not stops or _meets(each, stops))[:MAX_KEEPS]


def are_stopped(flows: RecentFlows, sanction: Sanction, brokers: Set[TrafficMatch]) -> Mask:
    """Which of the flows the sanction drops. In observe mode and in a replay they still come.

    `brokers` are those among the host's lifelines. They stay open, so they stay watched.
    """
    hit = flows.match(sanction.stops) | (sanction.action is Action.BLOCK and not sanction.stops)
    passing = (*sanction.keeps, *(each for each in brokers if each not in sanction.barred))
    stopped: Mask = hit & ~flows.match(passing) if hit.any() else hit
    return stopped


def is_stopped(flows: FlowBatch, row: int, sanction: Sanction, brokers: Set[TrafficMatch]) -> bool:
    """As `are_stopped`, for one report."""
    if not (sanction.stops or sanction.keeps or brokers):
        return sanction.action is Action.BLOCK
    address = format_address(flows.dst.item(row))
    call = TrafficMatch(address, flows.protocol.item(row), flows.dst_port.item(row))
    if call in brokers and call not in sanction.barred:
        return False
    is_hit = sanction.is_whole_block or _meets(call, sanction.stops)
    return is_hit and not _meets(call, sanction.keeps)


def follow_names(
    names: Sequence[NameRecord], table: SanctionTable, site: Site, profiles: Profiles
) -> None:
    """Lets sanctioned devices reach the domains that they keep at their new addresses.

    Only the site's own resolvers are believed, or a device could choose the answers.
    """
    askers: set[bytes] = set()
    for key, offender in table.local_sanctions():
        sanction = offender.sanction
        if not (sanction and sanction.keeps and (profile := profiles.of(host_key(key)))):
            continue
        askers = askers or {each.device for each in names}
        if not (own := askers.intersection(site.keys_of(profile.host))):
            continue
        answers = [each for each in names if each.device in own and each.resolver]
        trusted = {e for e in {each.resolver for each in answers} if e and _is_trusted(e, site)}
        moved = _with_answers(sanction, profile, (e for e in answers if e.resolver in trusted))
        if moved != sanction:
            table.put(key, replace(offender, sanction=moved))


def _with_answers(sanction: Sanction, profile: Profile, answers: Iterable[NameRecord]) -> Sanction:
    """The sanction, with the new addresses of the domains that the device keeps."""
    domains, added = profile.names.domains, []
    for record in answers:
        if record.kind is NameKind.LOOKUP:
            domain = registrable_domain(record.name)
            kept = (
                each
                for each in sanction.keeps
                if domains.get(pack_address(each.address or "")) == domain
                and _was_in_use(profile, domain, each, sanction.at)
            )
            added += [k._replace(address=format_address(a)) for k in kept for a in record.addresses]
    # A stop that names an address is why it is not kept.
    named = [each for each in sanction.stops if each.address]
    added = [each for each in added if each not in sanction.keeps and not _meets(each, named)]
    firm = MAX_KEEPS * 3 // 4  # the rest of the room goes to the latest addresses
    keeps = (*sanction.keeps[:firm], *dict.fromkeys(added), *sanction.keeps[firm:])
    return replace(sanction, keeps=keeps[:MAX_KEEPS]) if added else sanction


def _is_trusted(resolver: bytes, site: Site) -> bool:
    """A group is exempt too, but any device may answer for it."""
    return site.is_exempt(resolver) and resolver not in GROUPS


def _was_in_use(profile: Profile, domain: str, call: TrafficMatch, before: float) -> bool:
    """Whether the call was made under this domain. Any domain can answer with a kept address."""
    row = profile.rows.get((domain, service_key(call.protocol or 0, call.port or 0)))
    return row is not None and profile.table[row].in_profile and profile.table[row].first < before


def _meets(call: TrafficMatch, matches: Iterable[TrafficMatch]) -> bool:
    addresses, protocols, ports = (None, call.address), (None, call.protocol), (None, call.port)
    for address, protocol, port in matches:
        if address in addresses and protocol in protocols and port in ports:
            return True
    return False
