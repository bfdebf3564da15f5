"""A table's cells by line and column, and what they mean."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fogward_core.arrays import Array
from fogward_core.errors import InputError
from fogward_core.formats.text.cells import UNSET_MARKS, plain_name

_SWAPPED_MARKS = str.maketrans(",.", ".,")  # beside decimal commas, 1.234 is refused as unclear


@dataclass(frozen=True, slots=True, eq=False)
class Sheet:
    """The cells of one file, with checked conversions whose errors name the line.

    Columns go by their plain names, so spaces, case and punctuation do not matter.
    """

    path: Path
    titles: dict[str, str]  # each column's name in the file, by its plain name
    cells: pd.DataFrame  # indexed by line number
    decimal_comma: bool = False
    unit: str = "line"  # Parquet has rows
    hidden: tuple[str, ...] = ()  # titles of columns with no plain name of their own, and no cells

    def error(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{f', {self.unit} {line}' if line else ''}: {problem}")

    def require(self, names: Collection[str], owner: str) -> None:
        if lacking := [name for name in names if plain_name(name) not in self.titles]:
            more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
            raise self.error(f"it lacks {', '.join(lacking[:3])}{more}, which {owner} has")

    def require_agreement(self, one: "pd.Series[bool]", other: "pd.Series[bool]", of: str) -> None:
        if (one != other).any():
            raise self.error(f"{of} disagree on whether it is an attack", first_line(one != other))

    def words(self, name: str, may_be_missing: bool = False) -> "pd.Series[str]":
        """A column as stripped text."""
        words = as_words(self.cells[plain_name(name)])
        if not may_be_missing and (empty := words == "").any():
            raise self.error(f"{name} is missing", first_line(empty))
        return words

    def groups(self, name: str | None) -> Array | None:
        """The column by which rows are to be grouped, if one is named."""
        if name is None:
            return None
        if plain_name(name) not in self.titles:
            listed = ", ".join(list(self.titles.values())[:100])
            raise self.error(f"it has no column {name!r} to deal by; choose from {listed}")
        return self.words(name, may_be_missing=True).to_numpy(object)

    def choices(self, name: str, meanings: Mapping[str, str], owner: str) -> "pd.Series[str]":
        """A column mapped through `meanings`, by ASCII letters and digits. Others are refused."""
        words = self.words(name)
        known = {_bare(word): meaning for word, meaning in meanings.items()}
        meant = words.map({word: known.get(_bare(word), "") for word in words.unique()})
        if (unknown := meant == "").any():
            line = first_line(unknown)
            raise self.error(f"{owner} has no {name} {words[line][:40]!r}", line)
        return meant

    def numbers(self, name: str, may_be_missing: bool = False) -> "pd.Series[float]":
        cells = self.cells[plain_name(name)]
        if not pd.api.types.is_numeric_dtype(cells):
            texts = cells.astype("string").str.strip().fillna("")
            spelled = texts.str.translate(_SWAPPED_MARKS) if self.decimal_comma else texts
            cells = pd.to_numeric(spelled.astype(object), errors="coerce")
            if (bad := cells.isna() & ~texts.isin(UNSET_MARKS)).any():
                line = first_line(bad)
                raise self.error(f"{name} is {texts[line][:40]!r}, not a plain number", line)
        if not may_be_missing and cells.isna().any():
            raise self.error(f"{name} is missing", first_line(cells.isna()))
        return cells.astype(float)


def as_words(cells: pd.Series) -> "pd.Series[str]":
    """Cells as text. A whole number has no decimals, even in a column that was read as floats."""
    words = cells.astype("string").str.strip().fillna("").astype(str)
    return words.str.removesuffix(".0") if pd.api.types.is_float_dtype(cells) else words


def _bare(word: str) -> str:
    return re.sub("[^a-z0-9]", "", word.lower())


def first_line(marked: "pd.Series[bool]") -> int:
    return int(marked.index[marked][0])
