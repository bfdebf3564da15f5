import json

import pytest

from fogward_core.base.flows import UDP
from fogward_core.base.names import NameKind
from fogward_core.errors import InputError
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    RESOLVER,
    SETTLED,
    STRANGER,
    lookup,
    requests,
    settle,
    show,
    sweep,
    untaught,
    usual_calls,
)
from tests.flows import outside_addresses
from tests.sensors import HOUR

MAC = "02:00:00:00:00:05"


def listing(node):
    return [each.as_json() for each in node.devices()]


def an_hour_with(dst, at=SETTLED):
    return *usual_calls(at, at + HOUR), requests(15, dst, at + 5, gap=240)


def test_a_device_is_listed_by_its_names_and_settles_after_a_day():
    node = untaught()
    node.site.load_neighbours({DEVICE: MAC})
    hub = requests(1, NEIGHBOUR, dst_port=1883)
    show(node, lookup("plug-7", kind=NameKind.HOST_NAME), *usual_calls(0, 1200), hub)
    assert not node.devices()[0].settled
    (row,) = listing(settle(node))
    assert row == {
        "vendor": None,
        "random_mac": True,
        "mac": MAC,
        "addresses": [DEVICE],
        "name": "plug-7",
        "settled": True,
        "destinations": [
            {"name": "maker.com", "ports": [443]},
            {"address": NEIGHBOUR, "ports": [1883]},
        ],
    }


def test_a_computer_never_settles_and_nothing_is_new_to_it():
    node, traffic = untaught(), []
    for number, site in enumerate(outside_addresses(60)):
        at = number // 4 * 2 * HOUR + number % 4
        traffic += lookup(f"site{number}.com", site, at=at), requests(2, site, at + 1, gap=1)
    chat = lookup("chat.com", STRANGER, at=30 * HOUR), requests(15, STRANGER, 30 * HOUR + 1, 240)
    assert show(node, *traffic, *chat) == NOTHING
    assert not node.devices()[0].settled


def test_a_sweeps_targets_do_not_join_the_profile():
    node = settle(untaught())
    assert show(node, sweep(at=SETTLED)).sanctions
    assert listing(node)[0]["destinations"] == [{"name": "maker.com", "ports": [443]}]


def test_a_profile_follows_the_mac_to_a_new_address():
    node = untaught()
    node.site.load_neighbours({DEVICE: MAC})
    settle(node).site.load_neighbours({NEIGHBOUR: MAC, DEVICE: "02:00:00:00:00:06"})
    show(node, requests(2, src=NEIGHBOUR, at=SETTLED), requests(2, STRANGER, SETTLED))
    assert {each.addresses: each.settled for each in node.devices()} == {
        (NEIGHBOUR,): True,
        (DEVICE,): False,
    }


def test_a_tls_server_name_describes_a_destination_and_grants_nothing():
    node = settle(untaught())
    stated = lookup("api.maker.com", STRANGER, at=SETTLED, kind=NameKind.SERVER_NAME)
    (alert,) = show(node, stated, *an_hour_with(STRANGER)).alerts
    assert f"{STRANGER} (no DNS name; it says api.maker.com)" in alert.reason
    assert alert.peers == (STRANGER,)


def test_a_look_up_that_is_reported_after_the_call_still_counts():
    node = settle(untaught())
    late = lookup("eu.maker.com", STRANGER, at=SETTLED + 70)
    assert show(node, late, *an_hour_with(STRANGER)) == NOTHING


def test_without_names_a_flow_to_the_resolver_shows_that_a_call_was_looked_up():
    questions = requests(15, RESOLVER, 4, gap=240, protocol=UDP, dst_port=53)
    asked, unasked = requests(15, CLOUD, 5, gap=240), requests(15, STRANGER, 100, gap=240)
    (note,) = show(untaught(), questions, asked, unasked).notes
    assert note.reason.startswith(f"called {STRANGER} (not looked up)")


@pytest.fixture(scope="module")
def saved():
    return json.dumps([*settle(untaught()).profiles.save()])


def test_a_loaded_profile_goes_on_where_it_was_saved(saved):
    node = untaught()
    node.profiles.load(json.loads(saved))
    assert json.dumps([*node.profiles.save()]) == saved
    assert show(node, requests(15, CLOUD, SETTLED, gap=240)) == NOTHING  # by a cached answer
    (alert,) = show(node, *an_hour_with(STRANGER, SETTLED + HOUR)).alerts
    assert alert.reason.endswith("; it had used only maker.com")


def test_a_save_has_the_destinations_of_the_unfinished_period():
    node, restarted = untaught(), untaught()
    node.judge(requests(2, CLOUD, gap=10))
    node.judge(requests(1, STRANGER, 30))
    restarted.profiles.load(json.loads(json.dumps([*node.profiles.save()])))
    assert {each.name for each in restarted.devices()[0].destinations} == {CLOUD, STRANGER}


def with_contact(place, value):
    def damage(profile):
        (contact,) = profile["contacts"]
        contact[place] = value
        return [profile]

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda profile: profile,
        lambda profile: [profile, None],
        lambda profile: [profile, profile],
        lambda profile: [profile | {"device": 7}],
        lambda profile: [profile | {"address": "10.0.0.0/8"}],
        lambda profile: [profile | {"watched": float("nan")}],
        lambda profile: [profile | {"name": "a\nb"}],
        lambda profile: [profile | {"name": []}],
        lambda profile: [profile | {"domains": ["maker.com"]}],
        lambda profile: [profile | {"contacts": [profile["contacts"][0][:-1]]}],
        lambda profile: [profile | {"contacts": profile["contacts"] * 2}],
        with_contact(2, 70_000),
        with_contact(9, 1e30),
        with_contact(-1, "many"),
        with_contact(-2, 1e300),
    ],
)
def test_a_damaged_save_is_refused_and_changes_nothing(saved, damage):
    node = untaught()
    node.profiles.load(json.loads(saved))
    with pytest.raises(InputError):
        node.profiles.load(damage(json.loads(saved)[0]))
    assert json.dumps([*node.profiles.save()]) == saved


def test_a_habit_from_before_profiles_carries_over():
    old, node = untaught(), untaught()
    show(old, requests(26 * 12, CLOUD, gap=300))
    node.habits.load(old.habits.save())
    assert show(node, *usual_calls(SETTLED, SETTLED + 1200, gap=120)) == NOTHING
    assert node.devices()[0].settled
    (alert,) = show(node, *an_hour_with(STRANGER, SETTLED + 1200)).alerts
    assert alert.reason.endswith("; it had used only maker.com")
