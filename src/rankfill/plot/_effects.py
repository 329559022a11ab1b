"""How a prediction changes with one column, by the accumulated local effects of Apley and Zhu."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rankfill._base.types import Floats
from rankfill._estimators.inspection import varying_column
from rankfill._estimators.summary import summary_of
from rankfill.plot import _style as style
from rankfill.plot._style import COLOURS, GREY

# The rows are held dense, and predicted twice, or once for each label.
_MOST_ROWS, _MOST_CELLS, _MOST_LABELS = 1000, 2**21, 15
# More steps would follow the curve more closely, with fewer rows to average in each.
_STEPS = 16

Outputs = Callable[[Floats], Floats]
"""From (n,) values for the column, in the chosen rows, to their (n, outputs) predictions."""


def effects(
    model: Any, X: Any, *, column: Any = None, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Draw how the prediction changes with one column, against its average.

    A number is only moved a little from where each row has it, and the changes are added up. So
    the curve never rests on rows that could not exist. A category is set to each label in turn.

    Parameters
    ----------
    model : LowRankRegressor, LowRankClassifier or PCR
        A fitted model. For a classifier, the probabilities of its commonest classes are drawn.
    X : table of shape (n, d)
        Rows like those of the fit. Up to 1,000 are used.
    column : str or int, optional
        A key of `kinds_`. The default is the column of the largest `feature_importances_`.
    target : int or str
        Which target, by position or by name, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    style.fitted(model, "target_names_", "regressor or classifier")
    index, name = style.choose_target(model, target)
    keys = list(model.kinds_)
    if column is None and hasattr(model, "feature_importances_"):
        column = keys[model.feature_importances_.argmax()]
    if column not in keys:
        raise ValueError(f"column={column!r} is not valid. Give a key of the model's kinds_.")
    j, fit = keys.index(column), summary_of(model)
    most_rows = int(np.clip(_MOST_CELLS // len(keys), 1, _MOST_ROWS))
    values, outputs = varying_column(model, X, j, most_rows)
    if fit.are_categories[j]:
        places, changes = _label_effects(values, outputs)
    else:
        places, changes = _accumulated_effects(values, outputs)
    shown, label = {index: name}, f"change in {name}"
    if fit.classes:
        common = np.sort(np.argsort(-fit.classes.shares)[: len(COLOURS)])
        shown = {k: style.plain(model.classes_[k], 18) for k in common[int(common.size == 2) :]}
        label = "change in probability"
    ax, x = style.axes(ax), places
    ax.axhline(0, color=GREY, linewidth=0.8)
    look: dict[str, Any] = {"marker": "."}
    if fit.are_categories[j] or j in fit.texts:
        texts = fit.texts.get(j)
        ticks = [style.plain(texts[int(k)] if texts else f"{k:.15g}", 18) for k in places]
        x = np.arange(places.size, dtype=np.float64)
        ax.set_xticks(x, ticks, rotation=30, ha="right")
        look = {"marker": "o", "linestyle": "" if fit.are_categories[j] else "-"}
    elif any(date.column == j for date in fit.dates):
        x = places.astype("datetime64[s]")
        ax.tick_params("x", labelrotation=30)
    lines = [
        ax.plot(x, changes[:, k], c=c, **look)[0] for k, c in zip(shown, COLOURS, strict=False)
    ]
    if fit.classes:
        style.name_in_legend(ax.legend(lines, [""] * len(lines), frameon=False), shown.values())
    ax.set(xlabel=style.plain(column), ylabel=label)
    return ax


def _label_effects(values: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
    labels, counts = np.unique(values, return_counts=True)
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABELS])
    means = np.array([outputs(np.full(values.size, k)).mean(axis=0) for k in labels[common]])
    return labels[common], means - np.average(means, axis=0, weights=counts[common])


def _accumulated_effects(values: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
    # The ends are left out, since one far value would flatten the rest of the picture.
    edges = np.unique(np.quantile(values, np.linspace(0.01, 0.99, _STEPS + 1), method="nearest"))
    upper = np.minimum(np.searchsorted(edges, values).clip(min=1), edges.size - 1)
    rises = outputs(edges[upper]) - outputs(edges[(upper - 1).clip(min=0)])
    steps = [rises[upper == k].mean(axis=0) for k in range(1, edges.size)]
    curve = np.cumsum([np.zeros(rises.shape[1]), *steps], axis=0)
    return edges, curve - [np.interp(values, edges, output).mean() for output in curve.T]
