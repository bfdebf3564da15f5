"""An experiment as a TOML file, whose paths are relative to that file, and as KEY=VALUE texts."""

import os
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter, ValidationError

from fogward_agent.config.lookup import read_toml
from fogward_core.errors import InputError
from fogward_lab.workbench.experiment import Experiment

_PATH_KEYS = "train", "test", "captures"
_PLUGIN_KEYS = "detector", "rule", "lie"  # which may be FILE.py:NAME

Settings = Mapping[str, Any]


def read_experiment(file: str | Path, **changes: Any) -> Experiment:
    """Reads an experiment's file. A change overrides its key, even one that the file sweeps."""
    folder, settings = Path(file).parent, read_toml(Path(file))
    settings = _with_paths(settings, lambda path: str(folder / Path(path).expanduser()))
    try:
        return experiment_of(settings, changes)
    except InputError as error:
        where = f"{file}, with the changes to it" if changes else file
        raise InputError(f"{where}: {error}{_misplaced_key(settings)}") from None


def experiment_of(settings: Settings, changes: Settings) -> Experiment:
    """The experiment with those changes, in which `TABLE.KEY` is one entry of a table."""
    merged = dict(settings)
    if isinstance(sweep := merged.get("sweep"), dict):
        merged["sweep"] = {key: values for key, values in sweep.items() if key not in changes}
    for key, value in changes.items():
        table, _, entry = key.partition(".")
        if entry:
            before = merged.get(table)
            value = (before if isinstance(before, dict) else {}) | {entry: value}
        merged[table] = value
    return Experiment.of(merged)


def parse_value(key: str, text: str) -> object:
    """A key's value as a command line gives it: text needs no quotes, and a list has commas.

    >>> parse_value("nodes", "4"), parse_value("label", "4"), parse_value("sweep.loss", "0,0.5")
    (4, '4', [0.0, 0.5])
    """
    table, _, entry = key.partition(".")
    field = Experiment.model_fields.get(table)
    if not field or text.startswith(("[", "{")):
        return _toml_value(text)
    items = list(filter(None, map(str.strip, text.split(","))))
    if table == "sweep" and entry:
        return [parse_value(entry, item) for item in items]
    if table == "captures" or isinstance(field.default, tuple):
        return items
    with suppress(ValidationError):
        return TypeAdapter[object](field.annotation or str).validate_python(text)
    return _toml_value(text)


def to_toml(experiment: Experiment, folder: Path) -> str:
    """The text of a file in `folder` that runs the experiment again."""
    settings = experiment.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    remark = ""
    for key, values in settings.get("sweep", {}).items():
        if None in values:  # only Python can say that
            settings["sweep"][key] = [value for value in values if value is not None]
            remark += f"# The sweep also ran with {key} unset.\n"
    settings = {key: value for key, value in settings.items() if value != {}}
    moved = _with_paths(
        settings, lambda path: os.path.relpath(Path(path).resolve(), folder.resolve())
    )
    return tomli_w.dumps(moved) + remark


def _toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _with_paths(settings: Settings, move: Callable[[str], str]) -> dict[str, Any]:
    """The settings with each path replaced. A value of a wrong type is left to the validation."""

    def moved(key: str, value: object) -> object:
        if isinstance(value, list):
            return [moved(key, each) for each in value]
        if isinstance(value, dict):
            return {name: moved(name if key == "sweep" else key, it) for name, it in value.items()}
        if isinstance(value, str) and key in _PATH_KEYS:
            return move(value)
        if isinstance(value, str) and key in _PLUGIN_KEYS and ".py:" in value:
            file, name = value.rsplit(":", 1)
            return f"{move(file)}:{name}"
        return value

    return {key: moved(key, value) for key, value in settings.items()}


def _misplaced_key(settings: Settings) -> str:
    """A hint for TOML's usual trap: a key below a table's heading belongs to that table."""
    for table, entries in settings.items():
        for key, value in entries.items() if isinstance(entries, dict) else ():
            is_swept = table == "sweep" and isinstance(value, list)
            if key in Experiment.model_fields and not is_swept:
                return f". To set {key} to one value, move it above every [heading]"
    return ""
