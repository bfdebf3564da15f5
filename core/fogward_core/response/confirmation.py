"""The operator's word that a finding is an attack: which findings it means, and which flows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Ints, distinct
from fogward_core.base.hashing import service_keys
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.notices import Notice
from fogward_core.devices.profile import Profile
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.labels.processor import TeachingResult
from fogward_core.response.contact_flows import ContactFlows
from fogward_core.response.expectations import Expectation
from fogward_core.response.finding_table import OpenFinding

MAX_NAMED = 5  # findings in a refusal


class Confirmation(NamedTuple):
    """What came of `fogward confirm`."""

    findings: list[Notice]
    lesson: TeachingResult | None  # None if the node remembers none of their flows


def findings_meant(
    host: str, findings: Sequence[OpenFinding], kind: Kind | None, destination: str | None
) -> list[OpenFinding]:
    """The open findings that an order names, or else its alerts. Raises InputError."""
    meant = [each for each in findings if kind in (None, each.notice.kind)]
    if destination is not None:
        covers = Expectation(host, kind or Kind.LEARNED, destination).covers
        exact = [each for each in meant if each.notice.destination == destination]
        meant = exact or [each for each in meant if any(map(covers, each.peers))]
    elif kind is None:
        meant = [each for each in meant if each.level > Level.NOTE]
    if meant:
        return meant
    if not findings:
        raise InputError(f"{host} has no open note or alert")
    others = (" --to ".join(filter(None, (e.notice.kind, e.notice.destination))) for e in findings)
    wanted = "alert" if kind is None and destination is None else "finding like that"
    raise InputError(f"{host} has no open {wanted}; it has {', '.join([*others][:MAX_NAMED])}")


def flows_behind(
    findings: Iterable[OpenFinding], profile: Profile | None, memory: FlowMemory, site: Site
) -> Ints:
    """The rows of the remembered flows that the findings rest on, in order of time."""
    found, search = [np.zeros(0, np.int64)], ContactFlows(memory, site)
    for each in findings:
        if each.contact and profile:
            found.append(search.rows(profile, each.contact))
        elif each.sample:
            found.append(memory.find(each.sample.calls()["id"]))
    rows = distinct(np.concatenate(found))
    rows = rows[rows >= 0]
    ordered: Ints = rows[memory.start[rows].argsort(kind="stable")]
    return ordered


def contacts_behind(findings: Iterable[OpenFinding], profile: Profile) -> list[int]:
    """The rows of their contacts, which are known even once the flows are forgotten."""
    rows: list[int] = []
    for each in findings:
        if each.contact:
            rows += filter(None, [profile.rows.get(each.contact)])
        elif each.sample:
            calls = each.sample.calls()
            services = service_keys(calls["protocol"], calls["port"]).tolist()
            rows += profile.rows_for(calls["address"].tolist(), services)
    return rows
