"""Resolves host names, with a resolver that may be slow or gone."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from ipaddress import ip_address

from fogward_agent.netlink.links import Address
from fogward_core.base.host_text import parse_network
from fogward_proto.runtime.resolver import Resolver, ask_the_system

LOOKUP_TIMEOUT_SECONDS = 2.0
FRESH_SECONDS = 60.0


def literal_address(host: str) -> Address | None:
    """Parses an address, or returns None for a name. It drops a %zone and unmaps IPv4."""
    try:
        return parse_network(str(ip_address(host))).network_address
    except ValueError:
        return None


def literal_addresses(hosts: Iterable[str]) -> set[Address]:
    """Returns the addresses among the hosts, and leaves out the names."""
    return {address for host in hosts if (address := literal_address(host))}


class HostNameCache:
    """A cache of host names' addresses, which waits only for a name's first lookup.

    Later lookups run in the background, and the last answer is used until there is a new one.
    """

    def __init__(
        self,
        ask: Callable[[str], Iterable[str]] = ask_the_system,
        timeout: float = LOOKUP_TIMEOUT_SECONDS,
        fresh_seconds: float = FRESH_SECONDS,
    ) -> None:
        self._ask = ask
        self._resolver = Resolver(self._look_up)
        self._timeout = timeout
        self._fresh_seconds = fresh_seconds
        self._answers: dict[str, tuple[float, set[Address]]] = {}

    def resolve(self, hosts: Iterable[str]) -> dict[str, set[Address]]:
        """Returns each host's addresses, within `timeout`. An address stands for itself."""
        given = {host: literal_address(host) for host in hosts}
        first_lookups = []
        for name in (host for host, address in given.items() if address is None):
            if name not in self._answers:
                self._answers[name] = 0, set()
                first_lookups.append(self._resolver.start(name))
            elif time.monotonic() >= self._answers[name][0]:
                self._resolver.start(name)
        wait(first_lookups, self._timeout)
        return {
            host: {address} if address else self._answers[host][1]
            for host, address in given.items()
        }

    def _look_up(self, name: str) -> list[str]:
        found = list(self._ask(name))
        self._answers[name] = time.monotonic() + self._fresh_seconds, literal_addresses(found)
        return found
