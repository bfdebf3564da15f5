"""Virtual time. A process is a generator that yields the seconds for which it waits."""

import heapq
from collections.abc import Generator
from itertools import count

Process = Generator[float, None, None]


class VirtualEventLoop:
    """Runs processes in the order of their wake-up times, with no real waiting."""

    def __init__(self) -> None:
        self.now = 0.0
        self._waiting: list[tuple[float, int, Process]] = []
        self._order = count()

    def start(self, process: Process, after: float = 0.0) -> None:
        heapq.heappush(self._waiting, (self.now + after, next(self._order), process))

    def run_until(self, end: float) -> None:
        while self._waiting and self._waiting[0][0] <= end:
            self.now, _, process = heapq.heappop(self._waiting)
            if (pause := next(process, None)) is not None:
                self.start(process, pause)
        self.now = end
