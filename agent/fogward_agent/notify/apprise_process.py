"""Runs Apprise in a child process, which lives only while there is something to send."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from fogward_agent.config.settings import ENV_PREFIX
from fogward_agent.notify.endpoints import NotifyEndpoint
from fogward_agent.notify.messages import Notification

MAX_CALL_SECONDS = 30.0
_PROGRAM = Path(__file__).with_name("apprise_child.py")


class DeliveryResult(NamedTuple):
    """What became of one request. The cause never quotes the URL."""

    cause: str | None = None  # of a failure
    valid: bool = True  # False if Apprise does not understand the URL
    sent: bool = False  # to at least one of the URL's recipients
    reached: bool = False  # by a probe


class AppriseProcess:
    """Passes requests to one child, which all endpoints share.

    Apprise takes about 50 MB, so the child ends as soon as nobody holds it. It serves each request
    in a thread, so an endpoint that hangs holds up no other. URLs reach it through a pipe.
    """

    def __init__(self) -> None:
        self._child: _Child | None = None
        self._holders = 0

    @asynccontextmanager
    async def held(self) -> AsyncIterator["_Child"]:
        """Starts the child if need be. Holding it ahead of a request hides the time that takes."""
        if self._child is None or self._child.task.done():
            self._child = _Child()
        self._holders += 1
        try:
            yield self._child
        finally:
            self._holders -= 1
            if not self._holders and self._child:
                task, self._child = self._child.task, None
                task.cancel()
                await asyncio.wait([task])

    async def send(self, endpoint: NotifyEndpoint, message: Notification) -> DeliveryResult:
        return await self._call(url=endpoint.url, message=message._asdict())

    async def check(self, endpoint: NotifyEndpoint, *, probe: bool = False) -> DeliveryResult:
        """Sends nothing. With `probe` it connects to the server, where it can tell which it is."""
        return await self._call(url=endpoint.url, message=None, probe=probe)

    async def _call(self, **request: object) -> DeliveryResult:
        async with self.held() as child:
            try:
                async with asyncio.timeout(MAX_CALL_SECONDS):
                    return await child.ask(request)
            except TimeoutError:
                return DeliveryResult(f"there was no answer within {MAX_CALL_SECONDS:.0f} s")


class _Child:
    """One run of the program. Cancelling `task` kills it."""

    def __init__(self) -> None:
        self._ids = count()
        self._answers: dict[int, asyncio.Future[DeliveryResult]] = {}
        self._process: Process | None = None
        self._unwritten = b""
        self.task = asyncio.create_task(self._run())

    def ask(self, request: dict[str, object]) -> asyncio.Future[DeliveryResult]:
        number = next(self._ids)
        self._answers[number] = answer = asyncio.get_running_loop().create_future()
        self._unwritten += json.dumps(request | {"id": number}).encode() + b"\n"
        self._write()
        return answer

    def _write(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(self._unwritten)
            self._unwritten = b""

    async def _run(self) -> None:
        cause = "Apprise's process ended early, as when memory is short or Apprise is missing"
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", _PROGRAM),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                env={k: v for k, v in os.environ.items() if not k.upper().startswith(ENV_PREFIX)},
            )
            self._write()
            while process.stdout and (line := await process.stdout.readline()):
                fields = json.loads(line)
                if not (answer := self._answers.pop(fields.pop("id"))).done():
                    answer.set_result(DeliveryResult(**fields))
        except OSError as error:
            cause = f"Apprise's process cannot start: {error.strerror}"
        finally:
            if self._process:
                with suppress(ProcessLookupError):
                    self._process.kill()
                await self._process.wait()
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_result(DeliveryResult(cause))
