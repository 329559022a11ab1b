"""The smooth problem inside every factored solver, and L-BFGS for it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import daxpy

from rankfill._base.types import Floats
from rankfill._kernels import descent as loops
from rankfill._kernels import run_in_order
from rankfill._kernels.cells import update_residual
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.slack import Slack
from rankfill._table import SparseBlock

# The steps that L-BFGS keeps. Each costs two more passes over the factors in every step.
_MEMORY = 5
# After so many steps the caller looks again at the rank and the multipliers.
_MAX_STEPS = 200
# Handing a span of rows to a thread costs about as much as 10,000 cells do.
_SPAN_CELLS = 2**15
# Each span needs a gradient of R of its own.
_MOST_SPANS = 8


def _row_spans(cells: SparseBlock) -> list[slice]:
    """Cut the rows into runs with about equally many cells, one task each."""
    size = cells.values.size
    count = min(size // max(_SPAN_CELLS, 16 * cells.n_columns), _MOST_SPANS)
    count = max(1, count - count % 2)
    cuts = np.searchsorted(cells.starts, np.arange(count) * (size / count))
    return [slice(a, b) for a, b in pairwise([*cuts, cells.n_rows])]


def renew_residual(
    cells: SparseBlock, slack: Slack, factors: Factors, residual: Floats
) -> tuple[float, float]:
    """Set `residual` to X − Z; return its largest change and its largest excess over `slack`."""
    point = _stacked(factors)
    right = point[cells.n_rows :]

    def renew(span: slice) -> tuple[float, float]:
        starts = cells.starts[span.start : span.stop + 1]
        return update_residual(
            starts, cells.columns, cells.values, *slack, point[span], right, residual
        )

    changes, excesses = zip(*run_in_order(renew, _row_spans(cells)), strict=True)
    return max(changes), max(excesses)


@dataclass(frozen=True, eq=False)
class FactoredLoss:
    """½·ridge·(‖L‖² + ‖R‖²) + ½·weight·Σ excess².

    A cell's excess is how far its value less LRᵀ is outside its `slack`.
    """

    cells: SparseBlock
    slack: Slack
    weight: float
    ridge: float = 1.0

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each task."""
        return _row_spans(self.cells)

    def evaluate(self, point: Floats, gradient: Floats) -> float:
        """Return the loss at `point`, which is L stacked on R, and set `gradient`."""
        cells, n = self.cells, self.cells.n_rows
        loss = 0.5 * float(np.vdot(point, np.multiply(point, self.ridge, out=gradient)))

        def of_span(span: slice) -> tuple[float, Floats]:
            # The spans share every column, so all but the first need their own sum for R.
            sums = gradient[n:] if span is self.spans[0] else np.zeros_like(gradient[n:])
            starts = cells.starts[span.start : span.stop + 1]
            problem = (starts, cells.columns, cells.values, *self.slack, self.weight)
            return loops.pull_cells(*problem, point[span], point[n:], gradient[span], sums), sums

        for index, (part, sums) in enumerate(run_in_order(of_span, self.spans)):
            loss += part
            if index:
                gradient[n:] += sums
        return loss

    def curvature(self, factors: Factors, active: Floats) -> Floats:
        """Return the Hessian's diagonal (n + d, k); the cell array `active` marks the excess."""
        by_row = self.cells.times(active, factors.right**2)
        by_column = self.cells.transposed_times(active, factors.left**2)
        diagonal: Floats = self.ridge + self.weight * np.vstack([by_row, by_column])
        return diagonal.clip(min=1e-12 * diagonal.max(initial=1e-200))


def descend(
    loss: FactoredLoss, start: Factors, active: Floats, enough: float, max_steps: int | None = None
) -> tuple[Factors, bool]:
    """Run L-BFGS; tell whether g·Dg ≤ `enough`, with D the inverse of the Hessian's diagonal."""
    n, rank = start.left.shape
    point = _stacked(start)
    scaling = np.zeros_like(point)
    scaling[:, :rank] = 1 / loss.curvature(start, active)
    finished = _lbfgs(loss, point, scaling.ravel(), enough, max_steps or _MAX_STEPS)
    return Factors(point[:n, :rank], point[n:, :rank]), finished


def _stacked(factors: Factors) -> Floats:
    """Return L on top of R, padded with zero columns to whole vectors."""
    n, rank = factors.left.shape
    point = np.zeros((n + factors.right.shape[0], -(-rank // 4) * 4))
    point[:n, :rank], point[n:, :rank] = factors.left, factors.right
    return point


def _lbfgs(
    loss: FactoredLoss, point: Floats, scaling: Floats, enough: float, max_steps: int
) -> bool:
    flat = point.ravel()
    gradient, trial, direction = (np.empty_like(flat) for _ in range(3))
    steps, changes = np.empty((2, _MEMORY, flat.size))
    curvatures = np.empty(_MEMORY)
    value = loss.evaluate(point, gradient.reshape(point.shape))
    n_stored, gain = 0, 0.5
    for _ in range(max_steps):
        slope = loops.quasi_newton_direction(
            gradient, scaling, gain, steps, changes, curvatures, n_stored, direction
        )
        if not slope < 0:
            return True
        length, moved = 1.0, 0.0
        while True:
            daxpy(direction, flat, a=length - moved)
            new_value = loss.evaluate(point, trial.reshape(point.shape))
            rise = new_value - value
            # The last term lets tight tolerances go on where rounding hides the decrease.
            if rise <= 1e-4 * length * slope + 1e-14 * value:
                break
            if length < 1e-12:
                return True
            parabola = -0.5 * slope * length / (rise - length * slope)
            moved, length = length, length * (min(0.5, parabola) if parabola > 0.1 else 0.1)
        slot = n_stored % _MEMORY
        curvatures[slot], change_size, gradient_size = loops.remember_step(
            direction, length, gradient, trial, scaling, steps[slot], changes[slot]
        )
        if curvatures[slot] > 0:
            n_stored, gain = n_stored + 1, curvatures[slot] / change_size
        else:
            n_stored, gain = 0, 2 * gain
        value, gradient, trial = new_value, trial, gradient
        if gradient_size <= enough:
            return True
    return False
