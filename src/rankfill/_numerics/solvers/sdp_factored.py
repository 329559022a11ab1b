"""The factored route to program (5): Z = LRᵀ, and an augmented Lagrangian on the box.

Memory grows with the observed cells and (n + d)·rank. L-BFGS sees only a working set of nearly
tight cells; all cells are checked after each run of it.
"""

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._kernels.cells import cells_beyond
from rankfill._numerics.solvers.box import BoxProblem, BoxState, relative_gap
from rankfill._numerics.solvers.descent import FactoredLoss, descend, renew_residual
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.slack import Slack
from rankfill._numerics.solvers.spectrum import SubspaceTracker, Triplets, norm_bound
from rankfill._table import SparseBlock

# The largest penalty. Beyond it, the ridge on the factors would be lost in the loss's rounding.
_HEAVIEST = 1e12


class FactoredRoute:
    """The solver's state, which each `step` improves."""

    def __init__(self, problem: BoxProblem, start: BoxState | None, max_rank: int) -> None:
        cells = problem.cells
        self.problem, self.max_rank = problem, max_rank
        self.tracker = SubspaceTracker(cells.n_columns)
        self.factors = Factors.zero(cells.n_rows, cells.n_columns)
        self.residual = cells.values.copy()
        self.multiplier = np.zeros_like(cells.values)
        self.weight = 1.0
        self.margin = np.inf
        """Cells this close to their bound are in the working set."""
        self.error = 1.0
        """Follows the distance from the optimum, but always falls. It sets L-BFGS's accuracy."""
        self.violation = np.inf
        self.n_iter = 0
        self.n_unfinished = 0
        """How often L-BFGS ran out of steps."""
        self.norm: float | None = None
        if start is None:
            _, excess = self._excess(self._near(0.0))
            triplets = self.tracker.update(excess, self.factors)
            self.weight = 8 / triplets.norm
            self._grow(triplets, excess)
        else:
            self.factors, self.multiplier = start.factors, start.multiplier.copy()
            self.weight = start.weight
            self._renew_residual()

    def state(self) -> BoxState:
        """Return the present point."""
        factors = self.factors if self.norm else self.factors.balanced()
        return BoxState(factors, self.multiplier, self.weight, self.n_iter, self.norm)

    def step(self, max_steps: int | None = None) -> None:
        """Minimise over the factors, update the multiplier, and set `norm` if that is optimal."""
        tol = self.problem.tol
        self.n_iter += 1
        active, finished = self._minimize(max_steps)
        self.n_unfinished += not finished
        cells, excess = self._excess(active)
        self.multiplier.fill(0.0)
        self.multiplier[active] = self.weight * excess.values
        triplets = self.tracker.update(excess, self.factors)

        objective = self.factors.singular.sum()
        dual_value = self.problem.dual_value(cells, self.weight * excess.values)
        norm = self.weight * triplets.norm
        gap = relative_gap(objective, dual_value, norm)
        report("Convex program: step %d, rank %d, gap %.1e", self.n_iter, self.factors.rank, gap)
        if max(self.violation, gap) <= tol and self._certified(excess, dual_value, triplets):
            return
        self.error = min(0.7 * self.error, max(0.3 * self.violation, gap, tol))
        violation_dominates = self.violation > max(tol, abs(norm - 1))
        self._grow(triplets, excess)
        # Raised while L-BFGS is still behind, the penalty stalls the gap.
        if violation_dominates and finished:
            self.weight = min(2.5 * self.weight, _HEAVIEST)

    def _minimize(self, max_steps: int | None) -> tuple[Ints, bool]:
        """Return the active cells at the minimum, and whether L-BFGS reached it."""
        problem, cells = self.problem, self.problem.cells
        enough = self.factors.singular.sum() * (0.06 * self.error) ** 2
        working = np.zeros(cells.values.size, dtype=bool)
        while True:
            working[self._near(self.margin)] = True
            chosen = np.flatnonzero(working)
            part = cells.take_cells(chosen)
            offset = self.multiplier[chosen] / self.weight
            outside = problem.excess(part, self.residual[chosen] + offset) != 0
            slack = Slack.of(part, problem.delta)
            loss = FactoredLoss(part.with_values(part.values + offset), slack, self.weight)
            factors, finished = descend(loss, self.factors, 1.0 * outside, enough, max_steps)
            self.factors = factors.balanced(1e-3 * problem.tol)
            moved = self._renew_residual()
            active = self._near(0.0)
            if working[active].all():
                self.margin = 0.5 * float(np.clip(self.margin, moved, 4 * moved))
                return active, finished
            self.margin = max(2 * self.margin, moved)

    def _certified(self, excess: SparseBlock, dual_value: float, triplets: Triplets) -> bool:
        norm = self.weight * norm_bound(excess, self.factors.rank, self.problem.tol, triplets.norm)
        if relative_gap(self.factors.singular.sum(), dual_value, norm) > self.problem.tol:
            self.tracker.refine()
            return False
        self.norm = norm
        return True

    def _grow(self, triplets: Triplets, excess: SparseBlock) -> None:
        """Add components where ‖Y‖₂ > 1 shows that the rank is too low."""
        level = (1 + 0.1 * self.problem.tol) / self.weight
        new = triplets.above(level, self.max_rank - self.factors.rank, excess)
        if new.rank:
            self.factors = self.factors.joined(new)
            self._renew_residual()

    def _renew_residual(self) -> float:
        cells, slack = self.problem.cells, self.problem.slack
        moved, self.violation = renew_residual(cells, slack, self.factors, self.residual)
        return moved

    def _near(self, margin: float) -> Ints:
        places, low, high = self.problem.slack
        # An infinite margin takes in every cell, also one whose box is open.
        margin = min(margin, np.finfo(np.float64).max)
        shift = self.residual, self.multiplier, 1 / self.weight
        return cells_beyond(places, low + margin, high - margin, *shift)

    def _excess(self, chosen: Ints) -> tuple[SparseBlock, SparseBlock]:
        """Return some cells, and how far beyond the box the penalty sees them."""
        cells = self.problem.cells.take_cells(chosen)
        shifted: Floats = self.residual[chosen] + self.multiplier[chosen] / self.weight
        return cells, cells.with_values(self.problem.excess(cells, shifted))
