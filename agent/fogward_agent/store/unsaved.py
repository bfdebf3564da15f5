"""The error of an order that has taken effect, and is not on the disk."""

from pathlib import Path

from fogward_core.errors import InputError


def unsaved_order(folder: Path) -> InputError:
    return InputError(
        f"done, but only until a restart: cannot save to {folder}. `fogward status` says why"
    )
