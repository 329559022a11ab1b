"""The route that programs (9) and (10) share: factored descent along falling penalties."""

import numpy as np

from rankfill._base.types import Bools
from rankfill._numerics.solvers.descent import FactoredLoss, descend, renew_residual
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.slack import Slack
from rankfill._numerics.solvers.spectrum import Scout
from rankfill._table import SparseBlock

_PENALTY_STEP = 5
_MAX_STEPS = 200


class PenaltyRoute:
    """Minimises ½‖P(LRᵀ − X)‖² + ½λ(‖L‖² + ‖R‖²), adding the components that λ lets in.

    A small λ at once would let in components that only fit the holes' pattern, and these leave
    slowly. So λ comes down from the top singular value in steps.
    """

    def __init__(self, cells: SparseBlock, max_rank: int | None = None) -> None:
        self.cells = cells
        self.max_rank = min(cells.n_rows, cells.n_columns, max_rank or cells.n_rows)
        self.factors = Factors.zero(cells.n_rows, cells.n_columns)
        self.residual = cells.with_values(cells.values.copy())
        self.scout = Scout(cells.n_columns)
        self.sighting = self.scout.look(self.residual, self.factors)
        self.top = self.penalty = self.sighting.norm
        self.n_iter = 0

    @property
    def squares(self) -> float:
        """The sum of squared residuals."""
        return float(self.residual.values @ self.residual.values)

    def objective(self, penalty: float) -> float:
        """Return the value of the present factors."""
        return 0.5 * self.squares + penalty * float(self.factors.singular.sum())

    def wants_more(self, tol: float) -> bool:
        """Tell whether a further component would lower the objective."""
        level = max(self.penalty * (1 + tol), 1e-10 * self.top)
        return bool(self.sighting.singular.max(initial=0) > level)

    def step(self, penalty: float, accuracy: float) -> bool:
        """Move towards `penalty`; tell whether L-BFGS reached the relative `accuracy` there."""
        self.n_iter += 1
        lower = self.penalty / _PENALTY_STEP
        self.penalty = lower if lower > max(penalty, 1e-6 * self.top) else penalty
        level = max(self.penalty * (1 + 0.1 * accuracy), 1e-10 * self.top)
        new = self.sighting.above(level, self.max_rank - self.factors.rank, self.cells)
        self.factors, finished = self.factors.joined(new), True
        no_slack = Slack.of(self.cells, np.zeros(self.cells.n_columns))
        if self.factors.rank:
            loose = accuracy if self.penalty == penalty else max(accuracy, 0.1)
            size = self.objective(self.penalty)
            if self.max_rank < min(self.cells.n_rows, self.cells.n_columns):
                # What a loose step leaves of a strong component would take up the few places.
                size = min(size, self.squares)
            enough = loose**2 * max(size, 1e-18 * self.top**2)
            loss = FactoredLoss(self.cells, no_slack, weight=1.0, ridge=self.penalty)
            descent = descend(loss, self.factors, self.cells.mask, enough, _MAX_STEPS)
            self.factors, finished = descent.factors.balanced(1e-9), descent.finished
            renew_residual(self.cells, no_slack, self.factors, self.residual.values)
            if (fading := self._fading()).any():
                self.factors = self.factors.take(~fading)
                renew_residual(self.cells, no_slack, self.factors, self.residual.values)
        self.sighting = self.scout.look(self.residual, self.factors)
        return finished and self.penalty == penalty

    def _fading(self) -> Bools:
        """Tell which components a proximal step would remove; descent only ever shrinks them."""
        factors = self.factors
        pulled = self.residual.times(self.residual.values, factors.right)
        pulls = np.einsum("ik,ik->k", factors.left, pulled) / factors.singular
        fading: Bools = factors.singular + pulls < self.penalty
        return fading
