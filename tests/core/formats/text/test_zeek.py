import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import ACK, FIN, PSH, RST, SYN, UNKNOWN, FlowBatch
from fogward_core.formats.json_messages import flows_to_json_lines
from fogward_core.formats.text.parser import LogParser
from tests.untimed import untimed
from tests.zeek_logs import HEADER_LINES, ROW, header, line, log


def parse(text):
    return LogParser().parse(text.split("\n"))


def clean(text):
    flows, damaged = parse(text)
    assert damaged == {}
    return flows


def as_dicts(text):
    return [json.loads(row) for row in flows_to_json_lines(clean(text)).splitlines()]


def without(*fields):
    return [field for field in ROW if field not in fields]


def test_a_row_becomes_an_ended_flow_with_ip_bytes():
    [flow] = as_dicts(log({}))
    del flow["id"]
    assert flow == {
        "start": 1700000000.25,
        "duration": 1.5,
        "src": "192.168.1.20",
        "dst": "203.0.113.9",
        "src_port": 40000,
        "dst_port": 443,
        "protocol": 6,
        "src_packets": 6,
        "src_bytes": 420,
        "dst_packets": 5,
        "dst_bytes": 2268,
        "phase": "end",
        "observed": 1700000001.75,
        "handshake": True,
        "refused": False,
        "tcp_flags": SYN | ACK | PSH | FIN,
        "src_mac": None,
        "sampling": None,
    }


def test_unset_counters_are_unknown_and_zero_packets_are_zero():
    flows = clean(log({"orig_pkts": "-", "duration": "-"}, {"orig_pkts": "0", "resp_pkts": "0"}))
    assert flows.src_packets.tolist() == [UNKNOWN, 0]
    assert flows.duration.tolist() == [0, 1.5]


@pytest.mark.parametrize(
    ("state", "history", "handshake", "refused", "flags"),
    [
        ("S0", "S", 0, 0, SYN),
        ("REJ", "Sr", 0, 1, SYN),
        ("S1", "Sh", 0, 0, SYN),
        ("RSTO", "ShR", 0, 0, SYN | RST),
        ("RSTR", "Shr", 0, 0, SYN),
        ("RSTOS0", "SR", 0, 0, SYN | RST),
        ("RSTO", "ShAR", 1, 0, SYN | ACK | RST),
        ("RSTR", "ShADdar", 1, 0, SYN | ACK | PSH),
        ("S2", "^hADadF", 1, 0, ACK | PSH | FIN),
        ("REJ", "SADdar", 1, 0, SYN | ACK | PSH),
        ("S0", "SAD", UNKNOWN, UNKNOWN, SYN | ACK | PSH),
        ("S1", "SAh", UNKNOWN, UNKNOWN, SYN | ACK),
        ("S0", "Sc", UNKNOWN, UNKNOWN, SYN),
        ("OTH", "DdA", UNKNOWN, UNKNOWN, ACK | PSH),
        ("OTH", "H", UNKNOWN, UNKNOWN, SYN | ACK),
        ("OTH", "C", UNKNOWN, UNKNOWN, UNKNOWN),
        ("RSTR", "Fr", UNKNOWN, UNKNOWN, FIN),
        ("SF", "-", 1, 0, UNKNOWN),
        ("REJ", "-", 0, 1, UNKNOWN),
        ("S1", "-", UNKNOWN, UNKNOWN, UNKNOWN),
    ],
)
def test_how_a_tcp_connection_opened(state, history, handshake, refused, flags):
    flows = clean(log({"conn_state": state, "history": history}))
    assert (flows.handshake[0], flows.refused[0], flows.tcp_flags[0]) == (handshake, refused, flags)


@pytest.mark.parametrize(
    ("proto", "state", "history", "sent", "answers", "handshake"),
    [
        ("udp", "SF", "Dd", "1", "1", 1),
        ("udp", "SF", "Dd", "-", "-", 1),
        ("udp", "S0", "D", "3", "0", 0),
        ("udp", "S0", "Dc", "1", "0", UNKNOWN),
        ("udp", "SHR", "^d", "0", "2", 0),  # the flip is undone
        ("udp", "OTH", "C", "0", "0", UNKNOWN),
        ("icmp", "OTH", "-", "4", "4", 1),
        ("icmp", "OTH", "-", "4", "0", 0),
        ("icmp", "OTH", "-", "-", "-", UNKNOWN),
    ],
)
def test_whether_another_protocol_was_answered(proto, state, history, sent, answers, handshake):
    cells = {"conn_state": state, "history": history, "orig_pkts": sent, "resp_pkts": answers}
    flows = clean(log({"proto": proto, **cells}))
    assert (flows.handshake[0], flows.tcp_flags[0]) == (handshake, UNKNOWN)


def test_protocol_numbers():
    ipv6 = {"id.orig_h": "fe80::1", "id.resp_h": "ff02::2"}
    rows = [{"proto": "icmp"}, {"proto": "icmp", **ipv6}, {"proto": "unknown_transport"}]
    assert clean(log(*rows)).protocol.tolist() == [1, 58, 255]
    numbered = [row | {"ip_proto": n} for row, n in zip(rows, ["1", "58", "47"], strict=True)]
    numbered += [{"ip_proto": "-"}, {"ip_proto": "65535"}]
    assert clean(log(*numbered, fields=[*ROW, "ip_proto"])).protocol.tolist() == [1, 58, 47, 6, 6]


def test_a_line_cut_inside_its_ip_proto_is_not_taken_for_icmp():
    _, damaged = parse(log({"proto": "udp", "ip_proto": "1"}, fields=[*ROW, "ip_proto"]))
    assert damaged == {HEADER_LINES: "proto and ip_proto name different protocols"}


def test_the_mac_comes_from_orig_l2_addr():
    rows = [{"orig_l2_addr": "00:17:88:0a:0b:0c"}, {"orig_l2_addr": "-"}]
    flows = clean(log(*rows, fields=[*ROW, "orig_l2_addr"]))
    assert flows.src_mac.tolist() == [0x0017880A0B0C, UNKNOWN]


@pytest.mark.parametrize("joint", ["   ", "\t"])
@pytest.mark.parametrize("label", ["Benign", "Malicious"])
@pytest.mark.parametrize("fields", [list(ROW), without("tunnel_parents")])
def test_labels_change_nothing(joint, label, fields):
    labelled = (
        header(fields)[:-1]
        + f"{joint}label{joint}detailed-label\n"
        + line(fields=fields)[:-1]
        + f"{joint}{label}{joint}C&C\n"
    )
    assert as_dicts(labelled) == as_dicts(log({}))


def test_each_header_of_a_concatenation_rules_its_own_rows():
    old_bro = log({}, fields=without("local_resp"))
    reordered = log({}, fields=list(reversed(ROW)))
    other_marks = log({}).replace("\\x09", "\\x7c").replace("\t-", "\tnil").replace("\t", "|")
    assert as_dicts(log({}) + old_bro + other_marks + reordered) == as_dicts(log({})) * 4


def test_the_rows_of_another_log_in_a_concatenation_are_not_flows():
    fields = list(ROW)[:7]
    flows, damaged = parse(log({}) + header(fields, "dns") + line(fields=fields) + log({}))
    assert len(flows) == 2
    assert list(damaged.values()) == ["a Zeek 'dns' log; flows are read from conn.log"]


def test_what_zeek_cut_writes():
    text = "\t".join(ROW) + "\n" + line({"ts": "2023-11-14T23:13:20+0100"})
    assert clean(text).start.tolist() == [1700000000]


def test_ids_tell_flows_apart_whatever_their_uids():
    rows = [{}, {"ts": "1700000000.250001"}, {"id.orig_p": "1"}, {"id.resp_h": "203.0.113.8"}]
    assert len(set(clean(log(*rows, {"uid": "Cother"})).id.tolist())) == 5
    assert len(set(clean(log(*rows, fields=without("uid"))).id.tolist())) == 4


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        ("ts", "-"),
        ("ts", "nan"),
        ("ts", "1700000000250"),
        ("ts", "11/12/2023 22:13:20"),
        ("duration", "-1"),
        ("duration", "1,5,0"),
        ("id.orig_h", "192.168.1"),
        ("id.resp_h", "192.168.1.256"),
        ("id.resp_p", "65536"),
        ("proto", "6"),
        ("orig_pkts", "-1"),
        ("orig_pkts", "1.5"),
        ("resp_ip_bytes", "9" * 5000),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_cell_costs_its_own_line_and_is_named(field, cell):
    flows, damaged = parse(log({"id.orig_p": "1"}, {field: cell}, {"id.orig_p": "3"}))
    assert flows.src_port.tolist() == [1, 3]
    assert list(damaged) == [HEADER_LINES + 1]
    assert damaged[HEADER_LINES + 1].startswith(f"{field} is {cell[:40]!r}, ")


def test_a_short_line_and_a_long_one_do_not_make_up_for_each_other():
    flows, damaged = parse(header() + line(fields=without("service")) + line({"service": "a\tb"}))
    assert len(flows) == 0
    assert [reason.split()[-1] for reason in damaged.values()] == ["20", "22"]


def test_a_header_without_addresses_is_refused_with_what_it_lacks():
    _, damaged = parse(log({}, fields=without("id.resp_h")))
    assert list(damaged.values()) == ["it lacks id.resp_h, which a Zeek conn.log has"]


@untimed
@given(
    src=st.ip_addresses(),
    port=st.integers(0, 65535),
    microseconds=st.integers(0, 4 * 10**15),
    size=st.integers(0, 2**53),
    fields=st.permutations(list(ROW)),
)
def test_values_are_read_in_any_column_order(src, port, microseconds, size, fields):
    ts = f"{microseconds // 10**6}.{microseconds % 10**6:06}"
    cells = {"ts": ts, "id.orig_h": str(src), "id.resp_p": str(port), "resp_ip_bytes": str(size)}
    flows = clean(log(cells, fields=fields))
    assert flows.src.tolist() == [pack_address(str(src))]
    assert (flows.start[0], flows.dst_port[0], flows.dst_bytes[0]) == (float(ts), port, size)


CELLS = st.one_of(
    st.text(st.characters(codec="utf-8", exclude_characters="\n#")),
    st.floats().map(str),
    st.integers().map(str),
    st.datetimes().map(lambda moment: f"{moment.isoformat()}+01:00"),
)


@untimed
@given(st.lists(st.dictionaries(st.sampled_from(list(ROW)), CELLS, max_size=2)), st.integers(0, 20))
def test_every_row_is_a_valid_flow_or_damaged_wherever_the_log_is_cut(rows, cut):
    lines = log(*rows).split("\n")
    flows, damaged = LogParser().parse(lines)
    flows.check()
    assert len(flows) + len(damaged) == len(rows)
    parser = LogParser()
    halves = [parser.parse(lines[:cut]).flows, parser.parse(lines[cut:]).flows]
    assert flows_to_json_lines(FlowBatch.concat(halves)) == flows_to_json_lines(flows)
