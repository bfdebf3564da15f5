"""Which of the site's MQTT brokers a sanctioned device keeps, and which it has forfeited."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fogward_core.base.addresses import PRIVATE_RANGES, Networks, format_address
from fogward_core.base.flows import TCP
from fogward_core.base.ports import MQTT
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.devices.profile import Profile
from fogward_core.devices.site import Site
from fogward_core.response.sanctions import MAX_KEEPS, Sanction

MAX_BROKERS = 4  # of one device: a broker and its spare, each over IPv4 and IPv6

# Behind a home's router, the broker is often on the uplink's side.
_PRIVATE = Networks(PRIVATE_RANGES)


def with_brokers(
    sanction: Sanction,
    replaces: Sanction | None,
    profile: Profile | None,
    site: Site,
    offending: RecentFlows | None = None,
) -> Sanction:
    """The sanction, once it keeps the device's brokers and bars those that it has attacked.

    An offence is an attack on a broker if most of its flows went there. A scan that passes over
    the broker is none, nor are the device's usual messages amid a flood at another port.
    """
    since = _start_of(offending) if offending else math.inf
    used = (
        _used_brokers(profile, site, since, replaces.keeps if replaces else ()) if profile else []
    )
    barred = replaces.barred if replaces else ()
    known = [*used, *site.brokers]
    if offending and offending.match(known).mean() > 0.5:
        attacked = (each for each in offending.calls() if each in known)
        barred = tuple(dict.fromkeys([*barred, *attacked]))
    kept = [each for each in used if each not in site.brokers]  # a lifeline needs no keeping
    keeps = (each for each in dict.fromkeys([*kept, *sanction.keeps]) if each not in barred)
    return replace(sanction, keeps=tuple(keeps)[:MAX_KEEPS], barred=barred)


def _start_of(offending: RecentFlows) -> float:
    """When the offence began. It may have swept up an earlier, ordinary call to a broker."""
    is_call = offending.answered & np.isin(offending.port, MQTT)
    return float(offending.start[is_call.all() | ~is_call].min())


def _used_brokers(
    profile: Profile, site: Site, before: float, kept: Sequence[TrafficMatch]
) -> list[TrafficMatch]:
    """The site's brokers that answered the device before a date or are `kept`, most used first.

    One on the internet does not count, as a bot's controller may speak MQTT too.
    """
    services = {TCP << 16 | port for port in MQTT}
    rows = [row for (_, service), row in profile.rows.items() if service in services]
    contacts = [profile.table[row] for row in rows if profile.table.was_answered(row)]
    calls = []
    for each in sorted(contacts, key=lambda each: (-each.periods, each.first)):
        call = TrafficMatch(format_address(each.address), TCP, each.port)
        is_on_site = any(each.address in networks for networks in (site.local, site.own, _PRIVATE))
        if is_on_site and (call in kept or (each.in_profile and each.first < before)):
            calls.append(call)
    return list(dict.fromkeys(calls))[:MAX_BROKERS]
