"""Restores a node from the state folder, and then keeps it saved."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import quarantined_files
from fogward_agent.store.database import orders_copy
from fogward_agent.store.database.orders_copy import OrdersCopy
from fogward_agent.store.database.state_db import StateDatabase
from fogward_agent.store.files import StateFiles
from fogward_agent.store.findings_file import FindingsFile
from fogward_agent.store.inventory_store import InventoryStore
from fogward_agent.store.lock_store import LockStore
from fogward_agent.store.profiles_file import ProfilesFile
from fogward_agent.store.restore import restore_learning
from fogward_agent.store.saver import StateSaver
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.registry import DETECTOR_NAMES
from fogward_core.devices.allowlist import MAX_ALLOWED
from fogward_core.features.habits import MEASURES
from fogward_core.node import Node
from fogward_core.response.expectations import MAX_EXPECTATIONS
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.state_folder import StateFolder, why_unwritable

DISK_CHECK_SECONDS = 2.0


@asynccontextmanager
async def open_store(
    node: Node,
    identity: Identity | None,
    settings: Settings,
    metrics: AgentMetrics,
    saved_as: str = "",
) -> AsyncIterator[StateSaver]:
    """Loads the saved state into `node`, and runs its saver.

    It fails only if another agent has the folder; whatever else is wrong becomes a problem.
    `saved_as` names the detector's file, if the detector's own name does not.
    """
    path, problems, now = settings.state_dir, metrics.problems, time.monotonic()
    with ExitStack() as stack:
        folder = stack.enter_context(closing(StateFolder(path)))
        with suppress(OSError):
            folder.claim()
        for kept, text in quarantined_files(path).items():
            problems.report(kept.name, text, partial(os.path.lexists, kept))
        expected = was_used(path)
        database = StateDatabase(path, now, settings.max_examples, problems, expected=expected)
        stack.callback(database.close)
        copy = stack.enter_context(closing(OrdersCopy(path, now, problems)))
        if not database.file.is_whole:
            copy.restore_into(database, now)
        model = TensorFile(path, saved_as or node.detector.name, node.basis, problems)
        checkpoints, revoked = restore_learning(node.learning, model, database, identity, now)
        habits = TensorFile(path, "habits", ",".join(MEASURES), problems)
        habits.restore(node.habits.load, "The devices' habits are learned anew")
        profiles = ProfilesFile(path, problems)
        profiles.restore(node.profiles.load)
        orders = database.read_orders()
        node.responder.load(orders.offenders, now)
        for allowance in orders.allowlist[:MAX_ALLOWED]:
            node.responder.allowlist.add(allowance, now)
        for expectation in orders.expectations[:MAX_EXPECTATIONS]:
            node.responder.expectations.add(expectation, now)
        findings = FindingsFile(path, node.responder.findings, problems, now)
        findings.restore()
        node.quiet.declare(orders.quiet_seconds, now)
        metrics.origins.set_function(lambda: _origins(node))
        files = StateFiles(folder, model, habits, profiles, database, copy, findings)
        inventory = InventoryStore(node, path, folder, problems)
        locks = LockStore(node.locks, path, folder, problems)
        saver = StateSaver(node, identity, files, inventory, locks, checkpoints, settings, metrics)
        saver.discard(revoked)
        async with saver.running(), problems.looping("the disk", lambda: _watch(path, problems)):
            yield saver


def was_used(folder: Path) -> bool:
    """Whether a folder holds a file that an agent writes only after state.db."""
    names = (f"{each}.safetensors" for each in ("habits", "profiles", *DETECTOR_NAMES))
    return any(os.path.lexists(folder / each) for each in (orders_copy.FILE, *names))


async def _watch(folder: Path, problems: Problems) -> None:
    """Reports a disk that takes no writes. An idle agent would not notice by itself."""
    while True:
        cause = why_unwritable(folder)
        problems.report("state_dir", cause and f"{cause}, so nothing new outlasts a restart")
        await asyncio.sleep(DISK_CHECK_SECONDS)


def _origins(node: Node) -> int:
    return sum(not is_corrections(each) for each in node.ledger.digest()) if node.ledger else 0
