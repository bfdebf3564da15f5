"""IoTID20 (Ullah and Mahmoud, 2020), in full or as a binary sample."""

from pathlib import Path

import numpy as np

from fogward_lab.datasets.cicflowmeter import measurements, read_cicflowmeter
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table

BENIGN = "Normal"
_LABELS = {BENIGN: BENIGN, "0": BENIGN, "Anomaly": "Anomaly", "1": "Anomaly"}
_CATEGORIES = {name: name for name in (BENIGN, "DoS", "Mirai", "MITM ARP Spoofing", "Scan")}
_IN_EVERY_COPY = "Flow_Duration", "Flow_Byts/s", "Idle_Min", "Label"


def read_iotid20(path: Path, options: Options) -> Table:
    """Reads one file. The families are the five of `Cat`, and the classes the nine of `Sub_Cat`."""
    sheet = read_cicflowmeter(path, "IoTID20", _IN_EVERY_COPY, options.sample)
    labels = sheet.choices("Label", _LABELS, "IoTID20")
    families = sheet.choices("Cat", _CATEGORIES, "IoTID20") if "cat" in sheet.titles else labels
    sheet.require_agreement(labels != BENIGN, families != BENIGN, "Label and Cat")
    classes = sheet.words("Sub_Cat") if "subcat" in sheet.titles else families
    truth = classes.to_numpy(object), np.asarray(labels != BENIGN), families.to_numpy(object)
    return Table(measurements(sheet), *truth, titles=sheet.titles)
