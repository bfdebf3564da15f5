import gzip
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from fogward_core.errors import InputError
from fogward_lab.datasets.loading import load
from fogward_lab.datasets.nsl_kdd import FEATURES
from fogward_lab.datasets.options import Options
from tests.lab.datasets.published import (
    CICIDS_HEADER,
    DDOS_HEADER,
    DDOS_ROW,
    IOTID_HEADER,
    IOTID_ROW,
    UNSW_HEADER,
    cicids_row,
    full_unsw_row,
    kdd_row,
    unsw_row,
    write,
)

SAMPLES = {
    "nsl-kdd": [kdd_row(), kdd_row("neptune", "udp", "X11", 12983), kdd_row("xterm")],
    "cicids2017": [
        CICIDS_HEADER,
        cicids_row(),
        cicids_row("PortScan", rate="Infinity"),
        cicids_row("Bot", rate="NaN"),
    ],
    "unsw-nb15": [UNSW_HEADER, unsw_row(), unsw_row("Backdoor", 1, "dns")],
    "cic-ddos2019": [DDOS_HEADER, *map(DDOS_ROW.format, ("BENIGN", "DrDoS_UDP", "UDP", "UDPLag"))],
    "iotid20": [
        IOTID_HEADER,
        *map(IOTID_ROW.format, ("Normal,Normal,Normal", "Anomaly,Mirai,Mirai-Ackflooding")),
    ],
    "csv": ["id,size,kind,label", "1,1.5,dns,0", "2,,,1", "3,Infinity,http,1"],
}


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


COPIES = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bare cr": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "title and empty rows": lambda text: f"My copy,,\n\n{text},,,\n\n".encode(),
    "quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padded": each_line(lambda line: line.replace(",", " , ") + ",,"),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_copy_that_was_saved_again_reads_the_same(tmp_path, name, copy):
    published = write(tmp_path / "published", *SAMPLES[name])
    (tmp_path / "copy").write_bytes(COPIES[copy](published.read_text()))
    expected, table = load(name, published), load(name, tmp_path / "copy")
    assert table.features.equals(expected.features)
    assert table.classes.tolist() == expected.classes.tolist()


@pytest.mark.parametrize("header", [[], [",".join([*FEATURES, "class", "level"])]])
def test_nsl_kdd_has_families_and_no_difficulty(tmp_path, header):
    table = load("nsl-kdd", write(tmp_path / "kdd", *header, *SAMPLES["nsl-kdd"]))
    assert tuple(table.features) == FEATURES
    assert table.features.service.tolist() == ["http", "X11", "http"]
    assert table.features.src_bytes.tolist() == [181, 12983, 181]
    assert table.families.tolist() == ["normal", "dos", "u2r"]
    assert table.attack.tolist() == [False, True, True]


def test_the_original_cicids_keeps_each_measurement_once(tmp_path):
    path = write(tmp_path / "day.csv", *SAMPLES["cicids2017"])
    path.write_bytes(path.read_bytes() + cicids_row("Web Attack \u2013 XSS").encode("cp1252"))
    table = load("cicids2017", path)
    measured = "flowduration flowbytess fwdheaderlength initwinbytesforward idlemin"
    assert list(table.features) == measured.split()
    np.testing.assert_equal(table.features.flowbytess.to_numpy(), [2.5, np.inf, np.nan, 2.5])
    assert table.classes.tolist() == ["BENIGN", "Portscan", "Botnet", "Web Attack - XSS"]


def test_the_corrected_cicids_loses_what_leaks_and_attempts_are_benign(tmp_path):
    header = (
        "id,Flow ID,Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Flow Bytes/s,"
        "Fwd Header Length,Idle Min,Label,Attempted Category,Remarks"
    )
    row = "7,a-b,172.16.0.1,1,10.0.0.1,80,6,2017-07-05 18:12:15,9,1.5,20,0,{},-1,seen"
    write(tmp_path / "1.csv", header, row.format("DoS Hulk"))
    write(tmp_path / "2.csv", header, row.format("DoS Hulk - Attempted"), ",,,")
    table = load("cicids2017", tmp_path)
    assert table.attack.tolist() == [True, False]
    assert table.features.pop("protocol").tolist() == ["6", "6"]
    assert table.features.to_numpy().tolist() == [[9, 1.5, 20, 0]] * 2

    write(tmp_path / "3.csv", *SAMPLES["cicids2017"])
    with pytest.raises(InputError, match=r"1\.csv and .*3\.csv have different columns"):
        load("cicids2017", tmp_path)


def test_the_full_unsw_set_reads_as_its_partitions_do(tmp_path):
    partition = load("unsw-nb15", write(tmp_path / "part", *SAMPLES["unsw-nb15"]))
    full = load("unsw-nb15", write(tmp_path / "1", full_unsw_row(), full_unsw_row(" Backdoors", 1)))
    assert full.classes.tolist() == partition.classes.tolist() == ["Normal", "Backdoor"]
    assert not {"id", "attack_cat", "label"} & set(partition.features)
    assert full.features.fillna(0).iloc[0].equals(partition.features.iloc[0])


def test_cic_ddos_has_one_name_for_an_attack_and_for_a_column(tmp_path):
    write(tmp_path / "1.csv", *SAMPLES["cic-ddos2019"])
    columns = "Protocol,Flow Duration,Flow Bytes/s,Fwd Header Length,Packet Length Min,Idle Min"
    copy = pd.DataFrame([[17, 28, np.inf, -97, 2.5, 0]], columns=columns.split(","), index=[9])
    copy.assign(Label=pd.Categorical(["Benign"])).to_parquet(tmp_path / "2.parquet")
    table = load("cic-ddos2019", tmp_path)
    assert table.classes.tolist() == ["BENIGN", "UDP", "UDP", "UDP-lag", "BENIGN"]
    assert table.features.to_numpy().tolist() == [[28, np.inf, -97, 2.5, 0, "17"]] * 5
    assert load("cic-ddos2019", tmp_path / "2.parquet").title("minpacketlength") == (
        "Min Packet Length"
    )


def test_the_full_iotid20_has_families_and_classes(tmp_path):
    table = load("iotid20", write(tmp_path / "full", *SAMPLES["iotid20"]))
    assert list(table.features) == ["flowduration", "flowbytss", "idlemin", "protocol"]
    assert (table.families[1], table.classes[1]) == ("Mirai", "Mirai-Ackflooding")
    assert table.attack.tolist() == [False, True]


def test_options_narrow_a_data_set_and_a_file_counts_once(tmp_path):
    rows = [kdd_row(label) for label in ("normal", "neptune", "nmap")] * 100
    path = write(tmp_path / "rows", *rows)
    table = load("nsl-kdd", path, path, options=Options(drop=["Src Bytes"], classes=["DoS"]))
    assert Counter(table.families) == {"normal": 100, "dos": 100}
    assert set(FEATURES) - set(table.features) == {"src_bytes"}
    assert len(load("nsl-kdd", path, options=Options(sample=0.5))) == pytest.approx(150, abs=25)
    with pytest.raises(InputError, match="no class 'worm'; choose from dos, normal, probe"):
        load("nsl-kdd", path, options=Options(classes=["worm"]))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_may_pass_over_a_short_file(tmp_path, name):
    lines, options = SAMPLES[name], Options(sample=0.01)
    short, long = write(tmp_path / "1", *lines), write(tmp_path / "2", *lines, *lines[-2:] * 200)
    expected = load(name, long, options=options).features
    assert load(name, short, long, options=options).features.equals(expected)
    with pytest.raises(InputError, match="no row is left"):
        load(name, short, options=options)


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("nsl-kdd", [], "hold no row of NSL-KDD"),
        ("nsl-kdd", [kdd_row(), "", kdd_row(size="1 kB")], "line 3: src_bytes is '1 kB', not a"),
        ("nsl-kdd", [kdd_row(), kdd_row(size="")], "line 2: src_bytes is missing"),
        ("nsl-kdd", [kdd_row()[:50], kdd_row()[:50]], "line 1: label is missing"),
        ("nsl-kdd", [kdd_row(protocol="tpc"), kdd_row()], "line 1: .* no protocol_type 'tpc'"),
        ("nsl-kdd", [kdd_row("\x1b[0mnromal")], r"no label '\\x1b\[0mnromal'"),
        ("nsl-kdd", [kdd_row(), kdd_row() + ",1"], "43 fields in line 2, saw 44"),
        (
            "nsl-kdd",
            [kdd_row(size="12_983").replace(",", ";").replace(".", ",").replace("_", ".")],
            "src_bytes is '12.983', not a plain number",
        ),
        ("cicids2017", [kdd_row()], "hold no header of CICIDS2017"),
        ("cicids2017", [CICIDS_HEADER], "it has no rows"),
        ("cicids2017", ["Flow Duration,Flow Bytes/s,Idle Min", "1,2,3"], "lacks Fwd Header Length"),
        ("cicids2017", [CICIDS_HEADER, cicids_row(0)], "line 2: CICIDS2017 has no Label '0'"),
        ("cicids2017", [CICIDS_HEADER, f"1,{cicids_row()}"], "line 2: it has more than 8 cells"),
        ("unsw-nb15", [UNSW_HEADER, unsw_row("DoS")], "line 2: label and attack_cat disagree"),
        ("unsw-nb15", [kdd_row()], "hold no header of UNSW-NB15"),
        ("cic-ddos2019", SAMPLES["cicids2017"], "line 3: CIC-DDoS2019 has no Label 'PortScan'"),
        ("iotid20", [IOTID_HEADER, IOTID_ROW.format("Normal,DoS,x")], "Label and Cat disagree"),
        ("csv", ["size,class", "1,0"], "column label; --label names the column"),
        ("csv", ["size,label", "1,0", "2 kB,1"], "line 3: size is '2 kB', not a plain number"),
        ("csv", ["size,label", "1,0", "2,"], "line 3: label is missing"),
        ("csv", ["size,label", "kB,-", "2,0"], "line 2: its label is '-'"),
        ("csv", ["id,size,label", "1,2,1", "2,2,1", "Total,4,2"], "line 4: it is a row of totals"),
        ("csv", ["id,label", "1,0"], "no column is left"),
        ("flows", ["size,label", "1,0"], "rows.csv"),
        ("generator", [], "is simulated, and takes no file"),
        ("kdd", [], "choose from nsl-kdd, cicids2017"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, name, lines, cause):
    with pytest.raises(InputError, match=cause):
        load(name, write(tmp_path / "rows.csv", *lines))


def test_what_is_absent_or_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no CSV or Parquet file"):
        load("cicids2017", tmp_path)
    with pytest.raises(InputError, match="No such file"):
        load("nsl-kdd", tmp_path / "rows")
    rows = "".join(f"{kdd_row(size=size)}\n" for size in range(2000))
    (tmp_path / "rows").write_bytes(gzip.compress(rows.encode())[:-100])
    with pytest.raises(InputError, match="gzip data is cut short"):
        load("nsl-kdd", tmp_path / "rows")


def test_the_published_files_have_their_published_counts(shared_data):
    test = load("nsl-kdd", shared_data / "nsl-kdd/KDDTest+.txt.gz")
    families = {"normal": 9711, "dos": 7458, "r2l": 2754, "probe": 2421, "u2r": 200}
    assert Counter(test.families) == families
    original = load("cicids2017", shared_data / "cicids2017")
    assert (original.features.shape, (~original.attack).sum()) == ((12_001, 76), 9637)
    corrected = load("cicids2017", shared_data / "cicids2017/improved")
    assert (corrected.features.shape, len(set(corrected.classes))) == ((45_919, 82), 16)


@pytest.mark.parametrize(
    ("name", "path", "rows", "benign", "classes"),
    [
        ("unsw-nb15", "unsw-nb15", 82_332, 37_000, 10),
        ("cic-ddos2019", "cic-ddos2019/cleaned", 104_528, 34_575, 11),
        ("cic-ddos2019", "cic-ddos2019/with-addresses-slice.parquet", 8438, 6896, 2),
        ("iotid20", "iotid20", 6252, 361, 2),
        ("csv", "iotid20", 6252, 361, 2),
        ("flows", "iot23/malware-44-1.conn.log.labeled.csv", 237, 211, 4),
        ("flows", "iot23/malware-42-1.conn.log.labeled.gz", 4426, 4420, 3),
        ("flows", "stratosphere/sme11-remcos.conn.log.labeled.gz", 763, 44, 2),
    ],
)
def test_the_other_sets_have_theirs(shared_data, name, path, rows, benign, classes):
    table = load(name, shared_data / path)
    assert (len(table), (~table.attack).sum(), len(set(table.classes))) == (rows, benign, classes)


@pytest.mark.parametrize("missing", ["", "NA", "#N/A"])
def test_a_spreadsheets_first_fraction_may_come_late(tmp_path, missing):
    rows = [*["2;0"] * 100, f"{missing};0", "1,5;1"]
    rates = load("csv", write(tmp_path / "rows.csv", "rate;label", *rows)).features["rate"]
    assert rates.fillna(-1).tolist()[-3:] == [2, -1, 1.5]


def test_addresses_and_versions_are_text_and_thousands_are_not(tmp_path):
    rows = "device,firmware,label", "192.168.1.20,1.2.3,0", "10.0.0.7,1.10.0,1"
    table = load("csv", write(tmp_path / "rows.csv", *rows))
    assert table.features.to_numpy().tolist() == [["192.168.1.20", "1.2.3"], ["10.0.0.7", "1.10.0"]]
    with pytest.raises(InputError, match="not a plain number"):
        load("csv", write(tmp_path / "rows.csv", "size,label", "1.234.567,0", "2.000.000,1"))


@pytest.mark.parametrize("row", ["{}\t{}", "{}|{}", '"{}",{}'])
def test_decimal_commas_are_read_beside_any_separator(tmp_path, row):
    rows = map(row.format, ["rate", "2", "1,250", "-0,5"], ["label", 0, 0, 1])
    rates = load("csv", write(tmp_path / "rows.csv", *rows)).features["rate"]
    assert rates.tolist() == [2, 1.25, -0.5]


@pytest.mark.parametrize("later", ["7", "0.5"])
def test_a_comma_that_may_mark_thousands_is_no_decimal_comma(tmp_path, later):
    with pytest.raises(InputError, match="line 2: size is '1,250'"):
        load("csv", write(tmp_path / "rows.csv", "size\tlabel", "1,250\t0", f"{later}\t1"))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_joined_files_repeat_their_header(tmp_path, mark):
    rows = "rate,label", "1.5,0.0", f"{mark}rate,label", "2,1.0"
    table = load("csv", write(tmp_path / "rows.csv", *rows))
    assert (table.features["rate"].tolist(), table.attack.tolist()) == ([1.5, 2], [False, True])
    with pytest.raises(InputError, match="line 5: label is missing"):
        load("csv", write(tmp_path / "rows.csv", *rows, "3,"))


def test_a_quoted_list_does_not_make_later_decimal_points_unreadable(tmp_path):
    rows = "ports,rate,label", '"80,8080",2,0', "web,1.5,1", "mail,3,0"
    assert load("csv", write(tmp_path / "rows.csv", *rows)).features["rate"].tolist() == [2, 1.5, 3]
