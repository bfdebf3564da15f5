from collections import Counter
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fogward_core.base.flows import COLUMNS, UNKNOWN, Phase
from fogward_core.devices.site import Site
from fogward_generator.scenario import EPISODE, UNSEEN, Scenario
from fogward_generator.script import ScriptQueue
from fogward_generator.traffic.attacks import ATTACKS, FIRST_QUIET, KINDS
from fogward_generator.traffic.benign_host import HOUR, BenignHost
from fogward_generator.traffic.devices import DEVICES
from fogward_generator.traffic.dns import StubResolver
from fogward_generator.traffic.housekeeping import retries_to_a_dead_server
from fogward_generator.traffic.infections import INFECTIONS
from fogward_generator.traffic.lan import Lan
from fogward_generator.traffic.site import SimulatedSite


@pytest.fixture(scope="module")
def scripts():
    ((_, scripts),) = Scenario(8, seed=1).episodes(EPISODE)
    return scripts


def small(seed):
    return next(Scenario(1, seed).episodes(300))[1][0]


def test_a_seed_fixes_the_traffic():
    first, again = small(5), small(5)
    for name in COLUMNS:
        assert_array_equal(getattr(first.records, name), getattr(again.records, name))
    assert first.names == again.names != small(6).names
    assert not np.array_equal(small(6).records.start, first.records.start)


def test_every_record_is_valid_and_every_flow_ends_once(scripts):
    for script in scripts:
        script.records.check()
        assert (np.diff(script.due) >= 0).all()
    ids = np.concatenate([script.records.id for script in scripts])
    ended = np.concatenate([script.records.id[script.last] for script in scripts])
    assert len(ended) == len(np.unique(ended)) == len(np.unique(ids)) > 50_000


def test_every_attack_and_infection_occurs_and_some_overlap(scripts):
    assert (len(ATTACKS), len(INFECTIONS)) == (17, 5)
    assert set(np.concatenate([script.kind for script in scripts])) == set(range(23))
    attacks = scripts[0][scripts[0].kind > 0]
    assert np.count_nonzero(np.diff(attacks.kind)) > 100


def test_nodes_report_as_conntrack_or_as_zeek(scripts):
    conntrack, zeek = scripts[0].records, scripts[1].records
    assert (set(conntrack.phase), set(zeek.phase)) == (set(Phase), {Phase.END})
    assert (conntrack.src_packets[conntrack.phase == Phase.START] == UNKNOWN).all()


def test_few_flows_are_labelled_and_only_afterwards(scripts):
    for script in scripts:
        told = np.isfinite(script.label_due)
        assert 0.03 < told.sum() / script.last.sum() <= 0.04
        assert (script.label_due[told] >= script.due[told] + 30).all()


@pytest.mark.parametrize("attack", UNSEEN)
def test_an_unseen_attack_is_labelled_at_one_node_before_the_others_meet_it(scripts, attack):
    parts = [script[script.kind == KINDS.index(attack)] for script in scripts]
    (lesson,) = [part for part in parts if not part.unseen.any()]
    assert 9 <= np.isfinite(lesson.label_due).sum() <= 10
    for part in parts:
        if part is not lesson:
            assert part.unseen.all() and np.isinf(part.label_due).all()
            assert part.records.start.min() > lesson.records.start.max()


def test_quiet_infections_get_no_label_and_strike_devices_that_make_no_attack(scripts):
    for script in scripts:
        quiet = script[script.kind >= FIRST_QUIET]
        loud = script[(script.kind > 0) & (script.kind < FIRST_QUIET)]
        assert np.isinf(quiet.label_due).all() and not quiet.unseen.any()
        hosts = set(quiet.records.src.tolist())
        assert len(hosts) == 2 and not hosts & set(loud.records.src.tolist())


def test_most_inbound_flows_are_benign(scripts):
    ended = [script[script.last] for script in scripts]
    inbound = [each.kind[~Site().local.contains(each.records.src)] for each in ended]
    assert 0.1 < (np.concatenate(inbound) > 0).mean() < 0.5


def test_each_node_has_its_own_mix_of_devices():
    mixes = [Counter(SimulatedSite(number, seed=1).kinds) for number in range(8)]
    assert len({frozenset(mix.items()) for mix in mixes}) == 8
    assert set().union(*mixes) == set(DEVICES)


def benign_host(seed, hours):
    lan = Lan(0, 20)
    traits, maker, random = map(np.random.default_rng, (seed, seed + 2, seed + 1))
    address, resolver = lan.devices[:1], StubResolver(lan.gateway)
    return BenignHost(address, lan, random, 0, hours * HOUR, resolver, traits, maker, "a.com")


def test_benign_retries_back_off():
    host = benign_host(1, hours=40)
    retries_to_a_dead_server(host)
    assert host.flows
    for outage in host.flows:
        waits = np.diff(outage.start).round(3)
        assert (np.diff(waits) >= -0.002).all() and waits[-1] >= 60


def test_benign_volumes_drift():
    host = benign_host(1, hours=48)
    at = host.every(60)
    hourly = [part.mean() for part in np.array_split(host.volume(1000, at), 48)]
    assert max(hourly) > 1.5 * min(hourly)


def test_cues_hand_out_everything_once_across_episodes():
    queue, given, handed, names, labelled = ScriptQueue(), [], [], [], 0
    for end, (script,) in islice(Scenario(1, seed=2).episodes(None), 2):
        queue.extend(script)
        given.append(script)
        for until in np.linspace(end - EPISODE, end, 10)[1:]:
            handed.append(queue.reports(until))
            labelled += len(queue.labels(until))
            names += queue.names(until)
            assert handed[-1].due.max() <= until and names[-1].at <= until
    handed.append(queue.reports(np.inf))
    labelled += len(queue.labels(np.inf))
    assert sum(map(len, handed)) == sum(map(len, given))
    assert names == [name.record for script in given for name in script.names]
    assert labelled == sum(np.isfinite(script.label_due).sum() for script in given)
