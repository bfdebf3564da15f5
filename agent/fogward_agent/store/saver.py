"""Decides when the node's state is saved, and keeps the disk off the verdict path."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

import orjson

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.checkpoints import CheckpointList, CheckpointStatus
from fogward_agent.store.compressed import json_list
from fogward_agent.store.database.state_db import Orders, RevokedSummary
from fogward_agent.store.files import StateFiles, StateSnapshot
from fogward_agent.store.inventory_store import InventoryStore
from fogward_agent.store.lock_store import LockStore
from fogward_agent.store.restore import RestoredLearning, checkpoint_reader, restore_learning
from fogward_agent.store.save_schedule import SaveSchedule, UnsavedLabels
from fogward_agent.store.tensor_file import TensorFile
from fogward_agent.store.unsaved import unsaved_order
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.detectors.protocols import SharesCorrections
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.federation.gossip.summary import Summary
from fogward_core.jobs import catch_up
from fogward_core.node import Node, NodeLearning
from fogward_core.response.sanctions import SavedOffender
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.state_folder import why_unwritable
from fogward_proto.runtime.waiting import wait_for_event

MAX_WRITE_BURST, WRITES_PER_DAY = 200, 1440  # of changed sanctions
POLL_SECONDS = 1.0
PAUSE_SECONDS = 0.25  # between saves, so that a storm of sanctions or labels makes few writes
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 15.0
HABIT_SECONDS = 3600.0  # they change every few minutes, and can take over a megabyte
MAX_SHORT_SANCTIONS = 100  # saved; a flood of forged sources is not worth more writes

_Saved = TypeVar("_Saved")


class StateSaver:
    """Writes the node's model, habits, profiles, sanctions and examples to the state folder.

    Changed sanctions and operators' orders are saved at once, and the rest every `save_interval`.
    One thread does the writing. A failed save becomes a problem, and is retried.

    It also publishes the node's own summary, right after saving it. A peer that saw an unsaved
    version would be ahead of this node after a crash.
    """

    def __init__(
        self,
        node: Node,
        identity: Identity | None,
        files: StateFiles,
        inventory: InventoryStore,
        locks: LockStore,
        checkpoints: CheckpointList,
        settings: Settings,
        metrics: AgentMetrics,
    ) -> None:
        self._node = node
        self.identity = identity  # replaced when the key is renewed
        self._files = files
        self.inventory, self.locks = inventory, locks
        self._checkpoints = checkpoints
        self._settings = settings
        self._metrics = metrics
        self._problems = metrics.problems
        self._failing: set[str] = set()  # of state, habits, profiles and findings
        self._writer = ThreadPoolExecutor(1, "store")
        self._wake = asyncio.Event()
        self._lock = asyncio.Lock()
        self._write_budget = WriteBudget(time.monotonic(), MAX_WRITE_BURST, WRITES_PER_DAY)
        self._schedule = SaveSchedule(node.name)
        self._sanctions_changed = self._lasting_changed = self._has_order = False
        self._unreleased: Summary | None = None
        self._revoked: set[RevokedSummary] = set()
        self._sealed_with = _signer_of_own(node)
        self._unsaved = UnsavedLabels(node.label_processor, metrics)
        self._saved_revisions = {"habits": node.habits.revision, "profiles": node.profiles.revision}

    def note_sanctions(self, only_short: bool) -> None:
        self._sanctions_changed = True
        self._lasting_changed |= not only_short
        self._wake.set()

    def discard(self, summaries: Iterable[Summary]) -> None:
        """Has the next save delete these summaries."""
        self._revoked |= {RevokedSummary(each.basis, each.origin) for each in summaries}

    def queue_new_labels(self) -> None:
        """Queues new labels for saving. Call it whenever the node may have been taught."""
        if self._unsaved.collect():
            self._wake.set()

    def checkpoints(self) -> CheckpointList:
        """Returns the checkpoints, up to date with every label learned so far."""
        self.queue_new_labels()
        self._checkpoints.note(self._unsaved.lessons)
        return self._checkpoints

    def withdraw(self, labels: tuple[int, int]) -> None:
        """Notes that the model has unlearned a span of labels. Call `save_order` afterwards."""
        self.checkpoints().withdraw(*labels)
        self._schedule.require_model()

    async def roll_back(self, checkpoint: int) -> tuple[CheckpointStatus, int]:
        """Returns the model to a checkpoint. Call `save_order` afterwards.

        The result is the checkpoint's status before the rollback, and the checkpoint that undoes
        it.
        """
        node = self._node
        async with self._lock:
            self._checkpoints.with_id(checkpoint, time.monotonic())
            if (state := self._checkpoints.unwritten_state(checkpoint)) is None:
                database = self._files.database
                read = checkpoint_reader(checkpoint, self._checkpoints, node.learning, database)
                state = await asyncio.get_running_loop().run_in_executor(self._writer, read)
            now, leaving = time.monotonic(), node.detector.save()
            target = self.checkpoints().with_id(checkpoint, now)
            node.roll_back(state)
            self._schedule.require_model()
            if self._unreleased and node.ledger:
                self._unreleased = None  # it holds what was just rolled back
                node.ledger.note_labels(1, now)
            self._draft(now)
            return target, self._checkpoints.go_back(checkpoint, leaving, now)

    async def change_learning(
        self, learning: NodeLearning, saved_as: str, commit: Callable[[], None]
    ) -> None:
        """Switches the node to another detector, restored as at a start.

        The old detector goes on judging meanwhile, and stays if `commit` fails.
        """
        node, folder = self._node, self._settings.state_dir
        file = TensorFile(folder, saved_as, learning.basis, self._problems)

        def prepare() -> RestoredLearning:
            database, now = self._files.database, time.monotonic()
            restored = restore_learning(learning, file, database, self.identity, now)
            catch_up(learning.detector)
            commit()
            return restored

        async with self._lock:
            if not await self._save_locked(everything=True, leaving=True):
                raise InputError(f"cannot save to {folder}")
            restored = await asyncio.get_running_loop().run_in_executor(self._writer, prepare)
            self.queue_new_labels()
            for lesson in self._unsaved.lessons:  # those that came meanwhile
                learning.label_processor.repeat(lesson.learned)
            if learning.ledger:
                learning.ledger.note_labels(self._unsaved.examples, time.monotonic())
            node.adopt(learning)
            self._schedule = SaveSchedule(node.name)
            self._files, self._checkpoints = replace(self._files, model=file), restored.checkpoints
            self._unreleased, self._sealed_with = None, _signer_of_own(node)
            self.discard(restored.revoked)

    async def save_order(self, learning: bool) -> None:
        """Saves an operator's order at once, and with `learning` everything else too.

        The save goes on even if the caller is cancelled. Raises InputError if it fails.
        """
        self._has_order = True
        saved = await asyncio.shield(self._save_all() if learning else self._save(everything=False))
        if self._files.findings.lacks_news:
            saved &= await asyncio.shield(self._save_findings())
        if not (saved and self._files.database.file.on_disk):
            raise unsaved_order(self._settings.state_dir)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Saves in the background, and once more at a clean stop.

        After a crash nothing more is saved, as the node may have stopped halfway through a step.
        """
        with self._writer:
            await self._save(everything=False)  # records this boot in the saved clock
            async with (
                self._problems.looping("the store", self._save_periodically),
                self._problems.looping("the store of habits", self._save_habits_periodically),
                self._problems.looping("the store of profiles", self._save_profiles_periodically),
                self._problems.looping("the store of findings", self._save_findings_when_due),
                self.inventory.running(),
                self.locks.running(),
            ):
                yield
            await self._save_all()

    async def _save_periodically(self) -> None:
        due, rest = time.monotonic() + self._settings.save_interval, PAUSE_SECONDS
        while True:
            await wait_for_event(self._wake, POLL_SECONDS)
            self._wake.clear()
            now = time.monotonic()
            self._draft(now)
            many_unsaved = self._unsaved.examples > max(self._settings.max_examples // 2, 1000)
            pending = self._unreleased or self._revoked or self._failing
            everything = now >= due or many_unsaved or bool(pending)
            if everything or self._sanctions_are_due(now):
                # Never cancel a save whose outcome we need.
                save = self._retry() if self._failing else self._save(everything, routine=True)
                saved = await asyncio.shield(save)
                if saved and everything:
                    due = now + self._settings.save_interval
                longer = min(max(2 * rest, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
                await asyncio.sleep(rest := longer if self._failing else PAUSE_SECONDS)

    async def _save_habits_periodically(self) -> None:
        while True:
            await asyncio.sleep(HABIT_SECONDS)
            await self._save_habits()

    async def _save_profiles_periodically(self) -> None:
        while True:
            await asyncio.sleep(max(HABIT_SECONDS, self._files.profiles.pause_seconds))
            await self._save_profiles()

    async def _save_findings_when_due(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._files.findings.is_due(time.monotonic()):
                await self._save_findings()

    def _sanctions_are_due(self, now: float) -> bool:
        are_short = not self._lasting_changed  # a forger can cause those at will
        return self._sanctions_changed and self._write_budget.take(now, minor=are_short)

    def _draft(self, now: float) -> None:
        if not ((identity := self.identity) and (ledger := self._node.ledger)):
            return
        if self._sealed_with not in (None, identity.certificate):
            ledger.release_soon()  # or what the node taught would lapse with its old key
        if draft := ledger.draft(now):
            from fogward_proto.pki.sealing import seal

            self._unreleased, self._sealed_with = seal(draft, identity), identity.certificate

    async def _retry(self) -> bool:
        if "habits" in self._failing:
            await self._save_habits()
        if "profiles" in self._failing:
            await self._save_profiles()
        if "findings" in self._failing:
            await self._save_findings()
        return await self._save(everything=True, routine=True)

    async def _save_all(self) -> bool:
        if any(self._node.profiles):  # an order or a name changes them within a revision
            self._saved_revisions["profiles"] = -1
        state = await self._save(everything=True)
        if self._files.findings.is_behind or "findings" in self._failing:
            state &= await self._save_findings()
        return all([state, await self._save_habits(), await self._save_profiles()])

    async def _save(self, everything: bool, routine: bool = False) -> bool:
        async with self._lock:
            return await self._save_locked(everything or self._unreleased is not None, routine)

    async def _save_locked(
        self, everything: bool, routine: bool = False, leaving: bool = False
    ) -> bool:
        node, now, own = self._node, time.monotonic(), self._unreleased
        orders = Orders(
            self._offenders(now),
            node.responder.allowlist.entries(now),
            node.quiet.seconds_left(now),
            node.responder.expectations.entries(now),
        )
        state = StateSnapshot(now, orders)
        state.is_order, self._has_order = self._has_order, False
        has_examples = self._files.database.file.on_disk  # from which the model could catch up
        can_relearn = has_examples and isinstance(node.detector, SharesCorrections)
        partial_save = everything and routine and can_relearn
        if everything:
            self._unsaved.collect()
            state.model, state.lessons = node.detector.save(), list(self._unsaved.lessons)
            self._checkpoints.note(state.lessons)
            self._checkpoints.keep_if_due(state.model, now)
            state.checkpoints = self._checkpoints.record()
            if has_examples and (leaving or partial_save):
                state.missed_from = state.checkpoints.next_label
            state.summaries = node.ledger.save(now) if node.ledger else []
            state.revoked = frozenset(self._revoked)
            if partial_save:
                state.summaries = self._schedule.choose(state.summaries, now)
            room = self._files.database.guaranteed_room
            if partial_save and self._schedule.can_skip_model(state.lessons, room, now):
                state.model = None
            else:
                self._schedule.require_model()
        if own:
            others = [held for held in state.summaries if held.summary.origin != own.origin]
            state.summaries = [*others, HeldSummary(own, 0.0)]
        self._sanctions_changed = self._lasting_changed = False
        if not await self._write("state", partial(self._files.write, state)):
            self._sanctions_changed = self._lasting_changed = True
            self._has_order |= state.is_order
            self._unsaved.shed(self._settings.max_examples)
            return False
        if everything:
            self._succeeded("state")
        self._unsaved.saved(len(state.lessons))
        if partial_save:
            self._schedule.saved(state.summaries, state.lessons, now)
        self._revoked -= state.revoked
        if state.checkpoints:
            self._checkpoints.saved(state.checkpoints)
        if own and node.ledger:
            self._unreleased = None
            node.ledger.publish(own, now)
            self._metrics.summaries.labels("released").inc()
        return True

    async def _save_habits(self) -> bool:
        part = self._node.habits
        return await self._save_part("habits", part.revision, part.save, self._files.write_habits)

    async def _save_profiles(self) -> bool:
        part, write = self._node.profiles, self._files.write_profiles
        return await self._save_part(
            "profiles", part.revision, lambda: json_list(part.save(), orjson.dumps), write
        )

    async def _save_findings(self) -> bool:
        self._node.sampler.flush()
        snapshot = self._files.findings.snapshot(time.monotonic())
        if saved := await self._write("findings", partial(self._files.write_findings, snapshot)):
            self._succeeded("findings")
        return saved

    async def _save_part(
        self, what: str, revision: int, copy: Callable[[], _Saved], write: Callable[[_Saved], None]
    ) -> bool:
        if revision != self._saved_revisions[what]:
            if not await self._write(what, partial(write, copy())):
                return False
            self._saved_revisions[what] = revision
        self._succeeded(what)
        return True

    def _offenders(self, now: float) -> list[SavedOffender]:
        responder = self._node.responder
        short: list[SavedOffender] = []
        lasting: list[SavedOffender] = []
        for each in responder.save(now):
            (short if responder.policy.is_short(each.sanction) else lasting).append(each)
        return lasting + short[:MAX_SHORT_SANCTIONS]

    async def _write(self, what: str, write: Callable[[], None]) -> bool:
        try:
            await asyncio.get_running_loop().run_in_executor(self._writer, write)
        except (OSError, sqlite3.Error) as error:
            self._metrics.store_errors.inc()
            self._failing.add(what)
            folder = self._settings.state_dir
            cause = why_unwritable(folder) or getattr(error, "strerror", None) or error
            self._problems.report(
                "saving",
                f"cannot save to {folder}: {cause}. The agent guards on and keeps trying, "
                "and a restart would lose what is new",
            )
            return False
        return True

    def _succeeded(self, what: str) -> None:
        self._failing.discard(what)
        if not self._failing:
            self._problems.clear("saving")


def _signer_of_own(node: Node) -> "x509.Certificate | None":
    own = [each for each in node.ledger.held() if each.origin == node.name] if node.ledger else []
    if not own:
        return None
    from fogward_proto.pki.sealing import signed_by

    return signed_by(own[0].sealed)
