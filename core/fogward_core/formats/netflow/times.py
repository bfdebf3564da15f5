"""When a record's flow began and ended, from the many ways in which exporters say so."""

from collections.abc import Mapping, Sequence

from fogward_core.base.flows import MAX_TIME

Numbers = Mapping[str, float]  # the numeric fields of a record, under netflume's names

_WRAP = 2**32  # milliseconds of uptime: 49.7 days
# netflume has turned the two finest into seconds already.
_ABSOLUTE = [
    (f"flow_start_{unit}", f"flow_end_{unit}", per_second)
    for unit, per_second in (("ns", 1), ("us", 1), ("ms", 1000), ("s", 1))
]
_HEADER_JITTER = 2.0
_MAX_EXPORT_DELAY = 120.0


class Uptime:
    """Turns one exporter's milliseconds since boot into Unix seconds."""

    def __init__(self) -> None:
        self.stated_boot: float | None = None  # IPFIX may give it in an options record
        self._boot = 0.0
        self._now = 0.0

    def note_export(self, at: float, uptime: float | None, records: Sequence[Numbers]) -> None:
        delay = _HEADER_JITTER
        if uptime is None and self.stated_boot is not None:
            self._boot, self._now = self.stated_boot, (at - self.stated_boot) * 1000
            return
        if uptime is None:
            # All that is left to go by: the newest flow ended shortly before it was exported.
            ends = [record["last_switched"] for record in records if "last_switched" in record]
            if not ends:
                return
            uptime = max(ends, key=lambda end: _signed(end - ends[0]))
            delay = _MAX_EXPORT_DELAY
        # The header has whole seconds. Following it would reorder a request and its reply.
        boot = at - uptime / 1000
        if not -_HEADER_JITTER <= boot - self._boot <= delay:
            self._boot = boot
        self._now = uptime

    def unix(self, stamp: float) -> float:
        return self._boot + (self._now + _signed(stamp - self._now)) / 1000


def span(fields: Numbers, uptime: Uptime, exported: float) -> tuple[float, float]:
    start, end = _stated_span(fields, uptime, exported)
    start = min(max(start, 0.0), MAX_TIME)
    return start, min(max(end, start), MAX_TIME)


def _stated_span(fields: Numbers, uptime: Uptime, exported: float) -> tuple[float, float]:
    event = fields.get("observation_time_ms", 0) / 1000  # all that a firewall's log may have
    for first, last, per_second in _ABSOLUTE:
        if start := fields.get(first):
            return start / per_second, fields.get(last, 0) / per_second or event
    if "first_switched" in fields and "last_switched" in fields:
        end = uptime.unix(fields["last_switched"])
        return end - _signed(fields["last_switched"] - fields["first_switched"]) / 1000, end
    if "ie158" in fields:  # microseconds before the export
        return exported - fields["ie158"] / 1e6, exported - fields.get("ie159", 0) / 1e6
    end = event or exported
    return end - fields.get("ie161", 0) / 1000, end  # a duration in milliseconds


def _signed(milliseconds: float) -> float:
    return (milliseconds + _WRAP / 2) % _WRAP - _WRAP / 2
