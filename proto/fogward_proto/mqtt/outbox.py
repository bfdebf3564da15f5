"""Messages that wait for the broker's acknowledgement, in order and within a bound."""

import asyncio
from collections import deque
from dataclasses import dataclass

_OVERHEAD_BYTES = 200  # what holding a message costs, so that tiny ones are bounded too


@dataclass(frozen=True, slots=True, eq=False)
class OutgoingMessage:
    """A message to publish. Two with the same content are still different messages."""

    topic: str
    payload: bytes
    retain: bool = False

    @property
    def size(self) -> int:
        return len(self.payload) + _OVERHEAD_BYTES


class Outbox:
    """A queue that holds each message until it is acknowledged, and counts those it refuses."""

    def __init__(self, max_bytes: int) -> None:
        self.lost = 0
        self.empty = asyncio.Event()
        self.empty.set()
        self._free_bytes = max_bytes
        self._waiting: deque[OutgoingMessage] = deque()
        self._in_flight: dict[OutgoingMessage, None] = {}
        self._available = asyncio.Semaphore(0)

    def __len__(self) -> int:
        return len(self._waiting) + len(self._in_flight)

    def put(self, message: OutgoingMessage) -> bool:
        if message.size > self._free_bytes:
            self.lost += 1
            return False
        self._free_bytes -= message.size
        self._waiting.append(message)
        self._available.release()
        self.empty.clear()
        return True

    async def take(self) -> OutgoingMessage:
        """Waits for the next message, which then counts as in flight."""
        await self._available.acquire()
        message = self._waiting.popleft()
        self._in_flight[message] = None
        return message

    def acknowledge(self, message: OutgoingMessage) -> None:
        del self._in_flight[message]
        self._free_bytes += message.size
        if not self:
            self.empty.set()

    def rewind(self) -> None:
        """Queues the messages in flight again, at the front. No task may be waiting in `take`."""
        self._waiting.extendleft(reversed(self._in_flight))
        self._in_flight.clear()
        self._available = asyncio.Semaphore(len(self._waiting))
