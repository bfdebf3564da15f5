"""Reads and writes the safetensors files of the state folder."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import (
    DamagedFile,
    Quarantine,
    UnusableFile,
    check_format,
    regular_file_exists,
)
from fogward_core.arrays import Tensors
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.detectors.feature_versions import widened
from fogward_core.errors import InputError
from fogward_proto.runtime.files import write_atomically

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class TensorFile:
    """A safetensors file with a checksum, which holds a detector's state or the habits.

    `basis` names what the numbers mean. A file for another basis is renamed, and never loaded.
    """

    def __init__(self, folder: Path, name: str, basis: str, problems: Problems) -> None:
        self._path = folder / f"{name}.safetensors"
        self._basis = basis
        self._quarantine = Quarantine(problems)
        self._other_basis: Path | None = None  # where a file for another basis is to go
        self._saved_checksum = ""
        self.found_basis = ""  # that of the file which `restore` read
        self.missed_from = 0  # if not 0, the first stored label that the file lacks

    def restore(
        self, load: Callable[[Tensors], None], without: str, untaught: Tensors | None = None
    ) -> bool:
        """Passes the file to `load`. Returns False, and sets the file aside, if it is unusable.

        `without` is a sentence about what the agent then does. A file that only lacks some new
        features gets them from `untaught`.
        """
        try:
            if not regular_file_exists(self._path):
                return False
            state, metadata = read_tensor_file(self._path)
            basis = self.found_basis = metadata.get("basis", "")
            wide = untaught and widened(state, basis, untaught, self._basis)
            if wide or basis == self._basis:
                try:
                    load(wide or state)
                except InputError as error:
                    raise DamagedFile(self._path, error) from None
                self._saved_checksum = metadata["sha256"]
                self.missed_from = int(metadata.get("missed_from", "0"))
                return True
            aside = self._path.with_stem(f"{self._path.stem}.{metadata['sha256'][:8]}")
            log.warning(
                "%s is for other features or another prior; kept as %s", self._path.name, aside
            )
            self._other_basis = aside
        except UnusableFile as fault:
            self._quarantine.report(fault, without)
        with suppress(OSError):
            self._move_aside()
        return False

    def _move_aside(self) -> None:
        self._quarantine.move_aside()
        if self._other_basis:
            with suppress(FileNotFoundError):
                self._path.replace(self._other_basis)
            self._other_basis = None

    def write_if_changed(self, state: Tensors, missed_from: int = 0) -> None:
        """Writes the state if it has changed, but never over a file of a newer format."""
        if self._quarantine.is_newer:
            return
        self._move_aside()
        checksum = _checksum(state)
        if (checksum, missed_from) != (self._saved_checksum, self.missed_from):
            version = str(FORMAT_VERSION)
            metadata = {"format_version": version, "basis": self._basis, "sha256": checksum}
            if missed_from:
                metadata["missed_from"] = str(missed_from)
            write_atomically(self._path, encode_tensors(state, metadata))
            self._saved_checksum, self.missed_from = checksum, missed_from


def read_tensor_file(path: Path) -> tuple[Tensors, dict[str, str]]:
    """Returns a file's tensors and metadata. Raises UnusableFile."""
    try:
        content = path.read_bytes()  # first: a bad block ends a process that has it mapped
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        check_format(path, int(metadata.get("format_version", "0")), FORMAT_VERSION)
        state = decode_tensors(content)
        if _checksum(state) != metadata.get("sha256"):
            raise InputError("its checksum does not match")
        if not metadata.get("missed_from", "0").isdecimal():
            raise InputError("missed_from is not a number")
    except UnusableFile:
        raise
    except (OSError, SafetensorError, ValueError) as error:
        raise DamagedFile(path, error) from None
    return state, metadata


def _checksum(state: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode() + state[name].tobytes())
    return digest.hexdigest()
