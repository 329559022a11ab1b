"""Why one row gets its prediction, as a waterfall chart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rankfill._base.digits import short
from rankfill.plot import _style as style
from rankfill.plot._style import BLUE, GREY, RED

_MOST_BARS = 12


def contributions(
    model: Any, X: Any, *, row: int = 0, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how the columns of one row lead from the average prediction to its own.

    Parameters
    ----------
    model : LowRankRegressor, LowRankClassifier or PCR
        A fitted model.
    X : table of shape (n, d)
        All its rows are explained, so give only a few, unless they are a time series.
    row : int
        The row's position in X.
    target : optional
        A target's position or name, or one of a classifier's `classes_`. The default is the first
        target, or the row's likeliest class.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    style.fitted(model, "target_names_", "regressor or classifier")
    explanation = model.explain(X)
    bases, parts = np.atleast_1d(explanation.base), np.asarray(explanation.contributions)
    if not -len(parts) <= row < len(parts):
        raise ValueError(f"row={row!r} is not valid. Give a position below {len(parts)}.")
    parts = parts[row].reshape(-1, bases.size)
    if hasattr(model, "classes_"):
        if bases.size == 1:
            bases, parts = bases * [-1, 1], parts * [-1, 1]
        classes = model.classes_.tolist()
        if target is not None and target not in classes:
            raise ValueError(f"target={target!r} is not valid. Give one of {classes}.")
        index = int(
            np.argmax(bases + parts.sum(axis=0)) if target is None else classes.index(target)
        )
        label = f"log odds of {style.plain(classes[index])}"
    else:
        index, label = style.choose_target(model, target or 0)
    base, parts, keys = bases[index], parts[:, index], list(model.kinds_)
    shown = np.argsort(-np.abs(parts), kind="stable")[: _MOST_BARS + (len(keys) == _MOST_BARS + 1)]
    names, steps = [style.plain(keys[j]) for j in shown], parts[shown]
    if others := len(keys) - shown.size:
        names, steps = [*names, f"{others:,} others"], np.append(steps, parts.sum() - steps.sum())
    ax, ends, places = style.axes(ax), base + np.cumsum(steps), np.arange(steps.size)
    bars = ax.barh(places, steps, left=ends - steps, color=np.where(steps < 0, RED, BLUE))
    ax.bar_label(
        bars, ["+" * int(step > 0) + short(step) for step in steps], padding=3, fontsize="small"
    )
    ax.axvline(base, color=GREY, linewidth=0.8, label=f"average row: {short(base)}")
    ax.axvline(
        ends[-1], color=GREY, linewidth=0.8, linestyle="--", label=f"this row: {short(ends[-1])}"
    )
    ax.use_sticky_edges = False
    ax.margins(x=0.18)
    ax.set_yticks(places, names, fontsize="small")
    ax.set(xlabel=label, ylim=(steps.size - 0.4, -0.6))
    style.legend_above(ax)
    return ax
