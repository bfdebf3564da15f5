from dataclasses import replace

import numpy as np
import pytest

from fogward_generator.traffic.site import SimulatedSite
from tests.flows import flows
from tests.sensors import (
    HOUR,
    UNANSWERED,
    beacon,
    calls,
    in_order,
    new_node,
    sanctioned,
    settled,
    sweep,
    wary_of_beacons,
)

SENSORS = [f"10.1.0.{number}" for number in range(1, 201)]
START, END = 2 * HOUR, 3 * HOUR


def fleet_after(change, spacing):
    """Two quiet hours; then one sensor after another changes."""
    traffic = [calls(each, n * 0.6, END, 120) for n, each in enumerate(SENSORS)]
    traffic += [
        part for n, each in enumerate(SENSORS) for part in change(each, START + n * spacing)
    ]
    node = wary_of_beacons()
    return node, node.judge(in_order(*traffic))


def drifts(judgement):
    return [notice for notice in judgement.notices if notice.event == "drift"]


def update(sensor, at):
    download = flows(1, sensor, "192.0.2.50", at, dst_packets=4000, dst_bytes=6e6, duration=8.0)
    return download, beacon(sensor, min(at + 40, END), END)


def test_the_new_firmwares_ways_would_sanction_a_device_by_itself():
    assert sanctioned(settled(wary_of_beacons()).judge(in_order(*update(SENSORS[0], START)))) == {
        SENSORS[0]
    }


@pytest.mark.parametrize("spacing", [0, 10])
def test_a_roll_out_to_200_sensors_makes_one_notice_and_no_sanction(spacing):
    node, judgement = fleet_after(update, spacing)
    assert sanctioned(judgement) == set()
    assert len(drifts(judgement)) == 1
    alone = wary_of_beacons()
    alone.habits.load(node.habits.save())
    assert alone.judge(beacon(SENSORS[0], END, END + HOUR)).events == []


def test_a_worm_that_spreads_to_every_sensor_is_still_stopped():
    def infection(sensor, at):
        return beacon(sensor, at, at + 600), sweep(sensor, at + 30, size=150, gap=1)

    _, judgement = fleet_after(infection, spacing=10)
    assert sanctioned(judgement) == set(SENSORS)
    assert drifts(judgement) == []


def test_a_flood_of_requests_from_every_sensor_is_no_roll_out():
    def requests(sensor, at):
        return [calls(sensor, at, at + 60, 0.2, "192.0.2.66", dst_port=80, dst_bytes=900)]

    # Five a second is no loud flood, and soon too fast to be like the labelled beacons.
    _, judgement = fleet_after(requests, spacing=0.1)
    alerted = {notice.host for notice in judgement.notices if notice.event == "alert"}
    assert len(alerted | sanctioned(judgement)) >= 0.95 * len(SENSORS)
    assert drifts(judgement) == []


def test_an_ordinary_day_raises_no_drift_notice():
    day = SimulatedSite(0, seed=31).traffic(0, 8 * HOUR, []).flows
    day = in_order(replace(day, id=np.arange(len(day), dtype=np.uint64)))
    judgement = new_node().judge(day)
    assert (drifts(judgement), judgement.events) == ([], [])


def test_an_outage_earlier_in_the_day_does_not_make_a_roll_out_suspect():
    def after_an_outage(sensor, at):
        return calls(sensor, HOUR, HOUR + 600, 3, **UNANSWERED), *update(sensor, at)

    assert sanctioned(fleet_after(after_an_outage, spacing=1)[1]) == set()


def test_a_slow_roll_out_is_recognised_though_its_first_devices_were_sanctioned():
    _, judgement = fleet_after(update, spacing=200)
    assert sanctioned(judgement) <= set(SENSORS[:4])


def test_guessing_logins_together_is_no_roll_out():
    def guesses(sensor, at):
        login = {"dst_port": 22, "src_bytes": 2200, "dst_bytes": 3200, "duration": 2.5}
        return [calls(sensor, at, at + 600, 2, "192.0.2.66", **login)]

    assert sanctioned(fleet_after(guesses, spacing=1)[1]) == set(SENSORS)
