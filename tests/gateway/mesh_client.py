"""Talks to the agents of a `Mesh` from inside the test bed, and prints the outcome as JSON."""

import asyncio
import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import grpc

from fogward_proto.mqtt.broker import Broker
from fogward_proto.pki.identity import Identity, KeyHolder, Role, certificate_pem
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.topics import Topics
from tests.agent.harness import Teacher, scan
from tests.grpcio_peer import grpcio_channel

BATCH = 50


class Client(Teacher):
    def __init__(self):
        super().__init__(Broker("127.0.0.1", 1883))
        self.answered_at = {}

    def _hear(self, topic, payload):
        if topic == Topics(node := topic.split("/")[2]).verdicts:
            self.answered_at[node] = time.monotonic()
        super()._hear(topic, payload)

    async def show(self, name, first_id, count, port=23):
        """A scan from a source that no node has met, if `first_id` is new."""
        source = f"10.1.{first_id // 1000 // 250}.{first_id // 1000 % 250 + 1}"
        flows = scan(first_id, count, source)
        flows.dst_port[:] = port
        return flows, await self.judge(SimpleNamespace(name=name), flows)


async def teach(first_id, *names):
    """Each node gets a lesson of its own."""
    async with Client() as client:
        for number, name in enumerate(names):
            flows, _ = await client.show(name, int(first_id), 100 + 200 * number, 23 + 57 * number)
            client.label(SimpleNamespace(name=name), flows.id)
            await client.show(name, int(first_id) + 500, 1)  # its answer shows that the labels left


async def scores(first_id, *names):
    async with Client() as client:
        shown = [await client.show(name, int(first_id), 30) for name in names]
    return [verdicts.score.tolist() for _, verdicts in shown]


async def latencies(first_id, batches, *names):
    """The seconds from each batch to its verdicts. Every fifth is labelled, to feed the gossip."""
    seconds = []
    async with Client() as client:
        await client.wait_connected()
        for number in range(int(batches)):
            name, began = names[number % len(names)], time.monotonic()
            flows, _ = await client.show(name, int(first_id) + number * BATCH, BATCH)
            seconds.append(client.answered_at[name] - began)
            if not number % 5:
                client.label(SimpleNamespace(name=name), flows.id)
    return seconds


async def knock(peer, own_keys, *others):
    """How the node answers a client with no key, and then each of the others."""
    name, _, address = peer.partition("@")
    expected, authority = KeyHolder(name, Role.NODE), Identity.load(Path(own_keys)).authority
    options = [("grpc.ssl_target_name_override", expected.tls_name), ("grpc.enable_http_proxy", 0)]
    keyless = grpc.ssl_channel_credentials(certificate_pem(authority))
    channels = [grpc.aio.secure_channel(address, keyless, options)]
    for folder in others:
        key = replace(Identity.load(Path(folder)), authority=authority)
        channels.append(grpcio_channel(key, Endpoint.parse(address), expected))
    return [await _answer(channel) for channel in channels]


async def _answer(connection):
    async with connection as channel:
        try:
            await channel.unary_unary("/fogward.v1.Gossip/Push")(b"", timeout=60)
        except grpc.aio.AioRpcError as error:
            return error.code().name
    return "OK"


if __name__ == "__main__":
    command = {each.__name__: each for each in (teach, scores, latencies, knock)}[sys.argv[1]]
    print(json.dumps(asyncio.run(command(*sys.argv[2:]))))
