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
        ({"State": "A_R", "Dir": "<?>"}, (None, True, 16)),
        ({"State": "FA_R", "Dir": "<?>"}, (None, None, 17)),
        ({"State": "CON", "Proto": "rtp"}, (True, False, None)),
        ({"State": "INT", "Proto": "udp", "TotPkts": 6, "TotBytes": 420}, (False, None, None)),
    ],
)
def test_how_a_connection_opened(changes, expected):
    flow = flow_of(**changes)
    assert (flow["handshake"], flow["refused"], flow["tcp_flags"]) == expected


@pytest.mark.parametrize("counts_packets", [True, False])
@pytest.mark.parametrize(
    ("state", "arrow", "sent", "answers", "expected"),
    [
        ("REQ", "->", [74, 74], [], (False, False)),
        ("INT", "->", [66], [], (False, False)),
        ("ACC", "->", [74], [74, 74], (False, False)),
        ("CON", "->", [74, 66], [74], (True, False)),
        ("EST", "<?>", [200], [66], (True, False)),
        ("FIN", "->", [74, 66, 66, 66], [74, 66], (True, False)),
        ("CLO", "->", [74, 66, 66, 66], [74, 66], (True, False)),
        ("RST", "->", [74], [54], (False, True)),
        ("RST", "->", [66, 66, 62], [60, 60, 60], (False, True)),
        ("RST", "->", [58, 54], [60], (False, False)),  # a half-open scan
        ("RST", "->", [74, 66, 66], [74], (True, False)),  # a connect scan
        ("RST", "->", [74, 66, 300], [74, 900, 54], (True, False)),
        ("RST", "<?>", [300], [54], (None, None)),
        ("TIM", "->", [74, 66], [74], (None, None)),
    ],
)
def test_plain_states_give_a_handshake(state, arrow, sent, answers, expected, counts_packets):
    counters = {"TotPkts": len(sent + answers), "TotBytes": sum(sent + answers)}
    counters |= {"SrcBytes": sum(sent), "SrcPkts": len(sent) if counts_packets else ""}
    flow = flow_of(State=state, Dir=arrow, **counters)
    assert (flow["handshake"], flow["refused"]) == expected


def test_udp_with_bytes_from_both_sides_was_answered():
    assert flow_of(Proto="udp", State="CON", SrcPkts="")["handshake"] is True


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
