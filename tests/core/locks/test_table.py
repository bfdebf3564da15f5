import json
from ipaddress import ip_address, ip_network

import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import ACK, FIN, ICMP, TCP, UDP, Phase
from fogward_core.base.kinds import Kind
from fogward_core.base.names import NameKind
from fogward_core.devices.site import Protection
from fogward_core.errors import InputError
from fogward_core.locks.lock import MAX_ADDRESSES_PER_ENTRY
from fogward_core.locks.permits import Permit
from fogward_core.response.expectations import Expectation
from tests.findings import (
    CLOUD,
    DAY,
    DEVICE,
    NEIGHBOUR,
    RESOLVER,
    SETTLED,
    STRANGER,
    attempts,
    lookup,
    requests,
    settle,
    show,
    untaught,
    usual_calls,
)
from tests.flows import T0, outside_addresses
from tests.sensors import HOUR

MAC, PEER_MAC = "02:00:00:00:00:05", "02:00:00:00:00:06"
NOW, AT = SETTLED + 600, T0 + SETTLED + 600
MOVED, OWN_RESOLVER = "198.51.100.200", "203.0.113.53"
HTTPS = TCP, (443, 443)


def settled(*earlier):
    """A settled device, which made these calls too in its first hours."""
    node = untaught()
    node.site.load_neighbours({DEVICE: MAC, NEIGHBOUR: PEER_MAC})
    calls = usual_calls(0, SETTLED + 1, gap=2 * HOUR)
    show(node, *calls, requests(len(calls[1]), CLOUD, 2, 2 * HOUR), *earlier)
    return node


def locked(*earlier):
    node = settled(*earlier)
    node.locks.lock(DEVICE, AT)
    return node


def named_call(name, address, at=10, **columns):
    return lookup(name, address, at=at), requests(1, address, at + 1, **columns)


def entries(node):
    return {each[:3] for each in node.locks.permits(DEVICE, AT)} - {("api.maker.com", *HTTPS)}


def passes(node, address, port=443, protocol=TCP):
    """Whether the node counts a call as passed, which must be what it has told the kernel."""
    (active,), lock = node.locks.in_force(), node.locks.lock_of(MAC)
    is_open = any(
        ip_address(address) in ip_network(each.network)
        and each.protocol in (None, protocol)
        and (not each.ports or each.ports[0] <= port <= each.ports[1])
        for each in active.openings
    )
    passed, refused = lock.passed, lock.refused
    call = requests(1, address, NOW + 5, src=active.addresses[-1], dst_port=port, protocol=protocol)
    node.judge(call)
    assert (lock.passed - passed, lock.refused - refused) == (is_open, not is_open)
    return is_open


def test_a_name_is_followed_and_nothing_else_opens():
    node = locked()
    assert passes(node, CLOUD)
    assert passes(node, CLOUD, 0, ICMP)
    assert passes(node, "239.255.255.250", 1900, UDP)
    assert not any([passes(node, CLOUD, 23), passes(node, MOVED), passes(node, NEIGHBOUR)])
    revision = node.locks.revision
    node.observe_names(lookup("api.maker.com", MOVED, "2001:db8::7", at=NOW))
    assert node.locks.revision > revision
    assert all([passes(node, MOVED), passes(node, "2001:db8::7"), passes(node, CLOUD)])


@pytest.mark.parametrize(
    ("address", "fields"),
    [
        (STRANGER, {"resolver": OWN_RESOLVER}),
        (STRANGER, {"resolver": "224.0.0.251"}),
        (STRANGER, {"device": NEIGHBOUR}),
        (STRANGER, {"kind": NameKind.SERVER_NAME}),
        (NEIGHBOUR, {}),
        (RESOLVER, {}),
    ],
)
def test_an_answer_that_a_device_could_arrange_opens_nothing(address, fields):
    node = locked()
    node.observe_names(lookup("api.maker.com", address, at=NOW, **fields))
    assert not passes(node, address)
    node.locks.unlock(DEVICE)
    node.locks.lock(DEVICE, AT)
    assert not passes(node, address)


def test_a_resolver_from_before_the_lock_is_trusted():
    node = locked(*named_call("dns.example.org", OWN_RESOLVER, protocol=UDP, dst_port=53))
    node.observe_names(lookup("api.maker.com", MOVED, at=NOW, resolver=OWN_RESOLVER))
    assert passes(node, MOVED)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.eu.vendor.com"], ["a.eu.vendor.com"]),
        (["a.eu.vendor.com", "b.eu.vendor.com"], ["*.eu.vendor.com"]),
        (["vendor.com", "a.eu.vendor.com"], ["*.vendor.com"]),
        (["0.pool.ntp.org"], ["*.pool.ntp.org"]),
        (["a.iot.us-east-1.amazonaws.com", "b.iot.us-east-1.amazonaws.com"], None),
        (["a.iot-as-mqtt.aliyuncs.com", "b.iot-as-mqtt.aliyuncs.com"], None),
        (["d1.cloudfront.net", "a.azure-devices.net", "b.azure-devices.net"], None),
    ],
)
def test_names_widen_only_within_one_makers_domain(names, expected):
    calls = [named_call(name, f"192.0.2.{number}") for number, name in enumerate(names, 1)]
    node = settled(*(each for pair in calls for each in pair))
    assert entries(node) == {(name, *HTTPS) for name in expected or names}


def test_addresses_and_ports_widen_where_they_have_varied():
    ports = [requests(1, "198.18.0.1", 30, dst_port=port) for port in range(5000, 5004)]
    clocks = requests(2, ["198.19.0.1", "198.20.0.1"], 40, protocol=UDP, dst_port=123)
    node = settled(requests(3, ["192.0.2.1", "192.0.2.9", "203.0.113.1"], 10), *ports, clocks)
    assert entries(node) == {
        ("192.0.2.0/24", *HTTPS),
        ("203.0.113.1", *HTTPS),
        ("198.18.0.1", TCP, (1024, 65_535)),
        ("any", UDP, (123, 123)),
    }


def test_a_lock_and_a_local_peer_follow_their_macs_across_a_restart():
    before = locked(requests(1, NEIGHBOUR, 10, dst_port=1883))
    before.observe_names(lookup("api.maker.com", MOVED, at=NOW))
    node = untaught()
    node.locks.load(json.loads(json.dumps(before.locks.save())))
    assert node.locks.save() == before.locks.save()
    node.site.load_neighbours({"192.168.1.50": MAC, "192.168.1.60": PEER_MAC})
    assert node.locks.in_force()[0][:2] == ((MAC,), ("192.168.1.50",))
    assert all([passes(node, "192.168.1.60", 1883), passes(node, CLOUD), passes(node, MOVED)])
    assert not passes(node, NEIGHBOUR, 1883)


def test_whole_names_outlast_a_restart_and_an_older_profile_opens_no_tenant():
    saved = list(settled(*named_call("a.iot.amazonaws.com", MOVED)).profiles.save())
    node = untaught()
    node.profiles.load(saved)
    node.site.load_neighbours({DEVICE: MAC})
    assert entries(node) == {("a.iot.amazonaws.com", *HTTPS)}
    del saved[0]["names"]
    node.profiles.load(saved)
    assert entries(node) == {("*.maker.com", *HTTPS), (MOVED, *HTTPS)}
    node.locks.lock(DEVICE, AT)
    assert passes(node, CLOUD)


def test_an_address_in_use_outlasts_any_number_of_answers():
    node = locked()
    for number in range(3 * MAX_ADDRESSES_PER_ENTRY):
        node.observe_names(lookup("api.maker.com", f"192.0.2.{number}", at=NOW))
        assert number % 32 or passes(node, CLOUD)
    assert not passes(node, "192.0.2.0")


def test_a_refusal_is_raised_once_and_allowed_by_an_addition():
    node = locked()
    found = show(node, lookup("new.other.com", STRANGER, at=NOW), attempts(3, STRANGER, NOW + 1))
    found_later = show(node, attempts(2, STRANGER, NOW + 2 * HOUR))
    assert [(e.kind, e.peers) for e in found.alerts] == [("refused", (STRANGER, "new.other.com"))]
    assert [each.destination for each in found.notes] == ["new.other.com"]
    assert not any(each.kind == "refused" for each in found_later.alerts)
    assert [len(each.calls) for each in node.evidence(DEVICE) if each.kind == "refused"] == [5]
    (refusal,) = node.locks.profile(DEVICE, AT).refusals
    assert refusal[:5] == ("new.other.com", TCP, 443, False, 5)
    assert not node.locks.profile(DEVICE, AT + 8 * DAY).refusals

    before = node.locks.snapshot(DEVICE)
    node.locks.add(DEVICE, refusal.permit)
    assert not any(each.kind == "refused" for each in node.findings(DEVICE))
    assert not node.locks.profile(DEVICE, AT).refusals
    assert passes(node, STRANGER)  # with the answer that it already had
    node.locks.restore(DEVICE, before)
    assert not passes(node, STRANGER)


def test_many_refusals_are_one_question_and_an_exception_only_silences():
    node = locked()
    found = show(
        node, requests(2, CLOUD, NOW - 9, 1), requests(100, outside_addresses(100), NOW, gap=10)
    )
    assert sum(each.kind == "refused" for each in found.alerts) == 1
    assert sum(each.kind == "refused" for each in node.findings(DEVICE)) == 9
    assert node.locks.lock_of(DEVICE).refused == 100
    node.expect(Expectation(MAC, Kind.REFUSED), 0.0)
    assert not passes(node, STRANGER)
    assert not any(each.kind == "refused" for each in node.findings(DEVICE))


def test_only_what_a_device_opens_under_its_lock_is_counted():
    node = locked()
    show(
        node,
        requests(1, DEVICE, NOW, src=STRANGER),
        requests(1, STRANGER, NOW - 60, duration=120),
        requests(1, STRANGER, NOW + 1, tcp_flags=FIN | ACK),
        requests(1, STRANGER, NOW + 2, protocol=ICMP, src_port=3, dst_port=3),
    )
    show(node, requests(1, CLOUD, NOW + 100, duration=600), live=True)
    lock = node.locks.lock_of(DEVICE)
    assert (lock.passed, lock.refused) == (1, 0)


def test_nothing_that_a_locked_device_does_widens_its_profile():
    node = locked()
    show(node, requests(40, NEIGHBOUR, NOW, gap=HOUR, dst_port=23))
    node.locks.lock(DEVICE, AT)
    assert not entries(node)
    node.locks.unlock(DEVICE)
    assert not entries(node)


def test_a_destination_under_a_finding_needs_the_operators_word():
    node = settled(requests(40, STRANGER, 10, gap=300, dst_port=4444))
    assert {each.destination for each in node.findings(DEVICE)} == {STRANGER}
    assert not entries(node)
    (refusal,) = node.locks.profile(DEVICE, AT).refusals
    assert (refusal.destination, refusal.times, refusal.accused) == (STRANGER, 40, True)
    node.locks.add(DEVICE, Permit(STRANGER, TCP, (4444, 4444)))
    assert not node.locks.profile(DEVICE, AT).refusals


def test_a_device_whose_only_server_is_under_a_finding_waits_for_the_operator():
    node = untaught()
    show(node, requests(340, STRANGER, gap=300, dst_port=4444))
    assert "no other server" in node.locks.why_not_lockable(DEVICE)
    node.locks.add(DEVICE, Permit(STRANGER))
    assert not node.locks.lock(DEVICE, AT).forced


def test_a_removal_lasts_and_no_entry_is_widened_over_it():
    node = settled(*named_call("ads.vendor.com", "192.0.2.1"))
    assert node.locks.remove(DEVICE, Permit("ads.vendor.com"), AT)
    for name, address in (("a.vendor.com", "192.0.2.2"), ("b.vendor.com", "192.0.2.3")):
        show(node, *named_call(name, address, NOW - 100))
    node.locks.lock(DEVICE, AT)
    assert entries(node) == {("a.vendor.com", *HTTPS), ("b.vendor.com", *HTTPS)}
    assert [passes(node, f"192.0.2.{number}") for number in (1, 2, 3)] == [False, True, True]
    node.locks.add(DEVICE, Permit("*.other.com"))
    for name, why in (("x.other.com", "only a part"), ("none.com", "no such"), ("a b", "not a")):
        with pytest.raises(InputError, match=why):
            node.locks.remove(DEVICE, Permit(name), AT)


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        (lambda: requests(50, [f"198.18.{n}.1" for n in range(50)], 10), "has not settled"),
        (lambda: requests(5, [f"198.18.{n}.1" for n in range(5)], 10, protocol=UDP), "peer-to"),
        (
            lambda: requests(1, STRANGER, 0, duration=DAY, tcp_flags=ACK, phase=Phase.UPDATE),
            "older than its profile",
        ),
    ],
)
def test_a_device_that_a_lock_would_break_must_be_forced(calls, reason):
    node = settled(calls())
    with pytest.raises(InputError, match=reason):
        node.locks.lock(DEVICE, AT)
    assert not node.locks.in_force()
    assert node.locks.lock(DEVICE, AT, force=True).forced


@pytest.mark.parametrize("host", [RESOLVER, STRANGER])
def test_a_protected_or_outside_host_is_never_locked(host):
    with pytest.raises(InputError, match="cannot be locked"):
        untaught().locks.lock(host, AT, force=True)


def test_a_mud_file_takes_the_place_of_the_profile():
    node = settled(*named_call("a.amazonaws.com", MOVED), *named_call("b.amazonaws.com", STRANGER))
    node.locks.lock(DEVICE, AT, mud=[Permit("a.amazonaws.com", *HTTPS, "mud")])
    assert passes(node, MOVED)
    assert not any([passes(node, STRANGER), passes(node, CLOUD), passes(node, MOVED, 0, ICMP)])


def test_a_lock_is_suggested_after_a_settled_week_and_not_after_an_unlock():
    node = settle(untaught())
    assert not node.locks.suggested()
    show(node, *(requests(16, CLOUD, SETTLED + lag, gap=11.9 * HOUR) for lag in (0, 1)))
    assert [each.host for each in node.locks.suggested()] == [DEVICE]
    node.locks.lock(DEVICE, AT)
    node.site.claim(pack_address(DEVICE), MAC, 0.0)
    assert node.locks.in_force()[0].macs == (MAC,)
    node.locks.unlock(MAC)
    assert not node.locks.suggested()


def test_damaged_state_is_refused_and_changes_nothing():
    node = locked()
    passes(node, STRANGER)
    (good,) = node.locks.save()
    damaged = [{}, [None], *([good | {key: [[7]]}] for key in ("device", "added", "refusals"))]
    damaged += [
        [good | {"lock": good["lock"] | {key: [[7]]}}] for key in set(good["lock"]) - {"forced"}
    ]
    for each in damaged:
        with pytest.raises(InputError):
            node.locks.load(each)
    assert node.locks.save() == [good]


def test_a_name_that_a_device_asks_for_is_never_read_as_a_wider_entry():
    odd = "any", "local", "*.com", "198.51.100.300", "0.0.0.0/0"
    calls = (named_call(name, f"203.0.113.{at}") for at, name in enumerate(odd, 100))
    node = locked(*(each for call in calls for each in call))
    assert {each[0] for each in entries(node)} <= {f"203.0.113.{at}" for at in range(100, 105)}
    for name in odd:
        node.observe_names(lookup(name, MOVED, at=NOW))
    assert not passes(node, MOVED)
    assert [each.destination for each in node.locks.profile(DEVICE, AT).refusals] == [MOVED]
    node.locks.add(DEVICE, Permit("192.0.2.0/24"))
    node.locks.load(json.loads(json.dumps(node.locks.save())))


def test_a_locked_device_gains_no_exemption_by_claiming_or_announcing_an_address():
    node, spare = locked(), "192.168.1.250"
    site, protected = node.site, [Protection(spare, "protected"), Protection(DEVICE, "a resolver")]
    assert node.locks.in_force()
    site.survey(site.local_ranges, protected, announced=[DEVICE])
    assert node.locks.in_force()
    site.bindings.forget_absent((), now=DAY)
    site.claim(pack_address(spare), MAC, DAY)
    assert node.locks.in_force()
