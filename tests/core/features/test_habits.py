import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from fogward_core.base.addresses import ADDRESS, address_column, pack_address
from fogward_core.base.flows import FlowBatch
from fogward_core.base.macs import device_key
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.context import CONTEXT
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.habits import DeviceHabits
from fogward_core.features.scaling import scale
from tests.flows import flows
from tests.sensors import (
    HOUR,
    NEW_CLOUD,
    SENSOR,
    UNANSWERED,
    beacon,
    calls,
    in_order,
    new_node,
    new_pipeline,
    settled,
    sweep,
    wary_of_beacons,
)


def contexts(*batches, pipeline=None):
    """With every flow taken for harmless."""
    pipeline, parts = pipeline or new_pipeline(), []
    for batch in batches:
        for part in pipeline.describe(batch):
            everyone = np.ones(len(part.rows), bool)
            pipeline.update_habits(part, everyone, ~everyone)
            parts.append(part.context)
    return np.concatenate(parts)


def last(*batches, **options):
    return dict(zip(CONTEXT, contexts(*batches, **options)[-1], strict=True))


def alerts(judgement):
    return [each for each in judgement.notices if each.event == "alert"]


def sentences(node, host=SENSOR):
    return " ".join(each.sentence for each in node.explain(host, 0).behaviour)


def test_a_departure_shows_against_the_devices_own_peers_ports_and_volumes():
    usual = last(calls(SENSOR, 0, HOUR, 60))
    assert (usual["new_peer"], usual["new_port"]) == (0, 0)
    assert usual["usual_to_peer"] == pytest.approx(11, abs=1)
    assert usual["excess_flows"] < 0.01
    odd = last(calls(SENSOR, 0, HOUR, 60), beacon(SENSOR, HOUR, HOUR + 240))
    assert (odd["new_peer"], odd["new_port"], odd["peer_trust"]) == (1, 1, 0)
    assert odd["excess_flows"] > 2
    assert last(calls(SENSOR, 0, HOUR, 60), flows(1, SENSOR, "198.51.100.9", HOUR))["new_peer"] == 0


def test_nothing_is_new_about_a_device_with_no_habit():
    seen = last(beacon(SENSOR, 0, 90))
    assert (seen["acquaintance"], seen["new_peer"], seen["excess_flows"]) == (0, 0, 0)


def test_regularity_tells_a_timer_from_chance():
    timer = last(beacon(SENSOR, 0, 90))
    assert (timer["beat"], timer["regularity"]) == pytest.approx((3, 1), abs=0.01)
    at_random = 1.7e9 + np.random.default_rng(0).exponential(3, 60).cumsum()
    assert last(flows(60, start=at_random))["regularity"] < 0.4


def test_the_social_context_comes_from_who_talks_to_whom():
    hub, sensors = "10.1.0.9", ["10.1.0.1", "10.1.0.2", "10.1.0.3"]
    talk = in_order(*(calls(each, 0, HOUR, 60, hub) for each in sensors))
    assert last(talk, flows(1, sensors[0], hub, HOUR))["peer_friends"] == 2
    assert last(talk, flows(1, "10.1.0.4", hub, HOUR))["peer_friends"] == 3
    answer = last(talk, flows(1, hub, sensors[0], HOUR))
    assert (answer["host_callers"], answer["peer_trust"]) == (3, 0)


def test_the_size_of_the_batches_makes_no_difference():
    traffic = in_order(calls(SENSOR, 0, HOUR, 20), beacon("10.1.0.2", 900, 2000))
    in_sevens = [traffic[start : start + 7] for start in range(0, len(traffic), 7)]
    assert_allclose(scale(contexts(*in_sevens)), scale(contexts(traffic)), atol=2e-3)


def test_a_habit_follows_the_mac_and_the_next_holder_of_the_address_has_none():
    site = Site()
    pipeline = new_pipeline(site)
    site.load_neighbours({SENSOR: "02:00:00:00:00:01"})
    contexts(calls(SENSOR, 0, HOUR, 60), pipeline=pipeline)
    site.load_neighbours({SENSOR: "02:00:00:00:00:02", "10.1.0.50": "02:00:00:00:00:01"})
    assert last(flows(1, "10.1.0.50", at=HOUR), pipeline=pipeline)["acquaintance"] > 5
    assert last(flows(1, SENSOR, at=HOUR), pipeline=pipeline)["acquaintance"] == 0


def test_habits_are_bounded_and_a_flood_of_addresses_displaces_no_settled_device():
    pipeline = new_pipeline()
    forged = [f"10.{2 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(40_000)]
    far = [f"100.{64 + (n >> 8 & 63)}.{n & 255}.1" for n in range(40_000)]
    contexts(
        calls(SENSOR, 0, HOUR, 60),
        flows(40_000, forged, far, HOUR, gap=0.01),
        flows(40_000, "10.1.0.2", far, HOUR + 400, gap=0.01),
        calls(SENSOR, HOUR + 800, 2 * HOUR, 60),
        pipeline=pipeline,
    )
    assert sum(array.nbytes for array in pipeline.habits.save().values()) < 1.3e6
    assert last(calls(SENSOR, 2 * HOUR, 2 * HOUR + 60, 60), pipeline=pipeline)["peer_trust"] > 15


def test_habits_are_saved_whole_and_a_damaged_state_is_refused():
    state, book = settled().habits.save(), DeviceHabits()
    book.load(state)
    assert_equal(book.save(), state)
    for harm in (
        {"peers.values": -state["peers.values"]},
        {"ports.device": np.zeros(7, np.uint64)},
    ):
        with pytest.raises(InputError):
            book.load(state | harm)
    assert_equal(book.save(), state)


def test_traffic_under_suspicion_does_not_become_habit():
    node = settled(wary_of_beacons())
    judgement = node.judge(
        in_order(calls(SENSOR, HOUR, 4 * HOUR, 60), beacon(SENSOR, HOUR, 4 * HOUR))
    )
    assert (judgement.verdicts.action[-100:] > 0).mean() > 0.9
    node.judge(beacon(SENSOR, 4 * HOUR, 4 * HOUR + 9))
    assert f"Called {NEW_CLOUD} 20" in sentences(node)
    assert "about every 3 s; usually never" in sentences(node)
    assert node.habits.save()["volumes.values"][:, 1].max() < 20, "not by its usual calls either"


def test_endless_retries_do_not_become_habit_and_earn_no_sanction():
    node = new_node()
    judgement = node.judge(calls(SENSOR, 0, 6 * HOUR, 6, dst_port=6667, **UNANSWERED))
    assert judgement.events == []
    assert node.habits.devices == 0


def test_a_loud_attack_is_caught_before_any_habit_exists():
    (first, *_) = new_node().judge(attack := sweep(SENSOR, 0)).events
    assert first.sanction.at - attack.start[0] < 10


@pytest.mark.parametrize("gap", [1, 2, 5, 20])
@pytest.mark.parametrize("size", [(500, 350), (1800, 4800)], ids=["plain", "tls"])
def test_a_sensor_that_connects_for_each_reading_is_left_alone_even_if_its_server_moves(gap, size):
    sizes = {"src_bytes": size[0], "dst_bytes": size[1], "duration": 0.05}
    moved = calls(SENSOR, HOUR, 2 * HOUR, gap, NEW_CLOUD, **sizes)
    assert (
        new_node().judge(FlowBatch.concat([calls(SENSOR, 0, HOUR, gap, **sizes), moved])).events
        == []
    )


def test_explain_names_what_counted_the_usual_value_and_the_source_of_the_view():
    node = settled()
    node.judge(sweep(SENSOR, HOUR, 400))
    found = node.explain(SENSOR, 0)
    assert sum(each.share for each in found.behaviour) > 0.8
    assert "Used TCP port 23 400 times" in sentences(node)
    assert "of them local; usually at most 1" in sentences(node)
    assert found.influences[0][:3] == ("prior", "prior", True)


@pytest.mark.parametrize("first_seen", [0, 100, 290])
def test_a_new_device_that_never_changes_is_within_its_habit_from_the_start(first_seen):
    node, polls = new_node(), calls(SENSOR, first_seen, HOUR, 2, dst_port=80, dst_bytes=600)
    judgement = node.judge(in_order(polls, calls(SENSOR, first_seen, HOUR, 30, NEW_CLOUD)))
    assert (judgement.events, alerts(judgement)) == ([], [])
    assert last(calls(SENSOR, first_seen, 1000, 2))["excess_flows"] < 0.1


@pytest.mark.parametrize("gap", [2, 10])
def test_retries_during_an_outage_of_the_uplink_earn_nothing(gap):
    judgement = settled().judge(calls(SENSOR, HOUR, 2 * HOUR, gap, **UNANSWERED))
    assert (judgement.events, judgement.notices) == ([], [])


def test_the_hashes_under_which_habits_are_saved_never_change():
    hosts = np.array([pack_address("10.0.0.1"), device_key("aa:bb:cc:dd:ee:ff")], ADDRESS)
    src, dst = (
        address_column(["10.0.0.1", "10.0.0.2"]),
        address_column(["192.0.2.9", "2001:db8::1"]),
    )
    keys = FlowKeys.of(
        hosts, src, dst, np.zeros(2, bool), *np.array([[6, 17], [443, 53]], np.uint16)
    )
    assert keys.device.tolist() == [7148632880822074126, 10683232661635486004]
    assert keys.peer.tolist() == [5587384007643909040, 11921240709804448725]
    assert keys.port.tolist() == [393659, 1114165]
