"""The report on a model that was applied to new rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from rankfill import plot
from rankfill._base.types import Ints
from rankfill._files.names import counted, listed, quoted
from rankfill._report.agreement import Agreement, ClassAgreement
from rankfill._report.facts import short
from rankfill._report.figures import Plan, drawn
from rankfill._report.order import series_plans
from rankfill._report.page import as_page
from rankfill._report.survey import Survey, percent, suspicions
from rankfill._report.tables import Grid, confusion, wrong_cells

# How seldom chance alone may raise a doubt.
_CHANCE = 0.01
_MUCH_WORSE, _SLIGHT_BIAS = 1.25, 0.2
_MOST_LISTED, _MOST_AS_SHAPES = 10, 2000
_BLUE, _GREY = "#0072B2", "#8A939B"


def render(
    model: Any,
    found: Survey,
    agreements: Sequence[Agreement | ClassAgreement],
    unusual: Ints,
    level: float,
    warnings: Sequence[str],
) -> str:
    """The page. `unusual` are the rows of `found.table` that are unlike the training rows."""
    table = found.table
    numbers = [own for own in agreements if isinstance(own, Agreement)]
    holes = f"{percent(found.share_missing)} of the model's cells are holes"
    holes = holes if found.share_missing else "no holes"
    quality = [f"The table has {counted(table.n_rows, 'row')}, and {holes}."]
    quality += [sentence for own in numbers for sentence in _quality(model, own, level)]
    doubts = [*warnings, *suspicions(table, check_ids=False)]
    doubts += [sentence for own in numbers for sentence in _doubts(model, own, level)]
    grids = [_largest_residuals(own, table.row_labels) for own in numbers]
    for own in agreements:
        if isinstance(own, ClassAgreement):
            quality.append(
                f"{own.fact().text}. Cross-validation gave an accuracy of {model.cv_accuracy_:.1%}."
            )
            known = own.truth >= 0
            grids += [confusion(model, own.truth[known], own.chances[known], "the model")] * bool(
                known.any()
            )
    if hasattr(model, "predict") and not agreements:
        quality.append(
            "It holds no measured values of the target, so the predictions are unchecked."
        )
    if unusual.size:
        names = listed(table.row_labels(unusual), 20)
        doubts.append(f"{counted(unusual.size, 'row')} unlike the training data: {names}.")
    if found.wrong and found.wrong.rows.size:
        grids.append(wrong_cells(found.wrong, table))
    title = (
        f"Predictions of {listed(model.target_names_)}" if hasattr(model, "predict") else "New rows"
    )
    return as_page(
        model, found, title, quality, doubts, drawn(_plans(model, found, numbers)), grids
    )


def _claimed(model: Any, own: Agreement) -> float:
    return float(
        np.atleast_1d(model.cv_rmse_)[list(map(str, model.target_names_)).index(own.target)]
    )


def _quality(model: Any, own: Agreement, level: float) -> list[str]:
    scores = own.scores()
    return [
        f"In the {counted(own.rows.size, 'row')} where it was measured, {quoted(own.target)} is "
        f"predicted with R² {scores['r2']:.3f} and a typical error (RMSEP) of "
        f"{short(scores['rmse'])}; cross-validation gave {short(_claimed(model, own))}.",
        f"The bias, which is the mean of predicted minus measured, is {short(scores['bias'])}. The "
        f"slope of predicted against measured is {scores['slope']:.3f}. The {level:.0%} intervals "
        f"hold {scores['inside_interval']:.0%} of the values.",
    ]


def _doubts(model: Any, own: Agreement, level: float) -> Iterator[str]:
    """Only what chance does not explain."""
    scores, n, name = own.scores(), own.rows.size, quoted(own.target)
    by_chance = stats.t.isf(_CHANCE / 2, n - 1) * own.residuals.std(ddof=1) / n**0.5
    if abs(scores["bias"]) > max(by_chance, _SLIGHT_BIAS * scores["rmse"]):
        way = "high" if scores["bias"] > 0 else "low"
        yield f"On average, {name} is predicted too {way}, by {short(abs(scores['bias']))}."
    by_chance = (stats.chi2.isf(_CHANCE, n) / n) ** 0.5
    if scores["rmse"] > max(by_chance, _MUCH_WORSE) * _claimed(model, own):
        yield f"The errors in {name} are clearly larger than in cross-validation."
    if stats.binom.cdf(own.is_inside.sum(), n, level) < _CHANCE:
        yield f"The intervals for {name} are too narrow for these rows."


def _largest_residuals(own: Agreement, labels: Any) -> Grid:
    worst = np.argsort(-np.abs(own.residuals), kind="stable")[:_MOST_LISTED]
    rows = [
        [label, f"{own.measured[i]:.6g}", f"{own.predicted[i]:.6g}", short(own.residuals[i])]
        for label, i in zip(labels(own.rows[worst]), worst, strict=True)
    ]
    header = ["row", "measured", "predicted", "residual"]
    return Grid(
        f"Largest residuals: {own.target}", "A residual is measured minus predicted.", header, rows
    )


def _plans(model: Any, found: Survey, numbers: list[Agreement]) -> Iterator[Plan]:
    table, X = found.table, found.table.matrix()
    yield from series_plans(model, table)
    for own in numbers:
        yield (
            f"Predicted against measured: {own.target}",
            "A perfect model would put every point on the line.",
            partial(_against_measured, own),
        )
        yield (
            f"Residuals: {own.target}",
            "They should lie evenly about zero. A trend or a bend shows that the model misses "
            "something in these rows.",
            partial(_residuals, own),
        )
    if hasattr(model, "explained_variance_ratio_"):
        yield "Scores", "Rows that lie close together are alike.", partial(plot.scores, model, X)
    if hasattr(model, "diagnose"):
        yield (
            "Unusual rows",
            "Rows right of the vertical line are extreme. Rows above the horizontal one break the "
            "pattern of the training rows.",
            partial(plot.diagnostics, model, X, names=table.row_labels(range(table.n_rows))),
        )
    if found.share_missing:
        yield (
            "Map of holes",
            "Rows in the order of the file, and columns in that of the model.",
            partial(plot.holes, table.values, names=table.numeric),
        )


def _points(ax: Axes, x: Any, y: Any) -> None:
    is_many = len(x) > _MOST_AS_SHAPES
    ax.scatter(x, y, s=4 if is_many else 18, color=_BLUE, alpha=0.7, lw=0, rasterized=is_many)


def _against_measured(own: Agreement, ax: Axes) -> None:
    _points(ax, own.measured, own.predicted)
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=_GREY, linewidth=1, zorder=0)
    ax.set(xlabel="measured", ylabel="predicted", xlim=ends, ylim=ends)


def _residuals(own: Agreement, ax: Axes) -> None:
    _points(ax, own.predicted, own.residuals)
    ax.axhline(0, color=_GREY, linewidth=1, zorder=0)
    ax.set(xlabel="predicted", ylabel="measured − predicted")
