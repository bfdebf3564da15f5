"""A self-contained HTML report, and its JSON. Every value is escaped; the page runs nothing."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from fogward_core.errors import InputError
from fogward_lab.report.destination import check_destination, report_errors, write_report
from fogward_lab.report.table import ResultTable
from fogward_lab.report.templating import report_values, templates_of

_JSON_OPENING = b'{"command": "fogward'


class Figure(NamedTuple):
    """A plot from `charts`. It is shown as an image, in which a browser runs no script."""

    title: str
    svg: str
    caption: str = ""
    wide: bool = False  # others stand two abreast


class Listing(NamedTuple):
    """A file's text, shown line by line so that it can be copied."""

    text: str


class ReportSection(NamedTuple):
    """A heading in a report, and what stands under it."""

    title: str
    parts: Sequence[str | ResultTable | Figure | Listing]  # a string is a paragraph


@dataclass(frozen=True)
class LabReport:
    """The result of an evaluation or an experiment, for the terminal, a page and JSON."""

    title: str
    summary: str  # the result, in a sentence or two
    command: str  # that makes it again
    main: ResultTable  # opens the page, and is what the command prints
    sections: Iterable[ReportSection]  # a generator draws them only once the JSON is safe
    findings: Mapping[str, object]  # the JSON; it may hold dataclasses and numpy values
    notice: str = ""  # what a reader must know before any figure


def check_out(path: Path) -> None:
    """Refuses a path that the report cannot go to. Call it first, so that this costs no minutes."""
    check_destination(path, ())
    if not (beside := json_beside(path)).exists():
        return
    if not beside.is_file():
        raise InputError(f"cannot write the report {beside}: it is not a plain file")
    # Nobody named this file, and it may be a flow log.
    with report_errors(beside), beside.open("rb") as file:
        if not _JSON_OPENING.startswith(file.read(len(_JSON_OPENING))):
            raise InputError(f"it holds something else; choose another name than {path.name}")


def json_beside(path: Path) -> Path:
    return path.with_suffix(".json")


def write(report: LabReport, path: Path) -> None:
    write_report(json_beside(path), to_json(report) + "\n")
    write_report(path, render(report))


def to_json(report: LabReport) -> str:
    """The findings as JSON. A figure that is not a number becomes null, since JSON has no NaN."""
    text = json.dumps({"command": report.command, **report.findings}, default=_plain)
    return json.dumps(json.loads(text, parse_constant=lambda _: None))


def render(report: LabReport) -> str:
    templates = templates_of(__package__)
    templates.tests["figure"] = lambda part: isinstance(part, Figure)
    templates.tests["listing"] = lambda part: isinstance(part, Listing)
    templates.filters["base64"] = lambda text: Markup(b64encode(text.encode()).decode())
    templates.filters["cell"] = lambda cell: f"{cell:,}" if isinstance(cell, int) else cell
    values = report_values(__package__, "templates/style.css")
    return templates.get_template("page.html").render(values, report=report)


def _plain(value: Any) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else asdict(value)
