import numpy as np
import pytest

from fogward_core.base.verdicts import Labels
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.exchange import MAX_SUMMARY_BYTES
from fogward_core.federation.gossip.membership import DEAD_ROUNDS, GossipTarget, Liveness
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_lab.simulator.fleet import INTERVAL, Fleet
from fogward_lab.simulator.network import Network
from fogward_lab.simulator.stations import Participant
from tests.agent.harness import scan

WIDTH = 4
FADING = 0.05  # a node fades a silent origin, and that origin does not
ROWS = np.random.default_rng(0).normal(size=(50, WIDTH))


def participant(number, detector="pooled", tamper=None):
    return Participant.of_detector(f"node-{number}", make_detector(detector, WIDTH), tamper)


def fleet_of(size, seed=0, **options):
    return Fleet([participant(number) for number in range(size)], seed, **options)


def teach(fleet, *numbers):
    for number in numbers:
        taught = fleet.stations[f"node-{number}"].participant
        rows = np.random.default_rng(number).normal(size=(20, WIDTH))
        taught.detector.learn(rows, taught.detector.decide(rows), rows[:, 0] > 0)
        taught.ledger.note_labels(len(rows), fleet.now, missed=True)
    fleet.run(1)
    # A fleet in which nothing was released would agree at once.
    assert all(fleet.stations[f"node-{number}"].released for number in numbers)


def scores(fleet):
    fleet.catch_up()
    return np.array([s.participant.detector.decide(ROWS).score for s in fleet.stations.values()])


def opinions(fleet, name):
    tables = (station.gossiper.membership for station in fleet.stations.values())
    return {
        table.state(table.members[name], fleet.now) if name in table.members else None
        for table in tables
        if table.name != name
    }


def rounds_until(fleet, condition):
    return fleet.run_until(condition, 100 * INTERVAL) / INTERVAL


def test_the_same_seed_gives_the_same_run():
    def run(seed):
        fleet = fleet_of(6, seed, network=Network(loss=0.2))
        teach(fleet, 0, 3)
        fleet.run(200)
        return [(s.sent_bytes, s.exchanges) for s in fleet.stations.values()], scores(
            fleet
        ).tolist()

    assert run(1) == run(1) != run(2)


def test_a_partition_of_hours_heals_to_one_model_with_the_seeds_gone():
    fleet = fleet_of(10)
    fleet.run(10 * INTERVAL)
    fleet.leave("node-0")
    fleet.leave("node-1")
    fleet.partition([f"node-{number}" for number in range(2, 6)])
    teach(fleet, 2, 9)
    fleet.run(3 * 3600)
    apart = scores(fleet)
    assert np.ptp(apart[:4], axis=0).max() < FADING < 1 < np.abs(apart[0] - apart[7]).max()
    assert opinions(fleet, "node-9") == {Liveness.ALIVE, Liveness.DEAD}

    fleet.heal()
    assert rounds_until(fleet, fleet.agrees) < 5
    assert np.ptp(scores(fleet), axis=0).max() < FADING
    assert rounds_until(fleet, lambda: opinions(fleet, "node-9") == {Liveness.ALIVE}) < 5


def test_news_gets_through_heavy_loss_and_nobody_is_taken_for_dead():
    fleet = fleet_of(16, network=Network(loss=0.3), job_seconds=None)
    teach(fleet, 5)
    assert rounds_until(fleet, fleet.agrees) < 10
    for _ in range(40):
        fleet.run(INTERVAL)
        assert Liveness.DEAD not in opinions(fleet, "node-5")


def test_dead_peers_do_not_slow_the_spread():
    fleet = fleet_of(32, job_seconds=None)
    fleet.run(10 * INTERVAL)
    for number in range(8, 32):
        fleet.leave(f"node-{number}")
    teach(fleet, 5)
    assert rounds_until(fleet, fleet.agrees) < 5


def test_a_frozen_node_is_suspected_then_dead_and_alive_again_once_it_thaws():
    fleet = fleet_of(8)
    fleet.run(5 * INTERVAL)
    assert opinions(fleet, "node-4") == {Liveness.ALIVE}
    fleet.freeze("node-4")
    assert rounds_until(fleet, lambda: opinions(fleet, "node-4") == {Liveness.SUSPECT}) <= 12
    assert rounds_until(fleet, lambda: opinions(fleet, "node-4") == {Liveness.DEAD}) <= DEAD_ROUNDS
    assert opinions(fleet, "node-3") >= {Liveness.ALIVE}
    fleet.thaw("node-4")
    assert rounds_until(fleet, lambda: opinions(fleet, "node-4") == {Liveness.ALIVE}) < 5


def test_a_node_that_moves_is_reached_at_its_new_address():
    fleet = fleet_of(8)
    fleet.run(20 * INTERVAL)
    mover = fleet.stations["node-4"].participant
    fleet.leave("node-4")
    address = fleet.join(mover).address
    fleet.run(20 * INTERVAL)
    others = [s.gossiper.membership for name, s in fleet.stations.items() if name != "node-4"]
    assert {table.members["node-4"].reached_at for table in others} == {address}


def test_a_new_node_starts_warm_from_nameless_seeds_however_many_messages_it_takes():
    fleet = fleet_of(48, job_seconds=None)
    teach(fleet, *range(48))
    assert rounds_until(fleet, fleet.agrees) < 10
    held = fleet.stations["node-7"].participant.ledger.held()
    assert sum(len(each.sealed) for each in held) > 1.5 * MAX_SUMMARY_BYTES

    addresses = "10.9.9.8:7470", "10.9.9.9:7470", fleet.stations["node-7"].address
    new = fleet.join(
        participant(48), [GossipTarget(None, each) for each in addresses], addresses[0]
    )
    assert fleet.run_until(fleet.agrees, INTERVAL) < 10
    assert len(new.gossiper.membership.members) == 48


def test_two_kinds_of_node_find_their_own_through_each_other():
    kinds = ["threshold", "threshold", "pooled", "fhats", "pooled", "fhats"]
    fleet = Fleet([participant(*each) for each in enumerate(kinds)], 0)
    teach(fleet, 2, 3)
    fleet.run(15 * INTERVAL)
    pooled, fhats = fleet.stations["node-4"], fleet.stations["node-5"]
    assert set(pooled.gossiper.digest()) == {"node-2"}
    assert set(fhats.gossiper.digest()) == {"node-3", "node-5"}
    assert pooled.refused == fhats.refused == 0
    assert pooled.gossiper.membership.members["node-5"].refusal.startswith("it runs 'fhats/")
    assert opinions(fleet, "node-5") == {Liveness.ALIVE}


def test_a_liar_releases_what_its_hook_makes_and_keeps_its_own_model():
    def negate(tensors):
        tensors["sums"] *= -1
        return tensors

    fleet = Fleet([participant(0, tamper=negate), participant(1)], 0)
    teach(fleet, 0)
    fleet.run(2 * INTERVAL)
    liar, victim = fleet.stations.values()
    assert victim.refused and not victim.gossiper.digest()
    assert (liar.participant.detector.export()["sums"][:, 0] > 0).all()


def test_whole_nodes_teach_each_other():
    prior = read_prior("starter")
    nodes = [Node(name, make_detector("pooled", DIMENSION, prior=prior)) for name in "abc"]
    fleet = Fleet([Participant.of_node(node) for node in nodes], 0)
    flows = scan(0, 50)
    nodes[2].judge(flows, fleet.now)
    nodes[2].teach(Labels(flows.id, np.ones(50, bool)), fleet.now)
    fleet.run(4 * INTERVAL)
    assert nodes[0].detector.trust["c"].weight == nodes[1].detector.trust["c"].weight == 1


def test_impossible_set_ups_are_refused():
    with pytest.raises(InputError, match="loss is from 0 to 1"):
        Network(loss=20)
    with pytest.raises(InputError, match="node-1 is already in the fleet"):
        fleet_of(2).join(participant(1))
