"""What uncertain slopes add to the error of a row that is far from the training rows."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.filled_rows import FilledRows


@dataclass(frozen=True, eq=False)
class Leverage:
    """A row with the scores z has the leverage h = Σ z²/(s + α), and the variance σ²(1 + h)."""

    axes: Annotated[Floats, "modelled regressors"]
    precisions: Annotated[Floats, "targets regressors"]
    """Each 1/(s + α)."""
    usual: Annotated[Floats, "targets"]
    """The leverage of a held-out row, which the measured errors already include."""
    variances: Annotated[Floats, "targets"]
    """Σ², in the squared units of the targets' errors."""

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
