import numpy as np

from fogward_core.base.flows import UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.features.context import CONTEXT
from fogward_core.node import Node
from tests.findings import (
    DEVICE,
    NOTHING,
    STRANGER,
    attempts,
    lookup,
    requests,
    suspicious,
    usual_calls,
)
from tests.flows import Opinionated, outside_addresses
from tests.sensors import HOUR, NEW_CLOUD, SENSOR, beacon, settled, wary_of_beacons


class AgainstOddPorts(Opinionated):
    """Labels have taught it to flag calls to uncommon ports."""

    def decide(self, features):
        odd = features[:, CONTEXT.index("odd_port")] > 0
        return Verdicts(odd * np.uint8(Action.BLOCK), odd * 1.0, np.zeros(len(odd)))


class OftenWrong(Opinionated):
    """Flags every tenth report."""

    def decide(self, features):
        wrong = np.arange(len(features)) % 10 == 9
        return Verdicts(wrong * np.uint8(Action.BLOCK), wrong * 1.0, np.zeros(len(wrong)))


def test_taught_flows_climb_from_an_alert_to_a_rate_limit_to_a_block_that_keeps_the_rest(show):
    calls = requests(260, STRANGER, 900, gap=0.5, dst_port=6667)
    found = show(Node("n", AgainstOddPorts()), *usual_calls(0, 1200, gap=120), calls)
    (alert,), (limit, block) = found.alerts, found.sanctions
    assert (limit.action, block.action) == (Action.RATE_LIMIT, Action.BLOCK)
    for each in (alert, limit, block):
        assert (each.host, each.kind, each.peers) == (DEVICE, Kind.LEARNED, (STRANGER,))
        count = (calls.start <= each.at).sum()
        assert each.reason.startswith(f"sent {count} flows like ones labelled as attacks in ")
    assert [str(each) for each in block.keeps] == ["198.51.100.7 on TCP port 443"]


def test_the_same_verdicts_from_a_prior_alone_are_nothing(show):
    calls = requests(260, STRANGER, 1, gap=0.5, dst_port=6667)
    assert show(suspicious(), lookup("chat.example.org", STRANGER), calls) == NOTHING


def test_a_busy_hosts_scattered_mistakes_add_up_to_nothing(show):
    traffic = lookup("api.example.org", STRANGER), requests(1000, STRANGER, 1, gap=0.2)
    assert show(Node("n", OftenWrong()), *traffic).sanctions == []


def test_a_few_answered_calls_to_each_of_many_servers_add_up_to_nothing(show):
    pages = [requests(3, f"203.0.113.{n}", 2 * n, gap=0.1, dst_port=6667) for n in range(1, 40)]
    found = show(Node("n", AgainstOddPorts()), *pages)
    assert (found.alerts, found.sanctions) == ([], [])


def test_slow_taught_calls_raise_a_beacon_from_a_note_to_an_alert(show):
    calls = requests(15, STRANGER, gap=240, dst_port=6667)
    assert [len(each) for each in show(suspicious(), calls)] == [0, 0, 1]
    found = show(Node("n", AgainstOddPorts()), calls)
    (alert,) = found.alerts
    assert alert.reason.endswith("the calls are like ones labelled as attacks")
    assert (alert.peers, found.sanctions) == ((STRANGER,), [])


def test_the_shipped_model_sanctions_a_beacon_only_after_labels():
    assert settled().judge(beacon(SENSOR, HOUR, HOUR + 600)).events == []
    first, *_ = settled(wary_of_beacons()).judge(beacon(SENSOR, HOUR, HOUR + 600)).events
    assert (first.sanction.kind, first.sanction.peers) == (Kind.LEARNED, (NEW_CLOUD,))


def unsure():
    return Node("n", Opinionated(Action.RATE_LIMIT, strength=0.9))


def calls_from(outsider, at=0.0, gap=0.5, **columns):
    return requests(100, DEVICE, at, gap, outsider, **{"dst_port": 80, "dst_bytes": 900} | columns)


def hosts(found):
    return {each.host for each in found.sanctions}


def test_weak_verdicts_add_up_on_a_device_only_if_they_outlast_a_page(show):
    assert hosts(show(unsure(), requests(100, STRANGER, gap=2))) == {DEVICE}
    assert hosts(show(unsure(), requests(100, STRANGER, gap=0.02))) == set()


def test_weak_verdicts_on_failed_calls_do_not_count(show):
    retries = attempts(100, STRANGER, 1, gap=3, dst_port=6667)
    assert hosts(show(Node("n", Opinionated()), retries)) == {DEVICE}
    assert hosts(show(unsure(), retries)) == set()


def test_steady_failures_on_a_common_port_are_retries_whatever_the_verdict(show):
    retries = attempts(100, STRANGER, 1, gap=3, dst_port=8883)
    assert show(Node("n", Opinionated()), retries).sanctions == []


def test_weak_verdicts_on_an_outside_host_count_only_if_it_calls_fast(show):
    (outsider,) = outside_addresses(1)
    assert hosts(show(unsure(), calls_from(outsider, gap=0.5))) == {outsider}
    assert hosts(show(unsure(), calls_from(outsider, gap=5))) == set()
    assert hosts(show(Node("n", Opinionated()), calls_from(outsider, gap=5))) == {outsider}


def test_an_outside_host_that_fetches_content_is_a_visitor(show):
    (outsider,) = outside_addresses(1)
    assert hosts(show(Node("n", Opinionated()), calls_from(outsider))) == {outsider}
    assert hosts(show(Node("n", Opinionated()), calls_from(outsider, dst_bytes=60_000))) == set()


def test_lone_datagrams_to_clients_ports_are_no_evidence(show):
    answers = attempts(100, STRANGER, gap=2, protocol=UDP, dst_port=40_000 + np.arange(100))
    assert show(Node("n", Opinionated()), answers) == NOTHING


def test_replies_of_all_sizes_from_one_server_are_a_page(show):
    def fetches(spread):
        sizes = np.random.default_rng(1).lognormal(9, spread, 100)
        return requests(100, STRANGER, gap=1, dst_bytes=sizes)

    assert hosts(show(Node("n", Opinionated()), fetches(0.2))) == {DEVICE}
    assert hosts(show(Node("n", Opinionated()), fetches(1))) == set()
