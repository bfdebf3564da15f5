"""Learns from recorded traffic which MAC is which local device."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from fogward_agent.replay.reordering import WINDOW
from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import is_ipv4, is_ipv4_address, is_link_local, packed_column
from fogward_core.base.flows import UNKNOWN, FlowBatch
from fogward_core.base.macs import format_mac, mac_number
from fogward_core.base.names import NameRecord
from fogward_core.devices.bindings import MAX_ADDRESSES_PER_MAC, MAX_MACS
from fogward_core.devices.site import Site

# Local addresses behind one MAC that never get an answer. Fewer may be hosts behind a router.
MIN_FORGED_ADDRESSES = 64
_GROUP_BIT = 1 << 40
_BATCH_OVERHEAD = 16  # the memory that a batch takes by itself, in flows

Recorded = TypeVar("Recorded", bound=FlowBatch | list[NameRecord])


@dataclass(slots=True)
class _Sources:
    """The source addresses that one MAC has sent from."""

    ipv4: set[bytes] = field(default_factory=set)  # local ones
    working: set[bytes] = field(default_factory=set)  # those of them that had an answer
    others: set[bytes] = field(default_factory=set)  # link-local, or local IPv6 with an answer
    forwards: bool = False  # an outside address had an answer through it
    own: bytes | None = None  # the IPv4 address that it is bound to, for good

    @property
    def forges_local(self) -> bool:
        return len(self.working) == 1 and len(self.ipv4) >= MIN_FORGED_ADDRESSES

    @property
    def only_address(self) -> bytes | None:
        """Its IPv4 address, if everything says that it is a single host."""
        if self.forwards or not (len(self.ipv4) == 1 or self.forges_local):
            return None
        return next(iter(self.working or self.ipv4))


class RecordedMacs:
    """Binds a recording's MACs to local addresses, where a MAC is clearly one host's.

    A recording may be made behind a router, or have made-up MACs. So a MAC holds at most one IPv4
    address, under which the device is always named, and the IPv6 addresses that go with it. The
    flows of every other MAC are judged by their addresses. A protected MAC answers for all its
    flows from local addresses, and for no other MAC's.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sources: dict[int, _Sources] = {}
        self._changed: dict[int, None] = {}
        self._owners: dict[bytes, bytes] = {}  # the IPv4 address that each bound one goes with
        self._protected = list(map(mac_number, site.protected_macs))
        site.bindings.names_by_ipv4 = True

    def reading_ahead(self, batches: Iterable[Recorded]) -> Iterator[Recorded]:
        """Yields the batches late, so that a router shows its other hosts before it is bound."""
        waiting: deque[Recorded] = deque()
        size = 0
        for batch in batches:
            if isinstance(batch, FlowBatch):
                self._note(batch)
            waiting.append(batch)
            size += len(batch) + _BATCH_OVERHEAD
            has_no_macs = isinstance(batch, FlowBatch) and not self._sources
            while waiting and (size > WINDOW or has_no_macs):
                size -= len(waiting[0]) + _BATCH_OVERHEAD
                self._bind()
                yield waiting.popleft()
        self._bind()
        yield from waiting

    def screen(self, flows: FlowBatch) -> tuple[FlowBatch, Array]:
        """The flows with a MAC only where the source is forged, and each sender's own address."""
        site = self._site
        if not (self._owners or self._protected):
            return flows, flows.src
        local = site.local.contains(flows.src)
        # What comes from outside to a local host may have been forwarded, answered or not.
        outward = ~site.local.contains(flows.dst)
        suspect = is_ipv4(flows.src) & (flows.handshake != 1) & (local | outward)
        macs, senders = np.full(len(flows), UNKNOWN), flows.src.tolist()
        rows = np.flatnonzero(suspect)
        for row, mac in zip(rows.tolist(), flows.src_mac[rows].tolist(), strict=True):
            seen = self._sources.get(mac)
            is_device = seen and seen.own in seen.working and seen.own == seen.only_address
            if seen and is_device and (seen.forges_local or not local[row]):
                macs[row], senders[row] = mac, seen.own
        if self._protected:
            by_protected = local & np.isin(flows.src_mac, self._protected)
            macs[by_protected] = flows.src_mac[by_protected]
            self._follow_protected(flows, by_protected)
        return replace(flows, src_mac=macs), packed_column(map(self._owners.get, senders, senders))

    def _follow_protected(self, flows: FlowBatch, by_protected: Mask) -> None:
        """Passes an address of a protected MAC on to the next MAC that sends from it."""
        bindings = self._site.bindings
        for mac in np.unique(flows.src_mac[by_protected]).tolist():
            bindings.hear(format_mac(mac), 0.0)
        held = {each for mac in self._site.protected_macs for each in bindings.addresses_of(mac)}
        others = flows[_are_usable(flows.src_mac) & ~by_protected]
        for address, mac in zip(others.src.tolist(), others.src_mac.tolist(), strict=True):
            if address in held:
                held.remove(address)
                bindings.bind(address, format_mac(mac), 0.0)

    def _note(self, flows: FlowBatch) -> None:
        usable = _are_usable(flows.src_mac)
        if not usable.any():
            return
        columns = (
            flows.src_mac,
            flows.src,
            self._site.local.contains(flows.src),
            flows.handshake == 1,
        )
        for mac, address, local, answered in dict.fromkeys(
            zip(*(each[usable].tolist() for each in columns), strict=True)
        ):
            if (seen := self._sources.get(mac)) is None:
                if len(self._sources) >= MAX_MACS:
                    continue
                seen = self._sources[mac] = _Sources()
            self._changed[mac] = None
            is_main = is_ipv4_address(address) and not is_link_local(address)
            if not local:
                seen.forwards |= answered and is_main
            elif is_main:
                _add(seen.ipv4, address)
                if answered:
                    _add(seen.working, address)
            elif answered or is_link_local(address):
                _add(seen.others, address)

    def _bind(self) -> None:
        bindings = self._site.bindings
        # Those with an answer go first, as another MAC may have forged their address.
        for mac in sorted(self._changed, key=lambda mac: not self._sources[mac].working):
            seen = self._sources[mac]
            if (address := seen.only_address) is None:
                continue
            if seen.own is None and not bindings.get(address):
                seen.own = address
            if seen.own == address:
                for each in (address, *sorted(seen.others)):
                    if not bindings.get(each):
                        bindings.bind(each, format_mac(mac), 0.0)
                        self._owners[each] = address
        self._changed.clear()


def _are_usable(macs: Array) -> Mask:
    usable: Mask = (macs > 0) & (macs & _GROUP_BIT == 0)
    return usable


def _add(addresses: set[bytes], address: bytes) -> None:
    if len(addresses) < MAX_ADDRESSES_PER_MAC - 1:
        addresses.add(address)
