"""The addresses and ports of records, as the two hosts themselves have them despite any NAT."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import ADDRESS, IPV4_PREFIX, words
from fogward_core.base.flows import ICMP, ICMPV6
from fogward_core.base.hashing import hash_combine
from fogward_core.formats.netflow.table import FieldTable

_MAPPED = np.dtype([("prefix", "V12"), ("address", ">u4")])
_PREFIX = np.void(IPV4_PREFIX)
_SLOTS = 2**14


class Ends(NamedTuple):
    """Who sent each record's packets to whom. ICMP has its type and its code for ports."""

    src: Array
    dst: Array
    src_port: Array
    dst_port: Array
    protocol: Array


class NatMappings:
    """The translations of source addresses that each exporter has shown lately.

    A reply undoes its request's translation, and most exporters describe it so. Others, such as
    FortiGate, repeat the request's: the device, and the outside address as "after NAT". A
    destination that is translated just as a source was is therefore the real one already.
    """

    def __init__(self) -> None:
        self._hashes = np.zeros(_SLOTS, np.uint64)

    def add(self, exporter: Array, before: Array, after: Array) -> None:
        hashes = _hashes(exporter, before, after)
        self._hashes[hashes % _SLOTS] = hashes

    def has(self, exporter: Array, before: Array, after: Array) -> Mask:
        hashes = _hashes(exporter, before, after)
        found: Mask = self._hashes[hashes % _SLOTS] == hashes
        return found


def _hashes(exporter: Array, before: Array, after: Array) -> Array:
    for word in (*words(before).T, *words(after).T):
        exporter = hash_combine(exporter, word)
    return exporter


def ends_of(table: FieldTable, nat: NatMappings) -> Ends:
    """The source before NAT, and the destination after it.

    Then a request and its reply name the same two hosts, whether the gateway masquerades, forwards
    a port, or does both for a hairpin.
    """
    src, dst = _addresses(table, "")
    src_port, dst_port, protocol = table["src_port"], table["dst_port"], table["protocol"]
    real_port = dst_port
    if any(name in table for name in ("nat_src4", "nat_dst4", "nat_src6", "nat_dst6")):
        src, dst, is_real = _across_nat(table, src, dst, nat)
        src_port = np.where(table.has("src_port"), src_port, table["nat_src_port"])
        nat_port = table["nat_dst_port"]
        real_port = np.where((nat_port > 0) & ~is_real, nat_port, dst_port)
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    if is_icmp.any():
        both = _icmp_type_and_code(table, dst_port)
        src_port = np.where(is_icmp, both >> 8, src_port)
        real_port = np.where(is_icmp, both & 0xFF, real_port)
    return Ends(src, dst, src_port, real_port, protocol)


def _across_nat(
    table: FieldTable, src: Array, dst: Array, nat: NatMappings
) -> tuple[Array, Array, Mask]:
    """The real source and destination, and where the latter is the one before NAT after all."""
    nat_src, nat_dst = _addresses(table, "nat_")
    exporter = table.about("exporter")
    changed = _is_filled(nat_src) & _differs(src, nat_src)
    nat.add(exporter[changed], src[changed], nat_src[changed])
    changed = _is_filled(nat_dst) & _differs(dst, nat_dst)
    is_real = np.zeros(len(table), bool)
    is_real[changed] = nat.has(exporter[changed], dst[changed], nat_dst[changed])
    src = np.where(table.has("src4", "src6"), src, nat_src)
    return src, np.where(changed & ~is_real, nat_dst, dst), is_real


def _addresses(table: FieldTable, prefix: str) -> list[Array]:
    """The source and the destination. A template for both families has zeros for the other."""
    names = f"{prefix}src", f"{prefix}dst"
    found = [_mapped(table[f"{name}4"]) for name in names]
    if any(f"{name}6" in table for name in names):
        sixes = [table[f"{name}6"] for name in names]
        is_six = _is_filled(sixes[0]) | _is_filled(sixes[1])
        for place, name in enumerate(names):
            chosen = table.has(f"{name}6") & (is_six | ~table.has(f"{name}4"))
            found[place] = np.where(chosen, sixes[place], found[place])
    return found


def _mapped(ipv4: Array) -> Array:
    addresses = np.empty(len(ipv4), _MAPPED)
    addresses["prefix"], addresses["address"] = _PREFIX, ipv4
    return addresses.view(ADDRESS)


def _is_filled(addresses: Array) -> Mask:
    """Whether each is other than :: and 0.0.0.0."""
    high, low = words(addresses).T
    filled: Mask = (high != 0) | (low | 0xFFFF0000 != 0xFFFF0000)
    return filled


def _differs(one: Array, other: Array) -> Mask:
    high, low = (words(one) ^ words(other)).T
    differs: Mask = high | low != 0
    return differs


def _icmp_type_and_code(table: FieldTable, dst_port: Array) -> Array:
    """Both in one number. An exporter with no field for them puts that in the destination port."""
    both = table["icmp_type_code"]
    if "icmp_type" in table:
        apart = table["icmp_type"].astype(np.uint16) << 8 | table["icmp_code"]
        both = np.where(both > 0, both, apart)
    return np.where((both > 0) | table.has("icmp_type"), both, dst_port)
