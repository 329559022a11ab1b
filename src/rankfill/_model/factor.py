"""The Gaussian factor model of a standardised table, and inference of a row's scores.

Cell (i, j) is w_j·(z_i, 1) plus noise of variance ψ_j. The k scores z_i are Gaussian. The last of
a column's k + 1 weights is its mean, and the weights may be uncertain themselves.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rankfill._kernels import in_parts, packed
from rankfill._observed import Block
from rankfill._types import Floats, Ints

# The least noise variance. Below it, a row with fewer cells than the rank loses all its digits.
NOISE_FLOOR = 1e-10


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Weights and noise for d columns."""

    weights: Floats
    """(d, k + 1) loadings, then the mean."""
    covariances: Floats
    """(d, (k + 1)(k + 2)/2) the packed covariance of each column's weights."""
    noise: Floats
    """(d,) variances."""
    score_mean: Floats
    score_covariance: Floats
    """The scores' prior. It is standard normal, except during a fit."""

    @classmethod
    def standard(cls, weights: Floats, noise: Floats, covariances: Floats | None = None) -> Self:
        """Build a model with standard normal scores. Without `covariances`, weights are exact."""
        d, size = weights.shape
        if covariances is None:
            covariances = np.zeros((d, size * (size + 1) // 2))
        return cls(
            np.ascontiguousarray(weights), covariances, noise, np.zeros(size - 1), np.eye(size - 1)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached would double the bytes sent to a worker.
        fields = self.weights, self.covariances, self.noise, self.score_mean, self.score_covariance
        return type(self), fields

    @property
    def rank(self) -> int:
        """The number of scores, k."""
        return int(self.score_mean.size)

    @property
    def loadings(self) -> Floats:
        """(d, k) the weights of the scores."""
        return self.weights[:, :-1]

    @cached_property
    def precisions(self) -> Floats:
        """(d, packed) E[wwᵀ]/ψ: what a cell of each column tells about its row."""
        moments = np.empty(self.covariances.shape)
        # Arrays that were sent to a worker are read-only, which would compile the kernel again.
        covariances = np.require(self.covariances, requirements=("C", "W"))
        arrays = covariances, np.array(self.weights, order="C"), 1 / self.noise, moments
        in_parts(
            lambda span: packed.scaled_moments(*(array[span] for array in arrays)),
            len(moments),
            10.0 * moments.size,
        )
        return moments

    @cached_property
    def _pulls(self) -> Floats:
        return self.loadings / self.noise[:, None]

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        precision = np.linalg.inv(self.score_covariance).astype(np.float64)
        return packed.pack(precision), precision @ self.score_mean

    @cached_property
    def blank_variance(self) -> Floats:
        """(d,) the variance of each cell in a row with nothing observed, under standard scores."""
        trace = self.covariances @ packed.pack(np.eye(self.rank + 1))
        variance: Floats = self.noise + trace + (self.loadings**2).sum(axis=1)
        return variance

    def infer(self, block: Block) -> "Posterior":
        """Return the posterior of each row's scores. Rows with the same holes share the work."""
        k = self.rank
        prior_precision, prior_pull = self._prior
        patterns, places = block.patterns
        sums = patterns.times(patterns.mask, self.precisions)
        with_mean = sums[:, prior_precision.size :]
        pulls = block.times(block.values, self._pulls) - with_mean[places, :k] + prior_pull
        with_mean[:] = 0
        log_dets = packed.invert_in_place(sums, k, prior_precision, np.ones((len(sums), 2)))
        scores = np.ones((block.n_rows, k + 1))
        scores[:, :k] = packed.packed_times(sums, places, pulls)
        return Posterior(self, block, scores, sums, places, log_dets)


@dataclass(frozen=True, eq=False)
class Posterior:
    """What a model makes of the rows of a block."""

    model: FactorModel
    block: Block
    scores: Floats
    """(n, k + 1) the scores' means, then a 1."""
    covariances: Floats
    """(patterns, packed) their covariance, for each pattern of holes."""
    places: Ints
    """(n,) each row's pattern."""
    log_dets: Floats
    """(patterns,) −ln det of the covariance."""

    @cached_property
    def residual(self) -> Floats:
        """Observed minus fitted values, as a cell array."""
        return self.block.values - self.block.sampled_product(self.scores, self.model.weights)

    @cached_property
    def pattern_counts(self) -> Floats:
        """(patterns,) the rows with each pattern."""
        return np.bincount(self.places, minlength=len(self.covariances)).astype(np.float64)

    @cached_property
    def misfit(self) -> Floats:
        """(n,) each row's sum of squared residuals, in units of the noise."""
        return self.block.row_sums(self.residual**2 / self.block.by_column(self.model.noise))

    @cached_property
    def doubt(self) -> Floats:
        """(n,) the trace of the scores' covariance: from 0, all known, to k, nothing known."""
        return (self.covariances @ packed.pack(np.eye(self.model.rank + 1)))[self.places]

    @property
    def spare_cells(self) -> Floats:
        """(n,) observed cells less the scores that they fix: the mean of `misfit`."""
        return np.maximum(self.block.row_counts - self.model.rank + self.doubt, 0.0)

    def fitted(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        return self.scores @ self.model.weights.T

    def centred_times(self, right: Floats) -> Floats:
        """Multiply the filled rows, less the mean, by (d, m). The rows are never formed."""
        low_rank = self.scores[:, :-1] @ (self.model.loadings.T @ right)
        return low_rank + self.block.times(self.residual, right)

    def centred_transposed_times(self, left: Floats) -> Floats:
        """Multiply the transpose of those rows by (n, m)."""
        low_rank = self.model.loadings @ (self.scores[:, :-1].T @ left)
        return low_rank + self.block.transposed_times(self.residual, left)

    def hole_variances(self, coefficients: Floats) -> Floats:
        """Return (n,) the variance that each row's holes give to row·`coefficients`."""
        model, patterns = self.model, self.block.patterns[0]
        own = model.blank_variance - (model.loadings**2).sum(axis=1)
        parts = np.column_stack([model.loadings, own * coefficients]) * coefficients[:, None]
        unseen = parts.sum(axis=0) - patterns.times(patterns.mask, parts)
        levers = np.ascontiguousarray(unseen[:, :-1])
        spread = packed.packed_times(self.covariances, np.arange(len(levers)), levers)
        variances: Floats = np.maximum((spread * levers).sum(axis=1) + unseen[:, -1], 0.0)
        return variances[self.places]

    def variances(self, at: Block | None = None) -> Floats:
        """Return the variance of unseen values: (n, d), or a cell array of `at`."""
        model = self.model
        moments = self.covariances[self.places]
        packed.add_outer(moments, np.arange(len(moments)), self.scores)
        moments *= packed.repeats(model.rank + 1)
        if at is None:
            squares, fitted, noise = moments @ model.precisions.T, self.fitted(), model.noise
        else:
            squares = at.sampled_product(moments, model.precisions)
            fitted, noise = (
                at.sampled_product(self.scores, model.weights),
                at.by_column(model.noise),
            )
        return noise + np.maximum(squares * noise - fitted**2, 0.0)
