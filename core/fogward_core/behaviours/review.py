"""Shows the quiet behaviours what came up in a period."""

from collections.abc import Iterator
from typing import NamedTuple

from fogward_core.arrays import Ints
from fogward_core.base.flows import TCP
from fogward_core.base.ports import COMMON, DNS, UPKEEP
from fogward_core.behaviours.beacon import MIN_RAPID_CALLS
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.registry import BEHAVIOURS
from fogward_core.behaviours.signs import ReviewedContact
from fogward_core.behaviours.upload import MIN_UPLOAD_BYTES
from fogward_core.devices.contacts import LASTING_SECONDS, NO_CONTACT
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import ClosedPeriod, Profiles

EARLY_PERIODS = 12  # after these, a contact that is only called is reviewed once in as many


class QuietFinding(NamedTuple):
    """A finding of a review, with the device and the contact that it is about."""

    profile: Profile
    row: int  # NO_CONTACT for a finding about names
    finding: Finding


def review(period: ClosedPeriod, profiles: Profiles) -> Iterator[QuietFinding]:
    """The findings of one period, with only the strongest for each contact."""
    for row in _worth_a_review(period.rows, profiles).tolist():
        profile = profiles.owner_of(row)
        contact = ReviewedContact(profiles.contacts[row], profile, profiles)
        found = filter(None, (each.review_contact(contact) for each in BEHAVIOURS))
        if strongest := max(found, key=lambda each: each.level, default=None):
            yield QuietFinding(profile, row, strongest)
    for profile in period.profiles:
        names = profile.names
        if (names.subdomains or names.missing) and not names.is_resolver:
            for behaviour in BEHAVIOURS:
                yield from (
                    QuietFinding(profile, NO_CONTACT, f) for f in behaviour.review_names(profile)
                )


def _worth_a_review(rows: Ints, profiles: Profiles) -> Ints:
    """The contacts that may have a sign against them, and have done enough to show anything."""
    table = profiles.contacts.rows[rows]
    ports, periods = table["port"], table["periods"]
    is_tcp = table["protocol"] == TCP
    is_odd = table["unasked"] | ~COMMON[ports] | (ports == DNS)
    unusual = table["new"] | (table["taught"] > 0) | (is_tcp & is_odd)
    unusual |= is_tcp & (table["calls"] >= MIN_RAPID_CALLS) & (periods <= EARLY_PERIODS)
    is_due = (periods >= 3) & ((periods <= EARLY_PERIODS) | (periods % EARLY_PERIODS == 0))
    is_due |= (table["longest"] >= LASTING_SECONDS) | (table["sent"] >= MIN_UPLOAD_BYTES)
    is_upkeep = UPKEEP[ports] & ~is_tcp
    return rows.compress(unusual & is_due & ~table["local"] & ~table["expected"] & ~is_upkeep)
