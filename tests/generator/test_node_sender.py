import numpy as np
import pytest

from fogward_core.base.verdicts import Verdicts
from fogward_generator.node_sender import VERDICT_TIMEOUT, NodeSender
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import TrafficScript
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

    numbered, second = codec.decode_flows(sent[1])
    allowed = Verdicts(np.zeros(2, np.uint8), np.zeros(2), np.zeros(2))
    sender.on_verdicts(codec.encode_verdicts(second.id, allowed, numbered))
    assert (score.flows_judged, score.flows_lost, sender.backlog) == (2, 1, 4)

    end(sender)
    assert (score.batches_sent, score.flows_sent, score.flows_lost, sender.backlog) == (3, 7, 5, 0)
