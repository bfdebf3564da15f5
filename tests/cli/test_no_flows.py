"""Input that yields no flow is named with its cause, and is no success."""

import struct

import pytest

from fogward_cli.commands.flows import flows
from fogward_core.errors import InputError
from fogward_core.formats.files import read_flows
from tests.captures import pcap_file
from tests.command import fogward
from tests.flow_texts import FLOW, argus_record, eve_record, json_lines, table
from tests.zeek_logs import DNS_ROW, log, name_log

ARP = bytes(12) + b"\x08\x06" + bytes(28)
CAPTURE = pcap_file([])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (log(), "only a header"),
        ("ts,te,td,sa,da,sp,dp,pr\nNo matching flows\nSummary\n", "only a header"),
        (json_lines([eve_record() | {"event_type": "alert"}]), "events of alert, but none of flow"),
        (table([argus_record() | {"Proto": "arp"}]), "none of its rows"),
        (CAPTURE + struct.pack("<4I", 1, 0, len(ARP), len(ARP)) + ARP, "no IPv4 or IPv6 packet"),
        (struct.pack(">HHIII", 10, 24, 1, 0, 0) + struct.pack(">HH4x", 256, 8), "template"),
    ],
    ids=["Zeek", "nfdump", "EVE", "Argus", "capture", "IPFIX"],
)
def test_each_format_names_its_cause(tmp_path, content, cause):
    (path := tmp_path / "file").write_bytes(content.encode() if type(content) is str else content)
    told = []
    assert list(read_flows(path, lambda _: None, on_no_flows=told.append)) == []
    assert cause in str(*told)


def test_a_header_fails_alone_and_is_only_named_among_other_logs(tmp_path, capsys):
    (header := tmp_path / "conn.log").write_text(log())
    (other := tmp_path / "flows.csv").write_text(table([FLOW]))
    flows([header, other])
    assert capsys.readouterr().err == f"{header}: no flow: it has only a header\n"
    with pytest.raises(InputError, match="holds no flow"):
        flows([header])


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [(log(), 2, "only a header"), (name_log("dns", DNS_ROW), 0, "only names")],
    ids=["a header", "a dns.log"],
)
def test_a_replay_without_flows_succeeds_only_if_it_had_names(tmp_path, text, code, cause):
    (path := tmp_path / "log").write_text(text)
    done = fogward("replay", path)
    assert done.returncode == code
    assert cause in done.stderr
