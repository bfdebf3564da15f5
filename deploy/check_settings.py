"""Whether this Fogward accepts a gateway's settings: `check_settings.py FILE [KEYS]`."""

import sys
from pathlib import Path

from fogward_agent.config.loading import load_identity, load_settings, node_name
from fogward_core.errors import InputError


def main(file: str, keys: str | None = None) -> None:
    try:
        settings = load_settings(Path(file), {"keys": keys} if keys else {})
        node_name(settings, load_identity(settings))
    except InputError as error:
        sys.exit(f"fogward: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
