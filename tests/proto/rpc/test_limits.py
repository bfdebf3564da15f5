import grpc
import pytest

from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity
from fogward_proto.rpc.limits import MAX_FIELDS
from fogward_proto.rpc.tls import MAX_RPC_BYTES, secure_channel, secure_server
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire
from fogward_proto.v1 import gossip_pb2_grpc as rpc
from tests.waiting import free_port, in_event_loop


@in_event_loop
async def test_grpc_parses_no_message_that_would_swell(tmp_path):
    class Doubling(rpc.GossipServicer):
        async def Swap(self, request, context):
            return wire.SwapReply(members=[*request.members] * 2)

    def request(count, name=""):
        return wire.SwapRequest(members=[wire.Member(name=name)] * count)

    create_fleet(tmp_path, 1)
    identity, endpoint = Identity.load(tmp_path / "node-1"), Endpoint("127.0.0.1", free_port())
    server = secure_server(identity, endpoint)
    rpc.add_GossipServicer_to_server(Doubling(), server)
    await server.start()
    async with secure_channel(identity, endpoint, identity.holder) as channel:
        swap = rpc.GossipStub(channel).Swap
        assert len((await swap(request(2000, "n" * 60))).members) == 4000
        assert len((await swap(request(MAX_FIELDS))).members) == 0
        for refused in (request(MAX_FIELDS + 1), request(MAX_FIELDS // 2 + 1, "n")):
            with pytest.raises(grpc.aio.AioRpcError, match="over 32,768 fields"):
                await swap(refused)
        for size in (MAX_RPC_BYTES, 100_000):
            with pytest.raises(grpc.aio.AioRpcError):
                await swap(request(1, "n" * size), compression=grpc.Compression.Gzip)
    await server.stop(grace=None)
