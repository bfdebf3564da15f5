"""The swap of revocation lists that two processes make whenever one calls the other."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fogward_core.errors import InputError
from fogward_proto.pki.identity import KeyHolder
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.client import Channel
from fogward_proto.rpc.server import ServerCall
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import keys_pb2 as wire

SWAP_TIMEOUT = 10.0


class KeyService:
    """The gRPC service that swaps revocation lists.

    It answers a revoked key too, which is how its holder finds out.
    """

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    async def SwapLists(self, request: wire.RevocationList, _: ServerCall) -> wire.RevocationList:
        if request.crl:
            await self._keyring.take(request.crl)
        held = self._keyring.revocations
        crl = held.pem if held.number > request.number else b""
        return wire.RevocationList(number=held.number, crl=crl)


@asynccontextmanager
async def fleet_channel(
    keyring: Keyring, endpoint: Endpoint, expected: KeyHolder
) -> AsyncIterator[Channel]:
    """A `secure_channel` on which lists have been swapped. Raises RpcError.

    Keep it for one exchange only: TLS checks the other end's key just as it connects.
    """
    while True:
        demanded = keyring.revocations.first_good(expected.name)
        async with secure_channel(keyring.identity, endpoint, expected) as channel:
            await swap_lists(keyring, channel)
            if keyring.revocations.first_good(expected.name) == demanded:
                yield channel
                return


async def swap_lists(keyring: Keyring, channel: Channel) -> None:
    """Leaves both ends with the newer list. A refused list is logged, and fails no other call."""
    asking = wire.RevocationList(number=keyring.revocations.number)
    theirs = await channel.call("Keys.SwapLists", asking, SWAP_TIMEOUT)
    try:
        if theirs.crl:
            await keyring.take(theirs.crl)
        if (held := keyring.revocations).number > theirs.number:
            offer = wire.RevocationList(number=held.number, crl=held.pem)
            await channel.call("Keys.SwapLists", offer, SWAP_TIMEOUT)
    except InputError as error:
        keyring.warn_once("offered", f"refused a peer's list: {error}")
    except RpcError as error:
        if error.status is not Status.INVALID_ARGUMENT:
            raise
        keyring.warn_once("offering", "a peer refused our list; `fogward revoke --fleet` says why")
