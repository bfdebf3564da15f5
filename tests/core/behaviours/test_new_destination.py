from fogward_core.base.kinds import Kind
from tests.findings import (
    DEVICE,
    NOTHING,
    SETTLED,
    STRANGER,
    lookup,
    requests,
    settle,
    subnet,
    suspicious,
    untaught,
    usual_calls,
)
from tests.sensors import HOUR

USUAL = usual_calls(SETTLED, SETTLED + HOUR, gap=300)


def calls_to(name, count=12, at=SETTLED, device=DEVICE, **columns):
    calls = requests(count, STRANGER, at + 5, 240, device, **columns)
    return lookup(name, STRANGER, at=at, device=device), calls


def test_a_settled_device_that_keeps_using_a_new_name_gets_one_alert(show):
    found = show(settle(untaught()), *USUAL, *calls_to("c2.newcomer.net"))
    (alert,) = found.alerts
    assert (alert.host, alert.peers) == (DEVICE, ("newcomer.net", STRANGER))
    assert alert.kind in (Kind.BEACON, Kind.NEW_DESTINATION)
    assert alert.reason.endswith("; it had used only maker.com")
    assert found.sanctions == []


def test_a_new_stream_is_a_note(show):
    stream = calls_to("radio.net", 1, duration=1500.0, dst_bytes=4e7, dst_packets=30_000)
    found = show(settle(untaught()), *USUAL, *stream)
    (note,) = found.notes
    assert (found.alerts, note.kind, note.peers[0]) == ([], Kind.NEW_DESTINATION, "radio.net")
    assert note.reason.startswith(
        f"began to use radio.net ({STRANGER}) on TCP port 443, with 1 conn"
    )


def test_a_passing_visit_is_nothing(show):
    assert show(settle(suspicious()), *USUAL, *calls_to("updates.other.net", 2)) == NOTHING


def test_a_new_name_and_address_under_its_own_domain_is_nothing(show):
    assert show(settle(suspicious()), *USUAL, *calls_to("eu2.maker.com", dst_port=8883)) == NOTHING


def test_nothing_is_new_to_a_device_that_has_not_settled(show):
    traffic = *usual_calls(0, 2 * HOUR), *calls_to("c2.newcomer.net", at=HOUR)
    assert show(suspicious(), *traffic) == NOTHING


def test_many_devices_that_move_together_raise_no_alert(show):
    node, devices = untaught(), subnet(6)
    settle(node, *devices)
    moves = [
        part
        for n, each in enumerate(devices)
        for part in (
            *usual_calls(SETTLED, SETTLED + HOUR, each),
            *calls_to("api.newmaker.com", at=SETTLED + 30 * n, device=each),
        )
    ]
    assert show(node, *moves) == NOTHING
