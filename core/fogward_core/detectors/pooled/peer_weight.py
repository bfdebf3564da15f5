"""How much the accepted peers of `pooled` weigh against the node's own labels.

Peers' labels tell of attacks that this node has not met, but they dilute what is happening here
now. So the node starts from the model of everybody else, and its own labels move that model. The
peers' weight is how firmly they resist. They keep their say wherever no label of its own speaks.

This is partial pooling, with a weight and an intercept for each node. Both are chosen
prequentially: from the beliefs that each weight had about the node's labels before they were known.
"""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.detectors.pooled.class_sums import gram_matrix, posterior_mean

# At 1, a peer's label counts as one of the node's own. At 0, the noise in its own would undo what
# the peers taught of other attacks.
PEER_WEIGHTS = 1.0, 1 / 4, 1 / 16, 1 / 64
MAX_COST = 0.005  # of AUROC here, which is borne for the sake of attacks that only peers have met
RECENT_LABELS = 4096
RECENT_BENIGN = 256  # a mean needs fewer labels than an AUROC, and so follows drift sooner
LABELS_BETWEEN_CHOICES = 64
MIN_LABELS = 10  # of each class, below which a standard error means little


class PartialPooling:
    """The model of the prior, the corrections and the peers, which a node's own sums then move.

    The result is a Bayesian update. Its prior has that model's mean at any weight, and a precision
    in which only the peers' part is scaled.
    """

    def __init__(self, fixed: Floats, peers: Floats, width: int, ridge: float) -> None:
        self._fixed = gram_matrix(fixed, width) + ridge * np.eye(width)
        self._peers, self._width = gram_matrix(peers, width), width
        self._start = posterior_mean(fixed + peers, width, ridge)

    def thetas(self, own: Floats, weights: Sequence[float]) -> list[Floats]:
        """The model at each of these weights of the peers."""
        gram = gram_matrix(own, self._width)
        residual = own[1, : self._width] - gram @ self._start
        return [self._start + self._solve(gram + each * self._peers, residual) for each in weights]

    def kernels(self, own: Floats, weight: float, mapped: Floats) -> tuple[Floats, Floats]:
        """What a label's w·φ is multiplied by in the belief about a flow: if own, and if not."""
        gram = gram_matrix(own, self._width)
        of_own = self._solve(gram + weight * self._peers, mapped)
        return of_own, self._solve(self._peers, mapped - gram @ of_own)

    def _solve(self, gram: Floats, vector: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self._fixed + gram, vector), np.float64)


class PeerWeightChoice:
    """Chooses among PEER_WEIGHTS by how each ranked the latest labels before they were learned.

    The greatest weight stands unless another was better by more than MAX_COST and by more than
    DeLong's standard error. Only the ranking counts, because a model that knows fewer attacks
    always fits one site more closely. So a node with few labels, or with only benign ones, gives
    its peers their full weight.

    Peers may rank well and still raise the belief about all that is ordinary here. `offset` is how
    far that weight has raised it on the latest benign flows, above the lowest weight.

    >>> choice, attack = PeerWeightChoice(), np.arange(64) % 2 == 1
    >>> beliefs = np.column_stack([~attack, attack, attack, attack])
    >>> choice.add(beliefs, attack, receipts=np.arange(64.0))
    >>> choice.weight
    0.25
    """

    def __init__(self) -> None:
        self.weight, self.offset = PEER_WEIGHTS[0], 0.0
        self._rows = np.empty((0, 2 + len(PEER_WEIGHTS)), np.float32)  # receipt, label, beliefs
        self._choose_in = LABELS_BETWEEN_CHOICES

    def add(self, beliefs: Floats, attack: Mask, receipts: Floats) -> None:
        """`beliefs` has a column for each of PEER_WEIGHTS."""
        rows = np.column_stack([receipts, attack, beliefs])
        self._rows = np.concatenate([self._rows, rows], dtype=np.float32)[-RECENT_LABELS:]
        self._choose_in -= len(rows)
        if self._choose_in <= 0:
            self._choose()

    def remove(self, receipts: Floats) -> None:
        """Takes out the labels with these receipts."""
        if (gone := np.isin(self._rows[:, 0], receipts.astype(np.float32))).any():
            self._rows = self._rows[~gone]
            self._choose()

    def _choose(self) -> None:
        attack, beliefs = self._rows[:, 1] > 0, self._rows[:, 2:].T
        benign = beliefs[:, ~attack]
        chosen = _first_good_enough(beliefs[:, attack], benign)
        self._choose_in, self.weight = LABELS_BETWEEN_CHOICES, PEER_WEIGHTS[chosen]
        # Labels that are lacking count as 0, so a few false alarms cannot lower every belief.
        raised = benign[chosen, -RECENT_BENIGN:] - benign[-1, -RECENT_BENIGN:]
        self.offset = max(float(raised.sum()) / RECENT_BENIGN, 0.0)


def _first_good_enough(attacks: Array, benign: Array) -> int:
    """The first row of beliefs whose AUROC is not clearly below the best."""
    if min(attacks.shape[1], benign.shape[1]) < MIN_LABELS:
        return 0
    # For each row and label, the share of the other class that it is ranked rightly against.
    shares = _shares_below(attacks, benign), 1 - _shares_below(benign, attacks)
    best = shares[0].mean(axis=1).argmax()
    gaps = [each[best] - each for each in shares]
    error = np.sqrt(sum(each.var(axis=1) / each.shape[1] for each in gaps))
    return int((gaps[0].mean(axis=1) <= error.clip(MAX_COST)).argmax())


def _shares_below(values: Array, others: Array) -> Floats:
    """Row by row, the share of `others` that lies below each value. A tie counts half."""
    counts = [
        ordered.searchsorted(row, "left") + ordered.searchsorted(row, "right")
        for row, ordered in zip(values, np.sort(others), strict=True)
    ]
    shares: Floats = np.array(counts) / (2 * others.shape[1])
    return shares
