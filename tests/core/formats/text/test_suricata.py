import pytest

from tests.flow_texts import FLOW, eve_record, json_lines, only_flow, parse


def flow_of(**changes):
    return only_flow(json_lines([eve_record() | changes]))


def test_a_flow_keeps_suricatas_id_and_is_observed_at_its_last_packet():
    flow = flow_of()
    assert (flow["id"], flow["observed"]) == ("2232403389523415", 1700000001.75)


def test_an_event_without_a_type_is_damage_and_a_types_case_does_not_matter():
    flows, damaged = parse(
        json_lines(eve_record() | {"event_type": t} for t in ("Flow ", "", "FLOW"))
    )
    assert (len(flows), damaged) == (2, {1: "event_type is missing"})


def test_other_events_are_passed_over_however_long():
    alert = eve_record() | {"event_type": "alert"}
    huge = alert | {"payload": "A" * 100_000}
    flows, damaged = parse(json_lines([huge, {"event_type": "stats"}, alert, eve_record(), alert]))
    assert (len(flows), damaged) == (1, {})


def test_a_flow_joined_to_half_an_alert_is_not_lost_in_silence():
    half = json_lines([eve_record() | {"event_type": "alert"}])[:150]
    flow = json_lines([eve_record()])
    assert list(parse(flow + half + flow)[1]) == [1]


@pytest.mark.parametrize(
    ("sent", "answered", "expected"),
    [
        ("1b", "1b", (True, False, 0x1B)),
        ("02", "00", (False, False, 0x02)),
        ("c2", "14", (False, True, 0xC2)),
        ("06", "12", (False, False, 0x06)),
        ("18", "18", (None, None, 0x18)),
        ("1a", "00", (None, None, 0x1A)),
        ("00", "00", (None, None, None)),
    ],
)
def test_how_a_connection_opened(sent, answered, expected):
    flow = flow_of(tcp={"tcp_flags_ts": sent, "tcp_flags_tc": answered})
    assert (flow["handshake"], flow["refused"], flow["tcp_flags"]) == expected


def test_icmp_has_its_type_and_code_as_ports():
    flow = flow_of(proto="IPv6-ICMP", src_port=None, dest_port=None, icmp_type=1, icmp_code=4)
    assert (flow["protocol"], flow["src_port"], flow["dst_port"]) == (58, 1, 4)


def test_packets_too_small_for_ethernet_keep_their_bytes():
    counts = {"pkts_toserver": 1, "bytes_toserver": 44, "pkts_toclient": 1, "bytes_toclient": 60}
    flow = flow_of(flow=eve_record()["flow"] | counts)
    assert (flow["src_bytes"], flow["dst_bytes"]) == (44, 60)
    assert flow_of()["src_bytes"] == FLOW["src_bytes"]


def test_the_mac_is_known_only_if_there_was_just_one():
    macs = ["00:17:88:0a:0b:0c", "00:17:88:0a:0b:0d"]
    found = [flow_of(ether={"src_macs": macs[:count]})["src_mac"] for count in range(3)]
    assert found == [None, macs[0], None]
