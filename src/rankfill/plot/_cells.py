"""The map of wrong cells, and the curve of the chance of a hole."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rankfill._distribution.wrong_cells import CellOutliers
from rankfill._table.patterns import observed_pattern
from rankfill.plot._holes import label_map
from rankfill.plot._style import BLUE, GREY, RED, axes, dots, fitted


def wrong_cells(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Mark each cell that contradicts its row, where it is in the table.

    Parameters
    ----------
    model : estimator
        A fitted model.
    X : array, frame or sparse matrix of shape (n, d)
        The rows to judge.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    reading = fitted(model, "_reading", "estimator of rankfill")
    with reading(X, numbered=True, judging=True) as observed:
        wrong, n_rows = CellOutliers.of(observed, model._model), observed.n_rows
    ax, is_high, names = axes(ax), wrong.found > wrong.expected, list(model.kinds_)
    for own, marker, colour, label in [(is_high, "^", RED, "high"), (~is_high, "v", BLUE, "low")]:
        ax.scatter(
            wrong.columns[own],
            wrong.rows[own] + 1,
            c=colour,
            marker=marker,
            label=f"too {label} ({own.sum():,})",
            clip_on=False,
            **dots(is_high.size),
        )
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(n_rows + 0.5, 0.5))
    label_map(ax, names)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.1)
    return ax


def hole_curve(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the chance of a hole against the value, as learned under `holes="low"`.

    Parameters
    ----------
    model : estimator
        A fitted model that has learned such a curve.
    X : array, frame or sparse matrix of shape (n, d)
        If all columns share one curve, each one's share of holes in X is drawn at its mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = fitted(model, "_model", "estimator of rankfill")
    if (curve := model.hole_curve) is None:
        raise ValueError(
            'The model has no such curve. It takes holes="low", and holes that hide low values.'
        )
    ax, coding = axes(ax), model.coding
    working = np.flatnonzero(curve.softness > 0)
    means = model.working_mean[working]
    spreads = model.units.restore_spreads(model.factors.marginal_variance**0.5)[working]
    if curve.is_shared:
        columns = coding.sources[working]
        values = np.linspace((means - 2 * spreads).min(), (means + 2 * spreads).max(), 200)
        ax.plot(coding.scales.back(values, columns[:1]), curve.chances(values, working[0]), c=RED)
        hole_shares = 1 - observed_pattern(X).mean(axis=0)
        levels = coding.scales.back(means, columns)
        ax.scatter(levels, hole_shares[columns], c=GREY, label="a column", **dots(means.size))
        ax.set(xlabel="value", xscale="log" if coding.scales.used[columns].all() else "linear")
        ax.legend(frameon=False)
    else:
        steps = np.linspace(-3, 3, 200)
        ax.plot(steps, curve.chances(means[0] + steps * spreads[0], working[0]), c=RED)
        ax.set_xlabel("value, in standard deviations from its column's mean")
    ax.set(ylabel="chance of a hole", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
