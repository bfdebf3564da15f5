from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.addresses import pack_address
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.json_messages import names_from_json
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.codec import BadBatchError, BatchNumber
from fogward_proto.v1 import batches_pb2 as wire

NUMBER = BatchNumber(5, 7)
PLUG, CLOUD, ZEROS_LAST = map(pack_address, ("192.168.1.20", "203.0.113.7", "2001:db8::"))
NAMES = [
    NameRecord(1.7e9, NameKind.LOOKUP, PLUG, "a.example", (CLOUD, ZEROS_LAST)),
    NameRecord(2.5, NameKind.LOOKUP, PLUG, "b", (), LookupResult.NO_SUCH_NAME, 28, ZEROS_LAST, 255),
    NameRecord(3.0, NameKind.HOST_NAME, ZEROS_LAST, "hall lamp"),
]


def changed(**fields):
    table = wire.NameBatch.FromString(codec.encode_names(NAMES[:1], NUMBER))
    for name, value in fields.items():
        setattr(table, name, value)
    return table.SerializeToString()


@pytest.mark.parametrize("names", [NAMES, []])
def test_names_come_back_as_they_were_sent(names):
    assert codec.decode_names(codec.encode_names(names, NUMBER)) == (NUMBER, names)


def test_the_most_names_at_their_longest_fit_a_message():
    names = [NAMES[0]._replace(name="x" * 253, addresses=(CLOUD,) * 32)] * codec.MAX_BATCH_NAMES
    assert codec.decode_names(codec.encode_names(names, NUMBER))[1] == names
    with pytest.raises(ValueError, match="4,097 names"):
        codec.encode_names([*names, NAMES[0]], NUMBER)


def test_optional_columns_may_be_absent_and_a_name_is_spelled_one_way():
    absent = dict.fromkeys(("address_count", "addresses", "result", "query_type", "resolver"), b"")
    payload = changed(names=b"A.Example.", name_length=b"\x0a", mac=b"", **absent)
    assert codec.decode_names(payload)[1] == [NAMES[0]._replace(addresses=())]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"count": 4097}, "over the limit of 4,096"),
        ({"at": b"\xff" * 8}, "at is not between"),
        ({"kind": b"\x03"}, "kind is not between 0 and 2"),
        ({"result": b"\x03"}, "result is not between 0 and 2"),
        ({"mac": b"\x01" * 8}, "mac is not between"),
        ({"device": b""}, "device has 0 bytes"),
        ({"address_count": b"\x21", "addresses": CLOUD * 33}, "address_count is not between"),
        ({"addresses": CLOUD}, "addresses has 16 bytes, not 32"),
        ({"names": b"short"}, "names has 5 bytes, not 9"),
        ({"names": b"a.exa\x1b[2J"}, "printable ASCII"),
        ({"names": b"a.exampl\xe9"}, "printable ASCII"),
        ({"names": b"", "name_length": b"\0"}, "1 to 253"),
        ({"names": b"x" * 254, "name_length": b"\xfe"}, "1 to 253"),
    ],
)
def test_one_bad_value_refuses_the_message(fields, problem):
    with pytest.raises(BadBatchError, match=problem):
        codec.decode_names(changed(**fields))


@settings(deadline=None)
@given(st.integers(min_value=0), st.binary(min_size=1, max_size=3))
def test_a_damaged_message_raises_nothing_but_an_input_error(place, junk):
    payload = bytearray(codec.encode_names(NAMES, NUMBER))
    place %= len(payload)
    payload[place : place + len(junk)] = junk
    with suppress(InputError):
        assert all(each.name.isprintable() for each in codec.decode_names(bytes(payload))[1])


def test_json_gives_the_same_names():
    payload = b"""
    {"device": "192.168.1.20", "name": "A.example.", "addresses": ["203.0.113.7", "2001:db8::"]}
    {"device": "192.168.1.20", "name": "b", "at": 2.5, "result": "no_such_name", "query_type": 28,
     "resolver": "2001:db8::", "mac": "00:00:00:00:00:ff"}
    {"device": "2001:db8::", "name": "Hall lamp", "at": 3, "kind": "host_name", "mac": null}"""
    assert names_from_json(payload, now=1.7e9) == NAMES


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("", "row 1: name is missing"),
        (', "name": "a\\nb"', "printable ASCII"),
        (', "name": 7', "printable ASCII"),
        (', "name": "a", "kind": "dns"', 'not "lookup", "server_name" or "host_name"'),
        (', "name": "a", "addresses": "203.0.113.7"', "not a list"),
        (', "name": "a", "addresses": ["b"]', "one item is not an IP address"),
        (', "name": "a", "address": []', 'did you mean "addresses"'),
    ],
)
def test_a_bad_json_row_is_named(more, problem):
    with pytest.raises(InputError, match=problem):
        names_from_json(f'{{"device": "192.168.1.20"{more}}}'.encode(), now=0)
