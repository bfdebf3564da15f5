"""Calls that every clean device makes, and that are no evidence even if the model flags them."""

import numpy as np

from fogward_core.arrays import Ints, Mask
from fogward_core.base.flows import UDP
from fogward_core.base.ports import UPKEEP
from fogward_core.base.teachers import Teacher
from fogward_core.behaviours.polling import looks_like_polling
from fogward_core.devices.first_calls import SETTLING_IN_SECONDS
from fogward_core.devices.profile import MAX_SETTLED_DESTINATIONS
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch


class RoutineCalls:
    """Picks out a device's look-ups, its announcements, and its polling of what may be its cloud.

    A tunnel's questions have the shape of any look-up, and calls to a controller with a name have
    the shape of calls to a cloud. So the labels of one infected device flag many clean ones, and
    such calls are evidence only with a second sign: the device's own calls there were labelled or
    are under an alert. Calls to a lifeline are never evidence, as no sanction would stop them.
    """

    def __init__(self, site: Site, profiles: Profiles, memory: FlowMemory) -> None:
        self._site, self._profiles, self._memory = site, profiles, memory

    def among(self, batch: FeatureBatch, flagged: Mask) -> Mask:
        """Which of the flagged reports are such calls."""
        flows, of_devices = batch.flows, flagged & batch.local
        if not np.count_nonzero(of_devices):
            return of_devices
        is_upkeep = (flows.protocol == UDP) & UPKEEP.take(flows.dst_port)
        polls = of_devices & ~is_upkeep & looks_like_polling(batch)
        announces = polls & (batch["to_group"] > 0)
        routine: Mask = (of_devices & is_upkeep) | announces | self._to_cloud(batch, polls)
        if len(rows := routine.nonzero()[0]):
            routine[rows] = ~self._are_accused(batch, rows)
        if lifelines := self._site.lifelines:
            rows = of_devices.nonzero()[0]
            services = zip(flows.dst[rows].tolist(), flows.dst_port[rows].tolist(), strict=True)
            routine[rows] |= np.array([each in lifelines for each in services])
        return routine

    def _to_cloud(self, batch: FeatureBatch, chosen: Mask) -> Mask:
        """Which go to an outside server that was looked up and is not new, on a common port."""
        signs = batch["to_local"] + batch["bare"] + batch["odd_port"] + batch["new_destination"]
        found: Mask = chosen & (signs == 0)
        contacts = batch.contacts[found].tolist()
        found[found.nonzero()] = list(map(self._may_be_cloud, contacts))
        return found

    def _may_be_cloud(self, contact: int) -> bool:
        """Whether the contact's server may be the device's own cloud.

        A device with few destinations calls its cloud from the start, so a later server is
        something else. A computer meets new servers all day, so there lateness says nothing.
        """
        profile = self._profiles.owner_of(contact)
        is_late = self._profiles.contacts.rows["lateness"].item(contact) > SETTLING_IN_SECONDS
        has_few_destinations = len(profile.rows) <= MAX_SETTLED_DESTINATIONS
        return profile.names.shows_lookups and not (is_late and has_few_destinations)

    def _are_accused(self, batch: FeatureBatch, rows: Ints) -> Mask:
        """Which of these calls are under an alert, or repeat one that was labelled an attack."""
        memory = self._memory
        # A signature or a decoy may misfire on one look-up, which says nothing of the next.
        labelled = (memory.attack & (memory.teacher >= Teacher.FEEDBACK.value)).nonzero()[0]
        pairs = set(zip(memory.host[labelled].tolist(), memory.dst[labelled].tolist(), strict=True))
        calls = zip(batch.hosts[rows].tolist(), batch.flows.dst[rows].tolist(), strict=True)
        accused: Mask = self._profiles.contacts.rows["accused"][batch.contacts[rows]]
        accused |= np.fromiter((each in pairs for each in calls), bool)
        return accused
