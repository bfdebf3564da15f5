"""The limits on a gRPC message, which are checked before it is parsed.

The limit on bytes is not enough: 4 MiB of empty entries in a list take 130 MB once parsed.
"""

from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

MAX_RPC_BYTES = 4 * 2**20
MAX_FIELDS = 32_768  # the fullest gossip message has a quarter of this

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def parse_message(encoded: bytes, kind: Descriptor, count_fields: bool) -> Any:
    """Raises DecodeError for a message that is malformed, or has too many fields."""
    if count_fields and len(encoded) > 2 * MAX_FIELDS:  # a field takes at least two bytes
        _require_few_fields(memoryview(encoded), kind)
    return GetMessageClass(kind).FromString(encoded)


def _require_few_fields(whole: memoryview, descriptor: Descriptor | Any) -> None:
    waiting, fields = [(whole, descriptor)], 0
    while waiting:
        rest, descriptor = waiting.pop()
        while rest:
            if (fields := fields + 1) > MAX_FIELDS:
                raise DecodeError(f"the message has over {MAX_FIELDS:,} fields")
            tag, rest = _varint(rest)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                _, rest = _varint(rest)
            elif wire_type == _LENGTH_DELIMITED:
                size, rest = _varint(rest)
                if (field := descriptor.fields_by_number.get(number)) and field.message_type:
                    waiting.append((rest[:size], field.message_type))
                rest = rest[size:]
            elif wire_type in _FIXED_SIZES:
                rest = rest[_FIXED_SIZES[wire_type] :]
            else:
                raise DecodeError("the message is not protobuf 3")


def _varint(encoded: memoryview) -> tuple[int, memoryview]:
    value = 0
    for place, byte in enumerate(encoded[:10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, encoded[place + 1 :]
    raise DecodeError("the message is not protobuf 3")
