"""Batches of small symmetric matrices, each packed as its lower triangle, row by row.

A matrix's leading block is then a prefix of its packed form.
"""

from functools import lru_cache
from math import isqrt

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels.compiling import inlined, kernel
from rankfill._kernels.pool import in_parts
from rankfill._kernels.simd import Vector, add, fill8, load8, multiply, store, subtract

# One matrix in each lane of the vectors of `simd`.
_BATCH = 8


@lru_cache(64)
def triangle(size: int) -> tuple[Ints, Ints]:
    """Return the row and the column of each packed entry."""
    return np.tril_indices(size)


def pack(matrices: Floats) -> Floats:
    """Turn (..., k, k) into (..., k(k + 1)/2)."""
    size = matrices.shape[-1]
    rows, columns = triangle(size)
    flat: Floats = matrices.reshape(*matrices.shape[:-2], size * size)
    lower: Floats = flat.take(rows * size + columns, axis=-1)
    return lower


@lru_cache(64)
def _places(size: int) -> Ints:
    rows, columns = triangle(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(rows.size)
    return places


def unpack(packed: Floats, size: int) -> Floats:
    """Return the leading (..., size, size) blocks."""
    return packed.take(_places(size), axis=-1)


def side(packed: Floats) -> int:
    """Return the number of rows of the whole matrices."""
    return isqrt(2 * packed.shape[-1])


def outer_products(vectors: Floats) -> Floats:
    """Return the outer product of each row with itself."""
    n, size = vectors.shape
    products = np.zeros((n, size * (size + 1) // 2))
    add_outer(products, np.arange(n), np.array(vectors, order="C"))
    return products


def square_roots(packed: Floats, size: int) -> Floats:
    """Return symmetric roots of the leading blocks. They are unique, even for singular ones."""
    variances, axes = np.linalg.eigh(unpack(packed, size))
    roots: Floats = (axes * np.sqrt(np.maximum(variances, 0))[:, None, :]) @ axes.mT
    return roots


@lru_cache(64)
def repeats(size: int) -> Floats:
    """Return how often each packed entry occurs, so that tr(AB) = Σ repeats·a·b."""
    rows, columns = triangle(size)
    return np.where(rows == columns, 1.0, 2.0)


@inlined
def _four_dots(
    matrix: Floats, first: int, other: Floats, row: int, start: int, stop: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Multiply four rows of `matrix` by one of `other`; four sums at once hide the latency."""
    stride = matrix.shape[1] * _BATCH
    a = b = c = d = fill8(0.0)
    for m in range(start * _BATCH, stop * _BATCH, _BATCH):
        shared, place = load8(other, row * stride + m), first * stride + m
        a = add(a, multiply(shared, load8(matrix, place)))
        b = add(b, multiply(shared, load8(matrix, place + stride)))
        c = add(c, multiply(shared, load8(matrix, place + 2 * stride)))
        d = add(d, multiply(shared, load8(matrix, place + 3 * stride)))
    return a, b, c, d


def invert_in_place(packed: Floats, size: int, base: Floats, weights: Floats) -> Floats:
    """Replace each leading block A by (a·A + b·`base`)⁻¹; return ln det of what was inverted.

    `weights` holds a row (a, b) for each matrix.
    """
    log_dets = np.empty(len(packed))

    def invert(span: slice) -> None:
        log_dets[span] = invert_batches(packed[span], size, base, weights[span])

    in_parts(invert, len(packed), 2.0 * len(packed) * size**3)
    return log_dets


@kernel
def invert_batches(packed: Floats, size: int, base: Floats, weights: Floats) -> Floats:
    """Invert eight matrices at once, one per vector lane: several times faster than LAPACK."""
    count = packed.shape[0]
    log_dets = np.zeros(count)
    # An odd row length keeps the rows from sharing cache sets.
    lower = np.zeros((size + 3, (size + 3) | 1, _BATCH))
    inverse = np.zeros((size + 3, (size + 3) | 1, _BATCH))
    stride = lower.shape[1] * _BATCH
    for first in range(0, count, _BATCH):
        used = min(_BATCH, count - first)
        for i in range(size):
            offset = i * (i + 1) // 2
            for lane in range(_BATCH):
                source = first + min(lane, used - 1)
                a, b = weights[source, 0], weights[source, 1]
                entries, constant = packed[source, offset:], base[offset:]
                for j in range(i + 1):
                    lower[i, j, lane] = a * entries[j] + b * constant[j]

        # Cholesky factor L. The diagonal of `inverse`, which will hold L⁻ᵀ, comes with it.
        for j in range(size):
            for i in range(j, size, 4):
                place = i * stride + j * _BATCH
                for dot in _four_dots(lower, i, lower, j, 0, j):
                    store(lower, place, subtract(load8(lower, place), dot))
                    place += stride
            for lane in range(_BATCH):
                # Rounding can take a pivot below zero where the matrix is all but singular.
                pivot = max(abs(lower[j, j, lane]), 1e-300)
                inverse[j, j, lane] = 1 / np.sqrt(pivot)
            reciprocal = load8(inverse, j * stride + j * _BATCH)
            for place in range(j * stride + j * _BATCH, size * stride, stride):
                store(lower, place, multiply(load8(lower, place), reciprocal))
        for lane in range(used):
            for j in range(0, size, 4):
                product = 1.0
                for m in range(j, min(j + 4, size)):
                    product *= inverse[m, m, lane]
                log_dets[first + lane] -= 2 * np.log(product)

        for i in range(1, size):
            negated = subtract(fill8(0.0), load8(inverse, i * stride + i * _BATCH))
            for j in range(0, i, 4):
                row = j
                for dot in _four_dots(inverse, j, lower, i, j, i):
                    if row < i:
                        store(inverse, row * stride + i * _BATCH, multiply(dot, negated))
                    row += 1

        for i in range(size):
            for j in range(0, i + 1, 4):
                place = i * stride + j * _BATCH
                for dot in _four_dots(inverse, j, inverse, i, i, size):
                    store(lower, place, dot)
                    place += _BATCH
            for lane in range(used):
                entries = packed[first + lane, i * (i + 1) // 2 :]
                for j in range(i + 1):
                    entries[j] = lower[i, j, lane]
    return log_dets


@kernel
def packed_times(packed: Floats, places: Ints, vectors: Floats) -> Floats:
    """Multiply each row of `vectors` by the leading block of the matrix at its place."""
    out = np.zeros(vectors.shape)
    for r in range(vectors.shape[0]):
        vector, result = vectors[r], out[r]
        for i in range(vector.size):
            entries, value = packed[places[r], i * (i + 1) // 2 :], vector[i]
            dot = entries[i] * value
            for j in range(i):
                dot += entries[j] * vector[j]
                result[j] += entries[j] * value
            result[i] = dot
    return out


@kernel
def invert_submatrices(matrix: Floats, indices: Ints) -> tuple[Floats, Floats]:
    """Invert the principal submatrix on each row of `indices`; also return their ln det."""
    count, size = indices.shape
    lower = np.empty((count, size * (size + 1) // 2))
    for r in range(count):
        for i in range(size):
            for j in range(i + 1):
                lower[r, i * (i + 1) // 2 + j] = matrix[indices[r, i], indices[r, j]]
    log_dets = invert_batches(lower, size, np.zeros(lower.shape[1]), np.ones((count, 2)))
    return lower, log_dets


@kernel
def add_submatrices(packed: Floats, indices: Ints, factors: Floats, matrix: Floats) -> None:
    """Add each matrix, times its factor, to the lower triangle on its rising row of `indices`."""
    for r in range(len(packed)):
        for i in range(indices.shape[1] * (factors[r] != 0)):
            for j in range(i + 1):
                matrix[indices[r, i], indices[r, j]] += factors[r] * packed[r, i * (i + 1) // 2 + j]


@kernel
def paired_traces(first: Floats, second: Floats, repeats: Floats) -> Floats:
    """Return tr(AB) for each pair of matrices."""
    traces = np.empty(len(first))
    for r in range(len(first)):
        trace = 0.0
        for entry in range(repeats.size):
            trace += first[r, entry] * second[r, entry] * repeats[entry]
        traces[r] = trace
    return traces


@kernel
def add_outer(packed: Floats, places: Ints, vectors: Floats) -> None:
    """Add the outer product of each row of `vectors` to the matrix at its place."""
    for r in range(vectors.shape[0]):
        vector = vectors[r]
        for i in range(vector.size):
            entries, value = packed[places[r], i * (i + 1) // 2 :], vector[i]
            for j in range(i + 1):
                entries[j] += value * vector[j]


@kernel
def second_moments(covariances: Floats, means: Floats, out: Floats) -> None:
    """Set each row of `out` to covariance + mean·meanᵀ."""
    for r in range(means.shape[0]):
        mean = means[r]
        for i in range(mean.size):
            offset, value = i * (i + 1) // 2, mean[i]
            entries, result = covariances[r, offset:], out[r, offset:]
            for j in range(i + 1):
                result[j] = entries[j] + value * mean[j]
