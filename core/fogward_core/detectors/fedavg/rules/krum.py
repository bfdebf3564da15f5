"""Krum and Multi-Krum, which keep only the updates that lie closest to their neighbours.

Of n updates, f may be lies. An update's score is the sum of its squared distances to its n - f - 2
nearest neighbours. Krum takes the update with the lowest score, and Multi-Krum the weighted mean
of the n - f lowest. Updates that tie are all kept, so their order does not matter, and one or two
updates give their weighted mean.

Reference: Blanchard, El Mhamdi, Guerraoui and Stainer (2017), "Machine Learning with Adversaries:
Byzantine Tolerant Gradient Descent".

Of five updates, one may lie, and each is scored by two neighbours:

>>> import numpy as np
>>> updates, weights = np.array([[0.0], [1], [2], [5], [100]]), np.full(5, 0.2)
>>> krum_scores(updates, liars=1).tolist()
[5.0, 2.0, 5.0, 25.0, 18629.0]
>>> krum(updates, weights).tolist(), multi_krum(updates, weights).tolist()
([1.0], [2.0])
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fogward_core.arrays import Floats


def assumed_liars(count: int) -> int:
    """The largest f with 2f + 2 < n, which the paper's proof needs, and 1 below five updates."""
    return max((count - 3) // 2, 1)


def krum_scores(updates: Floats, liars: int) -> Floats:
    import numpy as np

    products = updates @ updates.T
    squares = products.diagonal()
    distances = np.maximum(squares[:, None] + squares - (products + products.T), 0)
    neighbours = max(len(updates) - liars - 2, 1)
    scores: Floats = np.sort(distances)[:, 1 : neighbours + 1].sum(axis=1)  # the first is itself
    return scores


def multi_krum(
    updates: Floats, weights: Floats, liars: int | None = None, keep: int | None = None
) -> Floats:
    """The weighted mean of the `keep` updates with the lowest scores, by default n - f."""
    liars = assumed_liars(len(updates)) if liars is None else liars
    scores = krum_scores(updates, liars)
    keep = max(len(updates) - liars if keep is None else keep, 1)
    kept = weights * (scores <= sorted(scores)[:keep][-1])
    mean: Floats = kept / kept.sum() @ updates
    return mean


def krum(updates: Floats, weights: Floats, liars: int | None = None) -> Floats:
    """The update with the lowest score."""
    return multi_krum(updates, weights, liars, keep=1)
