"""Learners by name. Nothing heavy is imported until one is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fogward_core.detectors.registry import STREAMING_NAMES
from fogward_core.errors import InputError
from fogward_lab.datasets.extra import require_deep_extra
from fogward_lab.deep.registry import DEEP_LEARNERS
from fogward_lab.plugins.own_file import instance_of, is_own, load_own

if TYPE_CHECKING:
    from fogward_lab.learning.protocol import Learner

CLASSICAL = (
    *("boosting", "decision-tree", "random-forest", "extra-trees", "knn", "naive-bayes"),
    *("kernel-svm", "voting", "logistic-regression", "mlp"),
)
# Each name's maker, which is called with that name.
LEARNERS = {
    **dict.fromkeys(STREAMING_NAMES, "fogward_lab.learning.streaming:StreamingLearner"),
    **dict.fromkeys(CLASSICAL, "fogward_lab.learning.classical:ClassicalLearner"),
    "kernel-svm": "fogward_lab.learning.classical:KernelSvmLearner",
    **DEEP_LEARNERS,
}
# What `all` stands for. The other presets differ only in size, and the paper's take hours.
COMPARED = tuple(name for name in LEARNERS if not name.endswith(("-small", "-paper")))


def make_learner(name: str) -> "Learner":
    """A new learner, named as in LEARNERS, or one's own as `FILE.py:CLASS`."""
    if is_own(name):
        return _own(name)
    if name not in LEARNERS:
        known = ", ".join(LEARNERS)
        raise InputError(f"no detector is called {name!r}; choose from {known}, or FILE.py:CLASS")
    if name in DEEP_LEARNERS:
        require_deep_extra()
    learner: Learner = resolve_name(LEARNERS[name])(name)
    return learner


def _own(name: str) -> "Learner":
    from fogward_lab.learning.protocol import Learner

    file, found = load_own(name)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        class_name = name.rpartition(":")[2]
        raise InputError(f"{file} defines no subclass of Learner called {class_name!r}")
    return instance_of(found, file)
