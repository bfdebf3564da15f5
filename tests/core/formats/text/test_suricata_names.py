import json
import math
import random

import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.formats.files import read_flows
from fogward_core.formats.text.parser import LogParser

DEVICE, SERVER, RESOLVER = "192.168.1.20", "203.0.113.9", "192.168.1.1"
NAME, AT = "cloud.example.com", 1_700_000_000
ASKED = {"rrname": NAME, "rrtype": "A"}
RECORDS = [
    {"rrname": NAME, "rrtype": "CNAME", "rdata": "edge.cdn.example"},
    {"rrname": "edge.cdn.example", "rrtype": "A", "rdata": SERVER},
    {"rrname": "bank.example", "rrtype": "A", "rdata": "198.51.100.1"},
]
STATED = {"at": AT, "device": pack_address(DEVICE), "name": NAME}
LOOKUP = NameRecord(
    **STATED,
    kind=NameKind.LOOKUP,
    addresses=(pack_address(SERVER),),
    query_type=1,
    resolver=pack_address(RESOLVER),
)
UNANSWERED = LOOKUP._replace(addresses=(), result=LookupResult.FAILED)


def event(kind, body, src=(DEVICE, 40000), dest=(RESOLVER, 53), minute=13):
    ends = dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), (*src, *dest), strict=True))
    return {"timestamp": f"2023-11-14T22:{minute}:20+0000", "event_type": kind, **ends, kind: body}


def dns(kind, back=False, **body):
    ends = ((RESOLVER, 53), (DEVICE, 40000)) if back else ()
    return event("dns", {"type": kind, "id": 7, "rcode": "NOERROR"} | body, *ends)


QUERY = dns("query", **ASKED)
LAYOUTS = {
    "1": [QUERY, *(dns("answer", back=True, **record) for record in RECORDS)],
    "2": [QUERY, dns("answer", version=2, answers=RECORDS, **ASKED)],
    "2, grouped": [QUERY, dns("answer", version=2, grouped={"A": [SERVER]}, **ASKED)],
    "2, without the question": [QUERY, dns("answer", version=2, answers=RECORDS)],
    "3": [
        dns("request", version=3, queries=[ASKED]),
        dns("response", back=True, version=3, queries=[ASKED], answers=RECORDS),
    ],
}
HELLO = event("tls", {"sni": NAME}, dest=(SERVER, 443))
LEASE = {"dhcp_type": "ack", "hostname": NAME, "client_mac": "02:00:00:00:00:05"}
ACK = event("dhcp", LEASE | {"assigned_ip": DEVICE}, (RESOLVER, 67), ("255.255.255.255", 68))


def read(*events):
    """One line at a time, as from a log that is followed."""
    parser, names = LogParser(with_names=True), []
    for each in events:
        assert not parser.parse([json.dumps(each)]).damaged
        names += parser.take_names()
    return names + parser.take_names(math.inf)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_a_lookup_if_the_device_asked(layout):
    question, *reply = LAYOUTS[layout]
    assert read(question, *reply) == [LOOKUP]
    assert read(question) == [UNANSWERED]
    assert read(*reply) == []
    assert read(question | {"dest_ip": "9.9.9.9"}, *reply)[0].result is LookupResult.FAILED


@pytest.mark.parametrize("version", [{}, {"version": 2}])
def test_a_name_that_does_not_exist(version):
    (found,) = read(QUERY, dns("answer", rcode="NXDOMAIN", **version, **ASKED))
    assert found.result is LookupResult.NO_SUCH_NAME


def test_a_reply_may_be_logged_after_the_later_questions_of_another_thread():
    question, reply = LAYOUTS["2"]
    later = event("dns", QUERY["dns"], src=(DEVICE, 40001), minute=19)
    assert read(question, later, reply) == [LOOKUP, UNANSWERED._replace(at=AT + 360)]
    assert read(question, later | {"src_port": 40000})[1:] == [UNANSWERED._replace(at=AT + 360)]


def test_server_names_and_host_names():
    server = NameRecord(**STATED, kind=NameKind.SERVER_NAME, addresses=LOOKUP.addresses)
    host = NameRecord(**STATED, kind=NameKind.HOST_NAME, mac=0x020000000005)
    request = LEASE | {"dhcp_type": "request", "assigned_ip": "0.0.0.0", "requested_ip": DEVICE}
    assert read(HELLO, event("tls", {}), ACK, event("dhcp", request)) == [server, host, host]


def test_any_value_in_any_field_is_at_worst_a_damaged_line():
    chance, parser = random.Random(1), LogParser(with_names=True)
    events = [HELLO, ACK, *(each for layout in LAYOUTS.values() for each in layout)]
    values = [None, True, -1, "", ".", "\ud800\\x", "x" * 300, [], [[]], [{}], {}, {"A": [1, {}]}]
    lines = []
    for _ in range(5000):
        changed = part = json.loads(json.dumps(chance.choice(events)))
        while True:
            key = chance.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not isinstance(part[key], dict | list) or chance.random() < 0.2:
                break
            part = part[key]
        part[key] = chance.choice(values)
        lines.append(json.dumps(changed))
    assert parser.parse(lines).damaged
    names = parser.take_names(math.inf)
    assert names and all(0 < len(each.name) <= 253 and each.name.isascii() for each in names)


def test_every_question_of_a_real_log_is_answered(shared_data):
    names, path = [], shared_data / "formats/suricata/eve-home-network.json.gz"
    list(read_flows(path, pytest.fail, on_names=names.extend))
    results = {each.result for each in names if each.kind is NameKind.LOOKUP}
    assert results == {LookupResult.ANSWERED}
