import pytest

from fogward_core.federation.gossip.exchange import Offer, SummaryBatch
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_lab.simulator.sizes import PORT, blank_sealed, reply_bytes, request_bytes
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.sealing import seal
from fogward_proto.rpc.gossip_messages import (
    WIRE_VERSION,
    callable_address,
    offer_fields,
    read_offer,
)
from fogward_proto.v1 import gossip_pb2 as wire

OFFER = Offer(
    "basis",
    {"a": Version(0, 1), "node-200": Version(3, 2**40)},
    [("a", "10.0.0.1:7470", 1.5), ("b", "[fd00::2]:1", 300.0), ("c", "barn.lan:7470", 2.0)],
)


@pytest.mark.parametrize("message", [wire.SwapRequest, wire.SwapReply])
def test_an_offer_survives_the_wire_and_a_bad_name_spoils_no_other(message):
    spoilt = OFFER._replace(rumours=[("\x1b[2J", "10.0.0.9:1", 0), *OFFER.rumours])
    sent = message(**offer_fields(spoilt)).SerializeToString()
    assert read_offer(message.FromString(sent), same_host=False) == OFFER


@pytest.mark.parametrize(
    "text",
    [
        *("", "10.0.0.1", "10.0.0.1:0", ":7470", "unix:/run/x:1", "a b:1", "a" * 300 + ":1"),
        *("0.0.0.0:1", "[::]:1", "224.0.0.1:1", "169.254.0.9:1", "[::ffff:169.254.0.9]:1"),
        *("[fe80::1]:1", "[fd00::1%eth0]:1"),
    ],
)
def test_what_is_no_address_of_a_node_is_dropped(text):
    assert callable_address(text, same_host=True) == ""


@pytest.mark.parametrize("text", ["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "localhost:1"])
def test_loopback_is_believed_only_over_loopback(text):
    assert [callable_address(text, same_host) for same_host in (True, False)] == [text, ""]


def test_the_simulator_counts_the_bytes_of_the_real_messages(tmp_path):
    create_fleet(tmp_path, 1)
    summary = Summary("node-1", Version(0, 1), "basis", {})
    real, blank = seal(summary, Identity.load(tmp_path / "node-1")), blank_sealed(summary)
    assert len(blank.sealed) == pytest.approx(len(real.sealed), abs=10)
    request = wire.SwapRequest(wire_version=WIRE_VERSION, port=PORT, **offer_fields(OFFER))
    reply = wire.SwapReply(sealed=[real.sealed] * 2, more=True, **offer_fields(OFFER))
    assert request_bytes(OFFER, opening=True) == request.ByteSize()
    assert reply_bytes(OFFER, SummaryBatch([real] * 2, True)) == reply.ByteSize()
