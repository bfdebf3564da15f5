"""Keeps a device that goes on looking odd from raising the same alert all day."""

from functools import partial

from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.host_slots import LOCAL_SLOTS

MIN_ALERT_INTERVAL = 86_400.0


class AlertThrottle:
    def __init__(self, site: Site) -> None:
        self._sender_of = partial(sender_of, site=site)
        self._at: dict[RecordKey, float] = {}

    def is_due(self, device: RecordKey, time: float) -> bool:
        """If so, the alert counts as raised."""
        if device in self._at and time < self._at[device] + MIN_ALERT_INTERVAL:
            return False
        self._at.pop(device, None)
        self._at[device] = time
        if len(self._at) > LOCAL_SLOTS:
            for each in entries_to_evict([*reversed(self._at)], self._sender_of, LOCAL_SLOTS // 4):
                del self._at[each]
        return True
