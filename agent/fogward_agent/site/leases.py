"""Reads the addresses that a DHCP server on this gateway has handed out."""

import re
from collections.abc import Iterator
from pathlib import Path

from fogward_agent.site.host_names import literal_address
from fogward_agent.site.servers import contents_of
from fogward_core.base.addresses import pack_address
from fogward_core.base.macs import MAC_PATTERN
from fogward_core.devices.bindings import Lease

# By itself, and as NetworkManager and Pi-hole run it. It removes a lease when that runs out.
_DNSMASQ_FILES = (
    "var/lib/misc/dnsmasq*.leases",
    "var/lib/NetworkManager/dnsmasq-*.leases",
    "etc/pihole/dhcp.leases",
)
_DNSMASQ_LEASE = re.compile(rf"^\d+ ({MAC_PATTERN}) (\S+) \S+ (\S+)$", re.MULTILINE)

# ISC dhcpd appends, so the last entry for an address is the one that holds.
_ISC_FILES = ("var/lib/dhcp/dhcpd.leases",)
_ISC_LEASE = re.compile(r"^lease (\S+) \{$(.*?)^\}", re.MULTILINE | re.DOTALL)
_ISC_ACTIVE = re.compile(
    rf"^ *binding state active;.*?hardware ethernet ({MAC_PATTERN});", re.M | re.S
)
_ISC_CLIENT = re.compile(r"^ *uid (.*);$", re.MULTILINE)


def read_leases(root: Path = Path("/")) -> dict[bytes, Lease]:
    """Returns the active leases of dnsmasq and ISC dhcpd, by packed address."""
    latest = dict(_entries(root))
    return {
        pack_address(str(address)): lease
        for text, lease in latest.items()
        if lease and (address := literal_address(text))
    }


def _entries(root: Path) -> Iterator[tuple[str, Lease | None]]:
    for content in contents_of(root, _ISC_FILES):
        for address, body in _ISC_LEASE.findall(content.decode(errors="replace")):
            active, client = _ISC_ACTIVE.search(body), _ISC_CLIENT.search(body)
            yield address, Lease(active[1], client[1] if client else None) if active else None
    for content in contents_of(root, _DNSMASQ_FILES):
        for mac, address, client in _DNSMASQ_LEASE.findall(content.decode(errors="replace")):
            yield address, Lease(mac, None if client == "*" else client)
