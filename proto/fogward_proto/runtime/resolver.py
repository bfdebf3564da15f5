"""Host names as the system resolves them, which includes mDNS and every other NSS source."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address

from fogward_core.errors import InputError

# Even mDNS asks DNS first, and glibc takes 10 s to give up on each of three dead servers.
LOOKUP_TIMEOUT = 40.0


def ask_the_system(name: str) -> list[str]:
    """Returns a name's addresses from getaddrinfo, which blocks.

    A link-local address comes with the number of its interface, as in fe80::1%2.
    """
    found = (each[4] for each in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM))
    return [
        f"{each[0]}%{each[-1]}" if len(each) > 2 and each[-1] else f"{each[0]}" for each in found
    ]


class Resolver:
    """Runs lookups in the background, one at a time for each name. It keeps no answer.

    Nothing can cancel a lookup. So each runs in a daemon thread, because the threads of an
    executor are waited for at the exit.
    """

    def __init__(self, ask: Callable[[str], Iterable[str]] = ask_the_system) -> None:
        self._ask = ask
        self._running: dict[str, Future[list[str]]] = {}

    def start(self, name: str) -> Future[list[str]]:
        """The name's addresses in the system's order, and none if it does not resolve."""
        fresh = Future[list[str]]()
        fresh.set_running_or_notify_cancel()  # one caller that gives up must not cancel it for all
        if (lookup := self._running.setdefault(name, fresh)) is fresh:
            threading.Thread(target=self._look_up, args=[name], daemon=True).start()
        return lookup

    async def addresses(self, host: str) -> list[str]:
        """Returns at least one address, or raises InputError. An address stands for itself."""
        with suppress(ValueError):
            ip_address(host)
            return [host]
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT):
                found = await asyncio.wrap_future(self.start(host))
        except TimeoutError:
            raise InputError(f"the name {host} did not resolve in {LOOKUP_TIMEOUT:g} s") from None
        if not found:
            raise InputError(f"the name {host} does not resolve")
        return found

    def _look_up(self, name: str) -> None:
        found = []
        with suppress(OSError, UnicodeError):
            found = list(dict.fromkeys(self._ask(name)))
        self._running.pop(name).set_result(found)


SYSTEM_RESOLVER = Resolver()
