"""Each column's contribution to a prediction.

The learners share their outputs out among the cells of the filled row. A hole's part then goes to
the cells that it was imputed from. What links and calibrations add is shared by size.
"""

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._distribution.predictive import Predictive
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._supervised.blend import Blend, Parts

# A variance. A fill that is much nearer than its root to the mean shows no slope.
_DAMPING = 0.01


def contributions(blend: Blend, rows: Predictive) -> tuple[Floats, Floats]:
    """Return what a pruned blend predicts without any contribution, and (n, d, outputs) those.

    For classes, the first are probabilities, and the second are parts of the logits.
    """
    effects, size = blend.missingness, blend.linear.at_mean.size
    total, slopes = Parts.none(rows, np.zeros(size)), np.zeros(size)
    fills = (rows.fills[:, 0] - rows.model.factors.weights[:, -1])[..., None]
    for member in blend.members:
        learner, parts = member.learner, member.learner.parts(rows)
        outputs = np.stack([parts.base, np.zeros(size), np.zeros(size)])[None]
        base = member.calibrated(outputs, effects.intercepts if effects else 0.0)[0, 0]
        weight, factor = member.weight * learner.trust(rows)[:, None], np.ones(1)
        if member.calibration:
            factor = member.calibration.factors(learner.outputs(rows))[:, None]
        own = parts.values * fills / (fills**2 + _DAMPING)
        own = rows.standardized_slopes(blend.linear.slopes) if learner is blend.linear else own
        slopes = slopes + weight * (factor * own - slopes)
        total = Parts(
            total.base + member.weight * (base - total.base),
            total.values + weight * (factor * parts.values - total.values),
            total.missingness + weight * (factor * parts.missingness - total.missingness),
        )
    if effects:
        total.missingness[:, effects.columns] += effects.parts(rows)
    passed = rows.model.units.widen(_passed_on(total.values, slopes, rows).transpose(2, 0, 1))
    by_column = np.stack([rows.coding.summed(each) for each in passed], axis=2)
    return total.base, by_column + total.missingness


def _passed_on(values: Floats, slopes: Floats, rows: Predictive) -> Floats:
    """Move the holes' (n, modelled, outputs) parts to the observed cells, by the chain rule.

    A fill is linear in its row's cells, so it passes its slope on to them.
    """
    cells, factors = rows.working.to_dense(), rows.model.factors
    seen = cells.mask > 0
    if seen.all():
        return values
    posterior = ScorePosterior(cells, factors)
    centred = (cells.values - factors.weights[:, -1]) * seen
    passed = values * seen[..., None]
    for output in range(values.shape[2]):
        of_scores = (slopes[..., output] * ~seen) @ factors.loadings
        of_cells = packed.packed_times(posterior.covariances, posterior.places, of_scores)
        passed[..., output] += centred * (of_cells @ factors.cell_information.T)
    if not rows.rests_on_row:
        # The rest of such a fill comes from its own column, in other rows.
        from_row = posterior.scores[:, :-1] @ factors.loadings.T
        passed += (values - slopes * from_row[..., None]) * ~seen[..., None]
    return passed


def in_log_odds(parts: Floats, base: Floats, chances: Floats) -> Floats:
    """Turn (n, d, classes) parts of logits into those of each class's odds against the others."""
    between = (chances + base) / 2
    others = between[:, None] * (1 - np.eye(base.size))
    odds: Floats = parts - parts @ (others / others.sum(axis=2, keepdims=True)).swapaxes(1, 2)
    return odds


def log_odds(chances: Floats) -> Floats:
    """Return those of (..., classes) probabilities."""
    odds: Floats = special.logit(chances.clip(1e-300, 1 - 1e-16))
    return odds


def adding_up(parts: Floats, base: Floats, totals: Floats, rows: Predictive) -> Floats:
    """Return (n, 1 + d, t) the base, and then parts that add up with it to the (n, t) totals.

    Where no column has a part, as in an empty row, the missing ones share what is left.
    """
    sizes, holes = np.abs(parts), 1 - rows.block.to_dense().mask[..., None]
    for others in (holes, np.ones(1)):
        sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, others)
    left = totals - base - parts.sum(axis=1)
    parts = parts + left[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
    return np.concatenate([np.broadcast_to(base, left.shape)[:, None], parts], axis=1)
