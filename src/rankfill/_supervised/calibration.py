"""Temperature scaling: from a filled row's logits to probabilities that hold on new rows."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Floats

# MacKay's approximation of a logistic function's mean under a normal distribution.
_PROBIT = np.pi / 8
# The prior's standard deviations of ln `slope` and ln `attenuation`, which steady a small table.
_PRIOR_SPREADS = np.array([0.3, 0.5])


@dataclass(frozen=True, eq=False)
class LogitCalibration:
    """What a row's logits add to the classes' shares counts slope/√(1 + attenuation·v) times.

    Here v is the variance that the row's holes give to the difference of two logits. A part
    `smoothing` of the probability follows the shares: n rows cannot show a risk far below 1/n.
    """

    shares: Annotated[Floats, "classes"]
    smoothing: float
    slope: float
    attenuation: float

    @classmethod
    def of(
        cls, shares: Floats, outputs: Floats, truth: Floats, weights: Floats, offsets: Floats
    ) -> "LogitCalibration":
        """Fit the two factors to a learner's held-out `outputs`, and the classes' indicators."""
        # NumPy sums over a few classes far faster if each class is contiguous.
        outputs, truth, offsets = map(np.asfortranarray, (outputs, truth, offsets))

        def at(steps: Floats) -> LogitCalibration:
            slope, factor = np.exp(steps * _PRIOR_SPREADS).tolist()
            return cls(shares, 1 / (weights.sum() + 2), slope, factor * _PROBIT)

        def loss(steps: Floats) -> float:
            chances = (at(steps).probabilities(outputs, offsets) * truth).sum(axis=1)
            return float(steps @ steps / 2 - weights @ np.log(chances))

        return at(optimize.minimize(loss, np.zeros(2), bounds=[(-10, 10)] * 2).x)

    def factors(self, outputs: Floats) -> Floats:
        """Return (n, 1) how many times each row's logits count."""
        variances = 2 * outputs[:, 1].sum(axis=1, keepdims=True) / (self.shares.size - 1)
        factors: Floats = self.slope / np.sqrt(1 + self.attenuation * variances)
        return factors

    def probabilities(self, outputs: Floats, offsets: Floats | float) -> Floats:
        """Return (n, classes) from a learner's outputs, whose logits are centred over classes."""
        logits, prior, factors = outputs[:, 0], np.log(self.shares), self.factors(outputs)
        chances: Floats = special.softmax(prior + offsets + factors * (logits - prior), axis=1)
        return chances + self.smoothing * (self.shares - chances)
