"""What uncertain slopes add to the error of a row that is far from the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._model.filled_rows import FilledRows
from rankfill._types import Floats


@dataclass(frozen=True, eq=False)
class Leverage:
    """A row with the scores z has the leverage h = Σ z²/(s + α), and the variance σ²(1 + h)."""

    axes: Floats
    """(modelled, k)"""
    precisions: Floats
    """(t, k) each 1/(s + α)."""
    usual: Floats
    """(t,) the leverage of a held-out row, which the measured errors already include."""
    variances: Floats
    """(t,) σ², in the squared units of the targets' errors."""

    @classmethod
    def of(
        cls, axes: Floats, squares: Floats, alphas: Floats, counts: Floats, mean_squares: Floats
    ) -> Self:
        """From the scores' (t, k) sums of `squares` over `counts` rows, and the held-out errors."""
        lifted = squares + alphas[:, None]
        precisions = np.divide(1, lifted, out=np.zeros(lifted.shape), where=lifted > 0)
        own = (squares * precisions).sum(axis=1)
        usual = own / np.maximum(counts - own, 1)
        return cls(axes, precisions, usual, mean_squares / (1 + usual))

    def added(self, rows: FilledRows) -> Floats:
        """Return (n, t) the variance beyond a usual row's."""
        leverages = rows.times(self.axes) ** 2 @ self.precisions.T
        return np.maximum(leverages - self.usual, 0) * self.variances
