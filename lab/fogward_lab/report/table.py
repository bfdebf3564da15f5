"""A table of findings, as a command prints it and a report shows it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np


class ResultTable(NamedTuple):
    """A titled table of text, with a note below it."""

    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    note: str


def mean_and_deviation(values: Iterable[float], decimals: int) -> str:
    """The mean as text, with the standard deviation if there are several values."""
    found = np.fromiter(values, float)
    mean = f"{found.mean():.{decimals}f}"
    return f"{mean} ± {found.std():.{decimals}f}" if len(found) > 1 else mean


def per_cent(shares: Iterable[float | None], decimals: int = 2) -> str:
    """The mean and deviation in per cent of the shares that are known, or nothing."""
    known = [100 * share for share in shares if share is not None]
    return mean_and_deviation(known, decimals) if known else ""


def largest(values: Mapping[str, float], count: int = 12) -> dict[str, float]:
    """The few that a plot or a table has room for, the greatest in size first."""
    return dict(sorted(values.items(), key=lambda pair: -abs(pair[1]))[:count])
