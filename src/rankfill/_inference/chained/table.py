"""A table while its holes are drawn, with the features and the factor scores of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.basis import Basis, Indicators, Scales
from rankfill._inference.chained.groups import Grouping
from rankfill._kernels.chained import gathered_design, put_features
from rankfill._table import Block

_MOST_SCORES, _ROUNDS = 20, 3
# A few related columns must not make a factor, which would hide their relation from the selection.
# So a component must clear the edge by this factor, and a feature keeps this share as noise.
_MARGIN, _LEAST_NOISE = 2.0, 0.05


class Incomplete(NamedTuple):
    """Rows in the table's units. Both fields are (n, d)."""

    values: Floats
    """NaN in a hole, and the limit in a censored cell."""
    sides: Floats
    """−1 where a cell is at most its value, 1 where at least, and otherwise 0."""

    @classmethod
    def of(cls, block: Block) -> Self:
        """Return a block's rows."""
        block = block.to_dense()
        sides = np.zeros(block.values.shape) if block.bounds is None else block.bounds[0]
        return cls(block.nan_filled(), sides)

    @property
    def are_exact(self) -> Bools:
        """The cells that are not drawn."""
        return ~np.isnan(self.values) & np.equal(self.sides, 0)

    def deduced(self, groups: Grouping, columns: list[int]) -> Self:
        """Fill the holes of columns that are constant within groups, from the groups' cells."""
        values, exact = self.values.copy(), self.are_exact
        for j in columns:
            shared = groups.shared(values[:, j], exact[:, j])
            values[:, j] = np.where(np.isnan(values[:, j]), shared, values[:, j])
        return self._replace(values=values)


@dataclass(frozen=True, eq=False)
class Features:
    """The features of all columns side by side, and their principal axes."""

    bases: list[Annotated[Basis, "apart"]]
    axes: Annotated[Floats, "features scores"]

    @classmethod
    def of(cls, table: Incomplete, are_labels: Bools, completed: Floats) -> Self:
        """Learn them from the exact cells, and the axes from a first completion."""
        bases: list[Basis] = []
        for values, sides, exact, has_labels in zip(
            table.values.T, table.sides.T, table.are_exact.T, are_labels, strict=True
        ):
            n_levels = np.unique(values[exact]).size
            if not n_levels:
                bases.append(Indicators(np.zeros(1), np.ones(1)))
            elif has_labels or n_levels < (2 if sides.any() else 3):
                bases.append(Indicators.of(values[exact]))
            else:
                bases.append(Scales.of(values[exact], (sides < 0).sum(), (sides > 0).sum()))
        features = cls(bases, np.zeros((0, 0)))
        return replace(features, axes=_factor_axes(features(completed) * features.are_main))

    @cached_property
    def sources(self) -> Ints:
        """(features,) the column of each."""
        return np.repeat(np.arange(len(self.bases)), [basis.size for basis in self.bases])

    @cached_property
    def are_numbers(self) -> Bools:
        """(features,) which are no indicators."""
        return np.array([isinstance(basis, Scales) for basis in self.bases])[self.sources]

    @cached_property
    def are_main(self) -> Bools:
        """(features,) all but the plain scale of a skewed column, which its extremes dominate."""
        return np.logical_or(np.diff(self.sources, append=-1), ~self.are_numbers)

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's features."""
        ends = np.cumsum([basis.size for basis in self.bases]).tolist()
        return [slice(end - basis.size, end) for end, basis in zip(ends, self.bases, strict=True)]

    def __call__(self, values: Floats) -> Floats:
        """Turn (n, d) complete rows into (n, features)."""
        return np.hstack([basis(values[:, j]) for j, basis in enumerate(self.bases)])


def _factor_axes(features: Floats) -> Floats:
    """Return the axes above the Marchenko–Pastur edge of pure noise, scaled to unit scores.

    That edge needs equal noise. So, as in factor analysis, each feature is divided by what the
    components leave of it, and they are found again.
    """
    centred = features - features.mean(axis=0)
    whole = (centred**2).mean(axis=0)
    n, d = len(features), int(np.count_nonzero(whole))
    if min(n, d) < 2:
        return np.zeros((features.shape[1], 0))
    noises, most = whole, min(_MOST_SCORES, n - 1, d - 1)
    for _ in range(_ROUNDS):
        scales = np.divide(1, np.sqrt(noises), out=np.zeros(noises.size), where=whole > 0)
        sizes, axes = randomized_svd(centred * scales, most, random_state=0)[1:]
        variances = sizes**2 / n
        # Each is compared with the noise that is left once it and the earlier ones are taken out.
        left = (whole @ scales**2 - variances.cumsum()) / (d - 1 - np.arange(sizes.size))
        k = np.minimum.accumulate(
            variances > _MARGIN * left * (1 + np.sqrt(d / n)) ** 2 + 1e-9
        ).sum()
        signals = variances - left[max(k - 1, 0)]
        noises = np.maximum(whole - noises * (signals[:k] @ axes[:k] ** 2), _LEAST_NOISE * whole)
    signs = np.sign(axes[np.arange(k), np.abs(axes[:k]).argmax(axis=1)])
    return np.ascontiguousarray(scales[:, None] * axes[:k].T * signs / np.sqrt(variances[:k]))


class Completed:
    """The present state of a chain."""

    def __init__(self, features: Features, values: Floats) -> None:
        self.features, self.values = features, values.copy()
        self.expanded = np.ascontiguousarray(features(values))
        self.scores = self.expanded @ features.axes

    def put(self, rows: Ints, column: int, values: Floats) -> None:
        """Replace some cells of a column."""
        first, new = self.features.spans[column].start, self.features.bases[column](values)
        put_features(self.expanded, self.scores, self.features.axes, rows, first, new)
        self.values[rows, column] = values

    def design(self, rows: Ints, column: int, predictors: Ints, n_scores: int) -> Floats:
        """Return a 1, some features, and the leading scores without the column's own part."""
        span, state = self.features.spans[column], (self.expanded, self.scores, self.features.axes)
        return gathered_design(*state, rows, predictors, span.start, span.stop, n_scores)
