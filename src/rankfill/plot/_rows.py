"""Plots with one point for each row."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator
from numpy.typing import ArrayLike, NDArray

from rankfill._base.digits import short
from rankfill._base.types import Floats
from rankfill._estimators.inspection import training_excess
from rankfill._estimators.summary import Classes, summary_of
from rankfill.plot import _style as style
from rankfill.plot._style import BLUE, COLOURS, GREY, RED

_MARKERS = "os^Dv"
# More groups would crowd the legend, and more names the points.
_MOST_GROUPS, _MOST_NAMED = 12, 10
# Finer bins would show mostly chance.
_MOST_BINS, _ROWS_PER_BIN = 10, 12
# Rows that fit exactly would stretch a logarithmic axis without end.
_SMALLEST_RATIO = 1e-3


def scores(
    model: Any,
    X: Any,
    *,
    labels: ArrayLike | None = None,
    components: Sequence[int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows in the plane of two components, or along the only one.

    Parameters
    ----------
    model : PCA or SparsePCA
        A fitted model.
    X : array, frame or sparse matrix of shape (n, d)
        The rows to draw.
    labels : array of shape (n,), optional
        What to colour by. Numbers with many values get a colour scale; anything else is groups.
    components : pair of int
        The components, counted from 0.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    available = len(style.fitted(model, "explained_variance_ratio_", "PCA or SparsePCA"))
    chosen = [0] if available == 1 and tuple(components) == (0, 1) else list(components[:2])
    style.check_components(chosen, available)
    points = np.asarray(model.transform(X))[:, chosen]
    names = [style.component_label(model, index) for index in chosen]
    if len(chosen) == 1:
        points, names = np.column_stack([np.arange(len(points)) + 1, points]), ["row", *names]
    ax = style.axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.5)
    if len(chosen) > 1:
        ax.axvline(0, color=GREY, linewidth=0.5)
    ax.set(xlabel=names[0], ylabel=names[1])
    if labels is None:
        ax.scatter(points[:, 0], points[:, 1], color=BLUE, **style.dots(len(points)))
    else:
        title = style.plain(getattr(labels, "name", None) or "")
        _coloured(ax, points, _one_each(labels, len(points)), title)
    return ax


def _one_each(labels: ArrayLike, n_rows: int) -> NDArray[Any]:
    array = np.asarray(labels)
    if array.shape != (n_rows,):
        raise ValueError(f"labels has shape {array.shape}. Give one for each of the {n_rows} rows.")
    return array


def _coloured(ax: Axes, points: Floats, labels: NDArray[Any], title: str) -> None:
    dots, (x, y) = style.dots(len(points)), points.T
    if labels.dtype.kind in "fiu" and len(np.unique(labels)) > _MOST_GROUPS:
        unknown = np.isnan(labels)
        ax.scatter(x[unknown], y[unknown], color="#BBBBBB", **dots)
        cloud = ax.scatter(x, y, c=labels, cmap="viridis", **dots)
        ax.figure.colorbar(cloud, ax=ax, label=title)
        return
    texts = np.array([_group_name(label) for label in labels.tolist()])
    groups = sorted(name for name, _ in Counter(texts.tolist()).most_common(_MOST_GROUPS))
    handles = [
        ax.scatter(x[texts == name], y[texts == name], color=colour, marker=marker, **dots)
        for name, colour, marker in zip(groups, cycle(COLOURS), cycle(_MARKERS))
    ]
    if (rest := ~np.isin(texts, groups)).any():
        handles.append(ax.scatter(x[rest], y[rest], c="#BBBBBB", zorder=0, **dots))
        groups.append("others")
    legend = ax.legend(
        handles,
        [""] * len(groups),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        markerscale=(30 / dots["s"]) ** 0.5,
        handletextpad=0.1,
    )
    style.name_in_legend(legend, (style.plain(name, 22) for name in groups))


def _group_name(label: object) -> str:
    text = f"{label:g}" if isinstance(label, float) else str(label)
    return "(no label)" if text in ("", "nan", "None", "<NA>") else text


def predicted(
    model: Any, *, target: int | str = 0, names: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw cross-validated predictions against the observed values.

    For a classifier, that is how often a class is the true one, against its probability.

    Parameters
    ----------
    model : PCR, LowRankRegressor or LowRankClassifier
        A fitted model.
    target : int or str
        Which target, by position or by name, if there are several.
    names : array of shape (n,), optional
        The training rows' names. Unusual targets are labelled with them, or with their positions.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    style.fitted(model, "target_names_", "PCR, LowRankRegressor or LowRankClassifier")
    if classes := (fit := summary_of(model)).classes:
        return _calibration(model, classes, fit.cv_weights, style.axes(ax))
    r2, rmse = np.atleast_1d(model.cv_r2_), np.atleast_1d(model.cv_rmse_)
    index, name = style.choose_target(model, target)
    x, y = np.c_[model.cv_observed_][:, index], np.c_[model.cv_predicted_][:, index]
    ax = style.axes(ax)
    ax.scatter(x, y, color=BLUE, **style.dots(len(x)))
    if (far := fit.unusual_targets) and index in far.targets:
        worst = [i for i in np.argsort(-far.distances, kind="stable") if far.targets[i] == index]
        points, rows = np.c_[far.observed, far.predicted][worst], far.rows[worst]
        ax.scatter(points[:, 0], points[:, 1], color=RED, **style.dots(len(x)))
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, color=GREY, linewidth=1, zorder=0)
    ax.set(xlabel=f"observed {name}", ylabel=f"predicted {name}", xlim=limits, ylim=limits)
    summary = f"cross-validated\nR² {r2[index]:.3f}\nRMSE {short(rmse[index])}"
    ax.text(0.03, 0.97, summary, transform=ax.transAxes, va="top")
    if far and index in far.targets:
        _name_points(ax, points, rows if names is None else np.asarray(names)[rows])
    return ax


def _calibration(model: Any, classes: Classes, weights: Floats, ax: Axes) -> Axes:
    """Draw how often a class is the true one, against its held-out probability."""
    count = len(model.classes_)
    # With two classes, the first would only mirror the second.
    shown = slice(int(count == 2), None)
    chances = classes.probabilities[:, shown].ravel()
    truth = np.eye(count)[classes.truth][:, shown].ravel()
    n_bins = int(np.clip(classes.truth.size // _ROWS_PER_BIN, 2, _MOST_BINS))
    bins = np.unique(np.minimum(chances * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    weights = weights.repeat(chances.size // weights.size)
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * each) / totals for each in (chances, truth))
    sizes = totals**2 / np.bincount(bins, weights**2)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    ax.errorbar(x, y, 2 * np.sqrt(x * (1 - x) / sizes), fmt="o", color=BLUE, elinewidth=1)
    name = style.plain(model.classes_[1]) if count == 2 else "a class"
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=f"predicted probability of {name}")
    ax.set_ylabel("share of the rows that are of it")
    summary = (
        f"cross-validated\naccuracy {model.cv_accuracy_:.1%}\nlog loss {model.cv_log_loss_:.3f}"
    )
    ax.text(0.03, 0.97, summary, transform=ax.transAxes, va="top")
    return ax


def diagnostics(
    model: Any,
    X: Any,
    *,
    names: ArrayLike | None = None,
    level: float = 0.99,
    training: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's Hotelling's T² against its squared residual.

    A row's limits depend on its missing values, so both are drawn as multiples of the row's own
    limit.

    Parameters
    ----------
    model : PCR, PCA, LowRankClassifier or LowRankImputer
        A fitted model.
    X : array, frame or sparse matrix of shape (n, d)
        The rows to draw.
    names : array of shape (n,), optional
        The rows' names. The most unusual rows are labelled with them, or with their positions.
    level : float
        The level of the limits.
    training : bool
        X is the table of the fit. The rows marked are then `unusual_rows_`, each where a fit that
        did not see it puts it, and the limits are the ones that they were judged by.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    diagnose = style.fitted(model, "diagnose", "PCR, PCA or LowRankImputer")
    if training:
        x, y = np.maximum(training_excess(model, X), _SMALLEST_RATIO).T
        unusual, limit = np.isin(np.arange(len(x)), model.unusual_rows_), "limit"
    else:
        rows = diagnose(X, level=level)
        x, y = _ratio(rows.t2, rows.t2_limit), _ratio(rows.residual, rows.residual_limit)
        unusual, limit = rows.unusual, f"{level:.0%} limit"
    labels = np.arange(len(x)) if names is None else _one_each(names, len(x))
    ax = style.axes(ax)
    for rows, colour, name in ((~unusual, BLUE, "typical"), (unusual, RED, "unusual")):
        label = f"{name} ({rows.sum():,})"
        ax.scatter(x[rows], y[rows], color=colour, label=label, **style.dots(len(x)))
    ax.axhline(1, color=GREY, linestyle="--", linewidth=1)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1)
    # Reach far enough for a second tick.
    ax.update_datalim([(0.5, 0.5)])
    ax.set(xscale="log", yscale="log", ymargin=0.1)
    ax.set(xlabel=f"T² / its {limit}", ylabel=f"squared residual / its {limit}")
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(FuncFormatter(lambda value, _: ""))
    worst = [row for row in np.argsort(-np.maximum(x, y)) if unusual[row]]
    _name_points(ax, np.column_stack([x, y])[worst], labels[worst])
    style.legend_above(ax)
    return ax


def _ratio(values: Floats, limits: Floats) -> Floats:
    ratios: Floats = np.divide(values, limits, out=np.zeros(len(values)), where=limits > 0)
    return np.maximum(ratios, _SMALLEST_RATIO)


def _name_points(ax: Axes, points: Floats, names: NDArray[Any]) -> None:
    """Label points, but not where the label would cover an earlier one."""
    ax.autoscale_view()
    taken: list[Floats] = []
    for point, name in zip(points[:_MOST_NAMED], names[:_MOST_NAMED], strict=True):
        spot = ax.transAxes.inverted().transform(ax.transData.transform(point))
        if any((np.abs(spot - other) < (0.25, 0.05)).all() for other in taken):
            continue
        taken.append(spot)
        to_left = spot[0] > 0.6
        ax.annotate(
            style.plain(name, 20),
            (point[0], point[1]),
            xytext=(-12 if to_left else 12, 8),
            textcoords="offset points",
            ha="right" if to_left else "left",
            fontsize="small",
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            arrowprops={"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0, "relpos": (to_left, 0)},
        )
