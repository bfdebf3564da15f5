import asyncio

import numpy as np
import pytest

from fogward_core.errors import InputError
from fogward_proto.fedavg.client_replies import RoundBase, RoundResponder
from fogward_proto.fedavg.masking import MAX_WEIGHT, WORD, Masker, round_context, unmasked_mean
from fogward_proto.pki import authority
from fogward_proto.pki.identity import Identity
from fogward_proto.v1 import aggregation_pb2 as wire

BASE, RADIUS = np.array([1, 0], np.float32), 30.0
CONTEXT = round_context("hub", 1, b"model")


@pytest.fixture
def keys(tmp_path):
    authority.create_fleet(tmp_path / "keys", 5, aggregators=["hub"])
    return tmp_path / "keys"


def masker(keys, name, update=(0, 0), samples=1, context=CONTEXT):
    return Masker(Identity.load(keys / name), "hub", context, np.array(update, float), samples)


def maskers(keys, *updates):
    return [masker(keys, f"node-{number}", *each) for number, each in enumerate(updates, 1)]


def mask_all(members):
    return [each.mask([each.key for each in members]) for each in members]


def mean_of(masked, members):
    seeds = [each.reveal(masked[0].roster) for each in members]
    return unmasked_mean(BASE, RADIUS, [each.words for each in masked], seeds)


def test_the_masks_cancel_in_the_weighted_mean(keys):
    members = maskers(keys, ((1, -2), 1), ((4, -2), 2), ((-3, 2), 1))
    masked = mask_all(members)
    mean = mean_of(masked, members)
    assert (mean.parameters.tolist(), mean.samples) == ([2.5, -1], 4)
    # Each plain word, the weight among them, is within 2**28 of 0.
    words = np.frombuffer(b"".join(each.words for each in masked), WORD).astype(np.int64)
    assert np.abs(words).min() > 2**28


def test_the_largest_updates_and_counts_do_not_wrap_and_buy_bounded_weight(keys):
    members = maskers(keys, *[((-RADIUS, 0), 1e12)] * 3)
    mean = mean_of(mask_all(members), members)
    assert (mean.parameters.tolist(), mean.samples) == ([1 - RADIUS, 0], 3 * MAX_WEIGHT)


def test_a_sum_with_a_part_missing_is_refused(keys):
    members = maskers(keys, *[((1, 1), 1)] * 4)
    with pytest.raises(InputError, match="did not cancel"):
        mean_of(mask_all(members)[:3], members[:3])


def test_a_late_update_completes_no_second_sum(keys):
    members = maskers(keys, ((1, 1), 1), ((2, 2), 1), ((3, 3), 1), ((9, 9), 1))
    first, survivors = mask_all(members), members[:3]
    second = mask_all(survivors)
    assert mean_of(second, survivors).parameters.tolist() == [3, 2]
    with pytest.raises(InputError, match="only the latest roster"):
        survivors[0].reveal(first[0].roster)
    with pytest.raises(InputError, match="in a sum already"):
        survivors[0].mask([each.key for each in members])
    seeds = [*(each.reveal(second[0].roster) for each in survivors)]
    seeds.append(members[3].reveal(first[0].roster))
    with pytest.raises(InputError, match="did not cancel"):
        unmasked_mean(BASE, RADIUS, [each.words for each in first], seeds)


def test_a_member_checks_the_roster_itself(keys, tmp_path):
    authority.create_fleet(tmp_path / "other", 3)
    authority.revoke(keys, ["node-5"])
    own, second, third = maskers(keys, (), (), ())
    swapped = masker(keys, "node-3").key
    swapped.public = masker(keys, "hub").key.public
    cases = {
        "3 to 256 members, not 2": [],
        "twice": [masker(keys, "node-2").key],
        "put itself": [masker(keys, "hub").key],
        "does not match": [swapped],
        "for this round and model": [
            masker(keys, "node-3", context=round_context("hub", 1, b"")).key
        ],
        "not from this fleet": [masker(tmp_path / "other", "node-3").key],
        "cannot take part": [masker(keys, "operator").key],
        "revoked": [masker(keys, "node-5").key],
        "malformed": [wire.RoundKey(public=bytes(32), certificate=third.key.certificate)],
    }
    for reason, further in cases.items():
        with pytest.raises(InputError, match=reason):
            own.mask([own.key, second.key, *further])
    with pytest.raises(InputError, match="lacks this member"):
        own.mask([second.key, third.key, masker(keys, "node-4").key])


def test_a_member_that_only_masks_does_not_even_train_for_a_plain_round(keys):
    answers = RoundResponder(None, Identity.load(keys / "node-1"), "hub", masked_only=True)
    summons = wire.FromAggregator(summons=wire.Summons(seconds=1))
    with pytest.raises(InputError, match="asks for an unmasked update"):
        asyncio.run(answers.reply(summons, RoundBase(b"model", BASE, 0)))
