"""The source that reads names from the gateway's own packets."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import numpy as np

from fogward_agent.firewall import name_rules
from fogward_agent.firewall.name_rules import Copy
from fogward_agent.firewall.nft import CounterReader
from fogward_agent.netlink import messages, nflog
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.macs import format_mac
from fogward_core.base.names import NameRecord
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.formats.names.dns import DNS_PORT
from fogward_core.formats.names.packets import PacketNameReader
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.headers import Dissector, Packets
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.1
UPKEEP_SECONDS = 2.0

_PACKET_BYTES = 2048  # more than any DNS answer or client hello that one frame carries
_BUFFER_BYTES = 2 * 2**20  # for about 4,000 packets, which is a whole burst
_MAX_PACKETS_PER_TURN = 1024


class NameSource(Source):
    """Reads the DNS, DHCP, mDNS and TLS packets that `firewall.name_rules` copies to NFLOG.

    It lets them gather, but reads what has come before the node judges any flow. So a look-up is
    always there before the call that follows it.
    """

    name = "names"

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        if problem := await asyncio.to_thread(name_rules.probe):
            log.warning("%s", problem)
        self.note = problem or ""
        self._dissector, self._reader = Dissector(), PacketNameReader()
        self._faults: asyncio.Queue[Exception] = asyncio.Queue()
        with messages.connect(messages.NETFILTER) as self._link:
            try:
                messages.set_buffer(self._link, _BUFFER_BYTES)
                nflog.subscribe(self._link, name_rules.NAME_GROUP, _PACKET_BYTES)
            except OSError as error:
                raise InputError(
                    f"names cannot be read from NFLOG group {name_rules.NAME_GROUP} "
                    f"({error.strerror}). Does another program use it?"
                ) from None
            self.context.queue.before_take.append(self._read_before_flows)
            try:
                loops = self._follow_packets(), self._keep_up()
                async with background(*loops, self._raise_fault()):
                    yield
            finally:
                self.context.queue.before_take.remove(self._read_before_flows)

    async def _follow_packets(self) -> None:
        while True:
            await readable(self._link.fileno())
            await asyncio.sleep(0 if self.context.queue.names_are_urgent() else GATHER_SECONDS)
            self._read_waiting()

    def _read_before_flows(self) -> None:
        try:
            self._read_waiting()
        except Exception as fault:  # noqa: BLE001 (it must cost this source, and not the verdicts)
            self._faults.put_nowait(fault)

    async def _raise_fault(self) -> None:
        raise await self._faults.get()

    async def _keep_up(self) -> None:
        """Ends the look-ups that got no answer, and counts what never arrived."""
        uncopied = CounterReader(name_rules.UNCOPIED_COUNTER)
        misrouted = CounterReader(name_rules.MISROUTED_COUNTER)
        dropped = 0
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            self._read_waiting()
            self._offer_own(self._reader.expire(time.time()))
            if count := uncopied.increase():
                self.lose(count, "a device sent names faster than any are read")
            before, dropped = dropped, messages.dropped(self._link)
            if count := (dropped - before) % 2**32:
                self.lose(count, "names came faster than they were read")
            if count := misrouted.increase():
                self.skip(count, "a DNS answer came from the LAN, with a source that is not there")

    def _read_waiting(self) -> None:
        at = time.time() - GATHER_SECONDS  # so that no look-up seems later than its call
        if not (copies := list(nflog.waiting(self._link, _MAX_PACKETS_PER_TURN))):
            return
        data, macs, prefixes = zip(*copies, strict=True)
        # A packet with damaged headers has no name.
        packets, _ = self._dissector.dissect(Frames.of(data, at, nflog.RAW_IP), np.array(macs))
        self._offer_own(self._reader.read(self._admitted(packets, prefixes)))

    def _offer_own(self, names: list[NameRecord]) -> None:
        """Leaves out what one device sent under another's address, which would frame that one."""
        own = list(filter(self._is_own, names))
        if forged := len(names) - len(own):
            self.skip(forged, "a device sent a name under the address of another")
        self.offer_names(own)

    def _is_own(self, name: NameRecord) -> bool:
        site = self.context.node.site
        return name.mac == UNKNOWN or not _has_other_holder(site, name.device, format_mac(name.mac))

    def _admitted(self, packets: Packets, prefixes: Sequence[str]) -> Packets:
        """The packets that are what the rules copied them as, with DNS on its own port."""
        records, refused = packets.records, []
        for row, copy in enumerate(packets.rows.tolist()):
            prefix = prefixes[copy]
            if prefix == Copy.LAN_ANSWER and not self._is_from_source(packets, row):
                refused.append(row)
            elif prefix == Copy.QUESTION:
                records.dst_port[row] = DNS_PORT  # DNAT may have taken a look-up to another port
            elif prefix != Copy.STATEMENT:
                records.src_port[row] = DNS_PORT
            elif records.src_port[row] == DNS_PORT:
                refused.append(row)  # it would pass for an answer, with none of the checks
        return packets[np.delete(np.arange(len(packets)), refused)] if refused else packets

    def _is_from_source(self, packets: Packets, row: int) -> bool:
        """Counts an answer as skipped, if it is not."""
        source, mac = packets.records.src.item(row), format_mac(packets.records.mac.item(row))
        if is_forged := _is_forged(self.context.node.site, source, mac):
            answer = f"a DNS answer from {format_address(source)}"
            self.skip(1, f"{answer} came from {mac}, which is another device")
        return not is_forged


def _has_other_holder(site: Site, address: bytes, mac: str) -> bool:
    """Whether an address is bound to a device other than this MAC's."""
    holder, device_of = site.bindings.get(address), site.bindings.device_of
    return holder is not None and device_of(holder.mac) != device_of(mac)


def _is_forged(site: Site, source: bytes, mac: str) -> bool:
    """Whether the gateway knows that packets from this address do not come from this MAC."""
    if site.bindings.get(source):
        return _has_other_holder(site, source, mac)
    if source in site.own or not site.has_ordinary_ipv4(mac):
        return False
    return not (mac in site.networks_behind() or site.may_be_router(mac))
