"""The posterior from the side of the scores: a k×k inverse for each pattern of holes."""

from functools import cached_property

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior, Traces, product_at
from rankfill._kernels import packed
from rankfill._table import Block

# Work on unpacked matrices goes in slices, so that its arrays stay within 16 MiB.
_SCRATCH_NUMBERS = 2**21


class ScorePosterior(Posterior):
    """Keeps S_i for each of the block's `patterns`, packed as if it had k + 1 rows."""

    def __init__(self, block: Block, model: FactorModel) -> None:
        self.model, self.given, self.block = model, block, block
        self.patterns, self.places = block.patterns
        k, (prior_precision, prior_information) = model.rank, model.prior_information
        sums = self.patterns.times(self._precisions, model.second_moments)
        with_mean = sums[:, prior_precision.size :]
        information = block.times(block.values, model.cell_information) + prior_information
        information -= with_mean[self.places, :k]
        with_mean[:] = 0
        log_dets = packed.invert_in_place(sums, k, prior_precision, np.ones((len(sums), 2)))
        self.covariances, self.log_dets = sums, log_dets[self.places]
        self.scores = np.ones((block.n_rows, k + 1))
        self.scores[:, :k] = packed.packed_times(sums, self.places, information)

    @property
    def _precisions(self) -> Floats:
        """The inverse noise at each cell of the patterns."""
        return self.patterns.mask * self.patterns.by_column(1 / self.model.noise)

    @cached_property
    def pattern_counts(self) -> Floats:
        """(patterns,) the weight of the rows with each pattern."""
        return np.bincount(self.places, self.block.weights, len(self.covariances)).astype(
            np.float64
        )

    @cached_property
    def traces(self) -> Traces:
        repeats = packed.repeats(self.model.rank + 1)
        first, second = self.covariances @ (2 - repeats), self.covariances**2 @ repeats
        return Traces(first[self.places], second[self.places])

    def residual_traces(self) -> Traces:
        model, k = self.model, self.model.rank
        added = self.patterns.times(self._precisions, model.inference_covariances)
        traces, step = np.empty((2, len(added))), max(1, _SCRATCH_NUMBERS // (2 * k**2))
        for first in range(0, len(added), step):
            span = slice(first, first + step)
            covariances = packed.unpack(self.covariances[span], k)
            b = covariances + covariances @ packed.unpack(added[span], k)
            traces[:, span] = np.einsum("iaa->i", b), np.einsum("iab,iba->i", b, b)
        return Traces(*traces[:, self.places])

    def hole_variances(self, coefficients: Floats) -> Floats:
        model = self.model
        parts = np.column_stack([model.loadings, model.unique_variance * coefficients])
        unseen = self._sum_over_holes(parts * coefficients[:, None])
        slopes = np.ascontiguousarray(unseen[:, :-1])
        images = packed.packed_times(self.covariances, np.arange(len(slopes)), slopes)
        variances: Floats = np.maximum((images * slopes).sum(axis=1) + unseen[:, -1], 0.0)
        return variances[self.places]

    def hole_covariances(self, rows: Ints, columns: Ints) -> Floats:
        loadings, places = self.model.loadings[columns], self.places[rows]
        images = [
            packed.packed_times(self.covariances, places, np.tile(w, (rows.size, 1))) @ loadings.T
            for w in loadings
        ]
        return np.stack(images, axis=1) + np.diag(self.model.unique_variance[columns])

    def hole_scatter_times(self, right: Floats) -> Floats:
        loadings, n_patterns = self.model.loadings, len(self.covariances)
        d, k = loadings.shape
        product = self._hole_noise()[:, None] * right
        step = max(1, _SCRATCH_NUMBERS // (k * max(d, n_patterns)))
        for first in range(0, right.shape[1], step):
            part = right[:, first : first + step]
            m = part.shape[1]
            pairs = (part[:, :, None] * loadings[:, None, :]).reshape(d, m * k)
            slopes = (self._sum_over_holes(pairs) * self.pattern_counts[:, None]).reshape(-1, k)
            images = packed.packed_times(self.covariances, np.arange(n_patterns).repeat(m), slopes)
            by_column = self._sum_by_column_over_holes(images.reshape(-1, m * k)).reshape(d, m, k)
            product[:, first : first + m] += np.einsum("jmk,jk->jm", by_column, loadings)
        return product

    def hole_squares(self) -> Floats:
        sums = self._sum_by_column_over_holes(self.covariances * self.pattern_counts[:, None])
        sums *= packed.outer_products(self.model.weights)
        return sums @ packed.repeats(self.model.rank + 1) + self._hole_noise()

    def _variances(self, at: Block | None) -> Floats:
        model, moments = self.model, self.covariances[self.places]
        packed.add_outer(moments, np.arange(len(moments)), self.scores)
        moments *= packed.repeats(model.rank + 1)
        noise = model.noise if at is None else at.by_column(model.noise)
        squares = product_at(at, moments, model.second_moments)
        return noise + np.maximum(squares - product_at(at, self.scores, model.weights) ** 2, 0.0)

    def _leverages(self) -> tuple[Floats, Floats]:
        model, block, repeats = self.model, self.block, packed.repeats(self.model.rank + 1)
        covariances = self.covariances[self.places] * repeats
        outer = packed.outer_products(self.scores) * repeats
        return (
            block.sampled_product(covariances, packed.outer_products(model.weights))
            / block.by_column(model.noise),
            block.sampled_product(outer, model.inference_covariances),
        )

    def _hole_noise(self) -> Floats:
        return (float(self.block.row_weights.sum()) - self.block.weighted_counts) * self.model.noise

    def _sum_over_holes(self, by_column: Floats) -> Floats:
        sums: Floats = by_column.sum(axis=0) - self.patterns.times(self.patterns.mask, by_column)
        return sums

    def _sum_by_column_over_holes(self, by_pattern: Floats) -> Floats:
        seen = self.patterns.transposed_times(self.patterns.mask, by_pattern)
        sums: Floats = by_pattern.sum(axis=0) - seen
        return sums
