"""The addresses around one gateway. They appear in records only; no packet is ever sent."""

import numpy as np

from fogward_core.arrays import Array, Ints
from fogward_core.base.addresses import ADDRESS, address_column

SSDP, MDNS, BROADCAST = address_column(["239.255.255.250", "224.0.0.251", "255.255.255.255"])
PUBLIC_RESOLVERS = address_column(["198.18.0.53", "198.19.53.53"])

# Outside hosts come from ranges that the Internet does not route.
_SERVERS = 0xC6120000  # 198.18.0.0/15
_VISITORS = 0x64400000  # 100.64.0.0/16
_HOSTILE = 0x64410000  # 100.65.0.0/16
_HOMES = 0x64420000  # 100.66.0.0/15


def ipv4(numbers: Ints) -> Array:
    words = np.zeros((len(numbers), 4), ">u4")
    words[:, 2], words[:, 3] = 0xFFFF, numbers
    return words.view(ADDRESS).ravel()


def servers(random: np.random.Generator, count: int = 1) -> Array:
    return ipv4(_SERVERS + random.integers(1, 2**17 - 1, count))


def homes(random: np.random.Generator, count: int = 1) -> Array:
    """Other people's routers and phones, which have no name."""
    return ipv4(_HOMES + random.integers(1, 2**17 - 1, count))


class Lan:
    """10.N.0.0/24, with the gateway at .1, and the outsiders who call on it."""

    def __init__(self, number: int, devices: int) -> None:
        self._number = number
        self._base = 0x0A000000 + (number << 16)
        self.subnet = ipv4(self._base + np.arange(1, 255))
        self.gateway = self.subnet[:1]
        self.broadcast = ipv4(np.array([self._base + 255]))
        self.devices = self.subnet[9 : 9 + devices]

    def visitors(self, count: int) -> Array:
        return ipv4(_VISITORS + (self._number << 8) + np.arange(1, count + 1))

    def hostile(self, random: np.random.Generator, count: int) -> Array:
        return ipv4(_HOSTILE + (self._number << 8) + 1 + random.choice(254, count, replace=False))
