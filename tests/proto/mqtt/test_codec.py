import re
from contextlib import suppress
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.addresses import address_column
from fogward_core.base.flows import COLUMNS, OPTIONAL, UNKNOWN, FlowBatch, Phase
from fogward_core.base.verdicts import Labels, Verdicts
from fogward_core.errors import InputError
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.codec import BatchNumber
from fogward_proto.v1 import batches_pb2 as wire

NUMBER = BatchNumber(2**64 - 1, 7)
FLOWS = FlowBatch.of(
    id=[1, 2**64 - 1],
    start=[1.7e9, 1.7e9 + 0.5],
    duration=0.25,
    src=address_column(["192.168.1.5", "2001:db8::"]),
    dst=address_column(["192.0.2.1", "::1"]),
    src_port=[40000, 65535],
    dst_port=443,
    protocol=6,
    src_packets=[UNKNOWN, 3],
    src_mac=[2**48 - 1, UNKNOWN],
)
VERDICTS = Verdicts(np.array([0, 2], np.uint8), np.array([0.0, 1.0]), np.array([-3.5, 9.0]))
LABELS = Labels(FLOWS.id, np.array([True, False]))


def decode_flows(payload):
    message = codec.unpack_flows(payload)
    return message.numbered, codec.join_flows([message])


MESSAGES = {
    decode_flows: codec.encode_flows(FLOWS, NUMBER),
    codec.decode_verdicts: codec.encode_verdicts(FLOWS.id, VERDICTS, NUMBER),
    codec.decode_labels: codec.encode_labels(LABELS, NUMBER),
}


def flows_with(**changes):
    message = wire.FlowBatch.FromString(MESSAGES[decode_flows])
    for name, value in changes.items():
        setattr(message, name, value)
    return message.SerializeToString()


@pytest.mark.parametrize("batch", [FLOWS, FLOWS[::-1], FLOWS[:1], FLOWS[:0]])
def test_flows_survive_the_trip(batch):
    numbered, decoded = decode_flows(codec.encode_flows(batch, NUMBER))
    assert numbered == NUMBER
    for name, dtype in COLUMNS.items():
        assert getattr(decoded, name).dtype == dtype
        assert getattr(decoded, name).tolist() == getattr(batch, name).tolist()


def test_verdicts_survive_the_trip():
    numbered, ids, verdicts = codec.decode_verdicts(MESSAGES[codec.decode_verdicts])
    assert (numbered, ids.tolist()) == (NUMBER, FLOWS.id.tolist())
    assert verdicts.action.tolist() == [0, 2]
    assert verdicts.strength.tolist() == [0, 1]
    assert verdicts.score.tolist() == [-3.5, 9]


def test_labels_survive_the_trip():
    numbered, labels = codec.decode_labels(codec.encode_labels(LABELS, BatchNumber(0, 0)))
    assert (numbered, labels.id.tolist()) == ((0, 0), FLOWS.id.tolist())
    assert (labels.attack.dtype, labels.attack.tolist()) == (bool, [True, False])


def test_absent_columns_take_their_defaults():
    _, batch = decode_flows(flows_with(**dict.fromkeys((*OPTIONAL, "phase", "observed"), b"")))
    assert batch.phase.tolist() == [Phase.END] * 2
    assert batch.observed.tolist() == [1.7e9 + 0.25, 1.7e9 + 0.75]
    assert all(getattr(batch, name).tolist() == [UNKNOWN] * 2 for name in OPTIONAL)


def test_the_proto_file_states_the_type_of_every_column():
    source = files("fogward_proto.v1").joinpath("batches.proto").read_text()
    flow_batch = source.partition("message FlowBatch")[2].partition("}")[0]
    stated = dict(re.findall(r"bytes (\w+) = \d+; +// (\w+)", flow_batch))
    expected = {name: dtype.name for name, dtype in COLUMNS.items()}
    assert stated == expected | {"src": "16", "dst": "likewise"}


def test_the_largest_batch_fits_a_message():
    row_bytes = sum(dtype.itemsize for dtype in COLUMNS.values())
    assert codec.MAX_BATCH_FLOWS * row_bytes + 1000 < codec.MAX_MESSAGE_BYTES


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"src": b""}, "src has 0 bytes"),
        ({"src_packets": bytes(8)}, "src_packets has 8 bytes"),
        ({"count": 2**32 - 1}, "over the limit"),
        ({"start": np.full(2, np.nan).tobytes()}, "start is nan"),
        ({"phase": b"\x00\x03"}, "flow 1: phase"),
    ],
)
def test_a_bad_batch_is_refused_with_its_number(changes, complaint):
    with pytest.raises(codec.BadBatchError, match=complaint) as refusal:
        decode_flows(flows_with(**changes))
    assert refusal.value.numbered == NUMBER


@pytest.mark.parametrize("decode", MESSAGES)
def test_empty_huge_and_misdirected_messages_are_refused(decode):
    misdirected = [payload for other, payload in MESSAGES.items() if other is not decode]
    for payload in (b"", b'{"id": 1}', bytes(codec.MAX_MESSAGE_BYTES + 1), *misdirected):
        with pytest.raises(InputError):
            decode(payload)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("decode", MESSAGES)
@settings(max_examples=300, deadline=None)
@given(at=st.integers(0, 250), cut=st.integers(0, 8), patch=st.binary(max_size=8))
def test_damage_is_refused_or_leaves_a_whole_table(decode, at, cut, patch):
    whole = MESSAGES[decode]
    at %= len(whole)
    with suppress(InputError):
        table = decode(whole[:at] + patch + whole[at + cut :])[-1]
        names = COLUMNS if isinstance(table, FlowBatch) else table.__slots__
        assert {len(getattr(table, name)) for name in names} == {len(table)}
