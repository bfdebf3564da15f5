"""The share of real benign flows that each shipped model flags, with no label.

python -m benchmarks.real_benign FOLDER     the folder of `fogward experiment captures`

Each clean or labelled capture of that experiment goes through a new node. The benign flows of an
infected capture are harder, as their host's recent past is hostile.
"""

import sys
from pathlib import Path

import numpy as np

from fogward_agent.replay.node import ReplayNode
from fogward_cli.learning.detector_choice import chosen_detector
from fogward_core.devices.site import Site
from fogward_lab.experiments.captures.catalogue import CAPTURES, read_capture

DETECTORS = ("pooled", "transformer", "hybrid")


def flags(detector, capture, recording):
    """For each benign report of a capture, whether its verdict is other than "allow"."""
    node = ReplayNode(chosen_detector(detector, None, "starter"), Site(capture.local))
    flagged = np.concatenate([step.flagged for step in node.play([recording.flows])])
    return flagged if recording.malicious is None else flagged[~recording.malicious]


def main(folder):
    known = {each: read_capture(each, folder) for each in CAPTURES if each.clean or each.labelled}
    print("| Detector | All benign flows | Those of clean captures |", "|---|---|---|", sep="\n")
    for detector in DETECTORS:
        found = {capture: flags(detector, capture, flows) for capture, flows in known.items()}
        groups = list(found.values()), [found[capture] for capture in found if capture.clean]
        cells = (f"{each.mean():.1%} of {len(each):,}" for each in map(np.concatenate, groups))
        print(f"| `{detector}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
