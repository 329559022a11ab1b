"""The map between a table's columns and the working columns that are modelled.

A numeric column is one working column, a category is its contrasts, an angle is its cosine and its
sine, a date is its trend and its cycles, and an identifier is its labels' effects. Users see a
third form, the expanded columns, in which a category is an indicator for each of its classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block
from rankfill._table.identifiers import Identifier
from rankfill._table.kinds import angles as circle
from rankfill._table.kinds.category import POOL, Category
from rankfill._table.kinds.cellwise import replaced
from rankfill._table.kinds.dates import Calendar
from rankfill._table.kinds.levels import Levels
from rankfill._table.kinds.support import Support
from rankfill._table.kinds.transforms import Transforms
from rankfill._table.labels import Labels, OpenLabels


@dataclass(frozen=True, eq=False)
class Coding:
    """Of d columns. In a block, a text label is its position among the column's `labels`.

    A label that is not listed is negative there. It belongs to its category's pool of rare labels
    if there is one, and is otherwise *unseen*: the model takes it for a hole.
    """

    kinds: list[str]
    transforms: Transforms
    support: Support
    categories: list[Category] = field(default_factory=list)
    labels: Labels = field(default_factory=dict)
    dates: list[Calendar] = field(default_factory=list)
    identifiers: list[Identifier] = field(default_factory=list)

    @classmethod
    def real(cls, d: int) -> Self:
        """Return the coding that changes nothing."""
        return cls(["real"] * d, Transforms.logarithms(np.zeros(d, bool)), Support.unbounded(d))

    @property
    def is_identity(self) -> bool:
        """Whether the working columns are the table's own."""
        return not (self._is_wider or self.transforms.used.any())

    @cached_property
    def columns(self) -> Ints:
        """(d,) their positions."""
        return np.arange(len(self.kinds))

    @cached_property
    def are_categories(self) -> Bools:
        """(d,)."""
        return np.isin(self.columns, [category.column for category in self.categories])

    @cached_property
    def angles(self) -> Ints:
        """The columns that hold directions."""
        return np.flatnonzero(np.isin(self.kinds, ["angle"]))

    @cached_property
    def are_coded(self) -> Bools:
        """(d,) the categories, angles and dates, whose working columns are not their values."""
        return np.isin(self.kinds, ["category", "angle", "date"])

    @cached_property
    def _is_wider(self) -> bool:
        return bool(self.are_coded.any())

    @cached_property
    def are_measured(self) -> Bools:
        """(d,) the columns that hold numbers on a line, so that a cell can be far off."""
        return ~np.isin(self.kinds, ["category", "ordinal", "angle", "date"])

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
        """(working,) those of categories, and of angles and dates, which are on the same scale."""
        return self.are_coded[self.sources]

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
        """Return the numbers that stand for a category's listed labels in a block."""
        return self.support.levels.values[self.support.levels.span(category.column)]

    def likeliest(self, category: Category, chances: Floats) -> Floats:
        """Return (n,) of those, the one with the most of each row's (n, labels) chances."""
        values = self.values_of(category)
        likeliest: Floats = values[chances[:, : values.size].argmax(axis=1)]
        return likeliest

    def labels_of(self, column: int) -> Sequence[Any]:
        """Return the labels or the levels of a column, as the user has them."""
        values = self.support.levels.values[self.support.levels.span(column)]
        values = next((each.values for each in self.identifiers if each.column == column), values)
        return self.labels.get(column, values.tolist())

    def labels_with_pool(self, column: int) -> list[Any]:
        """Return those, and then the name of the pool if there is one."""
        return [*self.labels_of(column), *[POOL] * int(self.have_pools[column])]

    @cached_property
    def have_pools(self) -> Bools:
        """(d,)."""
        return np.isin(self.columns, [each.column for each in self.categories if each.has_pool])

    @cached_property
    def unlisted_shares(self) -> dict[int, float]:
        """For the columns whose rare labels are not listed, the share of the cells with those."""
        pools = {each.column: float(each.shares[-1]) for each in self.categories if each.has_pool}
        return pools | {each.column: each.unlisted_share for each in self.identifiers}

    @property
    def labels_to_read(self) -> Labels:
        """The `labels`, with those lists marked that leave rare labels out."""
        return self.labels | {
            j: OpenLabels(self.labels[j]) for j in self.labels if j in self.unlisted_shares
        }

    def anonymized(self) -> Self:
        """Forget the pooled labels, since one that is rare may be a person's name."""
        support, labels, categories = self.support, dict(self.labels), []
        values, kept = support.levels.values.copy(), np.ones(support.levels.values.size, bool)
        low, high, floor = np.array([support.low, support.high, support.floor])
        for category in self.categories:
            j, pooled = category.column, category.are_pooled
            categories.append(category.anonymized() if pooled.any() else category)
            kept[span := support.levels.span(j)] = ~pooled
            if j in labels:
                labels[j] = [labels[j][int(code)] for code in values[span][~pooled]]
                values[span] = np.cumsum(~pooled) - 1
            low[j], high[j] = values[span][~pooled][[0, -1]]
            floor[j] = low[j]
        identifiers = self.identifiers.copy()
        for i, each in enumerate(identifiers):
            if each.column in labels:
                labels[each.column] = [labels[each.column][int(code)] for code in each.values]
                identifiers[i] = replace(each, values=np.arange(float(each.values.size)))
        levels = Levels(support.levels.columns[kept], values[kept])
        support = replace(support, low=low, high=high, floor=floor, levels=levels)
        return replace(
            self, support=support, categories=categories, labels=labels, identifiers=identifiers
        )

    def numbers(self, working: Floats) -> Floats:
        """Return the table's columns along the last axis. The coded ones mean nothing."""
        return working[..., self.firsts] if self._is_wider else working

    def vectors(self, working: Floats) -> Floats:
        """Return (..., angles, 2) their cosines and sines."""
        return working[..., self.firsts[self.angles, None] + np.arange(2)]

    def directions(self, working: Floats) -> Floats:
        """Return (..., angles) the degrees that those point to."""
        return circle.direction(*np.moveaxis(self.vectors(working), -1, 0))

    def with_dates(self, values: Floats, working: Floats) -> Floats:
        """Write the dates of some working rows into their (..., d) `values`, and no identifier."""
        values[..., [each.column for each in self.identifiers]] = np.nan
        for date in self.dates:
            origins = 0 if date.since is None else values[..., date.since]
            values[..., date.column] = origins + date.seconds(
                working[..., self.firsts[date.column]]
            )
        return values

    def summed(self, parts: Floats) -> Floats:
        """Add up (n, working) figures by the column that they come from."""
        return np.add.reduceat(parts, self.firsts, axis=1) if self._is_wider else parts

    def unlisted(self, block: Block) -> Bools:
        """Tell, as a cell array, where a column of labels holds none of those that are listed."""
        columns, levels = block.by_column(self.columns), self.support.levels
        are_texts = np.isin(self.columns, list(self.labels))

        def label(values: Floats, j: Ints) -> Floats:
            return levels.values[levels.at_or_below(values, j)]

        labels = replaced((self.are_categories & ~are_texts)[columns], label, block.values, columns)
        unlisted: Bools = (labels != block.values) | (are_texts[columns] & (block.values < 0))
        for each in self.identifiers:
            unlisted |= (columns == each.column) & block.by_row(
                each.places(block) == each.values.size
            )
        return unlisted & (block.mask > 0)

    def without_unseen(self, block: Block) -> Block:
        """Turn the unseen labels into holes."""
        if not (self.categories or self.labels or self.identifiers):
            return block
        unseen = self.unlisted(block) & ~block.by_column(self.have_pools)
        return block.keep(~unseen) if unseen.any() else block

    def encode(self, block: Block) -> Block:
        """Return a block's working columns."""
        block = self.without_unseen(block)
        if self.is_identity:
            return block
        block = self.transforms.applied(block)
        if not self._is_wider:
            return block
        values, columns = block.values, block.by_column(self.columns)
        (starts, pool_starts, table), levels = self._contrasts, self.support.levels

        def start(labels: Floats, j: Ints) -> Floats:
            places = levels.at_or_below(labels, j)
            return np.where(levels.values[places] == labels, starts[places], pool_starts[j])

        def contrast(first: Floats, j: Ints) -> Floats:
            return table[first.astype(np.intp) + j - self.firsts[self.sources[j]]]

        def part(degrees: Floats, j: Ints) -> Floats:
            return circle.part(degrees, j > self.firsts[self.sources[j]])

        def of_row(parts: Floats, _: Floats, j: Ints, rows: Floats) -> Floats:
            return np.asarray(parts[rows.astype(np.intp), j - self.firsts[self.sources[j]]])

        derived: list[Calendar | Identifier] = [*self.dates, *self.identifiers]
        by_row = {each.column: partial(of_row, each.working(block)) for each in derived}
        values = replaced(self.are_categories[columns], start, values, columns)
        block = block.with_values(values).repeat_columns(np.bincount(self.sources))
        working = block.by_column(np.arange(block.n_columns))
        of_labels = self.are_categories[self.sources]
        values = replaced(of_labels[working], contrast, block.values, working)
        values = replaced(np.isin(self.sources, self.angles)[working], part, values, working)
        for j, parts in by_row.items():
            rows = block.by_row(np.arange(float(block.n_rows)))
            values = replaced((self.sources == j)[working], parts, values, working, rows)
        return block.with_values(values * block.mask)

    def fills(self, working: Floats, columns: Ints, spreads: Floats | None) -> Floats:
        """Return the fills of numbers whose working values are normal, with these `spreads`."""
        means = working if spreads is None else self.transforms.means(working, columns, spreads)
        return self.support.fills(means, columns)

    @cached_property
    def expansion(self) -> Any:
        """The sparse (expanded, working) matrix that turns expanded rows into working ones."""
        expanded = np.flatnonzero(~self.are_categories[self.expanded_sources])
        firsts = np.searchsorted(self.expanded_sources, self.columns)
        working = np.flatnonzero(~self.are_categories[self.sources])
        parts = [(np.ones(working.size), expanded, working)]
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
        counts[self.angles] = 2
        for date in self.dates:
            counts[date.column] = 1 + 2 * len(date.cycles)
        for identifier in self.identifiers:
            counts[identifier.column] = identifier.effects.shape[1]
        for category in self.categories:
            counts[category.column] = category.contrasts.shape[axis]
        return np.repeat(self.columns, counts)

    @cached_property
    def _contrasts(self) -> tuple[Floats, Floats, Floats]:
        """Where the contrasts of each level and of each column's pool begin, and all in a list."""
        levels, end = self.support.levels, 0
        starts, pool_starts = np.zeros(levels.values.size), np.zeros(self.columns.size)
        for category in self.categories:
            by_label = end + category.classes * category.contrasts.shape[1]
            starts[levels.span(category.column)] = by_label[: by_label.size - category.has_pool]
            pool_starts[category.column] = by_label[-1]
            end += category.contrasts.size
        table = np.concatenate([[], *(category.contrasts.ravel() for category in self.categories)])
        return starts, pool_starts, table
