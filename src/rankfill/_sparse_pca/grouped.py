"""Sparse components whose sizes count groups of columns, such as the contrasts of a category.

`sources`, (d,) and never falling, gives each column's group. A group is in or out as a whole.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.operators import Symmetric
from rankfill._sparse_pca.search import Candidate, best_of, largest, on_support

_PIVOTS = 12
# Each of so many weakest members is tried against each of so many strongest outsiders.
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
            starts = leading, best.vector + 1e-6 * _gradient(cov, best, none)
            best = best_of([_climb(cov, groups, size, start, none, swaps=0) for start in starts])
        yield best


def _squares(vector: Floats, groups: Ints) -> Floats:
    return np.bincount(groups, vector**2).astype(np.float64)


def _strongest(vector: Floats, groups: Ints, size: int) -> Ints:
    return largest(_squares(vector, groups), size)


def _gradient(cov: Symmetric, best: Candidate, normal: Floats) -> Floats:
    gradient = cov.times(best.vector[None])[0]
    inside = normal[:, best.support].T
    gradient -= np.linalg.lstsq(inside, gradient[best.support], rcond=1e-10)[0] @ normal
    scaled: Floats = gradient / (np.abs(gradient).max() or 1.0)
    return scaled


def _climb(
    cov: Symmetric, groups: Ints, size: int, start: Floats, normal: Floats, swaps: int = _SWAPS
) -> Candidate:
    """Go on until neither a power step nor a swap finds better groups."""

    def on(members: Ints) -> Candidate:
        return on_support(cov, np.flatnonzero(np.isin(groups, members)), normal=normal)

    best = on(_strongest(start, groups, size))
    while np.isfinite(best.value) and best.support.size < cov.size:
        members, gradient = np.unique(groups[best.support]), _gradient(cov, best, normal)
        pulls = _squares(gradient, groups)
        order = np.argsort(pulls, kind="stable")
        inside = np.isin(order, members)
        rivals = [largest(pulls, size)] + [
            np.where(members == old, new, members)
            for new in order[~inside][::-1][:swaps]
            for old in order[inside][:swaps]
        ]
        if (
            better := next((trial for trial in map(on, rivals) if trial.beats(best)), None)
        ) is None:
            break
        best = better
    return best
