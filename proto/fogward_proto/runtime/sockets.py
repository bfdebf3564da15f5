"""Opens a TCP connection, with or without TLS, and keeps the event loop free meanwhile."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl


async def open_socket(
    host: str, port: int, tls: "ssl.SSLContext | None", timeout_seconds: float
) -> socket.socket:
    """Returns a socket that does not block, or raises OSError. Each step has its own timeout.

    It connects in a daemon thread: nothing interrupts a name lookup, and asyncio would wait for one
    of its own threads at the exit.
    """
    opened = Future[socket.socket]()
    opened.set_running_or_notify_cancel()

    def connect() -> None:
        try:
            with socket.create_connection((host, port), timeout_seconds) as plain:
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = tls.wrap_socket(plain, server_hostname=host) if tls else plain.dup()
            connection.setblocking(False)
            opened.set_result(connection)
        except Exception as error:  # noqa: BLE001 (raised again in the task that waits)
            opened.set_exception(error)

    threading.Thread(target=connect, name="connect", daemon=True).start()
    try:
        return await asyncio.wrap_future(opened)
    except asyncio.CancelledError:
        opened.add_done_callback(lambda _: None if opened.exception() else opened.result().close())
        raise
