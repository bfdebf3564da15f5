"""What nfdump's CSV and JSON mean. Their rows are one-way records, unless -b or -B joined them."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, distinct
from fogward_core.base.addresses import ADDRESS, is_ipv4, words
from fogward_core.base.flows import (
    ACK,
    FIN,
    ICMPV6,
    LIMITS,
    MAX_TIME,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    UNKNOWN,
)
from fogward_core.errors import InputError
from fogward_core.formats.netflow.events import UNNAMED_EVENT, is_about_no_flow
from fogward_core.formats.netflow.fields import GatewayMemory, records_of
from fogward_core.formats.netflow.table import FieldTable
from fogward_core.formats.pairing.icmp import is_icmp
from fogward_core.formats.pairing.records import ONE_WAY, RecordBatch
from fogward_core.formats.ports import CLIENT_RANKS
from fogward_core.formats.text.cells import Columns, RecordLayout, TextCells
from fogward_core.formats.text.numbers import WholeNumber
from fogward_core.formats.text.spellings import (
    UNNAMED_PROTOCOL,
    parse_address,
    parse_byte,
    parse_count,
    parse_mac,
    parse_port,
    parse_protocol,
)
from fogward_core.formats.text.times import DAY, parse_seconds, parse_time

# Each field in the CSV up to release 1.7.4, in the later CSV, and in JSON. An address has one key
# of JSON for each family.
_FIELDS = {
    "start": ("ts", "firstSeen", "first", "t_first"),
    "end": ("te", "lastSeen", "last", "t_last"),
    "duration": ("td", "duration"),
    "event": ("eventTime", "t_event"),
    "received": ("tr", "received", "t_received"),
    "src": ("sa", "srcAddr", "src4_addr", "src6_addr"),
    "dst": ("da", "dstAddr", "dst4_addr", "dst6_addr"),
    "src_port": ("sp", "srcPort"),
    "dst_port": ("dp", "dstPort"),
    "nat_src": ("srcXIP", "src4_xlt_ip", "src6_xlt_ip"),
    "nat_dst": ("dstXIP", "dst4_xlt_ip", "dst6_xlt_ip"),
    "nat_dst_port": ("dstXPort", "dst_xlt_port"),
    "protocol": ("pr", "proto"),
    "flags": ("flg", "flags", "tcp_flags"),
    "packets": ("ipkt", "packets", "in_packets"),
    "size": ("ibyt", "bytes", "in_bytes"),
    "packets_back": ("opkt", "out_packets"),
    "size_back": ("obyt", "out_bytes"),
    "direction": ("dir", "direction"),
    "mac": ("ismc", "in_src_mac"),
    "event_id": ("event_id", "event"),
    "exporter": ("ra", "routerIP", "ip4_router", "ip6_router"),
}
_COUNTERS = "packets", "size", "packets_back", "size_back"
_AS_EXPORTED = "icmp_type_code", "mac", "nat_dst_port", "asa_event", "nat_event"
_PROTOCOLS = {"icmp6": ICMPV6, "ipip": 4, "rte6": 43, "frag6": 44, "nohe6": 59, "udp-l": 136}
_PROTOCOL_NAME = re.compile(r"[A-Za-z][\w+/ -]{1,4}|AX\.25|3PC|0hop")
_FLAGS = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK, "U": 32, "E": 64, "C": 128}
_EVENTS = {"CREATE": 1, "DELETE": 2, "DENIED": 3, "UPDATE": 5}
_TYPE_AND_CODE = re.compile(r"(\d{1,3})[.,](\d{1,3})")
_NEGATIVE_SECONDS = re.compile(r"184467\d{11}\b|-\d")  # just under 2**64 milliseconds
_NO_TIME = re.compile(r"<unknown>|0+-00-00|1969-12-31")
_ISO_SECONDS = len("2024-12-31T23:59:59.")
_MILLISECONDS = re.compile(r"\d{13}")
_NO_ADDRESS = bytes(16)
_MIN_RATE = 8
_MIN_DISTINCT_SIZES = 8  # so that a flood of equal flows proves nothing about its exporter
_MAX_RESET_SIZE, _IPV6_EXTRA = 40, 20

_OLD_HEADER = "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt,in,out,sas,das,smk,dmk,dtos"
_OLD_HEADER += ",dir,nh,nhb,svln,dvln,ismc,odmc,idmc,osmc,mpls1,mpls2,mpls3,mpls4,mpls5,mpls6,mpls7"
_OLD_HEADER += ",mpls8,mpls9,mpls10,cl,sl,al,ra,eng,exid,tr"
_OLD_ROW = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.\d]*,){2}([^,]*,){45}[^,]*")
_SUMMARY_HEADER = re.compile(r"flows\W+bytes\W+packets\W+avg_bps", re.IGNORECASE)
_REMARK = re.compile(
    r"(Summary|No match(ing|ed) flows|Time window|Total (flows|records) processed|Sys)(\W*$|: )",
    re.IGNORECASE,
)
_MAGIC = (b"\x0c\xa5", b"\xa5\x0c")
_TEXT_TABLE = re.compile(rb"(Date (first seen|flow start)|Event time)  ")
_NO_MATCH = re.compile(rb"(\[\s*)?No match(ing|ed) flows")
CONVERSION = "TZ=UTC nfdump -R PATH -o json > flows.json"


def why_unreadable(head: bytes) -> str | None:
    """What is wrong with a file that begins so, if it is nfdump's but neither CSV nor JSON."""
    if head[:2] in _MAGIC:
        return f"it is in nfdump's own format; convert it with `{CONVERSION}`"
    if _TEXT_TABLE.match(head):
        return f"it is nfdump's text table, which rounds its numbers; use `{CONVERSION}`"
    return "nfdump found no matching flows" if _NO_MATCH.match(head) else None


def header_left_out(line: str) -> list[str] | None:
    """The header of a row of the older CSV, which `nfdump -q` does not print."""
    return _OLD_HEADER.split(",") if _OLD_ROW.fullmatch(line) else None


def is_remark(text: str) -> bool:
    return _REMARK.match(text) is not None


def is_summary_header(text: str) -> bool:
    """Whether the next line holds the totals of all rows."""
    return _SUMMARY_HEADER.match(text) is not None


def _protocol(text: str) -> int:
    try:
        return _PROTOCOLS.get(text.lower()) or parse_protocol(text)
    except InputError:
        if _PROTOCOL_NAME.fullmatch(text):  # nfdump has five letters for each of the rare ones
            return UNNAMED_PROTOCOL
        raise


def _event(text: str) -> int:
    return parse_byte(text) if text.isdecimal() else _EVENTS.get(text.upper(), 0)


def _flags(text: str) -> int:
    if re.fullmatch("0x[0-9a-f]{1,3}", text, re.IGNORECASE):  # release 1.6, if ECN's are among them
        return int(text, 16)
    if text.isdecimal():
        return parse_byte(text)
    if not (letters := set(text.upper()) - {"."}) <= _FLAGS.keys():
        raise InputError("not TCP flags such as ...AP.SF")
    return sum(_FLAGS[letter] for letter in letters)


class _DestinationPort(WholeNumber):
    """For ICMP it is 256 times the type plus the code, which the later CSV writes as 8.0."""

    def __call__(self, text: str, group_marks: str = ",") -> int:
        if (icmp := _TYPE_AND_CODE.fullmatch(text)) and len(icmp[2]) < 3 and int(icmp[2]):
            return parse_byte(icmp[1]) << 8 | parse_byte(icmp[2])
        return super().__call__(text, group_marks)


_dst_port = _DestinationPort(65535)


def _field(cells: TextCells, name: str) -> str:
    return next(filter(cells.has, _FIELDS[name]), _FIELDS[name][0])


def _read(cells: TextCells, memory: GatewayMemory) -> RecordBatch:
    """Gives the cells back their places in a NetFlow record, where vendors' ways are known."""
    rows = cells.sound(_times(cells) | _ends(cells) | _counts(cells))
    exporters = np.bitwise_xor(*words(rows["exporter"]).T)
    _move_out_counters(rows, exporters, memory)
    rates = _undo_sampling(rows, exporters, memory)
    is_asa = _is_from_asa(rows, exporters, memory)
    fields = _elements(rows, is_asa)
    table = FieldTable.of_columns(fields, exporter=exporters, exported=rows["received"])
    records = records_of(table, ~is_about_no_flow(table), rates, memory)
    # The later CSV has no columns for the replies that an ASA counts.
    drops_replies = cells.has("firstSeen") and not cells.has(_field(cells, "size_back"))
    lacks_replies = ((rows["sampled"] > 0) & (rates == UNKNOWN)) | (is_asa & drops_replies)
    records.traits[np.isin(records.exporter, exporters[lacks_replies])] |= ONE_WAY
    in_order = np.argsort(records.end, kind="stable")  # -b prints in the order of a hash
    return replace(records, observed=records.end)[in_order]


def _move_out_counters(rows: Columns, exporters: Array, memory: GatewayMemory) -> None:
    """Moves the "out" counters to the request where they count a row's own packets, not replies.

    Some exporters' egress records have only "out" counters, and some exporters repeat the "in"
    counters there. Both are decided from all of an exporter's rows, as one row cannot show it:
    -B turns a lone reply round, and a ping's reply is as long as the ping.
    """
    size_in, size_out, is_egress = rows["size"], rows["size_back"], rows["is_egress"]
    only_out = is_egress & ~np.isin(exporters, exporters[is_egress & (size_in > 0)])
    are_equal = size_in == size_out
    repeats = ~np.isin(exporters, exporters[~are_equal])
    for exporter in distinct(exporters[repeats]).tolist():
        own = exporters == exporter
        repeats[own] = len(distinct(size_in[own])) >= _MIN_DISTINCT_SIZES
    same_way = only_out | (memory.repeats_counters.note(exporters, repeats) & are_equal)
    for name in ("packets", "size"):
        forth, back = rows[name], rows[f"{name}_back"]
        forth[same_way], back[same_way] = np.maximum(forth, back)[same_way], UNKNOWN


def _undo_sampling(rows: Columns, exporters: Array, memory: GatewayMemory) -> Ints:
    """Divides the counters by their sampling rate and returns it, or UNKNOWN.

    nfdump multiplies by the rate and does not print it, but it is then a factor of every counter.
    """
    rates = np.full(len(exporters), UNKNOWN)
    factors = np.gcd.reduce([rows[name].clip(0) for name in _COUNTERS])
    for exporter in distinct(exporters).tolist():
        own = exporters == exporter
        factor = int(np.gcd.reduce(factors[own]))
        if factor >= _MIN_RATE and len(distinct(rows["size"][own])) >= _MIN_DISTINCT_SIZES:
            memory.rates[exporter] = min(factor, int(LIMITS["sampling"][1]))
        if (rate := memory.rates.get(exporter)) and factor % rate == 0:
            rates[own] = rate
    for name in _COUNTERS:
        rows[name] = rows[name] // rates.clip(1)
    return rates


def _is_from_asa(rows: Columns, exporters: Array, memory: GatewayMemory) -> Mask:
    """An ASA sends no flags and no time for the end, and counts nothing when a connection begins.

    Some layouts print zero for the end, and others a duration of zero.
    """
    is_blank = np.maximum.reduce([rows[name] for name in _COUNTERS]) == 0
    sends_events = memory.sends_events.note(exporters, is_blank | (rows["event_id"] > 0))
    is_other = np.isin(exporters, exporters[(rows["end"] > rows["start"]) | (rows["flags"] > 0)])
    is_asa: Mask = (rows["start"] > 0) & ((rows["end"] == 0) | (sends_events & ~is_other))
    return is_asa


def _elements(rows: Columns, is_asa: Mask) -> dict[str, tuple[Array, Mask]]:
    """Each field of an export, and the rows that have it. nfdump prints zeros for the others."""
    everywhere = np.ones(len(rows["start"]), np.bool_)
    fields: dict[str, tuple[Array, Any]] = {
        name: (rows[name], everywhere) for name in ("src_port", "dst_port", "protocol")
    }
    fields |= {f"{end}6": (rows[end], everywhere) for end in ("src", "dst")}
    for name in ("nat_src", "nat_dst"):
        fields[f"{name}6"] = rows[name], words(rows[name]).any(axis=1)
    forth = {
        name: rows[name] for name in ("src", "src_port", "dst_port", "packets", "size", "flags")
    }
    back = {"packets": rows["packets_back"], "size": rows["size_back"]}
    has_forth, has_back = (np.maximum(way["packets"], way["size"]) > 0 for way in (forth, back))
    flags, reverse_flags = _flags_of_sides(forth, back, has_forth & has_back)
    filled = {name: rows[name] for name in _AS_EXPORTED}
    filled |= {f"{name}_ms": (rows[name] * 1000).round() for name in ("start", "end", "event")}
    filled["end_ms"][is_asa] = 0
    event = np.where(is_asa & (rows["event_id"] == 0), UNNAMED_EVENT, rows["event_id"])
    filled |= {"firewall_event": event, "flags": flags, "reverse_flags": reverse_flags}
    fields |= {name: (values, values > 0) for name, values in filled.items()}
    # An ASA counts by initiator and responder, but an old one lists each ICMP message by itself.
    by_role = is_asa & ~(is_icmp(rows["protocol"]) & (rows["packets"] <= 0) & ~has_back)
    kinds = (forth, has_forth, "delta", "initiator"), (back, has_back, "reverse_delta", "responder")
    for way, counted, usual, of_asa in kinds:
        for unit, values in (("packets", way["packets"]), ("bytes", way["size"])):
            fields[f"{usual}_{unit}"] = values, counted & ~by_role & (values >= 0)
            fields[f"{of_asa}_{unit}"] = values, (has_forth | has_back) & by_role & (values >= 0)
    return fields


def _times(cells: TextCells) -> Columns:
    """Each is zero where the exporter sent none."""
    field = partial(_field, cells)
    stated = np.array([_moments(cells, field(name)) for name in ("start", "end", "event")])
    # A zero is printed in local time too, and then lies some hours into 1970.
    start, end, event = np.where((stated < DAY) & (stated.max(0) > 2 * DAY), 0, stated)
    lacks_end = (end == 0) & cells.has(field("end"))
    if cells.has(field("duration")):  # which is finer than the older CSV's whole seconds
        length = cells.convert(field("duration"), parse_seconds, 0, float)
        # nfdump has subtracted the start from zero, or from an end that lies before it.
        cells.forgive(field("duration"), _NEGATIVE_SECONDS)
        end = np.where(lacks_end, 0, start + length)
    elif not cells.has(field("end")):
        end = start
    cells.refuse(end > MAX_TIME, "it ends too far ahead")
    times = {"start": start, "end": end, "event": event, "received": start}
    if not start.all():
        times["received"] = _moments(cells, field("received"))
        is_timed = [cells.where(field(name), bool) for name in ("start", "event")]
        cells.refuse(~np.logical_or(*is_timed), f"{field('start')} is missing")
    return times


def _moments(cells: TextCells, field: str) -> Array:
    if not cells.has(field):
        return np.zeros(len(cells))
    is_csv_fast = cells.has("af") and cells.has("cnt")
    if is_csv_fast or _MILLISECONDS.fullmatch(max(cells.column(field), key=len)):
        return cells.convert(field, parse_count, 0, np.int64) / 1000
    seconds = cells.convert(field, parse_time, 0, float)
    cells.forgive(field, _NO_TIME)
    if field.startswith("t_"):  # these write 5 milliseconds as .5
        digits = np.fromiter(map(len, cells.column(field)), int) - _ISO_SECONDS
        seconds = seconds // 1 + (seconds % 1 * 10.0 ** digits.clip(1, 3)).round() / 1000
    return seconds


def _ends(cells: TextCells) -> Columns:
    field = partial(_field, cells)
    names = "src", "dst", "nat_src", "nat_dst", "exporter"
    columns = {name: _addresses(cells, name) for name in names}
    for name in ("src", "dst"):
        if (is_zero := ~words(columns[name]).any(axis=1)).any():
            is_set = np.logical_or.reduce([cells.where(each, bool) for each in _FIELDS[name]])
            cells.refuse(is_zero & ~is_set, f"{field(name)} is missing")
    protocol = cells.convert(field("protocol"), _protocol, None, np.uint8)
    for name, parse in (
        ("src_port", parse_port),
        ("dst_port", _dst_port),
        ("nat_dst_port", parse_port),
    ):
        columns[name] = cells.convert(field(name), parse, 0, np.uint16)
    for name in ("src_port", "dst_port"):
        if (is_zero := ((protocol == TCP) | (protocol == UDP)) & (columns[name] == 0)).any():
            cells.refuse(is_zero & ~cells.where(field(name), bool), f"{field(name)} is missing")
    ports = columns["src_port"], columns["dst_port"]
    both = np.where(ports[1] > 0, ports[1], ports[0])
    cells.refuse((protocol == 0) & (both == 0), "it has no protocol or port; run nfdump without -A")
    both = np.where(both < 256, both << 8, both)  # 8.0 has been read as 8, and type 0 has no codes
    are_apart = (ports[0] > 0) & (np.maximum(*ports) < 256)  # as sfcapd has the type and the code
    both = np.where(are_apart, ports[0] << 8 | ports[1], both)
    both |= cells.convert("icmp_type", parse_byte, 0, np.uint16) << 8
    both |= cells.convert("icmp_code", parse_byte, 0, np.uint16)
    return columns | {"protocol": protocol, "icmp_type_code": both}


def _counts(cells: TextCells) -> Columns:
    field = partial(_field, cells)
    columns = {
        name: cells.convert(field(name), parse_count, UNKNOWN, np.int64) for name in _COUNTERS
    }
    columns["event_id"] = cells.convert(field("event_id"), _event, 0, np.uint8)
    columns["nat_event"] = cells.convert("nat_event_id", parse_byte, 0, np.uint8)
    columns["is_egress"] = cells.where(field("direction"), {"1", "E"}.__contains__)
    columns["sampled"] = cells.convert("sampled", parse_byte, 0, np.uint8)
    columns["asa_event"] = cells.convert("xevent_id", parse_port, 0, np.uint16)
    flags = cells.convert(field("flags"), _flags, 0, np.int16)
    return columns | {"flags": flags, "mac": cells.convert(field("mac"), parse_mac, 0, np.int64)}


def _addresses(cells: TextCells, name: str) -> Array:
    """All zeros where no field has one."""
    found = np.zeros((len(cells), 2), np.uint64)
    for field in filter(cells.has, _FIELDS[name]):
        given = words(cells.convert(field, parse_address, _NO_ADDRESS, ADDRESS))
        found = np.where(found.any(axis=1, keepdims=True), found, given)
    return found.view(ADDRESS).ravel()


def _flags_of_sides(forth: Columns, back: Columns, two_way: Mask) -> tuple[Array, Array]:
    """A two-way row has the flags of one side: its source's, unless -B has turned it round.

    Those of a working connection do for both sides. Those of a failed one imply the other side's.
    """
    given = forth["flags"]
    flags = given & (FIN | SYN | RST | PSH | ACK)
    of_opener = (flags == SYN) | (flags == SYN | RST)
    of_both = (flags == SYN | RST | ACK) & (forth["packets"] == back["packets"])
    reset = (flags == RST | ACK) | (flags == RST) | of_both
    failed = two_way & (of_opener | reset | (flags == SYN | ACK))
    ranks = CLIENT_RANKS[forth["src_port"]], CLIENT_RANKS[forth["dst_port"]]
    src_opened = np.where(ranks[0] == ranks[1], of_opener | of_both, ranks[0] > ranks[1])
    size, packets = (np.where(src_opened, back[name], forth[name]) for name in ("size", "packets"))
    bare = size <= packets * (_MAX_RESET_SIZE + _IPV6_EXTRA * ~is_ipv4(forth["src"]))
    # One packet after the SYN-ACK is a half-open scan's reset. More show that the opener went on.
    more = np.where(reset, 0, forth["packets"] + back["packets"] - 2 * packets)
    opener = np.select([of_opener, more == 1, more > 1], [given, SYN | RST, SYN | ACK], SYN)
    answer = np.where(reset | ((flags == SYN) & bare), RST | ACK, SYN | ACK)
    return (
        np.where(failed, np.where(src_opened, opener, answer), given),
        np.where(failed, np.where(src_opened, answer, opener), given),
    )


_NEEDS = (
    _FIELDS["start"] + _FIELDS["event"],
    *(_FIELDS[n] for n in ("src", "dst", "protocol")),
)
NFDUMP_LAYOUTS = tuple(
    RecordLayout("nfdump's output", mark, _NEEDS, _read)
    for mark in ("firstSeen", "sa", "export_sysid", "src4_addr", "src6_addr")
)
