import asyncio
import shutil
import signal
from functools import partial

import grpc
import pytest

from fogward_proto.fedavg import client
from fogward_proto.fedavg.client_replies import RoundResponder
from fogward_proto.fedavg.masking import Masker
from fogward_proto.pki import authority
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.runtime.tasks import background
from fogward_proto.v1 import aggregation_pb2 as wire
from tests.aggregator.harness import SVM, FixedStepMember, connected
from tests.command import fogward
from tests.grpcio_peer import grpcio_channel
from tests.waiting import in_event_loop, until


@pytest.fixture(autouse=True)
def brisk_members(monkeypatch):
    monkeypatch.setattr(client, "NEWS_POLL_SECONDS", 0.02)
    monkeypatch.setattr(client, "MAX_RETRY_SECONDS", 0.25)


async def all_at(members, steps):
    await until(lambda: [member.moved for member in members] == [steps] * len(members))


@in_event_loop
async def test_it_resumes_after_a_crash_and_can_be_rolled_back(start_server):
    hub = start_server("--rule", "mean")
    members = [
        FixedStepMember(hub, "node-1", 1),
        FixedStepMember(hub, "node-2", 4, 20),
        FixedStepMember(hub, "node-3"),
    ]
    async with background(*connected(*members)):
        await all_at(members, 0)
        members[0].labels += 1
        await all_at(members, 3)
        shown = (await hub.order("status")).stdout
        assert "Round 1: at rest" in shown and "does no harm" in shown and "only receives" in shown

        hub.kill()
        await all_at(members, None)
        members[0].labels = 0  # or it would tell its news again
        hub.start()
        await all_at(members, 3)
        members[0].labels += 1
        await all_at(members, 6)
        assert hub.metric("aggregator_round") == 2

        refused = await hub.order("rollback", "7")
        assert refused.returncode == 2 and "choose from 0, 1, 2" in refused.stderr
        assert (await hub.order("rollback", "1")).returncode == 0
        await all_at(members, 3)
        assert await hub.stop(signal.SIGTERM) == 0
    assert "Traceback" not in hub.log


@in_event_loop
async def test_a_frozen_member_is_waited_for_only_until_the_deadline(start_server):
    hub = start_server("--deadline", 0.5)
    members = [FixedStepMember(hub, f"node-{number}", 1) for number in (1, 2, 3)]
    members[2].thawed.clear()
    async with background(*connected(*members)):
        await all_at(members, 0)
        members[0].labels += 1
        await all_at(members, 1)
        members[2].thawed.set()
        await until(lambda: any(text.startswith("late") for text in members[2].warnings))


@in_event_loop
async def test_a_member_gives_up_on_a_frozen_aggregator_and_returns(start_server, monkeypatch):
    hub = start_server()
    member = FixedStepMember(hub, "node-1")
    monkeypatch.setattr(client, "SILENCE_TIMEOUT", 0.5)
    async with background(*connected(member)):
        await all_at([member], 0)
        hub.process.send_signal(signal.SIGSTOP)
        await until(lambda: member.warnings.count("it has been silent for 0.5 s") >= 2)
        monkeypatch.setattr(client, "SILENCE_TIMEOUT", 35)
        hub.process.send_signal(signal.SIGCONT)
        await all_at([member], 0)


@in_event_loop
async def test_tiers_average_at_the_root_and_a_tier_that_is_cut_off_serves_on(start_server):
    hub = start_server("--rule", "fedprox")
    fog = start_server("--secure", "--parent", hub.address, name="fog")
    meters = [FixedStepMember(fog, f"node-{number}", number) for number in (1, 2, 3)]
    direct = FixedStepMember(hub, "node-4", 6, samples=30)
    async with background(*connected(*meters, direct)):
        await all_at([*meters, direct], 0)
        await fog.reaches("aggregator_parent_rounds_total{outcome=received}", 1)
        meters[0].labels += 1
        await all_at([*meters, direct], 4)
        assert direct.model.samples == 60
        assert direct.proximal == meters[0].proximal == pytest.approx(1 / 900)

        hub.kill()
        meters[0].labels += 1
        await all_at(meters, 6)
        assert fog.get("/readyz")[0] == 200 and meters[0].proximal == 0
        hub.start()
        await all_at([*meters, direct], 8)  # the root's 4, and a round for the news that it missed
    assert "Traceback" not in hub.log + fog.log


@pytest.mark.parametrize("step", ["mask", "reveal"])
@in_event_loop
async def test_a_drop_out_under_masks_never_yields_a_wrong_sum(start_server, monkeypatch, step):
    hub = start_server("--secure")
    members = [
        FixedStepMember(hub, f"node-{n}", n, samples=n, masked_only=True) for n in (1, 2, 3, 4)
    ]
    quitter, loop = asyncio.create_task(members[3].client.run()), asyncio.get_running_loop()
    answer = getattr(Masker, step)

    def hang_up(masker, request):
        if masker._identity.name == "node-4":
            loop.call_soon_threadsafe(quitter.cancel)
            raise asyncio.CancelledError
        return answer(masker, request)

    monkeypatch.setattr(Masker, step, hang_up)
    onlooker = FixedStepMember(hub, "node-5")
    async with background(*connected(*members[:3], onlooker)):
        await all_at([*members, onlooker], 0)
        members[0].labels += 1
        await all_at(members[:3], round((1 + 4 + 9) / 6, 2))
        assert members[0].model.samples == 6
        assert hub.metric("aggregator_round") == {"mask": 1, "reveal": 2}[step]
        first, *_, last = (await hub.status())["members"]
        assert "the sum of 3 does no harm" in first["why"] and "only receives" in last["why"]


@in_event_loop
async def test_a_padded_round_key_reaches_no_other_member(start_server, monkeypatch):
    hub = start_server("--secure")
    members = [FixedStepMember(hub, f"node-{number}", 1) for number in (1, 2, 3)]
    answer, sizes = RoundResponder.reply, []

    async def padding(answers, request, base):
        sizes.append(request.ByteSize())
        sent = wire.FromMember()
        sent.CopyFrom(await answer(answers, request, base))
        if sent.HasField("key"):
            sent.key.MergeFromString(b"\x7a\x00" * 10_000)  # the unknown field 15
        return sent

    monkeypatch.setattr(RoundResponder, "reply", padding)
    async with background(*connected(*members)):
        await all_at(members, 0)
        members[0].labels += 1
        await all_at(members, 1)
    assert max(sizes) < 3000


async def refusal(server, folder, raw=None, **greeting):
    expected = KeyHolder(server.name, Role.AGGREGATOR)
    greeting = wire.Greeting(**{"protocol": 1, "basis": SVM.basis} | greeting)
    async with grpcio_channel(Identity.load(folder), server.endpoint, expected) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as caught:
            message = raw or wire.FromMember(greeting=greeting).SerializeToString()
            await channel.stream_stream("/fogward.v1.Aggregation/Attend")([message]).read()
    return f"{caught.value.code().name}: {caught.value.details()}"


@in_event_loop
async def test_strangers_and_mixed_versions_are_refused(start_server, keys, tmp_path):
    hub = await start_server().ready()
    authority.create_fleet(tmp_path / "other", 1)
    assert "UNAVAILABLE" in await refusal(hub, tmp_path / "other/node-1")
    assert "cannot be a member" in await refusal(hub, keys / "generator")
    as_node = partial(refusal, hub, keys / "node-1")
    assert "speaks protocol 2, and the aggregator 1" in await as_node(protocol=2)
    assert "same detector, prior and version" in await as_node(basis="ddql/features-1")
    assert "with --secure" in await as_node(masked_only=True)
    assert "not of this protocol" in await as_node(raw=b"\xff")
    assert "only operators" in (await hub.order("rollback", "0", key="node-1")).stderr
    assert hub.metrics("aggregator_callers") == {"aggregator_callers_total{outcome=refused}": 6}


@in_event_loop
async def test_a_revocation_climbs_the_tiers_and_a_renewal_needs_no_restart(
    start_server, keys, tmp_path
):
    office = shutil.copytree(keys, tmp_path / "office")
    hub = start_server("--quorum", 1)
    fog = start_server("--quorum", 1, "--parent", hub.address, name="fog")
    honest, thief, other = (
        FixedStepMember(fog, "node-1"),
        FixedStepMember(hub, "node-2", 5),
        FixedStepMember(hub, "node-3"),
    )
    async with background(*connected(honest, thief, other)):
        await all_at([honest, thief, other], 0)
        thief.labels += 1
        await all_at([honest, thief, other], 5)

        await honest.keyring.take(authority.revoke(office, ["node-2"]).pem)
        await until(lambda: (honest.era, other.era, thief.model) == (1, 1, None))
        await all_at([honest, other], 0)
        await until(lambda: "key 1 of node-2 is revoked" in thief.warnings)
        assert [kept["samples"] for kept in (await hub.status())["kept"]] == [0]

        (renewed,) = authority.renew(office, ["hub"])
        shutil.copytree(office / "hub", keys / "hub", dirs_exist_ok=True)
        await until(lambda: "now using key 2 of hub" in hub.log)
        expiry = hub.metric("certificate_expiry_timestamp_seconds")
        assert expiry == renewed.not_valid_after_utc.timestamp()
        other.model = None
        await other.keyring.take(authority.revoke(office, ["hub"], only_old=True).pem)
        await all_at([other], 0)


@pytest.mark.parametrize(
    ("key", "flags", "cause"),
    [
        ("hub", ["--secure", "--rule", "median"], "--rule median needs each member's update"),
        ("hub", ["--secure", "--quorum", 2], "at least 3"),
        ("node-1", [], "not aggregator"),
        ("hub", ["--listen", "127.0.0.1:9480"], "both use port 9480"),
        ("hub", ["--parent", "fog@127.0.0.1:9480"], "points at this aggregator's --http-listen"),
    ],
)
def test_contradictory_flags_are_refused(keys, key, flags, cause):
    places = "--state-dir", keys / "state", "--listen", "127.0.0.1:0"
    result = fogward("aggregator", "--keys", keys / key, *places, *flags)
    assert result.returncode == 2 and cause in result.stderr
