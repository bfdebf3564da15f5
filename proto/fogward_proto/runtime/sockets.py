"""Listens, accepts and connects, and keeps the event loop free meanwhile."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, TypeVar

from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.waiting import readable

if TYPE_CHECKING:
    import ssl

BACKLOG = 1024
_ACCEPT_RETRY_SECONDS = 0.1
_NEXT_ADDRESS_SECONDS = 0.25  # as in RFC 8305

_Socket = TypeVar("_Socket", bound=socket.socket)


def listeners_at(listen: Endpoint) -> list[socket.socket]:
    """Listens at each of the host's addresses that is free, or raises InputError.

    Both 0.0.0.0 and :: stand for every address of both families.
    """
    listeners, found = [], []
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(*listen, type=socket.SOCK_STREAM)
    for family, *_, address in dict.fromkeys(found):
        if everywhere := ip_address(address[0]).is_unspecified:
            family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
            address = "", listen.port
        both = everywhere and family == socket.AF_INET6
        with suppress(OSError):
            listeners.append(
                socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=both)
            )
    if not listeners:
        raise InputError(f"cannot listen on {listen}: it is taken, or not this host's")
    return listeners


async def accepted(listener: socket.socket) -> tuple[socket.socket, str]:
    """Returns the next connection, which does not block, and its host if it has one."""
    listener.setblocking(False)
    while True:
        await readable(listener.fileno())
        try:
            connected, address = listener.accept()
        except OSError:  # it hung up, or no descriptor is free
            await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
            continue
        _tune(connected)
        if connected.family == socket.AF_UNIX:
            return connected, ""
        return connected, str(getattr(ip_address(address[0]), "ipv4_mapped", None) or address[0])


async def connect_to(address: str, port: int) -> socket.socket:
    """Returns a socket to an IP address, which does not block, or raises OSError."""
    plain = os.fsencode(address)  # text would be read as a name, in which IDNA can fail
    (family, *_, target), *_ = socket.getaddrinfo(plain, port, flags=socket.AI_NUMERICHOST)
    with ExitStack() as on_failure:
        _tune(connected := on_failure.enter_context(socket.socket(family)))
        await asyncio.get_running_loop().sock_connect(connected, target)
        on_failure.pop_all()
    return connected


async def first_connected(
    hosts: Sequence[str], attempt: Callable[[str], Coroutine[Any, Any, _Socket]]
) -> _Socket:
    """Returns the first socket that an attempt gives, or raises the last one's error.

    The next host is tried as soon as one has failed, or is slow.
    """
    untried, running = list(hosts), set[asyncio.Task[_Socket]]()
    try:
        while True:
            if untried:
                running.add(asyncio.create_task(attempt(untried.pop(0))))
            patience = _NEXT_ADDRESS_SECONDS if untried else None
            ended, _ = await asyncio.wait(running, timeout=patience, return_when="FIRST_COMPLETED")
            for task in ended:
                running.remove(task)
                if not (task.exception() and (running or untried)):
                    return task.result()
    finally:
        for task in running:
            task.cancel()
            task.add_done_callback(lambda t: t.cancelled() or t.exception() or t.result().close())


def _tune(connected: socket.socket) -> None:
    connected.setblocking(False)
    with suppress(OSError):  # it is not TCP, or is gone already
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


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
