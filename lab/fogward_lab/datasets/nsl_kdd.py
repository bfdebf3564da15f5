"""NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani, 2009)."""

from pathlib import Path

import pandas as pd

from fogward_core.formats.text.cells import plain_name
from fogward_lab.datasets.options import DEFAULT_OPTIONS, Options
from fogward_lab.datasets.sheet_files import ColumnNames, read_sheet
from fogward_lab.datasets.table import Table

CATEGORICAL = "protocol_type", "service", "flag"
FEATURES = (
    *("duration", *CATEGORICAL, "src_bytes", "dst_bytes", "land", "wrong_fragment", "urgent"),
    *("hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted"),
    *("num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds"),
    *("is_host_login", "is_guest_login", "count", "srv_count", "serror_rate", "srv_serror_rate"),
    *("rerror_rate", "srv_rerror_rate", "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate"),
    *("dst_host_count", "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate"),
    *("dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate"),
    *("dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate"),
)
BENIGN = "normal"
# Papers differ on a few attacks that only KDDTest+ has; this gives its usual family sizes.
_MEMBERS = {
    BENIGN: BENIGN,
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
FAMILIES = {name: family for family, names in _MEMBERS.items() for name in names.split()}

_PROTOCOLS = {name: name for name in ("tcp", "udp", "icmp")}
_LABEL_NAMES = "label", "class", "attack", "attacktype"  # in copies that were given a header


def read_nsl_kdd(path: Path, options: Options = DEFAULT_OPTIONS) -> Table:
    """Reads one file, without the difficulty score, which tells how many classifiers were right."""
    sheet = read_sheet(path, _columns, "row of NSL-KDD's 41 features and label", options.sample)
    label = next((name for name in _LABEL_NAMES if name in sheet.titles), "label")
    sheet.require([*FEATURES, label], "NSL-KDD")
    classes = sheet.choices(label, {name: name for name in FAMILIES}, "NSL-KDD")
    features = {
        name: sheet.words(name) if name in CATEGORICAL else sheet.numbers(name) for name in FEATURES
    }
    features["protocol_type"] = sheet.choices("protocol_type", _PROTOCOLS, "NSL-KDD")
    return Table(
        pd.DataFrame(features).reset_index(drop=True),
        classes.to_numpy(object),
        (classes != BENIGN).to_numpy(bool),
        classes.map(FAMILIES).to_numpy(object),
        groups=sheet.groups(options.group),
    )


def _columns(cells: list[str]) -> ColumnNames | None:
    if plain_name(CATEGORICAL[0]) in map(plain_name, cells):
        return ColumnNames(cells, is_header=True)
    # A damaged first row must be refused, and not passed over as a title.
    if sum(bool(cell.strip()) for cell in cells) > len(FEATURES) // 4:
        unused = [""] * (len(cells) - len(FEATURES) - 1)
        return ColumnNames([*FEATURES, "label", *unused], is_header=False)
    return None
