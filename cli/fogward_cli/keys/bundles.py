"""Writes bundles. A bundle is a node's folder from `fogward init`: its keys and its settings."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from fogward_agent.config.loading import load_settings, secret_settings
from fogward_agent.config.lookup import read_toml
from fogward_core.errors import InputError
from fogward_proto.runtime.files import write_atomically
from fogward_proto.runtime.names import check_name

SETTINGS_FILE = "fogward.toml"
INSTALLED_KEYS = "/etc/fogward/keys"
_FIXED = ("name", "keys", "state_dir")


def check(folder: Path, names: Sequence[str], settings: Mapping[str, str]) -> None:
    """Refuses, before any key is made, settings that would be wrong or would not be written."""
    if not settings:
        return
    if not names:
        raise InputError("--set needs --node or --nodes, to say whose settings these are")
    if fixed := [key for key in _FIXED if key in settings]:
        raise InputError(f"a bundle cannot set {fixed[0]}: its installation decides that")
    if secret := next(filter(settings.__contains__, secret_settings()), None):
        raise InputError(
            f"every user of a gateway can read its settings, so a bundle cannot set {secret}. "
            f"Set {secret}_file, and put that file on the gateway"
        )
    load_settings(None, {"keys": INSTALLED_KEYS, **settings})
    for name in names:
        file = folder / check_name(name) / SETTINGS_FILE
        if file.exists() and not settings.items() <= read_toml(file).items():
            raise InputError(f"{file} has other settings: edit it, or remove it and run this again")


def add_settings(folder: Path, names: Sequence[str], settings: Mapping[str, str]) -> None:
    """Writes a settings file into each node's folder that has none."""
    lines = ["# The agent's settings. docs/reference/settings.md lists them all."]
    for key, value in {"keys": INSTALLED_KEYS, **settings}.items():
        lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
    for name in names:
        if not (file := folder / name / SETTINGS_FILE).exists():
            try:
                write_atomically(file, "\n".join([*lines, ""]).encode(), 0o644)
            except OSError as error:
                raise InputError(f"cannot write {file}: {error.strerror}") from None
