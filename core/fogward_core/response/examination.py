"""Gathers what a loud behaviour is shown of a suspect."""

from functools import reduce

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.base.addresses import format_address, is_ipv4_address
from fogward_core.base.kinds import Kind
from fogward_core.behaviours.recent_flows import WINDOW, RecentFlows
from fogward_core.devices.hosts import identify, name_of_device
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.response.escalation import (
    Suspect,
)
from fogward_core.response.extent import are_stopped
from fogward_core.response.responder import Responder
from fogward_core.response.sanctions import Sanction


class Examiner:
    """Finds the sender of a report, and those of its flows that may count against it."""

    def __init__(
        self, responder: Responder, site: Site, memory: FlowMemory, profiles: Profiles
    ) -> None:
        self._responder, self._site, self._memory, self._profiles = (
            responder,
            site,
            memory,
            profiles,
        )

    def suspect(self, batch: FeatureBatch, row: int, now: float) -> Suspect:
        host, local, site = batch.hosts.item(row), batch.local.item(row), self._site
        if mac := site.mac_of(host) if local else None:
            name = name_of_device(mac, site, batch.flows.src[row].tobytes())
        else:
            name = format_address(host)
            name = name if local or is_ipv4_address(host) else identify(name, site).host
        profile = self._profiles.of(host) if local else None
        return Suspect(mac or host, name, mac, local, profile, float(batch.unix_time[row]), now)

    def recent_flows(
        self, batch: FeatureBatch, row: int, suspect: Suspect, kind: Kind, sanction: Sanction | None
    ) -> RecentFlows | None:
        """The host's flows that count towards a kind, or None if it is expected of this report.

        Those are left out that a sanction has answered for, or stops now.
        """
        name_of = suspect.profile.names.domains.get if suspect.profile else _no_name
        expected = self._responder.expected_of(batch.hosts.item(row), kind)

        def is_expected(address: bytes) -> bool:
            names = filter(None, (format_address(address), name_of(address)))
            return any(each.covers(name) for name in names for each in expected)

        if expected and is_expected(batch.flows.dst[row].tobytes()):
            return None
        until = float(batch.flows.observed[row])
        rows = self._memory.rows_between(int(batch.slots[row]), until - WINDOW, until)
        recent = RecentFlows(self._memory, rows, batch, row, name_of)
        left_out: list[Mask] = []
        if (lifted := self._responder.lifted_at.get(suspect.key, np.inf)) <= batch.unix_time[-1]:
            left_out.append(recent.start < min(lifted, until))
        if sanction:
            brokers = self._site.brokers if suspect.local else frozenset()
            left_out.append(are_stopped(recent, sanction, brokers))
        if expected:
            excused = set(filter(is_expected, recent.addresses()))
            left_out.append(np.array([each in excused for each in recent.dst.tolist()], bool))
        return recent.where(~reduce(np.logical_or, left_out)) if left_out else recent


def _no_name(_: bytes) -> None:
    return None
