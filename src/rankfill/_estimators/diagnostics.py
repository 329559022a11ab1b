"""What a fitted model finds unusual in some rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.statistics import residual_parts, row_statistics, t2_parts
from rankfill._estimators.outliers import (
    detecting,
    expected_values,
    outlier_marks,
    set_aside_marks,
)
from rankfill._factor.inference import infer, infer_scores
from rankfill._factor.score_side import ScorePosterior
from rankfill._table import Block, Observed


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
    _detected: Callable[[Callable[..., Floats]], Floats] = field(repr=False)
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
        return self._detected(outlier_marks) > 0

    @cached_property
    def set_aside(self) -> Bools:
        """(n, d) whether the model takes the cell for a hole, because it is wrong."""
        return self._set_aside() > 0

    @cached_property
    def expected(self) -> Floats:
        """(n, d) the value that the row's other cells suggest, wrong ones aside; NaN for labels."""
        return self._detected(expected_values)


def diagnose(observed: Observed, model: LowRankModel, level: float) -> Diagnostics:
    """Measure each row of a table."""
    shape = (observed.n_columns,)

    def detected(function: Callable[..., Floats]) -> Any:
        return observed.rowwise(function, shape, detecting(model))

    table = observed.rowwise(_measures, (5,), model, level)
    t2, t2_limit, residual, residual_limit, share = (table[:, i] for i in range(5))
    by_column = partial(observed.rowwise, _contributions, shape, model)
    set_aside = partial(observed.rowwise, set_aside_marks, shape, model)
    return Diagnostics(
        t2, t2_limit, residual, residual_limit, share, by_column, detected, set_aside
    )


def _measures(block: Block, model: LowRankModel, level: float) -> Floats:
    t2, residual = row_statistics(infer(model.working_rows(block, cleans=False), model.factors))
    t2_limit = model.calibration.t2.limit(t2.mean, t2.dof, level)
    residual_limit = model.calibration.residual.limit(residual.mean, residual.dof, level)
    share = block.row_counts / block.n_columns
    return np.column_stack([t2.value, t2_limit, residual.value, residual_limit, share])


def _contributions(
    block: Block, model: LowRankModel, parts: Callable[[ScorePosterior], Floats]
) -> Floats:
    posterior = infer_scores(model.working_rows(block, cleans=False), model.factors)
    cells = posterior.block.with_values(parts(posterior))
    return model.coding.summed(model.units.widen(cells.zero_filled()))
