"""Decides which devices are new to a settled site, and how many of them are told."""

from collections.abc import Iterable

from fogward_core.base.addresses import is_ipv4_address, is_link_local
from fogward_core.base.macs import is_random_mac, mac_in
from fogward_core.devices.device_record import DeviceRecord

MIN_WATCHED_TO_SETTLE = 86_400.0  # a day shows the devices that wake only by night
MAX_SILENCE = 43_200.0  # a longer one adds no more to the time for which the site was watched
NEW_SECONDS = 86_400.0  # for which a device is listed as new
NAME_SECONDS = (
    3.0  # for which the event waits, as a device's name and MAC may follow its first flow
)
# Events in a row, and in a day after that. Random MACs and bare addresses come and go at will.
MAX_EVENTS, MAX_PASSING_EVENTS = 12.0, 5.0


class Newcomers:
    """The devices that came to a settled site, from their first answered connection to the event.

    A site is settled once it has been watched for a day. Times are the inventory's dates.
    """

    def __init__(self) -> None:
        self.watched = 0.0
        self.waiting: dict[DeviceRecord, float] = {}  # since when
        self._events_left = {False: MAX_EVENTS, True: MAX_PASSING_EVENTS}

    @property
    def is_settled(self) -> bool:
        return self.watched >= MIN_WATCHED_TO_SETTLE

    def watch(self, seconds: float) -> None:
        seconds = min(max(seconds, 0), MAX_SILENCE)
        self.watched += seconds
        for passing, most in ((False, MAX_EVENTS), (True, MAX_PASSING_EVENTS)):
            left = self._events_left[passing] + most * seconds / 86_400
            self._events_left[passing] = min(left, most)

    def due(self, date: float) -> list[DeviceRecord]:
        found = [each for each, since in self.waiting.items() if abs(date - since) >= NAME_SECONDS]
        for each in found:
            del self.waiting[each]
        return found

    def reason_for(self, record: DeviceRecord) -> str | None:
        """The words of its event, or None if there have been too many."""
        passing = _is_passing(record)
        if self._events_left[passing] < 1:
            return None
        self._events_left[passing] -= 1
        reason = "joined the network for the first time"
        if passing and mac_in(record.key):
            reason += ", with a random MAC such as phones and laptops use"
        if self._events_left[passing] < 1:
            reason += "; so many have joined that the next ones show only in `fogward devices`"
        return reason


def is_known_otherwise(record: DeviceRecord, others: Iterable[DeviceRecord]) -> bool:
    """Whether it is most likely a known device, under another address or another random MAC."""
    if not (mac_in(record.key) or (is_ipv4_address(record.key) and not is_link_local(record.key))):
        return True  # a device has many IPv6 addresses, and takes a new one each day
    if not (record.own_name and _is_passing(record)):
        return False
    # Its namesake must have fallen silent, or there are two of them.
    return any(
        each.own_name == record.own_name
        and each is not record
        and _is_passing(each)
        and (each.last_seen or 0) <= (record.first_seen or 0)
        for each in others
    )


def _is_passing(record: DeviceRecord) -> bool:
    mac = mac_in(record.key)
    return mac is None or is_random_mac(mac)
