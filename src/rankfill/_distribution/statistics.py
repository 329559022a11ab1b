"""How unlike the training data a row is: Hotelling's T² and the squared residual."""

from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.posterior import Posterior
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed

# An empty row has a mean and a variance of zero.
_TINY = 1e-6


class Statistic(NamedTuple):
    """A quadratic form per row, with the mean and dof of the scaled χ² that its holes imply."""

    value: Floats
    mean: Floats
    dof: Floats


def row_statistics(posterior: Posterior, *, roughly: bool = False) -> tuple[Statistic, Statistic]:
    """Return T² and the squared residual.

    With S the scores' covariance, T² has mean tr(I − S). The residual's has cells − k + tr B, where
    B = S(I + D) and D is the precision that the uncertain weights add. `roughly` leaves D out.
    """
    k, s = posterior.model.rank, posterior.traces
    b = s if roughly else posterior.residual_traces()
    t2, spare = (posterior.scores[:, :k] ** 2).sum(axis=1), posterior.cell_counts - k
    return (
        _statistic(t2, k - s.first, k - 2 * s.first + s.second),
        _statistic(posterior.chi_square, spare + b.first, spare + b.second),
    )


def _statistic(value: Floats, mean: Floats, half_variance: Floats) -> Statistic:
    mean = np.maximum(mean, _TINY)
    return Statistic(value, mean, np.maximum(mean**2 / np.maximum(half_variance, _TINY), 1.0))


def residual_parts(posterior: Posterior) -> Floats:
    """Split the squared residual by column, as a cell array."""
    return posterior.residual**2 / posterior.block.by_column(posterior.model.noise)


def t2_parts(posterior: ScorePosterior) -> Floats:
    """Split z·z = (Sz)·Σ_j (x_j·w_j − E[μ_j·w_j])/ψ_j by column."""
    model, block, k = posterior.model, posterior.block, posterior.model.rank
    scores = np.ascontiguousarray(posterior.scores[:, :k])
    slopes = packed.packed_times(posterior.covariances, posterior.places, scores)
    from_value = block.values * block.sampled_product(slopes, model.cell_information)
    with_mean = model.second_moments[:, -k - 1 : -1] / model.noise[:, None]
    return from_value - block.sampled_product(slopes, with_mean)
