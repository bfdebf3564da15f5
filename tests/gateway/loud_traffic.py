"""Run in the test bed: a server, and the attacks on it that need whole connections.

An attack keeps its pace whether or not it is answered, as one that is being dropped would.
"""

import asyncio
import itertools
import sys
from contextlib import closing, suppress

PATIENCE = 0.5  # seconds; less than TCP waits before it repeats a SYN
PAGE = b"GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: close\r\n\r\n"
LOGIN = (
    b"POST /login HTTP/1.1\r\nHost: shop.test\r\n"
    b"Content-Type: application/x-www-form-urlencoded\r\n"
    b"Content-Length: 22\r\n\r\nuser=admin&pass=%06d"
)
REFUSAL = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 200\r\n\r\n" + b"." * 200


async def serve(*services):
    """Each service is "address,port", and turns down whatever it is sent."""

    async def refuse(reader, writer):
        with suppress(OSError), closing(writer):
            while await reader.read(4096):
                writer.write(REFUSAL)

    for address, port in (each.split(",") for each in services):
        await asyncio.start_server(refuse, address, int(port), backlog=512)
    print("ready", flush=True)
    await asyncio.Event().wait()


async def session(address, port, messages, pause=0.0):
    with suppress(OSError):
        reader, writer = await asyncio.wait_for(asyncio.open_connection(address, port), PATIENCE)
        with closing(writer):
            for message in messages:
                writer.write(message)
                await asyncio.wait_for(reader.read(4096), 10 * PATIENCE)
                await asyncio.sleep(pause)


async def repeat(rate, attempt):
    async with asyncio.TaskGroup() as attempts:
        began = asyncio.get_running_loop().time()
        for number in itertools.count():
            attempts.create_task(attempt(number))
            await asyncio.sleep(began + number / rate - asyncio.get_running_loop().time())


def nth_host(number):
    return f"203.0.113.{130 + number % 120}"


def scan(target):
    return repeat(100, lambda n: session(target, 1000 + n % 60_000, ()))


def sweep(port):
    return repeat(100, lambda n: session(nth_host(n), int(port), ()))


def http_flood(target):
    return repeat(200, lambda _: session(target, 80, [PAGE]))


def guess(target):
    return repeat(10, lambda n: session(target, 22, [b"root\n", b"%06d\n" % n]))


async def guess_in_one_connection(target):
    """Opens another only when that one has stalled."""
    while True:
        await session(target, 80, (LOGIN % n for n in itertools.count()), pause=0.005)


def spam():
    letter = b"EHLO me\r\n", b"MAIL FROM:<a@b.test>\r\n", b"DATA\r\n" + b"Buy now. " * 200
    return repeat(10, lambda n: session(nth_host(n), 25, letter))


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
