"""Loops over observed cells held as compressed rows: `starts` (n + 1,) and `columns` (cells,)."""

import numpy as np

from rankfill._base.types import Floats, Indices, Ints
from rankfill._kernels.compiling import inlined, kernel
from rankfill._kernels.simd import Vector, add, fill4, fill8, load4, load8, multiply, store, total


@inlined
def _dot_rows(a: Floats, i: int, b: Floats, j: int) -> float:
    width = a.shape[1]
    lanes = fill4(0.0)
    for t in range(0, width - 3, 4):
        lanes = add(lanes, multiply(load4(a, i * width + t), load4(b, j * width + t)))
    result: float = total(lanes)
    for t in range(width - width % 4, width):
        result += a[i, t] * b[j, t]
    return result


@inlined
def _scaled(weight: float, source: Floats, place: int) -> Vector:
    return multiply(fill8(weight), load8(source, place))


@inlined
def _add_row(out: Floats, i: int, weight: float, source: Floats, j: int) -> None:
    width = out.shape[1]
    for t in range(0, width - 7, 8):
        step = _scaled(weight, source, j * width + t)
        store(out, i * width + t, add(load8(out, i * width + t), step))
    if width % 8 >= 4:
        t = width - width % 8
        half = multiply(fill4(weight), load4(source, j * width + t))
        store(out, i * width + t, add(load4(out, i * width + t), half))
    for t in range(width - width % 4, width):
        out[i, t] += weight * source[j, t]


@kernel
def sampled_product(starts: Ints, columns: Indices, left: Floats, right: Floats) -> Floats:
    """Return the entries of `left @ right.T` at the cells."""
    out = np.empty(columns.size)
    for i in range(starts.size - 1):
        for cell in range(starts[i], starts[i + 1]):
            out[cell] = _dot_rows(left, i, right, columns[cell])
    return out


@kernel
def update_residual(
    starts: Ints,
    columns: Indices,
    values: Floats,
    places: Indices,
    low: Floats,
    high: Floats,
    left: Floats,
    right: Floats,
    residual: Floats,
) -> tuple[float, float]:
    """Renew `residual`; return its largest change, and its largest excess over a `Slack`."""
    change = excess = 0.0
    for i in range(starts.size - 1):
        for cell in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, place = np.uint32(columns[cell]), np.uint32(places[cell])
            new = values[cell] - _dot_rows(left, i, right, j)  # type: ignore[arg-type]
            change = max(change, abs(new - residual[cell]))
            excess = max(excess, new - high[place], low[place] - new)
            residual[cell] = new
    return change, excess


@kernel
def cells_beyond(
    places: Indices, low: Floats, high: Floats, residual: Floats, multiplier: Floats, factor: float
) -> Ints:
    """List the cells where residual + factor·multiplier is outside a `Slack`."""
    beyond = np.empty(places.size + 1, np.intp)
    count = 0
    for cell in range(places.size):
        beyond[count], place = cell, np.uint32(places[cell])
        shifted = residual[cell] + factor * multiplier[cell]
        count += (shifted > high[place]) | (shifted < low[place])
    return beyond[:count]


@kernel
def add_times(starts: Ints, columns: Indices, values: Floats, right: Floats, out: Floats) -> None:
    """Add the sparse matrix times `right` (d, m) to `out` (n, m)."""
    width = out.shape[1]
    wide = width - width % 8
    for i in range(starts.size - 1):
        # Four cells at a time overlap their cache misses, and share each store.
        rest = starts[i + 1] - (starts[i + 1] - starts[i]) % 4 if wide else starts[i]
        for cell in range(starts[i], rest, 4):
            a, b, c, d = columns[cell], columns[cell + 1], columns[cell + 2], columns[cell + 3]
            p, q, r, s = values[cell], values[cell + 1], values[cell + 2], values[cell + 3]
            for t in range(0, wide, 8):
                lanes = add(load8(out, i * width + t), _scaled(p, right, a * width + t))
                lanes = add(lanes, _scaled(q, right, b * width + t))
                others = add(_scaled(r, right, c * width + t), _scaled(s, right, d * width + t))
                store(out, i * width + t, add(lanes, others))
            for t in range(wide, width):
                out[i, t] += p * right[a, t] + q * right[b, t] + r * right[c, t] + s * right[d, t]
        for cell in range(rest, starts[i + 1]):
            _add_row(out, i, values[cell], right, columns[cell])


@kernel
def add_transposed_times(
    starts: Ints, columns: Indices, values: Floats, left: Floats, out: Floats
) -> None:
    """Add the transposed sparse matrix times `left` (n, m) to `out` (d, m)."""
    for i in range(starts.size - 1):
        for cell in range(starts[i], starts[i + 1]):
            _add_row(out, columns[cell], values[cell], left, i)


@inlined
def _add_cells(
    row: Floats, weight: float, columns: Indices, values: Floats, start: int, stop: int
) -> None:
    # Unsigned indices spare the check for negative ones.
    for cell in range(np.uint64(start), np.uint64(stop)):
        row[np.uint32(columns[cell])] += weight * values[cell]


@kernel
def gram_rows(starts: Ints, columns: Indices, values: Floats, size: int, wanted: Ints) -> Floats:
    """Return some distinct rows of the Gram matrix of `size` columns."""
    out, places = np.zeros((wanted.size, size)), np.full(size, -1)
    for place in range(wanted.size):
        places[wanted[place]] = place
    for i in range(starts.size - 1):
        for cell in range(starts[i], starts[i + 1]):
            if places[columns[cell]] >= 0:
                row = out[places[columns[cell]]]
                _add_cells(row, values[cell], columns, values, starts[i], starts[i + 1])
    return out


@kernel
def gram(starts: Ints, columns: Indices, values: Floats, size: int) -> Floats:
    """Return the whole Gram matrix of `size` columns."""
    out = np.zeros((size, size))
    reached = starts[:-1].copy()
    # Fill the upper triangle a band at a time, so that the band stays in the cache.
    band = max(2**15 // size, 8 * size * reached.size // (values.size + 1), 1)
    for first in range(0, size, band):
        for i in range(reached.size):
            cell = reached[i]
            while cell < starts[i + 1] and columns[cell] < first + band:
                _add_cells(out[columns[cell]], values[cell], columns, values, cell, starts[i + 1])
                cell += 1
            reached[i] = cell
    for j in range(size):
        for other in range(j):
            out[j, other] = out[other, j]
    return out


@inlined
def _root(parents: Ints, column: int) -> int:
    while parents[column] != column:
        parents[column] = parents[parents[column]]
        column = parents[column]
    return column


@kernel
def link_columns(starts: Ints, columns: Indices, n_columns: int) -> Ints:
    """Label each column with the first of its connected component, by union-find over the rows."""
    parents = np.empty(n_columns, np.intp)
    for j in range(n_columns):
        parents[j] = j
    for i in range(starts.size - 1):
        for cell in range(starts[i] + 1, starts[i + 1]):
            a, b = _root(parents, columns[cell - 1]), _root(parents, columns[cell])
            parents[max(a, b)] = min(a, b)
    for j in range(n_columns):
        parents[j] = _root(parents, j)
    return parents
