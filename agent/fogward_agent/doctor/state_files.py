"""Reads each file of the state folder as the agent would, and changes none."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fogward_agent.blocklists.cache import CACHE_FILES
from fogward_agent.doctor.checks import CheckResult
from fogward_agent.history import database as history
from fogward_agent.notify.outbox import outbox_file
from fogward_agent.store.blocks_file import blocks_file
from fogward_agent.store.damage import MissingFile, quarantined_files, regular_file_exists
from fogward_agent.store.database import orders_copy, state_db
from fogward_agent.store.database.file import inspect_database
from fogward_agent.store.indicators_file import indicators_file
from fogward_agent.store.inventory_store import names_file
from fogward_agent.store.lock_store import locks_file
from fogward_agent.store.members_file import members_file
from fogward_agent.store.mode import ModeFile
from fogward_agent.store.model_choice import choice_file, learned_from
from fogward_agent.store.opening import was_used
from fogward_agent.store.tensor_file import read_tensor_file
from fogward_core.detectors.registry import DETECTOR_NAMES
from fogward_core.errors import InputError
from fogward_core.models.model_file import read_model


def state_files(folder: Path, with_set_aside: bool) -> list[CheckResult]:
    """Returns one result for each damaged file, or one that says that none is.

    The keys and the privacy budget have checks of their own.
    """
    found = [CheckResult("failed", str(each)) for each in _faults(folder)]
    if with_set_aside:
        found += [CheckResult("warning", text) for text in quarantined_files(folder).values()]
    return found or [CheckResult("ok", "no file of the state folder is damaged")]


def _faults(folder: Path) -> Iterator[InputError]:
    choice = choice_file(folder)
    others = members_file(folder), names_file(folder), locks_file(folder), outbox_file(folder)
    for file in (ModeFile(folder).on_disk, choice, blocks_file(folder), *others):
        yield from file.faults()
    yield from indicators_file(folder).faults()
    if was_used(folder) and not os.path.lexists(folder / state_db.FILE):
        yield MissingFile(folder / state_db.FILE)
    readers: list[Callable[[], object]] = [
        partial(inspect_database, folder / name) for name in (state_db.FILE, orders_copy.FILE)
    ]
    readers.append(partial(history.inspect_history, folder / history.FILE))
    chosen = [each for each in saved.models if each] if (saved := choice.read()) else []
    always = "habits", "profiles", "findings", "inventory", "lock-activity"
    for name in (*always, *DETECTOR_NAMES, *map(learned_from, chosen)):
        readers.append(partial(_read_tensors, folder / f"{name}.safetensors"))
    readers += [partial(_read_model, folder / f"deployed-{each}.model") for each in chosen]
    readers += [partial(_read_tensors, each) for each in sorted(folder.glob(CACHE_FILES))]
    for read in readers:
        try:
            read()
        except InputError as fault:
            yield fault


def _read_tensors(path: Path) -> None:
    if regular_file_exists(path):
        read_tensor_file(path)


def _read_model(path: Path) -> None:
    if not regular_file_exists(path):
        raise MissingFile(path)
    read_model(path)
