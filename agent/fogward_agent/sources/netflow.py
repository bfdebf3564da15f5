"""A collector for NetFlow v5, v9 and IPFIX over UDP."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fogward_agent.sources.source import Source, SourceContext
from fogward_core.base.addresses import Networks, address_column, format_address
from fogward_core.errors import InputError
from fogward_core.formats.netflow.decoder import MAX_DATAGRAM_BYTES, MAX_EXPORTERS, ExportDecoder
from fogward_core.formats.netflow.pairing import LivePairing
from fogward_proto.runtime.tasks import background

_RELEASE_SECONDS = 0.05
_DATAGRAMS_PER_TURN = 16
_RECEIVE_BUFFER = 4 << 20  # exporters send in bursts; the kernel caps this at net.core.rmem_max
_NOTE_SECONDS = 300.0


class NetflowSource(Source):
    """Collects NetFlow and IPFIX on `netflow_listen`, from the `netflow_exporters` alone."""

    name = "netflow"
    is_live = True
    problem_name = "netflow_listen"
    reads_flows = True

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        self._exporters = Networks(context.settings.netflow_exporters)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        listen, loop = self.context.settings.netflow_listen, asyncio.get_running_loop()
        assert listen
        self._decoder, self._pairing = ExportDecoder(), LivePairing()
        self._lacking: dict[str, float] = {}  # when each exporter last lacked a template
        with ExitStack() as stack:
            try:
                found = await loop.getaddrinfo(*listen, type=socket.SOCK_DGRAM)
                family, kind, _, _, address = found[0]
                receiver = stack.enter_context(socket.socket(family, kind))
                receiver.bind(address)
            except OSError as error:
                problem = f"cannot listen on {listen}: {error.strerror}"
                raise InputError(f"netflow_listen: {problem}") from None
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
            receiver.setblocking(False)
            async with background(self._receive(receiver), self._release()):
                yield

    async def _receive(self, receiver: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            for _ in range(_DATAGRAMS_PER_TURN):
                datagram, sender = await loop.sock_recvfrom(receiver, MAX_DATAGRAM_BYTES + 1)
                self._take(datagram, *sender[:2])
            await asyncio.sleep(0)  # a full socket never makes the loop above wait

    async def _release(self) -> None:
        """Passes on the flows whose two directions have been paired, or have waited enough."""
        while True:
            await asyncio.sleep(_RELEASE_SECONDS)
            now = time.monotonic()
            self.offer(self._pairing.take(now))
            recent = [each for each in self._lacking.items() if now - each[1] < _NOTE_SECONDS]
            self._lacking = dict(recent[-MAX_EXPORTERS:])
            names = ", ".join(self._lacking)
            self.note = f"waiting for a template from {names}" if names else ""

    def _take(self, datagram: bytes, host: str, port: int) -> None:
        column = address_column([host])
        exporter = format_address(column.tobytes())
        if not self._exporters.contains(column)[0]:
            self.skip(1, f"{exporter} is not in netflow_exporters")
            return
        export = self._decoder.decode(datagram, exporter, port)
        now = time.monotonic()
        if export.problems:
            self.skip(len(export.problems), f"{exporter}: {export.problems[0]}")
        if export.lost:
            self.lose(export.lost, f"{exporter}: its datagrams' numbering has a gap")
        if export.lacks_template:
            self._lacking[exporter] = now
        elif export.brings_template:
            self._lacking.pop(exporter, None)
        # Our own clock: the exporter's may be wrong, and other sources feed the same node.
        self._pairing.add(exporter, export.records, now, time.time())
