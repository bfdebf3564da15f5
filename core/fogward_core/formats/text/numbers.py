"""How programs and spreadsheets spell numbers."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from fogward_core.arrays import Array
from fogward_core.errors import InputError

# Groups have three digits, but in India all before the last have two.
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[,.'\u2019\s])(?:\d{2,3}(?P=mark)){0,6}\d{3})"
    r"(?:(?!(?P=mark))(?P<point>[.,])(?P<fraction>\d*))?",
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # as in 1,500
_DECIMAL = re.compile(r"\d*([.,])\d+(?:[eE][+-]?\d+)?")
_WHOLE = re.compile(r"(\d{1,20})(?:[.,]0*)?")
SCIENTIFIC = re.compile(r"\d(?:[.,](\d{1,20}))?([eE]\+?)(\d{1,3})")
_MAX_MISSING_DIGITS = 2  # a program leaves out zeros at the end, but %g keeps only six digits
_OTHER_MARK = {".": ",", ",": "."}
_ROUNDED = "rounded by scientific notation; save the column with all its digits"


def decimal_mark_of(text: str) -> str:
    """The decimal mark that a number shows its file to use, or nothing."""
    if _EITHER_WAY.fullmatch(text):
        return ""
    if grouped := _GROUPED.fullmatch(text):
        return grouped["point"] or _OTHER_MARK.get(grouped["mark"], "")
    return found[1] if (found := _DECIMAL.fullmatch(text)) else ""


def group_mark_of(text: str) -> str:
    """The mark between thousands that a whole number shows its file to use, or nothing."""
    grouped = _GROUPED.fullmatch(text)
    return grouped["mark"] if grouped and text[-4:] not in (".000", ",000") else ""


def plain_decimal(text: str, decimal_marks: str) -> str:
    """A number without marks between its thousands, and with a decimal point."""
    if either := _EITHER_WAY.fullmatch(text):
        if not decimal_marks and either[1] == ",":
            raise InputError("ambiguous: the comma may mark decimals or thousands")
        return text.replace(either[1], "." if either[1] in (decimal_marks or ".") else "")
    if grouped := _GROUPED.fullmatch(text):
        return f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}"
    return text.replace(",", ".")


def check_not_rounded(text: str) -> None:
    """Raises InputError for a number such as 1.7E+09, whose digits stop short of its units."""
    if found := SCIENTIFIC.fullmatch(text):
        missing = int(found[3]) - len(found[1] or "")
        if missing > (0 if found[2] == "E+" else _MAX_MISSING_DIGITS):  # a spreadsheet writes E+
            raise InputError(_ROUNDED)


class WholeNumber:
    """A parser of whole numbers from 0 to `largest`, in the spellings of spreadsheets too."""

    def __init__(self, largest: float) -> None:
        self._maximum = int(largest)

    def __call__(self, text: str, group_marks: str = ",") -> int:
        """`group_marks` settle 1.000 and 1,000, which may also be one."""
        is_bare = text.isdecimal() and len(text) <= 20
        number = int(text) if is_bare else _whole_number(text, group_marks)
        if number is None or number > self._maximum:
            raise InputError(f"not a whole number from 0 to {self._maximum}")
        return number

    def column(self, cells: Sequence[Any], null: int | None = None) -> Array | None:
        """All at once, if every cell is in range, and all are bare digits or integers of JSON.

        `null` stands for a value that JSON lacks.
        """
        numbers = _of_digits(cells) if type(cells[0]) is str else _of_integers(cells, null)
        if numbers is None or numbers.max() > min(self._maximum, 2**64 - 2):
            return None
        return numbers


class Identifier(WholeNumber):
    """A parser of 64-bit ids. One that went through a float may have become some other id."""

    def __init__(self) -> None:
        super().__init__(2**64 - 1)

    def __call__(self, text: str, group_marks: str = ",") -> int:
        if SCIENTIFIC.fullmatch(text):
            raise InputError(_ROUNDED)
        digits = text.removesuffix(".0")
        is_exact = digits.isdecimal() and (digits == text or float(digits) < 2**53)
        return super().__call__(digits if is_exact else "", group_marks)


def _of_digits(cells: Sequence[Any]) -> Array | None:
    with suppress(TypeError):
        if all(cells) and "".join(cells).encode(errors="replace").isdigit():
            return np.fromstring(" ".join(cells), np.uint64, sep=" ")  # stops at 2**64 - 1
    return None


def _of_integers(cells: Sequence[Any], null: int | None) -> Array | None:
    if (types := set(map(type, cells))) == {int, NoneType} and null is not None:
        cells = [null if cell is None else cell for cell in cells]
    elif types != {int}:
        return None
    try:
        return np.frombuffer(array("Q", cells), np.uint64)
    except OverflowError:
        return None


def _whole_number(text: str, group_marks: str) -> int | None:
    if text[-4:] in (".000", ",000") and _EITHER_WAY.fullmatch(text):
        if text[-4] not in group_marks:
            raise InputError("ambiguous: the mark may stand before decimals or thousands")
    elif whole := _WHOLE.fullmatch(text):  # pandas saves a column with unset cells as floats
        return int(whole[1])
    if grouped := _GROUPED.fullmatch(text):
        has_fraction = (grouped["fraction"] or "").strip("0")
        return None if has_fraction else int(grouped["whole"].replace(grouped["mark"], ""))
    if found := SCIENTIFIC.fullmatch(text):
        if found[2] == "E+":  # R's 1e+05 is exact
            check_not_rounded(text)
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else None
    return None
