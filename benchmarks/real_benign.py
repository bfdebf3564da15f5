"""The share of real benign flows that each shipped model flags, with no label.

python -m benchmarks.real_benign FOLDER     the folder of `fogward experiment captures`

It replays each clean capture of that experiment through a new node. A flow of a local host is
flagged if any of its reports gets a verdict other than "allow".
"""

import sys
from pathlib import Path

import numpy as np

from fogward_agent.replay.node import ReplayNode
from fogward_cli.learning.detector_choice import chosen_detector
from fogward_core.devices.site import Site
from fogward_lab.experiments.captures.catalogue import CAPTURES, read_capture

DETECTORS = ("pooled", "transformer", "hybrid")


def counts(detector, capture, flows):
    """How many of a capture's local flows are flagged, and how many there are."""
    node = ReplayNode(chosen_detector(detector, None, "starter"), Site(capture.local))
    steps = node.play([flows])
    return np.sum([[s.newly_flagged[s.local].sum(), s.new[s.local].sum()] for s in steps], axis=0)


def main(folder):
    clean = {each: read_capture(each, folder).flows for each in CAPTURES if each.clean}
    print("| Detector | Flows | Flagged | In the median capture |", "|---|---|---|---|", sep="\n")
    for detector in DETECTORS:
        flagged, flows = np.transpose([counts(detector, *each) for each in clean.items()])
        overall, median = flagged.sum() / flows.sum(), np.median(flagged / flows)
        print(f"| `{detector}` | {flows.sum():,} | {overall:.1%} | {median:.1%} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
