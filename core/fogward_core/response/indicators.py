"""Which destinations of a confirmed finding may become indicators, and who has called one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

import numpy as np

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.domains import registrable_domain
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.shareable import BLAMES_DESTINATION, why_not_shareable
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.signs import MIN_SHARED_LEAD, PUBLIC_RESOLVERS
from fogward_core.devices.contacts import Contact, Destination
from fogward_core.devices.hosts import identify
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.response.finding_table import FindingTable, OpenFinding
from fogward_core.response.reporter import Reporter
from fogward_core.response.responder import Responder

TITLE = "confirmed as hostile for the whole fleet"  # completes "which is ..."
_LAST_DATE = 2.0**33
# On these, one address may serve any number of names: DNS, the web and its proxies, MQTT.
SHARED_PORTS = frozenset({
    53, 80, 123, 443, 853, 1883, 2052, 2053, 2082, 2083, 2086, 2087, 2095, 2096, 8080, 8443, 8880,
    8883,
})  # fmt: skip


class Proposal(NamedTuple):
    """A destination of a finding, which is shared unless there is a reason against it."""

    destination: str
    kind: Kind
    why_not: str | None


def proposals(
    findings: Iterable[OpenFinding], profile: Profile | None, profiles: Profiles, site: Site
) -> list[Proposal]:
    """The destinations that one device's findings blame."""
    found: dict[str, Proposal] = {}
    for finding in findings:
        kind, about = finding.notice.kind, finding.notice.destination
        # A loud `learned` finding has no contact, and may be about an attack's victim.
        is_loud = kind is Kind.LEARNED and not finding.contact
        if not (kind and about and kind in BLAMES_DESTINATION) or is_loud:
            continue
        row = profile.rows.get(finding.contact) if profile and finding.contact else None
        contact = profiles.contacts[row] if row else None
        first = contact.first if contact else finding.notice.at
        why_not = _why_not(about, about, first, profile, profiles, site)
        found.setdefault(about, Proposal(about, kind, why_not))
        if contact and contact.is_named:
            address = format_address(contact.address)
            why_not = why_not and "it is an address of a domain that is not shared"
            why_not = why_not or _why_not(address, about, first, profile, profiles, site)
            found.setdefault(address, Proposal(address, kind, why_not or _why_shared(contact)))
    return list(found.values())


def last_calls(
    destinations: Collection[str], profiles: Profiles
) -> dict[str, dict[Profile, float]]:
    """For each destination that was called: the devices, with the date of each one's last call.

    A look-up counts where it is the call, as in a tunnel or for a controller that has gone.
    """
    if not destinations:
        return {}
    wanted = {_packed(each): each for each in destinations}
    table, found = profiles.contacts, defaultdict[str, dict[Profile, float]](dict)

    def note(destination: Destination, profile: Profile, date: float) -> None:
        if text := wanted.get(destination):
            found[text][profile] = max(date, found[text].get(profile, 0.0))

    last = np.maximum(table.amounts_now()["last"], table.rows["first"][: len(table.destinations)])
    addresses = table.rows["address"][: len(last)].tolist()
    for row, (destination, address) in enumerate(zip(table.destinations, addresses, strict=True)):
        if destination and (destination in wanted or address in wanted):
            for each in (destination, address):
                note(each, profiles.owner_of(row), last.item(row))
    for profile in profiles:
        for domain, date in _dated_lookups(profile):
            note(domain, profile, date)
    return dict(found)


def report_earlier_calls(
    destinations: Collection[str],
    profiles: Profiles,
    site: Site,
    responder: Responder,
    reporter: Reporter,
) -> None:
    """Raises an alert, dated at its last call, for each device that has called a new indicator."""
    for text, callers in last_calls(destinations, profiles).items():
        packed = _packed(text)
        if isinstance(packed, bytes) and (packed in site.local or site.is_exempt(packed)):
            continue
        for profile, date in callers.items():
            host = identify(site.mac_of(profile.host) or format_address(profile.host), site)
            is_known = any(
                each.notice.confirmed and text in each.peers
                for each in responder.findings.remembered(host)
            )
            expected = responder.expected_of(profile.host, Kind.LISTED)
            is_excused = any(each.excuses(Kind.LISTED, [text]) for each in expected)
            if not (is_known or is_excused or responder.exemptions.why(host)):
                when = datetime.fromtimestamp(min(max(date, 0), _LAST_DATE), UTC)
                reason = f"last called {text} at {when:%Y-%m-%d %H:%M} UTC, and it is now {TITLE}"
                finding = Finding(Kind.LISTED, Level.ALERT, reason, (text,), text)
                reporter.report(profile.host, finding, date)


def retract_findings(
    destinations: Collection[str],
    is_listed: Callable[[str], bool],
    profiles: Profiles,
    site: Site,
    findings: FindingTable,
) -> None:
    """Closes the `listed` findings that rested only on indicators which have proved wrong."""
    for each in findings.remembered():
        if each.notice.kind is not Kind.LISTED or each.excused or each.notice.confirmed:
            continue
        places = {".".join(p.split(".")[n:]) for p in each.peers for n in range(p.count(".") + 1)}
        if places.isdisjoint(destinations) or any(map(is_listed, each.peers)):
            continue
        each.excused = True
        findings.note_order()
        host = identify(each.notice.mac or each.notice.host or "", site)
        others = (e.peers for e in findings.remembered(host) if not e.excused)
        if (profile := profiles.of(host.address)) and places.isdisjoint(chain(*others)):
            rows = profile.rows.values()
            profiles.clear_accusation([e for e in rows if profiles.contacts[e].name in places])


def _dated_lookups(profile: Profile) -> Iterator[tuple[str, float]]:
    if not (names := profile.names).is_resolver:
        yield from names.missing.items()
        yield from ((domain, tally.last) for domain, tally in names.subdomains.items())


def _packed(destination: str) -> Destination:
    return pack_address(destination) if looks_like_address(destination) else destination


def _why_not(
    text: str, about: str, first: float, caller: Profile | None, profiles: Profiles, site: Site
) -> str | None:
    """What speaks against one destination of a finding `about` something, first called then."""
    if why_not := why_not_shareable(text):
        return why_not
    if isinstance(destination := _packed(text), bytes):
        if destination in site.local or site.is_exempt(destination):
            return "it is local, protected or on the allowlist"
        if destination in PUBLIC_RESOLVERS:
            return "it is a public resolver"
        names = {each.names.domains.get(destination, about) for each in profiles} - {about}
        if names:
            return f"the address also serves {min(names)}"
    else:
        destination = registrable_domain(text)
    table = profiles.contacts
    rows = (row for row, other in enumerate(table.destinations) if other == destination)
    users = (table[row] for row in rows if profiles.owner_of(row) is not caller)
    # A device that began to call at about the same time may have the same infection.
    if any(e.in_profile and e.answered and e.first < first - MIN_SHARED_LEAD for e in users):
        return "another device here had it in its profile long before"
    return None


def _why_shared(contact: Contact) -> str | None:
    """Why the address of a hostile domain may not be the culprit's own."""
    if contact.port in SHARED_PORTS:
        return "on that port the address may serve other names too, so the domain stands for it"
    return None if contact.answered else "it never answered, and a domain can point at anybody"
