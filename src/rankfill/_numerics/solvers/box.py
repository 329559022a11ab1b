"""Program (5), min ‖Z‖* with |Z − X| ≤ δ on the observed cells: what its two routes share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill._base.types import Floats
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.slack import Slack, excess_over
from rankfill._table import SparseBlock


@dataclass(frozen=True, eq=False)
class BoxProblem:
    """The cells, scaled to a root mean square of about 1, with δ per column.

    The box of a bounded cell is open on one side.
    """

    cells: SparseBlock
    delta: Floats
    tol: float

    @cached_property
    def slack(self) -> Slack:
        """The boxes, as ranges for X − Z."""
        return Slack.of(self.cells, self.delta)

    def excess(self, cells: SparseBlock, residual: Floats) -> Floats:
        """Return how far a cell array of some of the `cells` is outside their ranges."""
        return excess_over(residual, *Slack.of(cells, self.delta).ends())

    def is_solved_by_zero(self) -> bool:
        """Tell whether every box holds zero."""
        return not self.excess(self.cells, self.cells.values).any()

    def dual_value(self, cells: SparseBlock, multiplier: Floats) -> float:
        """Return the least ⟨Y, Z⟩ within the boxes, where Y is a cell array of some `cells`."""
        low, high = Slack.of(cells, self.delta).ends()
        ends = np.where(multiplier > 0, high, np.where(multiplier < 0, low, 0))
        return float(multiplier @ (cells.values - ends))


@dataclass(frozen=True, eq=False)
class BoxState:
    """A point on the way to the solution, from which either route can go on."""

    factors: Factors
    """Z, balanced."""
    multiplier: Floats
    """Y, as a cell array."""
    weight: float
    """The penalty of the augmented Lagrangian."""
    n_iter: int = 0
    norm: float | None = None
    """A bound on ‖Y‖₂ with which the certificate holds, if it does."""

    def moved(self, cells: SparseBlock, others: SparseBlock) -> "BoxState":
        """Turn a point for `cells` into a start for `others`, whose rows are among theirs."""
        rows = np.searchsorted(cells.rows, others.rows)
        multiplier = cells.to_csr(self.multiplier)[others.by_row(rows), others.columns]
        factors = Factors(self.factors.left[rows], self.factors.right).balanced()
        return BoxState(factors, multiplier, self.weight)


def relative_gap(objective: float, dual_value: float, norm: float) -> float:
    """Return |objective − bound| / objective, where Y / `norm` gives the bound."""
    bound = dual_value / norm if norm > 0 else 0.0
    return abs(objective - bound) / objective if objective > 0 else float(bound != 0)
