"""Linear regression with normal errors, as the distribution of a column given the others."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._inference.chained.basis import Scales

# The prior of a standardised slope has the residual's variance over this.
_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Normal:
    """Its parameters are the slopes, and then the residual standard deviation."""

    basis: Scales
    scale: int
    """Which of the basis's features is the response."""

    def fit(self, values: Floats, design: Floats, weights: Floats, start: Floats | None) -> Floats:
        """Return the parameters, for (n,) values and an (n, p) design."""
        response, (n, p) = self.basis(values)[:, self.scale], design.shape
        slopes = ridge(design, response, weights)
        squares = weights @ (response - design @ slopes) ** 2
        return np.append(slopes, np.sqrt(squares / max(n - p, 1)) + 1e-12)

    def draw(self, parameters: Floats, design: Floats, uniform: Floats, ends: Floats) -> Floats:
        """Return the quantiles at (n, m) levels, truncated to (n, 2) ends.

        The parameters are (q,), or (n, q) if each row has its own.
        """
        means, spread = (design * parameters[..., :-1]).sum(axis=1)[:, None], parameters[..., -1:]
        limits = (self.basis(ends)[..., self.scale] - means) / spread
        # Probabilities keep their digits only in the lower tail.
        side = np.where(limits.sum(axis=1, keepdims=True) > 0, -1.0, 1.0)
        first, last = np.hsplit(special.log_ndtr(side * limits), 2)
        levels = np.logaddexp(first + np.log1p(-uniform), last + np.log(uniform))
        drawn = self.basis.back(means + side * spread * special.ndtri_exp(levels), self.scale)
        return np.minimum(np.maximum(drawn, ends[:, :1]), ends[:, 1:])

    def statistics(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the sufficient statistics: those that multiply the design, and the others."""
        response = self.basis(values)[..., self.scale, None]
        return response, response**2


def ridge(design: Floats, response: Floats, weights: Floats, penalty: float = _RIDGE) -> Floats:
    """Return weighted least-squares slopes, with a penalty that only settles collinear columns."""
    weighted = design.T * weights
    gram = weighted @ design
    gram.flat[:: len(gram) + 1] += penalty
    return np.linalg.solve(gram, weighted @ response).astype(np.float64)
