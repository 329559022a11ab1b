"""Find informative missingness, in the held-out residuals of the linear model.

Its effects thus hold only what imputing has not explained.
"""

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._supervised.loss import Labelled
from rankfill._supervised.missingness import MissingnessEffects, indicators
from rankfill._supervised.task import Task
from rankfill._table.inputs import gathered_rows
from rankfill._table.sampling import THOROUGH, row_budget
from rankfill._validation.comparison import LEAST_GAIN
from rankfill._validation.nested import nested_minimum

_FALSE_DISCOVERY, _MOST_COLUMNS = 0.05, 64


def missingness_effects(
    task: Task, scored: Labelled, predicted: Floats
) -> list[MissingnessEffects]:
    """Fit without each fold and then to all rows, if a score test finds any effect."""
    d, n_folds = task.table.n_columns, task.fit.folds.count
    labelled = task.sample(row_budget(d, THOROUGH))
    if task.why_linear(labelled):
        return []
    table, every = gathered_rows(task.table, labelled.rows), np.arange(d)
    holes = np.concatenate(table.sum(lambda block: [indicators(block, every) > 0]))
    varied = np.flatnonzero(holes.any(axis=0) & ~holes.all(axis=0))
    if not varied.size:
        return []
    holes = holes[:, varied]
    predicted = predicted[np.searchsorted(scored.rows, labelled.rows)]
    residuals = labelled.truth - predicted
    # By Bonferroni's limit, by that of one test, and by none.
    limits = -special.ndtri(_FALSE_DISCOVERY / 2 / np.array([varied.size, 1]))
    if _scores(holes, residuals, labelled.weights).max() < limits[0]:
        return []
    losses = np.empty((limits.size + 1, labelled.rows.size))
    fits: list[list[MissingnessEffects]] = [[] for _ in range(n_folds + 1)]
    for fold in range(n_folds + 1):
        held = labelled.folds == fold
        weights = labelled.weights * ~held
        scores = _scores(holes, residuals, weights)
        best = np.sort(np.argsort(-scores, kind="stable")[:_MOST_COLUMNS])
        for place, limit in enumerate([*limits, 0]):
            chosen = best[scores[best] > limit]
            fit = _fitted(task, labelled, predicted, varied[chosen], holes[:, chosen], weights)
            shifts = (holes[held][:, chosen] - fit.rates) @ fit.effects + fit.intercepts
            losses[place, held] = task.loss.of(
                labelled.truth[held], _shifted(predicted[held], shifts)
            )
            fits[fold].append(fit)
    # More columns must earn their place too, since users are told of each.
    losses *= labelled.multiples * (1 + LEAST_GAIN / 2) ** np.arange(len(losses))[:, None]
    picks = nested_minimum(losses, labelled.folds, n_folds)
    return [each[pick] for each, pick in zip(fits, picks, strict=True)]


def _scores(holes: Bools, residuals: Floats, weights: Floats) -> Floats:
    """Return (columns,) the largest |z| of the score test over the outputs.

    Its variance is the larger of the pooled and the robust one, which a few rows cannot make small.
    """
    rates = weights @ holes / weights.sum()
    residuals = residuals - weights @ residuals / weights.sum()
    squares = (weights[:, None] * residuals) ** 2
    of_holes, of_all = holes.T @ squares, squares.sum(axis=0)
    robust = (1 - 2 * rates[:, None]) * of_holes + np.outer(rates**2, of_all)
    variances = np.maximum(robust, np.outer(rates * (1 - rates), of_all))
    sums = holes.T @ (weights[:, None] * residuals)
    scores: Floats = (np.abs(sums) / np.sqrt(variances + 1e-30)).max(axis=1)
    return scores


def _fitted(
    task: Task, labelled: Labelled, predicted: Floats, columns: Ints, holes: Bools, weights: Floats
) -> MissingnessEffects:
    """Minimise the loss, with a ridge penalty that is worth one row."""
    truth, weights = labelled.truth, weights / weights[weights > 0].mean()
    rates, are_logits = weights @ holes / weights.sum(), truth.shape[1] > 1
    design = np.column_stack([holes - rates, np.ones(len(holes))])
    scale = (weights @ design**2 + 1)[:, None] ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        effects = scaled.reshape(-1, truth.shape[1]) * scale
        moved = _shifted(predicted, design @ effects)
        # With half the squared error, both losses have the same gradient.
        loss = weights @ task.loss.of(truth, moved) / (1 if are_logits else 2)
        gradient = design.T @ (weights[:, None] * (moved - truth)) + effects
        return float(loss + np.sum(effects**2) / 2), (gradient * scale).ravel()

    start = np.zeros(scale.size * truth.shape[1])
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7).x
    effects = best.reshape(-1, truth.shape[1]) * scale
    links = np.log(predicted) if are_logits else predicted
    ours, others = (np.std(each, axis=0).sum() for each in (design @ effects, links))
    share = float(ours / (ours + others or 1.0))
    return MissingnessEffects(columns, rates, effects[:-1], effects[-1], share)


def _shifted(predicted: Floats, offsets: Floats) -> Floats:
    """Add (n, outputs) offsets to a number, or to the logits of several probabilities."""
    if predicted.shape[1] == 1:
        return predicted + offsets
    chances: Floats = special.softmax(np.log(predicted) + offsets, axis=1)
    return chances
