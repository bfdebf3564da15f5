"""The data set `csv`: any CSV or Parquet file with a label column."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import UNSET_MARKS, plain_name
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.sheet import Sheet, first_line
from fogward_lab.datasets.sheet_files import header_with, read_sheet
from fogward_lab.datasets.table import Table

DEFAULT_BENIGN_LABELS = "benign", "normal", "0", "false"

_SIDE = "(src|dst|source|dest|destination|idorig|idresp|s|d)"
_LEAK = re.compile(
    r"id|uid|index|flowid|pkseqid|unnamed\d+"
    r"|ts|time|timestamp|date|datetime|stime|ltime|starttime|endtime"
    rf"|(ipv[46]|l4)?{_SIDE}(ip|ipaddr|ipaddress|addr|address|mac|port)|id(orig|resp)[hp]"
    r"|(detailed)?label|class|type|(sub|attempted)?cat(egory)?|attack(cat|type|name|label)?"
    r"|is(attack|malicious|ddos)|inbound"
)
# Also with the marks and units that make a number unclear, so that those are refused.
_LIKE_A_NUMBER = r"(?i)\W{0,2}(\d[\d.,'\s]*(e[-+]?\d+)?(\W|\s\w{1,3})?|inf|infinity)"
# Addresses, versions and dates have several dots, but no groups of thousands between them.
_DOTTED, _THOUSANDS = r"\d+(\.\d+){2,}", r"\d{1,3}(\.\d{3})+"


def read_generic_csv(path: Path, options: Options) -> Table:
    """Reads a table of unknown columns, without those whose names suggest a leak of the label."""
    wanted = f"header with the column {options.label}; --label names the column of labels"
    sheet = read_sheet(path, header_with(options.label), wanted, options.sample)
    labels = sheet.words(options.label)
    benign = {name.strip().lower() for name in options.benign or DEFAULT_BENIGN_LABELS}
    classes, attack = labels.to_numpy(object), ~np.asarray(labels.str.lower().isin(benign))
    # Any other label counts as an attack, so a row that is no flow must not pass for one.
    if (unset := labels.isin(UNSET_MARKS) & attack).any():
        line = first_line(unset)
        problem = f"its label is {labels[line]!r}; delete the row, or name that with --benign"
        raise sheet.error(problem, line)
    if len(labels) and plain_name(str(sheet.cells.iloc[-1, 0])) in ("total", "sum"):
        raise sheet.error("it is a row of totals; delete it", int(labels.index[-1]))

    kept, dropped = set(map(plain_name, options.keep)), set(map(plain_name, options.drop))
    sheet.require([*options.keep, *options.drop], "--keep or --drop")
    names = [name for name in sheet.titles if name not in {plain_name(options.label), *dropped}]
    if leaks := [name for name in names if _LEAK.fullmatch(name) and name not in kept]:
        titles = ", ".join(sheet.titles[name] for name in leaks)
        options.tell(f"left out {titles}: such columns give the label away; --keep overrides that")
    if sheet.hidden:
        titles = ", ".join(sheet.hidden)
        options.tell(f"left out {titles}: a column's name needs letters or digits of its own")
    features = {name: _column(sheet, sheet.titles[name]) for name in names if name not in leaks}
    if not features:
        raise sheet.error("no column is left to learn from")
    frame = pd.DataFrame(features).reset_index(drop=True)
    return Table(
        frame, classes, attack, classes, titles=sheet.titles, groups=sheet.groups(options.group)
    )


def _column(sheet: Sheet, title: str) -> pd.Series:
    """A column as numbers if most of its cells look like one, and otherwise as text."""
    if pd.api.types.is_numeric_dtype(sheet.cells[plain_name(title)]):
        return sheet.numbers(title, may_be_missing=True)
    words = sheet.words(title, may_be_missing=True)
    words = words.mask(words.isin(UNSET_MARKS), "")
    counts = words[words != ""].value_counts()
    matches = counts.index.str.fullmatch
    numeric = matches(_LIKE_A_NUMBER) & (matches(_THOUSANDS) | ~matches(_DOTTED))
    if 2 * counts[numeric].sum() >= counts.sum():
        try:
            return sheet.numbers(title, may_be_missing=True)
        except InputError as error:
            raise InputError(f"{error}; --drop leaves a column out") from None
    return words.str.normalize("NFKC").str.lower()
