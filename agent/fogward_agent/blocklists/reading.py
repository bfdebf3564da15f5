"""Reads a list in a child process."""

import asyncio
import io
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from fogward_agent.blocklists import child
from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.blocklists.locations import ListLocation
from fogward_agent.config.settings import ENV_PREFIX
from fogward_core.base.tensors import decode_tensors
from fogward_core.errors import InputError


async def read_in_child(
    location: ListLocation, known: Blocklist | None, seconds: int
) -> Blocklist | None:
    """Returns None if the server still has the `known` version. Raises InputError."""
    request = {
        "place": location.place,  # through a pipe, as anybody can read a command line
        "is_url": location.is_url,
        "conditions": known.conditions if known else {},
        "known_entries": len(known or ()),
        "seconds": seconds,
    }
    try:
        # A file in memory is read in one piece, where a pipe's many pieces would stay resident.
        with io.FileIO(os.memfd_create("blocklist")) as output:
            status = await _run(json.dumps(request).encode(), output.fileno())
            output.seek(0)
            content = await asyncio.to_thread(output.readall)
    except OSError as error:
        raise InputError(f"the process that reads it cannot start: {error.strerror}") from None
    if status == child.UNUSABLE:
        raise InputError(content.decode(errors="replace"))
    if status == -signal.SIGALRM:
        raise InputError(f"it did not arrive within {seconds} s")
    if status:
        raise InputError("the process that reads it ended early, as when memory is short")
    return Blocklist.of_tensors(decode_tensors(content)) if content else None


async def _run(request: bytes, output: int) -> int:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", child.__name__),
        stdin=PIPE,
        stdout=output,
        stderr=DEVNULL,
        env={k: v for k, v in os.environ.items() if not k.upper().startswith(ENV_PREFIX)},
    )
    try:
        await process.communicate(request)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        status = await process.wait()
    return status
