"""Conditional logistic regression: each row has chosen the first of its 1 + m candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rankfill._base.types import Floats
from rankfill._numerics.newton import Derivatives, softmax

# This share of the information covers the rounding of single precision.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Choices:
    """The figures of the other candidates, less those of the first."""

    offsets: Floats
    """(n, m)."""
    statistics: NDArray[np.float32]
    """(n, m, q). They are many, and single precision halves the time."""
    weights: Floats
    """(n,)."""

    def logits(self, slopes: Floats) -> Floats:
        """Return (n, 1 + m), of which the first are 0."""
        n, m = self.offsets.shape
        tilted = self.statistics.reshape(n * m, -1) @ slopes.astype(np.float32)
        # Sums over a few candidates are fast only along the slow axis.
        logits = np.zeros((n, 1 + m), order="F")
        logits[:, 1:] = self.offsets + tilted.reshape(n, m)
        return logits

    def __call__(self, slopes: Floats) -> tuple[float, Derivatives]:
        """Return the log likelihood, as `maximize` takes it."""
        chances, normalizers = softmax(self.logits(slopes))

        def derivatives() -> tuple[Floats, Floats]:
            # The floor spares the processor subnormal numbers.
            roots = np.sqrt(chances[:, 1:].clip(min=1e-20), dtype=np.float32, order="C")
            sizes = np.sqrt(self.weights, dtype=np.float32)
            scaled = self.statistics * (roots * sizes[:, None])[..., None]
            means, scaled = (roots[:, None] @ scaled)[:, 0], scaled.reshape(-1, slopes.size)
            squares = (scaled.T @ scaled).astype(np.float64)
            squares.flat[:: slopes.size + 1] *= 1 + _ROUNDING
            return -(sizes @ means).astype(np.float64), squares - means.T @ means

        return float(-self.weights @ normalizers), derivatives

    def random_score(self, slopes: Floats, rng: np.random.Generator) -> Floats:
        """Draw a normal vector with the covariance that the gradient has under the model."""
        chances = softmax(self.logits(slopes))[0]
        noise = np.sqrt(chances) * rng.standard_normal(chances.shape)
        noise = (noise - chances * noise.sum(axis=1, keepdims=True)) * self.weights[:, None]
        flat = self.statistics.reshape(-1, slopes.size)
        return np.asarray(noise[:, 1:].ravel().astype(np.float32) @ flat, np.float64)
