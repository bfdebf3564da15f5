import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import COLUMNS, LIMITS, OPTIONAL, UNKNOWN, FlowBatch, Phase
from fogward_core.errors import InputError
from fogward_core.formats.json_messages import (
    MAX_MESSAGE_BYTES,
    flows_from_json,
    flows_to_json_lines,
    labels_from_json,
)
from tests.untimed import untimed

NOW = 1_700_000_000.0
FLOW = {"src": "192.168.1.20", "dst": "203.0.113.9", "protocol": "tcp"}


def read(value, first_id=0):
    return flows_from_json(json.dumps(value).encode(), NOW, first_id)


def test_three_keys_are_enough():
    flows = read(FLOW | {"src_bytes": None}, first_id=7)
    assert (flows.id[0], flows.protocol[0], flows.phase[0]) == (7, 6, Phase.END)
    assert (flows.start[0], flows.duration[0], flows.observed[0]) == (NOW, 0, NOW)
    assert {getattr(flows, name)[0] for name in OPTIONAL} == {UNKNOWN}


@pytest.mark.parametrize(
    ("times", "start", "observed"),
    [
        ({"duration": 5}, NOW - 5, NOW),
        ({"duration": 5, "start": 100}, 100, 105),
        ({"duration": 5, "observed": 100}, 95, 100),
        ({"duration": 5, "start": 100, "observed": 200}, 100, 200),
    ],
)
def test_missing_times_follow_from_the_given_ones(times, start, observed):
    flows = read(FLOW | times)
    assert (flows.start[0], flows.observed[0]) == (start, observed)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([FLOW, FLOW]),
        f"{json.dumps(FLOW)}\n{json.dumps(FLOW)}",
        f"\ufeff{json.dumps(FLOW)}\r\n\r\n{json.dumps(FLOW)}\r\n",
        json.dumps(FLOW, indent=2) * 2,
    ],
)
def test_arrays_lines_and_what_jq_prints(text):
    assert flows_from_json(text.encode(), NOW, 0).id.tolist() == [0, 1]


def test_ids_are_kept_exactly_or_counted_on():
    rows = [FLOW, FLOW | {"id": 2**63 + 1}, FLOW | {"id": str(2**64 - 1)}, FLOW]
    assert read(rows, first_id=2**64 - 2).id.tolist() == [2**64 - 2, 2**63 + 1, 2**64 - 1, 1]


def test_protocol_names_and_numbers():
    ipv6 = {"src": "fe80::1", "dst": "ff02::1"}
    rows = [
        {"protocol": "UDP"},
        {"protocol": 47},
        {"protocol": "icmp"},
        {"protocol": "icmp"} | ipv6,
    ]
    assert read([FLOW | row for row in rows]).protocol.tolist() == [17, 47, 1, 58]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("src", None),
        ("src", 3232235796),
        ("dst", "example.org"),
        ("dst", "10.0.0.01"),
        ("dst", "\ud800"),
        ("protocol", 256),
        ("protocol", "http"),
        ("protocol", True),
        ("src_port", 65536),
        ("dst_port", "80"),
        ("dst_port", 80.5),
        ("start", float("nan")),
        ("start", NOW * 1000),
        ("duration", float("inf")),
        ("duration", True),
        ("duration", 10**400),
        ("duration", NOW + 1),
        ("src_bytes", -1),
        ("dst_packets", [1]),
        ("id", 1e18),
        ("id", 2**64),
        ("id", "0x10"),
        ("phase", ["end"]),
        ("handshake", "yes"),
        ("src_mac", "00:17:88"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_value_refuses_the_message_and_names_row_and_key(key, value):
    with pytest.raises(InputError, match=f"^row 2: {key} is "):
        read([FLOW, FLOW | {key: value}])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b" \n", "empty"),
        (b'{"src": ', "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b"[[]]", "row 1: expected an object"),
        (b'{"dport": 80}', 'row 1: unknown key "dport"; did you mean "dst_port"'),
        (b"[" * 200_000, "nested too deeply"),
        (b"[" + b"{}," * 300_000 + b"{}]", "too many objects"),
        (b"9" * 10_000, "too many digits"),
        (b"[]" + b" " * MAX_MESSAGE_BYTES, "at most 1,048,576"),
    ],
    ids=range(9),
)
def test_a_bad_message_is_refused_with_its_cause(payload, cause):
    with pytest.raises(InputError, match=cause):
        flows_from_json(payload, NOW, 0)


def values_of(name):
    dtype = COLUMNS[name]
    if dtype.kind == "V":
        return st.ip_addresses().map(str).map(pack_address)
    if dtype.kind == "f":
        return st.floats(*LIMITS[name])
    return st.integers(*map(int, LIMITS.get(name, (0, np.iinfo(dtype).max))))


@untimed
@given(st.lists(st.fixed_dictionaries({name: values_of(name) for name in COLUMNS}), min_size=1))
def test_any_batch_survives_the_round_trip(rows):
    batch = FlowBatch.of(**{name: [row[name] for row in rows] for name in COLUMNS})
    back = flows_from_json(flows_to_json_lines(batch).encode(), NOW, 0)
    for name, dtype in COLUMNS.items():
        assert getattr(back, name).dtype == dtype
        assert getattr(back, name).tolist() == [row[name] for row in rows]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


def payloads(row, keys):
    changes = st.dictionaries(st.sampled_from(keys), ANY_JSON, max_size=2)
    values = ANY_JSON | changes.map(lambda changed: row | changed)
    return st.binary() | values.map(lambda value: json.dumps(value).encode())


@untimed
@given(payloads(FLOW, list(COLUMNS)))
def test_any_payload_gives_valid_flows_or_a_refusal(payload):
    try:
        flows = flows_from_json(payload, NOW, 0)
    except InputError as refusal:
        assert str(refusal).startswith(("row ", "the message "))
    else:
        flows.check()


def test_labels_as_lines_and_arrays():
    payload = b'{"id": "18446744073709551615", "attack": true}\n[{"id": 2, "attack": false}]'
    labels = labels_from_json(payload)
    assert (labels.id.tolist(), labels.attack.tolist()) == ([2**64 - 1, 2], [True, False])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"id": 1}', "row 1: attack is missing"),
        (b'{"id": 1, "attack": "false"}', 'row 1: attack is "false", not true or false'),
        (b'{"id": true, "attack": true}', "row 1: id is true"),
    ],
)
def test_a_bad_label_is_refused(payload, cause):
    with pytest.raises(InputError, match=cause):
        labels_from_json(payload)


@untimed
@given(payloads({"id": 1, "attack": True}, ["id", "attack"]))
def test_any_payload_gives_labels_or_a_refusal(payload):
    try:
        labels = labels_from_json(payload)
    except InputError as refusal:
        assert str(refusal).startswith(("row ", "the message "))
    else:
        assert (labels.id.dtype, labels.attack.dtype) == (np.uint64, np.bool_)
        assert labels.id.shape == labels.attack.shape
