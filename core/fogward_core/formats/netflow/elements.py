"""The information elements that are read, and the row that holds them for every template."""

import numpy as np

Element = int | tuple[int, int]  # IANA's number, or an enterprise and its own

_REVERSE = 29305  # RFC 5103: the same elements, for the way back
_YAF = 6871
NTOP, FIRST_NTOP_V9 = 35632, 57472

# Each field's size in bytes, and the elements that fill it. Those from 33000 are Cisco ASA's.
_FIELDS: dict[str, tuple[int, *tuple[Element, ...]]] = {
    "src6": (16, 27),
    "dst6": (16, 28),
    "src4": (4, 8),
    "dst4": (4, 12),
    "src_port": (2, 7, 180, 182),
    "dst_port": (2, 11, 181, 183),
    "protocol": (1, 4),
    "icmp_type": (1, 176, 178),
    "icmp_code": (1, 177, 179),
    "icmp_type_code": (2, 32, 139),
    "mac": (8, 56),
    # Addresses and ports after NAT
    "nat_src6": (16, 281, 40057),
    "nat_dst6": (16, 282, 40058),
    "nat_src4": (4, 225, 40001),
    "nat_dst4": (4, 226, 40002),
    "nat_src_port": (2, 227, 40003),
    "nat_dst_port": (2, 228, 40004),
    # TCP flags. YAF gives those of the first packet apart from the others.
    "flags": (2, 6, (_YAF, 15)),
    "initial_flags": (2, (_YAF, 14)),
    "reverse_flags": (2, (_REVERSE, 6), (_YAF, 16399)),
    "reverse_initial_flags": (2, (_YAF, 16398)),
    # Counters
    "delta_packets": (8, 2),
    "delta_bytes": (8, 1),
    "total_packets": (8, 86),
    "total_bytes": (8, 85),
    "out_packets": (8, 24),
    "out_bytes": (8, 23),
    "initiator_packets": (8, 298),
    "initiator_bytes": (8, 231),
    "responder_packets": (8, 299),
    "responder_bytes": (8, 232),
    "reverse_delta_packets": (8, (_REVERSE, 2)),
    "reverse_delta_bytes": (8, (_REVERSE, 1)),
    "reverse_total_packets": (8, (_REVERSE, 86)),
    "reverse_total_bytes": (8, (_REVERSE, 85)),
    # Times
    "start_uptime": (4, 22),
    "end_uptime": (4, 21),
    "start_s": (4, 150),
    "end_s": (4, 151, 322),
    "start_ms": (8, 152),
    "end_ms": (8, 153),
    "start_ntp": (8, 154, 156),
    "end_ntp": (8, 155, 157, 324, 325),
    "start_us_ago": (4, 158),
    "end_us_ago": (4, 159),
    "duration_ms": (4, 161),
    "event_ms": (8, 323),
    "boot_ms": (8, 160),
    "reverse_start_ms": (8, (_REVERSE, 152)),
    "reverse_delay_ms": (4, (_YAF, 21)),
    # Why the record was sent
    "end_reason": (1, 136),
    "biflow_direction": (1, 239),
    "firewall_event": (1, 233, 40005),
    "asa_event": (2, 33002),
    "nat_event": (1, 230),
    # Sampling
    "sampler": (4, 48, 302),
    "interval": (4, 34, 50),
    "packets_taken": (4, 305),
    "packets_passed": (4, 306),
    "sample_size": (4, 309),
    "population": (4, 310),
}

ROW = np.dtype(
    [(name, "V16" if size == 16 else f">u{size}") for name, (size, *_) in _FIELDS.items()]
)
FIELD_OF = {element: name for name, (_, *elements) in _FIELDS.items() for element in elements}
# A template's fields are a set of bits. `ntop` stands for any element of that enterprise.
BITS = {name: 1 << bit for bit, name in enumerate([*_FIELDS, "ntop"])}


def bits(*names: str) -> int:
    return sum(BITS[name] for name in names)
