"""Rows of separated cells under a header, as programs and spreadsheets save them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import (
    MAX_LINE_LENGTH,
    FieldSet,
    NumberedLines,
    TextCells,
    plain_name,
)
from fogward_core.formats.text.conventions import FileConventions

SEPARATORS = "\t,;|"
_MAX_REMARK_LENGTH = 1000
_LABEL_JOINT = "   "  # IoT-23 joins its two label columns to Zeek's last one with spaces


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))


class TextTable:
    """Cuts the rows under one header into cells, and keeps them until they are taken."""

    def __init__(
        self, layout: FieldSet, header: list[str], separator: str, unset_mark: str
    ) -> None:
        """Raises InputError if rows under this header cannot be of the layout."""
        self.layout = layout
        self._separator = separator
        self._unset_mark = unset_mark
        self.is_from_zeek = False  # under Zeek's own header, whose times are always seconds
        self.header_line = 0
        self.has_ended = False  # another header has come
        self.lines: list[int] = []
        self._cells: list[str] = []  # row after row, so that a column is a slice
        titled = (place for place, name in enumerate(header) if name.strip())
        self._width = max(titled, default=0) + 1
        last, _, labels = header[self._width - 1].strip().partition(_LABEL_JOINT)
        self._labels_in_last_cell = bool(labels)
        names = [plain_name(name) for name in (*header[: self._width - 1], last)]
        self._places = {name: place for place, name in enumerate(names)}
        if why := layout.why_unusable(names):
            raise InputError(why)
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"the header has more than one column {twice[0][:40]!r}")

    def add_usual(self, lines: NumberedLines) -> tuple[int, str] | None:
        """Adds rows while they are as a program writes them. Returns the first line that is not."""
        separator, width, rows, note = self._separator, self._width, self._cells, self.lines.append
        for index, line in lines:
            if not line[:1].isdigit() or '"' in line or len(line) > MAX_LINE_LENGTH:
                return index, line
            if len(cells := line.split(separator)) != width:
                return index, line
            rows += cells
            note(index)
        return None

    def add(self, index: int, line: str) -> None:
        cells = split_cells(line, self._separator)
        if len(cells) != self._width:
            # A spreadsheet pads every row to its widest, and Zeek's #fields line has a cell more.
            if len(cells) < self._width or "".join(cells[self._width :]).strip():
                separator = "tabs" if self._separator == "\t" else repr(self._separator)
                raise InputError(
                    f"expected {self._width} columns separated by {separator}, found {len(cells)}"
                )
            del cells[self._width :]
        self.lines.append(index)
        self._cells += cells

    def is_remark(self, line: str) -> bool:
        """Whether a line has too little in it for a row, and so may be a title or a comment."""
        filled = [cell for cell in line.split(self._separator) if cell.strip(' "')]
        return len(filled) < 4 and len(line) <= _MAX_REMARK_LENGTH

    def take(self, file: FileConventions) -> TextCells:
        lines, cells, self.lines, self._cells = self.lines, self._cells, [], []

        def pick(field: str) -> list[str] | None:
            if (place := self._places.get(plain_name(field))) is None:
                return None
            column = cells[place :: self._width]
            if self._labels_in_last_cell and place == self._width - 1:
                return [cell.strip().partition(_LABEL_JOINT)[0] for cell in column]
            return column

        file.prefers_decimal_comma = self._separator == ";"  # which is why a spreadsheet chose it
        taken = TextCells(lines, pick, file, self._unset_mark)
        taken.later_cells = None if self.is_from_zeek else self._later_cells
        return taken

    def _later_cells(self, field: str, runs: Iterable[list[str]]) -> Iterator[list[str]]:
        """A field's cells in each run of later lines, until a header moves its column."""
        name = plain_name(field)
        place = self._places[name]
        for lines in () if self.has_ended else runs:
            found: list[str] = []
            for line in lines:
                cells = split_cells(line[:MAX_LINE_LENGTH], self._separator)
                if not any(map(str.isdigit, cells)) and name in map(plain_name, cells):
                    if list(map(plain_name, cells)).index(name) != place:
                        yield found
                        return
                elif len(cells) >= self._width:
                    found.append(cells[place])
            yield found
