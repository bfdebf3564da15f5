import pytest

from tests.flow_texts import FLOW, argus_record, only_flow, parse, table


def flow_of(**changes):
    return only_flow(table([argus_record() | changes]))


@pytest.mark.parametrize(
    ("arrow", "state", "ports", "opener"),
    [
        ("   ->", "S_RA", (80, 40000), "src"),
        ("  <->", "CON", (53, 40000), "src"),
        ("  <- ", "SA_S", (80, 40000), "dst"),
        ("  <?>", "PA_PA", (22, 2000), "dst"),
        ("  <?>", "PA_A", (5228, 40000), "dst"),
        ("  <?>", "PA_PA", (40000, 22), "src"),
        ("  <?>", "A_R", (80, 40000), "src"),  # a scan from port 80 must not blame its target
        ("   ?>", "A_", (80, 40000), "src"),
    ],
)
def test_src_is_the_side_that_opened(arrow, state, ports, opener):
    flow = flow_of(Dir=arrow, State=state, Sport=ports[0], Dport=ports[1])
    assert (flow["src"], flow["src_bytes"]) == (FLOW[opener], FLOW[f"{opener}_bytes"])
    assert flow["src_port"] == ports[opener == "dst"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"State": "FSPA_FSRPA"}, (True, False, 27)),
        ({"State": "S_RA"}, (False, True, 2)),
        ({"State": "RA_S", "Dir": "<-"}, (False, True, 2)),
        ({"State": "SR_SA"}, (False, False, 6)),
        ({"State": "RST"}, (None, None, None)),
        ({"State": "CON", "Proto": "rtp"}, (True, False, None)),
        ({"State": "INT", "Proto": "udp", "TotPkts": 6, "TotBytes": 420}, (False, None, None)),
    ],
)
def test_how_a_connection_opened(changes, expected):
    flow = flow_of(**changes)
    assert (flow["handshake"], flow["refused"], flow["tcp_flags"]) == expected


def test_an_icmp_port_holds_the_code_and_the_type():
    flow = flow_of(Proto="icmp", Sport="0x0403", Dport="0x97af")
    assert (flow["src_port"], flow["dst_port"]) == (3, 4)


def test_without_srcpkts_packets_are_known_only_if_one_side_sent_all():
    assert flow_of(SrcPkts="")["src_packets"] is None
    alone = flow_of(SrcPkts="", TotBytes=420)
    assert (alone["src_packets"], alone["dst_packets"]) == (11, 0)


def test_rows_that_are_not_about_ip_are_passed_over_and_impossible_ones_are_damage():
    changes = [
        {"Proto": "arp"},
        {"Proto": "lldp", "SrcAddr": "00:17:88:0a:0b:0c"},
        {"TotPkts": 5},
        {"Dport": "https"},
    ]
    flows, damaged = parse(table(argus_record() | change for change in changes))
    assert (flows, sorted(damaged)) == ([], [3, 4])
    assert "more packets than the total" in damaged[3]
    assert "with -n" in damaged[4]
