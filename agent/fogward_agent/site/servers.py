"""The servers on which the site depends, as this machine's configuration and leases name them."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from fogward_agent.netlink.links import Address
from fogward_agent.site.host_names import literal_addresses

# In a container, deploy/copy_host_files.py keeps the host's files here.
HOST_COPY = "run/fogward-host"
MAX_FILE_BYTES = 2**20
_WORD = re.compile(r"[\w.:%-]+", re.ASCII)

# What follows the key on a line, and the files in which to look for it.
_RESOLVERS = {
    r"nameserver[ \t]+(\S+)": (
        "etc/resolv.conf",
        "run/systemd/resolve/resolv.conf",
        "run/NetworkManager/no-stub-resolv.conf",
        "run/dnsmasq/resolv.conf",
    ),
    r"server=(?:/.*/)?([^#@\s]+)": ("etc/dnsmasq.conf", "etc/dnsmasq.d/*"),
}
_TIME_SERVERS = {
    r"NTP[ \t]*=(.*)": (
        "etc/systemd/timesyncd.conf",
        "etc/systemd/timesyncd.conf.d/*.conf",
        "run/systemd/timesyncd.conf.d/*.conf",
    ),
    r"(?:server|peer)[ \t]+(?:-[46][ \t]+)?(\S+)": (
        "etc/chrony.conf",
        "etc/chrony/chrony.conf",
        "etc/chrony/conf.d/*.conf",
        "etc/chrony/sources.d/*.sources",
        "run/chrony-dhcp/*.sources",
        "etc/ntp.conf",
        "etc/ntpsec/ntp.conf",
        "etc/openntpd/ntpd.conf",
    ),
}

# dhclient, networkd and NetworkManager, in this order, spell the same things differently.
_TEXT_LEASES = (
    "var/lib/dhcp/dhclient*.leases",
    "var/lib/dhclient/*.lease*",
    "run/systemd/netif/leases/*",
    "var/lib/NetworkManager/*.lease",
    "run/NetworkManager/devices/*",
)
_LEASED = r"(?:fixed-address |ADDRESS=|(?:dhcp4\.)?ip_address=)(.*)"
_DHCP_SERVER = r"(?:option dhcp-server-identifier |SERVER_ADDRESS=|\S*dhcp_server_identifier=)(.*)"
_LEASED_TIME_SERVERS = r"(?:option ntp-servers |NTP=|(?:dhcp4\.)?ntp_servers=)(.*)"

# dhcpcd keeps the server's message as it came (RFC 2131).
_PACKET_LEASES = ("var/lib/dhcpcd*/*.lease", "var/db/dhcpcd/*.lease")
_YOUR_ADDRESS, _OPTIONS = slice(16, 20), 240
_PAD, _NTP_OPTION, _SERVER_OPTION, _END = 0, 42, 54, 255

ALL_FILES = (*chain(*_RESOLVERS.values(), *_TIME_SERVERS.values()), *_TEXT_LEASES, *_PACKET_LEASES)


class Lifeline(NamedTuple):
    """A service that a sanctioned device may still reach, so that it can be managed."""

    address: str
    protocol: Literal["tcp", "udp"]
    port: int
    purpose: str  # as in "DNS"


class UpstreamServers(NamedTuple):
    """The DNS, DHCP and NTP servers that the gateway itself uses."""

    resolvers: set[Address]
    dhcp: set[Address]
    ntp: set[str]  # addresses and names


class _Lease(NamedTuple):
    address: list[str]
    server: list[str]
    ntp: list[str]


def read_servers(root: Path, own: Collection[Address]) -> UpstreamServers:
    """Reads the servers from the files under `root`.

    Only a lease of one of the `own` addresses counts, as DHCP clients keep those of other sites.
    """
    if os.path.isdir(root / HOST_COPY / "etc"):  # noqa: PTH112 (it raises no PermissionError)
        root /= HOST_COPY
    leases = [
        *map(_text_lease, contents_of(root, _TEXT_LEASES)),
        *map(_packet_lease, contents_of(root, _PACKET_LEASES)),
    ]
    held = [lease for lease in leases if not literal_addresses(lease.address).isdisjoint(own)]
    ntp = {*_configured(root, _TIME_SERVERS), *(host for lease in held for host in lease.ntp)}
    return UpstreamServers(
        resolvers=literal_addresses(_configured(root, _RESOLVERS)),
        dhcp=literal_addresses(host for lease in held for host in lease.server),
        # A pool answers with other addresses each time, so ours would not be the daemon's.
        ntp={host for host in ntp if "pool" not in host.lower().split(".")},
    )


def contents_of(root: Path, patterns: Iterable[str]) -> Iterator[bytes]:
    """Yields the start of each readable file that matches a pattern."""
    for pattern in patterns:
        paths: list[Path] = []
        with suppress(OSError):
            paths = [path for path in root.glob(pattern) if path.is_file()]
        for path in paths:
            with suppress(OSError), path.open("rb") as file:
                yield file.read(MAX_FILE_BYTES)


def _configured(root: Path, places: dict[str, tuple[str, ...]]) -> Iterator[str]:
    for line, patterns in places.items():
        for content in contents_of(root, patterns):
            yield from _values(line, content)


def _values(line: str, content: bytes) -> list[str]:
    found = re.findall(rf"^[ \t]*{line}", content.decode(errors="replace"), re.MULTILINE)
    return _WORD.findall(" ".join(value.partition("#")[0] for value in found))


def _text_lease(content: bytes) -> _Lease:
    latest = content.rpartition(b"lease {")[2]  # dhclient appends
    lines = _LEASED, _DHCP_SERVER, _LEASED_TIME_SERVERS
    return _Lease(*(_values(line, latest) for line in lines))


def _packet_lease(packet: bytes) -> _Lease:
    options: dict[int, bytes] = {}
    at = _OPTIONS
    while at + 1 < len(packet) and (code := packet[at]) != _END:
        end = at + 1 if code == _PAD else at + 2 + packet[at + 1]
        options[code], at = packet[at + 2 : end], end
    server, ntp = options.get(_SERVER_OPTION, b""), options.get(_NTP_OPTION, b"")
    return _Lease(_dotted(packet[_YOUR_ADDRESS]), _dotted(server), _dotted(ntp))


def _dotted(packed: bytes) -> list[str]:
    return [str(IPv4Address(packed[at : at + 4])) for at in range(0, len(packed) - 3, 4)]
