"""Finds the IP header and the sender's MAC in frames of each link type."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fogward_core.arrays import Array, Ints, distinct, rows_where
from fogward_core.base.flows import UNKNOWN
from fogward_core.formats.packets.frames import BYTE, WORD, Buffer, Frames, fields, read_at

ETHERNET, RAW_IP, COOKED, NFLOG, COOKED_V2 = 1, 101, 113, 239, 276
MAX_VLAN_TAGS = 8
MAX_NFLOG_ATTRIBUTES = 32
NOT_IP, UNREAD_LINK = -1, -2  # in place of an offset

_WIFI = (105, 119, 127, 163, 192)
_IPV4, _IPV6, _PPPOE = 0x0800, 0x86DD, 0x8864
_PPP_IPV4, _PPP_IPV6 = 0x21, 0x57
_IS_VLAN = np.zeros(1 << 16, bool)
_IS_VLAN[[0x8100, 0x88A8, 0x9100]] = True
_NFLOG_MAC, _NFLOG_PACKET = 8, 9
_NFLOG_IPV4, _NFLOG_IPV6 = 2, 10
_MAC_BITS = (1 << 48) - 1

# Each `mac` is eight bytes that end with the address.
_ETHERNET = fields(14, mac=(4, ">i8"), kind=(12, ">u2"))
_COOKED = fields(16, mac_size=(5, "u1"), mac=(4, ">i8"), kind=(14, ">u2"))
_COOKED_V2 = fields(20, mac_size=(11, "u1"), mac=(10, ">i8"), kind=(0, ">u2"))
_NFLOG_ATTRIBUTE = fields(4, size=(0, "<u2"), kind=(2, "<u2"))
_NFLOG_ADDRESS = fields(14, mac=(6, ">i8"))


def find_ip(frames: Frames) -> tuple[Ints, Ints]:
    """Where each frame's IP header is, or NOT_IP or UNREAD_LINK, and the MAC of its sender.

    The offset is at the frame's end or beyond it, if the frame ends within its link header.
    """
    at, mac = np.full(len(frames), UNREAD_LINK), np.full(len(frames), UNKNOWN)
    ends, link_types = frames.offsets + frames.lengths, frames.link_types
    is_mixed = np.count_nonzero(link_types != link_types[:1])
    for link_type in (distinct(link_types) if is_mixed else link_types[:1]).tolist():
        if reader := _READERS.get(link_type):
            rows = link_types == link_type if is_mixed else slice(None)
            at[rows], mac[rows] = reader(frames.data, frames.offsets[rows], ends[rows])
    return at, mac


def link_problem(link_type: int) -> str | None:
    """Why frames of this type cannot be read."""
    if link_type in _READERS:
        return None
    if link_type in _WIFI:
        return (
            f"link type {link_type} is Wi-Fi in monitor mode, which is not read; "
            "capture on the access point's own interface"
        )
    return f"link type {link_type} is not Ethernet, Linux cooked, NFLOG, loopback or raw IP"


def _bare(header_size: int, data: Buffer, starts: Ints, ends: Ints) -> tuple[Ints, int]:
    return starts + header_size, UNKNOWN


def _typed(layout: np.dtype[np.void], data: Buffer, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """A header that gives an EtherType."""
    header = read_at(data, starts, layout)
    at, kind, mac = starts + layout.itemsize, header["kind"], header["mac"] & _MAC_BITS
    if layout is not _ETHERNET:
        mac[header["mac_size"] != 6] = UNKNOWN
    mac[mac == 0] = UNKNOWN
    if len(rest := rows_where((kind != _IPV4) & (kind != _IPV6))):
        at[rest], is_pppoe = _past_tags(data, at[rest], ends[rest], kind[rest])
        mac[rest[is_pppoe]] = UNKNOWN  # it is a modem's, or the provider's
    return at, mac


def _past_tags(data: Buffer, at: Ints, ends: Ints, kind: Array) -> tuple[Ints, Array]:
    """The IP header behind VLAN tags and PPPoE, and whether there was PPPoE."""
    for _ in range(MAX_VLAN_TAGS):
        if not len(tagged := rows_where(_IS_VLAN[kind] & (at <= ends))):
            break
        kind[tagged] = read_at(data, at[tagged] + 2, WORD)
        at[tagged] += 4
    is_ip, is_pppoe = (kind == _IPV4) | (kind == _IPV6), kind == _PPPOE
    if len(sessions := rows_where(is_pppoe)):
        inner = read_at(data, at[sessions] + 6, WORD)
        is_ip[sessions] = (inner == _PPP_IPV4) | (inner == _PPP_IPV6)
        at[sessions] += 8
    return np.where(is_ip | (at > ends), at, NOT_IP), is_pppoe


def _nflog(data: Buffer, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Netlink attributes, of which the packet is the last."""
    found, mac = ends.copy(), np.zeros(len(starts), np.int64)
    rows, at = np.arange(len(starts)), starts + 4
    for _ in range(MAX_NFLOG_ATTRIBUTES):
        attribute = read_at(data, at, _NFLOG_ATTRIBUTE)
        size, kind = attribute["size"], attribute["kind"]
        # They have the byte order of the host that captured, and every kind is a small number.
        size, kind = np.where(kind & 0xFF, (size, kind), (size.byteswap(), kind.byteswap()))
        is_mac, is_packet = kind == _NFLOG_MAC, kind == _NFLOG_PACKET
        mac[rows[is_mac]] = read_at(data, at[is_mac], _NFLOG_ADDRESS)["mac"] & _MAC_BITS
        found[rows[is_packet]] = at[is_packet] + 4
        at = at + (size.astype(np.int64) + 3 & ~3)
        goes_on = ~is_packet & (size > 0) & (at < ends[rows])
        rows, at = rows[goes_on], at[goes_on]
        if not len(rows):
            break
    family = read_at(data, starts, BYTE)
    is_ip = (family == _NFLOG_IPV4) | (family == _NFLOG_IPV6) | (ends <= starts)
    return np.where(is_ip, found, NOT_IP), np.where(mac, mac, UNKNOWN)


_READERS: dict[int, Callable[[Buffer, Ints, Ints], tuple[Ints, Ints | int]]] = {
    ETHERNET: partial(_typed, _ETHERNET),
    COOKED: partial(_typed, _COOKED),
    COOKED_V2: partial(_typed, _COOKED_V2),
    NFLOG: _nflog,
    **dict.fromkeys((0, 108), partial(_bare, 4)),  # BSD loopback
    **dict.fromkeys((12, 14, RAW_IP, 228, 229), partial(_bare, 0)),
}
