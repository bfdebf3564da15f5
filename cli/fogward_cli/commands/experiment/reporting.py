"""What the experiments that reproduce a paper share: their options and their report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fogward_cli.output.text import print_results, say

if TYPE_CHECKING:
    from fogward_lab.report.document import LabReport

DATA = Path("../shared/data")  # beside the checkout, as its terms differ from ours

Out = Annotated[
    Path, typer.Option(metavar="FILE.html", help="The report. Its JSON is written beside it.")
]
Small = Annotated[
    bool, typer.Option("--small", help="A run of seconds, whose figures only show that it works.")
]
Seeds = Annotated[
    int | None,
    typer.Option(min=1, max=100, help="How many runs, if not the experiment's own number."),
]
Data = Annotated[Path, typer.Option(metavar="DIR", help="Holds a folder for each data set.")]


def check_requirements(out: Path, deep: bool = False) -> None:
    """Refuses now what would otherwise fail after the run."""
    from fogward_lab.datasets.extra import require_deep_extra, require_lab_extra

    if deep:
        require_deep_extra()
    require_lab_extra()
    from fogward_lab.report.document import check_out

    check_out(out)


def print_and_write(report: "LabReport", out: Path, as_json: bool) -> None:
    """Prints the report and then writes it, so that a full disk does not cost the result."""
    from fogward_lab.report.document import json_beside, to_json, write

    if as_json:
        print(to_json(report))
    else:
        print_results([report.main])
        say(f"{report.summary} {report.notice}".strip())
    write(report, out)
    if not as_json:
        say(f"Wrote {out} and {json_beside(out)}.")
