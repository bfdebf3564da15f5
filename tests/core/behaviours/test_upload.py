from fogward_core.base.kinds import Kind
from tests.findings import (
    CLOUD,
    DEVICE,
    NOTHING,
    SETTLED,
    STRANGER,
    lookup,
    requests,
    settle,
    suspicious,
    untaught,
    usual_calls,
)
from tests.sensors import HOUR

USUAL = usual_calls(SETTLED, SETTLED + 1200, gap=120)
SHARE = lookup("up.fileshare.com", STRANGER, at=SETTLED)


def upload(dst, at=SETTLED + 105, **columns):
    sizes = {"src_bytes": 3e8, "src_packets": 210_000, "dst_bytes": 5e6, "dst_packets": 100_000}
    return requests(1, dst, at, duration=50.0, **sizes | columns)


def test_far_more_than_usual_to_a_new_destination_gets_an_alert(show):
    node = settle(untaught())
    found = show(node, *USUAL, SHARE, upload(STRANGER))
    (alert,) = found.alerts
    assert (alert.host, alert.kind) == (DEVICE, Kind.UPLOAD)
    assert alert.peers == ("fileshare.com", STRANGER)
    assert alert.reason.startswith(f"sent 300 MB to fileshare.com ({STRANGER}) on TCP port 443")
    assert found.sanctions == []


def test_a_backup_to_a_destination_of_the_profile_is_nothing(show):
    assert show(settle(suspicious()), *USUAL, upload(CLOUD)) == NOTHING


def test_a_nightly_backup_is_nothing_on_its_first_night_or_its_second(show):
    node = suspicious()
    assert show(node, lookup("up.fileshare.com", STRANGER), upload(STRANGER, 1)) == NOTHING
    nightly = upload(STRANGER, SETTLED + HOUR)
    assert show(settle(node), *USUAL, nightly) == NOTHING


def test_a_video_call_or_a_download_from_a_new_destination_is_no_upload(show):
    both_ways = upload(STRANGER, dst_bytes=3e8, dst_packets=210_000)
    assert show(settle(suspicious()), *USUAL, SHARE, both_ways) == NOTHING
