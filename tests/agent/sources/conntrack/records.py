"""Conntrack entries that are easy to write in a test, and the records that they stand for."""

from typing import NamedTuple

import numpy as np

from fogward_agent.netlink.messages import split
from fogward_agent.sources.conntrack.entries import ENTRY, parse_entries
from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.flows import UNKNOWN


class Entry(NamedTuple):
    id: int
    src: bytes
    dst: bytes
    protocol: int
    src_port: int = 0
    dst_port: int = 0
    status: int = 0
    tcp_state: int = 0
    tcp_tracking: int = 0
    labels: int = 0
    asked_dst: bytes = b""
    asked_dst_port: int = 0
    nat_src: bytes = b""
    nat_src_port: int = 0
    src_packets: int = UNKNOWN
    src_bytes: int = UNKNOWN
    dst_packets: int = UNKNOWN
    dst_bytes: int = UNKNOWN


def records(entries, **more):
    table = np.zeros(len(entries), ENTRY)
    for name, values in zip(Entry._fields, zip(*entries, strict=True), strict=True):
        if name == "labels":
            table[name] = [divmod(each, 2**64)[::-1] for each in values]
        elif isinstance(values[0], bytes):
            table[name] = [IPV4_PREFIX + each if len(each) == 4 else each for each in values]
        else:
            table[name] = values
    for name, values in more.items():
        table[name] = values
    return table


def read_entries(data):
    """The entries in a buffer of netlink messages. Raises InputError if any is damaged."""
    entries, errors = parse_entries(split(data), 0.0)
    if errors:
        raise errors[0]
    return entries
