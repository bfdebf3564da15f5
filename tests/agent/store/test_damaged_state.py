"""The store opens whatever has become of its files, and loses as little as it can."""

import os
import random
import shutil
import time
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest

from fogward_agent.config.loading import load_settings, name_and_keyring
from fogward_agent.config.settings import Settings
from fogward_agent.doctor.state_files import state_files
from fogward_agent.learning.deployer import Deployer
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.database.state_db import StateDatabase
from fogward_agent.store.mode import ModeFile, ModeSwitch
from fogward_agent.store.opening import open_store
from fogward_core.base.kinds import Kind
from fogward_core.devices.allowlist import Allowance
from fogward_core.errors import InputError
from fogward_core.response.expectations import Expectation
from fogward_proto.pki import certificates
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity
from tests.agent.store.test_saver import live, sql, teach
from tests.findings import sweep
from tests.released.archive import ALLOWED, BLOCKED, unpack
from tests.waiting import in_event_loop, until

NOISE = random.Random(0).randbytes


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def replace_with(make):
    return lambda path: (path.unlink(), make(path))


HARMS = {
    "emptied": rewrite(lambda old: b""),
    "garbled": rewrite(lambda old: NOISE(len(old))),
    "zeroed": rewrite(lambda old: bytes(len(old))),
    "cut short": rewrite(lambda old: old[: len(old) // 2]),
    "a folder": replace_with(os.mkdir),
    "a pipe": replace_with(os.mkfifo),
    "a dead link": replace_with(lambda path: path.symlink_to("gone")),
}
FILES = (
    *("state.db", "orders.db", "pooled.safetensors", "habits.safetensors"),
    *("mode.json", "mode.copy.json", "model.json", "model.copy.json"),
    "profiles.safetensors",
    "findings.safetensors",
)


class Started:
    def __init__(self, deployer, saver, switch, problems):
        self.deployer, self.node, self.saver = deployer, deployer.node, saver
        self.switch, self._problems = switch, problems

    @property
    def problems(self):
        return dict(self._problems.listed())

    @property
    def orders(self):
        responder, now = self.node.responder, time.monotonic()
        blocked = {
            each.sanction.host
            for each in responder.standing(now)
            if each.seconds_left > 0 and each.sanction.by_operator
        }
        return blocked, {each.network for each in responder.allowlist.entries(now)}


@asynccontextmanager
async def started(folder, identity=None, **terms):
    """All that opens the state folder, without the firewall."""
    settings, metrics = Settings(state_dir=folder, **terms), AgentMetrics("a", "b")
    deployer = Deployer("node-1", settings, metrics.problems)
    async with (
        open_store(deployer.node, identity, settings, metrics, deployer.active.saved_as) as saver,
        deployer.running(saver),
    ):
        switch = ModeSwitch(folder, settings.mode, metrics.problems)
        yield Started(deployer, saver, switch, metrics.problems)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The released files, after one run of today's code."""
    pytest.importorskip("onnxruntime")
    folder = unpack(tmp_path_factory.mktemp("released"))

    @in_event_loop
    async def run_once():
        async with started(folder / "node-1") as agent:
            live(agent.node, 0, 20)  # so that there are profiles
            agent.node.judge(sweep(25, at=1200), 0.0)  # and a note

    run_once()
    return folder


@pytest.fixture
def state(upgraded, tmp_path):
    return shutil.copytree(upgraded / "node-1", tmp_path / "state")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def failures(folder):
    return [each.detail for each in state_files(folder, True) if each.result == "failed"]


def assert_nothing_ordered_is_lost(agent):
    assert agent.orders == (BLOCKED, ALLOWED)
    assert (agent.switch.read(), agent.node.deciding.name) == ("enforce", "mlp")


@pytest.mark.parametrize(
    ("name", "harm"),
    sorted({*product(FILES, ["emptied", "garbled"]), *product(FILES[::2], HARMS)}),
)
@in_event_loop
async def test_a_damaged_file_is_kept_aside_and_costs_no_order(state, name, harm):
    HARMS[harm](state / name)
    before, kept = contents(state), state / f"{name}.damaged-1"
    (found,) = failures(state)
    assert f"{name} cannot be used" in found and contents(state) == before
    async with started(state) as agent:
        assert_nothing_ordered_is_lost(agent)
        (problem,) = agent.problems.values()
        assert f"{name} cannot be used" in problem and kept.name in problem
    assert kept.lstat() and contents(state).get(kept.name) == before.get(name)
    assert not failures(state)
    async with started(state) as agent:
        assert_nothing_ordered_is_lost(agent)
        assert list(agent.problems) == [kept.name]
        kept.rmdir() if kept.is_dir() else kept.unlink()
        assert not agent.problems


@pytest.mark.parametrize("name", ["state.db", "mode.json", "model.json"])
@in_event_loop
async def test_a_file_that_went_missing_is_noticed(state, name):
    (state / name).unlink()
    assert failures(state) == [f"{state / name} has gone missing"]
    async with started(state) as agent:
        assert_nothing_ordered_is_lost(agent)
        assert "has gone missing" in agent.problems[name]


NEWER = {
    "state.db": lambda path: sql(path.parent, "PRAGMA user_version = 9"),
    "pooled.safetensors": rewrite(lambda old: old.replace(b'_version":"1"', b'_version":"9"')),
    "habits.safetensors": rewrite(lambda old: old.replace(b'_version":"1"', b'_version":"9"')),
    "profiles.safetensors": rewrite(lambda old: old.replace(b'_version":"1"', b'_version":"9"')),
    "mode.json": rewrite(lambda old: b'{"format_version": 9, "mode": "other"}'),
    "model.json": rewrite(lambda old: b'{"format_version": 9}'),
}


@pytest.mark.parametrize("name", NEWER)
@in_event_loop
async def test_a_file_of_a_newer_format_is_never_touched(state, name):
    NEWER[name](state / name)
    before = (state / name).read_bytes()
    async with started(state) as agent:
        assert_nothing_ordered_is_lost(agent)
        assert list(agent.problems) == [name] and "has format 9" in agent.problems[name]
        live(agent.node, 100, 20)
        teach(agent.node, agent.saver)
        if name == "model.json":
            with pytest.raises(InputError, match="has format 9"):
                await agent.deployer.reset()
    assert (state / name).read_bytes() == before
    assert not list(state.glob("*damaged*"))


@pytest.mark.parametrize("table", ["clock", "offenders", "examples", "history", "summaries"])
@in_event_loop
async def test_a_lost_page_costs_only_its_own_rows(state, table):
    (state / "orders.db").unlink()
    ((page,),) = sql(state, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    with (state / "state.db").open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(NOISE(4096))
    async with started(state) as agent:
        assert "rows were recovered" in agent.problems["state.db"]
        assert agent.orders == (set() if table == "offenders" else BLOCKED, ALLOWED)
        teach(agent.node, agent.saver)
    assert sql(state, "SELECT count(*) FROM examples") == [(20 if table == "examples" else 90,)]


def test_no_stray_bytes_keep_the_database_from_opening(state):
    chance, whole = random.Random(1), (state / "state.db").read_bytes()
    for _ in range(60):
        harmed = bytearray(whole)
        for _ in range(20):  # where the schema and the small tables keep their rows
            harmed[4096 * chance.randrange(1, 14) - chance.randrange(1, 700)] = chance.randrange(
                256
            )
        (state / "state.db").write_bytes(harmed)
        database = StateDatabase(state, 0.0, 100)
        database.write(0.0, database.read_orders())
        assert database.read_checkpoint_list("", {}).statuses(0.0)
        assert len(database.read_examples()) <= 70 and len(database.read_summaries(0.0)) <= 3
        database.close()
    assert len(list(state.glob("state.db.damaged-*"))) == 5


@in_event_loop
async def test_what_was_released_or_ran_out_does_not_come_back(state):
    async with started(state) as agent:
        responder, now = agent.node.responder, time.monotonic()
        responder.release("203.0.113.7")
        responder.block("203.0.113.9", 600, "new", time.time(), now)
        responder.allow(Allowance("192.0.2.0/24", 60, ""), now)
        await agent.saver.save_order(learning=False)
        responder.tick(now + 61)
    HARMS["emptied"](state / "state.db")
    async with started(state) as agent:
        assert agent.orders == (BLOCKED - {"203.0.113.7"} | {"203.0.113.9"}, ALLOWED)


@pytest.mark.parametrize("lost", ["state.db", "orders.db"])
@in_event_loop
async def test_exceptions_outlast_either_database_unless_removed_or_run_out(state, lost):
    lasting = Expectation("192.168.1.5", Kind.SCAN)
    removed, brief, timed = (
        Expectation("192.168.1.5", Kind.SCAN, f"10.0.0.{n}", seconds)
        for n, seconds in enumerate((None, 60, 600))
    )
    async with started(state) as agent:
        expectations, now = agent.node.responder.expectations, time.monotonic()
        for each in (lasting, removed, brief, timed):
            expectations.add(each, now)
        await agent.saver.save_order(learning=False)
        expectations.remove(removed)
        expectations.expire(now + 61)
    HARMS["garbled"](state / lost)
    async with started(state) as agent:
        found, later = agent.node.responder.expectations.entries(time.monotonic())
    assert (found, later.destination) == (lasting, timed.destination)
    assert later.seconds_left == pytest.approx(600, abs=30)


@pytest.mark.parametrize("change", ["kind = 'odd'", "stops = '[[null, 1, 8]]'", "keeps = '[[5]]'"])
@in_event_loop
async def test_a_sanction_with_impossible_terms_costs_only_its_own_row(state, change):
    sql(state, f"UPDATE offenders SET {change} WHERE address = '192.168.1.66'")
    async with started(state) as agent:
        assert_nothing_ordered_is_lost(agent)
        assert "rows were recovered" in agent.problems["state.db"]
        assert len(agent.node.responder.standing(0)) == len(BLOCKED)


@in_event_loop
async def test_automatic_sanctions_cost_the_copy_no_write(state):
    async with started(state, save_interval=0.05) as agent:
        written = (state / "orders.db").stat().st_mtime_ns
        agent.node.responder.block("203.0.113.9", 600, "", time.time(), time.monotonic())
        await until(lambda: sql(state, "SELECT 1 FROM offenders WHERE host = '203.0.113.9'"))
    assert (state / "orders.db").stat().st_mtime_ns == written


@pytest.mark.parametrize("harm", [HARMS["emptied"], HARMS["garbled"], os.unlink])
@in_event_loop
async def test_a_database_that_is_lost_under_a_running_agent_is_made_again(state, harm):
    async with started(state) as agent:
        harm(state / "state.db")
        with pytest.raises(InputError, match="only until a restart"):
            await agent.saver.save_order(learning=False)
        assert "cannot save" in agent.problems["saving"]
        await agent.saver.save_order(learning=True)
        assert list(agent.problems) == ["state.db"]
    assert len(sql(state, "SELECT * FROM offenders WHERE by_operator")) == len(BLOCKED)


@in_event_loop
async def test_peers_take_the_next_summary_though_its_count_was_lost(tmp_path, keys):
    identity, versions = Identity.load(keys / "node-1"), []
    for _ in range(2):
        async with started(tmp_path, identity) as agent:
            teach(agent.node, agent.saver)
            versions.append((await until(agent.node.ledger.digest))["node-1"])
        HARMS["emptied"](tmp_path / "state.db")
    assert versions[1] > versions[0]


@in_event_loop
async def test_a_lost_model_learns_the_stored_labels_again(state):
    async with started(state) as agent:
        meant = agent.node.detector.export_corrections()["sums"]
    HARMS["zeroed"](state / "pooled.safetensors")
    async with started(state) as agent:
        assert meant.any() and agent.node.detector.export()["sums"].any()
        assert (
            np.corrcoef(agent.node.detector.export_corrections()["sums"][0], meant[0])[0, 1] > 0.9
        )


@pytest.mark.parametrize("harm", ["emptied", "garbled"])
def test_a_panic_outlasts_damage_before_and_after_it(tmp_path, harm):
    ModeSwitch(tmp_path, "enforce", Problems()).override("enforce")
    HARMS[harm](tmp_path / "mode.json")
    ModeFile(tmp_path).write_override("observe")
    HARMS[harm](tmp_path / "mode.json")
    assert ModeSwitch(tmp_path, "enforce", Problems()).read() == "observe"


def test_with_both_copies_of_the_mode_lost_the_setting_counts_and_that_is_said(tmp_path):
    ModeSwitch(tmp_path, "enforce", Problems()).override("observe")
    for path in list(tmp_path.glob("mode*")):
        path.write_text("{}")
    assert ModeSwitch(tmp_path, "enforce", problems := Problems()).read() == "enforce"
    assert "check `fogward mode`" in dict(problems.listed())["mode.json"]


@in_event_loop
async def test_a_lost_choice_of_model_deletes_no_model(state):
    for path in list(state.glob("model*.json")):
        path.write_text("")
    for _ in range(2):
        async with started(state) as agent:
            assert agent.node.deciding.name == "pooled" and len(agent.problems) == 2
    assert len([*state.glob("deployed-*"), *state.glob("learned-*")]) == 3


@in_event_loop
async def test_a_damaged_deployed_model_can_be_sent_again(upgraded, state):
    HARMS["cut short"](next(state.glob("deployed-6a*")))
    assert len(failures(state)) == 1
    async with started(state) as agent:
        assert (agent.node.deciding.name, list(agent.problems)) == ("pooled", ["deployed model"])
        await agent.deployer.deploy((upgraded / "graph.model").read_bytes())
        assert (agent.node.deciding.name, agent.problems) == ("mlp", {})


@pytest.mark.parametrize(
    ("setting", "name"), [("model", "svm.model"), ("prior", "prior.safetensors")]
)
@in_event_loop
async def test_a_settings_damaged_file_costs_nothing_learned(upgraded, tmp_path, setting, name):
    file = shutil.copy(upgraded / name, tmp_path / name)
    terms = {"folder": tmp_path / "state", setting: str(file)}
    async with started(**terms) as agent:
        teach(agent.node, agent.saver)
        learned = agent.node.detector.save()
    HARMS["cut short"](file)
    async with started(**terms) as agent:
        assert list(agent.problems) == [setting] and "starter" in agent.deployer._settings.prior
    shutil.copy(upgraded / name, file)
    async with started(**terms) as agent:
        np.testing.assert_equal(agent.node.detector.save(), learned)
    file.unlink()
    with pytest.raises(InputError, match=f"bad setting: {setting}"):
        Deployer("node-1", Settings(**{setting: str(file)}))


@in_event_loop
async def test_state_on_a_disk_that_is_mounted_late_is_not_saved_over(state, tmp_path):
    (disk := tmp_path / "disk").touch()
    async with started(disk / "state") as agent:
        disk.unlink()
        before = contents(shutil.copytree(state, disk / "state"))
        with pytest.raises(InputError):
            await agent.saver.save_order(learning=True)
        assert "restart the agent" in agent.problems["saving"]
    assert contents(disk / "state") == before


@pytest.mark.parametrize("name", ["ca.pem", "cert.pem", "key.pem", "crl.pem"])
def test_damaged_keys_stop_only_the_sharing(keys, tmp_path, name):
    own = shutil.copytree(keys / "node-2", tmp_path / "own")
    settings = load_settings(None, {"keys": own, "state_dir": tmp_path})
    whole, chance = (own / name).read_bytes(), random.Random(2)
    (own / name).write_bytes(b"")
    found, keyring = name_and_keyring(settings, problems := Problems())
    assert keyring is None and name in dict(problems.listed())["keys"]
    assert found == "node-2" or name == "cert.pem"
    for _ in range(200):
        harmed = bytearray(whole)
        harmed[chance.randrange(len(whole))] = chance.choice(b"ABCDwxyz0189")
        (own / name).write_bytes(harmed)
        _, keyring = name_and_keyring(settings, problems := Problems())
        assert (keyring is None) == bool(problems.listed())


def test_an_expired_key_stops_only_the_sharing(tmp_path, monkeypatch):
    create_fleet(tmp_path, 1)
    later = Mock(now=lambda zone: datetime.now(zone) + 2 * certificates.KEY_LIFETIME)
    monkeypatch.setattr("fogward_proto.pki.identity.datetime", later)
    settings = load_settings(None, {"keys": tmp_path / "node-1", "state_dir": tmp_path})
    assert name_and_keyring(settings, problems := Problems()) == ("node-1", None)
    assert "expired" in dict(problems.listed())["keys"]
