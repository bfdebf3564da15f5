"""The data sets that CICFlowMeter made.

They are CICIDS2017 (Sharafaldin, Lashkari and Ghorbani, 2018) with its corrected release,
CIC-DDoS2019 (Sharafaldin, Lashkari, Hakak and Ghorbani, 2019) and IoTID20
(Ullah and Mahmoud, 2020).
"""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from fogward_core.formats.text.cells import plain_name
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.sheet import Sheet
from fogward_lab.datasets.sheet_files import header_with, read_sheet
from fogward_lab.datasets.table import Table

# Its versions name the measurements differently, but each name has one of these words. Row
# numbers, addresses, ports, times and direction, which give the label away, have none.
_MEASUREMENT = re.compile("fwd|bwd|forward|backward|flow|packet|pkt|flag|ratio|active|idle|icmp")
_NO_MEASUREMENT = "flowid", "fwdheaderlength1"  # the second is how pandas saves a repeated name

BENIGN = "BENIGN"
_CIC_REQUIRED = "Flow Duration", "Flow Bytes/s", "Fwd Header Length", "Idle Min", "Label"

_IDS_ATTACKS = (
    *("Botnet", "DDoS", "DoS GoldenEye", "DoS Hulk", "DoS Slowhttptest", "DoS Slowloris"),
    *("FTP-Patator", "SSH-Patator", "Heartbleed", "Infiltration", "Infiltration - Portscan"),
    *("Portscan", "Web Attack - Brute Force", "Web Attack - SQL Injection", "Web Attack - XSS"),
)
_IDS_NAMES = {name: name for name in (BENIGN, *_IDS_ATTACKS)} | {"Bot": "Botnet"}
# An attempt carried no attack, so by its features it cannot be told from a benign flow.
_IDS_CLASSES = _IDS_NAMES | {f"{name} - Attempted": BENIGN for name in _IDS_NAMES}

_DDOS_ATTACKS = (
    *("DNS", "LDAP", "MSSQL", "NetBIOS", "NTP", "Portmap", "SNMP", "SSDP", "Syn", "TFTP", "UDP"),
    *("UDP-lag", "WebDDoS"),
)
# One day's files call an attack `DrDoS_UDP`, and the other day's `UDP`. Some copies have 0 and 1.
_DDOS_CLASSES = (
    {name: name for name in (BENIGN, *_DDOS_ATTACKS)}
    | {f"DrDoS_{name}": name for name in _DDOS_ATTACKS}
    | {"0": BENIGN, "1": "DDoS"}
)
# The widespread Parquet copy renames these. With the publisher's names, either tests the other.
_DDOS_TITLES = {
    "Fwd Packets Length Total": "Total Length of Fwd Packets",
    "Bwd Packets Length Total": "Total Length of Bwd Packets",
    "Packet Length Min": "Min Packet Length",
    "Packet Length Max": "Max Packet Length",
    "Avg Packet Size": "Average Packet Size",
    "Init Fwd Win Bytes": "Init_Win_bytes_forward",
    "Init Bwd Win Bytes": "Init_Win_bytes_backward",
    "Fwd Act Data Packets": "act_data_pkt_fwd",
    "Fwd Seg Size Min": "min_seg_size_forward",
}
_DDOS_RENAMED = {plain_name(copied): plain_name(title) for copied, title in _DDOS_TITLES.items()}

NORMAL = "Normal"
_IOT_LABELS = {NORMAL: NORMAL, "0": NORMAL, "Anomaly": "Anomaly", "1": "Anomaly"}
_IOT_CATEGORIES = {name: name for name in (NORMAL, "DoS", "Mirai", "MITM ARP Spoofing", "Scan")}
_IOT_REQUIRED = "Flow_Duration", "Flow_Byts/s", "Idle_Min", "Label"


def read_cicids2017(path: Path, options: Options) -> Table:
    """Reads a file of either release. Features get plain names, such as `flowbytess`."""
    sheet = _read(path, "CICIDS2017", _CIC_REQUIRED, options.sample)
    classes = sheet.choices("Label", _IDS_CLASSES, "CICIDS2017").to_numpy(object)
    truth, groups = (classes, classes != BENIGN, classes), sheet.groups(options.group)
    return Table(_measurements(sheet), *truth, titles=sheet.titles, groups=groups)


def read_cic_ddos2019(path: Path, options: Options) -> Table:
    """Reads one file. `Inbound` is left out, as nearly all attacks and few benign flows have it."""
    sheet = _read(path, "CIC-DDoS2019", _CIC_REQUIRED, options.sample)
    classes = sheet.choices("Label", _DDOS_CLASSES, "CIC-DDoS2019").to_numpy(object)
    features = _measurements(sheet).rename(columns=_DDOS_RENAMED)
    titles = {plain_name(title): title for title in _DDOS_TITLES.values()} | sheet.titles
    groups = sheet.groups(options.group)
    return Table(features, classes, classes != BENIGN, classes, titles=titles, groups=groups)


def read_iotid20(path: Path, options: Options) -> Table:
    """Reads one file. The families are the five of `Cat`, and the classes the nine of `Sub_Cat`."""
    sheet = _read(path, "IoTID20", _IOT_REQUIRED, options.sample)
    labels = sheet.choices("Label", _IOT_LABELS, "IoTID20")
    families = sheet.choices("Cat", _IOT_CATEGORIES, "IoTID20") if "cat" in sheet.titles else labels
    sheet.require_agreement(labels != NORMAL, families != NORMAL, "Label and Cat")
    classes = sheet.words("Sub_Cat") if "subcat" in sheet.titles else families
    truth = classes.to_numpy(object), np.asarray(labels != NORMAL), families.to_numpy(object)
    groups = sheet.groups(options.group)
    return Table(_measurements(sheet), *truth, titles=sheet.titles, groups=groups)


def _read(path: Path, owner: str, required: Collection[str], sample: float) -> Sheet:
    wanted = f"header of {owner}, with the column Flow Duration"
    sheet = read_sheet(path, header_with("Flow Duration"), wanted, sample)
    sheet.require(required, owner)
    return sheet


def _measurements(sheet: Sheet) -> pd.DataFrame:
    """The measured columns under their plain names, with the protocol as text."""
    features = pd.DataFrame(
        {
            name: sheet.numbers(title, may_be_missing=True)
            for name, title in sheet.titles.items()
            if _MEASUREMENT.search(name) and name not in _NO_MEASUREMENT
        }
    )
    for name in sheet.titles.keys() & {"protocol", "proto"}:
        features["protocol"] = sheet.numbers(sheet.titles[name]).map("{:g}".format)
    return features.reset_index(drop=True)
