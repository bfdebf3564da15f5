"""Run in the test bed: a device that calls an address the moment that it has looked it up."""

import socket
import sys

sys.path.append(__file__.rpartition("/")[0])

from firewall_traffic import answered, opened
from name_traffic import connected, question

A, AAAA = b"\0\1\0\1", b"\0\x1c\0\1"


def call(resolver, name, version, protocol):
    """Returns the address in the answer, and whether the first packet to it got through."""
    family, kind, size = (socket.AF_INET, A, 4) if version == "4" else (socket.AF_INET6, AAAA, 16)
    with connected(resolver, 53) as link:
        link.send(question(name)[:-4] + kind)
        address = socket.inet_ntop(family, link.recv(512)[-size:])
    with opened(address, protocol) as client:
        client.settimeout(0.7)  # a lost SYN is sent again after a second
        is_open = client.connect_ex((address, 7000)) == 0
        return address, is_open and (protocol == "tcp" or answered(client))


if __name__ == "__main__":
    for each in sys.argv[3:]:
        print(*call(*sys.argv[1:3], *each.split(",")))
