"""Small waits for the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


async def readable(descriptor: int) -> None:
    """Waits until a socket or a pipe has something to read, and does not read it."""
    loop = asyncio.get_running_loop()
    await _ready(descriptor, loop.add_reader, loop.remove_reader)


async def writable(descriptor: int) -> None:
    """Waits until a socket or a pipe has room."""
    loop = asyncio.get_running_loop()
    await _ready(descriptor, loop.add_writer, loop.remove_writer)


async def _ready(descriptor: int, add: Callable[..., None], remove: Callable[[int], bool]) -> None:
    ready = asyncio.Event()
    add(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        remove(descriptor)


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Waits until the event is set, or the seconds have passed. None sets no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
