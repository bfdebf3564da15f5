from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fogward_core.base.verdicts import Labels
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.ledger import RELEASE_TIMEOUT, SILENT_HALF_LIFE, MergeResult
from fogward_core.jobs import catch_up
from fogward_core.node import Node
from tests.fleet_in_memory import swap
from tests.flows import flows

PROBE = np.full((1, DIMENSION), 0.3)


def node(name, detector="pooled"):
    return Node(name, make_detector(detector, DIMENSION))


def teach(pupil, count=10, now=0):
    batch = flows(count)
    pupil.judge(batch, now)
    pupil.teach(Labels(batch.id, np.ones(count, bool)), now)
    return release(pupil, now)


def release(pupil, now=0):
    if summary := pupil.ledger.draft(now):
        pupil.ledger.publish(summary, now)
    return summary


def test_labels_are_released_in_batches_or_after_a_wait():
    a = node("a")
    assert (release(a), teach(a, 9)) == (None, None)
    assert teach(a, 1).version == (0, 1)
    assert (teach(a, 1, now=50), release(a, 49 + RELEASE_TIMEOUT)) == (None, None)
    assert release(a, 50 + RELEASE_TIMEOUT).version == (0, 2)
    assert release(a, 1e9) is None


def test_summaries_are_relayed_and_only_what_changed_travels():
    a, b, c = map(node, "abc")
    teach(a), teach(b), swap(a, b, 0), swap(b, c, 0)
    assert c.ledger.digest() == {"a": (0, 1), "b": (0, 1)}
    teach(a)
    assert [(each.origin, each.version) for each in a.ledger.newer_than(c.ledger.digest())] == [
        ("a", (0, 2))
    ]


def test_a_mixed_summary_is_not_relayed():
    a, b, c = (node(name, "fhats") for name in "abc")
    teach(a), swap(a, b, 0), release(b), swap(b, c, 0)
    assert list(c.ledger.digest()) == ["b"]


def test_an_old_or_foreign_summary_changes_nothing():
    a, b = node("a"), node("b")
    old, new = teach(a), teach(a)
    assert [b.ledger.receive(each, 0) for each in (new, old, new)] == ["merged", "stale", "stale"]
    with pytest.raises(InputError, match="a runs 'other'"):
        b.ledger.receive(replace(teach(a), basis="other"), 0)
    assert b.ledger.digest() == {"a": (0, 2)}


@pytest.mark.parametrize("detector", ["pooled", "fhats"])
def test_a_node_that_lost_its_state_is_heard_again(detector):
    a, b = node("a", detector), node("b", detector)
    teach(a), teach(a), swap(a, b, 0)
    reborn = node("a", detector)
    teach(reborn)
    reborn.ledger.note_digest(b.ledger.digest())
    swap(reborn, b, 0)
    assert b.ledger.receive(release(reborn), 0) is MergeResult.MERGED
    assert b.ledger.digest()["a"] == (1, 1)


def test_a_silent_origin_fades_and_its_age_outlasts_a_restart():
    a, b, restarted, halved = node("a"), node("b"), node("b"), node("h").detector
    halved.merge("a", teach(a).tensors)
    halved.weigh("a", 0.5)
    swap(a, b, 0)
    restarted.ledger.load(b.ledger.save(SILENT_HALF_LIFE), now=3)
    restarted.tick(3)
    catch_up(restarted.detector), catch_up(halved)
    assert_allclose(restarted.detector.decide(PROBE).score, halved.decide(PROBE).score)
