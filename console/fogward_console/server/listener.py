"""The listening socket, which bounds how many connections there are and how long each lasts."""

import asyncio
import errno
import socket
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, Self

from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint

MAX_CONNECTIONS = 48  # a browser opens six
MAX_CONNECTION_SECONDS = 60.0
BACKLOG = 16  # also how many the event loop accepts before it closes any


class _Client(NamedTuple):
    host: str
    since: float


class Listener(socket.socket):
    """A listening socket that ends connections when they are too many or too old.

    uvicorn waits for ever for a request, and counts a connection only after its TLS handshake.
    A new client is never refused here. The host with the most connections loses its oldest, so
    slow and idle clients only displace each other.
    """

    def __init__(self, family: socket.AddressFamily) -> None:
        # With the protocol named, asyncio turns off Nagle's delay on each connection.
        super().__init__(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._clients: dict[socket.socket, _Client] = {}  # the oldest first

    @classmethod
    def open(cls, listen: Endpoint, or_any_port: bool = False) -> Self:
        listener = cls(socket.AF_INET6 if ":" in listen.host else socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if listener.family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            listener.bind(listen)
            listener.listen(BACKLOG)
        except OSError as error:
            listener.close()
            is_busy = error.errno == errno.EADDRINUSE
            if is_busy and or_any_port:
                return cls.open(listen._replace(port=0))
            why = "another program, perhaps a console, has that port" if is_busy else error.strerror
            raise InputError(
                f"cannot listen on {listen}: {why}. Choose another address with --listen"
            ) from None
        return listener

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._clients = {each: who for each, who in self._clients.items() if each.fileno() >= 0}
        if len(self._clients) >= MAX_CONNECTIONS:
            held = Counter(client.host for client in self._clients.values())
            self._end(max(self._clients, key=lambda each: held[self._clients[each].host]))
        self._clients[connection] = _Client(address[0], time.monotonic())
        return connection, address

    async def end_old_connections(self) -> None:
        while True:
            await asyncio.sleep(MAX_CONNECTION_SECONDS / 12)
            self.end_older_than(MAX_CONNECTION_SECONDS)

    def end_older_than(self, seconds: float) -> None:
        for connection, client in list(self._clients.items()):
            if time.monotonic() - client.since >= seconds:
                self._end(connection)

    def _end(self, connection: socket.socket) -> None:
        del self._clients[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)  # the event loop notices, and closes it
