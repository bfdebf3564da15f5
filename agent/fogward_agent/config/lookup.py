"""Reads the few settings that a command needs to find an agent.

They are read one at a time. Loading all the settings takes longer than a command does, and a
mistake in another one must not keep an operator from a running agent.
"""

import os
from pathlib import Path

from fogward_core.errors import InputError

# The console's own, which an agent that shares its environment passes over.
CONSOLE_VARIABLES = "FOGWARD_CONSOLE_PASSWORD", "FOGWARD_CONSOLE_PASSWORD_FILE"


def look_up(setting: str, flag: object, config: Path | None) -> str | None:
    """Returns a setting from its flag, variable or file, in that order. A list has commas."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    given = flag or variables.get(f"fogward_{setting}")
    found = given or (config and read_toml(config).get(setting))
    if isinstance(found, list):
        return ",".join(map(str, found))
    return str(found) if found else None


def find_state_dir(flag: Path | None, config: Path | None) -> Path:
    return Path(look_up("state_dir", flag, config) or default_state_dir())


def default_state_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/fogward")
    return user_state_home() / "fogward"


def user_state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()


def read_toml(file: Path) -> dict[str, object]:
    import tomllib  # only for a settings file, to save memory

    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not TOML: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:  # it gives the place, and never quotes a value
        raise InputError(f"{file} is not TOML: {error}") from None
