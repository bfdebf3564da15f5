"""Shows the quiet behaviours what came up in a period."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.flows import TCP
from fogward_core.base.ports import COMMON, DNS, UPKEEP
from fogward_core.behaviours import beacon
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.registry import OF_CONTACTS, OF_NAMES
from fogward_core.behaviours.signs import ReviewedContact, SiteUse
from fogward_core.behaviours.upload import MIN_UPLOAD_BYTES
from fogward_core.devices.contacts import NO_CONTACT, ContactTable
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import ClosedPeriod, Profiles
from fogward_core.features.habits import PERIOD

MIN_EXTENT = 3  # periods, below which no behaviour finds anything
MAX_PERIODS_BETWEEN = 36  # two reviews of a contact


class QuietFinding(NamedTuple):
    """A finding of a review, with the device and the contact that it is about."""

    profile: Profile
    row: int  # NO_CONTACT for a finding about names
    finding: Finding


def review(period: ClosedPeriod, rows: Ints, profiles: Profiles) -> Iterator[QuietFinding]:
    """The findings about a period's names and these contacts, with each contact's strongest."""
    site = SiteUse(profiles, rows)
    for row in rows.tolist():
        profile = profiles.owner_of(row)
        contact = ReviewedContact(profiles.contacts[row], profile, site)
        found = filter(None, (each.review_contact(contact) for each in OF_CONTACTS))
        if strongest := max(found, key=lambda each: each.level, default=None):
            yield QuietFinding(profile, row, strongest)
    for profile in period.profiles:
        names = profile.names
        if (names.subdomains or names.missing) and not names.is_resolver:
            for behaviour in OF_NAMES:
                for finding in behaviour.review_names(profile):
                    yield QuietFinding(profile, NO_CONTACT, finding)


def may_become_findings(contacts: Array) -> Mask:
    """Which rows of the table may have a sign against them, and are too young to have shown it."""
    is_suspect, is_urgent, _ = _signs(contacts)
    may_become: Mask = is_suspect & (is_urgent | (contacts["periods"] <= beacon.MIN_PERIODS))
    return may_become


def _signs(table: Array) -> tuple[Mask, Mask, Mask]:
    """Which contacts may have a sign against them, which are urgent, and which call rapidly."""
    ports, periods, is_tcp = table["port"], table["periods"], table["protocol"] == TCP
    is_odd = is_tcp & ~table["is_named"] & (~COMMON.take(ports) | (ports == DNS))
    is_rapid = is_tcp & (table["calls"] >= beacon.MIN_RAPID_CALLS) & (periods < beacon.MIN_PERIODS)
    is_urgent = table["new"] | is_rapid | (table["taught"] > 0)
    is_suspect = is_urgent | is_odd | (is_tcp & table["unasked"])
    is_suspect &= ~table["local"] & ~table["expected"] & (is_tcp | ~UPKEEP.take(ports))
    return is_suspect, is_urgent, is_rapid


def screen(rows: Ints, contacts: ContactTable) -> tuple[Ints, Ints]:
    """The contacts that may have a sign against them, and those of them that are due for a review.

    One is due when it has grown since its last. Nearly all of a site's traffic stops here.
    """
    table = contacts.rows.take(rows)
    is_due, is_urgent, is_rapid = _signs(table)
    if not len(suspects := rows[is_due]):
        return suspects, suspects
    # In periods, or in what a long connection or an upload is worth of them.
    extent = np.maximum(table["periods"], table["longest"] / PERIOD)
    extent += beacon.MIN_PERIODS * np.log2(1 + table["sent"] / MIN_UPLOAD_BYTES).astype(int)
    np.maximum(extent, MIN_EXTENT, out=extent, where=is_rapid)
    last = contacts.reviewed[rows]
    is_due &= extent >= np.where(is_urgent, MIN_EXTENT, beacon.MIN_PERIODS)
    is_due &= extent >= last + np.minimum(last * np.where(is_urgent, 0.2, 0.5), MAX_PERIODS_BETWEEN)
    contacts.reviewed[rows[is_due]] = extent[is_due]
    return suspects, rows[is_due]
