import re

import numpy as np
import pytest

from fogward_core.base.flows import TCP
from fogward_core.base.kinds import Kind
from fogward_core.base.traffic_match import TrafficMatch
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    STRANGER,
    lookup,
    requests,
    subnet,
    suspicious,
    untaught,
)
from tests.flows import T0, flows

LOGIN = {"dst_port": 22, "duration": 2.5, "src_packets": 14, "src_bytes": 2200, "dst_bytes": 3100}


def sessions(count, gap=3.0, dst=NEIGHBOUR, **columns):
    return requests(count, dst, 1, gap, **LOGIN | columns)


def one_connection(port, rate, asked, answered=90, seconds=120.0, dst=NEIGHBOUR):
    count = rate * seconds
    sizes = {"src_bytes": count * asked, "dst_bytes": count * answered, "duration": seconds}
    return requests(1, dst, dst_port=port, src_packets=count, dst_packets=count, **sizes)


def test_many_short_sessions_are_blocked_at_their_service(show):
    traffic = sessions(90)
    found = show(untaught(), traffic)
    (sanction,), (alert,) = found.sanctions, found.alerts
    count = int(re.match(r"opened (\d+) short sessions of one size", sanction.reason)[1])
    assert count == (traffic.start <= sanction.at).sum() >= 60
    assert (sanction.host, sanction.kind, sanction.peers) == (DEVICE, Kind.GUESSING, (NEIGHBOUR,))
    assert sanction.stops == (TrafficMatch(NEIGHBOUR, TCP, 22),)
    assert (alert.kind, alert.at - T0 < 90) == (Kind.GUESSING, True)


def test_fewer_sessions_are_sanctioned_only_if_the_model_agrees(show):
    assert [len(each) for each in show(untaught(), sessions(35))] == [0, 1, 0]
    assert len(show(suspicious(), sessions(35)).sanctions) == 1


def test_one_password_for_many_hosts_is_stopped_at_the_port(show):
    (sanction,) = show(untaught(), sessions(90, 1.0, subnet(90))).sanctions
    assert (sanction.kind, sanction.stops) == (Kind.GUESSING, (TrafficMatch(None, TCP, 22),))
    assert re.search(r"opened (\d+) short .* to \1 hosts on TCP port 22", sanction.reason)


@pytest.mark.parametrize(("port", "asked"), [(23, 60), (80, 250), (554, 250)])
def test_many_tries_over_one_connection_are_guessing(show, port, asked):
    (sanction,) = show(untaught(), one_connection(port, 50, asked)).sanctions
    assert (sanction.kind, sanction.stops) == (Kind.GUESSING, (TrafficMatch(NEIGHBOUR, TCP, port),))
    assert "over one connection" in sanction.reason


def test_half_that_pace_is_enough_at_a_new_bare_address_outside(show):
    assert len(show(untaught(), one_connection(80, 25, 250, dst=STRANGER)).sanctions) == 1
    assert not show(untaught(), one_connection(80, 25, 250)).sanctions


def test_a_stream_of_sessions_at_a_web_server_outside_is_guessing(show):
    def logins(dst, gap=0.1):
        return sessions(1300, gap, dst, dst_port=80, duration=0.05)

    (sanction,) = show(untaught(), logins(STRANGER)).sanctions
    assert (sanction.kind, sanction.stops) == (Kind.GUESSING, (TrafficMatch(STRANGER, TCP, 80),))
    for polls in ([logins(NEIGHBOUR)], [logins(CLOUD, 1)], [lookup("a.com", CLOUD), logins(CLOUD)]):
        assert not show(suspicious(), *polls).sanctions


@pytest.mark.parametrize(
    "traffic",
    [
        pytest.param(sessions(120, gap=10, duration=0.5), id="polling by ssh"),
        pytest.param(
            sessions(200, 2, src_packets=4, src_bytes=220, duration=0.01), id="a port check"
        ),
        pytest.param(sessions(300, gap=5, dst_port=1883, duration=0.1), id="a reading at a time"),
        pytest.param(sessions(600, gap=0.5, dst_port=502, duration=0.1), id="modbus"),
        pytest.param(sessions(90, src_bytes=np.geomspace(5e4, 5e6, 90)), id="copying files"),
        pytest.param(one_connection(23, 3, 60), id="typing"),
        pytest.param(one_connection(80, 50, 250, answered=1400), id="a camera's pictures"),
    ],
)
def test_ordinary_use_of_a_service_is_no_guessing(show, traffic):
    assert show(suspicious(), traffic) == NOTHING


def test_a_client_that_keeps_losing_its_broker_is_not_guessing(show):
    reconnects = sessions(400, 1.0, CLOUD, dst_port=8883, duration=0.8)
    assert show(suspicious(), lookup("mqtt.maker.com", CLOUD), reconnects) == NOTHING


def test_at_a_broker_a_timers_sessions_are_firmware_and_uneven_ones_are_guesses(show):
    timed = sessions(500, gap=1, dst_port=1883, duration=0.01)
    found = show(suspicious(), timed)
    assert (found.sanctions, found.alerts) == ([], [])
    uneven = timed.start[0] + np.resize([0.5, 1.5], 500).cumsum()
    guesses = sessions(500, start=uneven, dst_port=1883, duration=0.01)
    assert [each.kind for each in show(untaught(), guesses).sanctions] == [Kind.GUESSING]


def test_at_a_shell_that_was_looked_up_it_takes_more_sessions(show):
    name = lookup("git.forge.com", CLOUD)
    assert show(suspicious(), name, sessions(120, 1.5, CLOUD, duration=1.3)) == NOTHING
    (sanction,) = show(untaught(), name, sessions(400, 1.0, CLOUD)).sanctions
    assert sanction.kind is Kind.GUESSING


def test_the_first_sync_of_a_mailbox_that_was_looked_up_is_no_guessing(show):
    name = lookup("nas.home.com", NEIGHBOUR, at=-1)
    assert show(suspicious(), name, one_connection(143, 50, 150)) == NOTHING


@pytest.mark.parametrize("logins", [sessions(90, 2, dst_port=21), one_connection(21, 40, 75)])
def test_ftp_is_guessing_only_if_no_files_follow(show, logins):
    files = requests(90, NEIGHBOUR, 1.2, 1, dst_port=range(50_000, 50_090), src_bytes=180_000)
    assert show(suspicious(), logins, files) == NOTHING
    assert [each.kind for each in show(untaught(), logins).sanctions] == [Kind.GUESSING]


def test_an_applications_sessions_at_the_sites_database_are_no_guessing(show):
    pages = sessions(1).start[0] + np.resize([0.2, 1.0], 600).cumsum()
    queries = flows(600, dst="192.168.1.77", start=pages, dst_port=3306, duration=0.02)
    assert show(suspicious(), queries).sanctions == []
