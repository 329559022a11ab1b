"""The report on a model that was applied to new rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from rankfill import plot
from rankfill._base.types import Ints
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table
from rankfill._report.agreement import Agreement, ClassAgreement
from rankfill._report.facts import target_scores
from rankfill._report.figures import BLUE, GREY, Picture, picture, series_pictures
from rankfill._report.findings import Findings
from rankfill._report.page import as_page
from rankfill._report.suspicions import suspicions
from rankfill._report.tables import Grid, confusion, outlier_grid
from rankfill._report.wording import percent, short

# How seldom chance alone may raise a caveat.
_CHANCE = 0.01
# With many rows any difference is significant, so it must also be this large, in units of an RMSE.
_MUCH_WORSE, _SLIGHT_BIAS = 1.25, 0.2
# More points than this are drawn as one image, which keeps the page small.
_MOST_AS_SHAPES = 2000


def render(
    findings: Findings,
    warnings: list[str],
    agreements: Sequence[Agreement | ClassAgreement],
    unusual: Ints,
    level: float,
) -> str:
    """The page. `unusual` are the rows of the table that are unlike the training rows."""
    model, table, missing = findings.model, findings.table, findings.survey.share_missing
    holes = (
        f"{percent(missing)} of the model's cells are missing" if missing else "no missing values"
    )
    quality = [f"The table has {counted(table.n_rows, 'row')}, and {holes}."]
    caveats, grids = [*warnings, *suspicions(table, check_ids=False)], []
    pictures, title = list(series_pictures(findings)), "New rows"
    for agreement in agreements:
        if isinstance(agreement, Agreement):
            claimed = {name: rmse for name, _, rmse in target_scores(model)}[agreement.target]
            quality += _quality(agreement, claimed, level)
            caveats += _caveats(agreement, claimed, level)
            grids.append(_largest_residuals(agreement, table))
            for kind, draw in ("Predicted against measured", _diagonal), ("Residuals", _residuals):
                pictures.append(picture(kind, draw, agreement, title=f"{kind}: {agreement.target}"))
        else:
            claim = f"Cross-validation gave an accuracy of {model.cv_accuracy_:.1%}."
            quality.append(f"{agreement}. {claim}")
            if (known := agreement.truth >= 0).any():
                truth, chances = agreement.truth[known], agreement.chances[known]
                grids.append(confusion(model, truth, chances, "the model"))
    if hasattr(model, "predict"):
        title = f"Predictions of {listed(model.target_names_)}"
        unchecked = "It holds no measured values of the target, so the predictions are unchecked."
        quality += [] if agreements else [unchecked]
    if unusual.size:
        names = listed(table.row_labels(unusual), 20)
        caveats.append(f"{counted(unusual.size, 'row')} unlike the training data: {names}.")
    if findings.outliers:
        grids.append(outlier_grid(findings.outliers, table))
    pictures += _pictures(findings)
    return as_page(
        findings, title, quality=quality, caveats=caveats, pictures=pictures, grids=grids
    )


def _quality(agreement: Agreement, claimed_rmse: float, level: float) -> list[str]:
    scores, rows = agreement.scores, counted(agreement.rows.size, "row")
    return [
        f"In the {rows} where it was measured, {quoted(agreement.target)} is predicted with R² "
        f"{scores['r2']:.3f} and a typical error (RMSEP) of {short(scores['rmse'])}; "
        f"cross-validation gave {short(claimed_rmse)}.",
        f"The bias, which is the mean of predicted minus measured, is {short(scores['bias'])}. The "
        f"slope of predicted against measured is {scores['slope']:.3f}. The {level:.0%} intervals "
        f"hold {scores['inside_interval']:.0%} of the values.",
    ]


def _caveats(agreement: Agreement, claimed_rmse: float, level: float) -> Iterator[str]:
    """Only what chance does not explain."""
    scores, n, name = agreement.scores, agreement.rows.size, quoted(agreement.target)
    by_chance = stats.t.isf(_CHANCE / 2, n - 1) * stats.sem(agreement.residuals)
    if abs(scores["bias"]) > max(by_chance, _SLIGHT_BIAS * scores["rmse"]):
        way = "high" if scores["bias"] > 0 else "low"
        yield f"On average, {name} is predicted too {way}, by {short(abs(scores['bias']))}."
    by_chance = (stats.chi2.isf(_CHANCE, n) / n) ** 0.5
    if scores["rmse"] > max(by_chance, _MUCH_WORSE) * claimed_rmse:
        yield f"The errors in {name} are clearly larger than in cross-validation."
    if stats.binom.cdf(agreement.is_inside.sum(), n, level) < _CHANCE:
        yield f"The intervals for {name} are too narrow for these rows."


def _largest_residuals(agreement: Agreement, table: Table) -> Grid:
    measured, predicted, residuals = agreement.measured, agreement.predicted, agreement.residuals
    worst = np.argsort(-np.abs(residuals), kind="stable")[:10]
    rows = [
        [label, f"{measured[i]:.6g}", f"{predicted[i]:.6g}", short(residuals[i])]
        for label, i in zip(table.row_labels(agreement.rows[worst]), worst, strict=True)
    ]
    title, header = f"Largest residuals: {agreement.target}", ["measured", "predicted", "residual"]
    return Grid(title, "A residual is measured minus predicted.", ["row", *header], rows)


def _pictures(findings: Findings) -> Iterator[Picture]:
    model, table = findings.model, findings.table
    if hasattr(model, "explained_variance_ratio_"):
        yield picture("Scores", plot.scores, model, findings.X)
    if hasattr(model, "diagnose"):
        rows = table.row_labels(range(table.n_rows))
        yield picture("Unusual rows", plot.diagnostics, model, findings.X, names=rows)
    if findings.survey.share_missing:
        yield picture("Map of missing values", plot.holes, table.values, names=table.numeric)


def _points(ax: Axes, x: Any, y: Any) -> None:
    is_many = len(x) > _MOST_AS_SHAPES
    ax.scatter(x, y, s=4 if is_many else 18, color=BLUE, alpha=0.7, lw=0, rasterized=is_many)


def _diagonal(agreement: Agreement, ax: Axes) -> None:
    _points(ax, agreement.measured, agreement.predicted)
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=GREY, linewidth=1, zorder=0)
    ax.set(xlabel="measured", ylabel="predicted", xlim=ends, ylim=ends)


def _residuals(agreement: Agreement, ax: Axes) -> None:
    _points(ax, agreement.predicted, agreement.residuals)
    ax.axhline(0, color=GREY, linewidth=1, zorder=0)
    ax.set(xlabel="predicted", ylabel="measured − predicted")
