"""Keeps a device that goes on looking odd from raising the same alert all day."""

from functools import partial

from fogward_core.base.fair_eviction import surplus
from fogward_core.devices.hosts import Key, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.host_slots import LOCAL_SLOTS

ALERT_EVERY = 86_400.0


class Alerted:
    def __init__(self, site: Site) -> None:
        self._sender_of = partial(sender_of, site=site)
        self._at: dict[Key, float] = {}

    def is_due(self, device: Key, time: float) -> bool:
        """If so, the alert counts as raised."""
        if device in self._at and time < self._at[device] + ALERT_EVERY:
            return False
        self._at.pop(device, None)
        self._at[device] = time
        if len(self._at) > LOCAL_SLOTS:
            for each in surplus([*reversed(self._at)], self._sender_of, LOCAL_SLOTS // 4):
                del self._at[each]
        return True
