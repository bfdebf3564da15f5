import json

import pytest

from fogward_core.errors import InputError
from tests.flow_texts import eve_record, json_lines, only_flow, read_text, zeek_record

PREFIXES = [
    "Jan  2 10:00:00 fw suricata[77]: ",
    "<174>Jan 12 10:00:00 fw.lan suricata: ",
    "<174>Jan 12 10:00:00 suricata[77]:",
    "<174>suricata[77]: ",
    "Jan 12 10:00:00 2001:db8::1 ",
    "Sat Jan  2 10:00:00 2027 local5.info suricata[77]: ",
    "2027-01-02T10:00:00.123456+01:00 fw suricata[77]: @cee: ",
    "<174>1 2027-01-02T10:00:00Z fw suricata 77 - - \ufeff",
    '612 <174>1 2027-01-02T10:00:00Z fw suricata 77 - [meta id="1" a="{\\"] "][b c="d"] @cee:',
    "Sat 2027-01-02 10:00:00 CET fw suricata[77]: ",
    "janv. 02 10:00:00.123456 fw suricata[77]: ",
    "[ 1234.567890] fw suricata[77]: ",
    "1798884000.123456 fw suricata[77]: ",
    "@cee: ",
    " 1月 02 10:00:00 fw suricata[77]: ",
    "2027 Jan  2 10:00:00 fw suricata[77]: ",
    "2027-01-02T10:00:00\tNotice\tsuricata\t ",
    "suricata[77]: ",
    "suricata-1  | ",
    "logs/eve.json:",
    "1 2027-01-02T10:00:00Z fw suricata 77 - - ",
    "Jan  2 10:00:00 10.0.0.1 Jan  2 10:00:00 fw suricata[77]: ",
    "Jan  2 10:00:00 10.0.0.1 1 2027-01-02T10:00:00Z fw suricata 77 - - ",
    "2027-01-02 10:00:00\tLocal5.Info\t10.0.0.1\tJan  2 10:00:00 suricata[77]: ",
    "2027-01-02T10:00:00\tInformational\tsuricata\t",
    "2027-01-02T10:00:00.123456789Z ",
]
NOISE = "-- Boot 5f3a --\n" + "Jan  2 10:00:00 fw dnsmasq[9]: src 10.0.0.1, dst, started\n" * 30


@pytest.mark.parametrize("record", [eve_record(), zeek_record()], ids=["EVE", "Zeek"])
@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_record_behind_a_prefix_reads_as_without_it(tmp_path, prefix, record):
    line = json_lines([record])
    text = NOISE + (prefix + line + NOISE) * 2
    assert read_text(tmp_path / "syslog", text) == ([only_flow(line)] * 2, [])


def test_the_journal_as_json(tmp_path):
    messages = ["Started.", json.dumps(eve_record()), [1, 2]]
    text = json_lines({"__CURSOR": "s=1", "MESSAGE": each} for each in messages)
    assert read_text(tmp_path / "journal", text) == ([only_flow(messages[1])], [])


@pytest.mark.parametrize("quoted", ["Invalid user x: ", "Jan  2 10:00:00 fw suricata: "])
def test_json_that_another_program_quotes_is_no_flow(tmp_path, quoted):
    text = f"Jan  2 10:00:00 fw sshd[9]: {quoted}{json.dumps(eve_record())}\n"
    with pytest.raises(InputError, match="none of its syslog messages"):
        read_text(tmp_path / "syslog", text)


def test_a_message_that_syslog_has_cut_is_damage(tmp_path):
    line = PREFIXES[0] + json.dumps(eve_record())
    flows, [why] = read_text(tmp_path / "syslog", f"{line}\n{line[:300]}\n")
    assert (len(flows), why[:8]) == (1, "not JSON")
