"""Bytes that arrive in pieces, cut into lines of bounded length."""

import codecs
import io

LONGEST_LINE = 65_536  # characters


class LineSplitter:
    """Holds back half a line until its rest arrives.

    A line over LONGEST_LINE comes out as soon as it is known to be too long, and the rest of it is
    dropped as it arrives. What comes out is still over the limit, which is how a parser can tell.
    """

    def __init__(self) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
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
        if len(lines[-1]) > LONGEST_LINE:
            self._unfinished, self._dropping = "", True
        else:
            self._unfinished = lines.pop()
        return lines
