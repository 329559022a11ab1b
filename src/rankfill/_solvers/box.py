"""Program (5), min ‖Z‖* with |Z − X| ≤ δ on the observed cells: what its two routes share."""

from dataclasses import dataclass

import numpy as np

from rankfill._observed import SparseBlock
from rankfill._solvers.factors import Factors
from rankfill._types import Floats


@dataclass(frozen=True, eq=False)
class BoxProblem:
    """The cells, scaled to a root mean square of about 1, with δ per column."""

    cells: SparseBlock
    delta: Floats
    tol: float

    def is_solved_by_zero(self) -> bool:
        """Tell whether every box holds zero."""
        return bool((np.abs(self.cells.values) <= self.cells.by_column(self.delta)).all())

    def dual_value(self, cells: SparseBlock, multiplier: Floats) -> float:
        """Return ⟨Y, X⟩ − δ‖Y‖₁, where Y is a cell array of some of the `cells`."""
        return float(multiplier @ cells.values - np.abs(multiplier) @ cells.by_column(self.delta))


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


def shrink(values: Floats, by: Floats) -> Floats:
    """Move each value towards zero, and stop there."""
    return values - np.minimum(np.maximum(values, -by), by)
