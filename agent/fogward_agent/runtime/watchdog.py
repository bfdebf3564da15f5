"""Tells systemd that the agent is ready, alive or stopping, as sd_notify(3) describes."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.tasks import background

_PINGS_PER_TIMEOUT = 4


@asynccontextmanager
async def report_to_systemd() -> AsyncIterator[None]:
    """Reports to systemd while the block runs. Outside a unit it does nothing.

    The event loop sends the watchdog's pings, so systemd restarts an agent whose loop is stuck.
    """
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        yield
        return
    if address.startswith("@"):
        address = f"\0{address[1:]}"
    warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)

    def notify(state: bytes) -> None:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(state, socket.MSG_DONTWAIT, address)
        except OSError as error:
            warnings.warn("cannot report to systemd", str(error))

    async def ping() -> None:
        timeout = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        while timeout:
            notify(b"WATCHDOG=1")
            await asyncio.sleep(timeout / _PINGS_PER_TIMEOUT)

    notify(b"READY=1")
    async with background(ping()):
        yield
    notify(b"STOPPING=1")
