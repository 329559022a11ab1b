"""Linear regression with normal errors, as the distribution of a column given the others."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._inference.chained.basis import Scales
from rankfill._kernels.chained import least_squares

# This only settles collinear predictors.
_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Normal:
    """Its parameters are the slopes, and then the residual standard deviation."""

    basis: Scales
    scale: int
    """Which of the basis's features is the response."""

    def fit(self, values: Floats, design: Floats, weights: Floats, *_: object) -> Floats:
        """Return the parameters, for (n,) values and an (n, p) design."""
        response, (n, p) = self.basis(values)[:, self.scale].copy(), design.shape
        parameters = least_squares(design, response, weights, _RIDGE)
        parameters[p] = (parameters[p] / max(n - p, 1)) ** 0.5 + 1e-12
        return parameters

    def draw(self, parameters: Floats, design: Floats, uniform: Floats, ends: Floats) -> Floats:
        """Draw by (n, m) uniform numbers, truncated to (n, 2) ends.

        The parameters are (q,), or (n, q) if each row has its own.
        """
        means, spreads = np.vecdot(design, parameters[..., :-1])[:, None], parameters[..., -1:]
        drawn = self.basis.back(means + spreads * special.ndtri(uniform), self.scale)
        i, j = np.nonzero((drawn < ends[:, :1]) | (drawn > ends[:, 1:]))
        if i.size:
            means, spreads = means[i], np.broadcast_to(spreads, means.shape)[i]
            limits = (self.basis(ends[i])[..., self.scale] - means) / spreads
            # A number's later digits are independent of its having been rejected.
            normal = _truncated(limits, np.clip(uniform[i, j] * 2**24 % 1, 1e-9, 1 - 1e-9))
            drawn[i, j] = self.basis.back(means[:, 0] + spreads[:, 0] * normal, self.scale)
        return drawn

    def natural(self, parameters: Floats, design: Floats) -> Floats:
        """Return (n, 1) the natural parameter, which multiplies the response in the log density."""
        return np.asarray(design @ parameters[:-1, None] / parameters[-1] ** 2)

    def statistics(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the sufficient statistics: those that multiply the design, and the others."""
        response = self.basis(values)[..., self.scale, None]
        return response, response**2


def _truncated(limits: Floats, levels: Floats) -> Floats:
    """Return quantiles of a standard normal between (n, 2) limits."""
    # Probabilities keep their digits only in the lower tail.
    side = np.where(limits.sum(axis=1) > 0, -1.0, 1.0)
    first, last = special.log_ndtr(side * limits.T)
    logs = np.logaddexp(first + np.log1p(-levels), last + np.log(levels))
    return np.asarray(side * special.ndtri_exp(logs))


def ridge(design: Floats, responses: Floats, weights: Floats, penalty: float = _RIDGE) -> Floats:
    """Return (p, m) weighted ridge slopes."""
    design, columns = np.ascontiguousarray(design), np.ascontiguousarray(responses.T)
    return np.array([least_squares(design, y, weights, float(penalty))[:-1] for y in columns]).T
