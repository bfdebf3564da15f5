"""The host name in a DHCP client's request (RFC 2131 and RFC 2132)."""

from typing import NamedTuple

from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.formats.names.spelling import name_of_bytes

DHCP_SERVER_PORT = 67

_FROM_ETHERNET_CLIENT = b"\x01\x01\x06"
_CLIENT_ADDRESS, _RELAY, _MAC, _COOKIE = slice(12, 16), slice(24, 28), slice(28, 34), 236
_MAGIC = b"\x63\x82\x53\x63"
_PAD, _HOST_NAME, _REQUESTED_ADDRESS, _MESSAGE_TYPE, _END = 0, 12, 50, 53, 255
_REQUEST, _INFORM = b"\x03", b"\x08"
_MAX_SIZE = 1500


class DhcpRequest(NamedTuple):
    """What a client says of itself when it takes or renews an address."""

    name: str
    address: bytes
    mac: int
    relayed: bool


def read_request(data: bytes) -> DhcpRequest | None:
    """None for other messages. A discovery has no address yet, and a request always follows it."""
    if not data.startswith(_FROM_ETHERNET_CLIENT) or not data.startswith(_MAGIC, _COOKIE):
        return None
    options = _options(data[_COOKIE + len(_MAGIC) : _MAX_SIZE])
    address = data[_CLIENT_ADDRESS]
    if not any(address):
        address = options.get(_REQUESTED_ADDRESS, b"")
    name = name_of_bytes(options.get(_HOST_NAME, b""))
    has_address = len(address) == 4 and any(address)
    if options.get(_MESSAGE_TYPE) not in (_REQUEST, _INFORM) or not (name and has_address):
        return None
    return DhcpRequest(name, IPV4_PREFIX + address, int.from_bytes(data[_MAC]), any(data[_RELAY]))


def _options(data: bytes) -> dict[int, bytes]:
    options, at = {}, 0
    while at + 1 < len(data) and (code := data[at]) != _END:
        end = at + 1 if code == _PAD else at + 2 + data[at + 1]
        if end <= len(data):
            options[code] = data[at + 2 : end]
        at = end
    return options
