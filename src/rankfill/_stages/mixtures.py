"""An average of Gaussian mixtures, as an expert for tables with clusters and curves.

They are learned by EM from the factor model's fills. Each covariance is shrunk towards the mean one
of its mixture, by as many rows as there are columns. The mixtures differ in size and in their
start, and their average does better than the best.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._distribution.blend import Expert
from rankfill._distribution.standardized import conditional_draw
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._kernels import mixtures as loops
from rankfill._kernels import run_in_order
from rankfill._kernels.mixtures import LANES
from rankfill._numerics.clusters import FEWEST_ROWS, nearest_centres
from rankfill._table import Block
from rankfill._validation.fit import Fit
from rankfill._validation.fold_models import Proposal

# A component has d² numbers, and a row's time grows as the cube of its holes.
_MOST_COLUMNS, _MOST_HOLES = 128, 40
# Two components need so many rows. Unasked, they are tried only with thrice as many, and with so
# many for each column and such a share of the cells that full covariances can be learned.
_FEWEST_ROWS, _ROWS_PER_COLUMN, _LEAST_OBSERVED = 20, 3, 0.25
# Jarque and Bera's statistic, which a normal column of 200 cells passes about once in 2,000,
# and which the mean over the columns seldom takes far from 2.
_NOT_NORMAL, _NOT_NORMAL_ON_AVERAGE = 35.0, 8.0
# More mixtures or sweeps of EM cost time, and hardly change the average.
_MOST_MIXTURES, _SWEEPS = 8, 6
# The folds make do with fewer components in all, so their errors are a little too large.
_COMPONENTS, _FOLD_COMPONENTS = 40, 16
# Every covariance keeps some of the factor model's, so that a column of one value stays possible.
_LINEAR_SHARE = 0.02
# Within a cluster a category often has one label, and another must not be impossible there.
_LABEL_VARIANCE, _LEAST_VARIANCE = 0.2, 1e-9
# Normal components are surer of their rows than real clusters allow, so the odds get this power.
_SHARPNESS = 0.7
# What a kernel works on at once should stay in the processor's cache.
_SCRATCH_NUMBERS = 2**18

_Arguments = tuple[Floats, Ints, Ints, Floats, Floats, Floats, Ints]


def propose_mixtures(fit: Fit) -> Fit:
    """Unasked, they are tried where they can be learned, unless the columns are normal."""
    (n, d), settings = (fit.table.n_rows, fit.table.n_columns), fit.settings
    if settings.nonlinear is False:
        return fit
    obstacles = {
        f"more than {_MOST_COLUMNS} columns, counting each label": d > _MOST_COLUMNS,
        "only one column that varies": d < 2,
        f"under {_FEWEST_ROWS} rows": n < _FEWEST_ROWS or fit.folds.size < 2,
        "columns that are never observed together": fit.learned.overlap is not None,
        "missing values that are low": settings.is_mnar and fit.table.has_bounds,
    }
    for obstacle in filter(obstacles.get, obstacles):
        if settings.nonlinear:
            warn(
                f"The table has {obstacle}, so its imputed values stay linear. Leave nonlinear out."
            )
        return fit
    if not settings.nonlinear:
        fewest_cells = n * max(_LEAST_OBSERVED * d, d - _MOST_HOLES)
        if n < _ROWS_PER_COLUMN * max(_FEWEST_ROWS, d) or fit.counts.sum() < fewest_cells:
            return fit
        statistics = _jarque_bera(fit.models.sample.sum(_power_sums))
        if statistics.max() <= _NOT_NORMAL and statistics.mean() <= _NOT_NORMAL_ON_AVERAGE:
            return fit
    report("Looking for clusters and curves")
    learn = partial(_learned, ~fit.model.are_numbers, settings.seed)
    return fit.proposing(Proposal("Gaussian mixtures", learn, bool(settings.nonlinear)))


def _power_sums(block: Block) -> Floats:
    block = block.exact()
    squares = block.values**2
    powers = block.mask, block.values, squares, squares * block.values, squares**2
    return np.array([block.column_sums(cells) for cells in powers])


def _jarque_bera(sums: Floats) -> Floats:
    mean, second, third, fourth = sums[1:] / sums[0].clip(min=1)
    variance = np.maximum(second - mean**2, 1e-12)
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistics: Floats = sums[0] * (skewness**2 + (kurtosis - 3) ** 2 / 4) / 6
    return statistics


@dataclass(frozen=True, eq=False)
class Mixtures(Expert):
    """The components of all mixtures, one mixture after another."""

    starts: Annotated[Ints, "mixture_ends"]
    """Where each mixture's components begin."""
    counts: Annotated[Floats, "clusters"]
    """The rows that each stands for."""
    means: Annotated[Floats, "clusters modelled"]
    covariances: Annotated[Floats, "clusters modelled modelled"]

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached would double the bytes sent to a worker.
        return type(self), (self.starts, self.counts, self.means, self.covariances)

    @property
    def is_consistent(self) -> bool:
        """Whether `starts` shares out all components."""
        starts = self.starts
        return bool(not starts[0] and starts[-1] == self.counts.size and np.diff(starts).min() > 0)

    def moments(self, rows: Block) -> tuple[Floats, Floats]:
        means, squares = self.conditioned(rows)[0].swapaxes(0, 1)
        return means, np.maximum(squares - means**2, 0)

    def conditioned(self, block: Block) -> tuple[Floats, Floats]:
        """Return (n, 2, d) the holes' first two moments, and (n, components) responsibilities."""
        moments = np.zeros((block.n_rows, 2, block.n_columns))
        chances = np.tile(self._lanes[2], (block.n_rows, 1))
        for span, args, swept in self._parts(block):
            loops.hole_moments(*args, _SHARPNESS, swept, chances[span], moments[span])
        return moments, chances[:, : self.counts.size]

    def products(self, block: Block) -> Floats:
        """Return (components, d + 1, d + 1) Σ E[uuᵀ] over each one's rows; u is a row and a 1."""
        size, chances = block.n_columns + 1, np.tile(self._lanes[2], (block.n_rows, 1))
        sums = np.zeros((self.counts.size, size, -(-size // LANES) * LANES))
        weights = np.array(block.row_weights)
        for span, args, swept in self._parts(block):
            loops.add_products(*args, swept, chances[span], weights[span], sums)
        sums = sums[..., :size]
        return np.where(np.tri(size, dtype=bool), sums, sums.mT)

    def redrawn(self, number: int, rng: np.random.Generator) -> Self:
        """Return one of the mixtures, with its parameters drawn from their posterior."""
        first = number % (self.starts.size - 1)
        span, d = slice(*self.starts[first : first + 2]), self.means.shape[1]
        counts, size = self.counts[span], span.stop - span.start
        # Bartlett's factor of a Wishart matrix. The prior of each covariance is worth d rows.
        factors = np.tril(rng.standard_normal((size, d, d)), -1)
        dof = counts[:, None] + 2 * d + 1 - np.arange(d)
        factors[:, np.arange(d), np.arange(d)] = np.sqrt(rng.chisquare(dof))
        roots = np.linalg.cholesky(self.covariances[span]) @ np.linalg.inv(factors).mT
        roots *= np.sqrt(counts + d)[:, None, None]
        steps = np.einsum("cab,cb->ca", roots, rng.standard_normal((size, d)))
        means = self.means[span] + steps / np.sqrt(counts)[:, None]
        return type(self)(np.array([0, size]), rng.gamma(counts), means, roots @ roots.mT)

    def drawn(self, rows: Block, uniform: Floats, normal: Floats) -> Floats:
        chances = self.conditioned(rows)[1]
        chosen, drawn = (chances.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1), 0 * normal
        for component in np.unique(chosen):
            members, covariance = chosen == component, self.covariances[component]
            centred = Mixtures(np.arange(2), np.ones(1), 0 * self.means[:1], covariance[None])
            whole = self.means[component] + normal[members] @ np.linalg.cholesky(covariance).T
            drawn[members] = conditional_draw(rows.take_rows(members), whole, centred._means)
        return drawn

    def _means(self, rows: Block) -> Floats:
        return self.moments(rows)[0]

    @cached_property
    def _lanes(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The kernels' precisions, means and offsets, and the line that gives their gradients."""
        size, d = self.means.shape
        padded = np.arange(-(-size // LANES) * LANES) % size
        roots = np.linalg.cholesky(self.covariances)
        whiten = np.linalg.inv(roots)
        precisions = whiten.mT @ whiten
        offsets = np.log(self.counts) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)

        def in_lanes(array: Floats) -> Floats:
            batches = array[padded].reshape(-1, LANES, *array.shape[1:])
            return np.ascontiguousarray(np.moveaxis(batches, 1, -1))

        at_zero = -in_lanes(np.einsum("cab,cb->ca", precisions, self.means)).ravel()
        precisions = in_lanes(precisions)
        slopes = precisions.swapaxes(0, 1).reshape(d, -1)
        return precisions, in_lanes(self.means), offsets[padded], slopes, at_zero

    def _parts(self, block: Block) -> Iterator[tuple[slice, _Arguments, Floats]]:
        """Yield a few rows at a time, with the kernels' first arguments and their scratch array."""
        precisions, means, _, slopes, at_zero = self._lanes
        dense, step = block.to_dense(), max(_SCRATCH_NUMBERS // at_zero.size, 16)
        counts = block.n_columns - block.row_counts.astype(np.intp)
        most = counts.max(initial=0) + 1
        swept, starts = np.empty((len(means), most, most | 1, LANES)), np.array(self.starts)
        for first in range(0, block.n_rows, step):
            span = slice(first, first + step)
            rows, holes = np.array(dense.values[span], order="C"), dense.mask[span] == 0
            gradients = rows @ slopes
            gradients += at_zero
            places = np.append(0, counts[span].cumsum()), np.nonzero(holes)[1].copy()
            components = gradients.reshape(-1, *means.shape), precisions, means, starts
            yield span, (rows, *places, *components), swept


@dataclass(frozen=True, eq=False)
class _Prior:
    """What turns the sums of `Mixtures.products` into mixtures."""

    covariance: Floats
    are_labels: Bools

    def updated(self, starts: Ints, sums: Floats) -> Mixtures:
        d, parts = len(self.covariance), []
        for first, last in pairwise(starts):
            mixture = sums[first:last]
            # A smaller cluster would be little more than a row of the table.
            mixture = mixture[mixture[:, -1, -1] >= min(FEWEST_ROWS, mixture[:, -1, -1].max())]
            counts = mixture[:, -1, -1].clip(min=1e-9)
            means = mixture[:, -1, :-1] / counts[:, None]
            scatters = mixture[:, :-1, :-1] - mixture[:, -1, :-1, None] * means[:, None]
            pooled = (1 - _LINEAR_SHARE) * scatters.sum(axis=0) / counts.sum()
            pooled += _LINEAR_SHARE * self.covariance
            parts.append((counts, means, (scatters + d * pooled) / (counts + d)[:, None, None]))
        counts, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        least = _LEAST_VARIANCE * covariances.diagonal(axis1=1, axis2=2).max(axis=1).clip(min=1)
        added = np.where(self.are_labels, _LABEL_VARIANCE, least[:, None])
        covariances[:, np.arange(d), np.arange(d)] += added
        return Mixtures(np.cumsum([0, *(len(p[0]) for p in parts)]), counts, means, covariances)


def _learned(
    are_labels: Bools, seed: int, rows: Block, model: FactorModel, is_final: bool
) -> Mixtures:
    assert rows.weights is not None
    posterior = infer(replace(rows, weights=None), model)
    filled, rng = rows.overlay(posterior.fitted()), np.random.default_rng([seed, 1])
    from_holes = posterior.hole_scatter_times(np.eye(rows.n_columns)) / max(rows.n_rows, 1)
    prior = _Prior(model.loadings @ model.loadings.T + np.diag(model.unique_variance), are_labels)
    sizes = _sizes(rows.weights.sum(), _COMPONENTS if is_final else _FOLD_COMPONENTS)
    sums = [
        each for size in sizes for each in _first_sums(filled, from_holes, rows.weights, size, rng)
    ]
    mixtures = prior.updated(np.cumsum([0, *sizes]), np.array(sums))
    # An even number of parts keeps two threads busy.
    count = 2 * (1 + 4 * rows.values.size // _SCRATCH_NUMBERS)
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
    for members in (clusters == cluster for cluster in range(size)):
        products = (rows[members].T * weights[members]) @ rows[members]
        products[:-1, :-1] += products[-1, -1] * from_holes
        yield products


def _sizes(n_rows: float, n_components: int) -> list[int]:
    """Return the mixtures' numbers of components, which grow with the root of the rows."""
    most = np.clip(np.sqrt(n_rows) / 2.2, 2, 32)
    sizes = np.maximum(np.round(most * np.resize([0.75, 0.35, 1, 0.5], _MOST_MIXTURES)), 2)
    # One mixture for every ten components, or more if they are small.
    count = max(np.count_nonzero(sizes.cumsum() <= n_components), round(n_components / 10))
    return [int(size) for size in sizes[:count]]
