"""UNSW-NB15 (Moustafa and Slay, 2015): its two partitions, and the four files of the full set."""

from pathlib import Path

import numpy as np
import pandas as pd

from fogward_core.formats.text.cells import plain_name
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.sheet_files import ColumnNames, header_with, read_sheet
from fogward_lab.datasets.table import Table

BENIGN = "Normal"
ATTACKS = (
    *("Analysis", "Backdoor", "DoS", "Exploits", "Fuzzers", "Generic", "Reconnaissance"),
    *("Shellcode", "Worms"),
)
CATEGORICAL = "proto", "service", "state"
FEATURES = (
    *("dur", *CATEGORICAL, "spkts", "dpkts", "sbytes", "dbytes", "rate", "sttl", "dttl", "sload"),
    *("dload", "sloss", "dloss", "sinpkt", "dinpkt", "sjit", "djit", "swin", "stcpb", "dtcpb"),
    *("dwin", "tcprtt", "synack", "ackdat", "smean", "dmean", "trans_depth", "response_body_len"),
    *("ct_srv_src", "ct_state_ttl", "ct_dst_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm"),
    *("ct_dst_src_ltm", "is_ftp_login", "ct_ftp_cmd", "ct_flw_http_mthd", "ct_src_ltm"),
    *("ct_srv_dst", "is_sm_ips_ports"),
)
# The full set has no header and no `rate`. These are its columns, by the partitions' names.
_FULL_SET = (
    *("srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes", "sttl"),
    *("dttl", "sloss", "dloss", "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin"),
    *("stcpb", "dtcpb", "smean", "dmean", "trans_depth", "response_body_len", "sjit", "djit"),
    *("stime", "ltime", "sinpkt", "dinpkt", "tcprtt", "synack", "ackdat", "is_sm_ips_ports"),
    *("ct_state_ttl", "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd", "ct_srv_src"),
    *("ct_srv_dst", "ct_dst_ltm", "ct_src_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm"),
    *("ct_dst_src_ltm", "attack_cat", "label"),
)
_RENAMED = {  # in copies of it that were given its authors' header
    **{"smeansz": "smean", "dmeansz": "dmean", "resbdylen": "response_body_len"},
    **{"sintpkt": "sinpkt", "dintpkt": "dinpkt"},
}
_MAY_BE_EMPTY = "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd"
_CLASSES = {name: name for name in (BENIGN, *ATTACKS)} | {"Backdoors": "Backdoor"}


def read_unsw_nb15(path: Path, options: Options) -> Table:
    """Reads one file, without `id`, which gives the label away as the rows come in blocks."""
    wanted = "header of UNSW-NB15, with the column sbytes, nor a row of its 49 cells"
    sheet = read_sheet(path, _columns, wanted, options.sample)
    sheet.require(
        [*(name for name in FEATURES if name != "rate"), "attack_cat", "label"], "UNSW-NB15"
    )
    # The full set leaves a benign row's category empty.
    sheet.cells["attackcat"] = sheet.words("attack_cat", may_be_missing=True).replace("", BENIGN)
    classes = sheet.choices("attack_cat", _CLASSES, "UNSW-NB15")
    labels = sheet.choices("label", {"0": "0", "1": "1"}, "UNSW-NB15")
    sheet.require_agreement(labels == "1", classes != BENIGN, "label and attack_cat")

    def column(name: str) -> pd.Series:
        if name in CATEGORICAL:
            return sheet.words(name, may_be_missing=name == "service").replace("", "-")
        if name == "rate" and name not in sheet.titles:
            gaps, duration = column("spkts") + column("dpkts") - 1, column("dur")
            return (gaps / duration).where(duration > 0, 0.0)
        return sheet.numbers(name, may_be_missing=name in _MAY_BE_EMPTY)

    features = pd.DataFrame({name: column(name) for name in FEATURES}).reset_index(drop=True)
    names = classes.to_numpy(object)
    return Table(
        features, names, np.asarray(names != BENIGN), names, groups=sheet.groups(options.group)
    )


def _columns(cells: list[str]) -> ColumnNames | None:
    if header_with("sbytes")(cells):
        return ColumnNames([_RENAMED.get(plain_name(cell), cell) for cell in cells], is_header=True)
    unused = [""] * (len(cells) - len(_FULL_SET))
    is_row = len(cells) >= len(_FULL_SET) and cells[0].count(".") == 3  # an address comes first
    return ColumnNames([*_FULL_SET, *unused], is_header=False) if is_row else None
