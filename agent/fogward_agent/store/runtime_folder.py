"""A folder in memory for the control socket and the mode, while the state folder takes no writes.

It lasts until a reboot. This module is light, because every command imports it.
"""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

_RUN = Path("/run/fogward")  # the service's RuntimeDirectory
_SHARED = Path("/dev/shm")  # for other users, and for containers with a read-only root


def find_runtime_folder(state_dir: Path) -> Path | None:
    """Returns the runtime folder of a state folder, if there is a trustworthy one."""
    return next((each for each in _candidates(state_dir) if _is_private(each, state_dir)), None)


def make_runtime_folder(state_dir: Path) -> Path:
    """Returns the runtime folder, which it makes if needed. Raises OSError."""
    if found := find_runtime_folder(state_dir):
        return found
    for folder in _candidates(state_dir):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True)
            give_to_agent(folder, state_dir)
            return folder
    raise OSError(errno.EACCES, f"no folder can be made in {_RUN} or {_SHARED}")


def remove_runtime_folder(state_dir: Path) -> None:
    """Removes the runtime folder if it is empty."""
    if folder := find_runtime_folder(state_dir):
        with suppress(OSError):
            folder.rmdir()


def give_to_agent(path: Path, its_folder: Path) -> None:
    """Gives a file to its folder's owner, as root may run a command for another user's agent."""
    if os.geteuid() == 0:
        with suppress(OSError):
            owner = its_folder.stat()
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _candidates(state_dir: Path) -> tuple[Path, Path]:
    name = hashlib.sha256(os.fsencode(os.path.realpath(state_dir))).hexdigest()[:16]
    return _RUN / name, _SHARED / f"fogward-{name}"


def _is_private(folder: Path, state_dir: Path) -> bool:
    """Whether a folder is private and has a trusted owner. Anybody can make one in /dev/shm."""
    owners = {0, os.geteuid()}
    for each in (state_dir, _RUN):
        with suppress(OSError):
            owners.add(each.stat().st_uid)
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077 and found.st_uid in owners
