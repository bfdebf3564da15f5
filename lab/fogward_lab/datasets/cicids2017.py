"""CICIDS2017 (Sharafaldin, Lashkari and Ghorbani, 2018), and its corrected release."""

from pathlib import Path

from fogward_lab.datasets.cicflowmeter import measurements, read_cicflowmeter
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table

BENIGN = "BENIGN"
ATTACKS = (
    *("Botnet", "DDoS", "DoS GoldenEye", "DoS Hulk", "DoS Slowhttptest", "DoS Slowloris"),
    *("FTP-Patator", "SSH-Patator", "Heartbleed", "Infiltration", "Infiltration - Portscan"),
    *("Portscan", "Web Attack - Brute Force", "Web Attack - SQL Injection", "Web Attack - XSS"),
)
_SPELLINGS = {name: name for name in (BENIGN, *ATTACKS)} | {"Bot": "Botnet"}
# An attempt carried no attack, so by its features it cannot be told from a benign flow.
_CLASSES = _SPELLINGS | {f"{name} - Attempted": BENIGN for name in _SPELLINGS}

_IN_EVERY_RELEASE = "Flow Duration", "Flow Bytes/s", "Fwd Header Length", "Idle Min", "Label"


def read_cicids2017(path: Path, options: Options) -> Table:
    """Reads a file of either release. Features get plain names, such as `flowbytess`."""
    sheet = read_cicflowmeter(path, "CICIDS2017", _IN_EVERY_RELEASE, options.sample)
    classes = sheet.choices("Label", _CLASSES, "CICIDS2017").to_numpy(object)
    return Table(measurements(sheet), classes, classes != BENIGN, classes, titles=sheet.titles)
