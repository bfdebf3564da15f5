"""sFlow v5 datagrams, built field by field."""

import struct
from ipaddress import ip_address

from tests.name_packets import MAC

AGENT = "192.168.1.2"
ETHERNET, IPV4, IPV6 = 1, 11, 12  # what a sampled header begins with


def tagged(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("!II", kind, len(body)) + body


def header(frame, begins_with=ETHERNET, kept=128):
    """The record with a frame's first bytes. Its length counts a checksum of four."""
    return tagged(
        1, struct.pack("!IIII", begins_with, len(frame) + 4, 4, len(frame[:kept])) + frame[:kept]
    )


def flow_sample(*records, rate=100, source=1, ports=(1, 2), drops=0, expanded=False):
    if expanded:
        fields = 0, 0, source, rate, 0, drops, 0, ports[0], *divmod(ports[1], 2**30)
    else:
        fields = 0, source, rate, 0, drops, *ports
    head = struct.pack(f"!{len(fields) + 1}I", *fields, len(records))
    return tagged(3 if expanded else 1, head + b"".join(records))


def sample(frame, rate=100, **more):
    return flow_sample(header(frame), rate=rate, **more)


def counter_sample():
    return tagged(2, struct.pack("!III", 0, 1, 1) + tagged(1, bytes(88)))


def datagram(*samples, agent=AGENT, sub_agent=0, sequence=0, uptime=0):
    address = ip_address(agent).packed
    head = struct.pack("!II", 5, 1 if len(address) == 4 else 2) + address
    return (
        head + struct.pack("!IIII", sub_agent, sequence, uptime, len(samples)) + b"".join(samples)
    )


def ethernet(packet):
    return bytes(6) + MAC.to_bytes(6) + b"\x08\x00" + packet
