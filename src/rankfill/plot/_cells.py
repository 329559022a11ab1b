"""The map of wrong cells, and the curve of the chance of a hole."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rankfill._estimators.inspection import outlying_cells
from rankfill._estimators.summary import summary_of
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
    fitted(model, "kinds_", "estimator of rankfill")
    wrong, n_rows = outlying_cells(model, X)
    ax, is_high, names = axes(ax), wrong.observed > wrong.expected, list(model.kinds_)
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
    fitted(model, "kinds_", "estimator of rankfill")
    if (curve := summary_of(model).missingness) is None:
        raise ValueError(
            'The model has no such curve. It takes holes="low", and holes that hide low values.'
        )
    ax = axes(ax)
    ax.plot(curve.values, curve.chances, c=RED)
    if curve.is_shared:
        hole_shares = 1 - observed_pattern(X).mean(axis=0)[curve.columns]
        ax.scatter(curve.centres, hole_shares, c=GREY, label="a column", **dots(hole_shares.size))
        ax.set(xlabel="value", xscale="log" if curve.is_logarithmic else "linear")
        ax.legend(frameon=False)
    else:
        ax.set_xlabel("value, in standard deviations from its column's mean")
    ax.set(ylabel="chance of a hole", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
