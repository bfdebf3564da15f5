"""Bounds the work on a file that holds hardly any flows."""

from fogward_core.formats.unpacking import UnpackedFile

FREE_LINES = 20_000
LINES_A_FLOW = 10
STORED_BYTES_A_LINE = 4  # a line that says anything new takes more, however well it is packed


class JunkLimit:
    """Abandons a file once its lines or records outnumber what its size and flows account for.

    A few kilobytes of gzip can hold millions of useless lines. A real log pays for its own with
    its size on disk, whether they are damaged, of another log, or events that are no flows.
    """

    def __init__(self, content: UnpackedFile) -> None:
        self.reached = False
        self._content = content
        self._lines = self._flows = self._damaged = 0

    def count(self, lines: int = 0, flows: int = 0, damaged: int = 0) -> None:
        """`damaged` lines, which are the slowest, are not paid for by size until a flow comes."""
        self._lines += lines
        self._flows += flows
        self._damaged += damaged
        paid = LINES_A_FLOW * self._flows + self._content.stored_bytes // STORED_BYTES_A_LINE
        if self._lines > FREE_LINES + paid or (self._damaged > FREE_LINES and not self._flows):
            self.reached = True
            self._content.abandon("too little of the file is flows")
