import json
import re
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fogward_core.errors import InputError
from fogward_lab.report import charts
from fogward_lab.report.document import LabReport, ReportSection, render, to_json
from fogward_lab.report.table import ResultTable
from tests.lab.experiments.running import experiment

ODD = "<b>$x_1$ & </svg>"
REPORT = LabReport(ODD, ODD, ODD, ResultTable(ODD, [ODD], [[ODD]], ODD), [], {})


def test_outside_text_stays_text_in_the_page_and_its_plots():
    plots = [
        charts.bars(ODD, {ODD: 1.0}, ODD),
        charts.curves(ODD, {ODD: ([0, 1], [1, 0])}, "x", "y"),
        charts.roc(ODD, {ODD: ([False, True], [0.1, 0.9])}),
    ]
    page = render(replace(REPORT, sections=[ReportSection(ODD, [ODD, *plots])]))
    assert "<b>" not in page and "&lt;b&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == len(plots)
    for source in sources:
        svg = b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ODD in "".join(ElementTree.fromstring(svg).itertext())


def test_the_json_holds_numpy_values_and_no_nan():
    text = to_json(replace(REPORT, findings={"shares": np.array([0.5, np.nan])}))
    assert json.loads(text) == {"command": ODD, "shares": [0.5, None]}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("notes.txt", "must end in .html"), ("no/a.html", "No such"), ("a.html", "not a plain file")],
)
def test_a_bad_destination_is_refused_before_the_run(name, cause, tmp_path):
    (tmp_path / "a.json").mkdir()
    with pytest.raises(InputError, match=cause):
        experiment("bandits", tmp_path / name)
    assert [each.name for each in tmp_path.iterdir()] == ["a.json"]
