"""The shipped model against the ways in which real flow sources distort traffic."""

from dataclasses import replace

import numpy as np
import pytest

from fogward_core.base.flows import ACK, SYN, TCP, UDP, UNKNOWN, FlowBatch
from fogward_core.base.verdicts import Action, Labels
from fogward_generator.traffic.site import SimulatedSite
from tests.flows import T0, flows
from tests.sensors import new_node

DAY = 86_400
SCANNER, FLOODER, VICTIM = "10.9.0.1", "10.9.0.2", "10.9.0.3"
NO_ANSWER = {"dst_packets": 0, "dst_bytes": 0, "handshake": 0}


def sanctioned(node, batch, now=None):
    return {e.sanction.host for e in node.judge(batch, now).events if e.kind == "sanction"}


def scan(size, src=SCANNER, at=0.0):
    ports = 1 + np.arange(size) % 65_535
    knock = {"src_packets": 1, "src_bytes": 44, "tcp_flags": SYN, **NO_ANSWER}
    return flows(size, src, VICTIM, at, gap=0.005, dst_port=ports, **knock)


def sample(batch, one_in):
    """What an exporter reports if it sees each packet with a chance of one in so many."""
    random = np.random.default_rng(one_in)
    first = (random.random(len(batch)) < 1 / one_in) & (batch.src_packets > 0)
    later = random.binomial((batch.src_packets - 1).clip(0), 1 / one_in)
    sent, received = first + later, random.binomial(batch.dst_packets, 1 / one_in)
    flags = np.where(batch.handshake == 1, first * SYN | (later > 0) * ACK, batch.tcp_flags)
    seen = replace(
        batch,
        src_packets=sent,
        src_bytes=batch.src_bytes * sent // batch.src_packets.clip(1),
        dst_packets=received,
        dst_bytes=batch.dst_bytes * received // batch.dst_packets.clip(1),
        duration=batch.duration * (sent + received - 1).clip(0) / (sent + received + 1),
        tcp_flags=np.where(batch.protocol == TCP, flags, UNKNOWN).astype(np.int16),
        handshake=((received > 0) & (batch.handshake == 1)).astype(np.int8),
        refused=(batch.refused * (received > 0)).astype(np.int8),
        sampling=np.full(len(batch), one_in, np.int32),
    )
    return seen[sent > 0]


@pytest.mark.parametrize("one_in", [1, 10, 100, 1000])
def test_sampling_does_not_change_who_is_sanctioned(one_in):
    benign = SimulatedSite(0, seed=7).traffic(T0, T0 + 3600, []).flows
    benign = replace(benign, id=2**40 + np.arange(len(benign), dtype=np.uint64))
    torrent = {"src_packets": 600_000, "src_bytes": 300_000_000, "duration": 30.0}
    flood = flows(1, FLOODER, VICTIM, 900, protocol=UDP, **torrent, **NO_ANSWER)
    traffic = FlowBatch.concat([benign, scan(131_070, at=600), flood])
    traffic = traffic[np.argsort(traffic.observed)]
    seen = traffic if one_in == 1 else sample(traffic, one_in)
    assert sanctioned(new_node(), seen) == {SCANNER, FLOODER}


@pytest.mark.parametrize("step", [-14 * DAY, 365 * DAY])
def test_a_step_of_the_date_neither_lifts_sanctions_nor_stalls_detection(step):
    node = new_node()
    assert sanctioned(node, scan(1000), now=0) == {SCANNER}
    assert sanctioned(node, scan(1000, FLOODER, at=step), now=10) == {FLOODER}
    assert node.tick(11) == []
    assert [each.sanction.action for each in node.responder.standing(11)] == [Action.BLOCK] * 2


def test_a_peer_learns_from_a_scan_and_sanctions_nobody_for_it():
    here, there, attack = new_node("here"), new_node("there"), scan(1000)
    assert sanctioned(here, attack, now=0) == {SCANNER}
    here.teach(Labels(attack.id, np.ones(len(attack), bool)), 0)
    there.ledger.receive(here.ledger.draft(1000), 1000)
    assert "here" in there.ledger.digest()
    assert sanctioned(there, flows(20, SCANNER, gap=60), now=1000) == set()
    assert there.responder.standing(1000) == []
