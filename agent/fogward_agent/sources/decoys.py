"""Decoy ports: they offer nothing, so no honest device connects to one."""

import asyncio
import logging
import socket
import struct
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial

from fogward_agent.netlink import links
from fogward_agent.sources.source import Source, SourceContext
from fogward_core.base.addresses import PRIVATE_RANGES, parse_network
from fogward_core.base.flows import TCP
from fogward_core.base.teachers import Teacher, UntrustedLabel
from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

MAX_CONNECTIONS_PER_SECOND = 200  # over all ports; further ones wait in the kernel
BACKLOG = 64
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # a struct linger; no closing state is left behind


class DecoySource(Source):
    """Listens on `decoy_ports`, and labels each completed connection as an attack."""

    name = "decoys"

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        self._ports = sorted(set(context.settings.decoy_ports))
        self._interfaces: dict[int, str] = {}  # on which each open port listens

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Each port is a part of its own, so that one which is taken costs no other."""
        retrying = self.context.metrics.problems.retrying
        async with AsyncExitStack() as stack:
            for port in self._ports:
                part = retrying(f"decoy port {port}", partial(self._serve, port))
                await stack.enter_async_context(part)
            for where in set(self._interfaces.values()):
                log.info("decoy ports %s on %s", ", ".join(map(str, self._interfaces)), where)
            yield

    @asynccontextmanager
    async def _serve(self, port: int) -> AsyncIterator[None]:
        names = decoy_interfaces(self.context.settings.decoy_interfaces)
        with ExitStack() as stack:
            listeners = [stack.enter_context(decoy_listener(name, port)) for name in names]
            self._interfaces[port] = ", ".join(names)
            pause = len(self._ports) * len(listeners) / MAX_CONNECTIONS_PER_SECOND
            async with background(*(self._accept(each, pause) for each in listeners)):
                yield

    async def _accept(self, listener: socket.socket, pause: float) -> None:
        while True:
            await readable(listener.fileno())  # only once a handshake is complete
            try:
                connection, (src, src_port, *_) = listener.accept()
                with connection:
                    dst, dst_port, *_ = connection.getsockname()
            except OSError as error:
                self.lose(1, f"cannot accept a connection: {error.strerror}")
            else:
                self.count_read(1)
                ends = src, dst, src_port, dst_port
                label = UntrustedLabel(Teacher.DECOY, *ends, TCP, time.time())
                self.context.node.claims.add(label, time.monotonic())
            await asyncio.sleep(pause)


def decoy_interfaces(named: Sequence[str]) -> list[str]:
    """The interfaces to listen on: those named, or else those of the LAN side."""
    if sys.platform != "linux":
        raise InputError("decoy_ports: decoys need Linux")
    present = dict(socket.if_nameindex())
    for name in named:
        if name not in present.values():
            known = ", ".join(present.values())
            raise InputError(f"decoy_interfaces: {name[:60]!r} is not one of {known}")
    if chosen := set(named) or {present[link] for link in _inside_links() & present.keys()}:
        return sorted(chosen)
    raise InputError(
        "decoy_ports: no interface has a private address and no default route, so each may be "
        "the uplink. Name where to listen in decoy_interfaces"
    )


@contextmanager
def decoy_listener(interface: str, port: int) -> Iterator[socket.socket]:
    """A socket bound to the interface. One bound to an address could be reached by the uplink."""
    family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
    with socket.socket(family) as listener:
        try:
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # Connections inherit these two. The kernel raises the buffer to its least, 2 KB.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            listener.bind(("", port))
            listener.listen(BACKLOG)
        except OSError as error:
            problem = f"cannot listen on port {port} of {interface}: {error.strerror}"
            if isinstance(error, PermissionError) and port < 1024:
                problem += "; a port below 1024 needs CAP_NET_BIND_SERVICE"
            raise InputError(f"decoy_ports: {problem}") from None
        listener.setblocking(False)
        yield listener


def _inside_links() -> set[int]:
    """The links with a private address and no default route."""
    private = [each for each in map(parse_network, PRIVATE_RANGES) if not each.is_link_local]
    try:
        attached, hops = list(links.interface_addresses()), list(links.hops())
    except OSError:
        return set()
    inside = {each.link for each in attached if any(each.address in net for net in private)}
    return inside - {hop.link for hop in hops if hop.is_default}
