"""Prints plain tables and sentences, with the control characters of outside text escaped.

rich takes many seconds over a full table of sanctions, and cuts addresses short on a narrow screen.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fogward_core.base.text import escape_unprintable

if TYPE_CHECKING:
    from fogward_lab.report.table import ResultTable

_GAP = "  "
_MIN_LAST_COLUMN = 24  # a last column with less room goes under its row
_UNWRAPPED = 10_000  # in a pipe, a row is one line


def say(sentence: str) -> None:
    """Prints a sentence, wrapped to the terminal."""
    print(*_wrapped(escape_unprintable(sentence), _width()), sep="\n")


def warn(problem: str) -> None:
    """Prints a warning or an error on standard error."""
    sys.stdout.flush()
    print(f"fogward: {escape_unprintable(problem)}", file=sys.stderr)


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    """Prints a table, or nothing if it has no rows.

    Counts are aligned to the right. Only the last column wraps, and empty columns are left out.
    """
    if not rows:
        return
    *fixed, last = zip(heads, *rows, strict=True)
    columns = [_aligned(column) for column in fixed if any(cell != "" for cell in column[1:])]
    width, indent = _width(), sum(len(column[0]) + len(_GAP) for column in columns)
    texts = [escape_unprintable(str(cell)) for cell in last]
    if not any(texts[1:]):
        texts[0] = ""
    room = width - indent
    below = room < min(_MIN_LAST_COLUMN, max(map(len, texts)))
    lines = []
    for *cells, text in zip(*columns, texts, strict=True):
        if below or not text:
            lines.append(_GAP.join(cells).rstrip())
            if text:
                lines += [f"    {line}" for line in _wrapped(text, width - 4)]
        else:
            first, *rest = _wrapped(text, room)
            lines += [_GAP.join([*cells, first]), *(" " * indent + line for line in rest)]
    print("\n".join(lines))


def print_results(tables: Iterable["ResultTable"]) -> None:
    """Prints the lab's tables of results, each with its title and its note."""
    for title, heads, rows, note in tables:
        if rows:
            say(title)
            print_table(heads, rows)
            say(note)
            print(flush=True)


def span(seconds: float) -> str:
    """Writes a length of time in the unit that suits it.

    >>> span(90), span(900), span(5400)
    ('90 s', '15 min', '1.5 h')
    """
    if seconds >= 2 * 86_400:
        return f"{round(seconds / 86_400, 1):g} d"
    if seconds >= 3600:
        return f"{round(seconds / 3600, 1):g} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def ago(seconds: float | None) -> str:
    return "never" if seconds is None else f"{span(seconds)} ago"


def _aligned(column: Sequence[str | int]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else escape_unprintable(cell) for cell in column]
    width, pad = max(map(len, texts)), str.rjust if isinstance(column[-1], int) else str.ljust
    return [pad(text, width) for text in texts]


def _wrapped(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def _width() -> int:
    return max(shutil.get_terminal_size((_UNWRAPPED, 0)).columns, 2 * _MIN_LAST_COLUMN)
