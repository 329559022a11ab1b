"""The dense route to program (5): Douglas–Rachford between the box and singular-value shrinkage.

It holds n×d arrays, and its cost depends little on the rank, so it serves where the solution is
of high rank and the factored route would crawl.
"""

import numpy as np
from scipy import linalg

from rankfill._base.progress import report
from rankfill._base.types import Floats
from rankfill._numerics.eigen import orthonormal
from rankfill._numerics.solvers.box import BoxProblem, BoxState, relative_gap
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.slack import excess_over
from rankfill._numerics.solvers.spectrum import norm_bound

# In steps. A check of the certificate costs about as much as a step. Changes of the penalty must
# stop some time, or the iteration need not converge.
_CHECK_EVERY, _ADAPT_EVERY, _LAST_ADAPTED = 5, 10, 500
# The axes followed beyond the rank, and the share of all axes above which that saves nothing.
_SPARE_AXES, _MOST_AXES = 48, 0.6


def solve_dense(problem: BoxProblem, start: BoxState, max_iter: int) -> BoxState:
    """Go on from `start` until the certificate holds or `max_iter` steps are made in all."""
    cells, tol = problem.cells, problem.tol
    places = cells.by_row(np.arange(cells.n_rows)) * cells.n_columns + cells.columns
    low, high = problem.slack.ends()
    factors, multiplier, weight = start.factors, start.multiplier, start.weight
    point = factors.left @ factors.right.T
    point.ravel()[places] += multiplier / weight
    mixer = _Anderson(point.size)
    n_iter, axes = start.n_iter, None
    for n_iter in range(start.n_iter + 1, max_iter + 1):
        # Single precision halves the time, and serves while its rounding is lost in the tolerance.
        rounding = np.finfo(np.float32).eps * (factors.singular.max(initial=0) * weight + 1) ** 2
        factors, axes = _shrink_singular_values(point, 1 / weight, axes, rounding < tol / 2)
        image = factors.left @ factors.right.T
        fitted = image.ravel()[places]
        excess = excess_over(cells.values - 2 * fitted + point.ravel()[places], low, high)
        multiplier = weight * excess
        image.ravel()[places] += excess
        violation = np.abs(excess_over(cells.values - fitted, low, high)).max()
        if n_iter % (_CHECK_EVERY if violation <= tol else _ADAPT_EVERY) == 0:
            norm = norm_bound(cells.with_values(multiplier), factors.rank, tol)
            gap = relative_gap(factors.singular.sum(), problem.dual_value(cells, multiplier), norm)
            report("Convex program: step %d, rank %d, gap %.1e", n_iter, factors.rank, gap)
            # The margin is for what balancing the factors changes.
            if max(violation, gap) <= 0.98 * tol:
                return BoxState(factors.balanced(), multiplier, weight, n_iter, norm)
            imbalance = max(violation, 0.3 * tol) / max(gap, abs(norm - 1), 0.3 * tol)
            if n_iter <= _LAST_ADAPTED and n_iter % _ADAPT_EVERY == 0 and not 1 / 4 < imbalance < 4:
                weight *= float(np.clip(np.sqrt(imbalance), 1 / 3, 3))
                point = factors.left @ factors.right.T
                point.ravel()[places] += multiplier / weight
                mixer.forget()
                continue
        point = mixer.next_point(point, image)
    return BoxState(factors.balanced(), multiplier, weight, n_iter)


def _shrink_singular_values(
    matrix: Floats, by: float, axes: Floats | None, single: bool
) -> tuple[Factors, Floats | None]:
    """Lower every singular value, through the Gram matrix of the short side.

    The matrix changes little from step to step. So where it saves time, the leading `axes` of the
    last step are improved and returned for the next. The certificate does not rest on them.
    """
    if matrix.shape[0] < matrix.shape[1]:
        flipped, axes = _shrink_singular_values(matrix.T, by, axes, single)
        return Factors(flipped.right, flipped.left), axes
    matrix = matrix.astype(np.float32) if single else matrix
    gram = matrix.T @ matrix
    if axes is None:
        squares, v = linalg.eigh(gram, driver="evd", check_finite=False)
    else:
        basis = orthonormal(gram @ axes.astype(gram.dtype))
        squares, v = linalg.eigh(basis.T @ gram @ basis, driver="evd", check_finite=False)
        v = basis @ v
    kept = np.flatnonzero(squares > by**2)[::-1]
    width = kept.size + _SPARE_AXES
    has_room = kept.size + _SPARE_AXES // 2 < len(squares) and width < _MOST_AXES * len(gram)
    axes = v[:, -width:] if has_room else None
    singular, v = np.sqrt(squares[kept]), v[:, kept]
    root = np.sqrt(singular - by)
    return Factors((matrix @ (v * (root / singular))).astype(float), (v * root).astype(float)), axes


class _Anderson:
    """Speeds up a fixed-point iteration by mixing its last few images."""

    def __init__(self, size: int, memory: int = 6) -> None:
        self.image_changes, self.step_changes = np.empty((2, memory, size))
        self.gram = np.empty((memory, memory))
        self.forget()

    def forget(self) -> None:
        self.n_stored = 0
        self.last: tuple[Floats, Floats, float] | None = None

    def next_point(self, point: Floats, image: Floats) -> Floats:
        step = (image - point).ravel()
        size = float(step @ step)
        if self.last is None:
            self.last = (image, step, size)
            return image
        last_image, last_step, last_size = self.last
        if self.n_stored and size > 2 * last_size:
            # The mixed point was worse, and the plain image never is.
            self.forget()
            return last_image
        self.last = (image, step, size)
        slot = self.n_stored % len(self.gram)
        self.n_stored += 1
        used = min(self.n_stored, len(self.gram))
        np.subtract(image.ravel(), last_image.ravel(), out=self.image_changes[slot])
        np.subtract(step, last_step, out=self.step_changes[slot])
        changes = self.step_changes[:used]
        self.gram[slot, :used] = self.gram[:used, slot] = changes @ changes[slot]
        damped = self.gram[:used, :used] + (1e-6 * size + 1e-300) * np.eye(used)
        mix = np.linalg.lstsq(damped, changes @ step)[0]
        return image - (mix @ self.image_changes[:used]).reshape(image.shape)
