"""CIC-DDoS2019 (Sharafaldin, Lashkari, Hakak and Ghorbani, 2019), and its Parquet copies."""

from pathlib import Path

from fogward_core.formats.text.cells import plain_name
from fogward_lab.datasets.cicflowmeter import measurements, read_cicflowmeter
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table

BENIGN = "BENIGN"
ATTACKS = (
    *("DNS", "LDAP", "MSSQL", "NetBIOS", "NTP", "Portmap", "SNMP", "SSDP", "Syn", "TFTP", "UDP"),
    *("UDP-lag", "WebDDoS"),
)
# One day's files call an attack `DrDoS_UDP`, and the other day's `UDP`. Some copies have 0 and 1.
_CLASSES = (
    {name: name for name in (BENIGN, *ATTACKS)}
    | {f"DrDoS_{name}": name for name in ATTACKS}
    | {"0": BENIGN, "1": "DDoS"}
)
# The widespread Parquet copy renames these. With the publisher's names, either tests the other.
_PUBLISHED = {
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
_RENAMED = {plain_name(copied): plain_name(title) for copied, title in _PUBLISHED.items()}
_IN_EVERY_COPY = "Flow Duration", "Flow Bytes/s", "Fwd Header Length", "Idle Min", "Label"


def read_cic_ddos2019(path: Path, options: Options) -> Table:
    """Reads one file. `Inbound` is left out, as nearly all attacks and few benign flows have it."""
    sheet = read_cicflowmeter(path, "CIC-DDoS2019", _IN_EVERY_COPY, options.sample)
    classes = sheet.choices("Label", _CLASSES, "CIC-DDoS2019").to_numpy(object)
    features = measurements(sheet).rename(columns=_RENAMED)
    titles = {plain_name(title): title for title in _PUBLISHED.values()} | sheet.titles
    return Table(features, classes, classes != BENIGN, classes, titles=titles)
