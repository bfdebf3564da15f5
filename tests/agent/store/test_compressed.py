"""Long JSON lists, which are written and read one item at a time."""

import json

import pytest

from fogward_agent.store.compressed import compress, decompress_json_list, json_list
from fogward_core.errors import InputError


def items_in(text):
    return list(decompress_json_list({"list": compress(text)}, "list"))


@pytest.mark.parametrize("items", [[], [[]], [{"a": "],["}, [1, 2.5], None, "é"]])
def test_a_list_is_plain_json_both_ways(items):
    assert json.loads(json_list(iter(items))) == items
    assert items_in(json_list(items)) == items_in(json.dumps(items, indent=2).encode()) == items


@pytest.mark.parametrize("text", [b"", b"]", b",1]", b"{}", b"[1", b"[1,]", b"[1]2", b"[\xff]"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="no compressed JSON"):
        items_in(text)
