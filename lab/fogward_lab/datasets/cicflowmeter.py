"""The columns of CICFlowMeter, which made CICIDS2017, CIC-DDoS2019 and IoTID20."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from fogward_lab.datasets.sheet import Sheet
from fogward_lab.datasets.sheet_files import header_with, read_sheet

# Its versions name the measurements differently, but each name has one of these words. Row
# numbers, addresses, ports, times and direction, which give the label away, have none.
_MEASUREMENT = re.compile("fwd|bwd|forward|backward|flow|packet|pkt|flag|ratio|active|idle|icmp")
_NO_MEASUREMENT = "flowid", "fwdheaderlength1"  # the second is how pandas saves a repeated name


def read_cicflowmeter(path: Path, owner: str, required: Collection[str], sample: float) -> Sheet:
    wanted = f"header of {owner}, with the column Flow Duration"
    sheet = read_sheet(path, header_with("Flow Duration"), wanted, sample)
    sheet.require(required, owner)
    return sheet


def measurements(sheet: Sheet) -> pd.DataFrame:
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
