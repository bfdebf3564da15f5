"""Background tasks that live as long as an `async with` block."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def background(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `loops` during the block. If one fails, the block is cancelled and fails with it."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        # Callers catch InputError and the like, which a group would hide from them.
        first = failures.exceptions[0]
        raise first from first.__cause__
