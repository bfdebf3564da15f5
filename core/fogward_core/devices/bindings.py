"""The table of which MAC holds which address."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fogward_core.base.addresses import is_ipv4_address, is_link_local
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.macs import device_key

HOLD_SECONDS = 600.0  # of silence, after which an address goes to whoever else claims it
MAX_DEVICE_IPV4 = 3  # working addresses of one device, old leases included
MAX_ADDRESSES_PER_MAC = 128
MAX_ADDRESSES, MAX_MACS = 8192, 4096


class Lease(NamedTuple):
    """What this gateway's DHCP server has given an address to."""

    mac: str
    client: str | None = None  # the client identifier, which may outlast a change of MAC
    name: str = ""  # that the client gave, spelled as in a NameRecord


@dataclass(slots=True, eq=False)
class Binding:
    """One address, the MAC that holds it, and the latest other MAC to claim it."""

    mac: str
    since: float
    heard: float
    working: bool = False  # a flow from or to it has been answered
    exempts_device: bool = True  # if the address is protected or allowed, so is the whole device
    inferred: bool = False  # from a flow, and never claimed by ARP or neighbour discovery
    separate: bool = False  # a host of its own, although its MAC is one device's
    merged: bool = False  # counted with its MAC, although that carries many hosts
    challenger: str | None = None
    challenged: float = math.inf  # since when


@dataclass(slots=True, eq=False)
class Neighbour:
    """One MAC on a link of the gateway."""

    key: bytes
    first_seen: float
    last_heard: float
    addresses: dict[bytes, Binding] = field(default_factory=dict)  # the oldest first
    latest_ipv4: bytes | None = None
    client: str | None = None  # as in its DHCP lease
    working_ipv4: int = 0
    has_forwarded: bool = False  # a connection from an outside address has worked through it


class Bindings:
    """Which MAC holds which address: first come, first served, as in RFC 6620.

    The kernel's neighbour table believes the latest ARP packet, which any device can send. Here a
    claim takes an address from its holder only once the holder has fallen silent, or when the
    gateway's DHCP server agrees. `now` is monotonic seconds.
    """

    def __init__(self) -> None:
        self.revision = 0  # rises whenever an address changes hands or status
        self.started = -math.inf  # nothing is known of the time before
        self.names_by_ipv4 = False  # a device goes by that address even for what it does over IPv6
        self.neighbours: dict[str, Neighbour] = {}
        self.leases: Mapping[bytes, Lease] = {}
        self.next_hops: Collection[bytes] = ()
        self.untested: set[bytes] = set()  # the bound addresses that are not yet `working`
        self._bindings: dict[bytes, Binding] = {}
        self._sanctioned: dict[str, tuple[str, ...]] = {}  # each with the MACs that it took later
        self._first_mac: dict[str, str] = {}
        self._locked: set[str] = set()
        self.get = self._bindings.get

    def __len__(self) -> int:
        return len(self._bindings)

    def __iter__(self) -> Iterator[tuple[bytes, Binding]]:
        return iter(list(self._bindings.items()))

    def clear(self, now: float) -> None:
        for table in (self.neighbours, self._bindings, self.untested):
            table.clear()
        self.revision, self.started = self.revision + 1, now

    def hear(self, mac: str, now: float) -> Neighbour:
        """Notes a sign of life from a MAC."""
        if (neighbour := self.neighbours.get(mac)) is None:
            if len(self.neighbours) >= MAX_MACS:
                self._evict_macs()
            neighbour = self.neighbours[mac] = Neighbour(device_key(mac), now, now)
        neighbour.last_heard = max(neighbour.last_heard, now)
        return neighbour

    def is_free_for(self, address: bytes, mac: str, now: float) -> bool:
        """Whether its holder, if it has one, must give the address up to this MAC."""
        binding, lease = self.get(address), self.leases.get(address)
        if binding is None or binding.inferred:
            return True
        return lease.mac == mac if lease else now - binding.heard > HOLD_SECONDS

    def has_moved_from(self, mac: str, address: bytes) -> bool:
        """Whether a device last spoke from another IPv4 address than this one."""
        neighbour = self.neighbours.get(mac)
        latest = neighbour.latest_ipv4 if neighbour and not self.is_shared(mac) else None
        return is_ipv4_address(address) and latest not in (None, address)

    def challenge(self, address: bytes, mac: str, now: float) -> None:
        """Notes a claim that did not win."""
        if (binding := self.get(address)) and binding.challenger != mac:
            binding.challenger, binding.challenged = mac, now
            self.revision += 1

    def bind(self, address: bytes, mac: str, now: float, exempts_device: bool = True) -> Neighbour:
        self._unbind(address)
        neighbour = self.hear(mac, now)
        if len(neighbour.addresses) >= MAX_ADDRESSES_PER_MAC:
            self._unbind(min(neighbour.addresses, key=self._worth))
        if len(self._bindings) >= MAX_ADDRESSES:
            self._evict_addresses()
        binding = Binding(mac, now, now, exempts_device=exempts_device)
        self._bindings[address] = neighbour.addresses[address] = binding
        self.untested.add(address)
        self.revision += 1
        self.note_use(address, now)
        return neighbour

    def note_use(self, address: bytes, at: float) -> None:
        """Notes that its holder claimed or used an address, which ends any earlier contest.

        Flows are reported later than claims, so `at` may lie before what is already known.
        """
        binding = self._bindings[address]
        neighbour = self.neighbours[binding.mac]
        latest = neighbour.addresses.get(neighbour.latest_ipv4 or b"")
        if is_ipv4_address(address) and not (latest and latest.heard > at):
            neighbour.latest_ipv4 = address
        binding.heard = max(binding.heard, at)
        if at >= binding.challenged:
            binding.challenger, binding.challenged = None, math.inf
            self.revision += 1

    def yield_to_challenger(self, address: bytes) -> None:
        if (binding := self._bindings[address]).challenger:
            self.bind(address, binding.challenger, binding.challenged)

    def mark_working(self, addresses: Iterable[bytes]) -> None:
        """Marks addresses as answered, but not a sanctioned MAC's: it could pose as many hosts."""
        for address in self.untested.intersection(addresses):
            binding = self._bindings[address]
            if not self.is_sanctioned(binding.mac):
                self.untested.remove(address)
                binding.working = True
                self.neighbours[binding.mac].working_ipv4 += is_ipv4_address(address)
                self.revision += 1

    def merge(self, address: bytes) -> None:
        """From now on the address counts with its MAC."""
        self._bindings[address].merged = True
        self.revision += 1

    def forget_absent(self, keep: Collection[bytes], now: float) -> None:
        """Drops what has been silent for long, but for the addresses in `keep`."""
        for address, binding in self:
            is_absent = now - binding.heard > HOLD_SECONDS and address not in keep
            if is_absent and not self.is_sanctioned(binding.mac):
                self._unbind(address)

    def set_leases(self, leases: Mapping[bytes, Lease]) -> None:
        self.revision += leases != self.leases
        self.leases = leases
        for mac, client, _ in leases.values():
            if neighbour := self.neighbours.get(mac):
                neighbour.client = client

    def set_sanctioned(self, mac: str, later_macs: tuple[str, ...] | None) -> None:
        """Records that a MAC is sanctioned, with the MACs that it took later. None clears that."""
        for later in self._sanctioned.pop(mac, ()):
            self._first_mac.pop(later, None)
        if later_macs is not None:
            self._sanctioned[mac] = later_macs
            self._first_mac.update(dict.fromkeys(later_macs, mac))
        self.revision += 1

    def is_sanctioned(self, mac: str) -> bool:
        return self.device_of(mac) in self._sanctioned

    def set_locked(self, macs: set[str]) -> None:
        self.revision += macs != self._locked
        self._locked = macs

    def is_restricted(self, mac: str) -> bool:
        """Whether it is sanctioned or locked, and so would gain by posing as an exempt host."""
        return mac in self._locked or self.is_sanctioned(mac)

    def device_of(self, mac: str) -> str:
        """The MAC under which a device is known, even if it has changed it to evade a sanction."""
        return self._first_mac.get(mac, mac)

    def is_shared(self, mac: str) -> bool:
        """Whether it carries many hosts' packets, as a router, repeater or container host does."""
        neighbour = self.neighbours.get(mac)
        return neighbour is not None and (
            neighbour.working_ipv4 > MAX_DEVICE_IPV4
            or not neighbour.addresses.keys().isdisjoint(self.next_hops)
        )

    def mac_of(self, address: bytes) -> str | None:
        """The device at an address, unless the address is a host of its own."""
        binding = self.get(address)
        if not binding or binding.separate or (self.is_shared(binding.mac) and not binding.merged):
            return None
        return self.device_of(binding.mac)

    def addresses_of(self, mac: str) -> dict[bytes, Binding]:
        neighbour = self.neighbours.get(mac)
        return neighbour.addresses if neighbour else {}

    def main_address(self, mac: str, ipv4: bool = True) -> bytes | None:
        """The address that is most surely the device's own, of the given family if it has one.

        That is the oldest which it still uses and nobody contests: a later one may be stolen.
        """
        held, ipv4 = self.addresses_of(mac), ipv4 or self.names_by_ipv4
        latest = max((each.heard for each in held.values()), default=0.0)

        def doubt(address: bytes) -> tuple[bool, ...]:
            is_stale = latest - held[address].heard > HOLD_SECONDS
            is_unsure = held[address].inferred, is_stale, held[address].challenger is not None
            return is_link_local(address), is_ipv4_address(address) != ipv4, *is_unsure

        return min(filter(self.mac_of, held), key=doubt, default=None)

    def is_leased_to(self, address: bytes, mac: str) -> bool:
        return (lease := self.leases.get(address)) is not None and lease.mac == mac

    def _worth(self, address: bytes) -> tuple[bool, bool, bool, float]:
        binding = self._bindings[address]
        is_first = address == next(iter(self.neighbours[binding.mac].addresses))
        is_needed = is_first or address in self.next_hops
        # Among the untested the newest goes, so that a stream of claims displaces only itself.
        age = binding.heard if binding.working else -binding.since
        return is_needed, binding.working, is_ipv4_address(address), age

    def _unbind(self, address: bytes) -> None:
        if binding := self._bindings.pop(address, None):
            neighbour = self.neighbours[binding.mac]
            del neighbour.addresses[address]
            neighbour.working_ipv4 -= binding.working and is_ipv4_address(address)
            self.untested.discard(address)
            self.revision += 1

    def _evict_addresses(self) -> None:
        ranked = sorted(self._bindings, key=self._worth, reverse=True)
        for address in entries_to_evict(
            ranked, lambda each: self._bindings[each].mac, MAX_ADDRESSES // 8
        ):
            self._unbind(address)

    def _evict_macs(self) -> None:
        """Makes room in a full table. MACs that never had an answer go first, as made-up ones."""

        def worth(mac: str) -> tuple[bool, bool, float]:
            neighbour = self.neighbours[mac]
            works = any(each.working for each in neighbour.addresses.values())
            return self.is_sanctioned(mac), works, neighbour.last_heard

        for mac in sorted(self.neighbours, key=worth)[: MAX_MACS // 8]:
            for address in list(self.neighbours[mac].addresses):
                self._unbind(address)
            del self.neighbours[mac]
