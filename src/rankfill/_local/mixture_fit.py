"""Learn Gaussian mixtures of a standardised table by EM, from the factor model's fills.

Each covariance is drawn towards the mean one of its mixture, by as many rows as there are columns.
The mixtures differ in size and in their start, and their average does better than the best.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, pairwise
from typing import Self

import numpy as np

from rankfill._kernels import run_in_order
from rankfill._local.clusters import FEWEST_ROWS, nearest_centres
from rankfill._model import FactorModel, infer
from rankfill._model.local import exact_rows
from rankfill._model.mixtures import Mixtures
from rankfill._observed import Block, stack, uniform_hash
from rankfill._progress import report
from rankfill._types import Bools, Floats, Ints
from rankfill._validation.fold_models import FoldModels

MOST_COLUMNS = 128
_MOST_ROWS, _MOST_CELLS = 10_000, 2**17
_COMPONENTS, _MOST_MIXTURES, _SWEEPS = 40, 8, 6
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
    """The mixtures of all rows, and for each fold those that have unlearned its rows."""

    whole: Mixtures
    blocks: list[Block]
    """A sample of the rows, by fold."""
    starts: Ints
    sums: list[Floats]
    """What each fold added to `whole`, whose components then had these `starts`."""
    prior: _Prior
    found: dict[int, Mixtures]

    @classmethod
    def of(cls, models: FoldModels, are_labels: Bools, row_weights: Floats | None) -> Self:
        """Learn them from a sample of the rows, of a size that does not grow with the table."""
        report("Looking for clusters and curves")
        table, model, folds = models.table, models.model, models.folds
        share = min(_MOST_ROWS, _MOST_CELLS / table.n_columns) / table.n_rows
        posterior = infer(stack(table.sum(_sampled, share, folds.seed)).to_dense(), model)
        rows = exact_rows(posterior)
        weights = np.ones(rows.n_rows) if row_weights is None else row_weights[rows.rows]
        rows = replace(rows, weights=weights)
        prior = _Prior(_covariance(model), are_labels)
        from_holes = posterior.hole_scatter_times(np.eye(table.n_columns)) / rows.n_rows
        filled = rows.overlay(posterior.fitted())
        mixtures = prior.updated(*_first_sums(filled, weights, from_holes, folds.seed))
        blocks = [folds.rows_of(rows, fold) for fold in range(folds.count)]
        for _ in range(_SWEEPS):
            starts, sums = mixtures.starts, list(run_in_order(mixtures.products, blocks))
            mixtures = prior.updated(starts, np.sum(sums, axis=0))
        return cls(mixtures, blocks, starts, sums, prior, {})

    def without(self, fold: int) -> Mixtures:
        """Take a fold's sums out, and sweep once more, since its rows also shaped the others'."""
        if fold not in self.found:
            others = partial(_all_but, fold)
            mixtures = self.prior.updated(self.starts, np.sum(others(self.sums), axis=0))
            sums = list(run_in_order(mixtures.products, others(self.blocks)))
            self.found[fold] = self.prior.updated(mixtures.starts, np.sum(sums, axis=0))
        return self.found[fold]


def _all_but(place: int, items: list) -> list:  # type: ignore[type-arg]
    return items[:place] + items[place + 1 :]


def _sampled(block: Block, share: float, seed: int) -> list[Block]:
    chosen = uniform_hash(seed, "mixtures", block.rows) < share
    return [block.take_rows(chosen & (block.row_counts > 0))]


def _covariance(model: FactorModel) -> Floats:
    return model.loadings @ model.loadings.T + np.diag(model.unique_variance)


def _sizes(n_rows: float) -> list[int]:
    """Return the mixtures' numbers of components, which grow with the root of the rows."""
    most, sizes = np.clip(np.sqrt(n_rows) / 2.2, 2, 32), []
    for share in cycle((1, 0.5, 0.75, 0.25)):
        sizes.append(max(round(share * most), 2))
        if len(sizes) == _MOST_MIXTURES or (len(sizes) >= 4 and sum(sizes) > _COMPONENTS - 4):
            break
    return sizes


def _first_sums(
    filled: Floats, weights: Floats, from_holes: Floats, seed: int
) -> tuple[Ints, Floats]:
    """Cluster the filled rows by k-means, with the columns weighted at random for each mixture."""
    rng, (n, d) = np.random.default_rng([seed, 1]), filled.shape
    rows, sizes, sums = np.column_stack([filled, np.ones(n)]), _sizes(weights.sum()), []
    for size in sizes:
        clusters = nearest_centres(filled * rng.lognormal(0, 0.5, d), size, rng)
        for own in (clusters == cluster for cluster in range(size)):
            products = (rows[own].T * weights[own]) @ rows[own]
            products[:-1, :-1] += products[-1, -1] * from_holes
            sums.append(products)
    return np.cumsum([0, *sizes]), np.array(sums)
