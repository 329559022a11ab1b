"""The posterior from the side of the holes: an m×m inverse for a row with m of them.

With Q the precision of a complete row, the holes H have the covariance K = (Q_HH)⁻¹ given the rest.
The scores are then those of the filled row, and S_i = S + G_HᵀK·G_H, where S and G are a complete
row's covariance and gain. Nothing of size k² is formed for any row.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior, Traces
from rankfill._kernels import packed
from rankfill._table import Block


class _Batch(NamedTuple):
    """The g rows that have m holes."""

    rows: Ints
    holes: Ints
    """(g, m) their columns."""
    lower: Floats
    """(g, packed) K."""

    @property
    def covariances(self) -> Floats:
        """(g, m, m) K."""
        return packed.unpack(self.lower, self.holes.shape[1])

    def at_holes(self, matrix: Floats) -> Floats:
        """Return (g, m, m) entries of a (d, d) matrix."""
        return matrix[self.holes[:, :, None], self.holes[:, None, :]]


class HolePosterior(Posterior):
    """For a model with diagonal covariances."""

    def __init__(self, block: Block, model: FactorModel) -> None:
        self.model, self.given, self.block = model, block, block
        self._complete = model.complete_row
        precision, mean = self._complete.precision, model.weights @ np.append(model.score_mean, 1)
        dense = block.to_dense()
        self.seen, centred = dense.mask, dense.values - mean * dense.mask
        holed = np.flatnonzero(block.column_counts < block.n_rows)
        gradient = centred @ precision[holed].T
        counts = block.n_columns - block.row_counts.astype(np.intp)
        order = np.argsort(counts, kind="stable")
        rows, places = np.nonzero(self.seen[order[:, None], holed] == 0)
        rows, holes = order[rows], holed[places]
        fills, self._batches, end = gradient[rows, places], [], 0
        self.log_dets = self._complete.log_det + (1 - self.seen) @ np.log(model.noise)
        for m, count in zip(*np.unique(counts[counts > 0], return_counts=True), strict=True):
            span = slice(end, end := end + m * count)
            columns = holes[span].reshape(count, m)
            lower, log_dets = packed.invert_submatrices(precision, columns)
            steps = packed.packed_times(lower, np.arange(count), fills[span].reshape(count, m))
            fills[span] = -steps.ravel()
            self.log_dets[rows[span][::m]] += log_dets
            self._batches.append(_Batch(rows[span][::m], columns, lower))
        centred[rows, holes] = fills
        self.scores = np.ones((block.n_rows, model.rank + 1))
        self.scores[:, :-1] = centred @ self._complete.gain + model.score_mean

    def hole_scatter(self, columns: Ints, importance: Floats | None = None) -> Floats:
        """Sum K on some rising columns, times the rows' `importance` or weights."""
        # A column can seem complete if its holes have next to no weight. They go to a spare place.
        places, scatter = (
            np.full(self.block.n_columns, size := columns.size),
            np.zeros((size + 1,) * 2),
        )
        places[columns] = np.arange(size)
        factors = self.block.row_weights if importance is None else importance
        for rows, holes, lower in self._batches:
            packed.add_submatrices(lower, places[holes], factors[rows], scatter)
        return (scatter + np.tril(scatter, -1).T)[:size, :size]

    @cached_property
    def traces(self) -> Traces:
        gain, base = self._complete.gain, self._complete.covariance
        gram, cross = gain @ gain.T, gain @ base @ gain.T
        first = np.full(self.block.n_rows, np.trace(base))
        second = np.full(self.block.n_rows, np.sum(base**2))
        for batch in self._batches:
            added = batch.covariances @ batch.at_holes(gram)
            first[batch.rows] += np.einsum("iaa->i", added)
            second[batch.rows] += np.einsum("iab,iba->i", added, added)
            second[batch.rows] += 2 * (batch.covariances * batch.at_holes(cross)).sum(axis=(1, 2))
        return Traces(first, second)

    def residual_traces(self) -> Traces:
        return self.traces

    def hole_variances(self, coefficients: Floats) -> Floats:
        from_weights = self.model.unique_variance - self.model.noise
        variances = (1 - self.seen) @ (from_weights * coefficients**2)
        for rows, holes, lower in self._batches:
            images = packed.packed_times(lower, np.arange(rows.size), coefficients[holes])
            variances[rows] += (images * coefficients[holes]).sum(axis=1)
        return np.maximum(variances, 0.0)

    def hole_covariances(self, rows: Ints, columns: Ints) -> Floats:
        m, places = columns.size, np.full(self.block.n_rows, -1)
        places[rows], steps = np.arange(rows.size), np.arange(m)
        from_weights = np.diag((self.model.unique_variance - self.model.noise)[columns])
        covariances = np.tile(from_weights, (rows.size, 1, 1))
        for batch in self._batches:
            if (chosen := np.flatnonzero(places[batch.rows] >= 0)).size:
                first = (batch.holes[chosen] < columns[0]).sum(axis=1)[:, None, None]
                i = first + np.maximum.outer(steps, steps)
                j = first + np.minimum.outer(steps, steps)
                entries = batch.lower[chosen[:, None, None], i * (i + 1) // 2 + j]
                covariances[places[batch.rows[chosen]]] += entries
        return covariances

    def hole_scatter_times(self, right: Floats) -> Floats:
        return self.hole_scatter(np.arange(self.block.n_columns)) @ right

    def hole_squares(self) -> Floats:
        return self.hole_scatter(np.arange(self.block.n_columns)).diagonal()

    def _variances(self, at: Block | None) -> Floats:
        variances = np.zeros_like(self.seen)
        for rows, holes, lower in self._batches:
            variances[rows[:, None], holes] = lower[:, packed.repeats(holes.shape[1]) == 1]
        variances = np.maximum(variances, self.model.noise)
        return variances if at is None else at.cells_of(variances)

    def _leverages(self) -> tuple[Floats, float]:
        precision = self._complete.precision
        diagonals = np.tile(precision.diagonal(), (self.block.n_rows, 1))
        for batch in self._batches:
            with_holes = precision[batch.holes]
            diagonals[batch.rows] -= np.einsum(
                "iaj,iaj->ij", with_holes, batch.covariances @ with_holes
            )
        return self.block.cells_of(1 - self.model.noise * diagonals), 0.0
