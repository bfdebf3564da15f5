"""What the columns of an Argus binetflow file, as `ra -c ,` prints it, mean."""

import re

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.ports import CLIENT_RANKS
from fogward_core.formats.text.cells import (
    Columns,
    Conversions,
    LogLayout,
    TextCells,
    handshake_columns,
    hashed_ids,
)
from fogward_core.formats.text.numbers import WholeNumber
from fogward_core.formats.text.spellings import (
    UNNAMED_PROTOCOL,
    parse_address,
    parse_count,
    parse_protocol,
)
from fogward_core.formats.text.times import parse_seconds, parse_time

_NOT_IP = {"man", "arp", "rarp", "llc", "ipx/spx"}  # `man` is Argus reporting on itself
_OWN_PROTOCOL_NAMES = {"rtp": UDP, "rtcp": UDP, "udt": UDP, "unas": UNNAMED_PROTOCOL}
_MAC = re.compile(r"\s*(\w\w:){5}\w\w\s*")
_HEX_PORT = re.compile("0x[0-9a-fA-F]{1,4}")
_FLAGS = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK, "U": 32, "E": 64, "C": 128}
_CONNECTED = ("EST", "CON", "FIN", "CLO")
_HALF_OPEN_PACKETS = 3  # a SYN, its SYN-ACK and a reset
_MAX_BARE_FRAME, _IPV6_EXTRA = 70, 20  # bytes, as the mean of a SYN with options and a reset
_MIN_RESET_SHARE = 0.39  # of the bytes, if a reset of 40 answers each SYN of 60


def _protocol(text: str) -> int:
    return _OWN_PROTOCOL_NAMES.get(text.lower()) or parse_protocol(text)


class _Port(WholeNumber):
    def __call__(self, text: str, group_marks: str = ",") -> int:
        if text[:1].isalpha():
            raise InputError("not a port number; have ra print numbers with -n")
        return int(text, 16) if _HEX_PORT.fullmatch(text) else super().__call__(text, group_marks)


_port = _Port(65535)
_CONVERSIONS: Conversions = {
    "StartTime": ("start", parse_time, None),
    "Dur": ("duration", parse_seconds, 0),
    "Proto": ("protocol", _protocol, None),
    "SrcAddr": ("src", parse_address, None),
    "DstAddr": ("dst", parse_address, None),
    "Sport": ("src_port", _port, 0),
    "Dport": ("dst_port", _port, 0),
    "SrcPkts": ("src_packets", parse_count, UNKNOWN),
    "SrcBytes": ("src_bytes", parse_count, UNKNOWN),
    "DstPkts": ("dst_packets", parse_count, UNKNOWN),
    "DstBytes": ("dst_bytes", parse_count, UNKNOWN),
}


def _read(cells: TextCells) -> Columns:
    not_ip = cells.where("Proto", lambda name: name.lower() in _NOT_IP)
    cells.keep(~(not_ip | cells.where("SrcAddr", _MAC.fullmatch)))
    columns = cells.columns(_CONVERSIONS)
    _share_out_totals(cells, columns)
    columns["src_flags"], columns["dst_flags"] = _flags(cells, 0), _flags(cells, 1)
    opened_by_dst = _opened_by_dst(cells, columns)
    icmp, type_and_code = columns["protocol"] == ICMP, columns["src_port"]
    for part in ("", "_port", "_packets", "_bytes", "_flags"):
        src, dst = columns[f"src{part}"], columns[f"dst{part}"]
        columns[f"src{part}"] = np.where(opened_by_dst, dst, src)
        columns[f"dst{part}"] = np.where(opened_by_dst, src, dst)
    # Before ICMP's Dport is dropped: it tells one ping from another.
    columns["id"] = hashed_ids(columns)
    # Sport 0x0403 is type 3, code 4. ICMPv6 already has its type and code in the two ports.
    columns["src_port"] = np.where(icmp, type_and_code & 0xFF, columns["src_port"])
    columns["dst_port"] = np.where(icmp, type_and_code >> 8, columns["dst_port"])
    flags = columns.pop("src_flags"), columns.pop("dst_flags")
    shown = handshake_columns(columns, *flags)
    implied = _outcome_by_state(cells, columns)
    return (
        columns | shown | {n: np.where(shown[n] == UNKNOWN, implied[n], shown[n]) for n in implied}
    )


def _in_state(cells: TextCells, *states: str) -> Mask:
    return cells.where("State", lambda state: state.upper() in states)


def _outcome_by_state(cells: TextCells, columns: Columns) -> Columns:
    """`handshake` and `refused` of TCP, from the states that `ra` prints without -Z.

    RST is any connection with a reset, so its packets must tell when that came.
    """
    tcp = columns["protocol"] == TCP
    opening_seen = tcp & ~cells.where("Dir", lambda arrow: "?" in arrow)
    answered, silent = columns["dst_bytes"] > 0, columns["dst_bytes"] == 0
    packets = cells.convert("TotPkts", parse_count, UNKNOWN, np.int64)
    sides = columns["src_packets"], columns["dst_packets"]
    packets = np.where(np.minimum(*sides) == UNKNOWN, packets, np.add(*sides))
    size = columns["src_bytes"] + columns["dst_bytes"]
    reset = opening_seen & _in_state(cells, "RST") & answered & (packets > 0)
    no_data = size <= packets * (_MAX_BARE_FRAME + _IPV6_EXTRA * ~is_ipv4(columns["src"]))
    one_for_one = (packets % 2 == 0) & (columns["dst_bytes"] >= _MIN_RESET_SHARE * size)
    refused = reset & no_data & one_for_one
    half_open = _in_state(cells, "ACC") | (reset & (packets <= _HALF_OPEN_PACKETS))
    unanswered = silent & _in_state(cells, "REQ", "INT", "TIM", "RST")
    failed = refused | (opening_seen & (half_open | unanswered))
    worked = reset | (tcp & answered & _in_state(cells, *_CONNECTED))
    return {
        "handshake": np.select([failed, worked], [0, 1], UNKNOWN),
        "refused": np.where(failed | worked, refused, UNKNOWN),
    }


def _share_out_totals(cells: TextCells, columns: Columns) -> None:
    packets = cells.convert("TotPkts", parse_count, UNKNOWN, np.int64)
    size = cells.convert("TotBytes", parse_count, UNKNOWN, np.int64)
    # CTU-13 has no SrcPkts, but a side that sent every byte sent every packet.
    alone = (columns["src_packets"] == UNKNOWN) & (size > 0) & (columns["src_bytes"] == size)
    columns["src_packets"] = np.where(alone, packets, columns["src_packets"])
    for unit, total in (("packets", packets), ("bytes", size)):
        sent, received = columns[f"src_{unit}"], columns[f"dst_{unit}"]
        known = (total != UNKNOWN) & (sent != UNKNOWN)
        cells.refuse(known & (sent > total), f"the source has more {unit} than the total")
        columns[f"dst_{unit}"] = np.where(known & (received == UNKNOWN), total - sent, received)


def _flags(cells: TextCells, side: int) -> Array:
    """`ra -Zb` shows each side's flags, as in S_RA. Other states, such as CON, show none."""

    def parse(state: str) -> int:
        letters = state.upper().split("_")[side] if "_" in state else ""
        return sum(_FLAGS.get(letter, 0) for letter in set(letters))

    return cells.convert("State", parse, 0, np.int16)


def _opened_by_dst(cells: TextCells, columns: Columns) -> Mask:
    points_back = cells.where("Dir", lambda arrow: "<" in arrow and ">" not in arrow)
    # Argus missed the opening and names whoever spoke first, often the server. The ports tell,
    # but a scanner picks its own, so the other side must have taken part and not just reset.
    undecided = cells.where("Dir", lambda arrow: "<?>" in arrow)
    took_part = columns["dst_flags"] & (ACK | RST) == ACK
    took_part |= (columns["protocol"] == TCP) & _in_state(cells, *_CONNECTED)
    from_server = CLIENT_RANKS[columns["src_port"]] < CLIENT_RANKS[columns["dst_port"]]
    opened: Mask = points_back | (undecided & took_part & from_server)
    return opened


_NEEDS = (("StartTime",), ("Proto",), ("DstAddr",), ("Sport",), ("Dport",))
ARGUS = LogLayout("an Argus binetflow file", "SrcAddr", _NEEDS, _read)
