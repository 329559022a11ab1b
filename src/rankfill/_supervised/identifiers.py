"""Turn identifiers into their labels' effects: a cross-fitted target encoding.

The effects are the random intercepts of a linear mixed model, so they hold only what the other
columns leave. A row of the fit gets those that were learned without its fold, and so no learner
sees a row's own target among its columns. New rows get those of all rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats, Ints
from rankfill._supervised.linear_trial import LinearTrial, Ridge
from rankfill._table import Block, Observed
from rankfill._table.folds import Folds
from rankfill._table.identifiers import Identifier
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fit import Fit

# Ratios of the labels' variance to the rows'.
_RATIOS = np.append(0, np.geomspace(1e-4, 1e4, 41))
# Backfitting is slow only along columns that vary little within labels, which matter little.
_SWEEPS = 10


class Encoded(NamedTuple):
    """What becomes of a table's identifiers."""

    table: Observed
    """The one to fit, in which a label of each fold is a label of its own."""
    of_all_rows: list[Identifier]
    steps: list[Step]

    def for_new_rows(self, fit: Fit) -> Fit:
        """Return the fit of that table, with a model that takes the labels as they are given."""
        coding = replace(fit.model.coding, identifiers=self.of_all_rows)
        return replace(fit, model=replace(fit.model, coding=coding)).tried(*self.steps)


def encoded(fit: Fit, trial: LinearTrial) -> Encoded:
    """Add each identifier in turn to the mixed model, if held-out rows accept it."""
    table, folds = fit.raw, fit.folds
    assigned, groups = folds.assign(trial.rows), folds.group_of(trial.rows)
    trainings = [assigned != fold for fold in range(folds.count + 1)]

    def cross_fitted(labels: Sequence[Ints]) -> tuple[Floats, list[list[Floats]]]:
        losses, effects = np.zeros(assigned.size), []
        for training in trainings:
            residuals, of_fold = _mixed_model(trial, labels, training)
            losses[~training] = trial.losses(residuals)[~training]
            effects.append(of_fold)
        return losses, effects

    kept: dict[Identifier, Ints] = {}
    (losses, effects), steps = cross_fitted([]), []
    for each in table.identifiers:
        places = np.concatenate(table.sum(_places, each, trial.rows))
        labels = np.where(places < each.values.size, places, -1)
        tried = cross_fitted([*kept.values(), labels])
        steps.append(compare(f"labels of {table.name(each.column)}", losses, tried[0], groups))
        if steps[-1].kept:
            kept[each], (losses, effects) = labels, tried

    in_fit = {each.column: each for each in table.identifiers}
    final = {j: Identifier(j, np.zeros(0), np.zeros((0, 1))) for j in in_fit}
    for each, *by_fold, of_all in zip(kept, *effects, strict=True):
        j, stacked = each.column, np.stack(by_fold, axis=1).reshape(-1, of_all.shape[1])
        is_listed = ~np.isnan(stacked[:, 0])
        in_fit[j] = Identifier(j, np.flatnonzero(is_listed).astype(np.float64), stacked[is_listed])
        table = table.apply(_by_fold, each, folds)
        n_listed = np.isin(kept[each] * folds.count + assigned, in_fit[j].values).sum()
        n_cells = fit.described.summary.count[j] * assigned.size / table.n_rows
        is_listed = ~np.isnan(of_all[:, 0])
        values = each.values[: is_listed.size][is_listed]
        final[j] = Identifier(j, values, of_all[is_listed], max(1 - n_listed / n_cells, 0.0))
    return Encoded(replace(table, identifiers=list(in_fit.values())), list(final.values()), steps)


def _mixed_model(
    trial: LinearTrial, labels: Sequence[Ints], training: Bools
) -> tuple[Floats, list[Floats]]:
    """Backfit the slopes and the intercepts. Return all rows' residuals, and the intercepts.

    A label of −1 is none. One with under two training rows gets NaN: it may be a person's name.
    """
    ridge = Ridge(trial.scores, trial.weights * training)
    weights = trial.are_known * (trial.weights * training)[:, None]
    indicators = []
    for places in labels:
        counts = np.bincount(places[training & (places >= 0)], minlength=max(places.max() + 1, 1))
        rows = np.flatnonzero((places >= 0) & (counts[places] > 1))
        shape = places.size, counts.size
        indicators.append(sparse.csr_array((np.ones(rows.size), (rows, places[rows])), shape))
    effects = [np.zeros((each.shape[1], weights.shape[1])) for each in indicators]
    fitted, residuals = np.zeros(weights.shape), trial.targets.copy()
    for _ in range(_SWEEPS):
        # An unknown target is taken for what the model predicts, as in the EM algorithm.
        change = ridge.fitted(fitted + residuals * trial.are_known) - fitted
        fitted, residuals = fitted + change, residuals - change
        for members, intercepts in zip(indicators, effects, strict=True):
            residuals += members @ intercepts
            intercepts[:] = _intercepts(members, residuals, weights)
            residuals -= members @ intercepts
    for members, intercepts in zip(indicators, effects, strict=True):
        intercepts[members.sum(axis=0) == 0] = np.nan
    return residuals, effects


def _intercepts(members: sparse.csr_array, residuals: Floats, weights: Floats) -> Floats:
    """Return (labels, outputs) shrunken means, at the likeliest ratio of the two variances."""
    counts, sums = members.T @ weights, members.T @ (weights * residuals)
    weights = weights * members.sum(axis=1)[:, None]
    n_rows, squares = weights.sum(axis=0), (weights * residuals**2).sum(axis=0)
    deviances = [
        n_rows * np.log((squares - (r * sums**2 / (1 + r * counts)).sum(axis=0)).clip(min=1e-300))
        + np.log1p(r * counts).sum(axis=0)
        for r in _RATIOS
    ]
    ratios = _RATIOS[np.argmin(deviances, axis=0)]
    return np.asarray(ratios * sums / (1 + ratios * counts))


def _places(block: Block, identifier: Identifier, rows: Ints) -> list[Ints]:
    return [identifier.places(block)[np.isin(block.rows, rows)]]


def _by_fold(block: Block, identifier: Identifier, folds: Folds) -> Block:
    codes = block.by_row(identifier.places(block) * float(folds.count) + folds.assign(block.rows))
    is_here = block.by_column(np.arange(block.n_columns) == identifier.column)
    return block.with_values(np.where(is_here, codes, block.values) * block.mask)
