import json
import shutil
import subprocess

import pytest

from fogward_core.errors import InputError
from fogward_core.formats.pairing.records import TOTALS
from fogward_core.formats.text.parser import LogParser
from tests.flow_texts import json_lines, read_text

DEVICE, SERVER = "192.168.1.20", "203.0.113.9"
SHOWN = [
    "src",
    "dst",
    "src_port",
    "dst_port",
    "protocol",
    "src_packets",
    "src_bytes",
    "dst_packets",
    "dst_bytes",
]
WEB = (DEVICE, SERVER, 40000, 443, 6, 4, 260, 3, 1020)
PING = (DEVICE, SERVER, 8, 0, 1, 1, 32, 1, 32)
SUMMARY = "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n4,1344,9,0,0,149\n"
OLDER = f"""ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt
2023-11-14 22:13:20,2023-11-14 22:13:21,1.500,{SERVER},{DEVICE},443,40000,TCP,.AP.SF,0,0,3,1020,0,0
2023-11-14 22:13:20,2023-11-14 22:13:21,1.500,{DEVICE},{SERVER},40000,443,TCP,0xdb,0,0,4,260,0,0
2023-11-14 22:13:20,2023-11-14 22:13:20,0.000,{DEVICE},{SERVER},0,2048,ICMP,......,0,0,1,32,0,0
2023-11-14 22:13:20,2023-11-14 22:13:20,0.000,{SERVER},{DEVICE},0,0,ICMP,......,0,0,1,32,0,0
{SUMMARY}"""
NEWER = f"""firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows
2023-11-14 22:13:20.000,1.500,6,{DEVICE},40000,{SERVER},443,4,260,1
2023-11-14 22:13:20.010,1.490,6,{SERVER},443,{DEVICE},40000,3,1020,1
2023-11-14 22:13:20.000,0.000,1,{DEVICE},0,{SERVER},8.0,1,32,1
2023-11-14 22:13:20.010,0.000,1,{SERVER},0,{DEVICE},0.0,1,32,1
"""
FAST = f"""cnt,af,firstSeen,lastSeen,proto,srcAddr,srcPort,dstAddr,dstPort,flags,packets,bytes
1,2,1700000000000,1700000001500,6,{DEVICE},40000,{SERVER},443,...AP.SF,4,260
2,2,1700000000010,1700000001500,6,{SERVER},443,{DEVICE},40000,...AP.SF,3,1020
3,2,1700000000000,1700000000000,1,{DEVICE},0,{SERVER},2048,........,1,32
4,2,1700000000010,1700000000010,1,{SERVER},0,{DEVICE},0,........,1,32
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        flows, skips = read_text(tmp_path / "flows", text)
        assert skips == []
        return sorted(flows, key=lambda flow: (-flow["src_port"], flow["src"], flow["dst"]))

    return read


def shown(flows):
    return [tuple(flow[name] for name in SHOWN) for flow in flows]


def record(src=DEVICE, dst=SERVER, ports=(40000, 443), counts=(4, 260), prefix="", **more):
    family = 6 if ":" in src else 4
    return {
        **{"type": "FLOW", "sampled": 0, "export_sysid": 1, "proto": 6, "tcp_flags": "...AP.SF"},
        **{f"{prefix}first": "2023-11-14T22:13:20.000", f"{prefix}last": "2023-11-14T22:13:21.500"},
        **dict(
            zip(("src_port", "dst_port", "in_packets", "in_bytes"), ports + counts, strict=True)
        ),
        **{f"src{family}_addr": src, f"dst{family}_addr": dst, **more},
    }


@pytest.mark.parametrize("text", [OLDER, NEWER, NEWER + SUMMARY, FAST, OLDER.replace(",", ";")])
def test_each_layout_of_csv(read, text):
    flows = read(text)
    assert shown(flows) == [WEB, PING]
    assert (flows[0]["start"], flows[0]["duration"]) == (1700000000, 1.5)


@pytest.mark.parametrize("write", [json_lines, lambda records: json.dumps(records, indent="\t")])
@pytest.mark.parametrize("prefix", ["", "t_"])
def test_json_with_both_families_of_addresses(read, write, prefix):
    records = [
        record(prefix=prefix),
        record("fd00::1", "fd00::2", (50000, 443), prefix=prefix),
        record(SERVER, DEVICE, (443, 40000), (3, 1020), prefix),
    ]
    six, four = shown(read(write(records)))
    assert (six[:2], four) == (("fd00::1", "fd00::2"), WEB)


def test_a_reply_finds_its_device_behind_nat(read):
    reply = record(SERVER, "198.51.100.1", (443, 61000), (3, 1020))
    reply |= {"dst4_xlt_ip": DEVICE, "dst_xlt_port": "40000"}
    assert shown(read(json_lines([record(src4_xlt_ip="198.51.100.1"), reply]))) == [WEB]


def test_a_reply_finds_its_device_in_a_table_with_the_ends_after_nat(read):
    table = f"""firstSeen,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,srcXIP,dstXIP,dstXPort
2023-11-14 22:13:20.000,6,{DEVICE},40000,{SERVER},443,4,260,198.51.100.1,0.0.0.0,0
2023-11-14 22:13:20.010,6,{SERVER},443,198.51.100.1,61000,3,1020,0.0.0.0,{DEVICE},40000
"""
    assert shown(read(table)) == [WEB]


def test_an_egress_record_that_has_only_out_bytes_counts_its_own_packets(read):
    request = record(counts=(0, 0), direction=1, out_packets=4, out_bytes=260)
    reply = record(SERVER, DEVICE, (443, 40000), (3, 1020), direction=0)
    assert shown(read(json_lines([request, reply]))) == [WEB]


def test_a_lone_reply_that_nfdump_has_turned_round_stays_a_reply(read):
    joined = record(direction=1, out_packets=3, out_bytes=1020)
    turned = joined | {"src_port": 39000, "in_packets": 0, "in_bytes": 0}
    flows = read(json_lines([joined, turned]))
    assert [flow["dst_bytes"] for flow in flows] == [1020, 1020]


@pytest.mark.parametrize(("sizes", "replies"), [(range(61, 69), 0), ([76] * 8, 1)])
def test_out_bytes_that_repeat_in_bytes_of_every_size_are_no_replies(read, sizes, replies):
    records = [
        record(ports=(40000 + place, 123), counts=(1, size), out_packets=1, out_bytes=size)
        | {"proto": 17}
        for place, size in enumerate(sizes)
    ]
    flows = read(json_lines(records))
    assert [(flow["src_packets"], flow["dst_packets"]) for flow in flows] == [(1, replies)] * 8


def test_a_firewalls_teardown_is_known_to_repeat_its_updates():
    event = record(last="1970-01-01T00:00:00.000", tcp_flags="........", in_packets=0)
    events = [
        event | {"event_id": kind, "in_bytes": size, "t_event": f"2023-11-14T22:13:2{second}.000"}
        for second, (kind, size) in enumerate([("1", 0), ("5", 100), ("2", 260)])
    ]
    parser = LogParser()
    parser.parse(json_lines(events).splitlines())
    [records] = parser.take_records()
    assert (records.traits & TOTALS).tolist() == [0, TOTALS, TOTALS]
    assert records.size.tolist() == [-1, 100, 260]
    assert (records.end - records.start).tolist() == [0, 1, 2]


@pytest.mark.parametrize("minutes", [(13, 13, 14, 15, 13), (13,) * 5])
@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("ts,te,td", "{0},1970-01-01 00:00:00,18446742373709552.000"),
        ("ts,te,td", "{0},1970-01-01 01:00:00,18446742373709552.000"),
        ("ts,te,td", "{0},1969-12-31 19:00:00,18446742373709552.000"),
        ("ts,te,td", "{0},{0},0.000"),
        ("firstSeen,lastSeen", "{0}.000,0000-00-00 00:00:00.000"),
    ],
    ids=["1.7.1", "east", "west", "1.6", "1.7.5"],
)
def test_an_asas_events_count_once_in_a_table_that_does_not_name_them(read, header, times, minutes):
    counters = "0,0,0,0", "2,100,1,0", "2,100,1,0", "2,100,6,9000", "6,300,8,9000"
    rows = [
        times.format(f"2023-11-14 22:{minute}:20") + f",TCP,{DEVICE},{SERVER},40000,443,{counts}"
        for minute, counts in zip(minutes, counters, strict=True)
    ]
    flows = read("\n".join([f"{header},pr,sa,da,sp,dp,ipkt,ibyt,opkt,obyt", *rows]))
    assert shown(flows) == [(*WEB[:5], 6, 540, 8, 9320)]


def test_an_asas_replies_are_unknown_where_the_table_has_no_column_for_them(read):
    rows = [f"2023-11-14 22:13:20.000,0.000,17,{DEVICE},40000,{SERVER},53,{n},{n},1" for n in "09"]
    [flow] = read("\n".join([NEWER.partition("\n")[0], *rows]))
    assert (flow["src_packets"], flow.get("dst_packets"), flow.get("handshake")) == (9, None, None)


@pytest.mark.parametrize(("sizes", "read_as"), [(10, (1, 256, None)), (1, (256, None, 0))])
def test_a_factor_of_all_counters_is_the_rate_of_sampling(read, sizes, read_as):
    row = f"2023-11-14 22:13:20,UDP,{DEVICE},{SERVER},{{}},443,256,{{}}"
    rows = [row.format(40000 + n, 256 * (100 + n % sizes)) for n in range(10)]
    flows = read("\n".join(["ts,pr,sa,da,sp,dp,ipkt,ibyt", *rows]))
    names = "src_packets", "sampling", "dst_packets"
    assert {tuple(map(flow.get, names)) for flow in flows} == {read_as}


def test_sfcapd_has_icmps_type_and_code_for_ports(read):
    [flow] = read(f"ts,pr,sa,da,sp,dp,ipkt\n2023-11-14 22:13:20,ICMP,{DEVICE},{SERVER},3,13,1")
    assert (flow["src_port"], flow["dst_port"]) == (3, 13)


def test_json_leaves_out_the_zeros_before_milliseconds_and_says_that_a_time_is_unknown(read):
    times = {"t_first": "2023-11-14T22:13:20.5", "t_last": "2023-11-14T22:13:20.70"}
    [flow] = read(json_lines([record(prefix="t_", **times, t_event="<unknown>.0")]))
    assert (flow["start"], round(flow["duration"], 3)) == (1700000000.005, 0.065)


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        (f"{DEVICE},{SERVER},40000,23,......S.,1,60,1,40", (False, True)),
        (f"{SERVER},{DEVICE},23,40000,...A.R..,1,40,1,60", (False, True)),
        (f"{DEVICE},{SERVER},40000,23,...A.R..,1,60,1,40", (False, True)),
        (f"{SERVER},{DEVICE},23,40000,...A..S.,1,44,2,84", (False, False)),
        (f"{SERVER},{DEVICE},23,40000,...A..S.,1,60,3,164", (True, False)),
        (f"{SERVER},{DEVICE},23,40000,...AP.SF,3,1020,4,260", (True, False)),
    ],
)
def test_a_two_way_row_has_the_flags_of_only_one_side(read, row, outcome):
    [flow] = read(f"ts,pr,sa,da,sp,dp,flg,ipkt,ibyt,opkt,obyt\n2023-11-14 22:13:20,TCP,{row}\n")
    assert (flow["src"], flow["handshake"], flow["refused"]) == (DEVICE, *outcome)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x0c\xa5\x02\x00" + bytes(60), "own format; convert it with .*nfdump -R PATH -o json"),
        ("Date first seen          Duration Proto  Src IP Addr:Port\n", "text table.* -o json"),
        ("[\nNo matching flows\n]", "no matching flows"),
    ],
)
def test_nfdumps_other_files_are_refused_with_the_way_forward(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.skipif(not shutil.which("nfpcapd"), reason="needs nfdump")
def test_what_nfdump_makes_of_a_real_capture_reads_like_the_capture(shared_data, tmp_path, read):
    capture, folder = shared_data / "formats/pcap/one-tcp-flow.pcap", tmp_path / "nfcapd"
    folder.mkdir()
    subprocess.run(["nfpcapd", "-r", capture, "-w", folder], check=True, capture_output=True)
    expected = shown(read(capture.read_bytes()))
    for options in ("csv", "csv -q", "csv -b", "csv -B", "json"):
        printed = subprocess.check_output(["nfdump", "-R", folder, "-o", *options.split()])
        assert shown(read(printed)) == expected, options


def test_a_negative_duration_that_nfdump_has_wrapped_round_costs_no_row(read):
    flows = read(OLDER.replace(",1.500,", ",18446744073709552.000,"))
    assert (shown(flows), flows[0]["duration"]) == ([WEB, PING], 0)
