import gzip

import pytest

from tests.command import fogward
from tests.lab.report.logs import NOW, calls, lookups, probes, replay, write_log
from tests.models import NSL_KDD, opinionated, written

MIRAI = "iot23/malware-34-1.conn.log.labeled.gz"


def table(log):
    return " ".join(fogward("replay", log).stdout.split())


@pytest.fixture
def scan(tmp_path):
    return write_log(tmp_path / "conn.log", [*probes(399), "damaged"])


def test_a_scanner_is_blocked_narrowly_and_then_whole(tmp_path):
    elsewhere = [row.replace("192.168.1.2 ", "192.168.1.3 ") for row in probes(400, at=NOW + 20)]
    result = replay(write_log(tmp_path / "conn.log", [*probes(300), *elsewhere, "damaged"]))
    assert (result["flows"], result["skipped"], result["alerts"]) == (700, 1, [])
    first, second = result["sanctions"]
    assert (first["host"], first["action"], first["kind"]) == ("192.168.1.9", "block", "scan")
    assert (first["peers"], first["effect"]) == (["192.168.1.2"], "blocked: 192.168.1.2")
    assert first["stops"] == [{"address": "192.168.1.2", "protocol": None, "port": None}]
    assert (second["effect"], second["stops"]) == ("blocked whole", [])
    assert NOW < first["at"] < NOW + 6 and NOW + 20 < second["at"] < NOW + 28
    assert "ports of 192.168.1.2" in first["reason"]


def test_a_model_can_be_tried_before_it_is_deployed(tmp_path):
    scan = write_log(tmp_path / "conn.log", probes(100))  # too few without the model's agreement
    lenient, report = written(tmp_path, opinionated(False)), tmp_path / "site.html"
    assert replay(scan)["sanctions"] != []
    assert replay(scan, "--model", lenient, "--report", report)["sanctions"] == []
    assert f"network, from the model file {lenient.name}" in report.read_text()
    foreign = written(tmp_path, opinionated(True, schema=NSL_KDD))
    refused = fogward("replay", scan, "--model", foreign)
    assert refused.returncode == 2 and "trained on other features" in refused.stderr


def test_the_table_says_the_same(scan):
    result = fogward("replay", scan)
    assert "192.168.1.9" in result.stdout and "2023-11-14" in result.stdout
    assert "block, 15 min scan blocked: 192.168.1.2; tried" in " ".join(result.stdout.split())
    assert "\n  fogward expect 192.168.1.9 scan --to 192.168.1.2\n" in result.stdout
    assert "conn.log:401" in result.stderr


def test_local_and_protected_networks_can_be_named(scan):
    assert replay(scan, "--protected", "192.168.1.8/30")["sanctions"] == []
    assert {each["seconds"] for each in replay(scan, "--local", "10.0.0.0/8")["sanctions"]} == {60}


def test_a_single_address_can_be_local(tmp_path):
    log = write_log(tmp_path / "conn.log", probes(399, "203.0.113.5") + probes(399, "203.0.113.6"))
    sanctions = replay(log, "--local", "203.0.113.5")["sanctions"]
    assert {each["host"] for each in sanctions if each["seconds"] > 60} == {"203.0.113.5"}


def test_quiet_findings_are_listed_as_alerts_and_notes_and_devices_follow(tmp_path):
    rows = lookups(30) + calls(30, at=NOW + 1800) + calls(30, "192.168.1.21", dst="198.51.100.7")
    log = write_log(tmp_path / "conn.log", sorted(rows))
    result = replay(log)
    (alert,), (note,) = result["alerts"], result["notes"]
    assert (result["sanctions"], result["drifts"]) == ([], [])
    told = [(each["host"], each["kind"], each["peers"]) for each in (alert, note)]
    assert told == [
        ("192.168.1.20", "beacon", ["203.0.113.9"]),
        ("192.168.1.21", "beacon", ["198.51.100.7"]),
    ]
    assert NOW + 1800 < alert["at"] < NOW + 9000 and "every 4 min" in alert["reason"]
    assert [(each["addresses"], each["destinations"]) for each in result["devices"]] == [
        (["192.168.1.20"], [{"address": "192.168.1.1", "ports": [53]}]),
        (["192.168.1.21"], [{"address": "198.51.100.7", "ports": [6667]}]),
    ]
    shown = table(log)
    assert f"192.168.1.20 alert beacon {alert['reason']}" in shown
    assert "192.168.1.21 beacon 1 198.51.100.7" in shown and note["reason"] not in shown


def test_a_roll_out_is_listed_apart_from_alerts(tmp_path):
    rows = [row for n in range(12) for row in lookups(60, f"192.168.1.{20 + n}", NOW + n)]
    rows.sort()
    rows[500:] = [row.replace("192.168.1.1 53", "198.18.0.1 5683") for row in rows[500:]]
    log, page = write_log(tmp_path / "conn.log", rows), tmp_path / "out.html"
    result = replay(log, "--report", page)
    (drift,) = result["drifts"]
    assert (drift["host"], result["alerts"], result["sanctions"]) == (None, [], [])
    assert "198.18.0.1" in drift["reason"] and drift["reason"] in page.read_text()
    assert f"many drift {drift['reason']}" in table(log)


@pytest.mark.parametrize(
    ("flag", "value"), [("--local", "home"), ("--detector", "magic"), ("--prior", "absent")]
)
def test_a_bad_option_is_named(scan, flag, value):
    result = fogward("replay", scan, flag, value, "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert value in result.stderr and "Traceback" not in result.stderr


def test_mirai_is_sanctioned_whatever_its_labels_say(shared_data, tmp_path):
    result = replay(shared_data / MIRAI)
    assert result["flows"] == 23_145
    assert {each["host"] for each in result["sanctions"]} == {"192.168.1.195"}
    text = gzip.decompress((shared_data / MIRAI).read_bytes())
    (tmp_path / "lied.log").write_bytes(text.replace(b"Malicious", b"Benign"))
    assert replay(tmp_path / "lied.log") == result
