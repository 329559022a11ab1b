"""Find the rare labels whose effect on the target is too clear to be pooled away."""

from operator import methodcaller

import numpy as np

from rankfill._kinds import Coding
from rankfill._kinds.describe import KeptLabels
from rankfill._observed import Observed
from rankfill._observed.inputs import gathered_rows
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._types import Floats, Ints
from rankfill._validation.comparison import are_accepted
from rankfill._validation.folds import Folds


def telling_labels(raw: Observed, coding: Coding, held: HeldOutTargets, folds: Folds) -> KeptLabels:
    """Try each pooled label: add to its rows' predictions the mean residual of its other groups."""
    if not (pooling := [each for each in coding.categories if each.are_pooled.any()]):
        return {}
    chosen = np.isin(coding.columns, [category.column for category in pooling])
    cells = gathered_rows(raw.apply(methodcaller("take_columns", chosen)), held.rows).gather("")
    residuals = np.nan_to_num((held.truth - held.predicted) / held.units)
    groups, without = folds.group_of(held.rows), (residuals**2).sum(axis=1)
    rows, tried, losses = cells.by_row(np.arange(cells.n_rows)), [], []
    for place, category in enumerate(pooling):
        own = cells.columns == place
        labels = np.searchsorted(coding.values_of(category), cells.values[own])
        repeated = np.bincount(labels, minlength=category.shares.size) > 1
        for label in np.flatnonzero(category.are_pooled & repeated):
            members = rows[own][labels == label]
            tried.append((category.column, label))
            losses.append(without.copy())
            losses[-1][members] = _left_out_losses(residuals[members], groups[members])
    accepted = np.array(tried, np.intp).reshape(-1, 2)[
        are_accepted(without, np.array(losses), groups)
    ]
    return {int(j): accepted[accepted[:, 0] == j, 1] for j in np.unique(accepted[:, 0])}


def _left_out_losses(residuals: Floats, groups: Ints) -> Floats:
    others = (groups[:, None] != groups).astype(np.float64)
    effects = others @ residuals / others.sum(axis=1, keepdims=True).clip(min=1)
    losses: Floats = ((residuals - effects) ** 2).sum(axis=1)
    return losses
