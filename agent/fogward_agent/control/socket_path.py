"""Finds the Unix socket of the control service."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fogward_agent.store.runtime_folder import find_runtime_folder

SOCKET_FILE = "control.sock"
USER_HEADER = "fogward-user"  # in which a caller on the socket names itself
VIA_HEADER = "fogward-via"  # in which a program, such as the console, says whom it acts for
_MAX_PATH_BYTES = 100  # a socket's address holds a little more


@contextmanager
def socket_path(state_dir: Path) -> Iterator[Path]:
    """Yields a path to the socket that is short enough to use, until the block ends."""
    path = state_dir.absolute() / SOCKET_FILE
    if len(bytes(path)) <= _MAX_PATH_BYTES:
        yield path
        return
    folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{folder}", SOCKET_FILE)
    finally:
        os.close(folder)


def connect_socket(path: Path) -> socket.socket:
    """Returns a socket that does not block, or raises OSError unless something listens.

    The error is a BlockingIOError if the listener has no room for the moment.
    """
    with socket.socket(socket.AF_UNIX) as connected:
        connected.setblocking(False)
        connected.connect(bytes(path))
        return connected.dup()


def fallback_socket(state_dir: Path) -> Path | None:
    """Returns the socket in the runtime folder, if an agent listens there."""
    with suppress(OSError):
        if folder := find_runtime_folder(state_dir):
            connect_socket(folder / SOCKET_FILE).close()
            return folder / SOCKET_FILE
    return None
