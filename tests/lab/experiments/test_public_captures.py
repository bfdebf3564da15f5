"""What the product must do about real traffic: `fogward replay`, default settings, no labels."""

import gzip
import math
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network

import pytest

from fogward_core.base.addresses import PRIVATE_RANGES
from fogward_lab.experiments.captures.catalogue import CAPTURES, read_capture
from tests.lab.report.logs import replay

CLEAN = [each for each in CAPTURES if each.clean]
MIRAI, MIRAI_LOG = "192.168.1.195", "iot23/malware-34-1.conn.log.labeled.gz"
START, DESTINATION, LABELS = 0, 4, -1


@pytest.fixture(scope="module")
def accusations(shared_data):
    """For each clean capture, the sanctions and alerts on its local hosts."""

    def of(capture):
        named = () if capture.local == PRIVATE_RANGES else ("--local", *capture.local)
        result = replay(shared_data / capture.file, *named)
        assert result["flows"] > 0
        return [
            each
            for each in result["sanctions"] + result["alerts"]
            if any(ip_address(each["host"].split("/")[0]) in ip_network(n) for n in capture.local)
        ]

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(CLEAN, pool.map(of, CLEAN), strict=True))


@pytest.mark.parametrize("capture", CLEAN, ids=lambda each: each.file)
def test_no_clean_device_is_sanctioned(accusations, capture):
    assert [each for each in accusations[capture] if each["event"] == "sanction"] == []


def test_nor_is_the_hue_in_its_packets(shared_data):
    result = replay(shared_data / "iot23/honeypot-4-1.pcap.xz")
    assert result["flows"] > 0 and result["sanctions"] == [] and len(result["alerts"]) <= 1


def test_clean_devices_draw_at_most_one_alert_a_device_day(accusations, shared_data):
    all_alerts = all_days = 0
    for capture, accused in accusations.items():
        flows = read_capture(capture, shared_data).flows
        days = (flows.observed.max() - flows.start.min()) / 86_400
        alerts = [e for e in accused if e["event"] == "alert" and e["at"] < capture.until]
        assert len(alerts) <= math.ceil(days), capture.file
        all_alerts, all_days = all_alerts + len(alerts), all_days + days
    assert all_alerts <= all_days


@pytest.fixture(scope="module", params=["6667", "443"], ids="C&C on {}".format)
def mirai(shared_data, tmp_path_factory, request):
    """The rows of the log, and the sanctions and other findings on its infected device."""
    text = gzip.decompress((shared_data / MIRAI_LOG).read_bytes()).decode()
    assert text.count("\t6667\ttcp\t") > 6000
    log = tmp_path_factory.mktemp("mirai") / "conn.log"
    log.write_text(text := text.replace("\t6667\ttcp\t", f"\t{request.param}\ttcp\t"))
    rows = [line.split("\t") for line in text.splitlines() if not line.startswith("#")]
    result = replay(log)
    reports = sorted(result["alerts"] + result["notes"], key=lambda each: each["at"])
    return rows, *(
        [e for e in found if e["host"] == MIRAI] for found in (result["sanctions"], reports)
    )


def test_mirais_controller_is_named_hours_before_its_first_flood(mirai):
    _, sanctions, reports = mirai
    assert (reports[0]["kind"], reports[0]["peers"]) == ("beacon", ["185.244.25.235"])
    assert reports[0]["at"] < sanctions[0]["at"] - 4 * 3600


@pytest.mark.parametrize("victim", ["123.59.209.185", "71.61.66.148"])
def test_mirai_is_under_a_block_within_ten_seconds_of_each_flood(mirai, victim):
    """Its third flood is one UDP flow, which the log first shows at its end, after 24 s."""
    rows, sanctions, _ = mirai
    flood = [row for row in rows if "DDoS" in row[LABELS] and row[DESTINATION] == victim]
    deadline = min(float(row[START]) for row in flood) + 10
    blocks = [each for each in sanctions if each["action"] == "block"]
    assert any(each["at"] <= deadline < each["at"] + each["seconds"] for each in blocks), blocks


def test_the_great_flood_earns_its_own_block_within_ten_seconds(shared_data, tmp_path):
    """In the whole log, a block for an earlier scan may still be in force when it begins."""
    lines = gzip.decompress((shared_data / MIRAI_LOG).read_bytes()).decode().splitlines(True)
    start = min(float(line.split()[START]) for line in lines if "DDoS" in line)
    late = [line for line in lines if line[0] == "#" or float(line.split()[START]) > start - 600]
    (tmp_path / "conn.log").write_text("".join(late))
    blocks = [e for e in replay(tmp_path / "conn.log")["sanctions"] if e["action"] == "block"]
    assert blocks[0]["host"] == MIRAI and blocks[0]["at"] <= start + 10


@pytest.mark.parametrize(
    ("file", "host"),
    [
        ("stratosphere/002-nmap-scans.conn.log.gz", "172.16.1.11"),
        ("formats/zeek/conn-iso.json.gz", "147.32.84.165"),
    ],
)
def test_a_loud_infection_is_sanctioned(shared_data, file, host):
    assert host in {each["host"] for each in replay(shared_data / file)["sanctions"]}


def test_eight_minutes_of_calls_to_a_dead_controller_are_noted(shared_data):
    result = replay(shared_data / "stratosphere/sme11-remcos.conn.log.labeled.gz")
    (note,) = (each for each in result["notes"] if each["host"] == "192.168.1.107")
    assert (note["kind"], note["peers"]) == ("beacon", ["66.63.168.35"])
