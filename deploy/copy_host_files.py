"""Keeps a copy of the host's resolver, lease and NTP files for an agent in a container.

It runs in a container of its own, which alone mounts the host's root. The agent reads packets
from anyone, so it must not see the host's secrets or Docker's socket. Nor can just these files
be mounted, as a container runtime makes a folder in the place of each one that is missing.

Usage: copy_host_files.py HOST_ROOT COPY
"""

import os
import signal
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

from fogward_agent.site.servers import ALL_FILES, MAX_FILE_BYTES

INTERVAL_SECONDS = 5
MAX_LINKS = 40


def copy_once(host: Path, copy: Path) -> None:
    """Writes only what has changed, and removes what the host no longer has."""
    wanted = {
        copy / path: content
        for pattern in ALL_FILES
        for path in _matching(host, Path(pattern))
        if (content := _content(host, path)) is not None
    }
    for path in {each for each in copy.rglob("*") if each.is_file()} - wanted.keys():
        path.unlink()
    for path, content in wanted.items():
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            (partial := copy / ".partial").write_bytes(content)
            partial.replace(path)


def _matching(host: Path, pattern: Path) -> list[Path]:
    found = [Path()]
    for part in pattern.parts:
        if "*" in part:
            listed = (each / name for each in found for name in _names(host, each))
            found = [path for path in listed if fnmatchcase(path.name, part)]
        else:
            found = [each / part for each in found]
    return found


def _names(host: Path, folder: Path) -> list[str]:
    try:
        return [each.name for each in _resolved(host, folder).iterdir()]
    except OSError:
        return []


def _content(host: Path, path: Path) -> bytes | None:
    try:
        if not (source := _resolved(host, path)).is_file():
            return None
        with source.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError:
        return None


def _resolved(host: Path, path: Path) -> Path:
    """Follows links as the host would: /etc/resolv.conf is often an absolute one into /run."""
    done, left, links = Path("/"), list(path.parts), 0
    while left:
        step = Path(os.path.normpath(done / left.pop(0)))
        if not (found := host / step.relative_to("/")).is_symlink():
            done = step
        elif (links := links + 1) > MAX_LINKS:
            raise OSError(f"{path} is a loop of links")
        else:
            left[:0] = found.readlink().parts
    return host / done.relative_to("/")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # process 1 would ignore it
    while True:
        copy_once(*map(Path, sys.argv[1:]))
        time.sleep(INTERVAL_SECONDS)
