"""Loads a data set by name, from files or from folders of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import ceil
from os.path import realpath
from pathlib import Path

import numpy as np
import pandas as pd

from fogward_core.errors import InputError
from fogward_core.formats.folders import holds_only_names
from fogward_core.formats.text.cells import plain_name
from fogward_lab.datasets.cicflowmeter import read_cic_ddos2019, read_cicids2017, read_iotid20
from fogward_lab.datasets.generic_csv import read_generic_csv
from fogward_lab.datasets.nsl_kdd import read_nsl_kdd
from fogward_lab.datasets.options import DEFAULT_OPTIONS, Options
from fogward_lab.datasets.sheet import as_words
from fogward_lab.datasets.table import Table
from fogward_lab.datasets.unsw_nb15 import read_unsw_nb15


def _read_flow_log(path: Path, options: Options) -> Table:
    from fogward_lab.datasets.flow_logs import read_flow_log  # only now, as it brings in a node

    return read_flow_log(path, options)


READERS: dict[str, Callable[[Path, Options], Table]] = {
    "nsl-kdd": read_nsl_kdd,
    "cicids2017": read_cicids2017,
    "unsw-nb15": read_unsw_nb15,
    "cic-ddos2019": read_cic_ddos2019,
    "iotid20": read_iotid20,
    "flows": _read_flow_log,
    "csv": read_generic_csv,
}
GENERATOR = "generator"

_SUFFIXES = ".csv", ".csv.gz", ".csv.xz", ".parquet"


def load(name: str, *paths: Path, options: Options = DEFAULT_OPTIONS, seed: int = 0) -> Table:
    """Reads the files of a data set into one table.

    A folder's files are read in the order of their names. Only `generator` uses `seed`.
    """
    if name == GENERATOR:
        if paths:
            raise InputError(f"the data set {GENERATOR} is simulated, and takes no file")
        if options.group:
            raise InputError(f"the data set {GENERATOR} has no column to deal by")
        from fogward_lab.datasets.simulated import SITES, simulate  # it brings in a node too

        return _filtered(simulate(seed, ceil(SITES * options.sample)), options)
    if name not in READERS:
        names = ", ".join([*READERS, GENERATOR])
        raise InputError(f"no data set is called {name!r}; choose from {names}")
    if not (files := list(files_of(name, paths).values())):
        raise InputError(f"the data set {name} needs a file; docs/research.md says where to get it")
    parts = [READERS[name](file, options) for file in files]
    for file, part in zip(files, parts, strict=True):
        if odd := set(part.features) ^ set(parts[0].features):
            raise InputError(
                f"{files[0]} and {file} have different columns, such as {min(map(str, odd))!r}; "
                "keep each release in a folder of its own"
            )
    table = Table.joined(with_same_columns(parts))
    found = {label.lower() for label in set(table.classes)}
    for label in options.benign:
        if label.strip().lower() not in found:
            options.tell(f"--benign names {label!r}, which no row has; other labels are attacks")
    return _filtered(table, replace(options, drop=()) if name == "csv" else options)


def files_of(name: str, paths: Sequence[Path]) -> dict[Path, Path]:
    """The files to read, keyed by their real paths so that none is read twice."""
    return {Path(realpath(file)): file for path in paths for file in _files(path, name)}


def with_same_columns(tables: Sequence[Table]) -> list[Table]:
    """Tables with the same columns, in one order. What is text in one becomes text in all."""
    texts = {name for table in tables for name in table.texts}
    return [with_columns(table, tables[0].features.columns.tolist(), texts) for table in tables]


def with_columns(table: Table, columns: Sequence[str], texts: Collection[str]) -> Table:
    """The table with just these columns, of which `texts` are turned into text.

    In some files a text column holds only numbers, or nothing.
    """
    words = {name: as_words(table.features[name]) for name in set(texts) - set(table.texts)}
    return replace(table, features=table.features[list(columns)].assign(**words))


def only_families(table: Table, names: Sequence[str]) -> Table:
    """The benign rows and those of the named attack families, or all rows if none is named."""
    if wanted := set(map(plain_name, names)):
        found = [each for each in set(table.families) if plain_name(each) in wanted]
        table = table[~table.attack | pd.Index(table.families).isin(found)]
    if not len(table):
        raise InputError("no row is left")
    return table


def plain_or_gzipped(path: Path) -> Path:
    """The file, or its gzip copy if only that is there."""
    packed = path.with_name(f"{path.name}.gz")
    return packed if packed.exists() and not path.exists() else path


def _files(path: Path, name: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.glob("[!.]*") if file.is_file())
    if name == "flows":
        kind = "file with `label` in its name"
        files = [file for file in files if "label" in file.name and not holds_only_names(file)]
    else:
        kind = "CSV or Parquet file"
        files = [file for file in files if file.name.lower().endswith(_SUFFIXES)]
    if not files:
        raise InputError(f"{path} holds no {kind}")
    return files


def _filtered(table: Table, options: Options) -> Table:
    if options.drop:
        dropped = _resolve_names(options.drop, table.features.columns, "column")
        kept = table.features.drop(columns=dropped)
        if kept.columns.empty:
            raise InputError("no column is left to learn from")
        table = replace(table, features=kept, feature_version=None)
    if options.classes:
        _resolve_names(options.classes, np.unique(table.families), "class")
    return only_families(table, options.classes)


def _resolve_names(asked: Sequence[str], present: Collection[str], what: str) -> list[str]:
    known = {plain_name(name): name for name in present}
    if unknown := [name for name in asked if plain_name(name) not in known]:
        listed = ", ".join(list(present)[:100])
        raise InputError(f"the data has no {what} {unknown[0]!r}; choose from {listed}")
    return [known[plain_name(name)] for name in asked]
