import logging
import time
from dataclasses import replace

import numpy as np

from fogward_agent.sources.conntrack.source import ConntrackSource
from fogward_agent.sources.queue import MAX_NAME_BYTES, FlowQueue, QueuedFlows, QueuedNames
from fogward_agent.sources.sequence_numbers import MAX_STREAMS, SequenceCheck, SequenceTracker
from fogward_core.base.addresses import address_column
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.verdicts import Labels
from fogward_proto.mqtt.codec import BatchNumber
from fogward_proto.runtime.logs import ThrottledLog
from tests.agent.harness import scan
from tests.agent.sources.context import context


def reports(count, answer=print, src=None):
    flows = scan(0, count)
    flows = replace(flows, src=address_column([src] * count)) if src else flows
    return QueuedFlows(flows, time.monotonic(), answer)


def sizes(arrivals):
    return [len(each.flows) for each in arrivals]


def test_the_queue_is_bounded_in_flows_sheds_its_oldest_and_frees_what_is_taken():
    queue, shed = FlowQueue(max_flows=10, max_bytes=2**20), []
    for count in (6, 4, 5):
        queue.offer("mqtt", reports(count), shed.append)
    assert (sizes(shed), sizes(queue.take(1)), sizes(queue.take(2**20))) == ([6], [4], [5])
    assert (queue.flows, queue.bytes, queue.filled.is_set()) == (0, 0, False)


def test_even_empty_messages_fill_the_queue():
    for empty in (reports(0), Labels(np.empty(0, np.uint64), np.empty(0, bool))):
        queue, shed = FlowQueue(max_flows=10, max_bytes=2**16), []
        for _ in range(1000):
            queue.offer("mqtt", empty, shed.append)
        assert 0 < len(queue) == 1000 - len(shed) < 1000


def test_a_flood_from_one_source_neither_delays_nor_displaces_another():
    queue, shed = FlowQueue(max_flows=10_000, max_bytes=2**24), []
    for count in (*[1000] * 20, 7, *[1000] * 20):
        queue.offer("conntrack" if count == 7 else "mqtt", reports(count), shed.append)
    assert set(sizes(shed)) == {1000}
    assert sorted(sizes(queue.take(150_000))) == [7, 1000, 1000]


def test_under_overload_the_busiest_sender_of_a_source_is_shed_first():
    queue, shed = FlowQueue(max_flows=5000, max_bytes=2**24), []
    flood, quiet = reports(990, None, "10.0.0.1").flows, reports(10, None, "10.0.0.2").flows
    for _ in range(50):
        queue.offer("netflow", QueuedFlows(FlowBatch.concat([flood, quiet]), 0.0), shed.append)
    lost = np.concatenate([each.flows.src for each in shed])
    # Only those that came before the first overflow.
    assert (lost == quiet.src[0]).sum() <= 6 * len(quiet) < (lost == flood.src[0]).sum() / 500


def test_under_overload_what_has_waited_long_is_shed():
    queue, shed = FlowQueue(max_flows=10, max_bytes=2**24), []
    for count, age in ((5, 9), (3, 9), (2, 0), (1, 0)):
        queue.offer("mqtt", QueuedFlows(scan(0, count), time.monotonic() - age, print), shed.append)
    assert (sizes(queue.take(2**20)), sizes(shed)) == ([2, 1], [5, 3])


def test_streams_are_numbered_apart():
    numbering = SequenceTracker()
    for stream, sequence, place in [
        (1, 0, SequenceCheck()),
        (2, 5, SequenceCheck(joined_late=5)),
        (1, 3, SequenceCheck(gap=2)),
        (1, 0, SequenceCheck(duplicate=True)),
        (1, 3, SequenceCheck(duplicate=True)),
        (1, 4, SequenceCheck()),
        (2, 6, SequenceCheck()),
    ]:
        assert numbering.check(BatchNumber(stream, sequence)) == place


def test_only_silent_streams_are_forgotten():
    numbering = SequenceTracker()
    for step in range(2 * MAX_STREAMS):
        assert numbering.check(BatchNumber(0, step)) == SequenceCheck()
        numbering.check(BatchNumber(1 + step, 0))
    assert numbering.check(BatchNumber(1, 0)) == SequenceCheck()


def test_complaints_are_rare_short_and_on_one_line(caplog):
    complaints = ThrottledLog(logging.getLogger("test"), quiet_seconds=3600)
    for _ in range(100):
        complaints.warn("first", "a\nb\x1b[2J")
        complaints.warn("second", "x" * 10_000)
    assert caplog.messages == [r"first: a\nb\x1b[2J", "second: " + "x" * 300]


def test_the_smallest_queue_takes_a_long_batch_whole():
    source = ConntrackSource(context(max_flows=1))
    source.offer(scan(0, 3000))
    taken = source.context.queue.take(2**24)
    assert (sizes(taken), source.read, source.lost) == ([1024, 1024, 952], 3000, 0)


def test_names_go_first_and_a_flood_of_them_sheds_only_its_own_source_s_names():
    queue, shed = FlowQueue(max_flows=10, max_bytes=2**16), []
    name = NameRecord(0.0, NameKind.LOOKUP, bytes(16), "x" * 200)
    flows, lone = reports(10), QueuedNames([name])
    queue.offer("mqtt", flows, shed.append)
    queue.offer("names", lone, shed.append)
    for _ in range(100):
        queue.offer("mqtt", QueuedNames([name] * 1000), shed.append)
    first, *flood, last = queue.take(1)
    assert (first, last) == (lone, flows)
    assert len(flood) + len(shed) == 100
    assert 0 < len(flood) * 1000 * 200 < MAX_NAME_BYTES
    assert (len(queue), queue.filled.is_set()) == (0, False)
