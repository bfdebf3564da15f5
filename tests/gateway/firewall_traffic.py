"""Small, bounded network programs for the firewall's tests, run inside the test bed."""

import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


def opened(address, protocol):
    made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, KINDS[protocol])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    return made


def echo(*services):
    """Each service is "address,port", and is answered over both TCP and UDP."""

    def spawn(work, argument):
        threading.Thread(target=work, args=(argument,)).start()

    def datagrams(server):
        while True:
            server.sendto(*server.recvfrom(2048))

    def stream(connection):
        with suppress(OSError), connection:
            while data := connection.recv(2048):
                connection.sendall(data)

    def connections(server):
        server.listen(512)
        while True:
            spawn(stream, server.accept()[0])

    for address, port in (each.split(",") for each in services):
        for protocol, work in (("udp", datagrams), ("tcp", connections)):
            server = opened(address, protocol)
            server.bind((address, int(port)))
            spawn(work, server)
    print("ready", flush=True)


def answered(client):
    with suppress(OSError):
        client.send(b"?")
        return client.recv(2048) != b""
    return False


def converse(address, port, protocol, source=""):
    """Keeps one connection. For each line, a number of seconds, says if an answer came in time."""
    client = opened(address, protocol)
    client.settimeout(0.15)  # the kernel makes a handshake by itself, however busy the machine is
    client.bind((source, 0))
    connected = client.connect_ex((address, int(port))) == 0
    for patience in sys.stdin:
        client.settimeout(float(patience))
        print(connected and answered(client), flush=True)


def try_each(*services):
    """Says for each "address,port,protocol" whether it answers."""

    def attempt(service):
        address, port, protocol = service.split(",")
        with opened(address, protocol) as client:
            client.settimeout(0.15 if protocol == "tcp" else 0.7)
            return client.connect_ex((address, int(port))) == 0 and (
                protocol == "tcp" or answered(client)
            )

    print(*ThreadPoolExecutor(len(services)).map(attempt, services))


def stream_to_caller(address, port):
    """After one datagram, sends one back for each line of input."""
    server = opened(address, "udp")
    server.bind((address, int(port)))
    print("ready", flush=True)
    caller = server.recvfrom(1)[1]
    for _ in sys.stdin:
        server.sendto(b"frame", caller)
        print("sent", flush=True)


def send(address, port, count, pause="0"):
    """One flow of datagrams."""
    client = opened(address, "udp")
    for _ in range(int(count)):
        client.sendto(b"x", (address, int(port)))
        time.sleep(float(pause))


def scan(address, count, pause="0"):
    """One SYN to each of so many ports."""
    for port in range(1, int(count) + 1):
        with opened(address, "tcp") as client:
            client.setblocking(False)
            client.connect_ex((address, 10_000 + port))
        time.sleep(float(pause))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
