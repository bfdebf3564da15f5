import gzip
from pathlib import Path

import numpy as np
import pytest

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.files import read_flows
from fogward_core.formats.folders import MAX_OPEN_LOGS, ConnLog, merged
from tests.zeek_logs import DHCP_ROW, DNS_ROW, ROW, SSL_ROW, header, log, name_log

T0 = 1_700_000_000


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def hour(number):
    return log({"ts": str(T0 + 3600 * number), "id.orig_p": str(number)})


def read(folder):
    skips, names = [], []
    flows = FlowBatch.concat(list(read_flows(folder, skips.append, on_names=names.extend)))
    return flows.src_port.tolist(), len(names), [(each.path.name, each.reason) for each in skips]


def test_a_folder_gives_each_flow_once_in_order_and_passes_over_other_files(tmp_path):
    files = {
        "logs/2023-11-14/conn.23:00:00-00:00:00.log.gz": hour(1),
        "logs/2023-11-14/conn.log.labeled": hour(0),
        "logs/2023-11-14/conn.log.gz": hour(0),
        "logs/2023-11-14/conn_long.log": hour(0),
        "logs/2023-11-14/conn-summary.log.gz": ">== Total === 2023-11-14\n - Connections 1\n",
        "logs/2023-11-14/dns.log.gz": name_log("dns", DNS_ROW),
        "logs/2023-11-14/weird.log": name_log("weird", dict(list(ROW.items())[:6])),
        "logs/2023-11-15/renamed": hour(2),
        "logs/2023-11-15/conn.log": header(),
        "logs/2023-11-15/ssl.log": name_log("ssl", SSL_ROW),
        "logs/2023-11-15/dns.log": "",
        "spool/conn.log": hour(3),
        "spool/dhcp.log": name_log("dhcp", DHCP_ROW),
    }
    for name, text in files.items():
        write(tmp_path / name, text)
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    (tmp_path / "spool/back").symlink_to(tmp_path / "logs")
    assert read(tmp_path / "logs") == ([0, 1, 2, 3], 3, [])


def test_a_log_that_cannot_be_read_is_named_and_costs_no_other(tmp_path):
    write(tmp_path / "conn.1.log", hour(1))
    (tmp_path / "conn.2.log.bz2").write_bytes(b"BZh9")
    (tmp_path / "dns.log.gz").write_bytes(gzip.compress(b"#separator")[:10])
    assert read(tmp_path) == (
        [1],
        0,
        [
            ("conn.2.log.bz2", "it is bzip2 data, which must be unpacked first"),
            ("dns.log.gz", "the gzip data is cut short"),
        ],
    )


def test_a_copy_that_is_cut_short_does_not_stand_in_for_the_whole_log(tmp_path):
    rows = [{"id.orig_p": str(port)} for port in range(300)]
    write(tmp_path / "conn.log", log(*rows[:200]))
    write(tmp_path / "conn.log.gz", log(*rows))
    assert set(read(tmp_path)[0]) == set(range(300))


@pytest.mark.parametrize(("sensors", "most_open"), [(1, 1), (3, 3), (40, MAX_OPEN_LOGS)])
def test_only_logs_that_overlap_are_open_together(sensors, most_open):
    open_now, peaks = set(), []

    def batches(path):
        open_now.add(path)
        peaks.append(len(open_now))
        for minute in range(3):
            start = [T0 + 3600 * int(path.name) + 60 * minute]
            ends = dict.fromkeys(("src", "dst"), np.zeros(1, "V16"))
            ports = {"src_port": 1, "dst_port": 2, "protocol": 6}
            yield FlowBatch.of(id=[1], start=start, duration=0, **ends, **ports)
        open_now.remove(path)

    logs = [ConnLog(T0 + 3600 * n, Path(f"{s}/{n}")) for s in range(sensors) for n in range(4)]
    times = [batch.observed[0] for batch in merged(logs, batches)]
    assert (len(times), max(peaks)) == (12 * sensors, most_open)
    assert times == sorted(times) or sensors > MAX_OPEN_LOGS
