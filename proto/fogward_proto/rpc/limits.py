"""A limit on the number of fields in a gRPC message, checked before it is parsed.

The limit on bytes is not enough: 4 MiB of empty entries in a list take 130 MB once parsed.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message

log = logging.getLogger(__name__)

MAX_FIELDS = 32_768  # the fullest gossip message has a quarter of this

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_Parse = Callable[[bytes], Message]


class RequestLimit(grpc.aio.ServerInterceptor):
    """Fails a call whose request has too many fields, as gRPC fails one that it cannot parse."""

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler = await continuation(handler_call_details)
        return handler and handler._replace(
            request_deserializer=partial(_parse, handler.request_deserializer)
        )


def limit_replies(channel: grpc.aio.Channel) -> None:
    """Applies the limit to a channel's replies.

    A reply that is refused counts as an empty one, where gRPC would give the caller None.
    """

    def parse_or_empty(parse: _Parse, encoded: bytes) -> Message:
        try:
            return _parse(parse, encoded)
        except DecodeError as error:
            log.warning("passed over a reply: %s", error)
            return parse(b"")

    def limited(make: Callable[..., Any], method: str, **options: Any) -> Any:
        if parse := options.get("response_deserializer"):
            options["response_deserializer"] = partial(parse_or_empty, parse)
        return make(method, **options)

    for kind in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
        setattr(channel, kind, partial(limited, getattr(channel, kind)))


def _parse(parse: _Parse, encoded: bytes) -> Message:
    if len(encoded) > 2 * MAX_FIELDS:  # a field takes at least two bytes
        _require_few_fields(memoryview(encoded), parse(b"").DESCRIPTOR)
    return parse(encoded)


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
