"""Learn Gaussian mixtures of a standardised table by EM, from the factor model's fills.

Each covariance is drawn towards the mean one of its mixture, by as many rows as there are columns.
The mixtures differ in size and in their start, and their average does better than the best.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.local import exact_rows
from rankfill._distribution.mixtures import Mixtures
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._kernels import run_in_order
from rankfill._numerics.clusters import FEWEST_ROWS, nearest_centres
from rankfill._table import Block, stack, uniform_hash
from rankfill._table.folds import Folds
from rankfill._validation.fold_models import FoldModels

MOST_COLUMNS = 128
_MOST_ROWS, _MOST_CELLS, _CELLS_FOR_TWO_THREADS = 10_000, 2**18, 2**16
_MOST_MIXTURES, _SWEEPS = 8, 6
# The folds make do with fewer components in all, so their errors are a little too large.
_COMPONENTS, _FOLD_COMPONENTS = 40, 16
# Every covariance keeps some of the factor model's, so that a column of one value stays possible.
_LINEAR_SHARE = 0.02
# Within a cluster a category often has one label, and another must not be impossible there.
_LABEL_VARIANCE, _LEAST_VARIANCE = 0.2, 1e-9


@dataclass(frozen=True, eq=False)
class _Prior:
    """What turns the sums of `Mixtures.products` into mixtures."""

    covariance: Floats
    are_labels: Bools

    def updated(self, starts: Ints, sums: Floats) -> Mixtures:
        d, parts = len(self.covariance), []
        for first, last in pairwise(starts):
            own = sums[first:last]
            # A smaller cluster would be little more than a row of the table.
            own = own[own[:, -1, -1] >= min(FEWEST_ROWS, own[:, -1, -1].max())]
            counts = own[:, -1, -1].clip(min=1e-9)
            means = own[:, -1, :-1] / counts[:, None]
            scatters = own[:, :-1, :-1] - own[:, -1, :-1, None] * means[:, None]
            pooled = (1 - _LINEAR_SHARE) * scatters.sum(axis=0) / counts.sum()
            pooled += _LINEAR_SHARE * self.covariance
            parts.append((counts, means, (scatters + d * pooled) / (counts + d)[:, None, None]))
        counts, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        least = _LEAST_VARIANCE * covariances.diagonal(axis1=1, axis2=2).max(axis=1).clip(min=1)
        added = np.where(self.are_labels, _LABEL_VARIANCE, least[:, None])
        covariances[:, np.arange(d), np.arange(d)] += added
        return Mixtures(np.cumsum([0, *(len(p[0]) for p in parts)]), counts, means, covariances)


@dataclass(frozen=True, eq=False)
class FoldMixtures:
    """Learns from a sample of the rows, whose size does not grow with the table."""

    rows: Block
    model: FactorModel
    folds: Folds
    are_labels: Bools
    _found: dict[int, Mixtures] = field(default_factory=dict)

    @classmethod
    def of(cls, models: FoldModels, are_labels: Bools, row_weights: Floats | None) -> Self:
        """Draw the sample."""
        report("Looking for clusters and curves")
        table, model, folds = models.table, models.model, models.folds
        share = min(_MOST_ROWS, _MOST_CELLS / table.n_columns) / table.n_rows
        posterior = infer(stack(table.sum(_sampled, share, folds.seed)).to_dense(), model)
        rows = exact_rows(posterior)
        weights = np.ones(rows.n_rows) if row_weights is None else row_weights[rows.rows]
        return cls(replace(rows, weights=weights), model, folds, are_labels)

    def whole(self) -> Mixtures:
        """Return the mixtures of all rows."""
        return self._learned(self.rows, self.model, _COMPONENTS)

    def without(self, fold: int, model: FactorModel) -> Mixtures:
        """Learn afresh, from the fills of the fold's own `model`.

        Any other start would remember the fold's cells, above all in a column that has few.
        """
        if fold not in self._found:
            others = self.folds.assign(self.rows.rows) != fold
            rows = self.rows.take_rows(others | ~others.any())
            self._found[fold] = self._learned(rows, model, _FOLD_COMPONENTS)
        return self._found[fold]

    def _learned(self, rows: Block, model: FactorModel, n_components: int) -> Mixtures:
        assert rows.weights is not None
        posterior = infer(replace(rows, weights=None), model)
        filled, rng = rows.overlay(posterior.fitted()), np.random.default_rng([self.folds.seed, 1])
        from_holes = posterior.hole_scatter_times(np.eye(rows.n_columns)) / max(rows.n_rows, 1)
        prior = _Prior(_covariance(model), self.are_labels)
        sizes = _sizes(rows.weights.sum(), n_components)
        sums = [
            products
            for size in sizes
            for products in _first_sums(filled, from_holes, rows.weights, size, rng)
        ]
        mixtures = prior.updated(np.cumsum([0, *sizes]), np.array(sums))
        count = 2 * (1 + rows.values.size // _CELLS_FOR_TWO_THREADS)
        parts = [rows.take_rows(part) for part in np.array_split(np.arange(rows.n_rows), count)]
        for _ in range(_SWEEPS):
            total = reduce(np.add, run_in_order(mixtures.products, parts))
            mixtures = prior.updated(mixtures.starts, total)
        return mixtures


def _first_sums(
    filled: Floats, from_holes: Floats, weights: Floats, size: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Cluster the filled rows by k-means, with the columns weighted at random.

    `from_holes` is (d, d) the mean covariance of a row about its filled self.
    """
    clusters = nearest_centres(filled * rng.lognormal(0, 0.5, filled.shape[1]), size, rng)
    rows = np.column_stack([filled, np.ones(len(filled))])
    for own in (clusters == cluster for cluster in range(size)):
        products = (rows[own].T * weights[own]) @ rows[own]
        products[:-1, :-1] += products[-1, -1] * from_holes
        yield products


def _sampled(block: Block, share: float, seed: int) -> list[Block]:
    chosen = uniform_hash(seed, "mixtures", block.rows) < share
    return [block.take_rows(chosen & (block.row_counts > 0))]


def _covariance(model: FactorModel) -> Floats:
    return model.loadings @ model.loadings.T + np.diag(model.unique_variance)


def _sizes(n_rows: float, n_components: int) -> list[int]:
    """Return the mixtures' numbers of components, which grow with the root of the rows."""
    most = np.clip(np.sqrt(n_rows) / 2.2, 2, 32)
    sizes = np.maximum(np.round(most * np.resize([0.75, 0.35, 1, 0.5], _MOST_MIXTURES)), 2)
    # One mixture for every ten components, or more if they are small.
    count = max(np.count_nonzero(sizes.cumsum() <= n_components), round(n_components / 10))
    return [int(size) for size in sizes[:count]]
