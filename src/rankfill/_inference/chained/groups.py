"""What the rows of a group share: a random intercept, or a value that they all have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.normal import ridge

_FEWEST_DONORS = 20


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, numbered from 0 without gaps."""

    labels: Ints

    @cached_property
    def sizes(self) -> Ints:
        """The rows of each group."""
        return np.bincount(self.labels)

    @cached_property
    def firsts(self) -> Ints:
        """The first row of each."""
        return np.unique(self.labels, return_index=True)[1]

    @cached_property
    def _members(self) -> sparse.csr_array:
        n = self.labels.size
        return sparse.csr_array((np.ones(n), (self.labels, np.arange(n))))

    def rows_of(self, groups: Ints) -> Ints:
        """Return the rows of some groups, one group after another."""
        return np.asarray(self._members[groups].indices, np.intp)

    def sums(self, values: Floats) -> Floats:
        """Add up (n, m) values to (groups, m)."""
        return np.asarray(self._members @ values)

    def means(self, values: Floats, seen: Bools | None = None) -> Floats:
        """Average them, over the rows that are `seen`. A group without any has 0."""
        if seen is None:
            return self.sums(values) / self.sizes[:, None]
        return self.sums(values * seen[:, None]) / np.maximum(self.counts(seen), 1)[:, None]

    def counts(self, seen: Bools) -> Floats:
        """Count those rows."""
        return np.bincount(self.labels, seen).astype(np.float64)

    def shared(self, values: Floats, seen: Bools) -> Floats:
        """Return for each row a value that its group has among the `seen`, or else NaN."""
        by_group = np.full(self.sizes.size, np.nan)
        by_group[self.labels[seen]] = values[seen]
        return by_group[self.labels]


def fit_intercepts(
    response: Floats, design: Floats, seen: Bools, groups: Grouping, rng: np.random.Generator
) -> Floats:
    """Fit a linear mixed model of (n, m) features by moments, to a bootstrap of the groups.

    Return (2p + 2, m): the slopes within groups, those on the groups' mean predictors (Mundlak's
    terms), and the variances between and within groups.
    """
    counts, labels, p = groups.counts(seen), groups.labels, design.shape[1]
    has_cells, n_groups = counts > 0, int(np.count_nonzero(counts))
    weights = rng.exponential(size=counts.size) * has_cells
    weights *= n_groups / weights.sum()
    x, y = (each - groups.means(each, seen)[labels] for each in (design, response))
    within = ridge(x[seen], y[seen], np.ones(seen.sum()), 1.0)
    # One row of the column's whole variance stands in where no group has two cells.
    squares = ((y - x @ within)[seen] ** 2).sum(axis=0) + response[seen].var(axis=0) / seen.sum()
    noise = squares / max(int(seen.sum()) - n_groups - p + 1, 1)
    levels, context = groups.means(response - design @ within, seen), groups.means(design)
    # The first predictor is the constant, which is made large to escape the penalty.
    context[:, 0] *= 1e3
    between = ridge(context, levels, weights, max(p - 1, 1))
    scatter = weights @ (levels - context @ between) ** 2 / max(n_groups - 1, 1)
    between[0] *= 1e3
    variance = np.maximum(scatter - noise * np.mean(1 / counts[has_cells]), 0)
    return np.vstack([within, between, variance, noise])


def drawn_intercepts(
    parameters: Floats,
    response: Floats,
    design: Floats,
    seen: Bools,
    groups: Grouping,
    normal: Floats,
) -> Floats:
    """Draw each group's effect given its observed cells, by (groups, m) normal numbers: (n, m)."""
    (within, between), (variance, noise) = np.split(parameters[:-2], 2), parameters[-2:]
    expected, counts = groups.means(design) @ between, groups.counts(seen)[:, None]
    reliability = counts * variance / (counts * variance + noise)
    effects = reliability * (groups.means(response - design @ within, seen) - expected)
    effects += np.sqrt((1 - reliability) * variance) * normal
    # Effects need not be normal, so a group without cells takes another group's.
    donors, empty = np.flatnonzero(counts), counts[:, 0] == 0
    if donors.size >= _FEWEST_DONORS:
        effects[empty] = effects[donors[(special.ndtr(normal[empty, 0]) * donors.size).astype(int)]]
    return np.asarray(expected + effects)[groups.labels]
