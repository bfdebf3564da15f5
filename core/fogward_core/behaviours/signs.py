"""The signs that make a quiet finding stronger, which are the same for every quiet behaviour."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fogward_core.arrays import Ints, isin_sorted
from fogward_core.base.addresses import Networks, format_address
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.hashing import service_key
from fogward_core.base.kinds import Level
from fogward_core.base.ports import COMMON, DNS, HTTPS, UPKEEP
from fogward_core.behaviours.reasons import describe_service, listed
from fogward_core.devices.contacts import Contact, ContactKey, are_in_profile, are_lasting
from fogward_core.devices.first_calls import SETTLING_IN_SECONDS
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import Profiles
from fogward_core.features.habits import PERIOD

MIN_TAUGHT_SHARE = 0.5  # of the calls
MIN_STANDING_CHECKS, TOGETHER_SECONDS = 12, 120.0  # a bot has a handful of controllers
MIN_CALLS, MIN_CALL_BYTES = 3, 150  # so many whole calls were seen to begin, and are no strays
MIN_PERSISTENT_CALLS, MIN_PERSISTENT_PERIODS = 200, 72  # six hours outlast a resolver's cache
MIN_HIDDEN_LOOKUPS, HIDDEN_SECONDS = 20, 86_400.0  # a few pages of a browser
MIN_HIDDEN_SHARE = 0.75  # of its visits; a cache of names hides fewer
MAX_GAP_OF_NEWS = 1800.0  # rarer calls may be a check that the first day did not show
MAX_MOVE_SECONDS = 6 * 3600.0
MIN_SHARED_LEAD = 86_400.0  # by which another device must have had a destination first
# Cloudflare, Google, Quad9 and OpenDNS. Devices call them by address, also to test the uplink.
PUBLIC_RESOLVERS = Networks((
    "1.1.1.0/30", "1.0.0.0/30", "8.8.8.8", "8.8.4.4", "9.9.9.8/29", "149.112.112.0/24",
    "208.67.222.222", "208.67.220.220", "2606:4700:4700::/48", "2001:4860:4860::/64",
    "2620:fe::/48",
))  # fmt: skip


class SiteUse:
    """What all devices know of the contacts under one review, so that each is asked only once."""

    def __init__(self, profiles: Profiles, rows: Ints) -> None:
        self._profiles, self._rows = profiles, rows

    @cached_property
    def answered(self) -> set[bytes]:
        """Those of their addresses that any device has been given in an answer."""
        wanted = set(self._profiles.contacts.rows["address"][self._rows].tolist())
        return {
            address for each in self._profiles for address in each.names.domains.keys() & wanted
        }

    @cached_property
    def first_calls(self) -> dict[ContactKey, float]:
        """When each was first called by a device that has it in its profile, if long before."""
        contacts = self._profiles.contacts
        firsts = dict.fromkeys(map(contacts.key_of, self._rows.tolist()), math.inf)
        table = contacts.rows[: len(contacts.destinations)]
        on_their_ports = isin_sorted(np.sort(table["port"][self._rows]), table["port"])
        is_older = table["first"] < table["first"][self._rows].max() - MIN_SHARED_LEAD
        for row in np.flatnonzero(on_their_ports & is_older & are_in_profile(table)).tolist():
            if (key := contacts.key_of(row)) in firsts:
                firsts[key] = min(firsts[key], table["first"].item(row))
        return firsts


@dataclass(eq=False)
class ReviewedContact:
    """A contact with an outside destination, and what else its device and its site show.

    Clean devices call home, hold connections and upload too, so one sign is worth a note, and it
    takes two for an alert. Only TCP can be bare or odd: cameras and calls find their UDP peers
    through their cloud, on any port.
    """

    contact: Contact
    profile: Profile
    site: SiteUse

    @cached_property
    def is_bare(self) -> bool:
        """Whether it was never looked up, by a device whose look-ups can be seen."""
        contact = self.contact
        is_unasked = contact.unasked and self.profile.names.shows_lookups
        return is_unasked and not (self._hides_lookups() or contact.address in self.site.answered)

    def _hides_lookups(self) -> bool:
        """Whether the device visits many web servers unasked, as with encrypted DNS."""
        table = self.profile.table.rows.take(list(self.profile.rows.values()))
        is_recent = table["seen"] > self.profile.watched - HIDDEN_SECONDS
        is_visit = (table["port"] == HTTPS) & (table["answered"] > 0) & ~are_lasting(table)
        unasked = table["unasked"][is_recent & is_visit]
        return bool(unasked.sum() >= max(MIN_HIDDEN_LOOKUPS, len(unasked) * MIN_HIDDEN_SHARE))

    @property
    def is_shared(self) -> bool:
        """Whether another device has it in its profile, and had it first."""
        return self.site.first_calls[self.contact.key] < self.contact.first - MIN_SHARED_LEAD

    @property
    def is_one_of_many(self) -> bool:
        """Whether many such contacts began with it, as when a monitor starts its checks."""
        table = self.profile.table.rows.take(list(self.profile.rows.values()))
        together = np.abs(table["first"] - self.contact.first) <= TOGETHER_SECONDS
        alike = table["unasked"] & (table["periods"] >= self.contact.periods - 1)
        return bool((together & alike & ~table["local"]).sum() >= MIN_STANDING_CHECKS)

    @property
    def is_taught(self) -> bool:
        return self.contact.taught >= MIN_TAUGHT_SHARE * max(self.contact.calls, 1)

    @property
    def gap(self) -> float:
        """The mean seconds between its calls, or 0 for a single one."""
        return (self.contact.last - self.contact.first) / max(self.contact.calls - 1, 1)

    @property
    def is_odd(self) -> bool:
        """Whether devices seldom use its port. Nor do they use port 53 but for their resolver."""
        contact = self.contact
        if contact.port == DNS:
            return (contact.destination, service_key(UDP, DNS)) not in self.profile.rows
        return not COMMON[contact.port]

    @property
    def is_news(self) -> bool:
        """Whether a settled device keeps up a new destination, beside the ones that it had.

        Without names, a cloud that has moved looks new. But then the old address falls silent.
        """
        contact = self.contact
        if not contact.new or (self.gap > MAX_GAP_OF_NEWS and contact.longest < self.gap / 2):
            return False
        if contact.is_stream:  # somebody is watching, or listening
            return False
        usual = [each for each in self.profile.usual() if not (each.local or UPKEEP[each.port])]
        has_udp_peers = any(each.protocol == UDP and not each.is_named for each in usual)
        if has_udp_peers and contact.protocol == UDP and not contact.is_named:
            return False
        return contact.is_named or not any(
            (each.protocol, each.port) == (contact.protocol, contact.port)
            and each.is_lasting
            and -MAX_MOVE_SECONDS < each.seen - contact.begun < PERIOD
            for each in usual
        )

    @cached_property
    def level(self) -> Level | None:
        """What a quiet behaviour at this contact is worth."""
        contact = self.contact
        is_resolver = contact.address in PUBLIC_RESOLVERS
        if is_resolver and contact.port != HTTPS and not self.is_taught:
            return None
        # Of a connection that is older than the watch, nobody saw the look-up or the opener.
        is_repeated = contact.calls >= MIN_CALLS and contact.sent > MIN_CALL_BYTES * contact.calls
        is_opened = contact.protocol == TCP and (contact.opened or is_repeated)
        is_opened &= not is_resolver  # but DNS over HTTPS can be news, as a bot may hide in it
        signs = contact.new + self.is_news + self.is_taught
        signs += is_opened and not contact.is_named and self.is_odd
        if is_opened and self.is_bare:
            # A device may keep an address from before the watch, but not take one up later.
            is_late = contact.lateness > max(SETTLING_IN_SECONDS, 2 * self.gap)
            is_persistent = (
                contact.answered >= MIN_PERSISTENT_CALLS
                and contact.periods >= MIN_PERSISTENT_PERIODS
            )
            signs += 1 + (is_late or is_persistent)
        if not signs:
            return None
        is_strong = signs >= 2 and not (self.is_shared or self.is_one_of_many)
        return Level.ALERT if is_strong else Level.NOTE

    @property
    def peers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.contact.name, format_address(self.contact.address)]))

    @property
    def where(self) -> str:
        """As in "66.85.157.90 (no DNS name) on TCP port 443"."""
        contact, remarks = self.contact, []
        if contact.is_named:
            remarks.append(format_address(contact.address))
        elif self.is_bare and contact.protocol == TCP:
            remarks.append("no DNS name" if self.profile.names.has_lookups else "not looked up")
        if stated := self.profile.names.stated.get(contact.address):
            remarks.append(f"it says {stated}")
        remark = f" ({'; '.join(remarks)})" if remarks else ""
        return f"{contact.name}{remark} on {describe_service(contact.protocol, contact.port)}"

    @property
    def contrast(self) -> str:
        """What to add to a reason: what a settled device used before, and what labels say."""
        text = ""
        if self.contact.new:
            usual = (each for each in self.profile.usual() if not each.local)
            names = [each.name for each in usual if each.is_named or not UPKEEP[each.port]]
            before = listed(list(dict.fromkeys(names)))
            text = f"; it had used only {before}" if before else "; it had used no outside server"
        return text + "; the calls are like ones labelled as attacks" * self.is_taught
