"""Cuts bytes that arrive in pieces into lines, or into JSON objects, of bounded length."""

import io
import json
import re

from fogward_core.formats.text.cells import MAX_LINE_LENGTH as MAX_LINE_LENGTH
from fogward_core.formats.text.encodings import TextDecoder
from fogward_core.formats.text.json_records import DECODER

_OPENING = re.compile(r"\s*(\[\s*([{\]]|$)|\{\s*\n\s)", re.ASCII)
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")
_NEXT_OBJECT = re.compile(r"\}[\s,]{0,100}(?=\{)")
_MAX_FLAT_LENGTH = 4000
_MAX_GAP = 101


class LineSplitter:
    """Cuts text into lines, and holds back half a line until its rest arrives.

    A line over MAX_LINE_LENGTH comes out as soon as it is known to be too long, and the rest of it
    is dropped as it arrives. What comes out is still over the limit, which is how a parser can
    tell.
    """

    def __init__(self) -> None:
        self._decoder = io.IncrementalNewlineDecoder(TextDecoder(), translate=True)
        self._unfinished = ""
        self._dropping = False

    def feed(self, piece: bytes) -> list[str]:
        return self._split(self._decoder.decode(piece))

    def finish(self) -> list[str]:
        """The last line, if the text ended without a line break."""
        lines = self._split(self._decoder.decode(b"", final=True))
        return [*lines, self._unfinished] if self._unfinished else lines

    def _split(self, text: str) -> list[str]:
        if self._dropping:
            _, line_break, text = text.partition("\n")
            self._dropping = not line_break
        lines = (self._unfinished + text).split("\n")
        if len(lines[-1]) > MAX_LINE_LENGTH:
            self._unfinished, self._dropping = "", True
        else:
            self._unfinished = lines.pop()
        return lines


def is_json_document(head: bytes) -> bool:
    return _OPENING.match(TextDecoder().decode(head)) is not None


class ObjectSplitter:
    """Cuts JSON that is not one object a line, such as an array or jq's output, into objects.

    It works as LineSplitter does, and under the same limit. What is no object comes out as one
    line, which ends where another object seems to begin.
    """

    def __init__(self) -> None:
        self._decoder = TextDecoder()
        self._text = ""
        self._dropping = False

    def feed(self, piece: bytes) -> list[str]:
        self._text += self._decoder.decode(piece)
        return self._split(held_back=MAX_LINE_LENGTH)

    def finish(self) -> list[str]:
        return self._split(held_back=0)

    def _split(self, held_back: int) -> list[str]:
        text, at, objects = self._text, 0, []
        while len(text) - at > held_back:
            if self._dropping:
                found = _NEXT_OBJECT.search(text, at)
                at = found.end() if found else len(text) - min(held_back, _MAX_GAP)
                self._dropping = not found
            elif _is_flat_object(flat := text[at : text.find("}", at, at + _MAX_FLAT_LENGTH) + 1]):
                objects.append(flat)
                at += len(flat)
                at += 2 * text.startswith(",\n", at)
            elif (gap := _BETWEEN_OBJECTS.match(text, at)) and gap[0]:
                at = gap.end()
            else:
                window = text[at : at + MAX_LINE_LENGTH + 1]
                length = _length_of_object(window)
                self._dropping = length > MAX_LINE_LENGTH
                objects.append(window[:length])
                at += length
        self._text = text[at:]
        return [piece.replace("\n", " ").replace("\r", " ") for piece in objects]


def _is_flat_object(text: str) -> bool:
    """The usual record, told without decoding it twice. With no escape, quotes come in pairs."""
    return text.rfind("{") == 0 and "\\" not in text and text.count('"') % 2 == 0


def _length_of_object(window: str) -> int:
    try:
        return DECODER.raw_decode(window)[1]
    except (json.JSONDecodeError, RecursionError):
        found = _NEXT_OBJECT.search(window)
        return found.end() if found else len(window)
