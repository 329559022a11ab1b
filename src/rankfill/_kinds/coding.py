"""The map between a table's columns and the working columns that are modelled.

A numeric column is one working column, and a category is its contrasts. Users see a third form, the
expanded columns, in which a category is an indicator for each of its classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from rankfill._kinds.category import Category
from rankfill._kinds.cellwise import replaced
from rankfill._kinds.scales import Scales
from rankfill._kinds.support import Support
from rankfill._observed import Block
from rankfill._observed.labels import Labels
from rankfill._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Coding:
    """Of d columns. In a block, a text label is its position among the column's `labels`."""

    kinds: list[str]
    scales: Scales
    support: Support
    categories: list[Category] = field(default_factory=list)
    labels: Labels = field(default_factory=dict)

    @classmethod
    def real(cls, d: int) -> Self:
        """Return the coding that changes nothing."""
        return cls(["real"] * d, Scales.logarithms(np.zeros(d, bool)), Support.unbounded(d))

    @property
    def is_identity(self) -> bool:
        """Whether the working columns are the table's own."""
        return not (self.categories or self.scales.used.any())

    @cached_property
    def columns(self) -> Ints:
        """(d,) their positions."""
        return np.arange(len(self.kinds))

    @cached_property
    def are_categories(self) -> Bools:
        """(d,)."""
        return np.isin(self.columns, [category.column for category in self.categories])

    @cached_property
    def are_measured(self) -> Bools:
        """(d,) the columns that hold neither labels nor steps, so that a cell can be far off."""
        return ~np.isin(self.kinds, ["category", "ordinal"])

    @cached_property
    def sources(self) -> Ints:
        """(working,) the column that each comes from."""
        return self._repeated(axis=1)

    @cached_property
    def expanded_sources(self) -> Ints:
        """(expanded,) the column that each comes from."""
        return self._repeated(axis=0)

    @cached_property
    def are_contrasts(self) -> Bools:
        """(working,)."""
        return self.are_categories[self.sources]

    @cached_property
    def firsts(self) -> Ints:
        """(d,) each column's first working column."""
        return np.searchsorted(self.sources, self.columns)

    def as_asked(self) -> list[str | tuple[float, float]]:
        """Return the kinds as the option `kinds` spells them."""
        ranges = zip(self.support.low.tolist(), self.support.high.tolist(), strict=True)
        return [
            ends if kind == "range" else kind for kind, ends in zip(self.kinds, ranges, strict=True)
        ]

    def span(self, category: Category) -> slice:
        """Return a category's working columns."""
        first = int(self.firsts[category.column])
        return slice(first, first + category.contrasts.shape[1])

    def values_of(self, category: Category) -> Floats:
        """Return (labels,) the numbers that stand for a category's labels in a block."""
        return self.support.levels.values[self.support.levels.span(category.column)]

    def labels_of(self, column: int) -> Sequence[Any]:
        """Return the labels or the levels of a column, as the user has them."""
        values = self.support.levels.values[self.support.levels.span(column)]
        return self.labels.get(column, values.tolist())

    def numbers(self, working: Floats) -> Floats:
        """Return the table's columns along the last axis. Those of categories mean nothing."""
        return working[..., self.firsts] if self.categories else working

    def summed(self, parts: Floats) -> Floats:
        """Add up (n, working) figures by the column that they come from."""
        return np.add.reduceat(parts, self.firsts, axis=1) if self.categories else parts

    def unseen(self, block: Block) -> Bools:
        """Tell, as a cell array, where a category has a value that is none of its labels."""
        columns, levels = block.by_column(self.columns), self.support.levels

        def label(values: Floats, j: Ints) -> Floats:
            return levels.values[levels.at_or_below(values, j)]

        labels = replaced(self.are_categories[columns], label, block.values, columns)
        unseen: Bools = (labels != block.values) & (block.mask > 0)
        return unseen

    def encode(self, block: Block) -> Block:
        """Return a block's working columns. It must have no unseen label."""
        if self.is_identity:
            return block
        block = self.scales.applied(block)
        if not self.categories:
            return block
        values, columns = block.values, block.by_column(self.columns)
        starts, table = self._contrasts

        def start(labels: Floats, j: Ints) -> Floats:
            return starts[self.support.levels.at_or_below(labels, j)]

        def contrast(first: Floats, j: Ints) -> Floats:
            return table[first.astype(np.intp) + j - self.firsts[self.sources[j]]]

        values = replaced(self.are_categories[columns], start, values, columns)
        block = block.with_values(values).repeat_columns(np.bincount(self.sources))
        working = block.by_column(np.arange(block.n_columns))
        values = replaced(self.are_contrasts[working], contrast, block.values, working)
        return block.with_values(values * block.mask)

    def fills(self, working: Floats, columns: Ints, spreads: Floats | None) -> Floats:
        """Return the fills of numbers whose working values are normal. Scales need `spreads`."""
        means = working if spreads is None else self.scales.means(working, columns, spreads)
        return self.support.fills(means, columns)

    @cached_property
    def expansion(self) -> Any:
        """The sparse (expanded, working) matrix that turns expanded rows into working ones."""
        numeric = np.flatnonzero(~self.are_categories)
        firsts = np.searchsorted(self.expanded_sources, self.columns)
        parts = [(np.ones(numeric.size), firsts[numeric], self.firsts[numeric])]
        for category in self.categories:
            rows, columns = np.indices(category.contrasts.shape).reshape(2, -1)
            j = category.column
            parts.append((category.contrasts.ravel(), rows + firsts[j], columns + self.firsts[j]))
        values, *places = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values, places), (self.expanded_sources.size, self.sources.size))

    @cached_property
    def expanded_shares(self) -> Floats:
        """(expanded,) the share of each class, and 1 for a number."""
        shares = np.ones(self.expanded_sources.size)
        for category in self.categories:
            shares[self.expanded_sources == category.column] = category.class_shares
        return shares

    def expanded_slopes(self, slopes: Floats) -> Floats:
        """Turn (t, working) slopes into those of the expanded columns. A label's average 0."""
        return np.ascontiguousarray(slopes @ self.expansion.T) if self.categories else slopes

    def working_slopes(self, slopes: Floats) -> Floats:
        """Undo `expanded_slopes`."""
        return (slopes * self.expanded_shares) @ self.expansion if self.categories else slopes

    def expanded_sizes(self, divisors: Floats) -> Floats:
        """Turn (working,) divisors into expanded ones. An indicator's is the root of its share."""
        sizes: Floats = self.numbers(divisors)[self.expanded_sources]
        return np.where(
            self.are_categories[self.expanded_sources], self.expanded_shares**0.5, sizes
        )

    def expanded_axes(self, axes: Floats) -> Floats:
        """Turn (k, working) orthonormal rows into those of the scaled expanded columns."""
        return self.expanded_slopes(axes) * self.expanded_shares**0.5

    def expanded_rows(self, working: Floats) -> Floats:
        """Return the expanded form of rows."""
        indicators = self.are_categories[self.expanded_sources]
        return self.expanded_shares * (indicators + self.expanded_slopes(working))

    def _repeated(self, axis: int) -> Ints:
        counts = np.ones(len(self.kinds), np.intp)
        for category in self.categories:
            counts[category.column] = category.contrasts.shape[axis]
        return np.repeat(self.columns, counts)

    @cached_property
    def _contrasts(self) -> tuple[Floats, Floats]:
        """All contrasts in one list, and for each level the place where its own begin."""
        starts, end = np.zeros(self.support.levels.values.size), 0
        for category in self.categories:
            places = self.support.levels.span(category.column)
            starts[places] = end + category.classes * category.contrasts.shape[1]
            end += category.contrasts.size
        return starts, np.concatenate([category.contrasts.ravel() for category in self.categories])
