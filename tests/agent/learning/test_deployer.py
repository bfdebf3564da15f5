"""What a change of model does to the state folder, with no process around it."""

import asyncio
import threading
from contextlib import asynccontextmanager

import numpy as np
import pytest

from fogward_agent.config.settings import Settings
from fogward_agent.doctor import checks
from fogward_agent.learning.deployer import Deployer
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store import json_file
from fogward_agent.store import saver as saver_module
from fogward_agent.store.opening import open_store
from fogward_core.base.verdicts import Labels
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.model_file import model_bytes
from tests.agent.harness import scan
from tests.models import opinionated, taught, written
from tests.waiting import in_event_loop


def streaming(name):
    rows = np.random.default_rng(0).uniform(0, 1, (20, DIMENSION))
    return taught(name, rows, rows[:, 0] > 0.5)[0]


@asynccontextmanager
async def started(folder, **terms):
    settings = Settings(state_dir=folder / "state", **terms)
    deployer = Deployer("node-1", settings)
    saved_as, metrics = deployer.active.saved_as, AgentMetrics("a", "b")
    async with (
        open_store(deployer.node, None, settings, metrics, saved_as) as saver,
        deployer.running(saver),
    ):
        yield deployer


def teach(deployer, first, count):
    deployer.node.judge(batch := scan(first, count), 0.0)
    deployer.node.teach(Labels(batch.id, batch.id % 2 == 0), 0.0)


def labels_known(deployer):
    return int((deployer.node.detector.save()["shelf.weight"] > 0).sum())


def model_files(folder):
    return {path.stem for path in (folder / "state").glob("*ed-*")}


@pytest.mark.parametrize(
    ("own", "other"), [("pooled", "pooled"), ("pooled", "hats"), ("svm", "svm"), ("svm", "deep")]
)
@in_event_loop
async def test_the_own_detector_comes_back_with_all_it_knew_and_what_it_missed(
    tmp_path, own, other
):
    model = opinionated(True) if other == "deep" else streaming(other)
    terms = {"detector": own, "max_examples": 20}  # too few to rebuild it from
    async with started(tmp_path, **terms) as deployer:
        teach(deployer, 0, 60)
        await deployer.deploy(model_bytes(model))
        teach(deployer, 60, 10)
    async with started(tmp_path, **terms) as deployer:
        assert deployer.active.model.fingerprint == model.fingerprint
        await deployer.undo()
        assert (deployer.node.deciding.name, labels_known(deployer)) == (own, 70)
    async with started(tmp_path, **terms) as deployer:
        assert (deployer.active.model, labels_known(deployer)) == (None, 70)


@in_event_loop
async def test_the_old_detector_judges_during_the_change_and_no_label_is_lost(
    tmp_path, monkeypatch
):
    loading, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(saver_module, "catch_up", lambda _: (loading.set(), go_on.wait(60)))
    async with started(tmp_path) as deployer:
        teach(deployer, 0, 20)
        change = asyncio.create_task(deployer.deploy(model_bytes(streaming("svm"))))
        await asyncio.to_thread(loading.wait, 60)
        teach(deployer, 20, 6)
        assert deployer.node.deciding.name == "pooled"
        go_on.set()
        await change
        assert (deployer.node.deciding.name, labels_known(deployer)) == ("svm", 26)
        await deployer.reset()
        assert labels_known(deployer) == 26


@in_event_loop
async def test_a_choice_that_cannot_be_saved_changes_nothing(tmp_path, monkeypatch):
    def write(path, content, write=json_file.write_atomically):
        if path.name == "model.json":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(json_file, "write_atomically", write)
    async with started(tmp_path, detector="svm") as deployer:
        teach(deployer, 0, 20)
        before = deployer.node.detector
        with pytest.raises(InputError, match=r"No space left on device\. svm goes on as before"):
            await deployer.deploy(model_bytes(streaming("svm")))
        assert (deployer.node.deciding, model_files(tmp_path)) == (before, set())
        teach(deployer, 20, 4)
    async with started(tmp_path, detector="svm") as deployer:
        assert labels_known(deployer) == 24


@in_event_loop
async def test_only_the_present_model_and_the_one_before_are_kept(tmp_path):
    first, second, third = streaming("hats"), opinionated(True), opinionated(False)
    async with started(tmp_path) as deployer:
        for model in (first, second, third, third):  # an order to a fleet may be repeated
            await deployer.deploy(model_bytes(model))
        assert model_files(tmp_path) == {f"deployed-{e.fingerprint}" for e in (second, third)}
        await deployer.undo()
        assert deployer.active.model.fingerprint == second.fingerprint
        with pytest.raises(InputError, match="no change to undo"):
            await deployer.undo()


@in_event_loop
async def test_a_command_overrides_the_setting_until_that_changes(tmp_path):
    named, sent, later = opinionated(True), opinionated(False), streaming("hats")
    async with started(tmp_path, model=written(tmp_path, named)) as deployer:
        await deployer.deploy(model_bytes(sent))
    for setting, runs in ((named, sent), (later, later), (named, named)):
        async with started(tmp_path, model=written(tmp_path, setting)) as deployer:
            assert deployer.active.model.fingerprint == runs.fingerprint


@in_event_loop
async def test_a_deployed_file_that_was_damaged_leaves_the_site_guarded(tmp_path):
    async with started(tmp_path) as deployer:
        await deployer.deploy(model_bytes(opinionated(False)))
    next((tmp_path / "state").glob("deployed-*")).write_bytes(b"")
    async with started(tmp_path) as deployer:
        assert deployer.node.deciding.name == "pooled" and "damaged" in deployer.problem
        await deployer.deploy(model_bytes(opinionated(False)))
        assert (deployer.node.deciding.name, deployer.problem) == ("network", None)


@pytest.mark.parametrize(
    ("terms", "name", "cause"),
    [
        ({"aggregator": "hub@127.0.0.1:1"}, "svm", "averages from its own prior"),
        ({"privacy_epsilon": 1}, "pooled", "would not cover what pooled shares"),
        ({"privacy_epsilon": 1}, "svm", "changes only at a start"),
    ],
)
@in_event_loop
async def test_no_model_gets_around_an_aggregator_or_privacy(tmp_path, keys, terms, name, cause):
    async with started(tmp_path, detector="svm", keys=keys / "node-1", **terms) as deployer:
        with pytest.raises(InputError, match=cause):
            await deployer.deploy(model_bytes(streaming(name)))
        await deployer.deploy(model_bytes(opinionated(True)))  # which shares nothing
        assert (deployer.node.pretrained.name, deployer.node.detector.name) == ("network", "svm")


def test_the_setting_is_checked_without_an_agent(tmp_path):
    path = written(tmp_path, streaming("hats"))
    assert checks.model(Settings(model=path)) == ("ok", "hats can run")
    with pytest.raises(InputError, match="bad setting: model: the model file holds hats, not svm"):
        checks.model(Settings(model=path, detector="svm"))
