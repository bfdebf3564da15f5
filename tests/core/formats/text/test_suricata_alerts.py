import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogward_core.base.flows import ICMPV6, TCP
from fogward_core.base.teachers import Teacher, UntrustedLabel
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.suricata import event_type
from fogward_core.formats.text.suricata_alerts import read_alert
from fogward_core.node import Node
from tests.eve_alerts import alert, stamp
from tests.flows import T0, Opinionated, flows

TROJAN, VAGUE = "A Network Trojan was detected", "Potentially Bad Traffic"
C2 = "Malware Command and Control Activity Detected"
ANSWER = {"src_ip": "192.0.2.1", "src_port": 443, "dest_ip": "192.168.1.5", "dest_port": 40000}


def test_an_alert_names_its_packet_s_ends_and_time():
    expected = UntrustedLabel(
        Teacher.SURICATA, "192.168.1.5", "192.0.2.1", 40000, 443, TCP, T0, 0, True
    )
    assert read_alert(alert()) == expected
    spelled_out = "fd00:0000:0000:0000:0000:0000:0000:0005"
    ping = read_alert(alert(src_ip=spelled_out, src_port=None, dest_port=None, proto="IPv6-ICMP"))
    assert (ping.src, ping.src_port, ping.protocol) == ("fd00::5", 0, ICMPV6)


@pytest.mark.parametrize(
    "line",
    [
        alert("ET MALWARE Bot Checkin", C2, 1, "Major"),
        alert("ETPRO TROJAN Bot Checkin", TROJAN, 1),
        alert("ET CNC Reported CnC Server group 1", TROJAN, 1),
        alert("ET SCAN Inbound to a database port", VAGUE, 2, "Minor"),
        alert("ET SCAN A scanner's User-Agent", "Detection of a Network Scan", 3),
        alert("my own rule, with a priority", "", 1),
    ],
)
def test_attacks(line):
    assert read_alert(line)


@pytest.mark.parametrize(
    "line",
    [
        alert("ET INFO A library's User-Agent", "Attempted Information Leak", 2),
        alert("ETPRO HUNTING POST to an address", TROJAN, 1),
        alert("ET POLICY A password in the clear", "Misc Attack", 2),
        alert("GPL ICMP_INFO PING", "Misc activity", 3),
        alert("my own policy", "Potential Corporate Privacy Violation", 1),
        alert("my own rule, with no priority", "", 3),
        alert("SURICATA STREAM bad window update", "Generic Protocol Command Decode", 3),
        alert("SURICATA IPv4 packet too small", "", 2, src_ip=None, dest_ip=None, proto=None),
        alert("ET CINS Poor Reputation IP group 1", "Misc Attack", 2, "Major"),
        alert("ET WEB_SERVER Something to note", "Misc Attack", 2, "Informational"),
        alert("ET FTP Something odd", VAGUE, 2),
        alert("ET PHISHING A password was posted", "Successful Credential Theft Detected", 1),
        alert("ET MALWARE Lookup of a C2 domain", TROJAN, 1, app_proto="dns"),
    ],
)
def test_alerts_that_are_not_attacks(line):
    assert read_alert(line) is None


@pytest.mark.parametrize(
    ("line", "learned"),
    [
        (alert(), 1),
        (alert(**ANSWER), 0),
        (alert(category=C2, **ANSWER), 1),
        (alert(timestamp=stamp(600)), 0),
        (alert(timestamp=stamp(600), flow={"start": stamp(0)}), 1),
        (alert(timestamp=stamp(-9000), flow={"start": stamp(0)}), 1),
    ],
)
def test_the_side_and_the_time_that_an_alert_blames(line, learned):
    node = Node("n", Opinionated(Action.ALLOW))
    node.judge(flows(), 0)
    node.claims.add(read_alert(line), 0)
    node.tick(0)
    assert len(node.detector.lessons) == learned


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (alert()[:-9], "not JSON"),
        (f"[{alert()}]", "not a JSON object"),
        (alert(alert="yes"), "alert.severity is missing"),
        (alert(src_ip="a\x1b[2J"), r"src_ip is 'a\\x1b\[2J', not an IP address"),
        (alert(dest_port=65536), "dest_port is '65536'"),
        (alert(proto=["TCP"]), "proto is not text"),
        (alert(timestamp="NaN"), "timestamp is 'NaN'"),
        (alert(payload="x" * 70_000), "longer than 65,536"),
    ],
    ids=range(8),
)
def test_a_damaged_alert_is_refused_with_its_cause(line, why):
    with pytest.raises(InputError, match=why):
        read_alert(line)


@given(
    st.sampled_from([*json.loads(alert()), "signature", "category", "severity", "rating", "flow"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"start": inner}),
    ),
)
def test_any_value_in_any_field_is_refused_or_gives_a_usable_claim(field, value):
    claim = None
    with suppress(InputError):
        claim = read_alert(alert(**{field: value}))
    if claim:
        node = Node("n", Opinionated())
        node.claims.add(claim, 0)
        assert len(node.claims) == 1


def test_a_real_log_teaches_exactly_the_flows_that_suricata_s_ids_name(shared_data):
    path = shared_data / "formats/suricata/eve-home-network.json.gz"
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    alerts = [line for line in lines if event_type(line) == "alert"]
    attacks = [(json.loads(line)["flow_id"], c) for line in alerts if (c := read_alert(line))]
    logged = LogParser().parse(lines).flows
    node = Node("n", Opinionated(Action.ALLOW))
    node.judge(logged, 0)
    for _, claim in sorted(attacks, key=lambda each: each[1].at):
        node.claims.add(claim, claim.at)
        node.tick(claim.at)
    learned = {id_ for each in node.label_processor.lessons for id_ in each.learned.id.tolist()}
    ids = set(logged.id.tolist())
    joinable = [id_ for id_, _ in attacks if id_ in ids]
    assert (len(alerts), len(attacks), len(joinable)) == (745, 163, 80)
    assert learned == set(joinable)
    assert len(learned) == 42
