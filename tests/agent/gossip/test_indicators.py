"""Indicators among nodes in memory, with real keys, messages and files, and then at real agents."""

import asyncio
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from fogward_agent.control import indicators as operator_side
from fogward_agent.gossip.indicator_swap import answer_swap, swap_indicators
from fogward_agent.gossip.indicators import FleetIndicators
from fogward_agent.runtime.problems import Problems
from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import UDP
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import MAX_STATEMENTS, IndicatorTable, Statement
from fogward_core.federation.gossip.membership import Membership
from fogward_core.federation.gossip.news import news_calls
from fogward_core.response.indicators import proposals
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki import authority
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.indicators import seal_statement, unseal_statement
from fogward_proto.pki.revocations import LIST_FILE, Revocations
from fogward_proto.v1 import control_pb2, gossip_pb2
from tests.agent.control.handlers.test_expect import call
from tests.agent.harness import Teacher, all_ready, prose, run
from tests.findings import (
    DAY,
    DEVICE,
    NEIGHBOUR,
    SETTLED,
    STRANGER,
    lookup,
    requests,
    settle,
    show,
    sweep,
    untaught,
)
from tests.flows import T0, flows
from tests.waiting import free_port, in_event_loop, until


class FixedKeyring:
    def __init__(self, identity):
        self.identity, self.revocations = identity, identity.revocations


class Member:
    def __init__(self, identity, folder):
        folder.mkdir(exist_ok=True)
        self.node, self.history, self.problems = untaught(), [], Problems()
        hooks = self.history.append, lambda: None
        keyring = FixedKeyring(identity)
        self.fleet = FleetIndicators(self.node, keyring, folder, self.problems, *hooks)

    @property
    def listed(self):
        return {each.destination for each in self.fleet.table.in_force()}

    async def calls(self, other):
        await swap_indicators(self.fleet, lambda sent: answer_swap(other.fleet, sent, "a"), "b")


def indicator(signer, destination=STRANGER, age=0.0, lifetime=DAY):
    at = time.time() - age
    return seal_statement(signer, destination, "beacon", at, at + lifetime)


def withdrawal(signer, sealed):
    made = unseal_statement(sealed, signer)
    return seal_statement(signer, made.destination, made.kind, made.at, made.until, made.id)


async def gossip(members):
    for one, other in pairwise(members):
        await one.calls(other)
    for one in members[:-1]:
        await one.calls(members[-1])


@in_event_loop
async def test_eight_nodes_agree_despite_a_partition_forgeries_and_replays(
    keys, foreign_keys, tmp_path
):
    operator, node = (Identity.load(keys / name) for name in ("operator", "node-1"))
    members = [Member(node, tmp_path / str(number)) for number in range(8)]
    left, right, offline = members[:4], members[4:7], members[7]
    show(offline.node, requests(3, STRANGER, src=NEIGHBOUR))
    first, second = indicator(operator), indicator(operator, "evil.net")
    many = [indicator(operator, f"198.18.0.{number}") for number in range(70)]
    await left[0].fleet.hear([first], "a")
    await right[0].fleet.hear([second], "a")
    await gossip(left)
    await gossip(right)
    assert [each.listed for each in members] == [{STRANGER}] * 4 + [{"evil.net"}] * 3 + [set()]

    changed = gossip_pb2.SealedSummary.FromString(first)
    changed.body = changed.body.replace(STRANGER.encode(), b"203.0.113.77")
    stranger = Identity.load(foreign_keys / "operator")
    as_operator = replace(node, holder=operator.holder)
    forged = [indicator(each, "victim.net") for each in (node, as_operator, stranger)]
    forged += [withdrawal(node, first), changed.SerializeToString(), b"\xff" * 9, b""]
    forged += [indicator(operator, "192.168.1.9"), indicator(operator, "a.net", lifetime=400 * DAY)]
    forged += [indicator(operator, "expired.net", age=2 * DAY)]
    await left[1].fleet.hear(forged, "a")
    await right[1].fleet.hear([withdrawal(operator, second)], "a")
    await gossip(left + right)
    await offline.calls(right[2])
    for each in members:
        await each.fleet.hear([first, second], "a")
        assert each.listed == {STRANGER}
        assert not each.node.listed.sources.lists_name("c2.evil.net")
    (alert,) = offline.node.take_notices()
    assert (alert.event, alert.kind, alert.host) == ("alert", "listed", NEIGHBOUR)
    assert (alert.destination, alert.at) == (STRANGER, T0 + 120)
    assert {each.by for each in offline.history} == {"the key operator"}

    await offline.fleet.save()
    restarted = Member(node, tmp_path / "7")
    show(restarted.node, requests(3, STRANGER))
    async with restarted.fleet.running():
        await restarted.fleet.hear([second], "a")
        assert (restarted.listed, restarted.node.take_notices()) == ({STRANGER}, [])
        assert restarted.node.listed
        show(restarted.node, requests(1, "203.0.113.5", src=NEIGHBOUR))
        await restarted.fleet.hear([wrong := indicator(operator, "203.0.113.5")], "a")
        show(restarted.node, requests(3, ["203.0.113.5", STRANGER, STRANGER], 60, src=NEIGHBOUR))

        def accused():
            contacts = restarted.node.profiles.of(pack_address(NEIGHBOUR)).contacts()
            alerts = {each.destination for each in restarted.node.findings(NEIGHBOUR)}
            assert alerts == {each.name for each in contacts if each.accused}
            return alerts

        assert accused() == {STRANGER, "203.0.113.5"}
        await restarted.fleet.hear([withdrawal(operator, wrong)], "a")
        assert accused() == {STRANGER}
    left[0].fleet.take(list(map(left[0].fleet.read, many)))
    await left[0].calls(left[1])
    await left[2].calls(left[1])
    assert len(left[2].listed) == 71

    (tmp_path / "7" / "indicators.json").write_text("{")
    damaged = Member(node, tmp_path / "7")
    async with damaged.fleet.running():
        await damaged.calls(right[0])
        assert damaged.listed == {STRANGER} and damaged.problems.listed()


def test_a_retired_key_keeps_its_indicators_and_a_revoked_one_loses_them(keys, tmp_path):
    shutil.copytree(keys, folder := tmp_path / "keys")
    old, node = Identity.load(folder / "operator"), Identity.load(folder / "node-1")
    before, after = indicator(old, age=60), indicator(old, age=-60)

    def reader():
        return replace(
            node, revocations=Revocations.read(folder / "node-1" / LIST_FILE, node.authority)
        )

    authority.renew(folder, ["operator"])
    authority.revoke(folder, ["operator"], only_old=True)
    assert unseal_statement(before, reader()).destination == STRANGER
    with pytest.raises(InputError, match="revoked"):
        unseal_statement(after, reader())
    authority.revoke(folder, ["operator"], only_old=False)
    with pytest.raises(InputError, match="revoked"):
        unseal_statement(before, reader())


def statement(number, withdraws=b"", operator="a"):
    return Statement(
        b"%d" % number, STRANGER, "beacon", operator, T0, T0 + DAY + number, withdraws, b""
    )


@pytest.mark.parametrize(("date", "now"), [(T0 + DAY, 1), (0, DAY)], ids=["step", "old date"])
def test_an_indicator_ends_by_either_clock_and_stays_ended(date, now):
    table = IndicatorTable()
    assert table.add(statement(0), 0, 0)
    table.expire(date - 1, now - 1)
    assert table.in_force()
    table.expire(date, now)
    assert not table.add(statement(0), T0, now) and not table.in_force()


def test_a_withdrawal_takes_one_indicator_and_goes_with_its_key():
    table, made = IndicatorTable(), [statement(0), statement(1, operator="b")]
    for each in (taking := statement(2, b"0"), *made):
        table.add(each, T0, 0)
    assert table.in_force() == made[1:]
    table.remove([taking])
    assert table.in_force() == made


def test_the_table_is_bounded_and_forgets_no_end():
    table = IndicatorTable()
    for number in range(MAX_STATEMENTS + 5):
        table.add(statement(number), T0, 0)
    assert len(table.held) == MAX_STATEMENTS
    table.expire(T0 + 2 * DAY, 0)
    assert len(table.ended) == MAX_STATEMENTS and not table.add(statement(0), 0, 0)


@pytest.mark.parametrize(("size", "max_calls"), [(8, 7), (64, 6)])
def test_news_reaches_every_living_node_with_few_calls(size, max_calls):
    names = [f"node-{number}" for number in range(size)]
    down = set(random.Random(1).sample(names[1:], size // 4))
    told, waiting = {names[0]}, [names[0]]
    while waiting:
        membership = Membership(waiting.pop(), 30)
        membership.hear([(name, name, 0) for name in names], 0)
        calls = news_calls(membership, 0)
        assert len(calls) == max_calls
        reached = {next((e.name for e in tries if e.name not in down), None) for tries in calls}
        waiting += reached - told - {None}
        told.update(waiting)
    assert told == set(names) - down


@pytest.mark.parametrize(
    ("name", "port", "neighbours_name", "shared"),
    [
        (None, 6667, None, [STRANGER]),
        (None, 6667, "shop.net", []),
        ("c2.evil.net", 6667, None, ["evil.net", STRANGER]),
        ("c2.evil.net", 6667, "shop.net", ["evil.net"]),
        ("c2.evil.net", 443, None, ["evil.net"]),
        ("d1.cloudfront.net", 443, None, ["d1.cloudfront.net"]),
        ("a1-ats.iot.us-east-1.amazonaws.com", 443, None, []),
        ("c2.mooo.com", 443, None, []),
        ("api.telegram.org", 6667, None, []),
        ("box.lan", 6667, None, []),
    ],
)
def test_only_the_culprits_own_destinations_are_proposed(name, port, neighbours_name, shared):
    node, at = settle(untaught()), SETTLED + 60
    asked = lookup(name, STRANGER, at=at) if name else []
    if neighbours_name:
        asked += lookup(neighbours_name, STRANGER, at=at, device=NEIGHBOUR)
    show(node, asked, requests(50, STRANGER, at + 1, dst_port=port), sweep(at=at + 3000))
    findings = node.responder.findings.open()
    assert {each.notice.kind for each in findings} >= {"beacon", "scan"}
    found = proposals(findings, next(iter(node.profiles)), node.profiles, node.site)
    assert found and [each.destination for each in found if not each.why_not] == shared


@pytest.mark.parametrize(
    ("kind", "about", "proposed"),
    [
        ("beacon", STRANGER, "bank.com"),
        ("beacon", "bank.com", "bank.com"),
        ("upload", STRANGER, STRANGER),
    ],
)
def test_the_signer_refuses_what_was_not_confirmed(keys, kind, about, proposed):
    request = control_pb2.ConfirmRequest(device=DEVICE, kind="beacon", destination=STRANGER)
    answer = {
        "node": "node-1",
        "host": DEVICE,
        "confirmed": [{"kind": kind, "destination": about, "peers": [about]}],
        "proposed": [{"kind": kind, "destination": proposed, "why_not": None}],
    }
    operator = Identity.load(keys / "operator")
    with pytest.raises(InputError, match="not what was confirmed"):
        asyncio.run(operator_side.share_indicators(None, operator, request, answer))


def test_the_signer_needs_no_numpy():
    code = "import sys, fogward_agent.control.indicators; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


@in_event_loop
async def test_a_confirmation_reaches_another_agent_at_once_and_can_be_taken_back(
    start_agent, keys
):
    seed, key = f"127.0.0.1:{free_port()}", ("--keys", keys / "operator")

    async def becomes(agent, expected):
        async with asyncio.timeout(60):
            while True:
                listed = (await call(agent, "Indicators"))["indicators"]
                if [each["destination"] for each in listed] == expected:
                    return
                await asyncio.sleep(0.05)

    async with embedded_broker() as broker, Teacher(broker) as teacher:
        common = {"broker": broker.url, "gossip_interval": 3600}
        first, second = await all_ready(
            start_agent("node-1", keys=keys / "node-1", gossip_listen=seed, **common),
            start_agent(
                "node-2",
                keys=keys / "node-2",
                gossip_listen=f"127.0.0.1:{free_port()}",
                peers=f"node-1@{seed}",
                detector="linucb",
                **common,
            ),
        )
        lookups = flows(30, DEVICE, "192.168.1.1", -20_000, gap=60, dst_port=53, protocol=UDP)
        await teacher.judge(first, lookups)
        await teacher.judge(first, requests(50, STRANGER, -3000, dst_port=6667))
        await teacher.judge(second, requests(2, STRANGER, src=NEIGHBOUR))
        await until(lambda: second.metric("gossip_exchanges_total{outcome=ok}"))

        assert "No indicator has left this node" in prose(await run(first, "confirm", DEVICE))
        said = prose(await run(first, "confirm", DEVICE, "--for", "7d", *key))
        assert f"Shared with the fleet for 7 days: {STRANGER}." in said
        await becomes(second, [STRANGER])
        assert f"{NEIGHBOUR} has called {STRANGER}" in prose(await run(second, "indicators"))
        alerts = (await call(second, "Status"))["alerts"]
        assert [(each["host"], each["kind"]) for each in alerts] == [(NEIGHBOUR, "listed")]
        assert f"Withdrew from the fleet: {STRANGER}" in prose(await run(first, "undo", *key))
        await becomes(second, [])
        assert not (await call(second, "Status"))["alerts"]

        remote = "--node", f"node-1@{seed}", *key
        await run(first, "label", DEVICE, "attack", "--since", "2001-01-01", *remote)
        await first.stop(signal.SIGKILL)
        await becomes(await first.start().ready(), [STRANGER])
        await becomes(second, [STRANGER])
        await run(second, "indicators", "--withdraw", STRANGER, *key)
        await becomes(first, [])
        history = (await call(first, "History", control_pb2.HistoryRequest(limit=9)))["entries"]
        assert f"Withdrew an indicator for {STRANGER}." in [each["reason"] for each in history]
