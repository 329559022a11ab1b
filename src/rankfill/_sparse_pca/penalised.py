"""The ℓ0-penalised form: the quick search, and the data-driven penalty."""

import numpy as np

from rankfill._numerics.covariance.operators import Symmetric
from rankfill._sparse_pca.search import Candidate, StartScan, polish, search

# The theory leaves this constant open; `benchmarks/sparse_pca_penalty.py` shows its calibration.
LOUNICI_CONSTANT = 0.2
# However few rows there are, the top two eigenvalues are taken on at least so many columns.
_FEWEST_TRUSTED = 10


def objective(candidate: Candidate, penalty: float) -> float:
    """Return the variance less the penalty for each non-zero."""
    return candidate.value - penalty * int(np.count_nonzero(candidate.vector))


def search_penalised(cov: Symmetric, penalty: float) -> Candidate:
    """Find a unit vector with a large variance − penalty × non-zeros."""
    if penalty == 0:
        return search(cov, cov.size)
    by_size = {1: search(cov, 1)}

    def best() -> int:
        return max(sorted(by_size), key=lambda size: objective(by_size[size], penalty))

    # No size can pay for itself beyond the top eigenvalue.
    ceiling = cov.leading(tol=1e-3)[0][0]
    size, scan = 1, StartScan(cov, 2, cov.size)
    while size < cov.size and ceiling - penalty * (size + 1) > objective(by_size[best()], penalty):
        starts = cov.times(by_size[size].vector[None])
        size = min(cov.size, size + 1 if size < 12 else round(1.4 * size))
        by_size[size] = search(cov, size, scan=scan, starts=starts)

    # Bisect the sizes that the growing steps passed over, on either side of the best.
    while True:
        centre = best()
        below = max((size for size in by_size if size < centre), default=centre)
        above = min((size for size in by_size if size > centre), default=centre)
        sizes = {(below + centre + 1) // 2, (above + centre) // 2} - set(by_size)
        if not sizes:
            return by_size[centre]
        start = cov.times(by_size[centre].vector[None])[0]
        by_size.update({size: polish(cov, start, size) for size in sizes})


def lounici_penalty(
    cov: Symmetric, n_rows: float, rate: float, constant: float = LOUNICI_CONSTANT
) -> float:
    """Return c·σ₁²/(σ₁−σ₂)·ln(e·d)/(p²n), from the top two eigenvalues of `cov`.

    Two columns share about p²n rows. With more columns than half that, the eigenvalues of the noise
    close the gap and the penalty explodes. So only that many are used: those of the best component.
    """
    if cov.size == 1:
        return 0.0
    shared = rate**2 * n_rows
    trusted = max(_FEWEST_TRUSTED, int(shared / 2))
    part = cov if cov.size <= trusted else cov.restrict(search(cov, trusted).support)
    first, second = part.leading(2, tol=1e-6)[0]
    if first <= 0:
        return 0.0
    gap = max(first - second, 1e-12 * first)
    return float(constant * first * (first / gap) * (1 + np.log(cov.size)) / shared)
