import numpy as np

from fogward_agent.replay.reordering import WINDOW, in_observed_order
from fogward_core.base.flows import FlowBatch
from tests.flows import flows


def test_a_log_that_is_shuffled_within_the_window_comes_out_whole_and_in_order():
    log = flows(4 * WINDOW)
    lateness = np.random.default_rng(0).uniform(0, WINDOW, len(log))
    shuffled = log[np.argsort(np.arange(len(log)) + lateness)]
    batches = (shuffled[start : start + 1024] for start in range(0, len(log), 1024))
    parts = list(in_observed_order(batches))
    assert max(map(len, parts)) < 2 * WINDOW
    assert (FlowBatch.concat(parts).id == log.id).all()
