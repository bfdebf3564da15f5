"""What both ends of a member's stream to its aggregator agree on."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fogward_proto.pki.identity import Role

PROTOCOL = 1
MEMBER_ROLES = (Role.NODE, Role.AGGREGATOR)
HEARTBEAT_SECONDS = 10.0
SILENCE_TIMEOUT = 35.0  # after which the other end counts as gone


async def until_one_ends(*loops: Coroutine[Any, Any, None]) -> None:
    """Runs the loops until one ends, stops the others, and raises what that one raised.

    It is not a TaskGroup, which on Python 3.11.2 can leave its owner cancelled and so end a retry
    loop.
    """
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in ended and not task.cancelled():
            task.result()
