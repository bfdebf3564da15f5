"""The driver. Its detector here is the count of failures, whose verdicts no prior can change."""

import re

import numpy as np
import pytest

from fogward_agent.replay.decisions import open_decision_log
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_core.base.addresses import address_column
from fogward_core.base.flows import TCP, FlowBatch, Phase
from fogward_core.devices.site import Site
from fogward_lab.experiments.captures.baselines import FailedConnections
from tests.lab.report.logs import NOW, probes, write_log


def steps_of(tmp_path, rows):
    node = ReplayNode(FailedConnections(), Site())
    return node, node.play(read_files([write_log(tmp_path / "conn.log", rows)], pytest.fail))


def test_behaviour_is_that_of_the_moment_and_not_of_the_batch(tmp_path):
    node, steps = steps_of(tmp_path, probes(400))
    told = {
        decision.response: (decision.reason, node.explain_decision(decision, step))
        for step in steps
        for decision in step.decisions
    }
    for response in ("note", "block"):
        reason, seen = told[response]
        ports = int(re.match(r"tried (\d+) ports", reason)[1])
        assert ports < 40 and f"Tried {ports} ports" in [each.sentence for each in seen]


def test_sanctions_of_hosts_that_never_return_do_not_fill_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr("fogward_core.response.sanction_table.MAX_RECORDS", 2)
    scans = [probes(40, f"203.0.113.{n}", NOW + 3600 * n) for n in range(5)]
    _, steps = steps_of(tmp_path, [row for scan in scans for row in scan])
    assert len({each.suspect.host for step in steps for each in step.decisions}) == 5


def test_a_flow_that_is_reported_again_counts_once():
    src, dst = address_column(["192.168.1.9", "192.168.1.2"])
    flow = {"start": NOW, "src": src, "dst": dst, "src_port": 1, "dst_port": 2, "protocol": TCP}
    twice = FlowBatch.of(id=[7, 7], duration=[1, 2], phase=Phase.UPDATE, handshake=0, **flow)
    node = ReplayNode(FailedConnections(), Site())
    steps = list(node.play([twice, twice[:0], twice]))
    assert node.flows == 1
    assert np.concatenate([step.flagged for step in steps]).all()
    assert np.concatenate([step.newly_flagged for step in steps]).tolist() == [1, 0, 0, 0]


def test_a_log_of_decisions_that_outgrows_memory_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("fogward_agent.replay.decisions.MAX_BYTES_IN_MEMORY", 100)
    decisions = [each for step in steps_of(tmp_path, probes(400))[1] for each in step.decisions]
    with open_decision_log(lambda _: None) as kept:
        for _ in range(3):
            kept.add(decisions)
        assert list(kept) == list(kept) == [e.json | {"name": None} for e in decisions] * 3 != []
