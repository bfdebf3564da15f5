import os
import re
import shlex
import subprocess
import sys
from base64 import b64encode
from datetime import UTC
from hashlib import sha256
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_agent.replay.inputs import ReplayInputs
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_console.local_clock import LocalClock
from fogward_console.report.lanes import TimeAxis
from fogward_console.report.page import render
from fogward_console.report.summary import MAX_BINS, MAX_HOSTS, FlowHistogram, ReplaySummary
from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import MAX_TIME
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.devices.site import Site
from fogward_lab.experiments.captures.baselines import FailedConnections
from tests.command import fogward
from tests.lab.report.logs import NOW, calls, lookups, probes, replay, write_log

YEAR = 365 * 86_400


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._texts = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)

    def bars(self, kind):
        """The left edge and the width of each, in percent."""
        rects = [a for tag, a in self.elements if tag == "rect" and a.get("class") == kind]
        return [(float(each["x"][:-1]), float(each["width"][:-1])) for each in rects]


def report(tmp_path, rows):
    """By the count of failures, whose verdicts no prior can change."""
    log = write_log(tmp_path / "conn.log", rows)
    summary = ReplaySummary(ReplayNode(FailedConnections(), Site()))
    for step in summary.replay.play(read_files([log], summary.skip)):
        summary.add(step)
    return summary, Page(render(summary, ReplayInputs([log], [], "starter")))


def test_it_tells_what_would_have_been_done_to_whom_and_why(tmp_path):
    rows = lookups(60) + probes(40, "203.0.113.5", NOW + 3600) + probes(400, at=NOW + 3610)
    rows += probes(15, "192.168.1.30", NOW + 3700) + probes(1, "0.0.0.0", NOW + 3701)
    rows += probes(35, "192.168.1.31", NOW + 3710, gap=2)
    _, page = report(tmp_path, rows)
    assert (
        "Of 4 local devices, Fogward would have blocked 1, rate-limited 1 and raised an alert "
        "about 1. Of 1 outside host, it would have blocked 1."
    ) in page.text
    assert re.search(
        r"Block for 15 min 2023-11-14 23:13:30 UTC Scanning other hosts scan "
        r"Tried (2\d) ports of 192.168.1.2 in 1 s, .*? It would be blocked: 192.168.1.2. ?"
        r"\d+ connections, to 1 host on \d+ ports.*?Malware does this .*? ?Peers: 192.168.1.2 ?"
        r"If that is normal: fogward expect 192.168.1.9 scan --to 192.168.1.2.*?Tried \1 ports",
        page.text,
    )
    assert re.search(
        "Rate limit for 5 min .{23} Acting like a known attack learned Sent 3", page.text
    )
    assert "192.168.1.20 60 flows, 0 flagged" in page.text
    headings = re.findall(r'id="host-\d+".*?<h3><strong>(.*?)<', page.html, re.DOTALL)
    assert headings == ["192.168.1.9", "192.168.1.31", "192.168.1.30", "203.0.113.5"]
    levels = "note", "alert", "rate_limit", "block"
    assert [len(page.bars(level)) for level in levels] == [2, 3, 1, 2]
    assert "--false-positive" in page.text and "192.168.0.0/16" in page.text


def test_a_note_is_listed_and_accuses_nobody_and_devices_have_their_destinations(tmp_path):
    _, page = report(tmp_path, calls(30))
    assert "Of 1 local device, Fogward would have sanctioned none. " in page.text
    assert "1 note about 1 host 192.168.1.20 Note 2023-11-14" in page.text
    assert ", one every 4 min" in page.text
    assert "again and again beacon Called 203.0.113.9 on TCP port 6667 every 4 min" in page.text
    assert "1 device with no alert and no sanction" in page.text and "If that is" not in page.text
    assert "192.168.1.20 not settled 203.0.113.9 (6667)" in page.text


def test_a_device_that_is_known_only_by_hostile_names_is_shown_as_text():
    device, domain = pack_address("192.168.1.7"), "<img src=x onerror=alert(1)>'.com"
    names = [NameRecord(NOW + n, NameKind.LOOKUP, device, f"{n:040}.{domain}") for n in range(30)]
    names.append(NameRecord(NOW + 30, NameKind.HOST_NAME, device, "<script>alert(2)</script>"))
    summary = ReplaySummary(ReplayNode(FailedConnections(), Site()))
    for step in summary.replay.play([names]):
        summary.add(step)
    page = Page(render(summary, ReplayInputs([Path("dns.log")], [], "starter")))
    assert "Of 1 local device, Fogward would have sanctioned none and raised an alert" in page.text
    assert "dns-tunnel Looked up 30 " in page.text and f"Peers: {domain}" in page.text
    assert f"dns-tunnel --to {shlex.quote(domain)}" in page.text
    assert "<script>alert(2)</script> 192.168.1.7 · not settled" in page.text
    assert "Some of the names that it looked up 000" in page.text
    assert not {"script", "img"} & {tag for tag, _ in page.elements}


def test_a_device_with_a_habit_is_shown_beside_its_usual_values(tmp_path):
    _, page = report(tmp_path, lookups(60, "192.168.1.9") + probes(40, at=NOW + 3550))
    assert re.search(r"Tried 2\d ports; usually at most 1\.", page.text)


def test_outside_text_stays_text_and_the_page_loads_nothing(tmp_path):
    name = '<img src=x onerror=alert(1)>"&amp;{{7*7}}\u202e\x1b' + os.fsdecode(b"\xff")
    damaged = probes(1, "<script>alert(2)</script>")
    log = write_log(tmp_path / name, probes(400) + damaged)
    result = fogward("replay", log, "--report", tmp_path / "out.html", errors="replace")
    assert result.returncode == 0, result.stderr
    page = Page((tmp_path / "out.html").read_text())

    assert '<img src=x onerror=alert(1)>"&amp;{{7*7}}\\u202e\\x1b\\udcff:402: ' in page.text
    assert "<script>alert(2)</script>" in page.text
    assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in page.elements}
    attributes = [pair for _, attrs in page.elements for pair in attrs.items()]
    assert not [key for key, _ in attributes if key.startswith("on") or key in ("src", "style")]
    anchors = {f"#{value}" for key, value in attributes if key == "id"}
    assert {value for key, value in attributes if key == "href"} <= anchors
    style = re.search("<style>(.*)</style>", page.html, re.DOTALL)[1]
    allowed = b64encode(sha256(style.encode()).digest()).decode()
    policy = next(attrs["content"] for _, attrs in page.elements if "http-equiv" in attrs)
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{allowed}';")


@pytest.mark.parametrize(
    ("rows", "said", "pieces"),
    [
        ([], "These files hold no flow", 0),
        (probes(400, gap=0), "400 flows at 2023-11-14 22:13:20 UTC", 1),
        (probes(400, at=0), "the recorder's clock was not set", 1),
        (lookups(99) + probes(400, at=NOW + YEAR), "leaves out a long time", 2),
        (lookups(99, at=0) + probes(400), "1970-01-01 00:00:00 UTC to 2023-11-14", 2),
        (lookups(99, at=NOW + YEAR) + probes(400), "leaves out a long time", 2),
        (probes(400, "203.0.113.5"), "name them with --local", 1),
    ],
    ids=["empty", "instant", "1970", "gap", "clock set", "clock set back", "nobody local"],
)
def test_odd_logs_make_a_sound_page(tmp_path, rows, said, pieces):
    _, page = report(tmp_path, rows)
    assert said in page.text
    assert len(set(page.bars("ground"))) == pieces
    assert len(page.bars("block")) == bool(rows)
    assert all(0 <= x < x + width <= 100.02 for x, width in page.bars("block"))


def test_thousands_of_hosts_are_folded_and_crowd_out_no_device(tmp_path):
    rows = lookups(1) + probes(40)
    for n in range(300):
        rows += probes(40, f"198.18.{n // 256}.{n % 256}", NOW + 1 + n)
    for n in range(12_000):
        rows += probes(1, f"100.64.{n // 256}.{n % 256}", NOW + 400 + n / 100)
    summary, page = report(tmp_path, rows)
    assert len(summary.by_address) <= MAX_HOSTS and len(page.html) < 200_000
    assert summary.timeline.counts(summary.lanes(True) + summary.lanes(False))[:, 0].sum() == len(
        rows
    )
    assert "Of 2 local devices, Fogward would have blocked 1. Of over " in page.text
    assert "would have blocked 300." in page.text and "250 more are not shown" in page.text


def test_evidence_is_drawn_only_until_the_page_is_large(tmp_path, monkeypatch):
    monkeypatch.setattr("fogward_console.report.page.MAX_MARKS", 100)
    rows = [row for n in range(6) for row in probes(40, f"192.168.1.{10 + n}", NOW + n)]
    _, page = report(tmp_path, rows)
    assert 30 < page.html.count('class="mark ') <= 100
    assert "Only the first findings have their evidence drawn" in page.text
    assert page.text.count("Scanning other hosts") >= 6


def test_only_a_report_loads_templates_and_it_needs_no_web_server(tmp_path):
    log = write_log(tmp_path / "conn.log", probes(40))

    def imported(*options):
        command = [sys.executable, "-X", "importtime", "-m", "fogward_cli", "replay", log, *options]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return set(re.findall(r"\| +(\w+)", lines)) & {"jinja2", "starlette", "uvicorn", "h2"}

    assert imported() == set()
    assert imported("--report", tmp_path / "out.html") == {"jinja2"}


def test_the_first_block_is_told_after_any_number_of_rate_limits(tmp_path):
    slow = (probes(35, "203.0.113.5", NOW + 3600 * n, gap=1) for n in range(30))
    rows = [row for each in slow for row in each]
    _, page = report(tmp_path, rows + probes(400, "203.0.113.5", NOW + 3600 * 30))
    assert "1 block 30 rate limits" in page.text and "Block for 60 s" in page.text
    assert "29 more like these, of which 3 are shown" in page.text


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(0, MAX_TIME / 2), st.floats(0, 1e7)), min_size=1, max_size=6))
def test_any_times_fit_the_timeline_and_its_labels_stay_apart(stretches):
    timeline, ones = FlowHistogram(1), np.ones(500, bool)
    moments = [np.linspace(begin, begin + seconds, 500) for begin, seconds in stretches]
    for at in moments:
        timeline.add(np.zeros(500, int), at, ones, ~ones)
    assert len(timeline.bins) <= MAX_BINS
    assert timeline.counts([0]).sum(axis=0).tolist() == [500 * len(stretches), 0]
    axis = TimeAxis(timeline.bins, timeline.width)
    assert all(any(p.begin <= at[-1] <= p.end for p in axis.pieces) for at in moments)
    assert (np.diff([edge for each in axis.pieces for edge in each[:2]]) > 0).all()
    assert (np.diff([x for x, _ in axis.ticks(LocalClock(NOW, UTC))]) > 11).all()


def test_a_report_changes_no_result_and_replaces_an_older_one(tmp_path):
    log, page = write_log(tmp_path / "conn.log", probes(400)), tmp_path / "out.html"
    page.write_text("older")
    assert replay(log, "--report", page) == replay(log)
    assert "192.168.1.9" in page.read_text()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["conn.log", "out.html"]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("log.html", "one of the inputs"),
        ("link.html", "one of the inputs"),
        ("other.log", "must end in .html"),
        ("folder.html", "not a plain file"),
        ("absent/out.html", "No such file"),
        ("x" * 250 + ".html", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_report_path_is_refused_before_the_replay(tmp_path, name, why):
    logs = [
        write_log(tmp_path / each, ["damaged", *probes(1)]) for each in ("log.html", "other.log")
    ]
    before = logs[0].read_text()
    (tmp_path / "link.html").symlink_to(logs[0])
    (tmp_path / "folder.html").mkdir()
    result = fogward("replay", logs[0], "--report", tmp_path / name)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("fogward: cannot write the report") and why in result.stderr
    assert [each.read_text() for each in logs] == [before, before]
