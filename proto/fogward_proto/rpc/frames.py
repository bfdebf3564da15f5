"""Splits what an HTTP/2 connection receives into frames, for h2 to take one at a time.

Left to itself, h2 gathers 16 MB of a frame or 1 MB of headers before it refuses them, and one bad
frame loses the good ones that came with it.
"""

from collections.abc import Iterator

from h2.exceptions import FrameTooLargeError

MAX_FRAME_BYTES = 2**14  # which every end of HTTP/2 takes; it is also our limit on a call's headers
GOAWAY = 7

_CONTINUATION = 9  # a further frame of the same headers
_HEAD_BYTES, _PREFACE_BYTES = 9, 24


class FrameSplitter:
    """Holds the part of a frame that has come so far. A server first receives a preface."""

    def __init__(self, is_server: bool) -> None:
        self._preface_left = _PREFACE_BYTES if is_server else 0
        self._unread, self._size = bytearray(), 0

    def split(self, received: bytes) -> Iterator[tuple[int | None, bytes]]:
        """Yields each whole frame after its type, and the preface after None. Raises H2Error."""
        if preface := received[: self._preface_left]:
            self._preface_left -= len(preface)
            yield None, preface
        self._unread += received[len(preface) :]
        while len(self._unread) >= _HEAD_BYTES:
            length, kind = int.from_bytes(self._unread[:3]), self._unread[3]
            if (size := length + (self._size if kind == _CONTINUATION else 0)) > MAX_FRAME_BYTES:
                raise FrameTooLargeError
            if len(self._unread) < (end := _HEAD_BYTES + length):
                return
            frame, self._size = bytes(self._unread[:end]), size
            del self._unread[:end]
            yield kind, frame


def last_stream_taken(goaway: bytes) -> int:
    """The number of the last call that a server will answer before it hangs up."""
    return int.from_bytes(goaway[_HEAD_BYTES:][:4]) % 2**31
