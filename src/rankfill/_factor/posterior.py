"""What a factor model makes of the rows of a block, from whichever side that is computed."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import DiagonalCovariances
from rankfill._table import Block

# Leaving a cell out of its row cancels twice as many digits as its noise is small.
LEAST_NOISE = 1e-8


class Traces(NamedTuple):
    """(n,) tr M and tr M² of a matrix M for each row."""

    first: Floats
    second: Floats


class Posterior(ABC):
    """Row i's scores have the mean `scores[i]`, and a covariance that is called S_i here.

    Sums of squares over the rows use the block's weights.
    """

    model: FactorModel
    given: Block
    block: Block
    """The exact cells of `given`."""
    scores: Floats
    """(n, k + 1) the scores' means, then a 1."""
    log_dets: Floats
    """(n,) −ln det S_i."""

    _residual: Floats | None = None

    @abstractmethod
    def __init__(self, block: Block, model: FactorModel) -> None:
        """Infer the rows of a standardised block."""

    @property
    def residual(self) -> Floats:
        """Observed minus fitted values, as a cell array."""
        # In Python 3.11 a `cached_property` has one lock for all instances, and so all threads.
        if self._residual is None:
            fitted = self.block.sampled_product(self.scores, self.model.weights)
            self._residual = np.subtract(self.block.values, fitted, out=fitted)
        return self._residual

    @property
    def cell_counts(self) -> Floats:
        """(n,) how many exact cells each row is worth."""
        return self.block.row_counts

    @cached_property
    def chi_square(self) -> Floats:
        """(n,) each row's sum of squared residuals, in units of the noise."""
        return self.block.row_sums(self.residual**2 / self.block.by_column(self.model.noise))

    @property
    def residual_dof(self) -> Floats:
        """(n,) observed cells less the scores that they fix: the mean of `chi_square`."""
        return np.maximum(self.cell_counts - self.model.rank + self.traces.first, 0.0)

    def fitted(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        return self.scores @ self.model.weights.T

    def hole_means(self, columns: Ints) -> Floats:
        """Return (n, m) the means of the holes in some columns."""
        return self.scores @ self.model.weights[columns].T

    def expected_squares(self) -> Floats:
        """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
        block, scores, loadings = self.block, self.scores[:, :-1], self.model.loadings
        fitted = np.einsum("ja,ja->j", loadings @ (scores.T @ block.weighted(scores)), loadings)
        fitted -= block.weighted_squares(block.sampled_product(scores, loadings))
        unseen = np.where(block.column_counts < block.n_rows, fitted + self.hole_squares(), 0)
        centred = block.standardized(self.model.weights[:, -1], np.ones(block.n_columns))
        return block.weighted_squares(centred.values) + unseen

    def centred_times(self, right: Floats) -> Floats:
        """Multiply the filled rows, less the mean, by (d, m). The rows are never formed."""
        low_rank = self.scores[:, :-1] @ (self.model.loadings.T @ right)
        return low_rank + self.block.times(self.residual, right)

    def centred_transposed_times(self, left: Floats) -> Floats:
        """Multiply the transpose of those rows by (n, m)."""
        low_rank = self.model.loadings @ (self.scores[:, :-1].T @ left)
        return low_rank + self.block.transposed_times(self.residual, left)

    def variances(self, at: Block | None = None) -> Floats:
        """Return the variance of the holes' values: (n, d), or a cell array of `at`."""
        return self._variances(at) + self._from_diagonal_covariances(at)

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Return as cell arrays each cell's error given the rest of its row, and its variance."""
        block, model = self.block, self.model
        if model.noise.min(initial=1) < LEAST_NOISE:
            floored = model.with_noise(np.maximum(model.noise, LEAST_NOISE))
            return type(self)(self.given, floored).leave_one_out()
        leverages, from_weights = self._leverages()
        noise = block.by_column(self.model.noise)
        # Rounding aside, the rest of a row never leaves a cell less certain than an empty row does.
        rest = np.maximum(1 - leverages, noise / block.by_column(self.model.marginal_variance))
        from_weights = from_weights + self._from_diagonal_covariances(block)
        return self.residual / rest, noise / rest + from_weights

    def row_leverages(self) -> Floats:
        """Return as a cell array z_iᵀΣ_j z_i/ψ_j: how far a cell has drawn its column's weights."""
        from_weights = self._leverages()[1] + self._from_diagonal_covariances(self.block)
        return from_weights / self.block.by_column(self.model.noise)

    def _from_diagonal_covariances(self, at: Block | None) -> Floats | float:
        """Return the variance that the weights add where the inference has left it out."""
        covariances = self.model.covariances
        if not isinstance(covariances, DiagonalCovariances):
            return 0.0
        return product_at(at, (self.scores @ covariances.axes) ** 2, covariances.variances)

    @property
    @abstractmethod
    def traces(self) -> Traces:
        """Those of S_i. The first runs from 0, all known, to k, nothing known."""

    @abstractmethod
    def residual_traces(self) -> Traces:
        """Return those of S_i(I + D_i), where D_i is the precision that uncertain weights add."""

    @abstractmethod
    def hole_variances(self, coefficients: Floats) -> Floats:
        """Return (n,) the variance that each row's holes give to row·`coefficients`."""

    @abstractmethod
    def hole_covariances(self, rows: Ints, columns: Ints) -> Floats:
        """Return (rows, m, m) the covariance of m adjacent columns, in rows that lack them all."""

    @abstractmethod
    def hole_scatter_times(self, right: Floats) -> Floats:
        """Multiply the sum over rows of the holes' covariance, (d, d), by (d, m)."""

    @abstractmethod
    def hole_squares(self) -> Floats:
        """Return (d,) the diagonal of that sum."""

    @abstractmethod
    def _variances(self, at: Block | None) -> Floats: ...

    @abstractmethod
    def _leverages(self) -> tuple[Floats, Floats | float]:
        """Return as cell arrays w_jᵀS_i w_j/ψ_j, and the variance that the weights add."""


def product_at(at: Block | None, left: Floats, right: Floats) -> Floats:
    """Return `left @ right.T`, whole or as a cell array of `at`."""
    return left @ right.T if at is None else at.sampled_product(left, right)
