"""Reads a sheet from Parquet, or from CSV as a publisher or a spreadsheet saved it."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyarrow import ArrowException
from pyarrow.parquet import ParquetFile

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import plain_name
from fogward_core.formats.text.numbers import decimal_mark_of
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH
from fogward_core.formats.text.tables import SEPARATORS, split_cells
from fogward_core.formats.unpacking import UnpackedFile
from fogward_lab.datasets.sheet import Sheet
from fogward_lab.datasets.size_limits import ExpansionError, LimitedText, check_parquet_expansion

MAX_LINES_ABOVE = 20  # titles and remarks that may come before the table
CHUNK_ROWS = 100_000  # while sampling
_BLOCK_CHARACTERS, _MAX_BLOCKS = 2**16, 64  # in which a fraction is looked for


class ColumnNames(NamedTuple):
    """The names of a file's columns, as recognised from one of its first lines."""

    names: Sequence[str]
    is_header: bool  # otherwise the line that gave them away is the first row


Recogniser = Callable[[list[str]], ColumnNames | None]


def header_with(name: str) -> Recogniser:
    """A recogniser for a header line that has this column."""

    def recognise(cells: list[str]) -> ColumnNames | None:
        names = [plain for cell in cells if (plain := plain_name(cell))]
        return ColumnNames(cells, True) if plain_name(name) in names and len(names) > 1 else None

    return recognise


def read_sheet(path: Path, recognise: Recogniser, wanted: str, sample: float = 1.0) -> Sheet:
    """Reads a table from the first line that `recognise` knows, which `wanted` describes.

    Only a random share `sample` of the rows is ever held, the same ones every time.
    """
    read = _read_parquet if path.suffix.lower() in (".parquet", ".pq") else _read_csv
    return read(path, recognise, wanted, sample)


def _read_parquet(path: Path, recognise: Recogniser, wanted: str, sample: float) -> Sheet:
    with _opened(path) as file:
        try:
            check_parquet_expansion(file)
            parquet = ParquetFile(file)
            # pandas saves an index as a column, and that is a row number.
            names = [name for name in parquet.schema_arrow.names if "__index_level_" not in name]
            if not (columns := recognise(names)) or not columns.is_header:
                raise InputError(f"{path}: it has no {wanted}")
            batches = parquet.iter_batches(CHUNK_ROWS, columns=names)
            parts = (each.to_pandas(ignore_metadata=True) for each in batches)
            cells = _sampled(path, parts, sample)
        except ArrowException as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    cells.index += 1
    return replace(_named(path, cells, names), unit="row")


def _read_csv(path: Path, recognise: Recogniser, wanted: str, sample: float) -> Sheet:
    with open_text(path) as text:
        opening = [text.readline(MAX_LINE_LENGTH).rstrip("\n") for _ in range(2 * MAX_LINES_ABOVE)]
    if not (start := _find_start(opening, recognise)):
        raise InputError(f"{path}: its first lines hold no {wanted}")
    line, separator, columns = start
    above, width = line - (not columns.is_header), len(columns.names)
    decimal_comma = _has_decimal_commas(path, separator, opening[above:])

    def checked(part: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(part.index, pd.RangeIndex):  # pandas takes surplus cells for an index
            raise InputError(f"{path}, line {above + 1}: it has more than {width} cells")
        return part

    with open_text(path, width) as text:
        for _ in range(above):
            text.readline()
        try:
            with pd.read_csv(
                _WithoutHeaders(text, opening[line - 1]) if columns.is_header else text,
                sep=separator,
                decimal="," if decimal_comma else ".",
                names=range(width),
                low_memory=False,  # or a column's type would be guessed piece by piece
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                iterator=True,
                chunksize=CHUNK_ROWS if sample < 1 else None,
            ) as parts:
                cells = _sampled(path, map(checked, parts), sample)
        except pd.errors.ParserError as error:
            counted = f" (counting from line {above + 1})" if above else ""
            raise InputError(f"{path}: {str(error).strip()}{counted}") from None
    cells.index += above + 1
    return replace(_named(path, cells, columns.names), decimal_comma=decimal_comma)


class _WithoutHeaders(io.StringIO):
    """The text of joined files, with an empty line wherever the header is repeated."""

    def __init__(self, text: io.TextIOWrapper, header: str) -> None:
        super().__init__()
        self._text, self._header = text, header

    def read(self, size: int | None = -1, /) -> str:
        lines = self._text.read(size) + self._text.readline()
        if self._header not in lines:
            return lines
        return re.sub(f"(?m)^\ufeff?{re.escape(self._header)}$", "", lines)


def _has_decimal_commas(path: Path, separator: str, first_rows: list[str]) -> bool:
    """The file's first fractions decide, apart from those whose mark may be between thousands."""
    # A spreadsheet separates by semicolons where the comma marks decimals.
    if separator == ";" and re.search(r"\d,\d", " ".join(first_rows)):
        return True
    between, marks = re.escape(separator), ".,".replace(separator, "")
    cell = rf'(?:^|{between})[ -]*(\d+[{marks}]\d+) *(?={between}|$)|"-?(\d+[.,]\d+)"'
    with open_text(path) as text:
        for _ in range(_MAX_BLOCKS):
            lines = text.read(_BLOCK_CHARACTERS) + text.readline(MAX_LINE_LENGTH)
            fractions = ["".join(each) for each in re.findall(cell, lines, re.MULTILINE)]
            if shown := set(map(decimal_mark_of, fractions)) - {""}:
                return shown == {","}
            if separator == ";" and fractions:
                return "," in fractions[0]
    return False


def _sampled(path: Path, parts: Iterable[pd.DataFrame], share: float) -> pd.DataFrame:
    """A share of the rows, indexed by place among all. A short file's sample may be empty."""
    random, kept, done, has_rows = np.random.default_rng(0), [], 0, False
    for part in parts:
        part.index = pd.RangeIndex(done, done := done + len(part))
        kept.append(part[random.random(len(part)) < share] if share < 1 else part)
        has_rows = has_rows or bool(part.notna().any(axis=None))
    if not has_rows:
        raise InputError(f"{path}: it has no rows")
    return pd.concat(kept)


def _named(path: Path, cells: pd.DataFrame, names: Sequence[str]) -> Sheet:
    """A sheet without empty rows or nameless columns. Of two with one name, the first stays."""
    titles = {plain_name(name): name.strip() for name in reversed(names)}
    cells.columns = pd.Index([plain_name(name) for name in names])
    unused = cells.columns.duplicated() | (cells.columns == "")
    hidden = tuple(name.strip() for name in compress(names, unused) if name.strip())
    cells = cells.loc[:, ~unused].dropna(how="all")
    return Sheet(path, {name: titles[name] for name in cells.columns}, cells, hidden=hidden)


def _find_start(opening: list[str], recognise: Recogniser) -> tuple[int, str, ColumnNames] | None:
    for number, line in enumerate(opening[: MAX_LINES_ABOVE + 1], 1):
        separator = max(SEPARATORS, key=line.count)
        if columns := recognise(split_cells(line, separator)):
            return number, separator, columns
    return None


@contextmanager
def open_text(path: Path, width: int = 1) -> Iterator[io.TextIOWrapper]:
    """Opens a file, compressed or not. `width` is how many cells will be held for each line."""
    with _opened(path) as file:
        content = _unpacked(path, file)
        encoding = json.detect_encoding(content.peek(4))  # "Unicode text" is UTF-16
        limited = io.BufferedReader(LimitedText(content, width))
        # The original CICIDS2017 has a byte in its labels that is not UTF-8.
        with io.TextIOWrapper(limited, encoding, "replace") as text:
            yield text
    if content.fault:
        raise InputError(f"{path}: {content.fault}")


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except ExpansionError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _unpacked(path: Path, file: io.BufferedReader) -> UnpackedFile:
    try:
        content = UnpackedFile(file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if content.fault and not content.peek(1):
        raise InputError(f"{path}: {content.fault}")
    return content
