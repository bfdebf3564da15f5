from fogward_core.base.flows import ACK
from fogward_core.base.kinds import Kind
from tests import findings
from tests.findings import (
    CLOUD,
    DEVICE,
    NOTHING,
    STRANGER,
    requests,
    suspicious,
    untaught,
    usual_calls,
)
from tests.sensors import HOUR

USUAL = usual_calls(0, 2 * HOUR, gap=1200)


def held(dst=STRANGER, **columns):
    trickle = {"duration": 1.5 * HOUR, "src_bytes": 90_000, "dst_bytes": 60_000, "dst_port": 3333}
    return requests(1, dst, 5, **{"src_packets": 900, "dst_packets": 600} | trickle | columns)


def test_hours_of_a_trickle_to_a_bare_address_on_an_odd_port_get_an_alert(show):
    found = show(untaught(), *USUAL, held())
    (alert,) = found.alerts
    assert (alert.host, alert.kind, alert.peers) == (DEVICE, Kind.LONG_CONNECTION, (STRANGER,))
    assert alert.reason.startswith(
        f"held a connection to {STRANGER} (no DNS name) on TCP port 3333"
    )
    assert found.sanctions == []


def test_the_same_to_a_destination_of_its_profile_is_nothing(show):
    assert show(suspicious(), *USUAL, held(CLOUD)) == NOTHING


def test_a_stream_is_no_trickle(show):
    assert show(suspicious(), *USUAL, held(dst_bytes=2e9, dst_packets=1.5e6)) == NOTHING


def test_a_connection_older_than_the_watch_may_have_been_looked_up():
    assert findings.show(suspicious(), *USUAL, held(tcp_flags=ACK)) == NOTHING
