"""Choose the number of components and the shrinkage from cross-validated errors."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._validation.comparison import LEAST_GAIN, is_accepted

# A fall of the eigenvalues by this factor, at the completion's rank, marks where noise begins.
_GAP = 5.0
# Beyond so many rows in a fold, the acceptance rule hardly depends on their number.
_MOST_ROWS = 100


def alpha_grid(squares: Floats) -> Floats:
    """Return three values per decade across the eigenvalues, then a few for exact targets."""
    if not squares.size:
        return np.zeros(1)
    top = 10 * squares[0]
    bottom = max(1e-2 * squares[-1], 1e-13 * top)
    across = np.geomspace(top, bottom, int(3 * np.log10(top / bottom)) + 1)
    return np.append(across, bottom * np.array([0.1, 1e-2, 1e-4, 1e-8]))


def chosen_size(
    errors: Floats, n_labels: Floats, squares: Floats | None, rank: int
) -> tuple[int, Ints]:
    """From (folds, t, alphas, m) errors, pick one count, and each target's alpha by place.

    The targets are known in (t,) `n_labels` rows. Without the components' `squares`, all are kept.
    """
    picks = errors.sum(axis=0).argmin(axis=1)
    best = np.take_along_axis(errors, picks[None, :, None, :], axis=2)[:, :, 0]
    # As in a likelihood, a target counts by its rows and by its errors' relative change.
    by_fold = np.einsum("ftm,t->fm", best, n_labels / (best.sum(axis=0).min(axis=1) + 1e-100))
    k = by_fold.shape[1] if squares is None else _count(by_fold, n_labels.max(), squares, rank)
    return k, picks[:, k - 1]


def _count(by_fold: Floats, n_rows: float, squares: Floats, rank: int) -> int:
    """Among many counts, one often wins by chance. So ridge on all components is the default."""
    # Only the folds' sums are known, so each fold is a group of rows with equal losses.
    folds = np.arange(len(by_fold)).repeat(min(int(n_rows) // (len(by_fold) + 1) + 1, _MOST_ROWS))

    def is_better(count: int, default: int) -> bool:
        return is_accepted(by_fold[folds, default - 1], by_fold[folds, count - 1], folds)

    curve = by_fold.sum(axis=0)
    k = best if is_better(best := int(curve.argmin()) + 1, curve.size) else curve.size
    if rank < k and squares[rank - 1] > _GAP * squares[rank] and not is_better(k, rank):
        k = rank
    # The last components go, as far as they make no difference.
    differs = np.abs(curve[:k] - curve[k - 1]) > LEAST_GAIN / 2 * curve[k - 1]
    return int(np.flatnonzero(differs).max(initial=-1)) + 2
