"""A capture's flows, and apart from them its labels, which only a scorer may see."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.base.flows import FlowBatch
from fogward_core.errors import InputError
from fogward_core.formats.files import Skipped, read_flows
from fogward_core.formats.unpacking import Unpacked
from fogward_lab.experiments.captures.catalogue import PublicCapture

# IoT-23 joins its labels to the row with three spaces, and its re-exports use bars.
_SEPARATOR = re.compile(r"\t|\||   ")


@dataclass(frozen=True, slots=True, eq=False)
class CaptureFlows:
    """A capture's flows in the order of a replay, and their labels."""

    flows: FlowBatch
    malicious: Mask | None  # for each of them; None if the capture has no labels


def read_capture(capture: PublicCapture, folder: Path) -> CaptureFlows:
    path = folder / capture.file
    flows = FlowBatch.concat(list(read_flows(path, _refuse)))
    order = np.argsort(flows.observed, kind="stable")  # as `replay` takes them
    kept = order[flows.start[order] < capture.until]
    if not len(kept):
        raise InputError(f"{path}: holds no flow of this capture")
    if not capture.labelled:
        return CaptureFlows(flows[kept], None)
    malicious = _labels(path)
    if len(malicious) != len(flows):
        raise InputError(f"{path}: has {len(flows):,} flows, but {len(malicious):,} labels")
    return CaptureFlows(flows[kept], malicious[kept])


def _refuse(skipped: Skipped) -> None:
    """Stops at a damaged line, or figures from a damaged copy would pass for the real ones."""
    raise InputError(f"is damaged at {skipped.unit} {skipped.line or 'unknown'}: {skipped.reason}")


def _labels(path: Path) -> Mask:
    place, labels = None, []
    with path.open("rb") as file:
        for line in io.TextIOWrapper(Unpacked(file), "utf-8", errors="replace"):
            cells = _SEPARATOR.split(line.rstrip("\n").removeprefix("#fields\t"))
            if "label" in cells:
                place = cells.index("label")
            elif line[0].isdigit() and place is not None and place < len(cells):
                labels.append(cells[place] == "Malicious")
    return np.array(labels, bool)
