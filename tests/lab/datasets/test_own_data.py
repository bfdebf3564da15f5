"""The data sets `csv`, `flows` and `generator`."""

import json
from collections import Counter

import pandas as pd
import pytest

from fogward_core.errors import InputError
from fogward_core.features.scaling import FEATURE_VERSION, SCALES
from fogward_generator.traffic.attacks import KINDS
from fogward_lab.datasets.loading import load
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.simulated import simulate
from tests.lab.datasets.published import write
from tests.lab.report.logs import lookups, probes, write_log

TABLE = (
    "id,Src IP,Dst Port,Bytes,Service,Attack Type,Verdict",
    "1,10.0.0.1,53,70,dns,none,OK",
    "2,10.0.0.2,23,-,,scan,bad",
)


def test_a_table_loses_the_columns_that_leak_unless_they_are_kept(tmp_path):
    told = []
    options = Options(label="verdict", benign=["ok"], keep=["dst_port"], tell=told.append)
    table = load("csv", write(tmp_path / "rows.csv", *TABLE), options=options)
    assert (list(table.features), table.texts) == (["dstport", "bytes", "service"], ["service"])
    assert table.features.bytes.isna().tolist() == table.attack.tolist() == [False, True]
    assert told[0].startswith("left out id, Src IP, Attack Type:")


def test_a_mistyped_benign_label_is_told_of(tmp_path):
    told = []
    options = Options(label="verdict", benign=["OK", "fien"], tell=told.append)
    load("csv", write(tmp_path / "rows.csv", *TABLE), options=options)
    assert [each for each in told if "--benign" in each] == [told[-1]] and "'fien'" in told[-1]


def test_a_column_that_is_lost_to_another_of_its_name_is_told_of(tmp_path):
    told, path = [], write(tmp_path / "rows.csv", ",bytes,bytes (%),label", "0,70,0.1,normal")
    assert load("csv", path, options=Options(tell=told.append)).features.bytes.tolist() == [70]
    assert told == ["left out bytes (%): a column's name needs letters or digits of its own"]


def test_parquet_reads_as_csv_does(tmp_path):
    path, options = write(tmp_path / "rows.csv", *TABLE), Options(label="Verdict")
    pd.read_csv(path).to_parquet(packed := tmp_path / "rows.parquet")
    expected = load("csv", path, options=options).features
    assert load("csv", packed, options=options).features.equals(expected)
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        load("csv", packed)


def test_a_column_that_is_text_in_one_file_is_text_in_all(tmp_path):
    write(tmp_path / "1.csv", "service,label", "53,0")
    write(tmp_path / "2.csv", "label,service", "1,HTTP")
    assert load("csv", tmp_path).features.service.tolist() == ["53", "http"]


def test_a_flow_log_gives_a_gateways_features_which_no_label_shapes(tmp_path):
    told, unsure = [], probes(5, "192.168.1.7", label="Background")
    log = write_log(tmp_path / "a.log", [*lookups(10), *unsure, *probes(30)])
    table = load("flows", log, options=Options(tell=told.append))
    assert (list(table.features), table.feature_version) == (list(SCALES), FEATURE_VERSION)
    assert Counter(table.classes) == {"Benign": 10, "Malicious": 30}
    assert told == [f"{log}: left out 5 flows labelled neither benign nor an attack"]
    assert table.features.host_flows[table.attack].max() > table.features.host_flows[0]

    log = write_log(tmp_path / "b.log", [*lookups(10), *unsure, *probes(30, label="Benign")])
    assert load("flows", log).features.equals(table.features)


def test_flows_as_json_lines_carry_labels_too(tmp_path):
    flow = {"duration": 0, "src": "192.168.1.9", "dst": "192.168.1.2", "protocol": 6}
    flow |= {"src_port": 4, "dst_port": 23, "src_packets": 1, "src_bytes": 44}
    flow |= {"dst_packets": 0, "dst_bytes": 0}
    labels = enumerate(["benign", "attack", "unknown"])
    lines = [json.dumps({**flow, "start": 1.7e9 + at, "label": label}) for at, label in labels]
    assert load("flows", write(tmp_path / "a", *lines)).attack.tolist() == [False, True]
    with pytest.raises(InputError, match="no flow has a column `label` that begins with"):
        load("flows", write(tmp_path / "b", lines[-1]))


def test_a_simulated_site_has_every_attack():
    table = simulate(sites=1)
    assert set(table.classes) == set(KINDS)
    assert (table.attack == (table.classes != KINDS[0])).all()
    assert table.feature_version == FEATURE_VERSION
