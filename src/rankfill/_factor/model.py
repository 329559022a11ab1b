"""The Gaussian factor model of a standardised table.

Cell (i, j) is w_j·(z_i, 1) plus noise of variance ψ_j. The k scores z_i are Gaussian. The last of
a column's k + 1 weights is its mean, and the weights may be uncertain themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats
from rankfill._factor.weights import DiagonalCovariances, FullCovariances
from rankfill._kernels import in_parts, packed, plain

# The least noise variance. Below it, a row with fewer cells than the rank loses all its digits.
NOISE_FLOOR = 1e-10
# Every block asks for the same noisier models. Each may hold a d×d matrix, of 2 MiB at this width.
_MOST_CACHED_COLUMNS = 512


class CompleteRow(NamedTuple):
    """Inference for a row without holes, with the weights taken as known."""

    precision: Floats
    """(d, d) the inverse of the cells' covariance."""
    gain: Floats
    """(d, k) turns the centred cells into centred scores."""
    covariance: Floats
    """(k, k) of the scores."""
    log_det: float
    """−ln det of that."""


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Weights and noise for d columns."""

    weights: Annotated[Floats, "modelled weights"]
    """Loadings, then the mean."""
    covariances: FullCovariances | DiagonalCovariances
    """Of each column's weights."""
    noise: Annotated[Floats, "modelled"]
    """Variances."""
    score_mean: Annotated[Floats, "scores"]
    score_covariance: Annotated[Floats, "scores scores"]
    """The scores' prior. It is standard normal, except during a fit."""

    @classmethod
    def standard(
        cls,
        weights: Floats,
        noise: Floats,
        covariances: FullCovariances | DiagonalCovariances | None = None,
    ) -> Self:
        """Build a model with standard normal scores. Without `covariances`, weights are exact."""
        d, size = weights.shape
        covariances = covariances or FullCovariances(np.zeros((d, size * (size + 1) // 2)))
        return cls(
            np.ascontiguousarray(weights), covariances, noise, np.zeros(size - 1), np.eye(size - 1)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached would double the bytes sent to a worker.
        fields = self.weights, self.covariances, self.noise, self.score_mean, self.score_covariance
        return type(self), fields

    @property
    def is_consistent(self) -> bool:
        """Whether the covariances and the scores fit the weights."""
        size = self.weights.shape[1]
        return self.covariances.total(self.noise).shape == (size, size) and self.rank == size - 1

    @property
    def rank(self) -> int:
        """The number of scores, k."""
        return int(self.score_mean.size)

    @property
    def loadings(self) -> Floats:
        """(d, k) the weights of the scores."""
        return self.weights[:, :-1]

    def with_full_covariances(self) -> Self:
        """Return the same model, with each column's covariance spelled out."""
        if isinstance(old := self.covariances, FullCovariances):
            return self
        lower = old.variances @ packed.outer_products(old.axes.T)
        return replace(self, covariances=FullCovariances(lower))

    def with_noise(self, noise: Floats) -> Self:
        """Return the model with another noise, and with what is cached that does not rest on it."""
        model = replace(self, noise=noise)
        for name in vars(self).keys() & {"second_moments", "prior_information"}:
            vars(model)[name] = vars(self)[name]
        return model

    def with_added_noise(self, added: float) -> "FactorModel":
        """Return the model with so much more noise in every column."""
        if added in self._noisier:
            return self._noisier[added]
        model = self.with_noise(self.noise + added)
        if self.noise.size <= _MOST_CACHED_COLUMNS:
            self._noisier[added] = model
        return model

    @cached_property
    def _noisier(self) -> "dict[float, FactorModel]":
        return {}

    def weight_moments(self, importance: Floats) -> Floats:
        """Return Σ_j importance_j·E[w_j w_jᵀ], of shape (k + 1, k + 1)."""
        return (self.weights.T * importance) @ self.weights + self.covariances.total(importance)

    def score_information(self, chances: Floats) -> Floats:
        """Return (k, k) the precision that a row's cells give to its scores, if seen this often."""
        return (self.loadings.T * chances) @ self.cell_information

    @cached_property
    def unique_variance(self) -> Floats:
        """(d,) what the noise and the uncertain weights add to a cell, under standard scores."""
        return self.noise + self.covariances.traces(np.eye(self.rank + 1))

    @cached_property
    def marginal_variance(self) -> Floats:
        """(d,) the variance of each cell in a row with nothing observed."""
        variance: Floats = self.unique_variance + (self.loadings**2).sum(axis=1)
        return variance

    @property
    def inference_covariances(self) -> Floats:
        """(d, packed) those that a row's scores allow for.

        Diagonal ones come from tables with many more rows than columns, and are negligible there.
        """
        if isinstance(self.covariances, FullCovariances):
            return self.covariances.lower
        return np.zeros((self.noise.size, (self.rank + 1) * (self.rank + 2) // 2))

    @cached_property
    def second_moments(self) -> Floats:
        """(d, packed) E[wwᵀ]. Over the noise, it is what a cell tells about its row."""
        covariances = plain(self.inference_covariances)
        moments = np.empty(covariances.shape)
        arrays = covariances, plain(self.weights), moments
        in_parts(
            lambda span: packed.second_moments(*(array[span] for array in arrays)),
            len(moments),
            10.0 * moments.size,
        )
        return moments

    @cached_property
    def cell_information(self) -> Floats:
        """(d, k) what a cell of 1 adds to the information vector of its row's scores."""
        return self.loadings / self.noise[:, None]

    @cached_property
    def prior_information(self) -> tuple[Floats, Floats]:
        """The packed precision of the scores' prior, and its product with their mean."""
        precision = np.linalg.inv(self.score_covariance).astype(np.float64)
        return packed.pack(precision), precision @ self.score_mean

    @cached_property
    def complete_row(self) -> CompleteRow:
        """By a QR factorisation, which keeps the digits that a small noise would cancel."""
        k, root = self.rank, np.linalg.cholesky(self.score_covariance)
        whiten = self.noise[:, None] ** -0.5
        stacked = np.vstack([np.eye(k), whiten * self.loadings @ root])
        # In the compact WY form Q = I − VTVᵀ, the identity on top is also the top of V.
        r, t, _ = linalg.lapack.dgeqrt(k, stacked)
        t = np.triu(t)
        cells, scores = -whiten * (r[k:] @ t), root - root @ t
        log_det = 2 * float(np.log(np.abs(r.diagonal()) / root.diagonal()).sum())
        precision = np.diag(1 / self.noise) - cells @ cells.T
        return CompleteRow(precision, cells @ scores.T, scores @ scores.T, log_det)
