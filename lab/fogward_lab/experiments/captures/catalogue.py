"""The public captures: what their publishers say of each, and reading its flows and labels."""

import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.base.addresses import PRIVATE_RANGES
from fogward_core.base.flows import FlowBatch
from fogward_core.errors import InputError
from fogward_core.formats.files import Skipped, read_flows
from fogward_core.formats.unpacking import UnpackedFile

SOURCES = """\
The captures are not shipped, as their terms differ from Fogward's. Lay them out like this:
  iot23/          IoT-23, by the Stratosphere Laboratory (doi:10.5281/zenodo.4743746); the logs in
                  benign-rerun/ are from github.com/Attakaay/IOT23_Dataset
  stratosphere/   github.com/stratosphereips/security-datasets-for-testing; sme11 is dataset/test18
                  of github.com/stratosphereips/StratosphereLinuxIPS
  iot-sentinel/   each device's Setup-C-1-STA.pcap from github.com/andypitcher/IoT_Sentinel
  formats/zeek/   a CTU-13 log from github.com/tenzir/vast
and name the folder with --data. The files:"""

# IoT-23 joins its labels to the row with three spaces, and its re-exports use bars.
_SEPARATOR = re.compile(r"\t|\||   ")


@dataclass(frozen=True, slots=True)
class PublicCapture:
    """A published capture, and what is known of its hosts."""

    file: str  # under the data folder
    clean: bool = False  # every local host is; otherwise those are unknown
    infected: str | None = None
    labelled: bool = False
    local: tuple[str, ...] = PRIVATE_RANGES
    until: float = math.inf  # flows that start later are those of another capture here


def _probed(name: str, host: str) -> PublicCapture:
    file = f"stratosphere/{name}.conn.log.labeled.gz"
    return PublicCapture(file, clean=True, labelled=True, local=(host,))


_SENTINEL_DEVICES = (
    *("Aria", "D-LinkDayCam", "D-LinkDoorSensor", "D-LinkSensor", "D-LinkSiren"),
    *("D-LinkWaterSensor", "EdimaxCam1", "EdimaxPlug2101W", "EdnetCam1", "HomeMaticPlug"),
    *("HueBridge", "Lightify", "MAXGateway", "TP-LinkPlugHS100", "TP-LinkPlugHS110"),
    *("WeMoLink", "WeMoSwitch", "iKettle2"),
)
_LABELLED_INFECTIONS = {
    "iot23/malware-34-1.conn.log.labeled.gz": "192.168.1.195",
    "iot23/malware-42-1.conn.log.labeled.gz": "192.168.1.197",
    "iot23/malware-20-1.conn.log.labeled.csv.gz": "192.168.100.103",
    "iot23/malware-44-1.conn.log.labeled.csv": "192.168.1.199",
    "stratosphere/001-njrat.conn.log.labeled.gz": "192.168.1.115",
    "stratosphere/sme11-remcos.conn.log.labeled.gz": "192.168.1.107",
}
_OCTOBER_2018 = 1_538_352_000

CAPTURES = (
    *(
        PublicCapture(file, infected=host, labelled=True)
        for file, host in _LABELLED_INFECTIONS.items()
    ),
    PublicCapture("stratosphere/002-nmap-scans.conn.log.gz", infected="172.16.1.11"),
    PublicCapture("formats/zeek/conn-iso.json.gz", infected="147.32.84.165"),
    PublicCapture("stratosphere/006-ssh-honeypot.conn.log"),
    PublicCapture("iot23/honeypot-4-1.conn.log.labeled", clean=True, labelled=True),
    # Its second capture is honeypot-4-1 again.
    PublicCapture("iot23/benign-rerun/hue-two-captures.conn.log", clean=True, until=_OCTOBER_2018),
    *(PublicCapture(f"iot23/benign-rerun/somfy-0{n}.conn.log", clean=True) for n in (1, 2, 3, 5)),
    _probed("008-normal-40", "147.32.81.167"),
    _probed("010-normal-42", "147.32.83.234"),
    _probed("012-normal-44", "147.32.83.161"),
    *(PublicCapture(f"iot-sentinel/{device}.pcap", clean=True) for device in _SENTINEL_DEVICES),
)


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
        for line in io.TextIOWrapper(UnpackedFile(file), "utf-8", errors="replace"):
            cells = _SEPARATOR.split(line.rstrip("\n").removeprefix("#fields\t"))
            if "label" in cells:
                place = cells.index("label")
            elif line[0].isdigit() and place is not None and place < len(cells):
                labels.append(cells[place] == "Malicious")
    return np.array(labels, bool)
