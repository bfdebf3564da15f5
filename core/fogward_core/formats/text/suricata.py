"""What the flow and netflow events in Suricata's EVE log mean."""

import re
from collections.abc import Collection

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.text.cells import (
    Columns,
    Conversions,
    LogLayout,
    TextCells,
    handshake_columns,
)
from fogward_core.formats.text.numbers import Identifier
from fogward_core.formats.text.spellings import (
    parse_address,
    parse_byte,
    parse_count,
    parse_mac,
    parse_port,
    parse_protocol,
)
from fogward_core.formats.text.times import parse_time

FLOW_EVENTS = ("flow", "netflow")

_ETHERNET_HEADER = 14
_EVENT_TYPE = re.compile(r'"event_type": ?"(\w+)"')


def event_type(line: str) -> str | None:
    """The type of an EVE event, told without decoding the line."""
    found = _EVENT_TYPE.search(line)
    return found[1] if found else None


def is_other_event(line: str, wanted: Collection[str] = FLOW_EVENTS) -> bool:
    """Whether a line is an event of no wanted type. Half an event joined to the next is not."""
    found = _EVENT_TYPE.search(line)
    return bool(
        found and found[1].lower() not in wanted and not _EVENT_TYPE.search(line, found.end())
    )


def _flags(text: str) -> int:
    if not re.fullmatch("[0-9a-fA-F]{1,2}", text):
        raise InputError("not two hexadecimal digits")
    return int(text, 16)


def _only_mac(text: str) -> int:
    return UNKNOWN if " " in text else parse_mac(text)


_ENDS: Conversions = {
    "flow_id": ("id", Identifier(), None),
    "src_ip": ("src", parse_address, None),
    "dest_ip": ("dst", parse_address, None),
    "src_port": ("src_port", parse_port, 0),
    "dest_port": ("dst_port", parse_port, 0),
    "proto": ("protocol", parse_protocol, None),
    "ether.src_macs": ("src_mac", _only_mac, UNKNOWN),
}
_FLOW: Conversions = {
    # The event's own timestamp says when a timeout ran out, and means nothing in a replay.
    "flow.start": ("start", parse_time, None),
    "flow.end": ("observed", parse_time, None),
    "flow.pkts_toserver": ("src_packets", parse_count, UNKNOWN),
    "flow.bytes_toserver": ("src_bytes", parse_count, UNKNOWN),
    "flow.pkts_toclient": ("dst_packets", parse_count, UNKNOWN),
    "flow.bytes_toclient": ("dst_bytes", parse_count, UNKNOWN),
}
_NETFLOW: Conversions = {
    "netflow.start": ("start", parse_time, None),
    "netflow.end": ("observed", parse_time, None),
    "netflow.pkts": ("src_packets", parse_count, UNKNOWN),
    "netflow.bytes": ("src_bytes", parse_count, UNKNOWN),
}


def _read_flows(cells: TextCells) -> Columns:
    cells.keep(cells.where("event_type", lambda kind: kind.lower() == "flow"))
    flags = (cells.convert(f"tcp.tcp_flags_{way}", _flags, 0, np.int16) for way in ("ts", "tc"))
    return completed(_read_events(cells, _FLOW), *flags)


def _read_directions(cells: TextCells) -> Columns:
    columns = _read_events(cells, _NETFLOW)
    return columns | {"tcp_flags": cells.convert("tcp.tcp_flags", _flags, 0, np.int16)}


def _read_events(cells: TextCells, conversions: Conversions) -> Columns:
    columns = cells.columns(conversions) | cells.columns(_ENDS)
    # Packets that reach Suricata out of order can put the end just before the start.
    columns["observed"] = np.maximum(columns["observed"], columns["start"])
    columns["duration"] = np.round(columns["observed"] - columns["start"], 6)
    icmp = (columns["protocol"] == ICMP) | (columns["protocol"] == ICMPV6)
    for field, name in (("icmp_type", "src_port"), ("icmp_code", "dst_port")):
        columns[name] = np.where(icmp, cells.convert(field, parse_byte, 0, np.uint8), columns[name])
    return columns


def completed(columns: Columns, src_flags: Array, dst_flags: Array) -> Columns:
    """A flow's columns, from Suricata's counts and flags of both directions."""
    return columns | _ip_bytes(columns) | handshake_columns(columns, src_flags, dst_flags)


def _ip_bytes(columns: Columns) -> Columns:
    """Suricata counts whole frames: Ethernet's, unless a side's are too small for that."""
    headers = np.where(is_ipv4(columns["src"]), 20, 40)
    headers += np.where(columns["protocol"] == TCP, 20, 8)
    sides = {f"{side}_bytes": np.maximum(columns[f"{side}_packets"], 0) for side in ("src", "dst")}
    framed = np.logical_and.reduce(
        [columns[name] >= packets * (headers + _ETHERNET_HEADER) for name, packets in sides.items()]
    )
    return {
        name: columns[name] - framed * packets * _ETHERNET_HEADER for name, packets in sides.items()
    }


EVE = LogLayout("a Suricata EVE log", "event_type", (), _read_flows)
# Its rows are single directions, which NetflowJoiner makes into flows.
EVE_NETFLOW = LogLayout("Suricata's netflow events", "netflow", (), _read_directions)
