"""The demo's scenario through real nodes with no sockets: the same figures, in a few seconds."""

import numpy as np

from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_generator.defaults import DEMO_SECONDS, SPEED
from fogward_generator.scenario import Scenario
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import ScriptQueue

STEP_SECONDS = 0.5


def run_fleet(seed, gossip=True, prior="demo", size=8):
    names = [f"node-{number}" for number in range(size)]
    nodes = [Node(name, Pooled(DIMENSION, read_prior(prior))) for name in names]
    board, cues, random = (
        Scoreboard(names),
        [ScriptQueue() for _ in names],
        np.random.default_rng(seed),
    )
    ((_, scripts),) = Scenario(size, seed).episodes(DEMO_SECONDS * SPEED)
    for cue, script in zip(cues, scripts, strict=True):
        cue.extend(script)
    for now in np.arange(STEP_SECONDS, DEMO_SECONDS + 2 * STEP_SECONDS, STEP_SECONDS):
        until = now * SPEED if now <= DEMO_SECONDS else np.inf
        for node, cue in zip(nodes, cues, strict=True):
            step(node, cue, board, until, now)
            if gossip and random.random() < 0.6:
                swap(node, nodes[random.integers(size)], now)
    return board.summary()


def step(node, cue, board, until, now):
    score = board.nodes[node.name]
    notices = node.observe_names(cue.names(until), now)
    if script := cue.reports(until):
        judgement = node.judge(script.records, now)
        board.sent(node.name, script)
        board.judged(node.name, script, judgement.verdicts)
        score.sanctioned.update(event.sanction.host for event in judgement.events)
        notices += judgement.notices
    score.alerted.update(each.host for each in notices if each.event == "alert")
    labels = cue.labels(until)
    score.labels_sent += len(labels)
    node.teach(labels, now)
    catch_up(node.detector)
    if summary := node.ledger.draft(now):
        node.ledger.publish(summary, now)


def swap(one, other, now):
    for giver, taker in ((one, other), (other, one)):
        for summary in giver.ledger.newer_than(taker.ledger.digest()):
            taker.ledger.receive(summary, now)
        catch_up(taker.detector)
