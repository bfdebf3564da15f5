"""Ports that offer nothing, so that whoever completes a connection to one was prying."""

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
from fogward_agent.runtime.problems import Problems
from fogward_agent.runtime.readiness import readable
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import PRIVATE_RANGES, parse_network
from fogward_core.base.flows import TCP
from fogward_core.base.teachers import Teacher
from fogward_core.errors import InputError
from fogward_core.labels.untrusted import Claim, Claims
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

MAX_CONNECTIONS_PER_SECOND = (
    200  # over all ports; further connections wait in the kernel, or are not answered
)
BACKLOG = 64
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # a struct linger; no closing state is left behind


@asynccontextmanager
async def serve_decoys(
    ports: Sequence[int],
    interfaces: Sequence[str],
    claims: Claims,
    intake: Source,
    problems: Problems,
) -> AsyncIterator[None]:
    """A port that cannot be opened costs no other."""
    ports = sorted(set(ports))
    opened: dict[int, str] = {}  # where each listens

    @asynccontextmanager
    async def serve(port: int) -> AsyncIterator[None]:
        names = decoy_interfaces(interfaces)
        with ExitStack() as stack:
            listeners = [stack.enter_context(decoy_listener(name, port)) for name in names]
            opened[port] = ", ".join(names)
            pause = len(ports) * len(listeners) / MAX_CONNECTIONS_PER_SECOND
            async with background(*(_answer(each, pause, claims, intake) for each in listeners)):
                yield

    async with AsyncExitStack() as running:
        for port in ports:
            one = problems.retrying(f"decoy port {port}", partial(serve, port))
            await running.enter_async_context(one)
        for where in set(opened.values()):
            log.info("decoy ports %s on %s", ", ".join(map(str, opened)), where)
        yield


def decoy_interfaces(named: Sequence[str]) -> list[str]:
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
    """Bound to the interface: an address alone can be reached through any, the uplink too."""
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
    """An uplink that still waits for its lease has no default route, but no such address either."""
    private = [each for each in map(parse_network, PRIVATE_RANGES) if not each.is_link_local]
    try:
        attached, hops = list(links.attachments()), list(links.hops())
    except OSError:
        return set()
    inside = {each.link for each in attached if any(each.address in net for net in private)}
    return inside - {hop.link for hop in hops if hop.is_default}


async def _answer(listener: socket.socket, pause: float, claims: Claims, intake: Source) -> None:
    while True:
        await readable(listener.fileno())  # only once a handshake is complete
        try:
            connection, (src, src_port, *_) = listener.accept()
            with connection:
                dst, dst_port, *_ = connection.getsockname()
        except OSError as error:
            intake.lose(1, f"cannot accept a connection: {error.strerror}")
        else:
            intake.count_read(1)
            claim = Claim(Teacher.DECOY, src, dst, src_port, dst_port, TCP, time.time())
            claims.add(claim, time.monotonic())
        await asyncio.sleep(pause)
