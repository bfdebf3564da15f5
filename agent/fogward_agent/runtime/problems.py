"""Lists the parts of a running agent that do not work, and keeps retrying them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NamedTuple

from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import wait_for_event

log = logging.getLogger(__name__)

MAX_TEXT = 600
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 15.0
RECOVERY_SECONDS = 60.0  # that a part must run after a crash, so that a crash loop stays listed


class Problem(NamedTuple):
    """A part of the agent that does not work, and what to tell the operator about it."""

    part: str
    text: str


class Problems:
    """The list behind `fogward status`, `fogward doctor` and the gauge `fogward_problems`.

    Each part has one problem at most, and only changes are logged, so a loop may `report` at every
    turn. A `part` comes from a bounded set, such as a setting's or a file's name. The text says
    what is wrong, what that costs and what to do. Any thread may call.

    >>> problems = Problems()
    >>> problems.report("table", "the table is full")
    >>> problems.listed()
    [Problem(part='table', text='the table is full')]
    >>> problems.clear("table")
    """

    def __init__(self) -> None:
        # Each hears a part and its new text, or None once it is over, in the reporting thread.
        self.listeners: list[Callable[[str, str | None], None]] = []
        self._open: dict[str, tuple[str, Callable[[], bool] | None]] = {}

    def report(self, part: str, text: str | None, lasts: Callable[[], bool] | None = None) -> None:
        """Sets a part's problem. A `text` of None clears it, and so does `lasts` once False."""
        if text is None:
            return self.clear(part)
        # The text may quote a file.
        text = "".join(c if c.isprintable() else " " for c in text[:MAX_TEXT])
        if text != self._open.get(part, ("",))[0]:
            log.error("problem: %s", text)
            self._tell(part, text)
        self._open[part] = text, lasts

    def clear(self, part: str) -> None:
        if self._open.pop(part, None):
            log.info("the problem with %s is over", part)
            self._tell(part, None)

    def _tell(self, part: str, text: str | None) -> None:
        for listener in self.listeners:
            listener(part, text)

    def listed(self) -> list[Problem]:
        for part, (_, lasts) in self._open.copy().items():
            if lasts and not lasts():
                self.clear(part)
        return [Problem(part, text) for part, (text, _) in self._open.copy().items()]

    @asynccontextmanager
    async def retrying(
        self, part: str, start: Callable[[], AbstractAsyncContextManager[object]]
    ) -> AsyncIterator[None]:
        """Runs a part that the agent can guard without. The block begins after the first try.

        If it cannot start or crashes, that is its problem, and it is started again.
        """
        tried, stopping = asyncio.Event(), asyncio.Event()

        async def run() -> None:
            pause, crashed = MIN_RETRY_SECONDS, False
            while not stopping.is_set():
                try:
                    async with start():
                        tried.set()
                        if crashed:
                            await wait_for_event(stopping, RECOVERY_SECONDS)
                        self.clear(part)
                        pause, crashed = MIN_RETRY_SECONDS, False
                        await stopping.wait()
                except InputError as error:
                    self.report(part, f"{error}. The agent keeps trying")
                except Exception as error:
                    if not crashed:
                        log.exception("%s crashed", part)
                    crashed = True
                    self.report(part, f"{part} crashed and is being restarted: {error!r}")
                tried.set()
                await wait_for_event(stopping, pause)
                pause = min(2 * pause, MAX_RETRY_SECONDS)

        # Stopped by an event: a part that fails just as it is cancelled swallows the cancellation.
        task = asyncio.create_task(run())
        try:
            await tried.wait()
            yield
        finally:
            stopping.set()
            await task

    def looping(
        self, part: str, loop: Callable[[], Coroutine[Any, Any, None]]
    ) -> AbstractAsyncContextManager[None]:
        """Does what `retrying` does, for a part that is one endless coroutine."""
        return self.retrying(part, lambda: background(loop()))
