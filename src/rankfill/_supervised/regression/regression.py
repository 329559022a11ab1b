"""Regression on the principal components, with their number and shrinkage cross-validated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._components import Axes, regression_axes, solution_axes
from rankfill._distribution.calibration import TargetErrors
from rankfill._factor.fit.intraclass import intraclass_correlation
from rankfill._pipeline import Fit
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.regression.choice import Chooser
from rankfill._supervised.regression.design import Design, Moments, held_predictions, split_moments
from rankfill._supervised.regression.errors import error_model
from rankfill._supervised.regression.leverage import Leverage
from rankfill._supervised.regression.predictor import Curve, Predictor
from rankfill._supervised.regression.ridge import Ridge, Sums
from rankfill._supervised.regression.standard_errors import HeldOutErrors, slope_errors
from rankfill._supervised.regression.unusual import (
    UnusualTargets,
    far_targets,
    least_distances,
    ordinary_variances,
)
from rankfill._table import Block, ColumnSummary
from rankfill._table.cells import Cells

_MOST_PREDICTIONS = 5000
_NO_FOLD = -1
# On a large table, more axes are tried while the second half of them lowers the error.
_FIRST_AXES, _MOST_AXES = 128, 2048
_STILL_FALLING = 0.995


@dataclass(frozen=True, eq=False)
class Regression:
    """The fit, in the units of the table and of the targets."""

    axes: Axes
    n_components: int
    alphas: Floats
    """(t,) in units of the columns times `Fit.stretch`."""
    slopes: Floats
    """(t, expanded)"""
    slope_errors: Floats
    at_mean: Floats
    """(t,) the prediction for a row at the model's mean."""
    errors: list[TargetErrors]
    cv_rmse: Floats
    cv_r2: Floats
    cv_curve: Floats
    """(m,) in units of the targets' spread, at the best shrinkage for each count."""
    cv_rows: Ints
    cv_observed: Floats
    cv_predicted: Floats
    cv_from_holes: Floats
    """In the squared units of `errors`."""
    cv_spreads: Floats
    """What `errors` say of those predictions."""
    cv_distances: Floats
    """Their errors, in standard deviations of an ordinary row's."""
    unusual: UnusualTargets
    curves: list[Curve | None]
    leverage: Leverage
    floors: Floats | None = None
    of_line: HeldOutTargets | None = None
    """The held-out predictions before any curve was blended in."""
    dropped: Cells = field(default_factory=Cells)
    """The rows and the targets that the slopes were not learned from."""

    @property
    def predictor(self) -> Predictor:
        """What is needed for new rows."""
        return Predictor(
            self.slopes, self.at_mean, self.errors, self.curves, self.leverage, self.floors
        )

    @property
    def held_out(self) -> HeldOutTargets:
        """Its held-out predictions."""
        far = self.unusual
        return HeldOutTargets(
            self.cv_rows,
            self.cv_observed,
            self.cv_predicted,
            are_classes=False,
            dropped=self.dropped,
            far=(Cells(far.rows, far.targets), far.observed - far.predicted),
            label_effects=self.slopes,
        )


@dataclass(frozen=True, eq=False)
class _Validation:
    """The sums of each fold's training and held-out rows, and the fits that they give."""

    design: Design
    center: bool
    splits: Sequence[tuple[Moments, Moments]]

    @cached_property
    def _turns(self) -> list[Floats]:
        return [_own_axes(training, self.center) for training, _ in self.splits]

    def ridge(self, fold: int, target: int) -> Ridge:
        return Ridge(self.design.sums(self.splits[fold][0], target), self._turns[fold], self.center)

    def paths(self, alphas: Floats) -> Floats:
        """Return (folds, t, alphas, m) sums of squared errors, with 1, 2, ... m components."""
        m, t = self.design.axes.shape[1], self.design.target_scale.size
        paths = np.empty((len(self.splits), t, alphas.size, max(m, 1)))
        for fold, target in np.ndindex(paths.shape[:2]):
            held = self.design.sums(self.splits[fold][1], target)
            paths[fold, target] = self.ridge(fold, target).path(held, alphas)
        return paths


def regress(fit: Fit, targets: ColumnSummary, count: int | None, alpha: float | None) -> Regression:
    """Fit every target. None for `count` or `alpha` leaves it to cross-validation."""
    width = max(_FIRST_AXES, 2 * fit.model.factors.rank)
    widest = min(fit.table.n_rows, fit.table.n_columns, _MOST_AXES)
    while True:
        regression = _regress_on(fit, targets, count, alpha, width)
        curve = regression.cv_curve
        wants_more = curve.size == width and curve[-1] < _STILL_FALLING * curve[width // 2]
        if count or not wants_more or width >= widest:
            return regression
        width = min(4 * width, _MOST_AXES)


def _regress_on(
    fit: Fit, targets: ColumnSummary, count: int | None, alpha: float | None, width: int
) -> Regression:
    axes, design = _design(fit, targets, count, width)
    chooser = Chooser(count, axes.squares, fit.learned.rank, targets.count)
    alphas = chooser.alphas() if alpha is None else np.array([alpha])
    splits, everything = _moments(fit, design)
    validation, t = _Validation(design, fit.settings.center, splits), targets.count.size
    paths = validation.paths(alphas) / targets.count[:, None, None]

    # A fold is scored at the choice that the other folds make, or the score would flatter it.
    cv_squares, fits = np.zeros(t), []
    for fold in range(len(splits)):
        k, picks = chooser.choose(np.delete(paths, fold, axis=0))
        cv_squares += paths[fold, np.arange(t), picks, k - 1]
        lines = [validation.ridge(fold, i).line(k, alphas[pick]) for i, pick in enumerate(picks)]
        fits.append((fit.models.without(fold), lines))
    shares = _MOST_PREDICTIONS / np.append(targets.count, fit.table.n_rows)
    found = fit.table.sum(held_predictions, design, fits, shares)
    places, figures = (np.concatenate(parts) for parts in zip(*found, strict=True))
    observed, predicted, from_holes = figures[np.argsort(places)].transpose(2, 0, 1)
    groups = design.folds.group_of(np.sort(places))
    limits = ordinary_variances(observed - predicted, from_holes), least_distances(targets.count)
    if places.size == fit.table.n_rows:
        far = far_targets(places, figures, *limits)
    else:
        far = np.hstack(fit.table.sum(_far_targets, design, fits, limits))

    k, picks = chooser.choose(paths)
    lines, errors, squares, misses = [], [], [], observed - predicted
    expanded_axes, lengths, divisors = _expanded(fit, design.axes)
    for i, chosen in enumerate(alphas[picks]):
        final = Ridge(design.sums(everything, i), np.eye(axes.squares.size), fit.settings.center)
        lines.append(final.line(k, chosen))
        squares.append(final.gram.diagonal()[:k])
        held_out = _held_out(fit, cv_squares[i], misses[:, i], from_holes[:, i], groups)
        errors.append(slope_errors(final, k, chosen, expanded_axes, lengths, held_out))
    shift, scale = design.target_shift, design.target_scale
    slopes = np.array([line.slopes for line in lines]) @ design.axes.T * scale[:, None]
    laws = [error_model(misses[:, i], from_holes[:, i], groups, scale[i]) for i in range(t)]
    bases, rises = np.array([[law.base, law.slope] for law in laws]).T
    spread = np.where(targets.varies(True), targets.spread, np.nan) / scale
    return Regression(
        axes=axes,
        n_components=count or k,
        alphas=alphas[picks],
        slopes=fit.model.coding.expanded_slopes(fit.model.units.restore_slopes(slopes)),
        slope_errors=np.array(errors) * scale[:, None] / divisors,
        at_mean=np.array([line.intercept for line in lines]) * scale + shift,
        errors=laws,
        cv_rmse=np.sqrt(cv_squares) * scale,
        cv_r2=1 - cv_squares / spread**2,
        cv_curve=np.sqrt(paths.sum(axis=0).min(axis=1).mean(axis=0)),
        cv_rows=np.sort(places),
        cv_distances=misses / np.sqrt(limits[0] + from_holes),
        cv_observed=observed * scale + shift,
        cv_predicted=predicted * scale + shift,
        cv_spreads=np.sqrt(bases + rises * from_holes) * scale,
        cv_from_holes=from_holes,
        unusual=UnusualTargets.of(far, shift, scale),
        curves=[None] * t,
        leverage=Leverage.of(
            design.axes[:, :k].copy(), np.array(squares), alphas[picks], targets.count, cv_squares
        ),
    )


def _expanded(fit: Fit, axes: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the axes in the expanded columns, their rows' full lengths, and their divisors."""
    coding, units = fit.model.coding, fit.model.units
    # Numbers are divided last, since the square of their scale may overflow.
    turn = (coding.expansion / np.where(coding.are_contrasts, units.scale, 1)).tocsr()
    turn = turn[:, np.flatnonzero(units.modelled)]
    divisors = np.where(coding.are_categories, 1, coding.numbers(units.scale))
    lengths = np.sqrt(turn.power(2) @ fit.stretch[0] ** 2)
    return turn @ axes, lengths, divisors[coding.expanded_sources]


def _far_targets(
    block: Block, design: Design, fits: list[Any], limits: tuple[Floats, Floats]
) -> list[Floats]:
    found = held_predictions(block, design, fits, np.append(np.ones(limits[0].size), 0))
    return [far_targets(rows, figures, *limits) for rows, figures in found]


def _moments(fit: Fit, design: Design) -> tuple[list[tuple[Moments, Moments]], Moments]:
    """Return each fold's training and held-out sums, and the sums of all rows."""
    models, each = fit.models, list(range(design.folds.count))
    passes = [(fit.model.factors, [*each, _NO_FOLD])]
    if not models.are_one:
        passes = [
            *((models.without(fold), [fold]) for fold in each),
            (fit.model.factors, [_NO_FOLD]),
        ]
    report("Cross-validating the regression")
    found = [split for args in passes for split in fit.table.sum(split_moments, design, *args)]
    return found[:-1], found[-1][0]


def _design(fit: Fit, targets: ColumnSummary, count: int | None, width: int) -> tuple[Axes, Design]:
    settings, solution = fit.settings, fit.learned.solution
    training_scores = None
    if solution is not None and count and not (settings.center or settings.scale):
        axes = solution_axes(fit)
        training_scores = solution.left @ (solution.right.T @ axes.vectors)
    else:
        # The paper's programs shrink Z, and new rows are not shrunk: slopes fitted to Z would be
        # too steep for them. So outside Algorithm 1, the training rows are filled as new ones are.
        axes = regression_axes(fit, count, width)
    design = Design(
        fit.stretch[0][:, None] * axes.vectors,
        fit.model.linear_bounds,
        targets.shift(settings.center),
        targets.size(settings.center),
        targets.count < fit.table.n_rows,
        fit.folds,
        training_scores,
    )
    return axes, design


def _own_axes(training: Moments, center: bool) -> Floats:
    """Turn the axes into those of the training rows, since held-out rows helped to find them."""
    sums = Sums(training.gram, np.zeros(len(training.gram)), 0.0)
    turn: Floats = np.linalg.eigh(sums.about(*sums.means(center))[0])[1][:, ::-1]
    return turn


def _held_out(
    fit: Fit, mean_square: float, misses: Floats, from_holes: Floats, groups: Ints
) -> HeldOutErrors:
    seen, weights = ~np.isnan(misses), fit.learned.row_weights
    alike = 0.0 if weights is None else 1 / weights.mean() - 1
    observed = fit.counts.mean() / fit.table.n_rows if fit.counts.size else 1.0
    return HeldOutErrors(
        mean_square=mean_square,
        from_fills=min(float(from_holes.mean()), mean_square) * (1 - observed) / observed,
        design_effect=1 + alike * intraclass_correlation(misses[seen], groups[seen]),
    )
