"""One Bayesian linear model of the reward for each action, as LinUCB and HATS-RL both keep."""

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.detectors.bounds import MAX_SUM, bounded, is_positive_definite, require_within
from fogward_core.detectors.rewards import ATTACK_ALLOWED, ATTACK_STOPPED, logistic
from fogward_core.errors import InputError

_ALLOW, _RATE_LIMIT, _BLOCK = _ACTIONS = tuple(map(int, Action))  # numpy is slow with enums
_FIXED_STRENGTH = np.array([0.0, np.nan, 1.0])  # a rate limit has its own

# Of an attack's reward. No benign label has a reward of that sign, and an untried action expects 0.
MIN_TAUGHT_SHARE = 0.2

# Once the sums dwarf λ, rounding can leave A indefinite along collinear columns. Growing its
# diagonal by a share that exceeds the rounding error prevents that.
_FLOAT64_MARGIN = 1e-10
_FLOAT32_MARGIN = float(np.finfo(np.float32).eps)


class Posteriors:
    """The posterior of each action's reward, as the sums A and b of equations 7 and 8.

    Equation numbers are those of the paper named in `hats.py`.
    """

    def __init__(self, dimension: int, *, ridge: float, intercept: bool) -> None:
        self._dimension = dimension
        self._size = dimension + intercept
        self._prior = ridge * np.eye(self._size)
        self._a = np.stack([self._prior] * len(Action))
        self._b = np.zeros(self._a.shape[:2])
        self._padding = self._padding_for(_FLOAT64_MARGIN)
        self._solution: tuple[Floats, Floats] | None = None
        self._simulated_mu = np.zeros_like(self._b)  # as a model of simulated traffic left it

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """μᵀx and √(xᵀA⁻¹x) (equations 2 and 9), with a row per action and a column per flow."""
        (inverse, mu), x = self._solved(), self._columns(features)
        variance = np.einsum("adn,dn->an", inverse @ x, x)
        return mu.dot(x), np.sqrt(np.abs(variance))  # rounding can take it just below zero

    def taught(self, features: Floats) -> Mask:
        """Where it has come to expect the rewards of an attack, and so is not just exploring."""
        x = self._columns(features)
        return _expects_attack(self._solved()[1].dot(x)) & ~_expects_attack(self._simulated_mu @ x)

    def mark_start(self, real_labels: bool) -> None:
        if not real_labels:
            self._simulated_mu = self._solved()[1]

    def add(
        self, features: Floats, action: Array, reward: Floats, weight: Floats | None = None
    ) -> None:
        """A += xxᵀ and b += rx for the action that each flow got (equations 4, 5, 26 and 27)."""
        # With r as a last column, one product holds both sums.
        rows = np.empty((len(features), self._size + 1))
        rows[:, -2] = 1.0  # the intercept; without one, the last feature takes its place
        rows[:, : self._dimension] = bounded(features[:, : self._dimension])
        rows[:, -1] = reward
        if weight is not None:
            rows *= np.sqrt(weight)[:, None]
        sums = np.empty((len(_ACTIONS), rows.shape[1], rows.shape[1]))
        for each in _ACTIONS:
            chosen = rows.compress(action == each, axis=0)
            chosen.T.dot(chosen, out=sums[each])
        self._replace(self._a + sums[:, :-1, :-1], self._b + sums[:, -1, :-1])

    def forget(self, kept: float) -> None:
        """Shrink the evidence, but not the prior (equations 11 and 12)."""
        self._replace(kept * self._a + (1 - kept) * self._prior, kept * self._b)

    def mix(self, peer: Tensors, weight: float) -> None:
        """Moves A and b towards a peer's, which passed `require_usable` (equations 30 and 31)."""
        self._replace(
            self._a + weight * (peer["A"] - self._a), self._b + weight * (peer["b"] - self._b)
        )

    def export(self) -> Tensors:
        a = self._a.astype(np.float32)
        if not self._covers_prior(a):  # only then, or endless gossip would compound the padding
            a = (self._a * self._padding_for(_FLOAT32_MARGIN)).astype(np.float32)
        return {"A": a, "b": self._b.astype(np.float32)}

    def save(self) -> Tensors:
        return {"A": self._a.copy(), "b": self._b.copy()}

    def load(self, state: Tensors) -> None:
        """Take arrays that passed `require_usable`."""
        self._replace(state["A"].copy(), state["b"].copy())

    def require_usable(self, given: Tensors) -> None:
        """Refuse an A or b, of the right shape, that no flows could have added up to."""
        require_within(given, "A", -MAX_SUM)
        require_within(given, "b", -MAX_SUM)
        if not np.array_equal(given["A"], given["A"].mT):
            raise InputError("A is not symmetric")
        if not self._covers_prior(given["A"]):
            raise InputError("A is not positive definite, or is smaller than its prior")

    def _solved(self) -> tuple[Floats, Floats]:
        """A⁻¹ and μ."""
        if self._solution is None:
            inverse: Array = np.linalg.inv(self._a * self._padding)
            self._solution = inverse, np.matvec(inverse, self._b)
        return self._solution

    def _columns(self, features: Floats) -> Floats:
        x = np.empty((self._size, len(features)))  # numpy is fastest along the long axis
        x[: self._dimension] = bounded(features[:, : self._dimension]).T
        x[self._dimension :] = 1.0
        return x

    def _covers_prior(self, a: Array) -> bool:
        """Whether A is about λI or more, as an honest one is. A smaller one has a huge inverse."""
        return is_positive_definite(a * self._padding_for(_FLOAT64_MARGIN / 2) - self._prior / 2)

    def _padding_for(self, margin: float) -> Floats:
        return np.ones(self._a.shape) + self._size * margin * np.eye(self._size)

    def _replace(self, a: Floats, b: Floats) -> None:
        self._a, self._b, self._solution = a, b, None


def _expects_attack(expected: Floats) -> Mask:
    allowing, stopping = expected[_ALLOW], np.maximum(expected[_RATE_LIMIT], expected[_BLOCK])
    share = np.maximum(allowing / ATTACK_ALLOWED, stopping / ATTACK_STOPPED)
    expects: Mask = (share > MIN_TAUGHT_SHARE) & (stopping > allowing)
    return expects


def best_verdicts(values: Floats, expected: Floats) -> Verdicts:
    """Take the action of highest value (equations 24 and 25), and rank by expected reward."""
    action = values.argmax(axis=0)
    strength = _FIXED_STRENGTH[action]
    (limited,) = (action == _RATE_LIMIT).nonzero()
    strength[limited] = logistic(values[_RATE_LIMIT][limited])
    best_stop = np.maximum(expected[_RATE_LIMIT], expected[_BLOCK])
    return Verdicts(action.astype(np.uint8), strength, best_stop - expected[_ALLOW])
