"""Keeps an operator's corrections signable after some are taken back."""

import numpy as np

from fogward_core.base.teachers import corrections_origin
from fogward_core.detectors.protocols import SharesCorrections
from fogward_core.node import Node

NEGLIGIBLE_WEIGHT = 1e-12  # of one label's weight


def mark_corrections_as_withdrawn(node: Node) -> None:
    """Leaves a negligible correction where none remains, and peers hold signed ones.

    A node with none at all has nothing for an operator to sign in their place. It would also
    think them lost, and regain them at its next start.
    """
    signed = node.ledger and corrections_origin(node.name) in node.ledger.digest()
    if signed and isinstance(node.detector, SharesCorrections):
        sums = np.zeros_like(node.detector.export_corrections()["sums"])
        sums[0, 0] = NEGLIGIBLE_WEIGHT
        node.detector.regain_corrections({"sums": sums})
