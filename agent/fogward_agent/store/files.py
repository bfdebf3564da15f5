"""The files of the state folder, and the order in which a save writes them."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

from fogward_agent.store.checkpoints import CheckpointRecord
from fogward_agent.store.database.orders_copy import OrdersCopy
from fogward_agent.store.database.state_db import Orders, RevokedSummary, StateDatabase
from fogward_agent.store.findings_file import FindingsFile, FindingsSnapshot
from fogward_agent.store.profiles_file import ProfilesFile
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.arrays import Tensors
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.labels.processor import TeachingResult
from fogward_proto.runtime.state_folder import StateFolder


@dataclass(slots=True)
class StateSnapshot:
    """A copy of what one save writes, for the writer's thread. What it omits stays as saved."""

    now: float
    orders: Orders
    model: Tensors | None = None
    missed_from: int = 0  # if not 0, the number of the first label that the model's file may lack
    summaries: list[HeldSummary] = field(default_factory=list)
    lessons: Sequence[TeachingResult] = ()
    checkpoints: CheckpointRecord | None = None
    revoked: frozenset[RevokedSummary] = frozenset()
    is_order: bool = False  # an operator has just given one


@dataclass(frozen=True, slots=True)
class StateFiles:
    """The open files of the state folder. Writing blocks, and raises OSError or sqlite3.Error."""

    folder: StateFolder
    model: TensorFile
    habits: TensorFile
    profiles: ProfilesFile
    database: StateDatabase
    orders_copy: OrdersCopy
    findings: FindingsFile

    def write(self, state: StateSnapshot) -> None:
        self._claim()
        try:
            self._write_state(state)
        finally:
            self.orders_copy.write(state.now, state.orders, state.is_order)

    def write_habits(self, habits: Tensors) -> None:
        self._claim()
        self.habits.write_if_changed(habits)

    def write_profiles(self, profiles: bytes) -> None:
        self._claim()
        self.profiles.write_if_changed(profiles)

    def write_findings(self, findings: FindingsSnapshot) -> None:
        self._claim()
        self.findings.write(findings)

    def _claim(self) -> None:
        try:
            self.folder.claim()
        except InputError as error:
            raise OSError(str(error)) from None

    def _write_state(self, state: StateSnapshot) -> None:
        # The model comes early, so it and the examples never know less than a released summary.
        # Only checkpoints come before it, as one may hold the model that a rollback replaces.
        try:
            if state.checkpoints and state.checkpoints.unsaved:
                self.database.write_checkpoints(state.now, state.checkpoints)
            if state.model is not None:
                self.model.write_if_changed(state.model, state.missed_from)
        except (OSError, sqlite3.Error):
            self.database.write(state.now, state.orders)  # the sanctions may still fit
            raise
        self.database.write(
            state.now,
            state.orders,
            state.summaries,
            state.lessons,
            state.checkpoints,
            state.revoked,
        )
