"""The public captures, and what their publishers say of each."""

import math
from dataclasses import dataclass

from fogward_core.base.addresses import PRIVATE_RANGES

SOURCES = """\
The captures are not shipped, as their terms differ from Fogward's. Lay them out like this:
  iot23/          IoT-23, by the Stratosphere Laboratory (doi:10.5281/zenodo.4743746); the logs in
                  benign-rerun/ are from github.com/Attakaay/IOT23_Dataset
  stratosphere/   github.com/stratosphereips/security-datasets-for-testing; sme11 is dataset/test18
                  of github.com/stratosphereips/StratosphereLinuxIPS
  iot-sentinel/   each device's Setup-C-1-STA.pcap from github.com/andypitcher/IoT_Sentinel
  formats/zeek/   a CTU-13 log from github.com/tenzir/vast
and name the folder with --data. The files:"""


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
