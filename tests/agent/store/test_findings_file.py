"""Open findings outlast a restart, in the real store."""

import shutil
import time
import zlib

import numpy as np
import pytest

from fogward_agent.runtime.problems import Problems
from fogward_agent.store import findings_file
from fogward_agent.store import saver as saver_module
from fogward_agent.store.database import schema
from fogward_agent.store.findings_file import FindingsFile
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.base.kinds import Kind
from fogward_core.response.expectations import Expectation
from tests.agent.store.test_saver import new_node, store
from tests.findings import (
    CLOUD,
    DAY,
    DEVICE,
    NEIGHBOUR,
    STRANGER,
    attempts,
    lookups,
    requests,
    sweep,
    usual_calls,
)
from tests.sensors import HOUR, in_order
from tests.waiting import in_event_loop, until

FILE = "findings.safetensors"


def call_home(node, since, calls):
    """The notices of a beacon, judged as a live agent does."""
    names, usual = usual_calls(since, since + calls * 300, gap=150)
    node.observe_names(names)
    traffic = in_order(usual, requests(calls, STRANGER, since + 900, 300, dst_port=6667))
    return node.judge(traffic, time.monotonic()).notices


def infect(node):
    """A beacon, a DNS tunnel, a scan by a neighbour, and one from outside."""
    node.observe_names(lookups([f"{n:040x}.tunnel.com" for n in range(60)]))
    call_home(node, 0, 12)
    node.judge(sweep(at=2 * HOUR, src=NEIGHBOUR), time.monotonic())
    ports = attempts(300, DEVICE, 3 * HOUR, 0.01, CLOUD, dst_port=range(1, 301))
    node.judge(ports, time.monotonic())


def evidence_of(node):
    found = (each for host in (DEVICE, NEIGHBOUR, CLOUD) for each in node.evidence(host))
    return [each._replace(calls=[call[1:] for call in each.calls.tolist()]) for each in found]


def saved(node, folder):
    file = FindingsFile(folder, node.responder.findings, Problems(), time.monotonic())
    file.write(file.snapshot(time.monotonic()))
    return file


def restored(folder, problems=None):
    node = new_node()
    FindingsFile(
        folder, node.responder.findings, problems or Problems(), time.monotonic()
    ).restore()
    return node


@in_event_loop
async def test_findings_outlast_a_crash_with_their_evidence_and_are_not_told_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(saver_module, "POLL_SECONDS", 0.01)
    async with store(node := new_node(), tmp_path / "state") as saver:
        infect(node)
        await until((tmp_path / "state" / FILE).exists)
        shutil.copy(tmp_path / "state" / FILE, tmp_path / FILE)  # as a crash would leave it
        await saver.save_order(learning=True)
    kinds = [each.kind for each in evidence_of(node)]
    assert sorted(kinds) == ["beacon", "dns-tunnel", "scan", "scan"]
    assert restored(tmp_path).findings() == node.findings()
    async with store(again := new_node(), tmp_path / "state"):
        assert again.findings() == node.findings() and evidence_of(again) == evidence_of(node)
        assert call_home(again, 4 * HOUR, 12) == []
    (beacon,) = [each for each in again.evidence(DEVICE) if each.kind == "beacon"]
    assert len(beacon.calls) == 24


@in_event_loop
async def test_an_order_about_a_finding_is_saved_before_it_returns(tmp_path):
    async with store(node := new_node(), tmp_path) as saver:
        infect(node)
        node.expect(Expectation(DEVICE, Kind.BEACON), time.monotonic())
        await saver.save_order(learning=False)
        assert [each.kind for each in restored(tmp_path).findings(DEVICE)] == ["dns-tunnel"]


@pytest.mark.parametrize(("reboot", "stays_open"), [(False, False), (True, True)])
def test_findings_age_while_the_agent_is_down_but_never_by_the_date(
    tmp_path, monkeypatch, reboot, stays_open
):
    monkeypatch.setattr(schema, "_boot_id", lambda: "first")
    infect(node := new_node())
    saved(node, tmp_path)
    later, date = schema._uptime() + DAY + 60, time.time() + 365 * DAY
    monkeypatch.setattr(schema, "_uptime", lambda: later)
    monkeypatch.setattr(schema, "_boot_id", lambda: "second" if reboot else "first")
    monkeypatch.setattr(time, "time", lambda: date)
    node = restored(tmp_path)
    assert bool(node.findings()) == stays_open
    assert call_home(node, 2 * DAY, 12) == []
    assert "beacon" in [each.kind for each in node.findings()]


def test_a_day_of_new_alerts_keeps_to_the_budget_of_writes(tmp_path):
    infect(node := new_node())
    table, file, start = node.responder.findings, saved(node, tmp_path), time.monotonic()
    assert not file.is_due(start + 60) and file.is_due(start + HOUR + 60)
    written = 0
    for now in np.arange(start, start + DAY, 60):
        table.note_order()
        if file.is_due(now):
            file.write(file.snapshot(now))
            written += (tmp_path / FILE).stat().st_size
    assert 0 < written < findings_file.MAX_BURST_BYTES


@pytest.mark.parametrize(
    "content", [b"{", b"[]", b'{"uptime":[null,0],"findings":[[1]]}', b'{"uptime":[null,"x"]}']
)
def test_a_whole_file_with_the_wrong_content_costs_only_the_findings(tmp_path, content):
    packed = np.frombuffer(zlib.compress(content), np.uint8)
    TensorFile(tmp_path, "findings", "zlib-json", Problems()).write_if_changed({"findings": packed})
    assert restored(tmp_path, problems := Problems()).findings() == []
    assert "notes and alerts are lost" in dict(problems.listed())[FILE]
