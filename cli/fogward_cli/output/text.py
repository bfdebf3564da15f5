"""Prints plain tables and sentences, with the control characters of outside text escaped.

rich takes many seconds over a full table of sanctions, and cuts addresses short on a narrow screen.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING

from fogward_core.base.text import display_width, duration, escape_unprintable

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


def print_table(
    heads: Sequence[str], rows: Sequence[Sequence[str | int]], *, has_names: bool = False
) -> None:
    """Prints a table, or nothing if it has no rows.

    Counts are aligned to the right. Only the last column wraps, and empty columns are left out.
    With `has_names`, the column "Name" never makes the table too wide: it takes the place of "MAC",
    or else moves into the last column.
    """
    if not rows:
        return
    *fixed, last = zip(heads, *rows, strict=True)
    width, texts = _width(), [escape_unprintable(str(cell)) for cell in last]
    columns = [_aligned(column) for column in fixed if any(cell != "" for cell in column[1:])]
    if has_names:
        columns, texts = _fitted(columns, texts, width)
    indent = _indent(columns)
    if not any(texts[1:]):
        texts[0] = ""
    room = width - indent
    below = room < min(_MIN_LAST_COLUMN, max(map(display_width, texts)))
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


def ago(seconds: float | None) -> str:
    return "never" if seconds is None else f"{duration(seconds)} ago"


def _aligned(column: Sequence[str | int]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else cell for cell in column]
    pad = str.rjust if isinstance(column[-1], int) else str.ljust
    if (whole := "".join(texts)).isascii() and whole.isprintable():  # as nearly every column
        return list(map(pad, texts, repeat(max(map(len, texts)))))
    texts = list(map(escape_unprintable, texts))
    widest = max(widths := list(map(display_width, texts)))
    return [pad(text, len(text) + widest - own) for text, own in zip(texts, widths, strict=True)]


def _indent(columns: Iterable[Sequence[str]]) -> int:
    return sum(display_width(column[0]) + len(_GAP) for column in columns)


def _fitted(
    columns: list[list[str]], texts: list[str], width: int
) -> tuple[list[list[str]], list[str]]:
    """Makes room for the column of names. `texts` are those of the last column."""

    def without(head: str) -> list[list[str]]:
        return [column for column in columns if column[0].rstrip() != head]

    names = next((column for column in columns if column[0].rstrip() == "Name"), None)
    for kept in (columns, without("MAC")):
        if names is None or _indent(kept) <= width + len(_GAP):
            return kept, texts
    moved = [
        f"({name.rstrip()}) {text}".rstrip() if name.strip() else text
        for name, text in zip(names or (), texts, strict=True)
    ]
    return without("Name"), [texts[0], *moved[1:]]


def _wrapped(text: str, width: int) -> list[str]:
    if (needed := display_width(text)) <= width:
        return [text]
    width = max(width - max(needed - len(text), 0), width // 2, 1)  # textwrap counts characters
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def _width() -> int:
    return max(shutil.get_terminal_size((_UNWRAPPED, 0)).columns, 2 * _MIN_LAST_COLUMN)
