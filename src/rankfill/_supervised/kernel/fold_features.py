"""The features of a surface, learned without each fold in turn and then from all rows."""

from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._distribution.predictive import ask
from rankfill._factor.fit.score import is_clearly_better
from rankfill._kernels import run_in_order
from rankfill._pipeline import Fit
from rankfill._supervised.kernel.features import Features, learn_features
from rankfill._supervised.kernel.surface import Points, filled_rows
from rankfill._table import Observed
from rankfill._table.inputs import gathered_rows
from rankfill._validation.fold_models import FoldModels

_FEWEST_GROUPS, _ENOUGH_ROWS, _MOST_ROWS, _MOST_CELLS = 10, 500, 15_000, 2**22
_LEAST_OBSERVED = 0.1
# In standard errors of the gain. The blend itself is then twice as many of its own from zero.
_CLEAR_LEAD = 0.5
BLENDS = np.linspace(0, 1, 21)
"""The weights that a surface may get beside the linear model."""


class FoldFeatures(NamedTuple):
    """Features, and every labelled row in their coordinates."""

    features: Features
    points: Points
    held: Bools
    """The rows that they were not learned from."""


def room_for_rows(n_columns: int) -> float:
    """Return how many labelled rows a surface may learn from."""
    return float(np.clip(_MOST_CELLS / max(n_columns, 1), _ENOUGH_ROWS, _MOST_ROWS))


def wants_surface(models: FoldModels, labelled: Ints, nonlinear: bool | None) -> bool:
    """Tell whether to try one, for these rows. None leaves that to the table."""
    table, folds, reason = models.table, models.folds, ""
    if nonlinear is False or not table.n_columns:
        return False
    outside = labelled[folds.assign(labelled) != folds.assign(labelled[:1])]
    if np.unique(folds.group_of(labelled)).size < _FEWEST_GROUPS or not outside.size:
        reason = f"it takes {_FEWEST_GROUPS} rows or groups with a target"
    elif models.n_cells < _LEAST_OBSERVED * table.n_rows * table.n_columns:
        reason = f"under {_LEAST_OBSERVED:.0%} of the cells are observed"
    if reason and nonlinear:
        warn(f'The model stays linear, since {reason}. Leave nonlinear at "auto".')
    return not reason


def fold_features(
    fit: Fit,
    raw: Observed,
    rows: Ints,
    targets: Floats,
    weights: Floats,
    count: int | None = None,
) -> list[FoldFeatures]:
    """Learn from some rising `rows` of the table as it was given.

    There is an entry for each fold, and a last one that holds none out; or only the first `count`.
    """
    report("Looking for curves")
    models = fit.models
    table, folds = gathered_rows(raw, rows), models.folds.assign(rows)
    factors = [models.without(fold) for fold in range(models.folds.count)]

    def learned(fold: int) -> FoldFeatures:
        own, held = fit.model_without(fold) if fold < len(factors) else fit.model, folds == fold
        shape = 2, models.table.n_columns
        filled = Points(*table.rowwise(ask, shape, own, filled_rows).swapaxes(0, 1))
        features = learn_features(
            filled.take(~held), targets[~held], weights[~held], models.folds.seed
        )
        return FoldFeatures(features, features.coordinates.of(filled), held)

    return list(run_in_order(learned, range(len(factors) + 1)[:count]))


def chosen_blend(losses: Floats, groups: Ints, *, insists: bool) -> int:
    """Return the best place in `BLENDS` by (blends, n) held-out losses, or 0 if it may be luck."""
    best = int(losses.sum(axis=1).argmin())
    gains = np.bincount(np.unique(groups, return_inverse=True)[1], losses[0] - losses[best])
    is_clear = is_clearly_better(gains.astype(np.float64), np.zeros(gains.size), _CLEAR_LEAD)
    return best if insists or is_clear else 0


def held_out_blends(losses: Floats, folds: Ints) -> Floats:
    """Return (n,) for each row the blend that the other folds choose, so that its score is fair."""
    places = [losses[:, folds != fold].sum(axis=1).argmin() for fold in range(folds.max() + 1)]
    blends: Floats = BLENDS[places][folds]
    return blends
