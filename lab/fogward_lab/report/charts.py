"""The plots of a report. Names are drawn as they are written: a `$` starts no formula.

The nth name of a mapping always has the nth colour, so keep one order through a report.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.metrics import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)

from fogward_lab.report.document import Figure
from fogward_lab.report.templating import visible

Pairs = Mapping[str, tuple[ArrayLike, ArrayLike]]

MAX_POINTS = 500  # of a ROC or PR curve
MAX_NAME_LENGTH = 40
WIDTH = {False: 5.2, True: 10.6}  # inches, by `wide`
HEIGHT = 3.8
LETTERS_PER_INCH = 13
# Okabe and Ito's, which the colour-blind can tell apart. After a round the lines are dashed.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#222222")
# Grey for the first layer of a stack, and then Tol's muted colours.
STACK_COLOURS = (
    *("#c9ced6", "#332288", "#cc6677", "#44aa99", "#ddcc77", "#882255"),
    *("#88ccee", "#117733", "#aa4499", "#999933", "#555555"),
)
MAX_TICKS = 20
DASHES = ("-", "--", ":")


def roc(title: str, scored: Pairs, caption: str = "", *, corner: float = 1.0) -> Figure:
    """ROC curves from pairs of (is an attack, score). `corner=0.1` shows the top left tenth."""
    lines = {}
    for name, pair in scored.items():
        alarms, recall, _ = roc_curve(*pair)
        lines[f"{_name(name)}, {roc_auc_score(*pair):.4f}"] = _thinned(alarms, recall, corner)
    with _axes("False positive rate", "True positive rate") as axes:
        axes.legend(_plot(axes, lines), lines, title="AUROC", fontsize=8, loc="lower right")
        axes.set(xlim=(-corner / 50, corner), ylim=(1 - corner, 1 + corner / 50))
        return Figure(title, _svg(axes), caption)


def precision_recall(title: str, scored: Pairs, caption: str = "") -> Figure:
    """Precision-recall curves from pairs of (is an attack, score)."""
    lines = {}
    for name, pair in scored.items():
        precision, recall, _ = precision_recall_curve(*pair)
        lines[f"{_name(name)}, {average_precision_score(*pair):.4f}"] = _thinned(recall, precision)
    with _axes("Recall", "Precision") as axes:
        axes.legend(_plot(axes, lines), lines, title="AUPR", fontsize=8, loc="best")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        return Figure(title, _svg(axes), caption)


def curves(
    title: str, lines: Pairs, x_label: str, y_label: str, caption: str = "", *, log_y: bool = False
) -> Figure:
    """A line plot from pairs of (x, y)."""
    with _axes(x_label, y_label) as axes:
        _legend_below(axes, dict(zip(lines, _plot(axes, lines), strict=True)))
        axes.set_yscale("log" if log_y else "linear")
        return Figure(title, _svg(axes), caption)


def bands(title: str, lines: Pairs, x_label: str, y_label: str, caption: str = "") -> Figure:
    """Lines with a band each, from pairs of (whole numbers x, rows of mean, low and high).

    A line that is all NaN is left out, and keeps its colour from the others.
    """
    with _axes(x_label, y_label) as axes:
        means = {name: (x, np.asarray(rows)[:, 0]) for name, (x, rows) in lines.items()}
        shown = {}
        for (name, (x, rows)), line in zip(lines.items(), _plot(axes, means), strict=True):
            mean, low, high = np.asarray(rows).T
            if np.isfinite(mean).any():
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, lw=0)
                shown[name] = line
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _legend_below(axes, shown)
        return Figure(title, _svg(axes), caption)


def intervals(
    title: str,
    ticks: Sequence[str],
    series: Mapping[str, ArrayLike],
    x_label: str,
    y_label: str,
    caption: str = "",
    *,
    joined: bool = False,
) -> Figure:
    """Points with error bars, from a row of mean, low and high for each tick. NaN is left out."""
    with _axes(x_label, y_label) as axes:
        shown = {}
        for place, (name, rows) in enumerate(series.items()):
            mean, low, high = np.asarray(rows).T
            if np.isfinite(mean).any():
                turn, colour = divmod(place, len(COLOURS))
                x = np.arange(len(ticks)) + 0.2 * ((place + 0.5) / len(series) - 0.5)
                dash = DASHES[turn % len(DASHES)] if joined else ""
                axes.vlines(x, low, high, color=COLOURS[colour], lw=1, alpha=0.6)
                marker = "os^"[turn % 3]
                (shown[name],) = axes.plot(
                    x, mean, marker, c=COLOURS[colour], ls=dash, ms=4, lw=1.3
                )
        axes.grid(axis="y", color="#e4e7ec")
        _name_ticks(axes, ticks)
        _legend_below(axes, shown)
        return Figure(title, _svg(axes), caption)


def stacked(
    title: str, ticks: Sequence[str], layers: Mapping[str, ArrayLike], label: str, caption: str = ""
) -> Figure:
    """Upright bars, one for each tick, with as many layers as there are STACK_COLOURS."""
    with _axes("", label) as axes:
        shown, bottom = {}, np.zeros(len(ticks))
        colours = STACK_COLOURS if len(layers) > 1 else COLOURS
        for (name, heights), colour in zip(layers.items(), colours, strict=False):
            shown[name] = axes.bar(range(len(ticks)), heights, bottom=bottom, color=colour)[0]
            bottom = bottom + np.asarray(heights)
        axes.set_ylim(0, 1.04 * bottom.max() or 1)
        _name_ticks(axes, ticks)
        if len(layers) > 1:
            _legend_below(axes, shown)
        return Figure(title, _svg(axes), caption)


def bars(
    title: str, values: Mapping[str, float], label: str, caption: str = "", *, form: str = "{:.3g}"
) -> Figure:
    """A bar chart. The bars lie flat, so that long names fit, and each has its value at its end."""
    with _axes(label, "", height=0.9 + 0.3 * len(values)) as axes:
        places = np.arange(len(values))
        axes.bar_label(axes.barh(places, [*values.values()], color=COLOURS[0]), fmt=form, padding=3)
        axes.set_yticks(places, [_name(name) for name in values])
        axes.invert_yaxis()
        axes.margins(x=0.35 if min(values.values()) < 0 else 0.18, y=0.03)
        return Figure(title, _svg(axes), caption)


def confusion(title: str, counts: ArrayLike, classes: Sequence[str]) -> Figure:
    """A confusion matrix. Shades are shares of the true class's row, so that a rare class shows."""
    cells, wide = np.asarray(counts), len(classes) > 5
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    names = max(1.5, 0.06 * min(max(map(len, classes)), MAX_NAME_LENGTH))  # inches, when slanted
    with _axes("Predicted", "True", wide, height=names + 0.4 * len(classes)) as axes:
        _cells(axes, cells, shares, classes, classes, "{:,.0f}")
        return Figure(title, _svg(axes), wide=wide)


def heat_map(
    title: str, values: ArrayLike, rows: Sequence[str], columns: Sequence[str], caption: str
) -> Figure:
    """A grid of values, whose shades run from zero to the greatest."""
    cells, wide = np.asarray(values, float), len(columns) > 6
    with _axes("", "", wide, height=1.3 + 0.3 * len(rows)) as axes:
        _cells(axes, cells, cells / (np.nanmax(cells, initial=0) or 1), rows, columns, "{:.2f}")
        return Figure(title, _svg(axes), caption, wide)


@contextmanager
def _axes(x_label: str, y_label: str, wide: bool = False, height: float = HEIGHT) -> Iterator[Axes]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a user's own settings could send names through TeX
        matplotlib.rcParams.update(
            {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "fogward"}
        )
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        axes = Canvas((WIDTH[wide], height), layout="constrained").subplots()
        axes.spines[["top", "right"]].set_visible(False)
        axes.set(xlabel=_literal(x_label), ylabel=_literal(y_label))
        yield axes


def _legend_below(axes: Axes, drawn: Mapping[str, Artist]) -> None:
    """Puts the legend where it hides no line."""
    names = [_name(name) for name in drawn]
    room, widths = LETTERS_PER_INCH * WIDTH[False], [len(name) + 8 for name in names]
    abreast = len(names) if sum(widths) <= room else int(room / max(widths)) or 1
    axes.figure.legend(
        drawn.values(), names, loc="outside lower center", ncols=abreast, frameon=False
    )


def _name_ticks(axes: Axes, ticks: Sequence[str]) -> None:
    places = range(0, len(ticks), -(-len(ticks) // MAX_TICKS))
    names = [_name(ticks[place]) for place in places]
    axes.set_xticks(places, names)
    axes.set_xlim(-0.6, len(ticks) - 0.4)
    _slant_crowded_ticks(axes, names)


def _slant_crowded_ticks(axes: Axes, names: Sequence[str]) -> None:
    if max(map(len, names)) * len(names) > 9 * axes.figure.bbox.width / axes.figure.dpi:
        axes.tick_params("x", labelrotation=40)
        for label in axes.get_xticklabels():
            label.set(horizontalalignment="right", rotation_mode="anchor")


def _plot(axes: Axes, lines: Pairs) -> list[Line2D]:
    drawn = []
    for place, (x, y) in enumerate(lines.values()):
        turn, colour = divmod(place, len(COLOURS))
        dash, marker = DASHES[turn % len(DASHES)], "o" if np.size(x) <= 12 else ""
        drawn += axes.plot(x, y, color=COLOURS[colour], ls=dash, marker=marker, ms=3, lw=1.3)
    axes.grid(color="#e4e7ec")
    return drawn


def _cells(
    axes: Axes,
    values: ArrayLike,
    shades: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    form: str,
) -> None:
    shades, names = np.asarray(shades), [_name(name) for name in columns]
    axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [_name(name) for name in rows])
    axes.set_xticks(np.arange(len(columns)) + 0.5, names)
    _slant_crowded_ticks(axes, names)
    axes.invert_yaxis()
    for (row, column), value in np.ndenumerate(np.asarray(values)):
        if np.isfinite(value):
            ink = "white" if shades[row, column] > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, form.format(value), c=ink, ha="center", va="center")


def _thinned(x: ArrayLike, y: ArrayLike, corner: float = 1.0) -> tuple[ArrayLike, ArrayLike]:
    """Points at even steps along the part that shows, so that a sharp bend keeps its shape."""
    points = np.array([x, y], float)
    shown = np.clip(points, [[0.0], [1 - corner]], [[corner], [1.0]])
    along = np.abs(np.diff(shown, prepend=shown[:, :1])).sum(axis=0).cumsum()
    steps = np.searchsorted(along, np.linspace(0, along[-1], MAX_POINTS // 2 + 1)[1:])
    kept = np.union1d(steps, np.maximum(steps - 1, 0))
    return points[0, kept], points[1, kept]


def _name(name: str) -> str:
    return _literal(name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…")


def _literal(text: str) -> str:
    return str(visible(text)).replace("$", r"\$")


def _svg(axes: Axes) -> str:
    canvas, text = axes.get_figure(root=True), io.StringIO()
    assert canvas
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    canvas.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()
