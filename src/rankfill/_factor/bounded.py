"""The posterior of rows in which some cells are only bounded, by expectation propagation.

Each such cell is replaced by a normal factor. It then counts as the share ω of an exact cell, and
as the share 1 − ω of a hole. The posterior's `block` holds the exact cells alone.
"""

from functools import cached_property

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.model import FactorModel
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._kernels.rows import propagate
from rankfill._table import Block


class BoundedPosterior(ScorePosterior):
    """Its own arrays are cell arrays of `bounded`."""

    def __init__(self, block: Block, model: FactorModel) -> None:
        super().__init__(block.exact(), model)
        self.covariances = self.covariances[self.places]
        self.given, self.patterns, self.places = block, self.block, np.arange(block.n_rows)
        self.bounded = cells = block.keep(block.are_bounded).to_sparse()
        precisions, information, mean, variance, log_chances, log_gains = self._propagate()
        noise, self.prior_variance = cells.by_column(model.noise), variance
        self.prior_mean = mean + cells.by_column(model.weights[:, -1])
        """With `prior_variance`, the distribution of w·z given the rest of the row."""
        kept = 1 / (1 + precisions * variance)
        weighted_residuals = (information - precisions * mean) * kept
        self.shares, self.fit_variance = precisions * noise, variance * kept
        self.fit = self.prior_mean + variance * weighted_residuals
        self.moves = noise * weighted_residuals
        """With `fit`, the means of the noise and of w·z."""
        # With these, `log_dets` and `chi_square` still add up to −2 ln likelihood.
        rest = np.log(kept) - (variance + noise) * weighted_residuals**2 - 2 * log_chances
        self.log_dets += cells.row_sums(log_gains + rest)

    def _propagate(self) -> Floats:
        cells, model, k = self.bounded, self.model, self.model.rank
        assert cells.bounds is not None
        rows = np.flatnonzero(cells.row_counts)
        scores = np.ascontiguousarray(self.scores[rows, :k])
        covariances = np.ascontiguousarray(packed.unpack(self.covariances[rows], k))
        sites = propagate(
            np.append(cells.starts[rows], cells.starts[-1]),
            cells.columns,
            cells.values - cells.by_column(model.weights[:, -1]),
            np.array(model.loadings, order="C"),
            model.noise.copy(),
            scores,
            covariances,
            *np.array(cells.bounds, order="C"),
        )
        self.scores[rows, :k] = scores
        self.covariances[rows, : k * (k + 1) // 2] = packed.pack(covariances)
        return sites

    @cached_property
    def cell_counts(self) -> Floats:
        return self.block.row_counts + self.bounded.row_sums(self.shares)

    @cached_property
    def chi_square(self) -> Floats:
        noise, exact, cells = self.model.noise, self.block, self.bounded
        of_exact = exact.row_sums(self.residual**2 / exact.by_column(noise))
        return of_exact + cells.row_sums(self.moves**2 / cells.by_column(noise))

    def hole_means(self, columns: Ints) -> Floats:
        moves = self.bounded.with_values(self.moves).zero_filled()
        return super().hole_means(columns) + moves[:, columns]

    def centred_times(self, right: Floats) -> Floats:
        return super().centred_times(right) + self.bounded.times(self.moves, right)

    def centred_transposed_times(self, left: Floats) -> Floats:
        moves = self.bounded.transposed_times(self.moves, left)
        return super().centred_transposed_times(left) + moves

    def hole_squares(self) -> Floats:
        surplus = self.shares * (1 - self.shares) * self.fit_variance
        return super().hole_squares() - self.bounded.weighted_sums(surplus)

    def expected_squares(self) -> Floats:
        centred = self.fit - self.bounded.by_column(self.model.weights[:, -1])
        added = self.bounded.weighted_sums(self.moves * (self.moves + 2 * centred))
        return super().expected_squares() + added

    def _hole_noise(self) -> Floats:
        return super()._hole_noise() - self.bounded.weighted_sums(self.shares) * self.model.noise

    def _sum_over_holes(self, by_column: Floats) -> Floats:
        return super()._sum_over_holes(by_column) - self.bounded.times(self.shares, by_column)

    def _sum_by_column_over_holes(self, by_pattern: Floats) -> Floats:
        known = self.bounded.transposed_times(self.shares, by_pattern)
        return super()._sum_by_column_over_holes(by_pattern) - known
