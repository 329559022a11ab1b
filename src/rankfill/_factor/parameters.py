"""The posterior of a model's parameters, from which multiple imputation draws other models."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.model import NOISE_FLOOR, FactorModel
from rankfill._factor.weights import DiagonalCovariances


@dataclass(frozen=True, eq=False)
class FactorUncertainty:
    """What the weights' own covariances leave out. Each field is (d,)."""

    inflation: Annotated[Floats, "modelled"]
    """Of those covariances, which take the rows' scores as known."""
    dof: Annotated[Floats, "modelled"]
    """Of each column's noise; infinite if that is given."""

    def draw(
        self, model: FactorModel, count: int, rng: np.random.Generator
    ) -> list[tuple[Floats, Floats]]:
        """Return `count` pairs of weights and noise."""
        dof = self.dof.clip(max=1e15)
        ratios = dof / rng.chisquare(dof, (count, dof.size))
        deviations = model.covariances.deviations(count, rng)
        deviations *= np.sqrt(ratios * self.inflation)[:, :, None]
        return list(zip(model.weights + deviations, model.noise * ratios, strict=True))


@dataclass(frozen=True, eq=False)
class NormalPosterior:
    """Of a Gaussian with any covariance, as each column's regression on those before it."""

    order: Annotated[Ints, "modelled"]
    """The columns, the fullest first. The other fields follow this order."""
    mean: Annotated[Floats, "modelled"]
    root: Annotated[Floats, "modelled modelled"]
    """The covariance's Cholesky factor, which turns white scores into centred cells."""
    spreads: Annotated[Floats, "spreads"]
    """Column j's (j + 1)² numbers, one after another: a root of the covariance of its mean and
    its slopes on the earlier scores, for a residual variance of 1."""
    counts: Annotated[Floats, "modelled"]
    dof: Annotated[Floats, "modelled"]
    """The rows behind each residual variance, and those less the slopes."""

    def draw(self, rng: np.random.Generator) -> FactorModel:
        """Return a model with exact weights, and as many scores as columns."""
        d, end = self.mean.size, 0
        scores = np.zeros((d, d + 1))
        for j in range(d):
            spread = self.spreads[end : (end := end + (j + 1) ** 2)].reshape(j + 1, j + 1)
            size = np.sqrt(self.counts[j] / rng.chisquare(self.dof[j]))
            errors = size * spread @ rng.standard_normal(j + 1)
            # The last of a score's weights is its mean.
            scores[j] = errors[:-1] @ scores[:j]
            scores[j, j], scores[j, -1] = size, scores[j, -1] + errors[-1]
        weights = self.root @ scores
        back = np.argsort(self.order)
        return normal_model((self.mean + weights[:, -1])[back], weights[back, :-1])


def normal_model(mean: Floats, root: Floats) -> FactorModel:
    """Return the normal distribution whose covariance is `root @ root.T`, as a factor model."""
    d = mean.size
    exact = DiagonalCovariances(np.zeros((d + 1, 1)), np.zeros((d, 1)))
    return FactorModel.standard(np.column_stack([root, mean]), np.full(d, NOISE_FLOOR), exact)
