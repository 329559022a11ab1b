"""Move all components at once, which finds overlapping supports that one at a time cannot.

ADMM keeps an orthonormal copy and a sparse copy of the loadings, and draws them together under
a growing penalty. Newton steps then make the sparse copy exactly orthonormal.
"""

from collections.abc import Sequence

import numpy as np

from rankfill._base.types import Floats
from rankfill._numerics.covariance.operators import SMALL, Symmetric
from rankfill._sparse_pca.search import largest, truncate

# A Newton step has an equation for each pair of components, so it grows too slow beyond this.
_MOST_COMPONENTS = 24
# The multiply-adds of one step over all restarts, so that a small problem gets more of them.
_WORK = 2**18


def joint_candidates(cov: Symmetric, rows: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Return other sets of orthonormal sparse rows, (k, d) each, the most promising first."""
    count, used = len(rows), rows.any(axis=0)
    if count > _MOST_COMPONENTS or used.sum() > SMALL:
        return []
    gradients = np.square(cov.times(rows)).sum(axis=0)
    columns = largest(np.where(used, np.inf, gradients), min(SMALL, 2 * int(used.sum()) + 16))
    block = cov.block(columns)
    values, axes = np.linalg.eigh(block)
    if values[-1] - values[0] <= 1e-12 * np.abs(values).max():
        return []
    # Shifting and scaling change no optimum, and give the penalty a fixed meaning.
    block = (block - values[0] * np.eye(len(block))) / (values[-1] - values[0])

    restarts = int(np.clip(_WORK // (count * len(block) * (len(block) + 8 * count)), 2, 8 * count))
    turns = np.random.default_rng(0).standard_normal((restarts, count, count))
    starts = _polar(turns) @ axes[:, -count:].T
    starts[0] = rows[:, columns]
    ends = _admm(block, starts, sizes, steps=min(300, 50 * count))
    order = np.argsort(-np.einsum("rkw,rkw->r", ends @ block, ends), kind="stable")
    candidates = []
    for end in ends[order[:12]]:
        if (exact := _orthonormalised(end)) is not None:
            candidates.append(np.zeros(rows.shape))
            candidates[-1][:, columns] = exact
    return candidates


def _admm(block: Floats, starts: Floats, sizes: Sequence[int], steps: int) -> Floats:
    """Run from a stack of starts, (r, k, w), and return the sparse copies."""
    groups = [(size, np.flatnonzero(np.equal(sizes, size))) for size in set(sizes)]
    orthonormal, multiplier = starts, np.zeros(starts.shape)
    cut = np.empty(starts.shape)
    for penalty in np.geomspace(0.2, 30, steps):
        target = orthonormal + multiplier / penalty
        for size, places in groups:
            cut[:, places] = truncate(target[:, places], size)
        multiplier += penalty * (orthonormal - cut)
        orthonormal = _polar(orthonormal @ block + penalty * cut - multiplier)
    return cut


def _polar(stack: Floats) -> Floats:
    """Return the nearest matrices with orthonormal rows."""
    left, _, right = np.linalg.svd(stack, full_matrices=False)
    nearest: Floats = left @ right
    return nearest


def _orthonormalised(rows: Floats) -> Floats | None:
    """Return nearby orthonormal rows with the same zeros, or None if Newton's method fails."""
    first, second = np.triu_indices(len(rows))
    owner, column = np.nonzero(rows)
    rows = rows.copy()
    for _ in range(30):
        error = (rows @ rows.T - np.eye(len(rows)))[first, second]
        if np.abs(error).max() < 1e-14:
            return rows
        if np.abs(error).max() > 2:
            break
        jacobian = (first[:, None] == owner) * rows[second][:, column]
        jacobian += (second[:, None] == owner) * rows[first][:, column]
        rows[owner, column] -= np.linalg.lstsq(jacobian, error, rcond=1e-12)[0]
    return None
