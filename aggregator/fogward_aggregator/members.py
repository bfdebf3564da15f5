"""The members that are connected, and what waits to be sent to each."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable

from cryptography import x509

from fogward_proto.fedavg.stream import HEARTBEAT_SECONDS
from fogward_proto.pki.identity import KeyHolder
from fogward_proto.runtime.waiting import wait_for_event
from fogward_proto.v1 import aggregation_pb2 as wire


class ConnectedMember:
    """A member with an open stream, and the messages that wait to be sent to it.

    Only the latest message of each kind waits, so a frozen member holds up nobody else. `eviction`
    gets the reason when the member is removed.
    """

    def __init__(self, certificate: x509.Certificate) -> None:
        self.certificate = certificate
        self.name, self.role = KeyHolder.of(certificate)
        self.eviction: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting: dict[str | None, wire.FromAggregator] = {}
        self._posted = asyncio.Event()

    def post(self, message: wire.FromAggregator) -> None:
        kind = message.WhichOneof("kind")
        self._waiting.pop(kind, None)
        self._waiting[kind] = message
        self._posted.set()

    async def next_message(self) -> wire.FromAggregator:
        """Returns the oldest waiting message, or a heartbeat if none is posted for a while."""
        if not self._waiting:
            self._posted.clear()
            await wait_for_event(self._posted, HEARTBEAT_SECONDS)
        return self._waiting.pop(next(iter(self._waiting), None), wire.FromAggregator())


class MemberRegistry:
    """The connected members by name, and a way to wait for their answers."""

    def __init__(self) -> None:
        self.members: dict[str, ConnectedMember] = {}
        self._changed = asyncio.Event()

    def post(self, message: wire.FromAggregator, names: Iterable[str]) -> None:
        for name in self.members.keys() & names:
            self.members[name].post(message)

    def notify(self) -> None:
        """Wakes each `wait`. Call it after anything that may move a deadline."""
        self._changed.set()
        self._changed.clear()

    async def wait(self, ends_at: Callable[[], float]) -> None:
        """Sleeps until the monotonic time `ends_at()`, which is read again after each `notify`."""
        while (left := ends_at() - time.monotonic()) > 0:
            await wait_for_event(self._changed, left if math.isfinite(left) else None)
