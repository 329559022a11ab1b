"""The plots that apply to a model, as SVG."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rankfill import plot
from rankfill._estimators.summary import summary_of
from rankfill._files.table import Table
from rankfill._report.order import series_plans
from rankfill._report.survey import Survey

# Text stays text, so that the browser draws any script with its own fonts.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rankfill",
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "font.size": 9,
    "axes.formatter.useoffset": False,
}
_MOST_GROUPS, _MOST_EFFECTS = 12, 4


@dataclass(frozen=True)
class Picture:
    """A drawn plot, with the words that go with it."""

    title: str
    caption: str
    base64_svg: str


Plan = tuple[str, str, Callable[..., Any]]


def pictures(model: Any, filler: Any, found: Survey, label: str | None) -> list[Picture]:
    """Draw every plot that applies, the most telling first."""
    return drawn(_plans(model, filler, found, label))


def drawn(plans: Iterable[Plan]) -> list[Picture]:
    """Carry out the plans."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [Picture(title, caption, _svg(draw)) for title, caption, draw in plans]


def _plans(model: Any, filler: Any, found: Survey, label: str | None) -> Iterator[Plan]:
    table, X = found.table, found.table.matrix()
    names = table.row_labels(range(table.n_rows))
    yield from series_plans(model, table)
    if hasattr(model, "cv_r2_"):
        yield from _regression(model, names)
    elif hasattr(model, "classes_"):
        yield (
            "Calibration",
            "Rows are grouped by the probability that a fit without them gave. Honest "
            "probabilities lie on the line, to within the bars that chance allows.",
            partial(plot.predicted, model),
        )
    elif hasattr(model, "components_"):
        yield (
            "Scores",
            "Each point is a row. Rows that lie close together are alike.",
            partial(plot.scores, model, X, labels=_labels(table, label)),
        )
        if model.n_components_ > 1:
            yield (
                "Explained variance",
                "Components after the bars level off add little.",
                partial(plot.scree, model),
            )
    if hasattr(model, "feature_importances_"):
        yield from _effects(model, table, X)
    if hasattr(model, "components_"):
        yield (
            "Loadings",
            "The weight of each column in the first components. A component's sign is arbitrary.",
            partial(plot.loadings, model),
        )
    yield (
        "Unusual rows",
        "Rows right of the vertical line are extreme. Rows above the horizontal one break the "
        "pattern of the others, as a wrong entry or a new kind of sample does. Unusual rows are "
        "drawn where a fit that did not see them puts them.",
        partial(plot.diagnostics, filler, X, names=names, training=True),
    )
    if found.share_missing:
        yield (
            "Map of holes",
            "Rows and columns in the order of the file.",
            partial(plot.holes, table.values, names=table.numeric),
        )
    if summary_of(model).missingness is not None:
        yield (
            "Chance of a hole",
            "Learned from the table. Its shape among the lowest values, which are never seen, is "
            "an assumption.",
            partial(plot.hole_curve, model, table.values),
        )
    if found.wrong and found.wrong.rows.size:
        yield (
            "Map of wrong cells",
            "Cells that contradict the rest of their row. A run of them along a row points to the "
            "sample, and down a column to the instrument.",
            partial(plot.wrong_cells, model, X),
        )


def _regression(model: Any, rows: list[str]) -> Iterator[Plan]:
    names = [str(name) for name in model.target_names_]
    for index, name in enumerate(names):
        which = f": {name}" if len(names) > 1 else ""
        yield (
            f"Predicted against observed{which}",
            "Each row is predicted by a regression that left it out. A perfect model would put "
            "every point on the line.",
            partial(plot.predicted, model, target=index, names=rows),
        )
        if hasattr(model, "coef_"):
            yield (
                f"Coefficients{which}",
                "With two standard errors on either side. Columns that move together share their "
                "effect, so a coefficient is no proof of cause.",
                partial(plot.coefficients, model, target=index),
            )
    if hasattr(model, "cv_curve_"):
        yield (
            "Cross-validation curve",
            "The error on rows left out, against the number of components. Lower is better.",
            partial(plot.cv_curve, model),
        )


def _effects(model: Any, table: Table, X: Any) -> Iterator[Plan]:
    yield (
        "Columns that matter",
        "Columns that move together share their effect, so this is no proof of cause.",
        partial(plot.coefficients, model),
    )
    shares, targets = model.feature_importances_, model.target_names_[:_MOST_EFFECTS]
    strongest = np.argsort(-shares, kind="stable")[: _MOST_EFFECTS // len(targets)]
    for index, target in enumerate(targets):
        for j in strongest[shares[strongest] > 0]:
            yield (
                f"Effect of {table.numeric[j]} on {target}",
                "The change in the prediction against an average row, with all other columns the "
                "same. About as many rows lie between each dot of a curve and the next.",
                partial(plot.effects, model, X, column=table.numeric[j], target=index),
            )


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


def _svg(draw: Callable[..., Any]) -> str:
    figure = Figure(figsize=(5.6, 3.9), layout="constrained")
    draw(ax=figure.add_subplot())
    content = io.BytesIO()
    figure.savefig(content, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return base64.b64encode(content.getvalue()).decode()
