import gzip

import pytest

from tests.command import fogward
from tests.lab.report.logs import NOW, lookups, probes, replay, write_log
from tests.models import NSL_KDD, opinionated, written

MIRAI = "iot23/malware-34-1.conn.log.labeled.gz"


def table(log):
    return " ".join(fogward("replay", log).stdout.split())


@pytest.fixture
def scan(tmp_path):
    return write_log(tmp_path / "conn.log", [*probes(399), "damaged"])


def test_a_scanner_is_rate_limited_and_then_blocked(scan):
    result = replay(scan)
    assert (result["flows"], result["skipped"], len(result["alerts"])) == (399, 1, 1)
    first, second = result["sanctions"]
    assert (first["host"], first["action"], second["action"]) == (
        "192.168.1.9",
        "rate_limit",
        "block",
    )
    assert 1.7e9 < first["at"] < second["at"] < 1.7e9 + 8
    assert "192.168.1.2 on TCP port" in first["reason"]


def test_a_model_can_be_tried_before_it_is_deployed(scan, tmp_path):
    lenient, report = written(tmp_path, opinionated(False)), tmp_path / "site.html"
    assert replay(scan, "--model", lenient, "--report", report)["sanctions"] == []
    assert f"network, from the model file {lenient.name}" in report.read_text()
    foreign = written(tmp_path, opinionated(True, schema=NSL_KDD))
    refused = fogward("replay", scan, "--model", foreign)
    assert refused.returncode == 2 and "trained on other features" in refused.stderr


def test_the_table_says_the_same(scan):
    result = fogward("replay", scan)
    assert "192.168.1.9" in result.stdout and "2023-11-14" in result.stdout
    assert "conn.log:401" in result.stderr


def test_local_and_protected_networks_can_be_named(scan):
    assert replay(scan, "--protected", "192.168.1.8/30")["sanctions"] == []
    assert {each["seconds"] for each in replay(scan, "--local", "10.0.0.0/8")["sanctions"]} == {60}


def test_a_single_address_can_be_local(tmp_path):
    log = write_log(tmp_path / "conn.log", probes(399, "203.0.113.5") + probes(399, "203.0.113.6"))
    sanctions = replay(log, "--local", "203.0.113.5")["sanctions"]
    assert {each["host"] for each in sanctions if each["seconds"] > 60} == {"203.0.113.5"}


def test_weak_evidence_is_listed_as_an_alert(tmp_path):
    log = write_log(tmp_path / "conn.log", probes(29))
    result = replay(log)
    (alert,) = result["alerts"]
    assert (alert["host"], result["sanctions"], result["drifts"]) == ("192.168.1.9", [], [])
    assert NOW < alert["at"] < NOW + 1 and "suspicious flows" in alert["reason"]
    assert f"192.168.1.9 alert {alert['reason']}" in table(log)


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
