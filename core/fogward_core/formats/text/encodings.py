"""Decodes text in the encodings that programs and spreadsheets save it in."""

import codecs
import re

_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
# Excel's plain CSV is in Windows' code page, and so are its marks between thousands.
_GROUP_MARKS = ("\udca0", "\xa0"), ("\udc92", "\u2019")
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextDecoder(codecs.IncrementalDecoder):
    """UTF-8, or UTF-16 if its byte order mark comes first. Other bytes become U+FFFD."""

    def __init__(self) -> None:
        super().__init__()
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None

    def decode(self, piece: bytes, final: bool = False) -> str:  # type: ignore[override]
        if self._decoder is None:
            piece = self._head + piece
            if piece in (b"", b"\xff", b"\xfe") and not final:
                self._head = piece
                return ""
            if piece.startswith(_UTF16_MARKS):
                self._decoder = codecs.getincrementaldecoder("utf-16")("replace")
            else:
                self._decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        text = self._decoder.decode(piece, final)
        if text.isascii():
            return text
        for undecoded, mark in _GROUP_MARKS:
            text = text.replace(undecoded, mark)
        return _UNDECODED.sub("\ufffd", text)
