"""What a user may say about how a data set is to be read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

# The options that only one kind of data set heeds.
ONLY_FOR = {"label": "csv", "benign": "csv", "keep": "csv", "local": "flows"}


def _ignore(remark: str) -> None:
    pass


@dataclass(frozen=True, slots=True)
class Options:
    """Which rows and columns of a data set to read, and how to take its labels."""

    label: str = "label"  # for `csv`, as are the next two
    benign: Sequence[str] = ()  # the labels that are no attack; by default the usual ones
    keep: Sequence[str] = ()  # columns to use although their names suggest a leak
    drop: Sequence[str] = ()
    classes: Sequence[str] = ()  # the families whose rows are kept, beside the benign ones
    sample: float = 1.0  # the share of each file's rows that is kept
    local: Sequence[str] = ()  # for `flows`: the site's networks, or else the private ranges
    group: str | None = None  # a column for `Table.groups`, which need not be a feature
    tell: Callable[[str], None] = _ignore  # hears what was left out, and why


DEFAULT_OPTIONS = Options()
