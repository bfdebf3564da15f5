"""scikit-learn's `fit`, as a command needs it."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from fogward_core.arrays import Array

_INTERRUPTED = "Training interrupted by user."


def fit_estimator(estimator: Any, features: Array, targets: Array) -> None:
    """Its network swallows Ctrl-C and only warns, which would pass a half-trained one as done."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("error", _INTERRUPTED, UserWarning)
        try:
            estimator.fit(features, targets)
        except UserWarning as warning:
            if str(warning) == _INTERRUPTED:
                raise KeyboardInterrupt from None
            raise
