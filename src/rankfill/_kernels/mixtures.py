"""The holes of rows under many Gaussian components at once, with one in each vector lane.

A row is taken with zeros in its holes, and z is that row less a component's mean. The kernels are
given `gradients`, the products Qz with each component's precision, of shape (n, batches, d, 8).
`precisions` is (batches, d, d, 8) and `means` is (batches, d, 8). The components of one mixture are
adjacent, from one of `starts` to the next, and each has the offset ln(share) + ln det(Q)/2.
"""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels.compiling import kernel
from rankfill._kernels.simd import add, fill8, load8, multiply, store, subtract

# The width of the vectors of `simd`.
LANES = 8
# A row with a smaller responsibility would cost d² operations and hardly move a component's sums.
_NEGLIGIBLE = 3e-3


@kernel
def _sweep(matrix: Floats, m: int, column: Floats, log_dets: Floats) -> None:
    """Sweep the first m of the m + 1 rows of some lower triangles; take ln det/2 off `log_dets`."""
    stride, reciprocals, products = matrix.shape[1] * LANES, column[-1], column[-2]
    products[:] = 1
    for k in range(m):
        for lane in range(LANES):
            reciprocals[lane] = 1 / max(abs(matrix[k, k, lane]), 1e-30)
            products[lane] *= reciprocals[lane]
        if k % 8 == 7 or k == m - 1:
            for lane in range(LANES):
                log_dets[lane] += 0.5 * np.log(products[lane])
                products[lane] = 1
        for i in range(m + 1):
            store(column, i * LANES, load8(matrix, max(i, k) * stride + min(i, k) * LANES))
        reciprocal = load8(column, (len(column) - 1) * LANES)
        for i in range(m + 1):
            factor = multiply(load8(column, i * LANES), reciprocal)
            for j in range(0, (i + 1) * LANES, LANES):
                step = multiply(factor, load8(column, j))
                store(matrix, i * stride + j, subtract(load8(matrix, i * stride + j), step))
        for i in range(m + 1):
            swept = multiply(load8(column, i * LANES), reciprocal)
            store(matrix, max(i, k) * stride + min(i, k) * LANES, swept)
        store(matrix, k * stride + k * LANES, subtract(fill8(0.0), reciprocal))


@kernel
def _condition(
    row: Floats,
    holes: Ints,
    gradients: Floats,
    precisions: Floats,
    means: Floats,
    swept: Floats,
    logs: Floats,
) -> None:
    """Add each component's log likelihood to `logs`, and leave its m holes' moments in `swept`.

    The first m rows then hold minus their covariance, and the next one minus their means.
    """
    d, m, stride = row.size, holes.size, swept.shape[2] * LANES
    column = np.empty((m + 3, LANES))
    for batch in range(len(means)):
        matrix, gradient, precision = swept[batch], gradients[batch], precisions[batch]
        squares = fill8(0.0)
        for j in range(d):
            centred = subtract(fill8(row[j]), load8(means, (batch * d + j) * LANES))
            squares = add(squares, multiply(centred, load8(gradient, j * LANES)))
        store(matrix, m * stride + m * LANES, squares)
        for a in range(m):
            store(matrix, m * stride + a * LANES, load8(gradient, holes[a] * LANES))
            for b in range(a + 1):
                entry = load8(precision, (holes[a] * d + holes[b]) * LANES)
                store(matrix, a * stride + b * LANES, entry)
        _sweep(matrix, m, column, logs[batch * LANES :])
        for lane in range(LANES):
            logs[batch * LANES + lane] -= 0.5 * matrix[m, m, lane]


@kernel
def _to_chances(logs: Floats, starts: Ints, sharpness: float) -> None:
    """Turn log likelihoods into responsibilities, which add up to 1 in each mixture."""
    for mixture in range(starts.size - 1):
        top, total = -np.inf, 0.0
        for c in range(starts[mixture], starts[mixture + 1]):
            top = max(top, logs[c])
        for c in range(starts[mixture], starts[mixture + 1]):
            logs[c] = np.exp(sharpness * (logs[c] - top))
            total += logs[c]
        for c in range(starts[mixture], starts[mixture + 1]):
            logs[c] /= total


@kernel
def hole_moments(
    rows: Floats,
    hole_starts: Ints,
    hole_columns: Ints,
    gradients: Floats,
    precisions: Floats,
    means: Floats,
    starts: Ints,
    sharpness: float,
    swept: Floats,
    chances: Floats,
    moments: Floats,
) -> None:
    """Turn (n, components) offsets into `chances`, and add the holes' two `moments`, (n, 2, d)."""
    for i in range(len(rows)):
        holes = hole_columns[hole_starts[i] : hole_starts[i + 1]]
        _condition(rows[i], holes, gradients[i], precisions, means, swept, chances[i])
        _to_chances(chances[i], starts, sharpness)
        for c in range(starts[-1]):
            batch, lane, chance = c // LANES, c % LANES, chances[i, c] / (starts.size - 1)
            for a in range(holes.size):
                mean = -swept[batch, holes.size, a, lane]
                moments[i, 0, holes[a]] += chance * mean
                moments[i, 1, holes[a]] += chance * (mean * mean - swept[batch, a, a, lane])


@kernel
def add_products(
    rows: Floats,
    hole_starts: Ints,
    hole_columns: Ints,
    gradients: Floats,
    precisions: Floats,
    means: Floats,
    starts: Ints,
    swept: Floats,
    chances: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """Add E[uuᵀ] to the lower triangles of `sums`, times the chances; u is a row and a 1.

    The rows of `sums` are padded to whole vectors, and what lies above the diagonal means nothing.
    """
    d, width = rows.shape[1], sums.shape[2]
    filled = np.ones(width)
    for i in range(len(rows)):
        holes = hole_columns[hole_starts[i] : hole_starts[i + 1]]
        _condition(rows[i], holes, gradients[i], precisions, means, swept, chances[i])
        _to_chances(chances[i], starts, 1.0)
        for j in range(d):
            filled[j] = rows[i, j]
        for c in range(starts[-1]):
            if chances[i, c] < _NEGLIGIBLE:
                continue
            batch, lane, weight = c // LANES, c % LANES, chances[i, c] * weights[i]
            for a in range(holes.size):
                filled[holes[a]] = -swept[batch, holes.size, a, lane]
                for b in range(a + 1):
                    sums[c, holes[a], holes[b]] -= weight * swept[batch, a, b, lane]
            for a in range(d + 1):
                first, weighted = (c * (d + 1) + a) * width, fill8(weight * filled[a])
                for b in range(0, a + 1, LANES):
                    step = multiply(weighted, load8(filled, b))
                    store(sums, first + b, add(load8(sums, first + b), step))
