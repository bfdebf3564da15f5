import json

import numpy as np
import pytest

from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.verdicts import Verdicts
from fogward_generator.node_sender import VERDICT_TIMEOUT, NodeSender
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import ScriptedName, TrafficScript
from fogward_proto.mqtt import codec
from fogward_proto.runtime.topics import OFFLINE, ONLINE
from tests.flows import flows


@pytest.mark.parametrize(
    "end",
    [
        lambda sender: sender.on_status(OFFLINE),
        lambda sender: sender.expire_late_batches(VERDICT_TIMEOUT),
        NodeSender.expire_all_batches,
    ],
)
def test_every_flow_that_is_sent_ends_as_judged_or_lost(end):
    board, sent = Scoreboard(["a"]), []
    sender, score, every = NodeSender("a", board), board.nodes["a"], np.ones(7, bool)
    sender.queue.extend(
        TrafficScript(flows(7), np.arange(7.0), every * 0, every, ~every, every * np.inf)
    )
    sender.on_status(ONLINE)
    for until in (0, 2, 6):  # batches of 1, 2 and 4
        sender.send(until, 0.0, lambda _, payload: sent.append(payload))

    second = codec.unpack_flows(sent[1])
    allowed = Verdicts(np.zeros(2, np.uint8), np.zeros(2), np.zeros(2))
    ids = codec.join_flows([second]).id
    sender.on_verdicts(codec.encode_verdicts(ids, allowed, second.numbered))
    assert (score.flows_judged, score.flows_lost, sender.backlog) == (2, 1, 4)

    end(sender)
    assert (score.batches_sent, score.flows_sent, score.flows_lost, sender.backlog) == (3, 7, 5, 0)


def test_names_are_sent_before_the_flows_that_follow_them():
    sender, sent, every = NodeSender("a", Scoreboard(["a"])), [], np.ones(2, bool)
    names = [NameRecord(at, NameKind.LOOKUP, bytes(16), "a.com") for at in (0.5, 1.5)]
    columns = np.array([1.0, 2.0]), every * 0, every, ~every, every * np.inf
    sender.queue.extend(TrafficScript(flows(2), *columns, [ScriptedName(n.at, n) for n in names]))
    sender.on_status(ONLINE)
    for until in (1, 2):
        sender.send(until, 0.0, lambda *message: sent.append(message))
    assert [topic for topic, _ in sent] == [sender.topics.names, sender.topics.flows] * 2
    assert [codec.decode_names(payload)[1] for _, payload in sent[::2]] == [names[:1], names[1:]]


def test_alerts_and_sanctions_reach_the_scoreboard():
    board = Scoreboard(["a"])
    for event, host in (("alert", "10.0.0.1"), ("sanction", "10.0.0.2"), ("release", "10.0.0.3")):
        message = json.dumps({"event": event, "host": host, "action": "block"})
        NodeSender("a", board).on_event(message.encode())
    assert (board.nodes["a"].alerted, board.nodes["a"].sanctioned) == ({"10.0.0.1"}, {"10.0.0.2"})
