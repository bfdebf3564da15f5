"""Exits with the reason if the pinned dependencies have no wheels for this Python.

`make` and install.sh run it before there is a virtual environment, so it keeps to the syntax of
old versions.
"""

import platform
import sys
import sysconfig

MIN_PYTHON, MAX_PYTHON = (3, 11), (3, 14)
PLATFORMS = ("Linux x86_64", "Linux aarch64", "Darwin arm64")


def main() -> None:
    # A 32-bit Raspberry Pi OS may have a 64-bit kernel, so the machine's name does not tell.
    bits = "" if sys.maxsize > 2**32 else "32-bit "
    system = f"{bits}{platform.system()} {platform.machine()}"
    if system not in PLATFORMS:
        sys.exit(
            "Fogward needs 64-bit Linux on x86-64 or ARM, or a Mac with Apple silicon. Its "
            f"dependencies have no wheels for this Python, which is for {system}."
        )
    kind = platform.python_implementation()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        kind = f"free-threaded {kind}"
    if kind != "CPython" or not MIN_PYTHON <= sys.version_info[:2] <= MAX_PYTHON:
        oldest, newest = (".".join(map(str, each)) for each in (MIN_PYTHON, MAX_PYTHON))
        sys.exit(
            f"Fogward needs Python {oldest} to {newest}. Its dependencies have no wheels for "
            f"this one, which is {kind} {platform.python_version()}."
        )


if __name__ == "__main__":
    main()
