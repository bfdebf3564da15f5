"""Gives a new detector what the state folder holds for it: at the start, or for a new model."""

import logging
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

from fogward_agent.store.checkpoints import CheckpointList
from fogward_agent.store.database.state_db import StateDatabase
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.arrays import Tensors
from fogward_core.detectors.feature_versions import is_earlier, widened
from fogward_core.detectors.protocols import AveragesParameters, Detector, Pretrained
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.federation.gossip.summary import Summary
from fogward_core.labels.processor import teach_examples
from fogward_core.models.priors import FIRST_STARTER
from fogward_core.node import NodeLearning
from fogward_proto.pki.identity import Identity

log = logging.getLogger(__name__)

_WITHOUT_MODEL = "A new model has learned the stored labels"
_RELEARNING = (
    "this release has new features, so the model is learned anew from the stored labels. What a "
    "peer taught returns once that peer is upgraded too"
)
_UNDER_PRIVACY = (
    ". What it contributed under its privacy budget is not sent again. To keep the fleet's model, "
    f"set `prior` to {FIRST_STARTER} on every node and aggregator"
)


class RestoredLearning(NamedTuple):
    """A restored detector's checkpoints, and the saved summaries that had to be left out."""

    checkpoints: CheckpointList
    revoked: list[Summary]  # saved, and since found to be signed by a revoked key


def restore_learning(
    learning: NodeLearning,
    file: TensorFile,
    database: StateDatabase,
    identity: Identity | None,
    now: float,
) -> RestoredLearning:
    """Loads a detector's file, teaches it the stored labels that it lacks, and loads summaries."""
    detector, basis, ledger, label_processor = learning
    checkpoints = database.read_checkpoint_list(basis, untaught=detector.save())
    loaded = file.restore(detector.load, _WITHOUT_MODEL, checkpoints.untaught)
    is_behind, learns = not loaded or file.missed_from, not isinstance(detector, Pretrained)
    if not loaded and is_earlier(file.found_basis, basis):
        log.warning("%s", _RELEARNING + (_UNDER_PRIVACY if _privacy_of(detector) else ""))
    if is_behind and learns and (examples := database.read_examples(file.missed_from)):
        log.info("teaching %s the %d stored labels that it lacks", detector.name, len(examples))
        label_processor.relearn(examples)
    revoked: list[Summary] = []
    if identity and ledger:
        sound, revoked = _verified(database.read_summaries(now), identity)
        try:
            ledger.load(sound, now)
        except InputError as error:
            log.warning("left out saved summaries, which gossip will bring again: %s", error)
        if not database.file.is_whole:
            # Peers hold a version that is lost here. None has counted as fast as the date.
            ledger.skip_to(int(time.time()))
    return RestoredLearning(checkpoints, revoked)


def checkpoint_reader(
    wanted: int, checkpoints: CheckpointList, learning: NodeLearning, database: StateDatabase
) -> Callable[[], Tensors]:
    """Returns what reads a stored checkpoint, in the writer's thread.

    A state for earlier features is widened, or else learned anew from the checkpoint's labels.
    """
    if not (outdated := checkpoints.outdated(wanted)):
        return partial(database.read_checkpoint, wanted)
    if isinstance(learning.detector, Pretrained):
        return learning.detector.save
    untaught, privacy = checkpoints.untaught, _privacy_of(learning.detector)
    spare = deepcopy(learning.detector, {id(privacy): privacy})  # a budget is never copied

    def read() -> Tensors:
        state = database.read_checkpoint(wanted)
        if wide := widened(state, outdated.earlier_basis, untaught, learning.basis):
            return wide
        spare.load(untaught)
        teach_examples(spare, database.read_examples(within=outdated.labels))
        return spare.save()

    return read


def _privacy_of(detector: Detector) -> object:
    return detector.privacy if isinstance(detector, AveragesParameters) else None


def _verified(
    saved: list[tuple[bytes, float]], identity: Identity
) -> tuple[list[HeldSummary], list[Summary]]:
    """Splits saved summaries into the valid and the revoked, and logs and drops the others."""
    from fogward_proto.pki.sealing import signed_by, unseal

    verified, revoked = [], []
    for sealed, age in saved:
        try:
            summary = unseal(sealed, identity.authority)
            if summary.origin == identity.name or signed_by(sealed) not in identity.revocations:
                verified.append(HeldSummary(summary, age))
            else:
                revoked.append(summary)
        except InputError as error:
            log.warning("left out a saved summary: %s", error)
    # The ledger counts on from the last of its own that it is given, whatever the detector.
    return sorted(verified, key=lambda held: held.summary.version), revoked
