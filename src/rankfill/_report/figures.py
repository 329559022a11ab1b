"""The plots that apply to a model, as SVG."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from rankfill import plot
from rankfill._base.types import Floats, Ints
from rankfill._files.table import Table
from rankfill._report.findings import Findings
from rankfill._table.kinds.angles import TURN, wrapped

# Text stays text, so that the browser draws any script with its own fonts.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rankfill",
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "font.size": 9,
    "axes.formatter.useoffset": False,
}
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8A939B"
# More groups crowd a legend, more plots of one kind the page, and more rows a series.
_MOST_GROUPS, _MOST_PLOTS, _ROWS_SHOWN = 12, 4, 200
# More panels make the page slow.
MOST_PANELS, _PANELS_ACROSS = 24, 4
_CAPTIONS = {
    "Observed and imputed values": "Observed values are blue and imputed ones orange, each as "
    "shares of their own number. They differ if the incomplete rows differ in other columns, so "
    "look for values that cannot be right, and for differences that nothing explains.",
    "Forest plot": "Each estimate is in its term's own units, so their sizes do not rank the "
    "terms. The intercept is left out.",
    "Sensitivity to shifts": "The coefficients if the missing values are higher or lower than the "
    "other columns suggest. A conclusion is robust if it holds for every shift that is plausible.",
    "Trace plots": "The mean of a column's imputed values in each sweep of the chain; for a "
    "category, the share of its commonest label. After the grey burn-in they should vary without "
    "a trend.",
    "Calibration": "Rows are grouped by the probability that a fit without them gave. Honest "
    "probabilities lie on the line, to within the bars that chance allows.",
    "Scores": "Each point is a row. Rows that lie close together are alike.",
    "Explained variance": "Components after the bars level off add little.",
    "Loadings": "The weight of each column in the first components. A component's sign is "
    "arbitrary.",
    "Unusual rows": "Rows right of the vertical line are extreme. Rows above the horizontal one "
    "break the pattern of the training rows, as a wrong entry or a new kind of sample does. "
    "Unusual rows are drawn where a fit that did not see them puts them.",
    "Map of missing values": "Rows in the order of the file, and columns in that of the model.",
    "Chance of being missing": "Learned from the table. Its shape among the lowest values, which "
    "are never seen, is an assumption.",
    "Map of outliers": "Cells that contradict the rest of their row. A run of them along a row "
    "points to the sample, and down a column to the instrument.",
    "Predicted against observed": "Each row is predicted by a regression that left it out. A "
    "perfect model would put every point on the line.",
    "Predicted against measured": "A perfect model would put every point on the line.",
    "Residuals": "They should lie evenly about zero. A trend or a bend shows that the model "
    "misses something in these rows.",
    "Coefficients": "With two standard errors on either side. Columns that move together share "
    "their effect, so a coefficient is no proof of cause.",
    "Cross-validation curve": "The error on rows left out, against the number of components. "
    "Lower is better.",
    "Columns that matter": "Columns that move together share their effect, so this is no proof of "
    "cause.",
    "Effect": "The change in the prediction against an average row, with all other columns the "
    "same. About as many rows lie between each dot of a curve and the next.",
    "Series": "Around its longest gap. Imputed values are orange, inside their 90% interval.",
}


class Picture(NamedTuple):
    """A drawn plot, with the words that go with it."""

    title: str
    caption: str
    base64_svg: str
    is_wide: bool = False


def picture(
    kind: str, draw: Callable[..., Any], *args: Any, title: str = "", **options: Any
) -> Picture:
    """Call a plot's function. Its `kind` picks the caption, and is the default title."""
    content = _svg((5.6, 3.9), lambda figure: draw(*args, ax=figure.add_subplot(), **options))
    return Picture(title or kind, _CAPTIONS[kind], content)


def panels(
    kind: str, draws: Sequence[Callable[[Axes], None]], remark: str = "", title: str = ""
) -> Picture:
    """Small plots of one kind, side by side. The `remark` ends their caption."""
    across = _PANELS_ACROSS if (is_wide := len(draws) > 2) else 2
    down = -(-len(draws) // across)

    def draw_all(figure: Figure) -> None:
        for number, draw in enumerate(draws, 1):
            ax = figure.add_subplot(down, across if is_wide else len(draws), number)
            ax.spines[["top", "right"]].set_visible(False)
            draw(ax)

    size = 2.85 * across, 2.1 * down if is_wide else 3.0
    return Picture(title or kind, _CAPTIONS[kind] + remark, _svg(size, draw_all), is_wide)


def tall_picture(kind: str, draw: Callable[[Axes], None], n_lines: int, remark: str) -> Picture:
    """A plot with a line for each of some items. The `remark` ends its caption."""
    size = 5.6, max(1.1 + 0.3 * n_lines, 3.0)
    content = _svg(size, lambda figure: draw(figure.add_subplot()))
    return Picture(kind, _CAPTIONS[kind] + remark, content)


def _svg(inches: tuple[float, float], draw: Callable[[Figure], object]) -> str:
    content = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure := Figure(figsize=inches, layout="constrained"))
        figure.savefig(content, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return base64.b64encode(content.getvalue()).decode()


def pictures(findings: Findings, label: str | None) -> Iterator[Picture]:
    """Draw every plot that applies to a fit, the most telling first."""
    model, table, X = findings.model, findings.table, findings.X
    rows = table.row_labels(range(table.n_rows))
    yield from series_pictures(findings)
    if hasattr(model, "cv_r2_"):
        yield from _regression(model, rows)
    elif hasattr(model, "classes_"):
        yield picture("Calibration", plot.predicted, model)
    elif hasattr(model, "components_"):
        yield picture("Scores", plot.scores, model, X, labels=_labels(table, label))
        if model.n_components_ > 1:
            yield picture("Explained variance", plot.scree, model)
    if hasattr(model, "feature_importances_") and not hasattr(model, "coef_"):
        yield from _effects(model, table, X)
    if hasattr(model, "components_"):
        yield picture("Loadings", plot.loadings, model)
    dense = findings.dense_model
    yield picture("Unusual rows", plot.diagnostics, dense, X, names=rows, training=True)
    if findings.survey.share_missing:
        yield picture("Map of missing values", plot.holes, table.values, names=table.numeric)
    if findings.fit.missingness:
        yield picture("Chance of being missing", plot.hole_curve, model, table.values)
    if findings.outliers:
        yield picture("Map of outliers", plot.wrong_cells, model, X)


def _regression(model: Any, rows: list[str]) -> Iterator[Picture]:
    for target, name in enumerate(model.target_names_):
        which = f": {name}" * (len(model.target_names_) > 1)
        kind = "Predicted against observed"
        yield picture(kind, plot.predicted, model, target=target, names=rows, title=kind + which)
        if hasattr(model, "coef_"):
            kind = "Coefficients"
            yield picture(kind, plot.coefficients, model, target=target, title=kind + which)
    if hasattr(model, "cv_curve_"):
        yield picture("Cross-validation curve", plot.cv_curve, model)


def _effects(model: Any, table: Table, X: Any) -> Iterator[Picture]:
    yield picture("Columns that matter", plot.coefficients, model)
    shares, targets = model.feature_importances_, model.target_names_[:_MOST_PLOTS]
    strongest = np.argsort(-shares, kind="stable")[: _MOST_PLOTS // len(targets)]
    for i, target in enumerate(targets):
        for column in (table.numeric[j] for j in strongest if shares[j] > 0):
            title = f"Effect of {column} on {target}"
            yield picture("Effect", plot.effects, model, X, column=column, target=i, title=title)


def _labels(table: Table, label: str | None) -> Any:
    """The column asked for, or else the text column with the most groups that a legend can hold."""
    if label is None:
        counts = {n: len(set(c)) for n, c in table.carried.items() if c.dtype == object}
        counts = counts or {name: len(labels) for name, labels in table.labels.items()}
        most = min(_MOST_GROUPS, table.n_rows // 2)
        usable = [name for name, count in counts.items() if 1 < count <= most]
        label = max(usable, key=counts.__getitem__, default=None)
    if label is None:
        return None
    cells = pd.Series(table.column(label), name=label)
    if cells.dtype.kind != "f" and cells.nunique() > _MOST_GROUPS:
        numbers = pd.to_numeric(cells, errors="coerce")
        return numbers if numbers.notna().mean() > 0.5 else cells
    return cells


def series_pictures(findings: Findings) -> Iterator[Picture]:
    """In time order, a plot for each of the columns with the most holes, around its longest gap."""
    model, table = findings.model, findings.table
    if (order := table.order) is None or not hasattr(model, "interval"):
        return
    kinds, counts = model.kinds_, np.isnan(table.values).sum(axis=0)
    numbers = [
        kinds[n] not in ("category", "time") and n not in table.labels for n in table.numeric
    ]
    counts *= (counts < table.n_rows) & np.array(numbers)
    if not counts.any():
        return
    fills, ends = np.asarray(model.transform(findings.X)), model.interval(findings.X, 0.9)
    timeline, series = order.timeline, np.cumsum(order.timeline.begins)
    for j in (j for j in np.argsort(-counts, kind="stable")[:_MOST_PLOTS] if counts[j]):
        holes = np.isnan(table.values[timeline.order, j])
        runs = np.cumsum(~holes | timeline.begins)
        gap = np.flatnonzero(holes & (runs == np.bincount(runs, holes).argmax()))
        middle, half = gap[gap.size // 2], max(_ROWS_SHOWN // 2, gap.size)
        places = np.arange(max(middle - half, 0), min(middle + half, table.n_rows))
        rows = timeline.order[places[series[places] == series[middle]]]
        unit = "" if order.units is None else f": {order.units[rows[0]]}"
        lines = np.array([values[rows, j] for values in (fills, *ends)], np.float64)
        if kinds[table.numeric[j]] == "angle":
            lines = _unwrapped(*lines)
        title = f"{table.numeric[j]} in time{unit}"
        yield picture("Series", _series, table, j, rows, *lines, title=title)


def _unwrapped(fills: Floats, lower: Floats, upper: Floats) -> Floats:
    """Add whole turns, so that a direction does not jump where it passes north."""
    path, known = fills.copy(), ~np.isnan(fills)
    path[known] = np.unwrap(fills[known], period=TURN)
    return np.array([path, path - wrapped(fills - lower), path + wrapped(upper - fills)])


def _series(
    table: Table, j: int, rows: Ints, fills: Floats, lower: Floats, upper: Floats, ax: Any
) -> None:
    assert table.order is not None
    x, holes = table.order.stamps(rows).to_numpy(), np.isnan(table.values[rows, j])
    if table.order.timeline.are_dates:
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    ax.fill_between(x, lower, upper, color=ORANGE, alpha=0.25, linewidth=0)
    ax.plot(x, fills, color=BLUE, linewidth=0.8)
    ax.plot(x[holes], fills[holes], ".", color=ORANGE, markersize=4)
