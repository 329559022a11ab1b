"""Regression on the principal components, with their number and shrinkage cross-validated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._components import Axes, axes_by_fold, regression_axes, solution_axes
from rankfill._supervised.blend import LinearModel
from rankfill._supervised.loss import SquaredLoss
from rankfill._supervised.regression.choice import alpha_grid, chosen_size
from rankfill._supervised.regression.leading_ridge import LeadingRidge, centring
from rankfill._supervised.regression.moments import Design, first_width
from rankfill._supervised.regression.predictor import Leverage
from rankfill._supervised.task import Task
from rankfill._validation.comparison import LEAST_GAIN
from rankfill._validation.nested import nested_choice

# The time of a regression grows as the cube of its axes.
_MOST_AXES = 2048


@dataclass(frozen=True, eq=False)
class ComponentRegression:
    """The fits of the standardised targets."""

    models: list[list[LinearModel]]
    """For each target, one without each fold, and last the one of all rows."""
    axes: Axes
    n_components: int
    alphas: Floats
    """(t,) in units of the columns times `Fit.stretch`."""
    cv_curve: Floats
    """(m,) the root mean squared error at the best shrinkage for each count."""
    cv_squares: Floats
    """(t,) the mean squared errors."""
    ridge: Callable[[int], LeadingRidge]
    """Gives a target's regression of all rows."""
    leverage: Leverage


def regress_on_components(
    task: Task, n_labels: Floats, count: int | None, alpha: float | None, width: int = 0
) -> ComponentRegression:
    """Fit targets that (t,) `n_labels` rows have. None leaves `count` or `alpha` to the folds."""
    fit, width = task.fit, width or first_width(task.fit)
    efficiency = fit.table.efficiency
    center, n_folds, t = fit.settings.center, fit.folds.count, n_labels.size
    axes, design = _design(task, n_labels, count, width)
    splits, m = design.splits(fit, task.y), axes.squares.size
    # Held-out rows have helped to find the axes, so a fold turns them into those of its own rows.
    rotations = [*(_eigenvectors(split[0].grams[0], center) for split in splits[:-1]), np.eye(m)]

    # Sampling weights get a mean of 1 among the rows that have each target.
    factors = n_labels / [design.gram(splits[-1][0], target)[0, 0] for target in range(t)]

    def ridge(fold: int, target: int) -> LeadingRidge:
        training = design.gram(splits[fold][0], target) * factors[target]
        return LeadingRidge(training, rotations[fold], center)

    alphas = alpha_grid(axes.squares) if alpha is None else np.array([alpha])
    errors = np.empty((n_folds, t, alphas.size, max(m, 1)))
    for fold, target in np.ndindex(n_folds, t):
        held = design.gram(splits[fold][1], target) * factors[target]
        errors[fold, target] = ridge(fold, target).errors(held, alphas) / n_labels[target]
    curve = np.sqrt(errors.sum(axis=0).min(axis=1).mean(axis=0))
    # On a large table, more axes are tried while the second half of them lowers the error.
    is_cut = not count and m == width < min(fit.table.n_rows, fit.table.n_columns, _MOST_AXES)
    if is_cut and curve[-1] ** 2 < (1 - LEAST_GAIN) * curve[m // 2] ** 2:
        return regress_on_components(task, n_labels, count, alpha, min(4 * width, _MOST_AXES))

    def size(folds: Bools) -> tuple[int, Ints]:
        return chosen_size(
            errors[folds], n_labels * efficiency, None if count else axes.squares, fit.learned.rank
        )

    def model(fold: int, target: int) -> LinearModel:
        k, picks = sizes[fold]
        coefficients = ridge(fold, target).coefficients(k, alphas[picks[target]])
        return LinearModel.on_axes(fit.model, design.axes[fold], coefficients)

    sizes = nested_choice(size, np.arange(n_folds), n_folds)
    by_fold = [errors[fold, range(t), picks, k - 1] for fold, (k, picks) in enumerate(sizes[:-1])]
    (k, picks), cv_squares = sizes[-1], np.sum(by_fold, axis=0)
    squares = np.array([ridge(n_folds, target).gram.diagonal()[:k] for target in range(t)])
    effective = squares * efficiency, alphas[picks] * efficiency, n_labels * efficiency
    return ComponentRegression(
        models=[[model(fold, target) for fold in range(n_folds + 1)] for target in range(t)],
        axes=axes,
        n_components=count or k,
        alphas=alphas[picks],
        cv_curve=curve,
        cv_squares=cv_squares,
        ridge=partial(ridge, n_folds),
        leverage=Leverage.of(design.axes[-1][:, :k], *effective, cv_squares),
    )


def _design(task: Task, n_labels: Floats, count: int | None, width: int) -> tuple[Axes, Design]:
    fit, scores = task.fit, None
    assert isinstance(task.loss, SquaredLoss)
    if (
        (solution := fit.learned.solution)
        and count
        and not (fit.settings.center or fit.settings.scale)
    ):
        axes = solution_axes(fit)
        scores = solution.left @ (solution.right.T @ axes.vectors)
    else:
        # The paper's programs shrink Z, and new rows are not shrunk: slopes fitted to Z would be
        # too steep for them. So outside Algorithm 1, the training rows are filled as new ones are.
        axes = regression_axes(fit, count, width)
    vectors, incomplete = axes_by_fold(fit, axes), n_labels < fit.table.n_rows
    return axes, Design(vectors, fit.model.linear_bounds, task.loss, incomplete, fit.folds, scores)


def _eigenvectors(sums: Floats, center: bool) -> Floats:
    transform = centring(sums, center)
    vectors: Floats = np.linalg.eigh(transform.T @ sums @ transform)[1][:, ::-1]
    return vectors
