"""Blend the distribution with another model of the holes: a mixture of experts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.labels import linear_evidence
from rankfill._distribution.model import Part
from rankfill._distribution.standardized import Distribution, Draw
from rankfill._factor.posterior import Posterior
from rankfill._table import Block
from rankfill._table.kinds import Category


class Expert(ABC):
    """A model of the holes of standardised rows, as a frozen dataclass. Its blocks are dense."""

    @abstractmethod
    def moments(self, rows: Block) -> tuple[Floats, Floats]:
        """Return (n, modelled) the mean and the variance of each hole, given its row."""

    def redrawn(self, number: int, rng: np.random.Generator) -> Self:
        """Return the expert with its parameters drawn from their posterior."""
        return self

    def drawn(self, rows: Block, uniform: Floats, normal: Floats) -> Floats:
        """Draw the holes, by (n,) uniform and (n, modelled) normal numbers."""
        means, variances = self.moments(rows)
        return means + normal * np.sqrt(variances)


@dataclass(frozen=True, eq=False)
class Blend(Part):
    """A hole follows the expert with its column's weight, and the earlier parts with the rest."""

    name: str
    expert: Expert
    weights: Annotated[Floats, "modelled"]
    """From 0 to 1."""
    label_weight: float
    """How far the expert's means take the place of the factor model's, in the logits of labels."""

    def wrap(self, below: Distribution) -> Distribution:
        # A row that contradicts the factor model is unlike those that the expert knows.
        return below if below.added_noise else _Blended(below, self)

    def redrawn(self, number: int, rng: np.random.Generator) -> Self:
        return replace(self, expert=self.expert.redrawn(number, rng))


class _Blended(Distribution):
    def __init__(self, below: Distribution, part: Blend) -> None:
        super().__init__(below)
        self.part = part
        self._known: tuple[Floats, Floats] | None = None

    def _moments(self) -> tuple[Floats, Floats]:
        self._known = self._known or self.part.expert.moments(exact_rows(self.posterior()))
        return self._known

    def _weights(self) -> Floats:
        return self.part.weights * (1 - self.working.to_dense().mask)

    def means(self) -> Floats:
        # An empty row gets the columns' means, which the factor model knows from all rows.
        means, weights = (
            self.below.means(),
            self._weights() * (self.working.row_counts > 0)[:, None],
        )
        return means + weights * (self._moments()[0] - means)

    def variances(self) -> Floats:
        means, variances = self._moments()
        shifts = means - self.below.means()
        return blended_variances(self.below.variances(), variances, shifts, self._weights())

    def spreads(self) -> Floats:
        # A hole in a wide cluster can be less certain than one in an empty row.
        variances = self.variances()
        return self.calibrated(
            variances, np.maximum(self.model.factors.marginal_variance, variances)
        )

    def class_probabilities(self, category: Category, rows: Ints) -> Floats:
        theirs, ours = (
            linear_evidence(means[rows], category, self.model.coding, self.model.units)
            for means in (self.posterior().fitted(), self._moments()[0])
        )
        chances = self.below.class_probabilities(category, rows)
        chances = chances * np.exp(self.part.label_weight * (ours - theirs))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def drawn(self, draw: Draw, stretch: Floats) -> Floats:
        """A row's holes turn to the expert together, as far as their columns' weights allow."""
        rows, place = exact_rows(self.posterior()), self.model.parts.index(self.part)
        part, earlier = draw.parts[place], sum(isinstance(p, Blend) for p in draw.parts[:place])
        assert isinstance(part, Blend)
        uniform = draw._replace(seed=draw.seed + earlier).uniform("local", rows, rows.n_columns + 2)
        drawn = part.expert.drawn(rows, uniform[:, 0], special.ndtri(uniform[:, 2:]))
        return np.where(uniform[:, 1:2] < self._weights(), drawn, self.below.drawn(draw, stretch))


def blended_variances(first: Floats, second: Floats, shifts: Floats, weights: Floats) -> Floats:
    """Return the variance of a mixture of two distributions, whose means differ by `shifts`."""
    return first + weights * (second - first + (1 - weights) * shifts**2)


def exact_rows(posterior: Posterior) -> Block:
    """Return the rows as an expert takes them: dense, and with censored cells at their means."""
    block = posterior.given.to_dense()
    if not block.has_bounds:
        return block
    means = posterior.hole_means(np.arange(block.n_columns))
    return replace(block, values=np.where(block.are_bounded, means, block.values), bounds=None)
