"""Choose the number of components and the shrinkage from cross-validated errors."""

from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.fit.score import is_clearly_better

_CLEAR_LEAD = 2.0
_NO_DIFFERENCE = 0.005
_GAP = 5.0


@dataclass(frozen=True, eq=False)
class Chooser:
    """Among many counts, one often wins by chance. So ridge on all components is the default."""

    count: int | None
    """The number of components, if it is given."""
    squares: Floats
    """(m,) the components' sums of squares."""
    rank: int
    n_labels: Floats
    """(t,) the rows that have each target."""

    def alphas(self) -> Floats:
        """Return three values per decade across the eigenvalues, then a few for exact targets."""
        if not self.squares.size:
            return np.zeros(1)
        top = 10 * self.squares[0]
        bottom = max(1e-2 * self.squares[-1], 1e-13 * top)
        across = np.geomspace(top, bottom, int(3 * np.log10(top / bottom)) + 1)
        return np.append(across, bottom * np.array([0.1, 1e-2, 1e-4, 1e-8]))

    def choose(self, paths: Floats) -> tuple[int, list[int]]:
        """From (folds, t, alphas, m) errors, pick one count, and each target's alpha by place."""
        picks = paths.sum(axis=0).argmin(axis=1)
        best = np.take_along_axis(paths, picks[None, :, None, :], axis=2)[:, :, 0]
        # As in a likelihood, a target counts by its rows and by its errors' relative change.
        weights = self.n_labels / (best.sum(axis=0).min(axis=1) + 1e-100)
        by_fold = np.einsum("ftm,t->fm", best, weights)
        k = by_fold.shape[1] if self.count else self._count(by_fold)
        return k, list(picks[:, k - 1])

    def _count(self, by_fold: Floats) -> int:
        curve, rank = by_fold.sum(axis=0), self.rank
        best = int(curve.argmin()) + 1
        k = (
            best
            if is_clearly_better(-by_fold[:, best - 1], -by_fold[:, -1], _CLEAR_LEAD)
            else curve.size
        )
        # Beyond a gap at the completion's rank lies noise, unless it clearly helps.
        ends_at_rank = rank < k and self.squares[rank - 1] > _GAP * self.squares[rank]
        if ends_at_rank and not is_clearly_better(-by_fold[:, k - 1], -by_fold[:, rank - 1]):
            k = rank
        # The last components go, as far as they make no difference.
        differs = np.abs(curve[:k] - curve[k - 1]) > _NO_DIFFERENCE * curve[k - 1]
        return int(np.flatnonzero(differs).max(initial=-1)) + 2
