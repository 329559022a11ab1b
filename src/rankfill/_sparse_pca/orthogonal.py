"""Several sparse components with orthonormal loadings, held as the rows of a (k, d) array."""

from collections.abc import Sequence

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.operators import (
    SMALL,
    Deflated,
    Symmetric,
    leading_dense,
    project_out,
)
from rankfill._sparse_pca.grouped import search_groups
from rankfill._sparse_pca.joint import joint_candidates
from rankfill._sparse_pca.search import (
    ROUNDING,
    Candidate,
    best_of,
    largest,
    on_support,
    polish,
    search,
)

# The trace is blind to rotations, which mix the components and correlate their scores. So those
# taken in turn give way only to a set that gains this share.
_WORTH_MIXING = 0.01


def components(
    cov: Symmetric, sizes: Sequence[int], objective: str, sources: Ints | None = None
) -> Floats:
    """Find orthonormal rows V with at most `sizes` non-zeros each.

    "trace" maximises tr(V·cov·Vᵀ) over all rows together. "adjusted" takes the rows in turn, each
    with the most variance that the scores of the earlier ones do not explain. With
    `sources`, sizes count groups of columns, and the rows are always taken in turn.
    """
    if sources is not None:
        rows = np.empty((0, cov.size))
        for size in sizes:
            best = search_groups(deflate(cov, rows, objective), sources, size, rows)
            rows = np.vstack([rows, best.vector])
        return rows
    if min(sizes) >= cov.size:
        return cov.leading(len(sizes))[1]
    rows = _in_turn(cov, sizes, objective)
    if len(sizes) == 1 or (objective == "adjusted" and len(rows) == len(sizes)):
        return rows
    if len(rows) < len(sizes):
        # The early rows left no room. Single columns always fit, and can then grow.
        rows = np.zeros((len(sizes), cov.size))
        rows[np.arange(len(sizes)), largest(cov.diagonal, len(sizes))] = 1.0
    rows = _ascend(cov, rows, sizes)
    return _tidy(cov, _rearranged(cov, rows, sizes), sizes)


def deflate(cov: Symmetric, earlier: Floats, objective: str) -> Symmetric:
    """Return the matrix whose variance the next component should maximise."""
    if not len(earlier):
        return cov
    if objective == "adjusted":
        image = cov.times(earlier)
        values, axes = leading_dense(image @ earlier.T, len(earlier))
        keep = values > 1e-12 * abs(values[0])
        explained = (axes[keep] @ image) / np.sqrt(values[keep])[:, None]
        cov = Deflated(cov, explained, explained)
    return project_out(cov, np.linalg.qr(earlier.T)[0].T)


def adjusted_variances(cov: Symmetric, rows: Floats) -> Floats:
    """Return each component's variance beyond that explained by the scores before it."""
    rest = cov.times(rows) @ rows.T
    floor = 1e-14 * np.abs(rest.diagonal()).max()
    variances = np.zeros(len(rows))
    # Cholesky steps that pass over a component with nothing left, or less than nothing.
    for t in range(len(rows)):
        if rest[t, t] > floor:
            variances[t] = rest[t, t]
            rest = rest - np.outer(rest[t], rest[t] / rest[t, t])
    return variances


def _in_turn(cov: Symmetric, sizes: Sequence[int], objective: str) -> Floats:
    """Add components one by one; stop early if the next cannot be made orthogonal."""
    rows = search(cov, sizes[0]).vector[None]
    for size in sizes[1:]:
        best = _next_component(deflate(cov, rows, objective), rows, size)
        if not np.isfinite(best.value):
            break
        rows = np.vstack([rows, best.vector])
    return rows


def _next_component(rest: Symmetric, earlier: Floats, size: int) -> Candidate:
    starts = [search(rest, size).vector]
    unused = np.flatnonzero(~earlier.any(axis=0))
    candidates = []
    if len(unused) and starts[0][earlier.any(axis=0)].any():
        # Columns that no component uses yet are orthogonal for free.
        disjoint = np.zeros(rest.size)
        disjoint[unused] = search(rest.restrict(unused), size).vector
        starts.append(disjoint)
        candidates.append(on_support(rest, np.flatnonzero(disjoint), start=disjoint))
    if rest.size <= SMALL:
        starts.extend(earlier)
    return best_of([polish(rest, start, size, normal=earlier) for start in starts] + candidates)


def _ascend(cov: Symmetric, rows: Floats, sizes: Sequence[int]) -> Floats:
    """Improve each component in turn, keeping it orthogonal to the others."""
    rows = rows.copy()
    values = cov.variances(rows)
    for _ in range(5):
        before = values.sum()
        for t, size in enumerate(sizes):
            others = np.delete(rows, t, axis=0)
            # Where the row has room to grow, fill it with the columns of the largest gradient.
            gradient = np.abs(cov.times(rows[t][None])[0]) * ~others.any(axis=0)
            start = np.where(rows[t] != 0, rows[t], 1e-14 * gradient / (gradient.max() or 1.0))
            trial = polish(cov, start, size, normal=others)
            if trial.value > values[t] + ROUNDING * abs(values[t]):
                rows[t], values[t] = trial.vector, trial.value
        if values.sum() <= before + 1e-6 * abs(before):
            break
    return rows


def _rearranged(cov: Symmetric, rows: Floats, sizes: Sequence[int]) -> Floats:
    """Return the best that moving all components at once finds, if it is clearly better."""
    first = value = cov.variances(rows).sum()
    best = rows
    for rival in joint_candidates(cov, rows, sizes):
        if cov.variances(rival).sum() > value:
            best = _ascend(cov, rival, sizes)
            value = cov.variances(best).sum()
    return best if value > first + _WORTH_MIXING * abs(first) else rows


def _tidy(cov: Symmetric, rows: Floats, sizes: Sequence[int]) -> Floats:
    """Settle what the trace leaves open: rotations on one support, and the order."""
    rows = np.where(np.abs(rows) > 1e-12, rows, 0.0)
    _, group = np.unique(rows != 0, axis=0, return_inverse=True)
    for label in np.flatnonzero(np.bincount(group) > 1):
        same = rows[group == label]
        rows[group == label] = leading_dense(cov.times(same) @ same.T, len(same))[1] @ same
    variances = cov.variances(rows)
    for size in set(sizes):
        places = np.flatnonzero(np.equal(sizes, size))
        rows[places] = rows[places[np.argsort(-variances[places], kind="stable")]]
    return rows
