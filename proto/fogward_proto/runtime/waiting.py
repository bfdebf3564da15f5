"""Small waits for the event loop."""

import asyncio
from contextlib import suppress


async def readable(descriptor: int) -> None:
    """Waits until a socket or a pipe has something to read, and does not read it."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Waits until the event is set, or the seconds have passed. None sets no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
