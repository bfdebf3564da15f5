"""Reads a secret from a file, such as a Docker secret or a systemd credential.

No error quotes the file's content. `setting` is the setting or option that named the file.
"""

import codecs
import os
from pathlib import Path

from fogward_core.errors import InputError

MAX_BYTES = 65_535  # the longest password that MQTT can carry


def read_secret(file: Path, setting: str) -> str:
    """Returns the file's one line, without its line ending. Spaces are part of a password."""
    lines = _filled_lines(file, setting)
    if len(lines) > 1:
        raise InputError(f"{setting}: {file} has {len(lines)} lines; it must hold the secret alone")
    return lines[0]


def read_secret_list(file: Path, setting: str) -> tuple[str, ...]:
    """Returns one secret for each line. Empty lines, and those that start with #, are skipped."""
    lines = (line.strip() for line in _filled_lines(file, setting))
    if not (secrets := tuple(line for line in lines if not line.startswith("#"))):
        raise InputError(f"{setting}: {file} has nothing but comments")
    return secrets


def _filled_lines(file: Path, setting: str) -> list[str]:
    try:
        # Opening a named pipe that nobody writes to must not wait. `<(command)` has a writer.
        with open(file, "rb", opener=lambda path, how: os.open(path, how | os.O_NONBLOCK)) as pipe:
            os.set_blocking(pipe.fileno(), True)
            content = pipe.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        # What is neither a full path nor a file may be the secret itself, in the wrong setting.
        shown = file if file.is_absolute() or os.path.lexists(file) else "the file that it names"
        cause = error.strerror if isinstance(error, OSError) else "that is not a path"
        raise InputError(f"{setting}: cannot read {shown}: {cause}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{setting}: {file} is over the limit of {MAX_BYTES:,} bytes")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # from PowerShell
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\N{REPLACEMENT CHARACTER}" in text or "\0" in text:
        raise InputError(f"{setting}: {file} is not text; save it as UTF-8")
    if not (lines := [line for line in text.replace("\r", "\n").split("\n") if line.strip()]):
        raise InputError(f"{setting}: {file} is empty")
    return lines
