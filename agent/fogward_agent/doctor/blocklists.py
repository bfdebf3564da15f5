"""Checks one list of the setting `blocklists`, and changes no file."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.blocklists.cache import cache_path
from fogward_agent.blocklists.locations import ListLocation
from fogward_agent.blocklists.reading import read_in_child
from fogward_agent.blocklists.updater import REFRESH_SECONDS
from fogward_agent.doctor.checks import CheckResult
from fogward_agent.store.damage import regular_file_exists
from fogward_agent.store.tensor_file import read_tensor_file
from fogward_core.base.text import counted
from fogward_core.errors import InputError

MAX_CHECK_SECONDS = 30


def blocklist(location: ListLocation, folder: Path) -> CheckResult:
    """A server that the agent has asked within the hour is not asked again."""
    found, is_fresh, path = None, False, cache_path(folder, location.name)
    with suppress(InputError, OSError):  # the check of the state folder tells of that
        if location.is_url and regular_file_exists(path):
            found = Blocklist.of_tensors(read_tensor_file(path)[0])
            is_fresh = 0 <= time.time() - path.stat().st_mtime < REFRESH_SECONDS
    try:
        if not is_fresh:
            found = asyncio.run(read_in_child(location, found, MAX_CHECK_SECONDS)) or found
    except InputError as error:
        return CheckResult("failed", f"{location.title} cannot be used: {error}")
    if not found:
        return CheckResult("warning", f"{location.title} lists nothing")
    networks, domains = len(found.entries.ranges), len(found.entries.names)
    detail = f"{location.title} has {counted(networks, 'network')} and {counted(domains, 'domain')}"
    if found.unreadable:
        return CheckResult("warning", f"{detail}; {counted(found.unreadable, 'line')} skipped")
    if location.place.lower().startswith("http://"):
        return CheckResult(
            "warning", f"{detail}, but without https anybody on the way can alter it"
        )
    return CheckResult("ok", detail)
