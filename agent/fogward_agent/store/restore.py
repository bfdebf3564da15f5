"""Gives a new detector what the state folder holds for it: at the start, or for a new model."""

import logging
import time
from typing import NamedTuple

from fogward_agent.store.database.state_db import StateDatabase
from fogward_agent.store.history import CheckpointHistory
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.detectors.protocols import Pretrained
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.federation.gossip.summary import Summary
from fogward_core.node import NodeLearning
from fogward_proto.pki.identity import Identity

log = logging.getLogger(__name__)

_WITHOUT_MODEL = "A new model has learned the stored labels"


class RestoredLearning(NamedTuple):
    """A restored detector's checkpoints, and the saved summaries that had to be left out."""

    history: CheckpointHistory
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
    history = database.read_history(basis, untaught=detector.save())
    is_behind = not file.restore(detector.load, _WITHOUT_MODEL) or file.missed_from
    learns = not isinstance(detector, Pretrained)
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
    return RestoredLearning(history, revoked)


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
