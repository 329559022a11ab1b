"""Sparse components whose sizes count groups of columns, such as the contrasts of a category.

`sources`, (d,) and never falling, gives each column's group. A group is in or out as a whole.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.operators import Symmetric
from rankfill._sparse_pca.search import (
    Candidate,
    best_of,
    first_gain,
    largest,
    on_support,
    projected_gradient,
    widened,
)

# The rows of the matrix that serve as starts. Each costs a climb.
_PIVOTS = 12
# So many weakest members are tried against so many strongest outsiders, at an eigenproblem each.
_SWAPS = 4


def search_groups(cov: Symmetric, sources: Ints, size: int, normal: Floats) -> Candidate:
    """Find a good unit vector on at most `size` groups, orthogonal to the rows of `normal`."""
    groups = np.unique(sources, return_inverse=True)[1]
    leading = cov.rough().leading(min(3, cov.size), tol=1e-2)[1]
    free = ~np.isin(groups, groups[normal.any(axis=0)])
    pivots = largest(cov.diagonal + (leading**2).sum(axis=0) * cov.diagonal.mean(), _PIVOTS)
    # Groups that no component uses yet are orthogonal for free.
    starts = [*leading, *cov.rows(pivots), *((np.abs(leading) + 1e-9) * free)]
    ends = {_strongest(start, groups, size).tobytes(): start for start in starts}
    return best_of([_climb(cov, groups, size, start, normal) for start in ends.values()])


def group_path(cov: Symmetric, sources: Ints, sizes: Sequence[int]) -> Iterator[Candidate]:
    """Yield a component for each of some rising sizes."""
    groups, none = np.unique(sources, return_inverse=True)[1], np.empty((0, cov.size))
    leading = cov.rough().leading(1, tol=1e-2)[1][0]
    best = None
    for size in sizes:
        if best is None or size in (3, 12):
            best = search_groups(cov, sources, size, none)
        else:
            starts = leading, widened(cov, best)
            best = best_of([_climb(cov, groups, size, start, none, swaps=0) for start in starts])
        yield best


def _squares(vector: Floats, groups: Ints) -> Floats:
    return np.bincount(groups, vector**2).astype(np.float64)


def _strongest(vector: Floats, groups: Ints, size: int) -> Ints:
    return largest(_squares(vector, groups), size)


def _climb(
    cov: Symmetric, groups: Ints, size: int, start: Floats, normal: Floats, swaps: int = _SWAPS
) -> Candidate:
    """Go on until neither a power step nor a swap finds better groups."""

    def columns_of(members: Ints) -> Ints:
        return np.flatnonzero(np.isin(groups, members))

    best = on_support(cov, columns_of(_strongest(start, groups, size)), normal=normal)
    while np.isfinite(best.value) and best.support.size < cov.size:
        members = np.unique(groups[best.support])
        strengths = _squares(projected_gradient(cov, best, normal), groups)
        order = np.argsort(strengths, kind="stable")
        inside = np.isin(order, members)
        rivals = [largest(strengths, size)] + [
            np.where(members == old, new, members)
            for new in order[~inside][::-1][:swaps]
            for old in order[inside][:swaps]
        ]
        if (better := first_gain(cov, map(columns_of, rivals), best, normal)) is None:
            break
        best = better
    return best
