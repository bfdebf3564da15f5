"""Handles a file of the state folder that cannot be used."""

import errno
import os
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_core.errors import InputError

MAX_KEPT = 5  # damaged versions of one file, so that a dying card does not fill itself
_NO_FILE = errno.ENOENT, errno.ENOTDIR, errno.EACCES  # the last two are the folder's problem
_TO_CLEAR = "delete that to clear this problem"


class UnusableFile(InputError):
    """The error for a file of the state folder that cannot be used, for any reason."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(f"{path} {text}")
        self.path = path


class DamagedFile(UnusableFile):
    """The error for a file that cannot be read, or whose content is wrong."""

    def __init__(self, path: Path, cause: object) -> None:
        cause = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
        super().__init__(path, f"cannot be used: {str(cause)[:150]}")


class MissingFile(UnusableFile):
    """The error for a file that existed before and is gone."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "has gone missing")


class NewerFile(UnusableFile):
    """The error for a file in the format of a later Fogward."""

    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(path, f"has format {found}, and this Fogward reads up to {known}")


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise NewerFile(path, found, known)


def regular_file_exists(path: Path) -> bool:
    """Whether a file exists. Raises DamagedFile for a pipe or the like, which could hang us."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        if os.path.lexists(path) or error.errno not in _NO_FILE:
            raise DamagedFile(path, error) from None
        return False
    if not stat.S_ISREG(mode):
        raise DamagedFile(path, "it is not a regular file")
    return True


class Quarantine:
    """Keeps one unusable file from being overwritten, and tells the operator of it.

    A damaged file is renamed as soon as the disk allows. Its problem lasts until the operator
    deletes it. A file of a newer format stays where it is.
    """

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._fault: UnusableFile | None = None
        self._outcome = ""

    @property
    def is_newer(self) -> bool:
        return isinstance(self._fault, NewerFile)

    def report(self, fault: UnusableFile, outcome: str) -> None:
        """Lists the fault as a problem. `outcome` says what the agent does without the file."""
        self._fault, self._outcome = fault, outcome
        if isinstance(fault, MissingFile) and os.path.lexists(f"{fault.path}.damaged-1"):
            return  # it was set aside on a disk too full for a new one, and that has been said
        advice = " It is left as it is: upgrade Fogward, or move it away and restart"
        self._problems.report(fault.path.name, f"{fault}. {outcome}.{advice * self.is_newer}")

    def add_outcome(self, sentence: str) -> None:
        if self._fault:
            self.report(self._fault, f"{self._outcome}. {sentence}")

    def move_aside(self) -> None:
        """Renames the unusable file before a write. Raises OSError if it has to stay."""
        if not (fault := self._fault):
            return
        if self.is_newer:
            raise OSError(errno.EEXIST, str(fault))
        if os.path.lexists(fault.path):
            kept = _set_aside(fault.path)
            text = f"{fault}. {self._outcome}. It is kept as {kept.name}; {_TO_CLEAR}"
            self._problems.report(fault.path.name, text, partial(os.path.lexists, kept))
        self._fault = None


def quarantined_files(folder: Path) -> dict[Path, str]:
    """Returns the damaged files that the operator has yet to delete, each with its problem."""
    with suppress(OSError):
        return {
            path: f"{path.with_suffix('')} was damaged, and is kept as {path.name}; {_TO_CLEAR}"
            for path in sorted(folder.glob("*.damaged-?"))
        }
    return {}


def _set_aside(path: Path) -> Path:
    names = [path.with_name(f"{path.name}.damaged-{n + 1}") for n in range(MAX_KEPT)]
    kept = next((each for each in names if not os.path.lexists(each)), names[-1])
    with suppress(FileNotFoundError):  # SQLite would play it back into the next file
        Path(f"{path}-journal").replace(f"{kept}-journal")
    path.replace(kept)
    return kept
