"""What the fields of Zeek's conn.log mean."""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ICMP, ICMPV6, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.text.cells import Cells, Columns, Conversions, Layout, hashed_ids
from fogward_core.formats.text.spellings import (
    PROTOCOL_NUMBERS,
    UNNAMED_PROTOCOL,
    parse_address,
    parse_byte,
    parse_count,
    parse_mac,
    parse_port,
)
from fogward_core.formats.text.times import parse_seconds, parse_time
from fogward_core.formats.text.zeek import opening

_NO_IP_PROTO = "65535"  # Zeek's own mark for a protocol that it does not know
# dns.log and others also have a time, two ends and a protocol, but none of these.
_ONLY_IN_CONN_LOGS = ("conn_state", "history", "orig_pkts", "orig_ip_bytes")


def _transport(text: str) -> int:
    if text == "unknown_transport":
        return UNNAMED_PROTOCOL
    if text.lower() not in PROTOCOL_NUMBERS:
        raise InputError("not tcp, udp, icmp or unknown_transport")
    return PROTOCOL_NUMBERS[text.lower()]


def _ip_proto(text: str) -> int:
    return UNKNOWN if text == _NO_IP_PROTO else parse_byte(text)


_CONVERSIONS: Conversions = {
    "ts": ("start", parse_time, None),
    "id.orig_h": ("src", parse_address, None),
    "id.orig_p": ("src_port", parse_port, None),
    "id.resp_h": ("dst", parse_address, None),
    "id.resp_p": ("dst_port", parse_port, None),
    "proto": ("protocol", _transport, None),
    "duration": ("duration", parse_seconds, 0),  # Zeek leaves it unset when it is zero
    "orig_pkts": ("src_packets", parse_count, UNKNOWN),
    "orig_ip_bytes": ("src_bytes", parse_count, UNKNOWN),
    "resp_pkts": ("dst_packets", parse_count, UNKNOWN),
    "resp_ip_bytes": ("dst_bytes", parse_count, UNKNOWN),
    "orig_l2_addr": ("src_mac", parse_mac, UNKNOWN),
}


def _read(cells: Cells) -> Columns:
    # In JSON, no header keeps the records of Zeek's other logs out.
    evidence = zip(*map(cells.column, _ONLY_IN_CONN_LOGS), strict=True)
    cells.refuse(~np.fromiter(map(any, evidence), np.bool_), "not a record of conn.log")
    columns = cells.columns(_CONVERSIONS)
    columns["protocol"] = _protocols(cells, columns)
    # A uid alone will not do: it can be cut out, and runs of Zeek with one seed repeat theirs.
    columns["id"] = hashed_ids(columns, cells.column("uid"))
    return columns | _openings(cells, columns)


def _protocols(cells: Cells, columns: Columns) -> Array:
    named = columns["protocol"]
    numbered = cells.convert("ip_proto", _ip_proto, UNKNOWN, np.int16)
    given, icmp = numbered != UNKNOWN, named == ICMP
    agree = (numbered == named) | (named == UNNAMED_PROTOCOL) | (icmp & (numbered == ICMPV6))
    cells.refuse(given & ~agree, "proto and ip_proto name different protocols")
    # Zeek says icmp for both versions.
    named = np.where(icmp & ~is_ipv4(columns["src"]), ICMPV6, named)
    return np.where(given, numbered, named)


def _openings(cells: Cells, columns: Columns) -> Columns:
    cases = zip(
        columns["protocol"].tolist(),
        cells.column("conn_state"),
        cells.column("history"),
        np.sign(columns["src_packets"]).tolist(),
        np.sign(columns["dst_packets"]).tolist(),
        strict=True,
    )
    distinct: dict[tuple[int, str, str, int, int], int] = {}
    rows = [distinct.setdefault(case, len(distinct)) for case in cases]
    openings = [
        opening(protocol, cells.text(state), cells.text(history), src_sent, dst_sent)
        for protocol, state, history, src_sent, dst_sent in distinct
    ]
    handshake, refused, tcp_flags = np.array(openings)[rows].T
    return {"handshake": handshake, "refused": refused, "tcp_flags": tcp_flags}


_REQUIRED = [(field,) for field, (*_, unset) in _CONVERSIONS.items() if unset is None]
ZEEK = Layout("a Zeek conn.log", "id.orig_h", (*_REQUIRED, _ONLY_IN_CONN_LOGS), _read)
