"""Plots of cells: where the holes and the outliers are, and the chance of a hole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rankfill._estimators.inspection import outlying_cells
from rankfill._estimators.summary import summary_of
from rankfill._table.patterns import missing_shares, observed_pattern
from rankfill.plot._style import BLUE, GREY, RED, axes, dots, fitted, legend_above, plain

_SEEN = "#DCE6EE"


def holes(X: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw where values are missing.

    A large table is drawn in tiles, each shaded by its share of missing values.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        The table.
    names : sequence of d str, optional
        The names of the columns. A frame's own are the default.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    pattern = observed_pattern(X)
    n, d = pattern.shape
    labels = list(getattr(X, "columns", range(d)) if names is None else names)
    if len(labels) != d:
        raise ValueError(f"There are {len(labels)} names for {d} columns. Give one for each.")
    ax = axes(ax)
    ax.imshow(
        missing_shares(pattern, 400, 600),
        cmap=LinearSegmentedColormap.from_list("holes", [_SEEN, RED]),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, d - 0.5, n + 0.5, 0.5),
    )
    _label_map(ax, labels)
    missing = 1 - pattern.nnz / (n * d)
    shares = f"observed ({1 - missing:.1%})", f"missing ({missing:.1%})"
    legend_above(ax, [Patch(color=_SEEN), Patch(color=RED)], shares)
    return ax


def _label_map(ax: Axes, names: Sequence[Any]) -> None:
    """Name some columns and number some rows of a table that is drawn as it stands."""
    d = len(names)
    ticks = np.unique(np.linspace(0, d - 1, d if d <= 24 else 14).round().astype(int))
    texts = [plain(names[j], 18) for j in ticks]
    ax.set_xticks(ticks, texts, rotation=45, ha="right", rotation_mode="anchor", fontsize="small")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set_ylabel("row")


def wrong_cells(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Mark each cell that contradicts its row, where it is in the table.

    Parameters
    ----------
    model : estimator
        A fitted model.
    X : array, frame or sparse matrix of shape (n, d)
        The rows to check.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted(model, "kinds_", "estimator of rankfill")
    cells, n_rows = outlying_cells(model, X)
    ax, is_high, names = axes(ax), cells.observed > cells.expected, list(model.kinds_)
    for side, marker, colour, way in [(is_high, "^", RED, "high"), (~is_high, "v", BLUE, "low")]:
        x, y, label = cells.columns[side], cells.rows[side] + 1, f"too {way} ({side.sum():,})"
        ax.scatter(x, y, c=colour, marker=marker, label=label, clip_on=False, **dots(len(cells)))
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(n_rows + 0.5, 0.5))
    _label_map(ax, names)
    legend_above(ax)
    return ax


def hole_curve(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the chance of being missing against the value, as learned under `holes="low"`.

    Parameters
    ----------
    model : estimator
        A fitted model that has learned such a curve.
    X : array, frame or sparse matrix of shape (n, d)
        If all columns share one curve, each one's share of missing values in X is drawn at its
        mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted(model, "kinds_", "estimator of rankfill")
    if (curve := summary_of(model).missingness) is None:
        raise ValueError(
            'The model has no such curve. It takes holes="low", and missing values that are low.'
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
    ax.set(ylabel="chance of being missing", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
