"""How much of a peer's benign labels lies on flows that others call attacks, read from its sums."""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.detectors.pooled.class_sums import gram_matrix

# The share of their weight at which benign labels are tried, by the weight of those known here. It
# must be enough to learn them where no attack label opposes, which takes less the more is known.
KNOWN_WEIGHTS, TRIAL_SHARES = (400.0, 1000.0), (0.2, 0.1)
TIMES_KNOWN = 4.0  # up to this multiple of the benign labels known here, a peer's say nothing new
MIN_OVERLAP = 10.0  # less is never held against a peer


def overlaps(known: Floats, peers: Sequence[Floats], width: int, ridge: float) -> list[float]:
    """For each peer, the weight of its benign labels that contradicts the attacks in `known`.

    The model of `known` learns the peer's benign labels at a fraction of their weight. Those that
    are only new, as an unusual site's are, it then gets right. Those that lie on attacks it still
    flags, and its squared error on them is about their weight. Any site has benign flows that are
    hard to tell from attacks, so the error counts only where the peer's go beyond those of `known`.

    >>> from fogward_core.detectors.pooled.class_sums import class_sums
    >>> def sums(row, attack, weight):
    ...     return class_sums(np.array([row], float), np.array([attack]), np.array([weight]))
    >>> usual, attack, unusual = [1, 0, 0], [1, 5, 0], [1, 0, 5]
    >>> known = sums(usual, False, 400) + sums(attack, True, 200)
    >>> peers = [sums(row, False, 40) for row in (usual, unusual, attack)]
    >>> [round(each) for each in overlaps(known, peers, width=3, ridge=2)]
    [0, 0, 37]
    """
    penalty, attacks = ridge * np.eye(width), known[1, :width]
    precision = gram_matrix(known, width) + penalty
    familiar = TIMES_KNOWN * (gram_matrix(known[:1], width) + penalty)
    share = np.interp(known[0, 0], KNOWN_WEIGHTS, TRIAL_SHARES)

    def overlap(sums: Floats) -> float:
        benign = gram_matrix(sums[:1], width)
        pull = benign @ np.linalg.solve(precision + share * benign, attacks)
        # B(B + F)⁻¹B is B where B far exceeds F, and vanishes where it falls short.
        return float(pull @ np.linalg.solve(benign + familiar, pull))

    # The same with nothing learned is higher, and takes two solves for all. It clears most peers.
    theta = np.linalg.solve(precision, attacks)
    pulls = np.column_stack([gram_matrix(sums[:1], width) @ theta for sums in peers])
    rough = (pulls * np.linalg.solve(familiar, pulls)).sum(axis=0)
    pairs = zip(peers, rough, strict=True)
    return [overlap(sums) if each > MIN_OVERLAP else 0.0 for sums, each in pairs]
