"""Reads the addresses that a DHCP server on this gateway has handed out."""

import re
from collections.abc import Iterator
from pathlib import Path

from fogward_agent.site.host_names import literal_address
from fogward_agent.site.servers import contents_of
from fogward_core.base.addresses import pack_address
from fogward_core.base.macs import MAC_PATTERN
from fogward_core.devices.bindings import Lease
from fogward_core.formats.names.spelling import name_of_bytes

# By itself, and as NetworkManager and Pi-hole run it. It removes a lease when that runs out.
_DNSMASQ_FILES = (
    "var/lib/misc/dnsmasq*.leases",
    "var/lib/NetworkManager/dnsmasq-*.leases",
    "etc/pihole/dhcp.leases",
)
_DNSMASQ_LEASE = re.compile(rf"^\d+ ({MAC_PATTERN}) (\S+) (.+) (\S+)$", re.MULTILINE)

# ISC dhcpd appends, so the last entry for an address is the one that holds.
_ISC_FILES = ("var/lib/dhcp/dhcpd.leases",)
_ISC_LEASE = re.compile(r"^lease (\S+) \{$(.*?)^\}", re.MULTILINE | re.DOTALL)
_ISC_ACTIVE = re.compile(
    rf"^ *binding state active;.*?hardware ethernet ({MAC_PATTERN});", re.M | re.S
)
_ISC_CLIENT = re.compile(r"^ *uid (.*);$", re.MULTILINE)
_ISC_NAME = re.compile(r'^ *client-hostname "(.*)";$', re.MULTILINE)
_ISC_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})|\\(.)")


def read_leases(root: Path = Path("/"), *, with_names: bool = True) -> dict[bytes, Lease]:
    """Returns the active leases of dnsmasq and ISC dhcpd, by packed address."""
    return {
        pack_address(str(address)): lease if with_names else lease._replace(name="")
        for text, lease in dict(_entries(root)).items()
        if lease and (address := literal_address(text))
    }


def _entries(root: Path) -> Iterator[tuple[str, Lease | None]]:
    for content in contents_of(root, _ISC_FILES):
        for address, body in _ISC_LEASE.findall(content.decode(errors="replace")):
            active, client = _ISC_ACTIVE.search(body), _ISC_CLIENT.search(body)
            name = _unquoted(quoted[1]) if (quoted := _ISC_NAME.search(body)) else ""
            yield address, Lease(active[1], client[1] if client else None, name) if active else None
    for content in contents_of(root, _DNSMASQ_FILES):
        for mac, address, host, client in _DNSMASQ_LEASE.findall(content.decode(errors="replace")):
            name = name_of_bytes(host.removeprefix("*").encode())
            yield address, Lease(mac, None if client == "*" else client, name)


def _unquoted(text: str) -> str:
    """dhcpd writes a byte that is not printable in octal, and a backslash before a quote."""
    raw = _ISC_ESCAPE.sub(lambda found: found[2] or bytes([int(found[1], 8)]), text.encode())
    return name_of_bytes(raw)
