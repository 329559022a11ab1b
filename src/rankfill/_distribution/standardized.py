"""The predictive distribution of some rows in standardised units, as a stack of layers.

The factor model's is at the bottom. A part wraps it, and overrides what it knows better.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._distribution.censored import CensoredCells
from rankfill._distribution.labels import label_evidence
from rankfill._distribution.model import LowRankModel, Part
from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._table import Block, uniform_hash
from rankfill._table.kinds import Category


class Draw(NamedTuple):
    """The parameters behind one imputed table."""

    seed: int
    number: int
    factors: FactorModel
    is_saturated: bool
    """Whether `factors` is a normal model with a free covariance, and not the fit's redrawn."""
    parts: list[Part]
    """Those of the model, redrawn."""

    def uniform(self, purpose: str, block: Block, width: int) -> Floats:
        """Return (n, width) numbers between 0 and 1, which depend on the rows' places alone."""
        return uniform_hash(
            self.seed, f"{purpose} {self.number}", block.rows[:, None], np.arange(width)
        )


class Distribution:
    """A layer that changes nothing. Its tables are (n, modelled), and only the holes' matter."""

    def __init__(self, below: "Distribution") -> None:
        self.below = below
        self.model: LowRankModel = below.model
        self.block: Block = below.block
        """In the table's units."""
        self.working: Block = below.working
        self.added_noise: float = below.added_noise
        """What the model's noise has been raised by, for rows that contradict it."""
        self.errors: ErrorDistribution = below.errors
        """Of the errors, in units of the `spreads`."""
        self.rests_on_row: bool = below.rests_on_row
        """Whether a row's own cells decide its fills, so that a row with more noise gets others."""

    def posterior(self) -> Posterior:
        """Return that of the rows' scores."""
        return self.below.posterior()

    def means(self) -> Floats:
        """Return the model's value of every cell."""
        return self.below.means()

    def variances(self) -> Floats:
        """Return the variances that the holes have about those."""
        return self.below.variances()

    def spreads(self) -> Floats:
        """Return the holes' standard deviations, as held-out cells have calibrated them."""
        return self.below.spreads()

    def class_probabilities(self, category: Category, rows: Ints) -> Floats:
        """Return (rows, classes), for some rows that lack the category."""
        return self.below.class_probabilities(category, rows)

    def hole_variances(self, slopes: Floats) -> Floats:
        """Return (n,) the variance that imputed values give to row·`slopes`."""
        return self.below.hole_variances(slopes)

    def horizons(self) -> Floats:
        """Return (n,) how far each row lies beyond the fit's times, in lengths of those."""
        return self.below.horizons()

    def drawn(self, draw: Draw, stretch: Floats) -> Floats:
        """Draw the holes. Calibration asks for errors `stretch` times those of the factor model."""
        return self.below.drawn(draw, stretch)

    def half_widths(self, level: float) -> Floats:
        """Return those of the holes' intervals."""
        return self.spreads() * self.errors.half_width(level)

    def lots(self, draw: Draw, purpose: str) -> tuple[Floats, Bools]:
        """Return (n, d) uniform numbers for discrete draws, and which of them other rows share."""
        return self.below.lots(draw, purpose)

    def holes(self) -> Bools:
        """Tell, (n, d), which numbers the model has no exact value for."""
        seen = self.working.exact().to_dense().mask
        return np.equal(self.model.coding.numbers(self.model.units.widen(seen)), 0)

    def row_factors(self) -> Floats:
        """Return (n, 1) what each row's own residuals make of the size of its variances."""
        posterior = self.posterior()
        return self.model.calibration.row_factors(posterior.chi_square, posterior.residual_dof)[
            :, None
        ]

    def calibrated(self, variances: Floats, most: Floats) -> Floats:
        """Turn variances into `spreads`, for holes that have the `most` in an empty row."""
        least = self.model.factors.unique_variance
        return np.sqrt(self.model.calibration.variances(variances, self.row_factors(), least, most))

    def censored(self) -> CensoredCells | None:
        """Return the distributions of the censored cells in the modelled columns, if any."""
        if self.working.has_bounds and isinstance(posterior := self.posterior(), BoundedPosterior):
            return CensoredCells.of(posterior, self.model)
        return None


class FactorDistribution(Distribution):
    """What the factor model says of each row, from that row's cells."""

    def __init__(self, block: Block, model: LowRankModel, added_noise: float) -> None:
        self.block, self.model, self.working = block, model, model.working_rows(block)
        self.added_noise, self.errors, self.rests_on_row = (
            added_noise,
            model.calibration.cells,
            True,
        )
        self.inferred: Posterior | None = None
        self._scores: tuple[ScorePosterior, Floats] | None = None

    def posterior(self) -> Posterior:
        self.inferred = self.inferred or infer(self.working, self.model.factors)
        return self.inferred

    def means(self) -> Floats:
        return self.posterior().fitted()

    def variances(self) -> Floats:
        return self.posterior().variances()

    def spreads(self) -> Floats:
        return self.calibrated(self.variances(), self.model.factors.marginal_variance)

    def class_probabilities(self, category: Category, rows: Ints) -> Floats:
        model = self.model
        evidence = label_evidence(self.posterior(), rows, category, model.coding, model.units)
        return model.labels.probabilities(category, evidence)

    def hole_variances(self, slopes: Floats) -> Floats:
        return self.posterior().hole_variances(slopes)

    def horizons(self) -> Floats:
        return np.zeros(self.block.n_rows)

    def lots(self, draw: Draw, purpose: str) -> tuple[Floats, Bools]:
        uniform = draw.uniform(purpose, self.block, self.block.n_columns)
        return uniform, np.zeros(uniform.shape, bool)

    def drawn(self, draw: Draw, stretch: Floats) -> Floats:
        if not draw.is_saturated:
            return self._from_scores(draw, draw.factors.noise + self.added_noise, stretch)
        block = self.working
        if block.has_bounds:
            # The censored cells come from the factor model, and then count as exact.
            of_fit = draw._replace(seed=draw.seed + 1, factors=self.model.factors)
            cells = block.cells_of(self._from_scores(of_fit, of_fit.factors.noise, stretch))
            block = replace(
                block, values=np.where(block.are_bounded, cells, block.values), bounds=None
            )
        model = replace(draw.factors, noise=draw.factors.noise + self.added_noise)
        scores, noise = np.hsplit(special.ndtri(draw.uniform("draw", block, 2 * model.rank)), 2)
        deviations = scores @ model.loadings.T + noise * model.noise**0.5
        return conditional_draw(block, deviations, lambda rows: HolePosterior(rows, model).fitted())

    def _from_scores(self, draw: Draw, noise: Floats, stretch: Floats) -> Floats:
        """Draw each row's scores, and then its cells."""
        (d, k), posterior = self.model.factors.loadings.shape, self.posterior()
        if self._scores is None:
            # The two sides would give equally good draws, but not the same ones.
            if not isinstance(posterior, ScorePosterior):
                posterior = ScorePosterior(self.working, self.model.factors)
            self._scores = (
                posterior,
                packed.square_roots(posterior.covariances, k)[posterior.places],
            )
        posterior, roots = self._scores
        normal, scores = (
            special.ndtri(draw.uniform("draw", self.block, k + d)),
            posterior.scores.copy(),
        )
        scores[:, :k] += np.einsum("iab,ib->ia", roots, normal[:, :k])
        fitted = posterior.fitted()
        errors = scores @ draw.factors.weights.T + normal[:, k:] * np.sqrt(noise) - fitted
        values: Floats = fitted + stretch * errors
        if cells := self.censored():
            # A censored cell takes the quantile in its own distribution that it has in a hole's.
            units, j = self.model.units, self.model.coding.firsts[cells.columns]
            places = units.among_modelled(cells.rows, j)
            levels = special.ndtr(errors[places] / np.sqrt(posterior.variances()[places]))
            values[places] = (cells.working_quantiles(levels) - units.shift[j]) / units.scale[j]
        return values


def conditional_draw(block: Block, draws: Floats, means: Callable[[Block], Floats]) -> Floats:
    """Turn (n, d) draws of whole rows into draws given a block's cells.

    This is Matheron's rule: add the conditional `means` of the cells' differences from the draws.
    The columns' means are in either of the two, and not in both.
    """
    differences = block.with_values(block.values - block.cells_of(draws))
    return block.overlay(draws + means(differences))
