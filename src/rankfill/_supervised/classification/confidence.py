"""From a filled row's logits to probabilities that hold on new rows."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Floats, Ints
from rankfill._factor.posterior import Posterior
from rankfill._supervised.classification.logistic import log_losses

# MacKay's approximation of a logistic function's mean under a normal law.
_PROBIT = np.pi / 8
# The prior's standard deviations of the two logarithms.
_LEEWAY = np.array([0.3, 0.5])


@dataclass(frozen=True, eq=False)
class Confidence:
    """What a row's logits add to the classes' shares counts sharpness/√(1 + thinness·v) times.

    Here v is the variance that the row's holes give to the difference of two logits. A part
    `reserve` of the probability follows the shares, since n rows cannot show a risk far below 1/n.
    """

    shares: Annotated[Floats, "classes"]
    reserve: float
    sharpness: float = 1.0
    thinness: float = _PROBIT

    @classmethod
    def of(
        cls, shares: Floats, logits: Floats, variances: Floats, classes: Ints, weights: Floats
    ) -> "Confidence":
        """Fit the two numbers to held-out rows."""

        def at(steps: Floats) -> Confidence:
            return cls(
                shares, 1 / (weights.sum() + 2), *(np.exp(steps * _LEEWAY) * [1, _PROBIT]).tolist()
            )

        def loss(steps: Floats) -> float:
            losses = log_losses(at(steps).logits(logits, variances), classes)
            return float(weights @ losses + steps @ steps / 2)

        return at(optimize.minimize(loss, np.zeros(2), bounds=[(-10, 10)] * 2).x)

    def logits(self, logits: Floats, variances: Floats) -> Floats:
        """Return the logarithms of the calibrated probabilities, (n, classes)."""
        trust, prior = self.sharpness / np.sqrt(1 + self.thinness * variances), np.log(self.shares)
        logs = special.log_softmax(prior + trust[:, None] * (logits - prior), axis=1)
        calibrated: Floats = np.logaddexp(
            logs + np.log1p(-self.reserve), prior + np.log(self.reserve)
        )
        return calibrated


def logit_variances(posterior: Posterior, slopes: Floats) -> Floats:
    """Return (n,) v, as a mean over pairs of classes, for the (d, classes) slopes."""
    centred = (slopes - slopes.mean(axis=1, keepdims=True)).T
    variances: Floats = np.sum([posterior.hole_variances(own) for own in centred], axis=0)
    return 2 * variances / (len(centred) - 1)
