"""A collector for NetFlow v5, v9, IPFIX and sFlow v5 over UDP."""

import asyncio
import secrets
import socket
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import lru_cache

from fogward_agent.netlink.messages import set_buffer
from fogward_agent.sources.source import Source, SourceContext
from fogward_core.base.addresses import Networks, format_address, pack_address
from fogward_core.errors import InputError
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS, Datagram
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.pairing.live import PAIRING_TIMEOUT, LivePairing
from fogward_proto.runtime.tasks import background

MAX_LIVE_DATAGRAM_BYTES = 9216  # a jumbo frame; it bounds how long one holds the event loop

_GATHER_SECONDS = 0.25  # each batch has a fixed cost, and an export is seconds old in any case
_TURN_SECONDS = 0.005
_RECEIVE_BUFFER = 4 << 20  # without CAP_NET_ADMIN, the kernel caps this at net.core.rmem_max
# Waking for a datagram costs more than decoding it. A gigabit takes longer to fill that buffer.
_PAUSE_SECONDS = 0.02
_NOTE_SECONDS = 300.0


class NetflowSource(Source):
    """Collects NetFlow, IPFIX and sFlow on `netflow_listen`, from the `netflow_exporters` alone.

    Datagrams are taken off the socket early, and their records are converted a moment later, all
    together. While nothing arrives and no record waits for its reply, nothing runs.
    """

    name = "netflow"
    is_live = True
    problem_name = "netflow_listen"
    reads_flows = True

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        self._exporters = Networks(context.settings.netflow_exporters)
        self._sender = lru_cache(4 * MAX_EXPORTERS)(self._look_up)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        listen, loop = self.context.settings.netflow_listen, asyncio.get_running_loop()
        assert listen
        self._decoder, self._pairing = ExportDecoder(), LivePairing(secrets.randbits(64))
        self._lacking: dict[str, float] = {}  # until when each exporter is said to lack a template
        self._due = deque[float]()  # when records will have waited long enough for their replies
        self._arrived = asyncio.Event()
        with ExitStack() as stack:
            try:
                found = await loop.getaddrinfo(*listen, type=socket.SOCK_DGRAM)
                family, kind, _, _, address = found[0]
                receiver = stack.enter_context(socket.socket(family, kind))
                receiver.bind(address)
            except OSError as error:
                problem = f"cannot listen on {listen}: {error.strerror}"
                raise InputError(f"netflow_listen: {problem}") from None
            set_buffer(receiver, _RECEIVE_BUFFER)
            receiver.setblocking(False)
            self._listen(receiver)
            stack.callback(loop.remove_reader, receiver)
            async with background(self._release()):
                yield

    def _listen(self, receiver: socket.socket) -> None:
        if receiver.fileno() >= 0:  # it may have been closed during a pause
            asyncio.get_running_loop().add_reader(receiver, self._receive, receiver)

    def _pause(self, receiver: socket.socket) -> None:
        """Lets datagrams gather in the socket, if the kernel has granted the room."""
        granted = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it
        if granted >= _RECEIVE_BUFFER:
            loop = asyncio.get_running_loop()
            loop.remove_reader(receiver)
            loop.call_later(_PAUSE_SECONDS, self._listen, receiver)

    def _receive(self, receiver: socket.socket) -> None:
        """Feeds the decoder what waits in the socket, for one turn of the event loop at most."""
        self._arrived.set()
        # Our own clock: the exporter's may be wrong, and other sources feed the same node.
        arrival, deadline = time.time(), time.monotonic() + _TURN_SECONDS
        while not self._decoder.is_full:
            try:
                payload, sender = receiver.recvfrom(MAX_LIVE_DATAGRAM_BYTES + 1)
            except BlockingIOError:
                self._pause(receiver)
                return
            address, is_listed = self._sender(sender[0])
            if not is_listed:
                self.skip(1, f"{address} is not in netflow_exporters")
            elif len(payload) > MAX_LIVE_DATAGRAM_BYTES:
                self.skip(1, f"{address}: a datagram is over {MAX_LIVE_DATAGRAM_BYTES} bytes")
            else:
                self._decoder.feed(Datagram(0, payload, address, sender[1], arrival))
            if time.monotonic() > deadline:
                return
        self._pass_on()

    def _look_up(self, host: str) -> tuple[str, bool]:
        packed = pack_address(host)
        return format_address(packed), packed in self._exporters

    async def _release(self) -> None:
        while True:
            due = self._due[0] if self._due else min(self._lacking.values(), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(due and due - time.monotonic()):
                    await self._arrived.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._arrived.clear()
            self._pass_on()

    def _pass_on(self) -> None:
        """Offers the flows whose two directions have been paired, or have waited enough."""
        now = time.monotonic()
        if self._decoder.has_waiting:
            self._pairing.add(self._decoder.take(), now)
            self._due.append(now + PAIRING_TIMEOUT)
        while self._due and self._due[0] < now:
            self._due.popleft()
        self.offer(self._pairing.take(now))
        self._report_problems(now)

    def _report_problems(self, now: float) -> None:
        problems = self._decoder.problems
        for datagram, count, reason in problems.skipped:
            self.skip(count, f"{datagram.address}: {reason}")
        for datagram, count in problems.lost:
            self.lose(count, f"{datagram.address}: its datagrams' numbering has a gap")
        for address, lacks in problems.lacks_template.items():
            self._lacking[address] = now + _NOTE_SECONDS if lacks else now
        problems.clear()
        recent = [(address, until) for address, until in self._lacking.items() if until > now]
        self._lacking = dict(recent[-MAX_EXPORTERS:])
        if self._lacking:
            self.note = f"waiting for a template from {', '.join(self._lacking)}"
        elif self._decoder.datagrams and not self._decoder.records:
            self.note = "exports arrive, but none has held a flow yet"
        else:
            self.note = ""
