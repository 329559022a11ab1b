"""Find the rare labels whose effect on the target is too clear to be pooled away."""

from collections.abc import Iterator, Sequence
from operator import methodcaller

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._table import Observed
from rankfill._table.folds import Folds
from rankfill._table.inputs import gathered_rows
from rankfill._table.kinds import Coding
from rankfill._table.kinds.category import Category
from rankfill._table.kinds.describe import KeptLabels
from rankfill._validation.comparison import are_accepted
from rankfill._validation.fit import Fit


def telling_labels(raw: Observed, coding: Coding, held: HeldOutTargets, folds: Folds) -> KeptLabels:
    """Try each pooled label: add to its rows' predictions the mean residual of its other groups."""
    if not (pooling := [each for each in coding.categories if each.are_pooled.any()]):
        return {}
    residuals, groups = np.nan_to_num(held.truth - held.predicted), folds.group_of(held.rows)
    units = 1.0 if held.are_classes else np.where(held.rmse > 0, held.rmse, 1.0)
    others, telling = ((residuals / units) ** 2).sum(axis=1), {}
    for category, rows, labels in _labels_in(raw, held.rows, coding, pooling):
        repeated = np.bincount(labels, minlength=category.shares.size) > 1
        tried, without = np.flatnonzero(category.are_pooled & repeated), others.copy()
        # A label is measured against an average row, since its effect may have become the pool's.
        shifted, pooled = residuals.copy(), rows[category.are_pooled[labels]]
        if held.label_effects is not None:
            shifted += held.label_effects[:, coding.expanded_sources == category.column][:, -1]
        shifted /= units
        without[pooled] = (shifted[pooled] ** 2).sum(axis=1)
        losses = np.tile(without, (tried.size, 1))
        for loss, label in zip(losses, tried, strict=True):
            members = rows[labels == label]
            loss[members] = _left_out_losses(shifted[members], groups[members])
        if (accepted := are_accepted(without, losses, groups)).any():
            telling[category.column] = tried[accepted]
    return telling


def rows_of_far_labels(fit: Fit, rows: Ints) -> Ints:
    """Of some rising rows with far targets, return those that make up most of a label's rows.

    They show its effect. If they share a fold, no held-out prediction could have foretold it.
    """
    coding, counts = fit.described.coding, fit.described.summary.weight
    if not (coding.categories and rows.size):
        return rows[:0]
    explained = []
    for category, places, labels in _labels_in(fit.raw, rows, coding, coding.categories):
        n_far = np.bincount(labels, fit.raw.weights_of(rows[places]), category.shares.size)
        is_far = 2 * n_far > category.shares * counts[category.column]
        explained.append(rows[places][(is_far & ~category.are_pooled)[labels]])
    return np.concatenate(explained)


def _labels_in(
    raw: Observed, rows: Ints, coding: Coding, categories: Sequence[Category]
) -> Iterator[tuple[Category, Ints, Ints]]:
    """Yield each category, the places among some rising rows that have it, and their labels."""
    chosen = np.isin(coding.columns, [category.column for category in categories])
    cells = gathered_rows(raw.apply(methodcaller("take_columns", chosen)), rows).gather("")
    places = cells.by_row(np.arange(cells.n_rows))
    for column, category in enumerate(categories):
        here = cells.columns == column
        yield (
            category,
            places[here],
            np.searchsorted(coding.values_of(category), cells.values[here]),
        )


def _left_out_losses(residuals: Floats, groups: Ints) -> Floats:
    others = (groups[:, None] != groups).astype(np.float64)
    effects = others @ residuals / others.sum(axis=1, keepdims=True).clip(min=1)
    losses: Floats = ((residuals - effects) ** 2).sum(axis=1)
    return losses
