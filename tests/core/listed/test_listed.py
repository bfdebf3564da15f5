import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.verdicts import Action
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.site import Protection
from fogward_core.listed.answers import ANSWER_SECONDS, MAX_ANSWERS
from fogward_core.listed.entries import Entries
from fogward_core.node import Node
from fogward_core.response.expectations import Expectation
from tests.flows import T0, UNANSWERED, Opinionated, flows, outside_addresses

CAMERA, PLUG, RESOLVER = "192.168.1.5", "192.168.1.6", "192.168.1.2"
BAD, SHARED = "203.0.113.9", "198.51.100.7"


@pytest.fixture
def node():
    node = Node("gateway", Opinionated(Action.ALLOW, 0.0))
    listed = ["203.0.113.0/24", "2001:db8:bad::/48", "192.168.0.0/16", "evil.com", "ads.maker.com"]
    node.listed.put("list", Entries.of(listed), "on the blocklist own.txt", big=True)
    return node


def look_up(node, name, *addresses, device=CAMERA, kind=NameKind.LOOKUP):
    answer, resolver = tuple(map(pack_address, addresses)), pack_address(RESOLVER)
    record = NameRecord(T0, kind, pack_address(device), name, answer, resolver=resolver)
    return node.observe_names([record], 0.0)


def stopped(node):
    return [(*each.addresses, each.network) for each in node.listed.answers()]


def accused(node):
    return {(e.host, e.destination) for e in node.findings() if e.event == "alert"}


def test_a_call_is_one_alert_with_evidence_and_stays_out_of_the_profile(node):
    (alert,) = node.judge(flows(3, dst=BAD, **UNANSWERED), 1).notices
    assert (alert.event, alert.kind, alert.host) == ("alert", Kind.LISTED, CAMERA)
    assert alert.reason == f"called {BAD}, which is on the blocklist own.txt"
    assert not node.judge(flows(2, dst=[BAD, "2001:db8:bad::1"], at=5), 6).notices
    assert accused(node) == {(CAMERA, BAD), (CAMERA, "2001:db8:bad::1")}
    evidence = {each.destination: each for each in node.evidence(CAMERA)}[BAD]
    assert (len(evidence.calls), evidence.total_calls) == (4, 4)
    assert node.listed.sources.get("list").calls == 5
    node.finish()
    assert not node.devices()[0].destinations


def test_inbound_connections_replies_and_local_calls_accuse_nobody(node):
    node.judge(flows(src=BAD, dst=CAMERA), 1)
    node.judge(flows(dst=BAD, src_packets=0, src_bytes=0), 1)
    node.judge(flows(dst=PLUG), 1)
    assert not node.findings()


def test_what_becomes_protected_or_allowed_is_spared_without_a_new_list(node):
    before = node.listed.sources.revision, node.listed.revision
    look_up(node, "evil.com", SHARED)
    node.site.survey(["192.168.1.0/24"], [Protection(BAD, "this gateway's router")])
    node.responder.allow(Allowance(SHARED, None, ""), 0)
    node.judge(flows(2, dst=[BAD, SHARED]), 1)
    assert not accused(node)
    assert not stopped(node)
    assert {BAD, f"{SHARED}/32", "192.168.1.0/24"} <= set(node.listed.spared())
    assert node.listed.sources.revision == before[0]
    assert node.listed.revision > before[1]


def test_a_listed_name_is_stopped_only_for_the_device_that_asked_and_for_a_day(node):
    (note,) = look_up(node, "c2.evil.com", SHARED)
    assert (note.event, note.destination) == ("note", "c2.evil.com")
    assert not look_up(node, "notevil.com", "192.0.2.1")
    assert not look_up(node, "maker.com", "192.0.2.2")
    node.judge(flows(2, src=[CAMERA, PLUG], dst=SHARED), 1)
    assert accused(node) == {(CAMERA, "c2.evil.com")}
    assert stopped(node) == [(CAMERA, SHARED)]
    node.tick(ANSWER_SECONDS + 2)
    assert not stopped(node)


@pytest.mark.parametrize("listed", ["evil.com", "ads.maker.com"])
def test_an_address_that_the_device_uses_under_another_name_stays_open(node, listed):
    look_up(node, "api.maker.com", SHARED)
    node.judge(flows(dst=SHARED), 1)
    for _ in range(2):
        look_up(node, listed, SHARED, "192.0.2.1")
        assert stopped(node) == [(CAMERA, "192.0.2.1")]
    look_up(node, "api.maker.com", "192.0.2.1", kind=NameKind.SERVER_NAME)
    assert stopped(node)
    look_up(node, "api.maker.com", "192.0.2.1")
    assert not stopped(node)


def test_a_sinkhole_a_parked_domain_and_a_resolver_stop_nothing(node):
    node.judge(flows(dst="192.0.2.53", protocol=UDP, dst_port=53), 1)
    assert look_up(node, "evil.com", "0.0.0.0", "::", "127.0.0.1", RESOLVER, "192.0.2.53")
    look_up(node, "maker.com", "192.0.2.1", device=RESOLVER)
    look_up(node, "maker.com", "192.0.2.1")
    assert not look_up(node, "evil.com", SHARED, device=RESOLVER)
    assert not stopped(node)


def test_a_new_source_applies_to_earlier_answers_until_it_ends(node):
    look_up(node, "c2.later.com", SHARED)
    node.listed.put("block", Entries.of(["later.com", "192.0.2.0/24"]), "blocked", ends=100)
    assert stopped(node) == [(CAMERA, SHARED)]
    assert node.listed.sources.of_address(pack_address("192.0.2.255"))
    node.tick(100)
    assert not stopped(node)
    assert not node.listed.sources.of_address(pack_address("192.0.2.255"))


@pytest.mark.parametrize("to", [BAD, "maker.com"])
def test_an_exception_excuses_one_device_and_tells_the_firewall(node, to):
    look_up(node, "api.maker.com", BAD)
    look_up(node, "evil.com", SHARED)
    node.expect(Expectation(CAMERA, Kind.LISTED, to), 0)
    node.expect(Expectation(CAMERA, Kind.LISTED, "evil.com"), 0)
    node.judge(flows(3, src=[CAMERA, CAMERA, PLUG], dst=[BAD, SHARED, BAD]), 1)
    assert accused(node) == {(PLUG, BAD)}
    assert not stopped(node)
    assert (None, (CAMERA,), BAD) in node.listed.excused()


@pytest.mark.parametrize("name", ["api.maker.com", "c2.evil.com"])
def test_an_exception_for_a_subdomain_opens_its_listed_address(node, name):
    node.expect(Expectation(CAMERA, Kind.LISTED, name), 0)
    look_up(node, name, BAD)
    look_up(node, "other.maker.com", "203.0.113.10")
    node.judge(flows(2, dst=[BAD, "203.0.113.10"]), 1)
    assert accused(node) == {(CAMERA, "203.0.113.10")}
    assert node.listed.excused() == [(None, (CAMERA,), BAD)]


def test_one_device_cannot_push_out_the_answers_of_another(node):
    look_up(node, "evil.com", SHARED, device=PLUG)
    for first in range(0, MAX_ANSWERS + 64, 32):
        look_up(node, f"{first}.evil.com", *outside_addresses(32, first))
    assert (PLUG, SHARED) in stopped(node)
    assert len(stopped(node)) <= MAX_ANSWERS
