"""An attribution as parts of a report."""

from fogward_lab.learning.explanations.attribution import Attribution
from fogward_lab.report.charts import bars
from fogward_lab.report.document import Figure, ReportSection
from fogward_lab.report.table import largest


def importance_figure(found: Attribution) -> Figure:
    return bars(
        f"{found.method}: the columns that matter most",
        largest(found.importance),
        "Mean absolute effect on the probability of an attack",
        f"Over {len(found.rows)} rows, of which {found.rows.attack.sum()} are attacks.",
        form="{:.3f}",
    )


def row_figure(found: Attribution) -> Figure:
    """Of the row that the learner finds most like an attack."""
    row = int(found.probabilities.argmax())
    cells = found.rows.features.iloc[row].rename(found.rows.title)
    effects = largest(found.of_row(row)).items()
    return bars(
        f"{found.method}: one row",
        {f"{name} = {_short(cells[name])}": effect for name, effect in effects},
        "Effect on the probability of an attack",
        f"Its class is {found.rows.classes[row]}, and the learner gives an attack the "
        f"probability {found.probabilities[row]:.3f}.",
        form="{:+.3f}",
    )


def section(*found: Attribution, title: str = "Explanations") -> ReportSection:
    figures = [draw(each) for each in found for draw in (importance_figure, row_figure)]
    caveat = (
        "These are estimates from a sample of rows. They show what the model relies on, "
        "which need not be what causes an attack."
    )
    return ReportSection(title, [caveat, *figures])


def _short(cell: object) -> str:
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
