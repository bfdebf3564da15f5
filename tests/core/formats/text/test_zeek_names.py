import json
import math

import pytest

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.formats.text.parser import LogParser
from tests.zeek_logs import DHCP_ROW, DNS_ROW, ROW, SSL_ROW, log, name_log

ANSWERED, NO_SUCH_NAME, FAILED = LookupResult
DEVICE, SERVER, RESOLVER = map(pack_address, ("192.168.1.20", "203.0.113.9", "192.168.1.1"))
NAME, AT = "cloud.example.com", 1_700_000_000
NO_REPLY = {"rcode": "-", "rcode_name": "-", "answers": "-"}
EXPECTED = {
    "dns": NameRecord(AT, NameKind.LOOKUP, DEVICE, NAME, (SERVER,), ANSWERED, 1, RESOLVER),
    "ssl": NameRecord(AT, NameKind.SERVER_NAME, DEVICE, NAME, (SERVER,)),
    "dhcp": NameRecord(AT, NameKind.HOST_NAME, DEVICE, "hall-cam", mac=0x020000000005),
}
ROWS = {"dns": DNS_ROW, "ssl": SSL_ROW, "dhcp": DHCP_ROW}


def as_json(row):
    set_cells = {key: cell for key, cell in row.items() if cell != "-"}
    return json.dumps({k: c.split(",") if "," in c else c for k, c in set_cells.items()}) + "\n"


def read(text):
    parser = LogParser(with_names=True)
    flows, damaged = parser.parse(text.split("\n"))
    return parser.take_names(math.inf), len(flows), list(damaged.values())


def outcomes(*changes):
    names, _, damaged = read(name_log("dns", DNS_ROW, *changes))
    assert not damaged
    return [(each.result, *map(format_address, each.addresses)) for each in names]


FORMS = {
    "TSV": name_log,
    "labelled": lambda kind, row: name_log(kind, row | {"label": "Benign", "detailedlabel": "-"}),
    "JSON": lambda _, row: as_json(row),
    "spreadsheet": lambda _, row: f"{';'.join(row)}\n{';'.join(row.values())}\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ROWS)
def test_each_log_gives_its_name_in_each_form(kind, form):
    assert read(FORMS[form](kind, ROWS[kind])) == ([EXPECTED[kind]], 0, [])


def test_logs_may_be_joined_and_records_mixed():
    tables = log({}) + name_log("dns", DNS_ROW) + log({})
    records = "".join(map(as_json, (ROW, DNS_ROW, ROW | {"query": "added by a script"})))
    assert read(tables) == read(records) == ([EXPECTED["dns"]], 2, [])


def test_how_a_lookup_ended():
    assert outcomes(NO_REPLY) == outcomes(NO_REPLY | {"rcode": "2"}) == [(FAILED,)]
    assert outcomes(NO_REPLY | {"rcode_name": "NXDOMAIN"}) == [(NO_SUCH_NAME,)]
    assert outcomes({"qtype": "16", "answers": "TXT 11 203.0.113.9"}) == [(ANSWERED,)]
    assert outcomes({"qtype": "28", "answers": "2001:db8::9"}) == [(ANSWERED, "2001:db8::9")]


def test_the_rows_of_a_retransmitted_question_count_once():
    assert outcomes(NO_REPLY, {}, {}, NO_REPLY) == [(ANSWERED, "203.0.113.9")]


def test_a_reply_without_a_question_and_other_name_services_are_no_lookups():
    others = ({"id.resp_p": port} for port in ("137", "5353", "5355"))
    assert outcomes({"qtype": "-", "qtype_name": "-"}, {"query": "(empty)"}, *others) == []


def test_mdns_gives_the_host_name_of_its_sender_only():
    own = {"id.resp_p": "5353", "query": "cam.local", "answers": "192.168.1.20"}
    names, *_ = read(name_log("dns", DNS_ROW, own, own | {"answers": "192.168.1.21"}))
    assert names == [NameRecord(AT, NameKind.HOST_NAME, DEVICE, "cam")]


def test_a_damaged_row_is_named_and_costs_no_other():
    text = name_log("dns", DNS_ROW, {"id.orig_h": "camera"}, {})
    assert read(text) == ([EXPECTED["dns"]], 0, ["id.orig_h is 'camera', not an IP address"])
