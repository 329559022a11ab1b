"""Programs (9) and (10), the penalised ones: factored descent along falling penalties."""

from dataclasses import replace

import numpy as np

from rankfill._base.convergence import warn_not_converged
from rankfill._base.progress import report
from rankfill._base.types import Bools
from rankfill._base.warn import warn
from rankfill._numerics.solvers.descent import FactoredLoss, descend, renew_residual
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.result import Completion
from rankfill._numerics.solvers.slack import Slack
from rankfill._numerics.solvers.spectrum import SubspaceTracker, norm_bound
from rankfill._table import SparseBlock

# λ falls by this factor a step. A larger one takes fewer steps, and lets in more false components.
_PENALTY_STEP = 5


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
        self.tracker = SubspaceTracker(cells.n_columns)
        self.triplets = self.tracker.update(self.residual, self.factors)
        self.top = self.penalty = self.triplets.norm
        self.n_iter = 0

    @property
    def squares(self) -> float:
        """The sum of squared residuals."""
        return float(self.residual.values @ self.residual.values)

    def objective(self, penalty: float) -> float:
        """Return the value of the present factors."""
        return 0.5 * self.squares + penalty * float(self.factors.singular.sum())

    def solve_factorized(
        self, penalty: float, tol: float, max_iter: int, *, warns: bool = True
    ) -> Completion:
        """Solve program (10): go on until the objective stops falling."""
        # An exact fit has no relative accuracy, so falls are measured against at least this.
        floor = 1e-12 * self.top**2 + np.finfo(float).tiny
        objective, fall, converged = self.objective(penalty), 1.0, False
        for _ in range(max_iter):
            self._step(penalty, tol)
            earlier, objective = objective, self.objective(penalty)
            fall = abs(earlier - objective) / max(objective, floor)
            report("Factorisation: step %d, rank %d", self.n_iter, self.factors.rank)
            if converged := bool(self.penalty == penalty and fall <= tol):
                break
        if warns and not converged:
            warn_not_converged("factorized", self.n_iter, fall, tol)
        return self._result(penalty, converged)

    def solve_certified(self, penalty: float, tol: float, max_iter: int) -> Completion:
        """Solve program (9), and warn if the answer is trivial or has no certificate."""
        result = self.solve_convex(penalty, tol, max_iter)
        if result.rank == 0 and self.top > 0:
            warn(
                "The penalty is so large that the solution is Z = 0. Give a smaller penalty or "
                "noise."
            )
        if not result.converged:
            cure = "The optimum needs more components: raise max_rank." if self._capped(tol) else ""
            warn_not_converged("soft_impute", result.n_iter, result.gap or 0.0, tol, cure)
        return result

    def solve_convex(self, penalty: float, tol: float, max_iter: int) -> Completion:
        """Go on until the certificate of program (9) holds, or cannot hold at the largest rank."""
        accuracy = 0.1
        for _ in range(max_iter):
            finished = self._step(penalty, accuracy)
            gap, rank = self._dual(penalty, self.triplets.norm)[1], self.factors.rank
            report("Penalised program: step %d, rank %d, gap %.1e", self.n_iter, rank, gap)
            if gap <= tol:
                result = self._certificate(penalty, tol)
                if result.converged:
                    return result
                self.tracker.refine()
            if finished and accuracy <= tol and self._capped(tol):
                break
            if self.penalty == penalty:
                accuracy = min(0.5 * accuracy, max(0.1 * gap, 0.5 * tol))
        return self._certificate(penalty, tol)

    def _step(self, penalty: float, accuracy: float) -> bool:
        """Move towards `penalty`; tell whether L-BFGS reached the relative `accuracy` there."""
        self.n_iter += 1
        lower = self.penalty / _PENALTY_STEP
        self.penalty = lower if lower > max(penalty, 1e-6 * self.top) else penalty
        level = max(self.penalty * (1 + 0.1 * accuracy), 1e-10 * self.top)
        new = self.triplets.above(level, self.max_rank - self.factors.rank, self.cells)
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
            factors, finished = descend(loss, self.factors, self.cells.mask, enough)
            self.factors = factors.balanced(1e-9)
            renew_residual(self.cells, no_slack, self.factors, self.residual.values)
            if (vanishing := self._vanishing()).any():
                self.factors = self.factors.take(~vanishing)
                renew_residual(self.cells, no_slack, self.factors, self.residual.values)
        self.triplets = self.tracker.update(self.residual, self.factors)
        return finished and self.penalty == penalty

    def _vanishing(self) -> Bools:
        """Tell which components a proximal step would remove; descent only ever shrinks them."""
        factors = self.factors
        images = self.residual.times(self.residual.values, factors.right)
        steps = np.einsum("ik,ik->k", factors.left, images) / factors.singular
        vanishing: Bools = factors.singular + steps < self.penalty
        return vanishing

    def _capped(self, tol: float) -> bool:
        """Tell whether a further component would lower the objective, but is not allowed."""
        level = max(self.penalty * (1 + tol), 1e-10 * self.top)
        return self.factors.rank == self.max_rank and bool((self.triplets.singular > level).any())

    def _dual(self, penalty: float, norm: float) -> tuple[float, float]:
        """Return the best feasible multiple of the residual, and the gap that it leaves."""
        squares, objective = self.squares, self.objective(penalty)
        if squares == 0 or norm == 0:
            return 0.0, float(objective > 0)
        overlap = float(self.residual.values @ self.cells.values)
        multiple = max(0.0, min(penalty / norm, overlap / squares))
        bound = multiple * overlap - 0.5 * multiple**2 * squares
        return multiple, abs(objective - bound) / objective

    def _certificate(self, penalty: float, tol: float) -> Completion:
        norm = norm_bound(self.residual, self.factors.rank, tol, self.triplets.norm)
        multiple, gap = self._dual(penalty, norm)
        dual = self.residual.to_csr(multiple * self.residual.values)
        return replace(self._result(penalty, gap <= tol), gap=gap, dual=dual)

    def _result(self, penalty: float, converged: bool) -> Completion:
        return Completion(
            left=self.factors.left,
            right=self.factors.right,
            converged=converged,
            n_iter=self.n_iter,
            objective=self.objective(penalty),
        )
