"""The swap of revocation lists that two processes make whenever one calls the other."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from fogward_core.errors import InputError
from fogward_proto.pki.identity import KeyHolder
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.tls import MAX_RPC_BYTES, secure_channel, secure_server
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import keys_pb2 as wire
from fogward_proto.v1 import keys_pb2_grpc as rpc

SWAP_TIMEOUT = 10.0


class KeyService(rpc.KeysServicer):
    """The gRPC service that swaps revocation lists.

    It answers a revoked key too, which is how its holder finds out.
    """

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    async def SwapLists(
        self, request: wire.RevocationList, context: grpc.aio.ServicerContext[Any, Any]
    ) -> wire.RevocationList:
        if request.crl:
            try:
                await self._keyring.take(request.crl)
            except InputError as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        held = self._keyring.revocations
        crl = held.pem if held.number > request.number else b""
        return wire.RevocationList(number=held.number, crl=crl)


def fleet_server(keyring: Keyring, listen: Endpoint) -> grpc.aio.Server:
    """A `secure_server` that follows renewals and swaps lists. Check `keyring.caller`."""
    server = secure_server(keyring.identity, listen, lambda: keyring.identity)
    rpc.add_KeysServicer_to_server(KeyService(keyring), server)
    return server


@asynccontextmanager
async def fleet_channel(
    keyring: Keyring, endpoint: Endpoint, expected: KeyHolder, reply_bytes: int = MAX_RPC_BYTES
) -> AsyncIterator[grpc.aio.Channel]:
    """A `secure_channel` on which lists have been swapped. Raises AioRpcError.

    Keep it for one exchange only: TLS checks the other end's key just as it connects.
    """
    while True:
        demanded = keyring.revocations.first_good(expected.name)
        async with secure_channel(keyring.identity, endpoint, expected, reply_bytes) as channel:
            await swap_lists(keyring, channel)
            if keyring.revocations.first_good(expected.name) == demanded:
                yield channel
                return


async def swap_lists(keyring: Keyring, channel: grpc.aio.Channel) -> None:
    """Leaves both ends with the newer list. A refused list is logged, and fails no other call."""
    swap = rpc.KeysStub(channel).SwapLists
    asking = wire.RevocationList(number=keyring.revocations.number)
    theirs = await swap(asking, timeout=SWAP_TIMEOUT)
    try:
        if theirs.crl:
            await keyring.take(theirs.crl)
        if (held := keyring.revocations).number > theirs.number:
            offer = wire.RevocationList(number=held.number, crl=held.pem)
            await swap(offer, timeout=SWAP_TIMEOUT)
    except InputError as error:
        keyring.warn_once("offered", f"refused a peer's list: {error}")
    except grpc.aio.AioRpcError as error:
        if error.code() is not grpc.StatusCode.INVALID_ARGUMENT:
            raise
        keyring.warn_once("offering", "a peer refused our list; `fogward revoke --fleet` says why")
