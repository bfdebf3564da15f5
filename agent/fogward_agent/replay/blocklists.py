"""Gives a replay the lists of `--blocklist`."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from fogward_agent.blocklists.locations import list_locations
from fogward_agent.blocklists.parsing import read_file
from fogward_agent.blocklists.state import ListState
from fogward_core.base.text import counted
from fogward_core.errors import InputError
from fogward_core.listed.destinations import ListedDestinations


def load_blocklists(
    files: Iterable[Path], listed: ListedDestinations, warn: Callable[[str], None]
) -> list[ListState]:
    """Raises InputError if one of them is no list."""
    lists = []
    for location in list_locations(map(str, files)):
        if location.place.startswith(("http:/", "https:/")):
            raise InputError("--blocklist takes a file, so download the list first")
        try:
            found = read_file(Path(location.place))
        except InputError as error:
            raise InputError(f"the blocklist {location.title} cannot be used: {error}") from None
        if found.unreadable:
            warn(f"skipped {counted(found.unreadable, 'line')} of the blocklist {location.title}")
        lists.append(state := ListState(location, confirmed=time.monotonic()))
        state.put(found, listed)
    return lists
