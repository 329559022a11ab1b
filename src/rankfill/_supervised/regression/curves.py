"""Blend a regression with a surface for each target, as far as held-out rows support that."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import ask
from rankfill._factor.fit.score import is_clearly_better
from rankfill._pipeline import Fit
from rankfill._supervised.kernel.features import RIDGES
from rankfill._supervised.kernel.fold_features import (
    BLENDS,
    FoldFeatures,
    chosen_blend,
    fold_features,
    held_out_blends,
    room_for_rows,
    wants_surface,
)
from rankfill._supervised.kernel.trends import trends_of
from rankfill._supervised.regression.errors import error_model
from rankfill._supervised.regression.predictor import Curve, Predictor, figures
from rankfill._supervised.regression.regression import Regression
from rankfill._supervised.regression.scores import rescored
from rankfill._supervised.regression.unusual import (
    UnusualTargets,
    far_targets,
    least_distances,
    ordinary_variances,
)
from rankfill._table import Block, ColumnSummary, Observed, uniform_hash

_USUAL_SHARE = 0.95
# The quick search learns from this many rows, and holds out this many in as few folds as it can.
_QUICK_ROWS, _QUICK_HELD, _QUICK_TARGETS = 1500, 500, 3
# Of the squared error, and in standard errors.
_CLEAR_GAIN, _CLEAR_LEAD = 0.1, 2.0


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """What surfaces say of the rows that they have not seen; (n,) each."""

    predicted: Floats
    from_holes: Floats
    distances: Floats


def with_curves(
    linear: Regression, fit: Fit, raw: Observed, targets: ColumnSummary, nonlinear: bool | None
) -> Regression:
    """Try a surface for each target of `fit.table`. `raw` is that table as it was given."""
    folds, room = fit.folds, room_for_rows(fit.table.n_columns)
    shift, unit = targets.shift(True), np.array([known.unit for known in linear.errors])
    observed, predicted = (linear.cv_observed - shift) / unit, (linear.cv_predicted - shift) / unit
    from_holes, curves, errors = linear.cv_from_holes.copy(), [*linear.curves], [*linear.errors]
    for target in np.flatnonzero(targets.varies(True)).tolist():
        rows, y = _labelled_rows(fit, target, room / targets.count[target])
        if not wants_surface(fit.models, rows, nonlinear):
            continue
        y = (y - shift[target]) / unit[target]
        *by_fold, (whole, _, _) = _features(fit, raw, rows, y)
        held, ridge = _held_out(by_fold, y)
        surface = whole.surface(whole.slopes(ridge), whole.level)
        _, ours, theirs = np.intersect1d(rows, linear.cv_rows, return_indices=True)
        truth, line = observed[theirs, target], predicted[theirs, target]
        steps = held.predicted[ours] - line
        losses = (truth - line - BLENDS[:, None] * steps) ** 2
        groups, own_folds = folds.group_of(rows[ours]), folds.assign(rows[ours])
        weight = float(BLENDS[chosen_blend(losses, groups, insists=bool(nonlinear))])
        if weight:
            weights, own_holes = held_out_blends(losses, own_folds), from_holes[theirs, target]
            # A row without this target keeps the line's prediction.
            known = ~np.isnan(observed[:, target])
            predicted[known, target], from_holes[known, target] = np.nan, np.nan
            predicted[theirs, target] = line + weights * steps
            from_holes[theirs, target] = own_holes + weights * (held.from_holes[ours] - own_holes)
            misses = truth - predicted[theirs, target]
            errors[target] = error_model(misses, from_holes[theirs, target], groups, unit[target])
        usual, signal = np.quantile(held.distances, _USUAL_SHARE), predicted[theirs, target].var()
        figures = float(shift[target]), weight, float(usual), float(signal)
        curves[target] = Curve(surface, *figures, trends_of(surface, whole.examples))
    curved = replace(linear, curves=curves, errors=errors)
    if not curved.predictor.is_curved:
        return curved
    limits = ordinary_variances(observed - predicted, from_holes), least_distances(targets.count)
    if np.array_equal(np.isfinite(observed - predicted).sum(axis=0), targets.count):
        far = far_targets(linear.cv_rows, np.dstack([observed, predicted, from_holes]), *limits)
    else:
        # On a table this large, a row's own share in the fit is slight.
        table = raw.with_targets(np.vstack(fit.table.sum(_targets)))
        far = np.hstack(table.sum(_far_targets, fit.model, curved.predictor, shift, limits))
    bases, rises = np.array([[law.base, law.slope] for law in errors]).T
    curved = replace(
        curved,
        cv_observed=np.where(np.isnan(predicted), np.nan, linear.cv_observed),
        cv_predicted=predicted * unit + shift,
        cv_from_holes=from_holes,
        of_line=linear.held_out,
        cv_spreads=np.sqrt(bases + rises * from_holes) * unit,
        cv_distances=(observed - predicted) / np.sqrt(limits[0] + from_holes),
        unusual=UnusualTargets.of(far, shift, unit),
    )
    return rescored(curved, targets.count)


def clearly_curved(
    linear: Regression, fit: Fit, raw: Observed, targets: ColumnSummary
) -> list[int]:
    """Return those of the first few targets for which a quick trial of a surface beats the line."""
    models, curved = fit.models, []
    room = min(room_for_rows(fit.table.n_columns), _QUICK_ROWS)
    for target in np.flatnonzero(targets.varies(True))[:_QUICK_TARGETS].tolist():
        shift, unit = targets.shift(True)[target], linear.errors[target].unit
        rows, y = _labelled_rows(fit, target, room / targets.count[target])
        if not wants_surface(models, rows, None):
            continue
        y, count = (y - shift) / unit, models.folds.count
        count = int(np.clip(np.ceil(count * _QUICK_HELD / rows.size), 2, count))
        held = _held_out(_features(fit, raw, rows, y, count), y)[0]
        _, ours, theirs = np.intersect1d(rows, linear.cv_rows, return_indices=True)
        line = (linear.cv_predicted[theirs, target] - shift) / unit
        losses = (y[ours] - line - BLENDS[:, None] * (held.predicted[ours] - line)) ** 2
        known = np.isfinite(losses[0])
        groups = np.unique(models.folds.group_of(rows[ours][known]), return_inverse=True)[1]
        best = losses[:, known].sum(axis=1).argmin()
        straight, blended = np.array([np.bincount(groups, losses[k, known]) for k in (0, best)])
        is_large = blended.sum() < (1 - _CLEAR_GAIN) * straight.sum()
        if is_large and is_clearly_better(straight, blended, _CLEAR_LEAD):
            curved.append(target)
    return curved


def _features(
    fit: Fit, raw: Observed, rows: Ints, y: Floats, count: int | None = None
) -> list[FoldFeatures]:
    row_weights = fit.learned.row_weights
    weights = np.ones(rows.size) if row_weights is None else row_weights[rows]
    return fold_features(fit, raw, rows, y[:, None], weights, count)


def _held_out(by_fold: list[FoldFeatures], y: Floats) -> tuple[_HeldOut, float]:
    """Each fold gets the ridge that is best for the other folds. The best for all is returned."""
    losses, found = np.empty((len(by_fold), RIDGES.size)), np.full((3, y.size), np.nan)
    for loss, (features, points, held) in zip(losses, by_fold, strict=True):
        path = features.of(points.take(held)) @ np.hstack([features.slopes(r) for r in RIDGES])
        loss[:] = ((y[held, None] - features.level - path) ** 2).sum(axis=0)
    for loss, (features, points, held) in zip(losses, by_fold, strict=True):
        ridge = RIDGES[(losses.sum(axis=0) - loss).argmin()]
        own, points = features.surface(features.slopes(ridge), features.level), points.take(held)
        found[:, held] = (
            own.values(points)[:, 0],
            own.hole_variances(points),
            own.basis.nearest(points),
        )
    return _HeldOut(*found), RIDGES[losses.sum(axis=0).argmin()]


def _labelled_rows(fit: Fit, target: int, share: float) -> tuple[Ints, Floats]:
    found = fit.table.sum(_labelled, target, share, fit.folds.seed)
    rows, y = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return rows, y


def _labelled(block: Block, target: int, share: float, seed: int) -> list[tuple[Ints, Floats]]:
    """The hash is that of the line's held-out predictions, so that the two samples overlap."""
    assert block.targets is not None
    y = block.targets[:, target]
    taken = ~np.isnan(y) & (uniform_hash(seed, "predictions", block.rows) < share)
    return [(block.rows[taken], y[taken])]


def _targets(block: Block) -> list[Floats]:
    assert block.targets is not None
    return [block.targets]


def _far_targets(
    block: Block,
    model: LowRankModel,
    predictor: Predictor,
    shift: Floats,
    limits: tuple[Floats, Floats],
) -> list[Floats]:
    assert block.targets is not None
    predicted, from_holes, _ = ask(block, model, figures, predictor).swapaxes(0, 1)
    both = (np.array([block.targets, predicted]) - shift) / [own.unit for own in predictor.errors]
    return [far_targets(block.rows, np.dstack([*both, from_holes]), *limits)]
