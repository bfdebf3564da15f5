"""Serves /healthz, /readyz and /metrics over HTTP."""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http.client import HTTPException, parse_headers
from io import BytesIO
from typing import NamedTuple

from prometheus_client import CollectorRegistry, make_wsgi_app

from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.sockets import BACKLOG, accepted
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
MAX_CONNECTION_SECONDS = 10.0
MAX_REQUEST_BYTES = 16_384


class _Response(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    body: bytes


@asynccontextmanager
async def serve_http(
    listen: Endpoint, metrics: CollectorRegistry, why_not_ready: Callable[[], str | None]
) -> AsyncIterator[None]:
    """Serves the endpoints from the event loop, so any answer shows that the loop is running."""
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    with socket.socket(family) as listener, ThreadPoolExecutor(1, "metrics") as thread:
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(listen)
            listener.listen(BACKLOG)
        except OSError as error:
            raise InputError(f"http_listen: cannot listen on {listen}: {error.strerror}") from None
        log.info("serving http://%s/metrics", listen._replace(port=listener.getsockname()[1]))
        async with background(_Server(metrics, why_not_ready, thread).accept(listener)):
            yield


class _Server:
    """Answers one request on each connection.

    A new client is never refused. When there are too many, the host with the most connections
    loses its oldest that has yet to ask, so slow and idle clients only displace each other.
    """

    def __init__(
        self,
        metrics: CollectorRegistry,
        why_not_ready: Callable[[], str | None],
        thread: ThreadPoolExecutor,
    ) -> None:
        self._metrics_app = make_wsgi_app(metrics)
        self._why_not_ready = why_not_ready
        self._thread = thread
        self._clients: dict[asyncio.Task[None], str] = {}  # each with its host, the oldest first
        self._asked: set[asyncio.Task[None] | None] = set()

    async def accept(self, listener: socket.socket) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                connection, host = await accepted(listener)
                if len(self._clients) >= MAX_CONNECTIONS:
                    self._drop_one()
                self._clients[group.create_task(self._serve(connection))] = host

    def _drop_one(self) -> None:
        held = Counter(self._clients.values())
        task = max(self._clients, key=lambda t: (held[self._clients[t]], t not in self._asked))
        del self._clients[task]
        task.cancel()

    async def _serve(self, connection: socket.socket) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        try:
            with connection, suppress(OSError, ValueError, HTTPException):
                async with asyncio.timeout(MAX_CONNECTION_SECONDS):
                    request = await _read_request(connection)
                    self._asked.add(task)
                    await loop.sock_sendall(connection, _encoded(await self._answer(request)))
        finally:
            self._clients.pop(task, None)
            self._asked.discard(task)

    async def _answer(self, request: BytesIO) -> _Response:
        method, target, *_ = request.readline().decode("latin-1").split()
        path, _, query = target.partition("?")
        if method != "GET":
            return _text("501 Not Implemented", "only GET is served")
        if path == "/metrics":
            headers = parse_headers(request)
            environ = {"REQUEST_METHOD": method, "PATH_INFO": path, "QUERY_STRING": query}
            environ["HTTP_ACCEPT"] = headers.get("Accept", "")
            environ["HTTP_ACCEPT_ENCODING"] = headers.get("Accept-Encoding", "")
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._thread, self._collect, environ)
        if path == "/readyz" and (problem := self._why_not_ready()):
            return _text("503 Service Unavailable", problem)
        if path in ("/healthz", "/readyz"):
            return _text("200 OK", "ok")
        return _text("404 Not Found", "try /healthz, /readyz or /metrics")

    def _collect(self, environ: dict[str, str]) -> _Response:
        head: list[tuple[str, list[tuple[str, str]]]] = []
        try:
            body = b"".join(self._metrics_app(environ, lambda *given: head.append(given)))
        except Exception:  # a gauge's function must not end the other connections
            log.exception("cannot collect the metrics")
            return _text("500 Internal Server Error", "cannot collect the metrics; see the log")
        return _Response(*head[0], body)


async def _read_request(connection: socket.socket) -> BytesIO:
    loop, request = asyncio.get_running_loop(), b""
    while b"\n\r\n" not in request and b"\n\n" not in request:
        if not (more := await loop.sock_recv(connection, MAX_REQUEST_BYTES - len(request))):
            raise ConnectionError("the request is cut off, or too long")
        request += more
    return BytesIO(request)


def _text(status: str, text: str) -> _Response:
    return _Response(status, [("Content-Type", "text/plain; charset=utf-8")], f"{text}\n".encode())


def _encoded(response: _Response) -> bytes:
    status, headers, body = response
    lines = [f"{name}: {value}" for name, value in (*headers, ("Content-Length", len(body)))]
    return "\r\n".join([f"HTTP/1.0 {status}", *lines, "", ""]).encode() + body
