"""Creates and locks the state folder, which is private and serves one agent at a time."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fogward_core.errors import InputError


class StateFolder:
    """The lock on a state folder. The folder may be read-only, or impossible to make for now."""

    def __init__(self, path: Path, user: str = "agent") -> None:
        self.path = path
        self._user = user
        self._locks: list[int] = []
        self._claimed = self._was_missing = False

    def claim(self) -> None:
        """Creates and locks the folder.

        Raises InputError if another process has it, and OSError if it cannot be written yet.
        """
        if self._claimed:
            return
        folder, lock = self.path, self.path / "lock"
        if self._was_missing and lock.exists():  # as when its disk was mounted late
            reason = "it now holds state that was not there at the start, so restart the agent"
            raise OSError(errno.EEXIST, reason)
        self._was_missing = True
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that already holds files may be one that others need, such as /tmp.
        is_new = folder.stat().st_uid == os.geteuid() and not any(folder.iterdir())
        self._was_missing = False
        with suppress(OSError):
            if is_new:
                folder.chmod(0o700)
        try:
            self._lock(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
        except OSError:
            if not self._locks:  # a read-only disk can still lock what it has
                self._lock(lock if lock.is_file() and os.access(lock, os.R_OK) else folder, 0)
            if not os.access(folder, os.W_OK):
                raise
        self._claimed = True

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, path: Path, flags: int) -> None:
        descriptor = os.open(path, flags | os.O_NONBLOCK, 0o600)
        if any(os.path.sameopenfile(descriptor, each) for each in self._locks):
            return os.close(descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise InputError(f"another {self._user} is using state_dir {self.path}") from None
            raise
        self._locks.append(descriptor)


@contextmanager
def claim(folder: Path, user: str) -> Iterator[None]:
    """Holds the folder or raises InputError, for a process that is of no use without it."""
    with closing(StateFolder(folder, user)) as state:
        try:
            state.claim()
        except OSError as error:
            raise InputError(f"cannot use state_dir {folder}: {error.strerror}") from None
        yield


def why_unwritable(folder: Path) -> str | None:
    """Returns why a folder, or the nearest existing one above it, takes no writes, or None."""
    try:
        nearest = nearest_existing(folder)
        if not nearest.is_dir():
            return f"{nearest} is not a folder"
        if os.statvfs(nearest).f_flag & os.ST_RDONLY:
            return f"the disk of {folder} is read-only"
        if not os.access(nearest, os.W_OK | os.X_OK):
            return f"this user may not write in {nearest}"
        usage = shutil.disk_usage(nearest)
    except OSError as error:
        return f"cannot use {folder}: {error.strerror}"
    return f"the disk of {folder} is full" if usage.total and not usage.free else None


def nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.absolute().parents) if each.exists())
