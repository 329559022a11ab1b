"""How unlike the training data a row is: Hotelling's T² and the squared residual."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive
from rankfill._distribution.set_aside import set_aside_marks
from rankfill._distribution.wrong_cells import expected_values, judge_of, wrong_marks
from rankfill._factor.inference import infer_scores
from rankfill._factor.posterior import Posterior
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._table import Block, Observed

_TINY = 1e-6


class Statistic(NamedTuple):
    """A quadratic form per row, with the mean and dof of the scaled χ² that its holes imply."""

    value: Floats
    mean: Floats
    dof: Floats


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """How far each row lies from the training data.

    Attributes
    ----------
    t2, t2_limit : ndarray of shape (n,)
        Hotelling's T² of the row's scores, which is large for an extreme row of the usual kind,
        and its limit for a row with these holes.
    residual, residual_limit : ndarray of shape (n,)
        The sum of the observed cells' squared residuals in units of their noise, which is large
        for a row of another kind or with a wrong cell, and its limit.
    share_observed : ndarray of shape (n,)
        The share of the row's cells that are observed.

    Notes
    -----
    T², the residual and their parts count every cell, wrong or not.
    """

    t2: Floats
    t2_limit: Floats
    residual: Floats
    residual_limit: Floats
    share_observed: Floats
    _by_column: Callable[[Callable[[ScorePosterior], Floats]], Floats] = field(repr=False)
    _screened: Callable[[Callable[..., Floats]], Floats] = field(repr=False)
    _set_aside: Callable[[], Floats] = field(repr=False)

    @property
    def unusual(self) -> Bools:
        """(n,) whether the row is beyond either limit."""
        return (self.t2 > self.t2_limit) | (self.residual > self.residual_limit)

    @cached_property
    def t2_contributions(self) -> Floats:
        """(n, d) each observed cell's part of `t2`. A part can be negative."""
        return self._by_column(t2_parts)

    @cached_property
    def residual_contributions(self) -> Floats:
        """(n, d) each observed cell's part of `residual`."""
        return self._by_column(residual_parts)

    @cached_property
    def wrong_cells(self) -> Bools:
        """(n, d) whether the cell contradicts the rest of its row."""
        return self._screened(wrong_marks) > 0

    @cached_property
    def set_aside(self) -> Bools:
        """(n, d) whether the model takes the cell for a hole, because it is wrong."""
        return self._set_aside() > 0

    @cached_property
    def expected(self) -> Floats:
        """(n, d) the value that the row's other cells suggest, wrong ones aside; NaN for labels."""
        return self._screened(expected_values)


def diagnose(observed: Observed, model: LowRankModel, level: float) -> Diagnostics:
    """Measure each row of a table."""
    judge = judge_of(model)

    def screened(function: Callable[..., Floats]) -> Any:
        return observed.rowwise(function, (observed.n_columns,), judge)

    set_aside = partial(observed.rowwise, set_aside_marks, (observed.n_columns,), model)
    model = replace(model, screens=False)
    table = observed.rowwise(_measures, (5,), model, level)
    t2, t2_limit, residual, residual_limit, share = (table[:, i] for i in range(5))
    by_column = partial(observed.rowwise, _contributions, (observed.n_columns,), model)
    by_cell = by_column, screened, set_aside
    return Diagnostics(t2, t2_limit, residual, residual_limit, share, *by_cell)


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


def _measures(block: Block, model: LowRankModel, level: float) -> Floats:
    t2, residual = row_statistics(Predictive(block, model).posterior())
    t2_limit = model.calibration.t2.limit(t2.mean, t2.dof, level)
    residual_limit = model.calibration.residual.limit(residual.mean, residual.dof, level)
    share = block.row_counts / block.n_columns
    return np.column_stack([t2.value, t2_limit, residual.value, residual_limit, share])


def _contributions(
    block: Block, model: LowRankModel, parts: Callable[[ScorePosterior], Floats]
) -> Floats:
    posterior = infer_scores(model.working_rows(block), model.factors)
    cells = posterior.block.with_values(parts(posterior))
    return model.coding.summed(model.units.widen(cells.zero_filled()))


def residual_parts(posterior: Posterior) -> Floats:
    """Split the squared residual by column, as a cell array."""
    return posterior.residual**2 / posterior.block.by_column(posterior.model.noise)


def t2_parts(posterior: ScorePosterior) -> Floats:
    """Split z·z = (Sz)·Σ_j (x_j·w_j − E[μ_j·w_j])/ψ_j by column."""
    model, block, k = posterior.model, posterior.block, posterior.model.rank
    scores = np.ascontiguousarray(posterior.scores[:, :k])
    slopes = packed.packed_times(posterior.covariances, posterior.places, scores)
    from_value = block.values * block.sampled_product(slopes, model.cell_information)
    return from_value - block.sampled_product(slopes, model.cell_precisions[:, -k - 1 : -1])
