"""Run in the test bed: DNS look-ups, a bounded flood of them, and forged ones."""

import socket
import sys
import time

ID, CLIENT_PORT = b"id", 40_053


def question(name, number=ID):
    labels = b"".join(bytes([len(each)]) + each for each in name.encode().split(b"."))
    return number + b"\1\0\0\1" + bytes(6) + labels + b"\0\0\1\0\1"


def connected(host, port, kind=socket.SOCK_DGRAM, source=None):
    family, *_, address = socket.getaddrinfo(host, port)[0]
    link = socket.socket(family, kind)
    link.settimeout(10)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    if source:
        link.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        link.bind(source)
    link.connect(address)
    return link


def look_up(resolver, *names):
    for name in names:
        with connected(resolver, 53) as link:
            link.send(question(name))
            link.recv(512)


def look_up_over_tcp(resolver, name):
    with connected(resolver, 53, socket.SOCK_STREAM) as link:
        link.send(len(question(name)).to_bytes(2) + question(name))
        link.recv(512)


def call(resolver, name, server, hello):
    """Looks a name up, and at once greets the server."""
    look_up(resolver, name)
    with connected(server, 443, socket.SOCK_STREAM) as link:
        link.send(bytes.fromhex(hello))


def send(host, port, source_port, payload):
    with connected(host, port, source=("", int(source_port))) as link:
        link.send(bytes.fromhex(payload))


def flood(resolver, count):
    """From one socket, as fast as the resolver answers."""
    with connected(resolver, 53) as link:
        for number in range(int(count)):
            link.send(question(f"{number}.flood.test", number.to_bytes(2)))
            link.recv(512)


def ask(resolver, name):
    """Asks from the port that `answer` writes to, and does not wait."""
    send(resolver, 53, CLIENT_PORT, question(name).hex())


def ask_as(client, resolver, name):
    with connected(resolver, 53, source=(client, 0)) as link:
        link.send(question(name))


def answer(resolver, client, name, address):
    """Answers in the resolver's name, wherever this runs."""
    record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(address)
    with connected(client, CLIENT_PORT, source=(resolver, 53)) as link:
        link.send(ID + b"\x81\x80\0\1\0\1" + question(name)[8:] + record)
    time.sleep(0.05)  # for ARP


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
