"""A limit on the size of the packets that an MQTT client takes from its broker."""

from collections.abc import Callable

from fogward_proto.mqtt.codec import MAX_MESSAGE_BYTES

MAX_TOPIC_AND_ID_BYTES = 2 + 65_535 + 2
# One byte more, so that a shortened payload is still over the limit, whatever its topic.
MAX_PUBLISH_BYTES = MAX_TOPIC_AND_ID_BYTES + MAX_MESSAGE_BYTES + 1
MAX_CONTROL_BYTES = 1024  # the longest is a SUBACK, with a byte for each subscription

_PUBLISH, _QOS_2 = 3, 0x04
_MAX_HEADER_BYTES = 5
_READ_BYTES = 2**16


class PacketLimit:
    """Stands between a socket and an MQTT client, and shortens each message that is too large.

    MQTT 3.1.1 cannot tell a broker of a limit, paho holds a packet whole, and hanging up would
    only bring a retained message again. So most of such a payload is dropped as it arrives. The
    client still gets the topic and the id, and acknowledges the message as usual.
    """

    def __init__(self, receive: Callable[[int], bytes]) -> None:
        self._receive = receive
        self._header = b""  # as far as it has arrived
        self._ready = b""  # the header that the client is to see
        self._arriving = 0  # bytes of this packet that are still to come
        self._owed = 0  # how many of those the client expects

    def recv(self, size: int) -> bytes:
        """Reads like a non-blocking socket."""
        if not (self._ready or self._owed or self._read_header()):
            return b""
        if self._ready:
            part, self._ready = self._ready[:size], self._ready[size:]
            return part
        if self._arriving > self._owed and self._owed <= MAX_MESSAGE_BYTES + 1:
            return self._thinned(size)
        part = self._receive(min(size, self._owed, _READ_BYTES))
        self._arriving -= len(part)
        self._owed -= len(part)
        return part

    def _thinned(self, size: int) -> bytes:
        """Passes on a share of each piece, so that the client sees a live connection throughout."""
        if not (piece := self._receive(min(size, self._arriving, _READ_BYTES))):
            return b""
        share = self._owed * len(piece) // self._arriving
        self._arriving -= len(piece)
        self._owed -= share
        if not share:
            raise BlockingIOError
        return piece[:share]

    def _read_header(self) -> bool:
        """Reads a packet's type and length. Returns False at the end of the stream."""
        while len(self._header) < 2 or self._header[-1] & 0x80:
            if len(self._header) == _MAX_HEADER_BYTES:
                raise ConnectionError("the broker does not speak MQTT")
            if not (byte := self._receive(1)):
                return False
            self._header += byte
        (kind, *digits), self._header = self._header, b""
        self._arriving = sum((digit & 0x7F) << 7 * place for place, digit in enumerate(digits))
        # A client keeps QoS 2 messages until the broker releases them, and we never ask for any.
        if kind & _QOS_2 if kind >> 4 == _PUBLISH else self._arriving > MAX_CONTROL_BYTES:
            raise ConnectionError("the broker sent a packet that was not asked for")
        self._owed = min(self._arriving, MAX_PUBLISH_BYTES)
        self._ready = bytes([kind]) + _length_field(self._owed)
        return True


def _length_field(length: int) -> bytes:
    rest, digit = divmod(length, 0x80)
    return bytes([digit | 0x80]) + _length_field(rest) if rest else bytes([digit])
