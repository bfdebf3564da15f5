"""Reads the addresses that a DHCP server on this gateway has handed out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fogward_agent.site.host_names import literal_address
from fogward_agent.site.servers import contents_of
from fogward_core.base.addresses import pack_address
from fogward_core.base.macs import MAC_PATTERN, mac_number
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.devices.bindings import Lease
from fogward_core.errors import InputError
from fogward_core.formats.text.spellings import parse_name

# By itself, and as NetworkManager and Pi-hole run it. It removes a lease when that runs out.
_DNSMASQ_FILES = (
    "var/lib/misc/dnsmasq*.leases",
    "var/lib/NetworkManager/dnsmasq-*.leases",
    "etc/pihole/dhcp.leases",
)
_DNSMASQ_LEASE = re.compile(rf"^\d+ ({MAC_PATTERN}) (\S+) (\S+) (\S+)$", re.MULTILINE)

# ISC dhcpd appends, so the last entry for an address is the one that holds.
_ISC_FILES = ("var/lib/dhcp/dhcpd.leases",)
_ISC_LEASE = re.compile(r"^lease (\S+) \{$(.*?)^\}", re.MULTILINE | re.DOTALL)
_ISC_ACTIVE = re.compile(
    rf"^ *binding state active;.*?hardware ethernet ({MAC_PATTERN});", re.M | re.S
)
_ISC_CLIENT = re.compile(r"^ *uid (.*);$", re.MULTILINE)
_ISC_NAME = re.compile(r'^ *client-hostname "(.*)";$', re.MULTILINE)


def read_leases(root: Path = Path("/")) -> dict[bytes, Lease]:
    """Returns the active leases of dnsmasq and ISC dhcpd, by packed address."""
    return {address: lease for address, lease, _ in _active(root)}


def read_host_names(now: float, root: Path = Path("/")) -> list[NameRecord]:
    """Returns the names that the holders of those leases gave."""
    found = []
    for address, lease, text in _active(root):
        with suppress(InputError):
            name, mac = parse_name(text), mac_number(lease.mac)
            found.append(NameRecord(now, NameKind.HOST_NAME, address, name, mac=mac))
    return found


def _active(root: Path) -> Iterator[tuple[bytes, Lease, str]]:
    latest = {text: (lease, name) for text, lease, name in _entries(root)}
    for text, (lease, name) in latest.items():
        if lease and (address := literal_address(text)):
            yield pack_address(str(address)), lease, name


def _entries(root: Path) -> Iterator[tuple[str, Lease | None, str]]:
    for content in contents_of(root, _ISC_FILES):
        for address, body in _ISC_LEASE.findall(content.decode(errors="replace")):
            active, client = _ISC_ACTIVE.search(body), _ISC_CLIENT.search(body)
            lease = Lease(active[1], client[1] if client else None) if active else None
            yield address, lease, name[1] if (name := _ISC_NAME.search(body)) else ""
    for content in contents_of(root, _DNSMASQ_FILES):
        for mac, address, host, client in _DNSMASQ_LEASE.findall(content.decode(errors="replace")):
            yield address, Lease(mac, None if client == "*" else client), host.removeprefix("*")
