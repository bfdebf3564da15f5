import json

from tests.command import fogward
from tests.zeek_logs import DNS_ROW, header, log

START, HOUR = 1_700_000_000, 3600
DEVICE, LATE, CLOUD, MOVED, CONTROLLER = (
    "192.168.1.20", "192.168.1.21", "203.0.113.9", "198.51.100.9", "192.0.2.66"
)  # fmt: skip


def test_a_replay_locks_the_settled_devices_and_says_why_not_the_others(tmp_path):
    calls = [(hour + lag, DEVICE, CLOUD) for hour in range(33) for lag in (0.01, 0.02)]
    calls.append((0.005, DEVICE, "192.168.1.1"))
    calls += [(29, LATE, CLOUD), (35.01, DEVICE, MOVED), (36.01, DEVICE, CONTROLLER)]
    answers = [(0, "cloud.example.com", CLOUD), (35, "cloud.example.com", MOVED)]
    answers.append((36, "bot.example.net", CONTROLLER))
    rows = [
        {"ts": f"{START + hour * HOUR}", "uid": f"C{hour}", "id.orig_h": src, "id.resp_h": dst}
        for hour, src, dst in sorted(calls)
    ]
    rows[0] |= {"proto": "udp", "id.resp_p": "53"}
    (tmp_path / "conn.log").write_text(log(*rows))
    (tmp_path / "dns.log").write_text(dns_log(answers))
    report = tmp_path / "site.html"
    command = "replay", tmp_path / "conn.log", tmp_path / "dns.log", "--lock-after", "30h30m"

    result = json.loads(fogward(*command, "--json", "--report", report).stdout)
    (lock,) = result["locks"]
    assert (lock["host"], lock["passed"], lock["refused"]) == (DEVICE, 5, 1)
    assert lock["peers"] == [CONTROLLER, "bot.example.net"]
    assert [(each["host"], each["kind"]) for each in result["alerts"]] == [(DEVICE, "refused")]
    assert [each["host"] for each in result["not_locked"]] == [LATE]
    assert "5 connections passed, and 1 refused" in report.read_text()
    assert "has not settled" in " ".join(fogward(*command).stdout.split())


def dns_log(answers):
    rows = (
        DNS_ROW | {"ts": f"{START + hour * HOUR}", "query": name, "answers": address}
        for hour, name, address in answers
    )
    return header(DNS_ROW, "dns") + "".join("\t".join(row.values()) + "\n" for row in rows)
