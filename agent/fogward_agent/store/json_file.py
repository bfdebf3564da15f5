"""Reads and writes the small JSON files of the state folder."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import (
    DamagedFile,
    MissingFile,
    Quarantine,
    UnusableFile,
    check_format,
    regular_file_exists,
)
from fogward_agent.store.runtime_folder import give_to_agent
from fogward_core.base.validation import from_json
from fogward_proto.runtime.files import write_atomically

FORMAT_VERSION = 1


class Base64(bytes):
    """Bytes, which a file has in the URL-safe alphabet of base64."""


class VersionedJson(msgspec.Struct, kw_only=True):
    """The base of every JSON file's content, which names the version of its format.

    Its types are checked when it is read, and not when it is made. A subclass needs `kw_only` too.
    """

    format_version: int = FORMAT_VERSION

    def check(self) -> None:
        """Raises ValueError for content that its types allow, and that cannot be used."""

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=_plain)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Raises ValueError."""
        content = from_json(text, cls, lambda _, spelled: Base64(urlsafe_b64decode(spelled)))
        content.check()
        return content


def _plain(value: object) -> Any:
    if isinstance(value, Base64):
        return urlsafe_b64encode(value).decode()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError


_Content = TypeVar("_Content", bound=VersionedJson)
_Copies = list[_Content | UnusableFile | None]  # what reading each copy of a file gave


def read_json(path: Path, model: type[_Content]) -> _Content | None:
    """Returns a file's content, or None if there is no file. Raises UnusableFile."""
    if not regular_file_exists(path):
        return None
    try:
        content = path.read_bytes()
        check_format(path, VersionedJson.parse(content).format_version, FORMAT_VERSION)
        return model.parse(content)
    except UnusableFile:
        raise
    except (OSError, ValueError) as error:
        raise DamagedFile(path, error) from None


class JsonFile(Generic[_Content]):
    """A file that holds one `VersionedJson`.

    Reading never raises, and writing never destroys what could not be read. With `copied`, as for
    an operator's choice, a second file stands in when the first is lost. `without` is a sentence
    about what the agent does when nothing can be read.
    """

    def __init__(
        self, path: Path, model: type[_Content], without: str, *, copied: bool = False
    ) -> None:
        self.paths = [path, path.with_suffix(".copy.json")] if copied else [path]
        self._model = model
        self._without = without

    def read(self) -> _Content | None:
        return self._first_usable(self._read_each())

    def holds(self, content: _Content) -> bool:
        return all(each == content for each in self._read_each())

    def faults(self) -> list[UnusableFile]:
        return self._faults(self._read_each())

    def repair(self, problems: Problems) -> _Content | None:
        """Reads the file, reports what is wrong with it, and mends that if the disk allows."""
        found = self._read_each()
        content = self._first_usable(found)
        with suppress(OSError):
            if content is None:
                for quarantine in self._quarantines(found, problems).values():
                    quarantine.move_aside()
            elif any(each != content for each in found):
                self.write(content, problems)
        return content

    def write(self, content: _Content, problems: Problems) -> None:
        """Writes every copy. Raises OSError only if the first cannot be written."""
        found = self._read_each()
        quarantines = self._quarantines(found, problems)
        for path, saved in zip(self.paths, found, strict=True):
            try:
                if path in quarantines:
                    quarantines[path].move_aside()
                if saved != content:
                    if path != self.paths[0]:  # no copy is better than one of an earlier choice
                        path.unlink(missing_ok=True)
                    write_atomically(path, content.to_json())
                    give_to_agent(path, path.parent)
            except OSError:
                if path == self.paths[0]:
                    raise

    def _read_each(self) -> _Copies[_Content]:
        found: _Copies[_Content] = []
        for path in self.paths:
            try:
                found.append(read_json(path, self._model))
            except UnusableFile as fault:
                found.append(fault)
        return found

    def _first_usable(self, found: _Copies[_Content]) -> _Content | None:
        return next((each for each in found if isinstance(each, self._model)), None)

    def _faults(self, found: _Copies[_Content]) -> list[UnusableFile]:
        lost = [MissingFile(self.paths[0])] if found[0] is None and any(found) else []
        return [*lost, *(each for each in found if isinstance(each, UnusableFile))]

    def _quarantines(self, found: _Copies[_Content], problems: Problems) -> dict[Path, Quarantine]:
        outcome = "The other copy is used" if self._first_usable(found) else self._without
        quarantines = {}
        for fault in self._faults(found):
            quarantines[fault.path] = Quarantine(problems)
            quarantines[fault.path].report(fault, outcome)
        return quarantines
