import json

import pytest

from fogward_core.errors import InputError
from fogward_generator.traffic.attacks import ATTACKS
from fogward_lab.experiments.captures.catalogue import CAPTURES, PublicCapture, read_capture
from fogward_lab.experiments.captures.experiment import run_captures, score
from fogward_lab.experiments.captures.simulated import HostCounts, SimulatedAttackResults
from fogward_lab.experiments.captures.tables import tables
from tests.command import fogward
from tests.lab.report.logs import NOW, lookups, probes, replay, write_log

MIRAI, TROJAN = CAPTURES[:2]
SOMFY = "iot23/benign-rerun/somfy-02.conn.log"


def scored(tmp_path, capture, rows):
    write_log(tmp_path / capture.file, rows)
    return score(capture, read_capture(capture, tmp_path), "failures")


def test_delays_and_shares_run_from_the_first_malicious_flow(tmp_path):
    rows = lookups(5, MIRAI.infected) + probes(400, MIRAI.infected, NOW + 300, gap=0.125)
    result = scored(tmp_path, MIRAI, rows + probes(40, at=NOW + 400, label="Benign"))
    caught = result.sanction
    assert (caught.delay, caught.flagged, caught.flagged_malicious) == (26 * 0.125, 27, 27)
    assert (caught.share_before, caught.share_after) == (27 / 400, 1 - 27 / 400)
    assert result.block == caught
    assert [each.role for each in result.accusations] == ["infected"] * 3 + ["unknown"] * 3
    assert result.false_sanctions is None


def test_without_labels_no_share_is_claimed(tmp_path):
    capture = PublicCapture("conn.log", infected="192.168.1.9")
    caught = scored(tmp_path, capture, lookups(1, "192.168.1.9") + probes(40, at=NOW + 50)).sanction
    assert 50 < caught.delay < 51
    assert (caught.share_before, caught.share_after, caught.flagged_malicious) == (None, None, None)


def test_the_tables_tell_luck_and_false_sanctions(tmp_path):
    # Its malicious flows were flagged too, but far too long before to have counted.
    lucky = probes(3, TROJAN.infected) + probes(40, TROJAN.infected, NOW + 7200, label="Benign")
    write_log(tmp_path / TROJAN.file, lucky)
    write_log(tmp_path / SOMFY, probes(40) + probes(40, "203.0.113.5") + lookups(2, gap=43_200))
    write_log(tmp_path / MIRAI.file, [*probes(3), "damaged"])
    findings = run_captures(tmp_path)
    assert len(findings.missing) == len(CAPTURES) - 2
    assert f"{tmp_path / MIRAI.file}: is damaged at line 5" in findings.missing[MIRAI.file]

    infections, others, clean, _ = tables(
        findings, SimulatedAttackResults([21], 60, {}, HostCounts())
    )
    assert infections.rows[-1][1:] == (
        "failures",
        "2 h (0/11, luck)",
        "2 h (0/24, luck)",
        "2 h (0/24, luck)",
        "100.0% / 0.0%",
    )
    assert others.rows[-1][2].startswith("sanctioned 192.168.1.9 (clean), 203.0.113.5 (outside);")
    assert "0.50 device-days" in clean.title
    assert clean.rows[-1] == ("failures", 1, "2.00", 1, "2.00")


def test_a_copy_without_its_labels_is_refused(tmp_path):
    log = write_log(tmp_path / MIRAI.file, probes(3))
    log.write_text(log.read_text().replace("label", "remark"))
    with pytest.raises(InputError, match="3 flows, but 0 labels"):
        read_capture(MIRAI, tmp_path)


def test_without_data_it_says_where_to_get_it(tmp_path):
    result = fogward("experiment", "captures", "--data", tmp_path / "absent", "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert "zenodo" in result.stderr and all(each.file in result.stderr for each in CAPTURES)


def test_labels_and_flows_are_as_many_as_their_publishers_say(shared_data):
    recordings = [read_capture(each, shared_data) for each in CAPTURES]
    counts = [int(each.malicious.sum()) for each in recordings if each.malicious is not None]
    assert counts == [21_222, 6, 16, 26, 244, 719, 0, 4201, 3373, 3028]
    by_file = {each.file: len(r.flows) for each, r in zip(CAPTURES, recordings, strict=True)}
    assert by_file["iot23/benign-rerun/hue-two-captures.conn.log"] == 757


def test_the_command_runs_what_is_there_and_agrees_with_replay(shared_data, tmp_path):
    (tmp_path / "iot23").mkdir()
    (tmp_path / MIRAI.file).symlink_to(shared_data / MIRAI.file)
    result = fogward("experiment", "captures", "--data", tmp_path, "--json")
    assert result.returncode == 0 and SOMFY in result.stderr
    findings = json.loads(result.stdout)
    assert SOMFY in findings["missing"]

    (mirai,) = findings["captures"]
    replayed = replay(shared_data / MIRAI.file)
    assert [each["at"] for each in mirai["detectors"]["pooled"]["accusations"]] == sorted(
        each["at"] for each in replayed["sanctions"] + replayed["alerts"] + replayed["notes"]
    )

    attackers, clean = findings["simulated"]["attackers"], findings["simulated"]["clean_hosts"]
    assert list(attackers) == list(ATTACKS) and clean["hosts"] > 100
    scans, uploads = attackers["port_scan"], attackers["exfiltration"]
    assert scans["sanctioned"]["failures"] > 0 == uploads["sanctioned"]["failures"]
    assert uploads["hosts"] > 0 and set(clean["sanctioned"]) == {"pooled", "threshold", "failures"}
