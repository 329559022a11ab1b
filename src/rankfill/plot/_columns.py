"""Plots with one value for each column: a line for spectra, named bars otherwise."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from rankfill._base.options import choice
from rankfill._base.types import Floats, Ints
from rankfill._estimators.summary import summary_of
from rankfill.plot import _style as style
from rankfill.plot._style import BLUE, COLOURS, GREY, PALE_BLUE

Kind = Literal["auto", "line", "bars"]

# More names cannot be read. A sparse component is worth smaller type, to be shown whole.
_MOST_BARS, _MOST_SPARSE_BARS = 20, 40
_NUMBERED = re.compile(r"(\D*?)(\d+(?:\.\d+)?)(\D*(?:-1)?)")


def loadings(
    model: Any,
    *,
    components: Sequence[int] | None = None,
    kind: Kind = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw the weight of each column in the first components.

    Parameters
    ----------
    model : PCA, SparsePCA or PCR
        A fitted model.
    components : sequence of int, optional
        The components, counted from 0. The default is the first three as lines, or two as bars.
    kind : {"auto", "line", "bars"}
        "auto" draws lines if neighbouring columns have similar loadings, as in a spectrum.
        Bars show the columns that weigh most, by name.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    every = np.asarray(style.fitted(model, "components_", "PCA, SparsePCA or PCR"))
    as_line = _wants_line(kind, every)
    chosen = list(range(min(len(every), 2 + as_line)) if components is None else components)
    style.check_components(chosen, len(every))
    weights, names = every[chosen], style.column_names(model)
    ax = style.axes(ax)
    shown = np.arange(len(names)) if as_line else _heaviest(weights)
    x = _line_axis(ax, names, "loading") if as_line else _bar_axis(ax, names, shown, "loading")
    # Sparse components seldom share a column, and then one bar can fill the row.
    side_by_side = len(chosen) if np.count_nonzero(weights[:, shown]) > len(shown) else 1
    for order, index in enumerate(chosen):
        colour, label = COLOURS[order % len(COLOURS)], style.component_label(model, index)
        if as_line:
            ax.plot(x, weights[order], color=colour, label=label)
        else:
            height = 0.8 / side_by_side
            offset = (order % side_by_side + 0.5) * height - 0.4
            ax.barh(x + offset, weights[order, shown], height, color=colour, label=label)
    style.legend_above(ax)
    return ax


def coefficients(
    model: Any, *, target: int | str = 0, kind: Kind = "auto", ax: Axes | None = None
) -> Axes:
    """Draw the regression coefficients, each with two standard errors on either side.

    A line is in the table's own units. Bars are multiplied by the model's `scale_`, so that
    columns in different units compare, and show the largest. A label's bar is its whole effect.
    For a model with curves, the bars are its `feature_importances_`.

    Parameters
    ----------
    model : PCR, LowRankRegressor or LowRankClassifier
        A fitted model.
    target : int or str
        Which target, by position or by name, if there are several.
    kind : {"auto", "line", "bars"}
        As in `loadings`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if hasattr(model, "feature_importances_") and not hasattr(model, "coef_"):
        of = "log odds" if hasattr(model, "classes_") else "prediction"
        shown, ax = _heaviest(model.feature_importances_[None]), style.axes(ax)
        y = _bar_axis(ax, style.column_names(model), shown, f"share of the change in the {of}")
        ax.barh(y, model.feature_importances_[shown], color=PALE_BLUE)
        return ax
    errors = np.atleast_2d(style.fitted(model, "coef_se_", "PCR"))
    index, name = style.choose_target(model, target)
    values, reach = np.atleast_2d(model.coef_)[index], 2 * errors[index]
    fit = summary_of(model)
    names, name = style.column_names(model), f"ln {name}" if fit.predicts_logs else name
    as_line = _wants_line(kind, model.components_)
    ax = style.axes(ax)
    if as_line:
        x = _line_axis(ax, names, f"change in {name} per unit")
        ax.fill_between(x, values - reach, values + reach, color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(x, values, color=BLUE, linewidth=1.2)
        return ax
    is_label = fit.expanded.are_labels
    shown = _heaviest((values * model.scale_)[None])
    steps = np.where(is_label, 1, model.scale_)
    values, reach = values * steps, reach * steps
    per = ("s.d." if model.scale else "unit") + ", or for the label" * bool(is_label.any())
    per += ", or unit of cos and sin" * bool(model.scale and "angle" in model.kinds_.values())
    y = _bar_axis(ax, names, shown, f"change in {name} per {per}")
    ax.barh(y, values[shown], xerr=reach[shown], color=PALE_BLUE, error_kw={"linewidth": 1})
    return ax


def _wants_line(kind: Kind, components: Floats) -> bool:
    choice("kind", kind, ("auto", "line", "bars"))
    if kind != "auto":
        return kind == "line"
    first = components[0]
    if len(first) < 20 or 2 * np.count_nonzero(first) < len(first):
        return False
    # Medians, so that a few columns of another kind beside a spectrum do not decide.
    leading = components[:2]
    step = np.median(np.abs(np.diff(leading)), axis=1)
    spread = np.median(np.abs(leading - np.median(leading, axis=1, keepdims=True)), axis=1)
    return bool(step.sum() < 0.3 * spread.sum())


def _heaviest(weights: Floats) -> Ints:
    """The columns to show as bars: the largest of each component, grouped by component."""
    sizes = np.abs(weights)
    used = np.flatnonzero(sizes.any(axis=0))
    if len(used) > (_MOST_SPARSE_BARS if 2 * len(used) <= sizes.shape[1] else _MOST_BARS):
        by_turns = np.argsort(-sizes, axis=1, kind="stable").T.ravel()
        used = np.array(list(dict.fromkeys(by_turns.tolist()))[:_MOST_BARS])
    order: Ints = used[np.lexsort((-sizes[:, used].max(axis=0), sizes[:, used].argmax(axis=0)))]
    return order


def _bar_axis(ax: Axes, names: list[str], shown: Ints, label: str) -> Floats:
    positions = np.arange(len(shown), dtype=np.float64)
    size = "small" if len(shown) <= _MOST_BARS else "x-small"
    ax.set_yticks(positions, [style.plain(names[j]) for j in shown], fontsize=size)
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel(label)
    if len(shown) < len(names):
        ax.set_ylabel(f"{len(shown)} of {len(names):,} columns")
    return positions


def _line_axis(ax: Axes, names: list[str], label: str) -> Floats:
    """Use the numbers in names like nm900, nm902; else positions, with some names."""
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set_ylabel(label)
    ax.margins(x=0.01)
    parts = [match.groups() for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(parts) == len(names) and len({(before, after) for before, _, after in parts}) == 1:
        x = np.array([float(number) for _, number, _ in parts])
        if (np.diff(x) > 0).all() or (np.diff(x) < 0).all():
            unit = (parts[0][0] + parts[0][2]).strip(" _.")
            ax.set_xlabel(style.plain(unit) if len(unit) > 1 else "column")
            ax.xaxis.set_inverted(bool(x[0] > x[-1]))
            return x
    ticks = np.unique(np.linspace(0, len(names) - 1, 8).round().astype(int))
    ax.set_xticks(ticks, [style.plain(names[j], 18) for j in ticks], rotation=30, ha="right")
    return np.arange(len(names), dtype=np.float64)
