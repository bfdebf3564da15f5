"""What the fields of Zeek's conn.log mean.

In a `history`, capitals are the originator's packets and small letters the responder's: S is a SYN,
H a SYN-ACK, A a bare ACK, D data, F a FIN, R a reset and C a packet with a bad checksum. A ^ says
that Zeek has flipped the ends.
"""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.text.cells import Columns, Conversions, LogLayout, TextCells, hashed_ids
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

# Zeek does not log PSH, but senders set it on the last segment of whatever they write.
_FLAGS = {"S": SYN, "H": SYN | ACK, "A": ACK, "D": PSH | ACK, "F": FIN, "R": RST}
_FLAGS |= {"I": FIN | RST, "Q": SYN}

# S1, RSTO and RSTR are missing because a half-open scan ends in them too.
_HANDSHAKE_BY_STATE = {"SF": 1, "S2": 1, "S3": 1, "S0": 0, "REJ": 0, "RSTOS0": 0, "SH": 0}
_NO_IP_PROTO = "65535"  # Zeek's own mark for a protocol that it does not know
# dns.log and others also have a time, two ends and a protocol, but none of these.
ONLY_IN_CONN_LOGS = ("conn_state", "history", "orig_pkts", "orig_ip_bytes")


def _handshake_of(
    protocol: int, state: str, history: str, src_sent: int, dst_sent: int
) -> tuple[int, int, int]:
    """`handshake`, `refused` and `tcp_flags`, as far as `conn_state` and `history` prove them.

    Unset texts are empty. `src_sent` and `dst_sent` are 1 for any packets, 0 or UNKNOWN.
    """
    if protocol != TCP:
        answered = _answered(state, history, src_sent, dst_sent)
        # A port-unreachable is logged as a flow of its own, so silence may hide a refusal.
        return answered, 0 if answered == 1 else UNKNOWN, UNKNOWN
    handshake = _tcp_handshake(history) if history else _HANDSHAKE_BY_STATE.get(state, UNKNOWN)
    reset = state == "REJ" or ("r" in history and "h" not in history)
    refused = UNKNOWN if handshake == UNKNOWN else int(reset and not handshake)
    if set(history) == {"A", "r"}:
        refused = 1  # an ACK scan
    return handshake, refused, _tcp_flags(history)


def _tcp_handshake(history: str) -> int:
    if "h" in history and _any_of("AD", history.partition("h")[2]):
        return 1
    if "S" not in history:
        return UNKNOWN  # the opening was over before Zeek looked
    if _any_of("AD", history):
        # The originator went on though Zeek saw no SYN-ACK. Only the other side's data settles it.
        return 1 if "d" in history else UNKNOWN
    # Zeek does not look inside a packet with a bad checksum, which may have been the missing step.
    return UNKNOWN if _any_of("Cc", history) else 0


def _answered(state: str, history: str, src_sent: int, dst_sent: int) -> int:
    if state == "SF" or src_sent == dst_sent == 1:
        return 1
    unanswered = state == "S0" or (src_sent, dst_sent) == (1, 0)
    return 0 if unanswered and "c" not in history else UNKNOWN


def _tcp_flags(history: str) -> int:
    flags = 0
    for letter in history:
        flags |= _FLAGS.get(letter, 0)
    unread = not history or "C" in history
    return UNKNOWN if unread and not flags else flags


def _any_of(letters: str, history: str) -> bool:
    return not set(letters).isdisjoint(history)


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


def _read(cells: TextCells) -> Columns:
    # In JSON, no header keeps the records of Zeek's other logs out.
    foreign = np.ones(len(cells), np.bool_)
    for field in ONLY_IN_CONN_LOGS:
        if foreign.any():
            texts, places = cells.distinct(field)
            foreign &= np.array([not text for text in texts])[places]
    cells.refuse(foreign, "not a record of conn.log")
    columns = cells.columns(_CONVERSIONS)
    columns["protocol"] = _protocols(cells, columns)
    # A uid alone will not do: it can be cut out, and runs of Zeek with one seed repeat theirs.
    columns["id"] = hashed_ids(columns, cells.column("uid"))
    return _unflipped(cells, columns | _handshake_columns(cells, columns))


def _unflipped(cells: TextCells, columns: Columns) -> Columns:
    """Gives back to its sender what Zeek took for a reply only because of its source port.

    Zeek would hide a scan or a flood from port 53 or 80. ReplyMatcher tells them from replies.
    """
    if not cells.has("history") or not (flipped := cells.where("history", _is_guess)).any():
        return columns
    tcp, reset = columns["protocol"] == TCP, columns["src_packets"] > 0
    datagrams = cells.where("history", lambda history: "d" in history)
    flipped &= tcp != datagrams
    own = {
        "src_mac": cells.convert("resp_l2_addr", parse_mac, UNKNOWN, np.int64),
        "handshake": np.where(tcp, UNKNOWN, 0),
        "refused": np.where(tcp & reset, 1, UNKNOWN),
        "tcp_flags": np.where(tcp, ACK, UNKNOWN),
    }
    for part in ("", "_port", "_packets", "_bytes"):
        own[f"src{part}"], own[f"dst{part}"] = columns[f"dst{part}"], columns[f"src{part}"]
    return columns | {name: np.where(flipped, own[name], columns[name]) for name in own}


def _is_guess(history: str) -> bool:
    """Whether Zeek flipped the ends of a lone datagram or ACK, which at most got a reset."""
    return history in ("^d", "^a", "^aR")


def _protocols(cells: TextCells, columns: Columns) -> Array:
    named = columns["protocol"]
    numbered = cells.convert("ip_proto", _ip_proto, UNKNOWN, np.int16)
    given, icmp = numbered != UNKNOWN, named == ICMP
    agree = (numbered == named) | (named == UNNAMED_PROTOCOL) | (icmp & (numbered == ICMPV6))
    cells.refuse(given & ~agree, "proto and ip_proto name different protocols")
    # Zeek says icmp for both versions.
    named = np.where(icmp & ~is_ipv4(columns["src"]), ICMPV6, named)
    return np.where(given, numbered, named)


def _handshake_columns(cells: TextCells, columns: Columns) -> Columns:
    states, histories = cells.distinct("conn_state"), cells.distinct("history")
    sent = np.sign(columns["src_packets"]), np.sign(columns["dst_packets"])
    parts = columns["protocol"], states.places, histories.places, *sent
    sizes = 256, len(states.texts), len(histories.texts), 3, 3
    cases = np.ravel_multi_index(parts, sizes, mode="wrap")  # one number for each combination
    _, firsts, rows = np.unique(cases, return_index=True, return_inverse=True)
    handshakes = [
        _handshake_of(
            protocol, cells.text(states.texts[state]), cells.text(histories.texts[history]), *signs
        )
        for protocol, state, history, *signs in np.column_stack(parts)[firsts].tolist()
    ]
    handshake, refused, tcp_flags = np.array(handshakes)[rows].T
    return {"handshake": handshake, "refused": refused, "tcp_flags": tcp_flags}


_REQUIRED = [(field,) for field, (*_, unset) in _CONVERSIONS.items() if unset is None]
ZEEK = LogLayout("a Zeek conn.log", "id.orig_h", (*_REQUIRED, ONLY_IN_CONN_LOGS), _read)
