"""Listens for the request to stop. It imports little, so it can start before the slow imports."""

import os
import signal
import threading
from contextlib import suppress

from fogward_proto.runtime.waiting import readable

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopRequest:
    """A request to stop, by SIGTERM, SIGINT or optionally the end of standard input.

    One that comes before `wait` is called is remembered.
    """

    def __init__(self, *, with_stdin: bool = False) -> None:
        self._read_end, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)
        signal.set_wakeup_fd(self._write_end, warn_on_full_buffer=False)
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)
        if with_stdin:
            threading.Thread(target=self._watch_stdin, daemon=True).start()

    async def wait(self) -> None:
        await readable(self._read_end)
        # Python drops its handlers as it exits, when a repeated signal would spoil the exit code.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _watch_stdin(self) -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        os.write(self._write_end, b"\0")
