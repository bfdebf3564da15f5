"""Loads what a researcher names as `FILE.py:NAME`, and reports what goes wrong in that file."""

import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from runpy import run_path
from typing import Any, TypeVar

import numpy as np

from fogward_core.errors import InputError

_Base = TypeVar("_Base")


def is_own(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def load_own(name: str) -> tuple[str, Any]:
    """Runs the file of `FILE.py:NAME`. Returns its path, and its NAME or else None."""
    file, colon, member = name.rpartition(":")
    if not (colon and file.endswith(".py")):
        raise InputError(f"say what to take from {name}, as in {name}:NAME")
    if not Path(file).is_file():
        raise InputError(f"there is no file {file}")
    if (folder := str(Path(file).resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for its imports of the files beside it
    with own_code(f"loading {file}", file):
        return file, run_path(file).get(member)


def instance_of(own: type[_Base], file: str) -> _Base:
    """An instance of a researcher's class, which must lack no abstract method."""
    if lacking := sorted(getattr(own, "__abstractmethods__", ())):
        raise InputError(f"{own.__name__} in {file} should define {' and '.join(lacking)}")
    with own_code(f"{own.__name__}()", file):
        return own()


def file_of(own: Any) -> str:
    """The file in which a function or a class's methods are written, if that can be told."""
    members = vars(own).values() if isinstance(own, type) else (own, *vars(type(own)).values())
    codes = (each.__code__ for each in members if hasattr(each, "__code__"))
    return next((code.co_filename for code in codes), "your file")


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds the global generators for a while, as much code draws from them, scikit-learn's too."""
    pythons, numpys = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


@contextmanager
def own_code(what: str, file: str) -> Iterator[None]:
    """Turns an exception into an InputError that quotes the last line of `file` that ran."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"{file}, line {at.lineno}: {at.line}" for at in frames if at.filename == file]
        message = f"{what} raised {type(error).__name__}: {error}"
        raise InputError("\n  at ".join([message, *lines[-1:]])) from error
