"""The packets of MQTT 3.1.1 that a client with a clean session at QoS 1 sends and reads.

A general client costs more for each message than judging the flow in it does, and holds a message
of any size whole. The section numbers are those of the OASIS standard.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fogward_proto.mqtt.codec import MAX_MESSAGE_BYTES

CONNECT, CONNACK, PUBLISH, PUBACK, SUBSCRIBE, SUBACK, PINGRESP = 1, 2, 3, 4, 8, 9, 13
PING_PACKET, DISCONNECT_PACKET = b"\xc0\0", b"\xe0\0"
MAX_TEXT_BYTES = MAX_PACKET_ID = 65_535
MAX_CONTROL_BYTES = 1024  # the longest is a SUBACK, with a byte for each subscription
SUBSCRIPTION_REFUSED = 0x80

_RETAIN, _QOS_1, _QOS_2 = 0x01, 0x02, 0x04  # of a PUBLISH (3.3.1)
_CLEAN_SESSION, _RETAINED_WILL_AT_QOS_1, _PASSWORD, _USERNAME = 0x02, 0x2C, 0x40, 0x80  # (3.1.2)
_MAX_LENGTH_BYTES = 4
_MAX_TOPIC_AND_ID_BYTES = 2 + MAX_TEXT_BYTES + 2
MAX_PUBLISH_BYTES = _MAX_TOPIC_AND_ID_BYTES + MAX_MESSAGE_BYTES


class Will(NamedTuple):
    """What the broker publishes, and retains, if the client is cut off."""

    topic: str
    payload: bytes


class Message(NamedTuple):
    """A PUBLISH packet that has arrived."""

    topic: bytes
    payload: bytes | None  # None if it was over MAX_MESSAGE_BYTES
    retained: bool
    packet_id: int | None  # None at QoS 0, which takes no acknowledgement


class Reply(NamedTuple):
    """Any other packet that has arrived."""

    kind: int
    body: bytes


def connect(
    client_id: str, keepalive: int, will: Will | None, username: str | None, password: str | None
) -> bytes:
    flags, fields = _CLEAN_SESSION, [client_id.encode()]
    if will:
        flags |= _RETAINED_WILL_AT_QOS_1
        fields += will.topic.encode(), will.payload
    if username:
        flags |= _USERNAME
        fields.append(username.encode())
    if username and password is not None:
        flags |= _PASSWORD
        fields.append(password.encode())
    header = _text(b"MQTT") + bytes([4, flags]) + keepalive.to_bytes(2)
    return _packet(CONNECT << 4, header + b"".join(map(_text, fields)))


def subscribe(packet_id: int, topics: Sequence[str]) -> bytes:
    filters = b"".join(_text(topic.encode()) + b"\x01" for topic in topics)
    return _packet(SUBSCRIBE << 4 | _QOS_1, packet_id.to_bytes(2) + filters)


def publish(packet_id: int, topic: str, payload: bytes, retain: bool) -> bytes:
    if not topic or "+" in topic or "#" in topic:  # the broker would hang up at every try
        raise ValueError(f"a message's topic cannot be empty or hold wildcards: {topic!r}")
    body = _text(topic.encode()) + packet_id.to_bytes(2) + payload
    return _packet(PUBLISH << 4 | _QOS_1 | retain, body)


def acknowledge(packet_id: int) -> bytes:
    return b"\x40\x02" + packet_id.to_bytes(2)


def topic_matches(topic_filter: str, topic: str) -> bool:
    """Whether a subscription covers a topic: `+` stands for one level, and `#` for the rest."""
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    if len(wanted) != len(levels):
        return False
    return all(each in ("+", level) for each, level in zip(wanted, levels, strict=True))


class PacketReader:
    """Cuts the bytes from a broker into packets, and holds at most one message of a usable size.

    MQTT 3.1.1 cannot tell a broker of a limit, and hanging up would only bring a retained message
    again. So a payload that is too large is dropped as it arrives, and acknowledged as usual.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._dropped = 0  # bytes of the unfinished packet's payload

    def read(self, received: bytes) -> Iterator[Message | Reply]:
        """The packets that these bytes complete. Raises ConnectionError at one that is wrong."""
        buffer = self._buffer
        buffer += received
        while header := _fixed_header(buffer):
            first, start, length = header
            end = start + length - self._dropped
            if len(buffer) < end:
                if length > MAX_PUBLISH_BYTES:
                    self._dropped += max(len(buffer) - start - _MAX_TOPIC_AND_ID_BYTES, 0)
                    del buffer[start + _MAX_TOPIC_AND_ID_BYTES :]
                return
            body, self._dropped = bytes(buffer[start:end]), 0
            del buffer[:end]
            yield (
                _message(first, body, length) if first >> 4 == PUBLISH else Reply(first >> 4, body)
            )


def _fixed_header(buffer: bytearray) -> tuple[int, int, int] | None:
    """The first byte, and the body's place and length, once they have arrived (2.2)."""
    length = 0
    for place, digit in enumerate(buffer[1 : 1 + _MAX_LENGTH_BYTES]):
        length |= (digit & 0x7F) << 7 * place
        if digit < 0x80:
            first = buffer[0]
            if first & _QOS_2 if first >> 4 == PUBLISH else length > MAX_CONTROL_BYTES:
                raise ConnectionError("the broker sent a packet that was not asked for")
            return first, place + 2, length
    if len(buffer) > _MAX_LENGTH_BYTES:
        raise ConnectionError("the broker does not speak MQTT")
    return None


def _message(first: int, body: bytes, length: int) -> Message:
    topic_end = 2 + int.from_bytes(body[:2])
    start = topic_end + 2 if first & _QOS_1 else topic_end
    if start > length:
        raise ConnectionError("the broker sent a message that is cut short")
    packet_id = int.from_bytes(body[topic_end:start]) if first & _QOS_1 else None
    payload = body[start:] if length - start <= MAX_MESSAGE_BYTES else None
    return Message(body[2:topic_end], payload, bool(first & _RETAIN), packet_id)


def _text(text: bytes) -> bytes:
    return len(text).to_bytes(2) + text


def _packet(first: int, body: bytes) -> bytes:
    header, length = [first], len(body)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + body
