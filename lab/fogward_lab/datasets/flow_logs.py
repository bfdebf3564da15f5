"""The data set `flows`: labelled flow logs, as a gateway would have seen them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from fogward_agent.replay.node import ReplayNode, read_files
from fogward_core.arrays import Array, Floats
from fogward_core.base.addresses import PRIVATE_RANGES, format_address
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.formats.files import NoFlows, Skipped
from fogward_core.formats.text.cells import UNSET_MARKS, plain_name
from fogward_core.formats.text.json_records import decode_record
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.tables import SEPARATORS, split_cells
from fogward_core.models.priors import read_prior
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.sheet_files import open_text
from fogward_lab.datasets.table import Table, gateway_table

BENIGN = "Benign"

_CHUNK_LINES = 20_000
_LABEL_COLUMNS = "label", "detailedlabel", "detlabel"
_LABEL_SEPARATOR = "   "  # IoT-23 joins its labels to Zeek's last column with it
# Zeek logs say Benign or Malicious; Argus logs say flow=From-Normal-V42 or flow=From-Botnet-V42.
_VERDICT = re.compile(
    r"(?i)(flow=)?(from-)?((?P<benign>benign|normal)|malicious|attack|(?P<kind>malware|botnet))\b"
)


class _RecordingDetector(Pooled):
    """The default detector, which keeps the features that it is shown."""

    def __init__(self) -> None:
        super().__init__(DIMENSION, read_prior("starter"))
        self.shown: list[Array] = []

    def decide(self, features: Floats) -> Verdicts:
        self.shown.append(features.astype(np.float32))
        return super().decide(features)


def read_flow_log(path: Path, options: Options) -> Table:
    """Computes a log's features by replaying it through a new node.

    The node's habits follow its own verdicts. The labels are joined on afterwards, so they cannot
    shape a feature. Flows with no usable label give the others their context, and are then left
    out.
    """
    if options.group not in (None, "src", "dst"):
        raise InputError(f"flows are dealt by the column src or dst, and not by {options.group!r}")
    recorder, skips = _RecordingDetector(), 0
    skipped: list[Skipped] = []  # the first and the last

    def skip(line: Skipped) -> None:
        nonlocal skips
        if line.ends_file:
            raise InputError(line.reason)
        skips += 1
        skipped[1:] = [line]

    def refuse(file: NoFlows) -> None:
        if not skipped:
            raise InputError(str(file))

    node = ReplayNode(recorder, Site(options.local or PRIVATE_RANGES))
    ids, addresses = [], []
    for step in node.play(read_files([path], skip, refuse)):
        ids.append(step.flows.id)
        if options.group:
            addresses.append(getattr(step.flows, options.group))
    if skipped and not any(map(len, ids)):
        raise InputError(f"no flow can be read from {skipped[0]}")
    if skipped:
        options.tell(f"skipped {skips:,} of a log's lines, the last of them at {skipped[-1]}")
    if not (known := classes_by_flow(path)):
        raise InputError(
            f"{path}: no flow has a column `label` that begins with Benign, Normal, Malicious, "
            "Attack, Malware or Botnet"
        )
    classes = np.array([known.get(each, "") for each in np.concatenate(ids).tolist()], object)
    if unlabelled := int((classes == "").sum()):
        options.tell(f"{path}: left out {unlabelled:,} flows labelled neither benign nor an attack")
    kept = (classes != "") & (np.random.default_rng(0).random(len(classes)) < options.sample)
    features, classes = np.concatenate(recorder.shown)[kept], classes[kept]
    table = gateway_table(features, classes, classes != BENIGN)
    if not options.group:
        return table
    distinct, places = np.unique(np.concatenate(addresses)[kept], return_inverse=True)
    names = np.array([format_address(each.tobytes()) for each in distinct], object)
    return replace(table, groups=names[places])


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
