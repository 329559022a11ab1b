"""A Gaussian factor model of the few columns that matter, fitted to their observed cells."""

from dataclasses import dataclass

import numpy as np

from rankfill._observed import Block
from rankfill._types import Floats
from rankfill.covariance._estimates import Tally
from rankfill.covariance._operators import Factored, Symmetric, leading_dense

# Each column's noise is drawn towards the pooled value as if by this many cells.
_POOLING = 4.0
_LEAST_NOISE = 1e-6


@dataclass(frozen=True)
class Factors:
    """A row is `mean + loadings @ z + noise`, with z standard normal."""

    mean: Floats
    loadings: Floats
    """(w, q)"""
    noise: Floats
    """(w,) variances."""
    doubt: Floats | None = None
    """(w, q, q) the posterior covariance of each column's loadings, while fitting."""

    def covariance(self) -> Symmetric:
        """Return the covariance that the model implies."""
        return Factored(self.loadings.T, self.noise)

    def posterior(self, block: Block) -> tuple[Floats, Floats]:
        """Return each row's mean of z, (n, q), and its covariance, (n, q, q)."""
        width, rank = self.loadings.shape
        weighted = self.loadings / self.noise[:, None]
        outer = weighted[:, :, None] * self.loadings[:, None, :]
        if self.doubt is not None:
            outer += self.doubt / self.noise[:, None, None]
        patterns, place = block.patterns
        precision = patterns.times(patterns.mask, outer.reshape(width, -1))
        spread = np.linalg.inv(precision.reshape(-1, rank, rank) + np.eye(rank))[place]
        pull = block.times(self.residuals(block), weighted)
        return np.einsum("iab,ib->ia", spread, pull), spread

    def residuals(self, block: Block) -> Floats:
        """Return the observed values less the means, as a cell array."""
        return block.values - block.by_column(self.mean) * block.mask

    def scores(self, block: Block, components: Floats) -> Floats:
        """Return the expected `(row − mean) @ components.T`, (n, k)."""
        cells = self.residuals(block)
        if (block.row_counts == block.n_columns).all():
            return block.times(cells, components.T)
        z = self.posterior(block)[0]
        surprise = cells - block.sampled_product(z, self.loadings)
        return block.times(surprise, components.T) + z @ (components @ self.loadings).T


def first_factors(cov: Symmetric, components: Floats, rank: int, floor: float) -> Factors:
    """Fit by the leading eigenvectors of the correlations, with `floor` as the least noise."""
    size = np.sqrt(np.maximum(cov.diagonal, 1e-100))
    rank = max(1, min(rank, cov.size - 1))
    image = np.random.default_rng(0).standard_normal((min(rank + 2, cov.size), cov.size))
    image[: len(components)] = components[: len(image)]
    for _ in range(3):
        basis = np.linalg.qr(image.T)[0].T
        image = cov.times(basis / size) / size
    values, mix = leading_dense(image @ basis.T, rank)
    rest = max(floor, (cov.size - values.sum()) / max(cov.size - rank, 1))
    loadings = (mix @ basis).T * np.sqrt(np.maximum(values - rest, 1e-4 * rest))
    noise = np.maximum(1 - np.square(loadings).sum(axis=1), max(floor, rest / 10))
    return Factors(np.zeros(cov.size), loadings * size[:, None], noise * size**2)


def sweep(tally: Tally, model: Factors, center: bool) -> Factors:
    """Take one step of variational EM. Factors that the data do not need shrink away."""
    second, cross, total = tally.observed.sum(_statistics, model)
    width, rank = model.loadings.shape
    variance = tally.squares / tally.counts
    # A learned prior variance for each factor, in units of each column's variance.
    energy = model.loadings**2
    if model.doubt is not None:
        energy = energy + np.einsum("jaa->ja", model.doubt)
    prior = np.maximum((energy / variance[:, None]).mean(axis=0), 1e-12)
    prior = np.append(prior, 1e6 if center else 1e-100)
    second = second.reshape(width, rank + 1, rank + 1)
    ridge = (model.noise / variance)[:, None, None] * np.diag(1 / prior)
    inverse = np.linalg.inv(second + ridge)
    fitted = np.einsum("jab,jb->ja", inverse, cross)
    doubt = inverse * model.noise[:, None, None]

    missed = np.einsum("jab,jab->j", second, doubt + fitted[:, :, None] * fitted[:, None, :])
    missed = np.maximum(missed + tally.squares - 2 * (fitted * cross).sum(axis=1), 0) / variance
    pooled = missed.sum() / tally.counts.sum()
    noise = np.maximum((missed + _POOLING * pooled) / (tally.counts + _POOLING), _LEAST_NOISE)

    # Recentre and whiten z, and turn it to the loadings' axes: EM is slow to do these itself.
    total = total / tally.n_rows
    drift = total[:rank, rank] * center
    turn = np.linalg.cholesky(total[:rank, :rank] - np.outer(drift, drift))
    loadings, doubt = fitted[:, :rank], doubt[:, :rank, :rank]
    gram = (loadings.T / variance) @ loadings + np.einsum("jab,j->ab", doubt, 1 / variance)
    turn = turn @ leading_dense(turn.T @ gram @ turn, rank)[1].T
    mean = (fitted[:, rank] + loadings @ drift) * center
    return Factors(mean, loadings @ turn, noise * variance, turn.T @ doubt @ turn)


def expected_moments(block: Block, model: Factors) -> tuple[Floats, Floats]:
    """Return the expected sums of `row − mean`, (w,), and of its outer product, (w, w)."""
    z, spread = model.posterior(block)
    holes = 1 - block.with_values(block.mask).overlay(np.zeros((block.n_rows, block.n_columns)))
    filled = block.with_values(model.residuals(block)).overlay(z @ model.loadings.T)
    moments = filled.T @ filled + np.diag(holes.sum(axis=0) * model.noise)
    unsure = holes.any(axis=1)
    for root in np.linalg.cholesky(spread[unsure]).transpose(2, 0, 1):
        error = (root @ model.loadings.T) * holes[unsure]
        moments += error.T @ error
    return filled.sum(axis=0), moments


def _statistics(block: Block, model: Factors) -> tuple[Floats, Floats, Floats]:
    """Return per column the sums of zzᵀ and of value·z, and the sum of zzᵀ; z ends in a 1."""
    z, spread = model.posterior(block)
    z = np.column_stack([z, np.ones(block.n_rows)])
    second = z[:, :, None] * z[:, None, :]
    second[:, :-1, :-1] += spread
    flat = second.reshape(block.n_rows, z.shape[1] ** 2)
    sums = block.transposed_times(block.mask, flat), block.transposed_times(block.values, z)
    return *sums, second.sum(axis=0)
