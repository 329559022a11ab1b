"""An average of Gaussian mixtures, as the law of a standardised row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import mixtures as loops
from rankfill._kernels.mixtures import LANES
from rankfill._table import Block

# Normal components are surer of their rows than real clusters allow, so the odds get this power.
_SHARPNESS = 0.7
_SCRATCH_NUMBERS = 2**18

_Arguments = tuple[Floats, Ints, Ints, Floats, Floats, Floats, Ints]


class HoleMoments(NamedTuple):
    """Of the holes of some rows; the observed cells' are zero."""

    means: Floats
    variances: Floats
    chances: Floats
    """(n, components) that the row is of each, within its mixture."""


@dataclass(frozen=True, eq=False)
class Mixtures:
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

    def moments(self, block: Block) -> HoleMoments:
        """Return the law of each hole, given its row."""
        moments = np.zeros((block.n_rows, 2, block.n_columns))
        chances = np.tile(self._lanes[2], (block.n_rows, 1))
        for span, args, swept in self._parts(block):
            loops.hole_moments(*args, _SHARPNESS, swept, chances[span], moments[span])
        means, squares = moments.swapaxes(0, 1)
        return HoleMoments(means, np.maximum(squares - means**2, 0), chances[:, : self.counts.size])

    def products(self, block: Block) -> Floats:
        """Return (components, d + 1, d + 1) Σ E[uuᵀ] over each one's rows; u is a row and a 1."""
        size, chances = block.n_columns + 1, np.tile(self._lanes[2], (block.n_rows, 1))
        sums = np.zeros((self.counts.size, size, size))
        weights = np.ones(block.n_rows) if block.weights is None else np.array(block.weights)
        for span, args, swept in self._parts(block):
            loops.add_products(*args, swept, chances[span], weights[span], sums)
        return sums + np.tril(sums, -1).mT

    def redrawn(self, number: int, rng: np.random.Generator) -> Self:
        """Return one of the mixtures, with its parameters drawn from their posterior."""
        first = number % (self.starts.size - 1)
        own, d = slice(*self.starts[first : first + 2]), self.means.shape[1]
        counts, size = self.counts[own], own.stop - own.start
        # Bartlett's factor of a Wishart matrix. The prior of each covariance is worth d rows.
        factors = np.tril(rng.standard_normal((size, d, d)), -1)
        dof = counts[:, None] + 2 * d + 1 - np.arange(d)
        factors[:, np.arange(d), np.arange(d)] = np.sqrt(rng.chisquare(dof))
        roots = np.linalg.cholesky(self.covariances[own]) @ np.linalg.inv(factors).mT
        roots *= np.sqrt(counts + d)[:, None, None]
        steps = np.einsum("cab,cb->ca", roots, rng.standard_normal((size, d)))
        means = self.means[own] + steps / np.sqrt(counts)[:, None]
        return type(self)(np.array([0, size]), rng.gamma(counts), means, roots @ roots.mT)

    def drawn_rows(self, block: Block, luck: Floats, normal: Floats) -> Floats:
        """Draw the holes from a single mixture, by (n,) uniform and (n, d) normal numbers."""
        chosen = (self.moments(block).chances.cumsum(axis=1)[:, :-1] < luck[:, None]).sum(axis=1)
        drawn = np.empty_like(normal)
        for component in np.unique(chosen):
            own, covariance = chosen == component, self.covariances[component]
            # A whole row is drawn, and moved by the fill of its differences from the cells.
            rows = self.means[component] + normal[own] @ np.linalg.cholesky(covariance).T
            rest = block.take_rows(own)
            rest = replace(rest, values=rest.values - rest.cells_of(rows))
            centred = Mixtures(np.arange(2), np.ones(1), 0 * rows[:1], covariance[None])
            drawn[own] = rows + centred.moments(rest).means
        return drawn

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
            laws = gradients.reshape(-1, *means.shape), precisions, means, starts
            yield span, (rows, *places, *laws), swept
