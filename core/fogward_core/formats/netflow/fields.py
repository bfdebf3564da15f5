"""Turns the fields that netflume decodes into one-way records.

netflume calls an element that it does not know `ie<number>`, or `e<enterprise>.<number>`.
"""

from collections.abc import Mapping
from functools import lru_cache

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UNKNOWN
from fogward_core.base.macs import mac_number
from fogward_core.errors import InputError
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.netflow.times import Numbers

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


def _within(values: Numbers, name: str, most: int) -> int:
    value = int(values.get(name, 0))
    if value > most:
        raise InputError(f"a record's {name} is {value}, not 0 to {most}")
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
