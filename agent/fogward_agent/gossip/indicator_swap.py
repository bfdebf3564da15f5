"""Both ends of the rpc SwapIndicators."""

from collections.abc import Awaitable, Callable

from fogward_agent.gossip.indicators import FleetIndicators
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import (
    ID_BYTES,
    MAX_PER_MESSAGE,
    MAX_STATEMENTS,
    IndicatorTable,
)
from fogward_proto.v1 import gossip_pb2 as wire

MAX_SWAPS = 2 + MAX_STATEMENTS // MAX_PER_MESSAGE

Send = Callable[[wire.IndicatorSwap], Awaitable[wire.IndicatorSwap]]


async def answer_swap(
    indicators: FleetIndicators, request: wire.IndicatorSwap, peer: str
) -> wire.IndicatorSwap:
    theirs = _known_to(request)
    await indicators.hear(request.sealed, peer)
    return _message(indicators.table, theirs)


async def swap_indicators(indicators: FleetIndicators, send: Send, peer: str) -> None:
    """Swaps until neither end gains any more. A statement that is refused is offered once."""
    table, offered = indicators.table, set[bytes]()
    request = wire.IndicatorSwap(known=b"".join(table.known()))
    for _ in range(MAX_SWAPS):
        reply = await send(request)
        has_more = (
            await indicators.hear(reply.sealed, peer) and len(reply.sealed) == MAX_PER_MESSAGE
        )
        offered |= _known_to(reply) & table.held.keys()
        request = _message(table, offered)
        if not (request.sealed or has_more):
            return
        offered |= {each.id for each in table.lacking(offered)[:MAX_PER_MESSAGE]}


def _message(table: IndicatorTable, theirs: set[bytes]) -> wire.IndicatorSwap:
    sealed = [each.sealed for each in table.lacking(theirs)[:MAX_PER_MESSAGE]]
    return wire.IndicatorSwap(known=b"".join(table.known()), sealed=sealed)


def _known_to(message: wire.IndicatorSwap) -> set[bytes]:
    if len(known := message.known) > 2 * MAX_STATEMENTS * ID_BYTES:
        raise InputError(f"a list of {len(known) // ID_BYTES:,} indicators is too long")
    return {known[start : start + ID_BYTES] for start in range(0, len(known), ID_BYTES)}
