"""The bytes that messages take in protobuf.

Left out are TLS and its handshake, HTTP/2, TCP, IP, and the swap of revocation lists.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from fogward_core.federation.gossip.exchange import Offer, SummaryBatch
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_proto.pki.sealing import encode_summary
from fogward_proto.rpc.gossip_messages import WIRE_VERSION
from fogward_proto.v1 import gossip_pb2 as wire

PORT = 7470
SIGNATURE_BYTES, CERTIFICATE_BYTES = 71, 496


def blank_sealed(summary: Summary) -> Summary:
    """The summary in an envelope of the real size, with zeros for the signature and certificate."""
    envelope = wire.SealedSummary(
        body=encode_summary(summary),
        signature=bytes(SIGNATURE_BYTES),
        certificate=bytes(CERTIFICATE_BYTES),
    )
    return replace(summary, sealed=envelope.SerializeToString())


def request_bytes(offer: Offer, opening: bool) -> int:
    head = wire.SwapRequest(
        basis=offer.basis, wire_version=WIRE_VERSION, port=PORT, follow_up=not opening
    )
    return head.ByteSize() + _list_bytes(offer)


def reply_bytes(offer: Offer, batch: SummaryBatch) -> int:
    head = wire.SwapReply(basis=offer.basis, more=batch.more)
    return head.ByteSize() + _list_bytes(offer) + summary_bytes(batch.summaries)


def summary_bytes(summaries: Sequence[Summary]) -> int:
    return sum(_sealed(len(each.sealed)) for each in summaries)


def _list_bytes(offer: Offer) -> int:
    """The size of an offer's members and digest. Protobuf lays fields end to end, so sizes add."""
    members = sum(_member(name, address) for name, address, _ in offer.rumours)
    return members + sum(map(_digest_entry, offer.digest.items()))


@lru_cache(maxsize=2**12)
def _member(name: str, address: str) -> int:
    return wire.SwapRequest(members=[wire.Member(name=name, address=address, age=1)]).ByteSize()


@lru_cache(maxsize=2**14)
def _digest_entry(entry: tuple[str, Version]) -> int:
    origin, version = entry
    return wire.SwapRequest(digest={origin: wire.Version(**version._asdict())}).ByteSize()


@lru_cache(maxsize=2**10)
def _sealed(length: int) -> int:
    return wire.PushRequest(sealed=[bytes(length)]).ByteSize()
