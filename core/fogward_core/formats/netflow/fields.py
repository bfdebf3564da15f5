"""Turns the fields that netflume decodes into one-way records, with their times.

netflume calls an element that it does not know `ie<number>`, or `e<enterprise>.<number>`.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import ICMP, ICMPV6, MAX_TIME, TCP, UNKNOWN
from fogward_core.base.macs import mac_number
from fogward_core.errors import InputError
from fogward_core.formats.netflow.records import OneWayRecord

Numbers = Mapping[str, float]  # the numeric fields of a record, under netflume's names

_REVERSE = "e29305."  # RFC 5103: the same elements, for the way back
_ACTIVE_TIMEOUT = 2
_INITIATOR, _REVERSE_INITIATOR = 1, 2

# Packets, bytes, and whether they are totals, in order of preference.
_COUNTERS = (
    ("packets", "octets", False),
    ("ie298", "ie231", False),  # the initiator's, as Cisco ASA has them
    ("packets_total", "octets_total", True),
    ("out_packets", "out_octets", False),
)
_REVERSE_COUNTERS = (
    (f"{_REVERSE}2", f"{_REVERSE}1", False),
    ("ie299", "ie232", False),
    (f"{_REVERSE}86", f"{_REVERSE}85", True),
)

_WRAP = 2**32  # milliseconds of uptime: 49.7 days
# netflume has turned the two finest into seconds already.
_ABSOLUTE = [
    (f"flow_start_{unit}", f"flow_end_{unit}", per_second)
    for unit, per_second in (("ns", 1), ("us", 1), ("ms", 1000), ("s", 1))
]
_HEADER_JITTER = 2.0
_MAX_EXPORT_DELAY = 120.0

_pack = lru_cache(4096)(pack_address)


def numbers(fields: Mapping[str, object]) -> Numbers:
    """The numeric fields. A template may give any length, so a number can come out as text."""
    return {
        name: value
        for name, value in fields.items()
        if isinstance(value, int | float) and 0 <= value < 2**64
    }


def records_of(
    fields: Mapping[str, object], values: Numbers, start: float, end: float, sampling: int
) -> list[OneWayRecord]:
    """One record, or two for a biflow, whose forward side need not be the one that opened it."""
    src, dst = (_address(fields, name) for name in ("src_addr", "dst_addr"))
    protocol = _within(values, "proto", 0xFF)
    ports = _ports(values, protocol)
    packets, size, totals = _counters(values, _COUNTERS)
    direction = values.get("ie239", _INITIATOR if "ie231" in values else 0)
    forward = OneWayRecord(
        src, dst, *ports, protocol, start, end, packets, size,
        flags=_flags(values, "tcp_flags", protocol),
        mac=_mac(fields.get("src_mac")),
        sampling=sampling,
        totals=totals,
        opener=direction == _INITIATOR,
        running=values.get("flow_end_reason") == _ACTIVE_TIMEOUT,
    )  # fmt: skip
    packets, size, totals = _counters(values, _REVERSE_COUNTERS)
    if packets <= 0 and size <= 0:
        return [forward]
    # YAF says how many milliseconds later the first reply came.
    answered = values.get(f"{_REVERSE}152", 0) / 1000 or start + values.get("e6871.21", 0) / 1000
    reverse = forward.reversed()._replace(
        start=min(max(answered, start), end),
        packets=packets,
        size=size,
        flags=_flags(values, f"{_REVERSE}6", protocol),
        mac=UNKNOWN,
        totals=totals,
        opener=direction == _REVERSE_INITIATOR,
    )
    return [forward, reverse] if forward.packets or forward.size else [reverse]


def _address(fields: Mapping[str, object], name: str) -> bytes:
    text = fields.get(name) or fields.get(f"post_nat_{name}")
    if not isinstance(text, str):
        raise InputError("a record has no source or no destination address")
    return _pack(text)


def _within(values: Numbers, name: str, limit: int) -> int:
    value = int(values.get(name, 0))
    if value > limit:
        raise InputError(f"a record's {name} is {value}, not 0 to {limit}")
    return value


def _ports(values: Numbers, protocol: int) -> tuple[int, int]:
    if protocol not in (ICMP, ICMPV6):
        return _within(values, "src_port", 0xFFFF), _within(values, "dst_port", 0xFFFF)
    if "icmp_type" in values:
        return _within(values, "icmp_type", 0xFF), _within(values, "icmp_code", 0xFF)
    names = ("icmp_type_code", "icmp_type_code_v6", "dst_port")
    return divmod(next(filter(None, (_within(values, name, 0xFFFF) for name in names)), 0), 256)


def _counters(values: Numbers, choices: tuple[tuple[str, str, bool], ...]) -> tuple[int, int, bool]:
    found = [
        (int(values.get(packets, UNKNOWN)), int(values.get(size, UNKNOWN)), totals)
        for packets, size, totals in choices
        if packets in values or size in values
    ]
    counted = [each for each in found if each[0] > 0 or each[1] > 0]
    return (counted or found or [(UNKNOWN, UNKNOWN, False)])[0]


def _flags(values: Numbers, name: str, protocol: int) -> int:
    # Many exporters have the field and leave it zero.
    flags = int(values.get(name, 0)) & 0xFFF
    return flags if flags and protocol == TCP else UNKNOWN


def _mac(text: object) -> int:
    if not isinstance(text, str) or len(text) != 17:
        return UNKNOWN
    return mac_number(text) or UNKNOWN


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
