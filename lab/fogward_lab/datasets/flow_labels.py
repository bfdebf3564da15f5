"""The labels in a flow log, which a gateway's readers pass over."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import UNSET_MARKS, plain_name
from fogward_core.formats.text.json_records import decode_record
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.tables import SEPARATORS, split_cells
from fogward_lab.datasets.sheet_files import open_text

BENIGN = "Benign"

_CHUNK_LINES = 20_000
_LABEL_COLUMNS = "label", "detailedlabel", "detlabel"
_LABEL_SEPARATOR = "   "  # IoT-23 joins its labels to Zeek's last column with it
# Zeek logs say Benign or Malicious; Argus logs say flow=From-Normal-V42 or flow=From-Botnet-V42.
_VERDICT = re.compile(
    r"(?i)(flow=)?(from-)?((?P<benign>benign|normal)|malicious|attack|(?P<kind>malware|botnet))\b"
)


def classes_by_flow(path: Path) -> dict[int, str]:
    """Each flow's class, by its id. Flows labelled neither benign nor an attack are absent."""
    classes: dict[int, str] = {}
    parser = LogParser()
    with open_text(path) as text:
        for label, lines in _by_label(line.rstrip("\n") for line in text):
            # The parser may drop lines, so only those of one label go through it together.
            ids = parser.parse(lines).flows.id.tolist()
            if name := class_of(label):
                classes |= dict.fromkeys(ids, name)
    return classes


def class_of(label: tuple[str, ...]) -> str | None:
    """The class that a label and its details name, or None if they give no verdict."""
    if not label or not (verdict := _VERDICT.match(label[0])):
        return None
    if verdict["benign"]:
        return BENIGN
    return "-".join(label[1:]) or (verdict["kind"] or "Malicious").capitalize()


def _by_label(lines: Iterable[str]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Groups the lines by their label. A header comes alone, in its place."""
    remaining, separator = iter(lines), ""
    places: dict[int, int] = {}
    while block := list(islice(remaining, _CHUNK_LINES)):
        groups = defaultdict(list)
        for line in block:
            if line.lstrip().startswith("{"):
                groups[_in_json(line)].append(line)
            elif not line[:1].isdigit() and (header := _header(line)):
                yield from groups.items()
                yield (), [line]
                groups.clear()
                separator, places = header
            else:
                groups[_in_row(split_cells(line, separator), places) if places else ()].append(line)
        yield from groups.items()


def _header(line: str) -> tuple[str, dict[int, int]] | None:
    """The separator, and for each cell with labels how many other values come first in it."""
    separator = max(SEPARATORS, key=line.count)
    cells = split_cells(line, separator)
    if is_zeek := plain_name(cells[0]) == "fields":
        del cells[0]
    names = [list(map(plain_name, cell.strip().split(_LABEL_SEPARATOR))) for cell in cells]
    places = {
        place: joined.index(wanted)
        for wanted in reversed(_LABEL_COLUMNS)
        for place, joined in enumerate(names)
        if wanted in joined
    }
    return (separator, dict(reversed(places.items()))) if places or is_zeek else None


def _in_row(cells: list[str], places: dict[int, int]) -> tuple[str, ...]:
    held = [(cells[place], first) for place, first in places.items() if place < len(cells)]
    return _nonempty(
        part for cell, first in held for part in cell.strip().split(_LABEL_SEPARATOR)[first:]
    )


def _in_json(line: str) -> tuple[str, ...]:
    with suppress(InputError):  # the gateway's reader reports such a line
        record = {plain_name(key): value for key, value in decode_record(line.strip()).items()}
        return _nonempty(str(record.get(name, "")) for name in _LABEL_COLUMNS)
    return ()


def _nonempty(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for part in parts if (word := part.strip()) not in {*UNSET_MARKS, "(empty)"})
