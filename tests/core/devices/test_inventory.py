"""The inventory, as a node feeds it."""

import json

import numpy as np
import pytest

from fogward_core.base.addresses import PRIVATE_RANGES, pack_address
from fogward_core.base.flows import UDP, Phase
from fogward_core.base.macs import mac_number
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.verdicts import Action
from fogward_core.devices import saved_inventory
from fogward_core.devices.bindings import Lease
from fogward_core.devices.hosts import identify
from fogward_core.devices.inventory import MAX_DEVICES, MAX_UNANSWERED
from fogward_core.devices.newcomers import MAX_PASSING_EVENTS
from fogward_core.errors import InputError
from fogward_core.formats.json_messages import names_from_json
from fogward_core.formats.names.spelling import name_of_bytes
from fogward_core.node import Node
from tests.flows import T0, UNANSWERED, Untaught, flows

CAMERA, OTHER, THIRD = "192.168.1.5", "192.168.1.6", "192.168.1.7"
MACS = {CAMERA: "b8:27:eb:00:00:05", OTHER: "b8:27:eb:00:00:06", THIRD: "b8:27:eb:00:00:07"}
HOUR, DAY = 3600, 86_400


def new_node(*bound):
    node = Node("test", Untaught(Action.ALLOW))
    node.site.load_neighbours({each: MACS[each] for each in bound})
    return node


def announce(node, address, name, at=0.0, **fields):
    spelled = name_of_bytes(name.encode())
    node.observe_names(
        [NameRecord(T0 + at, NameKind.HOST_NAME, pack_address(address), spelled, **fields)]
    )


def amounts(node, device):
    """Its totals, and then the sums of each series."""
    inventory = node.inventory
    inventory.catch_up()
    record = inventory.find(device)
    sums = [each.amounts.sum(axis=1).tolist() for each in inventory.series_of(record)]
    return [inventory.traffic.totals[record.row].tolist(), *sums]


def addresses(count, network="10.1"):
    return [f"{network}.{n // 250}.{n % 250 + 1}" for n in range(count)]


def settled(*bound):
    node = new_node(*bound)
    for hours in range(0, 31, 6):
        node.judge(flows(2, CAMERA, at=hours * HOUR))
    return node


def news(node):
    node.inventory.catch_up()
    for now in (0.0, 5.0):
        node.tick(now)
    return [(each.host, each.mac) for each in node.inventory.take_notices()]


def restarted(node):
    devices, arrays = saved_inventory.saved_form(node.inventory)
    again = new_node()
    saved_inventory.load(again.inventory, json.loads(json.dumps(devices)), arrays)
    return again


def test_both_ends_of_a_local_flow_count_at_once():
    node = new_node(CAMERA, OTHER)
    node.judge(flows(2, CAMERA, OTHER))
    node.judge(flows(1, "198.51.100.7", CAMERA))
    node.judge(flows(1, CAMERA, "192.168.1.200", **UNANSWERED))
    assert amounts(node, CAMERA) == [[1800 + 4000 + 60, 8000 + 900, 4]] * 5
    assert amounts(node, OTHER) == [[8000, 1800, 2]] * 5
    assert len(node.inventory) == 2


def test_a_flow_that_is_reported_again_counts_once():
    node = new_node()
    for phase, size in ((Phase.START, 60), (Phase.UPDATE, 500), (Phase.END, 900)):
        node.judge(flows(id=[7], phase=phase, src_bytes=size))
    assert amounts(node, CAMERA)[0] == [900, 4000, 1]


def test_series_forget_at_their_own_pace_and_end_with_the_present():
    node = new_node()
    for at in (0, DAY, DAY + HOUR):
        node.tick(at)
        node.judge(flows(2, at=at))
        node.tick(at)
    sent = [each[0] for each in amounts(node, CAMERA)]
    assert sent == pytest.approx([5400, 1800, 3600, 3600, 5400], rel=0.002)
    node.tick(DAY + HOUR + 600)
    for start, step, values in node.inventory.series_of(node.inventory.find(CAMERA)):
        assert 0 < start + step * values.shape[1] - (T0 + DAY + HOUR + 600) <= step + 1
    assert amounts(node, CAMERA)[1] == [0, 0, 0]


def test_a_stray_stamp_or_a_clock_set_back_loses_no_traffic():
    node = new_node()
    node.judge(flows(2))
    node.judge(flows(1, at=400 * DAY))
    node.judge(flows(1, at=1))
    assert amounts(node, CAMERA)[1][2] == 4
    node.judge(flows(40, at=-30 * DAY))
    assert [each[2] for each in amounts(node, CAMERA)] == [44] * 5
    assert node.inventory.find(CAMERA).last_seen == pytest.approx(T0 - 30 * DAY, abs=10)


@pytest.mark.parametrize("mac_was_known", [False, True])
def test_all_that_an_address_gathered_follows_it_to_its_mac(mac_was_known):
    node = new_node()
    if mac_was_known:
        node.site.claim(pack_address("fd00::5"), MACS[CAMERA], 0.0)
        node.judge(flows(1, "fd00::5", "2001:db8::1"))
    node.judge(flows(2, CAMERA))
    announce(node, CAMERA, "cam")
    node.inventory.set_name(CAMERA, "Front door")
    node.site.claim(pack_address(CAMERA), MACS[CAMERA], 0.0)
    node.judge(flows(1, CAMERA, at=1))
    assert amounts(node, MACS[CAMERA])[1][2] == 3 + mac_was_known
    assert len(node.inventory) == 1
    assert node.inventory.given_names.save() == {MACS[CAMERA]: "Front door"}
    assert node.inventory.resolve("cam") == MACS[CAMERA]


def test_a_name_behind_a_shared_mac_stays_with_its_address():
    node, hosts = new_node(), addresses(5)
    node.site.load_neighbours(dict.fromkeys(hosts, MACS[OTHER]))
    node.inventory.set_name(hosts[0], "Container")
    again = restarted(node)
    again.inventory.load_names(node.inventory.given_names.save())
    again.site.load_neighbours({hosts[0]: MACS[OTHER]})  # the others have not spoken yet
    assert again.inventory.resolve("container") == hosts[0]


def test_a_lease_lists_a_device_that_has_sent_nothing():
    node = new_node()
    node.site.survey(PRIVATE_RANGES, (), own=["192.168.1.0/24"])
    leases = {CAMERA: Lease(MACS[CAMERA], None, "cam"), OTHER: Lease(MACS[OTHER])}
    node.site.bindings.set_leases({pack_address(key): each for key, each in leases.items()})
    assert node.inventory.resolve("cam") == MACS[CAMERA]
    assert node.inventory.name_of(CAMERA) == "cam"
    assert [each.last_seen for each in node.inventory] == [None, None]
    announce(node, CAMERA, "by mdns")
    node.site.claim(pack_address(CAMERA), MACS[CAMERA], 0.0)
    node.inventory.catch_up()
    assert node.inventory.name_of(CAMERA) == "by mdns"


def test_a_device_goes_by_the_address_of_its_lease():
    node, mac = new_node(), MACS[CAMERA]
    node.site.survey(PRIVATE_RANGES, (), own=["192.168.1.0/24", "fd00::/64"])

    def first_address(leased, claimed):
        node.site.claim(pack_address(claimed), mac, 0.0)
        node.site.bindings.set_leases({pack_address(leased): Lease(mac)})
        node.inventory.catch_up()
        return node.inventory.addresses_of(node.inventory.find(mac))[0]

    assert first_address(CAMERA, "fd00::5") == pack_address(CAMERA)  # as after a restart
    assert first_address(CAMERA, CAMERA) == pack_address(CAMERA)
    assert first_address(OTHER, OTHER) == pack_address(OTHER)


@pytest.mark.parametrize("name", ["<script>", "living room", "küche", "客厅", "a\\b"])
def test_an_announced_name_is_kept_as_text(name):
    node = new_node()
    announce(node, CAMERA, name)
    assert node.inventory.name_of(CAMERA) == name
    assert node.inventory.resolve(name.upper()) == CAMERA


def test_control_characters_in_an_announced_name_are_spelled_out():
    node = new_node()
    announce(node, CAMERA, "a\x1b\u202eb" + "c" * 100)
    assert node.inventory.name_of(CAMERA) == (r"a\x1b\u202eb" + "c" * 100)[:64]


@pytest.mark.parametrize("imitation", ["front door", "fr0nt-door", "front d\u043e\u043er"])
def test_an_impostor_neither_takes_nor_blocks_an_operators_name(imitation):
    node = new_node(CAMERA, OTHER)
    node.inventory.set_name(CAMERA, "Front Door")
    announce(node, OTHER, imitation)
    assert node.inventory.resolve("front door") == MACS[CAMERA]
    assert node.inventory.name_of(OTHER) == f'self-named "{imitation}"'


@pytest.mark.parametrize("name", [CAMERA, MACS[CAMERA], "192.168.1.500", "10.0.0.0/8", "fd00::5"])
def test_a_name_like_an_address_never_resolves(name):
    node = new_node(OTHER)
    announce(node, OTHER, name)
    assert node.inventory.resolve(name) == name
    assert node.inventory.name_of(OTHER) == f'self-named "{name}"'


def test_a_name_is_refused_once_two_devices_have_announced_it():
    node = new_node(CAMERA, OTHER)
    announce(node, CAMERA, "cam")
    for number in range(10):
        announce(node, CAMERA, f"renamed-{number}")
    node = restarted(node)  # and the camera is away
    node.site.load_neighbours({OTHER: MACS[OTHER]})
    announce(node, OTHER, "cam")
    with pytest.raises(InputError, match=f"{MACS[CAMERA]} at {CAMERA}, {MACS[OTHER]} at {OTHER}"):
        node.inventory.resolve("cam")
    node.inventory.set_name(MACS[CAMERA], "cam")
    assert node.inventory.resolve("cam") == MACS[CAMERA]


def test_asking_for_anothers_address_names_nobody():
    node = new_node(CAMERA, OTHER)
    announce(node, CAMERA, "evil", mac=mac_number(MACS[OTHER]))
    announce(node, THIRD, "evil", mac=mac_number(MACS[OTHER]))  # whose holder is away
    node.site.claim(pack_address(THIRD), MACS[THIRD], 0.0)
    node.inventory.catch_up()
    assert (node.inventory.name_of(CAMERA), node.inventory.name_of(THIRD)) == (None, None)


def test_a_name_that_is_not_ascii_arrives_as_json():
    node, row = new_node(), {"device": CAMERA, "kind": "host_name", "name": "Küche"}
    node.observe_names(names_from_json(json.dumps(row).encode(), T0))
    assert node.inventory.name_of(CAMERA) == "küche"


def test_unanswered_addresses_do_not_swamp_the_list():
    node = new_node()
    node.judge(flows(1000, addresses(1000), gap=0, **UNANSWERED))
    node.judge(flows(1, CAMERA))
    assert amounts(node, CAMERA)[0] == [900, 4000, 1]
    assert len(node.inventory) == MAX_UNANSWERED + 1


@pytest.mark.parametrize(
    ("device", "name", "error"),
    [
        (OTHER, "10.0.0.1", "looks like an address"),
        (OTHER, "AA-BB-CC-DD-EE-FF", "looks like an address"),
        (OTHER, "x" * 65, "at most 64"),
        (OTHER, "a\nb", "control characters"),
        (OTHER, " front  DOOR", "is the name of 192.168.1.5"),
        ("8.8.8.8", "dns", "not a local device"),
        ("192.168.1.0/24", "lan", "is a network"),
    ],
)
def test_a_bad_name_is_refused_and_changes_nothing(device, name, error):
    inventory = new_node().inventory
    inventory.set_name(CAMERA, "Front door")
    inventory.set_name(OTHER, "Kettle")
    with pytest.raises(InputError, match=error):
        inventory.set_name(device, name)
    assert inventory.given_names.save() == {CAMERA: "Front door", OTHER: "Kettle"}


def test_a_mac_can_be_named_before_it_is_seen_and_unnamed_again():
    node = new_node()
    node.inventory.set_name(MACS[CAMERA].upper(), "Spare")
    node.inventory.set_name(MACS[OTHER], "Typo")
    node.inventory.set_name(MACS[OTHER], "")
    node.site.load_neighbours(MACS)
    assert (node.inventory.name_of(CAMERA), len(node.inventory)) == ("Spare", 1)


def test_2000_devices_fit_and_forged_addresses_push_none_out():
    node, real = new_node(), addresses(2000)
    node.inventory.set_name(MACS[CAMERA], "Away")
    for at in (0, 300, 600):
        node.judge(flows(2000, real, at=at, gap=0))
    assert len(list(node.profiles)) == 2000
    for wave in range(4):  # a resolver answers a forged question too
        forged = addresses(1500, f"10.{2 + wave}")
        node.judge(flows(1500, forged, at=610 + 10 * wave, gap=0, protocol=UDP, dst_port=53))
    node.judge(flows(1, THIRD, at=660))
    node.inventory.catch_up()
    assert all(map(node.inventory.find, [*real, THIRD, MACS[CAMERA]]))
    assert len(node.inventory) <= MAX_DEVICES


def test_absent_devices_are_forgotten_unless_named_or_leased():
    node, leased = new_node(), addresses(2)
    node.site.bindings.set_leases({pack_address(each): Lease(MACS[OTHER]) for each in leased})
    node.judge(flows(2, [OTHER, THIRD]))
    node.inventory.set_name(THIRD, "Holiday lights")
    node.site.bindings.set_leases({pack_address(leased[0]): Lease(MACS[OTHER])})
    for hours in range(0, 92 * 24, 12):
        node.judge(flows(2, CAMERA, at=hours * HOUR))
    known = [each for each in (*MACS, *leased) if node.inventory.find(each)]
    assert known == [CAMERA, THIRD, leased[0]]


def test_a_device_is_new_once_and_only_on_a_settled_site():
    node = new_node(*MACS)
    node.judge(flows(2, OTHER, at=-HOUR))
    for hours in range(0, 31, 6):
        node.judge(flows(2, CAMERA, at=hours * HOUR))
    assert news(node) == []
    node.judge(flows(3, list(MACS), at=30 * HOUR + 1))
    assert news(node) == [(THIRD, MACS[THIRD])]
    assert [node.inventory.is_new(node.inventory.find(each)) for each in MACS] == [0, 0, 1]
    node = restarted(node)
    node.site.load_neighbours(MACS)
    node.judge(flows(3, list(MACS), at=31 * HOUR))
    assert news(node) == []


def test_other_addresses_of_known_devices_are_not_new():
    node, at = settled(CAMERA), 30 * HOUR + 1
    node.site.claim(pack_address(OTHER), MACS[CAMERA], 0.0)  # a new lease
    node.judge(flows(1, OTHER, at=at))
    node.judge(flows(1, "fd00::1234", "2001:db8::1", at=at))  # a privacy address
    node.judge(flows(200, addresses(200), at=at, gap=0, **UNANSWERED))
    node.judge(flows(1, THIRD, at=at))
    node.site.claim(pack_address(THIRD), MACS[CAMERA], 0.0)  # its MAC is learnt late
    assert news(node) == []


def test_a_phone_with_another_random_mac_is_not_new():
    node = settled(CAMERA)
    for number, address in enumerate(addresses(3)):
        at = 30 * HOUR + 20 * number
        node.site.claim(pack_address(address), f"da:00:00:00:00:0{number}", 0.0)
        announce(node, address, "phone", at)
        node.judge(flows(1, address, at=at))
        assert len(news(node)) == (number == 0)


def test_a_storm_of_bare_addresses_is_a_few_events_and_hides_no_real_device():
    node = settled(*MACS)
    node.judge(flows(300, addresses(300), at=30 * HOUR + 1, gap=0))
    assert len(news(node)) == MAX_PASSING_EVENTS
    node.judge(flows(1, THIRD, at=30 * HOUR + 9))
    assert news(node) == [(THIRD, MACS[THIRD])]


def test_devices_with_a_profile_are_not_new_after_an_upgrade():
    old, node = settled(), new_node()
    announce(old, CAMERA, "cam", 30 * HOUR)
    old.finish()
    node.profiles.load(old.profiles.save())
    saved_inventory.adopt_profiles(node.inventory, node.profiles)
    assert (node.inventory.find(CAMERA).first_seen, node.inventory.name_of(CAMERA)) == (T0, "cam")
    node.judge(flows(2, [CAMERA, OTHER], at=31 * HOUR))
    assert news(node) == [(OTHER, None)]


def test_saving_and_loading_change_nothing():
    node = settled(CAMERA)
    again = restarted(node)
    again.inventory.date = node.inventory.date
    assert amounts(again, MACS[CAMERA]) == amounts(node, MACS[CAMERA])


@pytest.mark.parametrize("damage", ["not a list", "twice", "no address", "no number", "short"])
def test_a_damaged_inventory_is_refused_whole(damage):
    devices, arrays = saved_inventory.saved_form(settled().inventory)
    saved = {
        "not a list": {"a": 1},
        "twice": devices * 2,
        "no address": [devices[0]._replace(address="x")],
        "no number": [devices[0]._replace(last_seen=np.nan)],
        "short": [],
    }
    inventory = new_node().inventory
    with pytest.raises(InputError):
        saved_inventory.load(inventory, json.loads(json.dumps(saved[damage])), arrays)
    assert not len(inventory)


def test_findings_and_orders_name_a_device_by_its_new_lease():
    site, mac = new_node().site, MACS[CAMERA]
    site.claim(pack_address(CAMERA), mac, 0.0)
    site.bindings.set_leases({pack_address(OTHER): Lease(mac)})
    site.claim(pack_address(OTHER), mac, 5.0)
    assert identify(mac, site).host == OTHER
