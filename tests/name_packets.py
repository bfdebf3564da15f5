"""Packets that carry names. dnspython writes the DNS messages, and OpenSSL the client hellos."""

import ssl
import struct
from contextlib import suppress
from ipaddress import ip_address

import dns.message
import dns.rrset

from fogward_core.base.flows import TCP, UDP

DEVICE, RESOLVER, SERVER = "192.168.1.5", "192.168.1.1", "203.0.113.7"
MAC = 0x020000000005


def ip(src, dst, protocol, segment):
    addresses = ip_address(src).packed + ip_address(dst).packed
    if ":" in src:
        return struct.pack("!B3xHBx", 0x60, len(segment), protocol) + addresses + segment
    return struct.pack("!BxH5xB2x", 0x45, 20 + len(segment), protocol) + addresses + segment


def udp(src, src_port, dst, dst_port, payload):
    header = struct.pack("!HHH2x", src_port, dst_port, 8 + len(payload))
    return ip(src, dst, UDP, header + payload)


def tcp(src, src_port, dst, dst_port, payload, flags=0x18):
    header = struct.pack("!HH8xBB6x", src_port, dst_port, 0x50, flags)
    return ip(src, dst, TCP, header + payload)


def query(name="cloud.example.com", kind="A", number=7):
    return dns.message.make_query(name, kind, id=number)


def response(asked, *records, rcode=0):
    """Each record is text such as "cloud.example.com. A 203.0.113.7"."""
    message = dns.message.make_response(asked)
    message.set_rcode(rcode)
    for owner, kind, *values in map(str.split, records):
        message.answer.append(dns.rrset.from_text(owner, 60, "IN", kind, *values))
    return message


def question(message, device=DEVICE, port=40000, resolver=RESOLVER):
    return udp(device, port, resolver, 53, message.to_wire())


def reply(message, device=DEVICE, port=40000, resolver=RESOLVER):
    return udp(resolver, 53, device, port, message.to_wire(want_shuffle=False))


def client_hello(name):
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, False, name)
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


def dhcp_request(name, address=DEVICE, mac=MAC, kind=3):
    header = b"\x01\x01\x06" + bytes(25) + mac.to_bytes(6) + bytes(202) + b"\x63\x82\x53\x63"
    options = bytes([53, 1, kind, 0, 50, 4]) + ip_address(address).packed
    options += bytes([12, len(name)]) + name + b"\xff"
    return udp("0.0.0.0", 68, "255.255.255.255", 67, header + options)


def announcement(*records, device=DEVICE):
    message = response(query(number=0), *records)
    message.question = []
    return udp(device, 5353, "224.0.0.251", 5353, message.to_wire())
