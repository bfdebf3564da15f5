"""The members that are connected, and what waits to be sent to each."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from cryptography import x509

from fogward_proto.fedavg.stream import HEARTBEAT_SECONDS
from fogward_proto.pki.identity import Holder
from fogward_proto.v1 import aggregation_pb2 as wire


class Seat:
    """Only the latest message of each kind waits, so a frozen member holds up nobody else."""

    def __init__(self, certificate: x509.Certificate) -> None:
        self.certificate = certificate
        self.name, self.role = Holder.of(certificate)
        self.eviction: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting: dict[str | None, wire.FromAggregator] = {}
        self._posted = asyncio.Event()

    def post(self, message: wire.FromAggregator) -> None:
        kind = message.WhichOneof("kind")
        self._waiting.pop(kind, None)
        self._waiting[kind] = message
        self._posted.set()

    async def next_message(self) -> wire.FromAggregator:
        """A heartbeat, if nothing is posted for a while."""
        if not self._waiting:
            self._posted.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._posted.wait()
        return self._waiting.pop(next(iter(self._waiting), None), wire.FromAggregator())


class Hall:
    def __init__(self) -> None:
        self.seats: dict[str, Seat] = {}
        self._stirred = asyncio.Event()

    def post(self, message: wire.FromAggregator, names: Iterable[str]) -> None:
        for name in self.seats.keys() & names:
            self.seats[name].post(message)

    def stir(self) -> None:
        """Call after anything that may end a wait."""
        self._stirred.set()
        self._stirred.clear()

    async def wait(self, ends_at: Callable[[], float]) -> None:
        """Until that monotonic time, which is asked for again after each stir."""
        while (left := ends_at() - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left if math.isfinite(left) else None):
                    await self._stirred.wait()
