"""Plots with one point for each number of components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rankfill.plot._style import BLUE, GREY, RED, axes, fitted, legend_above

# The long flat tail of the curve would squeeze the part in which the choice is made.
_FEWEST_SHOWN = 20


def scree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each component's share of the variance, and the running total.

    Parameters
    ----------
    model : PCA or SparsePCA
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    shares = fitted(model, "explained_variance_ratio_", "PCA or SparsePCA")
    counts = np.arange(1, len(shares) + 1)
    ax = axes(ax)
    ax.bar(counts, shares, color=BLUE, label="each component")
    ax.plot(counts, np.cumsum(shares), ".-", color=RED, label="running total")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="component", ylabel="share of the variance", xlim=(0.4, len(shares) + 0.6))
    legend_above(ax)
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error against the number of components.

    Parameters
    ----------
    model : PCR
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    errors = np.asarray(fitted(model, "cv_curve_", "PCR"))
    errors = errors[: max(_FEWEST_SHOWN, 3 * model.n_components_)]
    ax = axes(ax)
    style = ".-" if len(errors) <= 60 else "-"
    ax.plot(np.arange(1, len(errors) + 1), errors, style, color=BLUE, label="cross-validated")
    ax.axhline(1, color=GREY, linestyle=":", label="guessing the mean")
    ax.axvline(model.n_components_, color=RED, ls="--", label=f"used: {model.n_components_}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    # Too many components can raise the error so far that the minimum would not show.
    top = np.clip(1.08 * np.fmax.reduce(errors, initial=1), 1.08, 2.5)
    ax.set(xlabel="components", ylabel="RMSE / s.d. of the target", ylim=(0, top))
    ax.legend(frameon=False)
    return ax
