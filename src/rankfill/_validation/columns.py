"""From a table to the standardised columns that are modelled."""

from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.fit.score import log_density
from rankfill._factor.fit.settings import Settings
from rankfill._table import Block, ColumnSummary, Observed
from rankfill._table.columns import summarize_block
from rankfill._table.folds import Folds
from rankfill._table.groups import Groups
from rankfill._table.kinds import Coding
from rankfill._table.replicates import with_replicates
from rankfill._table.units import Units
from rankfill._validation.comparison import Step, compare

# Fewer equal cells may be chance, and fewer unequal ones call for Student's wider interval.
_FEWEST_TO_BE_CONSTANT, _FEWEST_FOR_A_SPREAD = 5, 4
# Rows can agree in fewer numbers than this without being replicates.
_FEWEST_TO_COMPARE = 3
# A column whose mean lies further than this many spreads from the others' is of another kind.
_FURTHEST = 6


@dataclass(frozen=True, eq=False)
class Standardized:
    """A table's modelled columns, in working units."""

    table: Observed
    units: Units
    summary: ColumnSummary
    """Of all working columns, before they are standardised."""
    mean_variance: float = 1.0
    """The prior variance of a column's mean, in working units."""

    @property
    def counts(self) -> Floats:
        """The observed cells of each modelled column."""
        return self.summary.count[self.units.modelled]

    @property
    def means(self) -> Floats:
        """The mean of each modelled column's cells."""
        return ((self.summary.mean - self.units.shift) / self.units.scale)[self.units.modelled]

    @property
    def spreads(self) -> Floats:
        """Their standard deviation, or 1 where the cells are too few to show it."""
        known = self.summary.varies(True) & ~self.summary.thin
        return np.where(known, self.summary.spread / self.units.scale, 1.0)[self.units.modelled]

    @property
    def ranges(self) -> tuple[Floats, Floats]:
        """Their least and their greatest."""
        units, summary = self.units, self.summary
        low, high = ((end - units.shift) / units.scale for end in (summary.low, summary.high))
        return low[units.modelled], high[units.modelled]

    @property
    def has_holes(self) -> bool:
        """Whether any modelled cell is unknown."""
        return self.table.has_bounds or bool((self.counts < self.table.n_rows).any())


def encode(
    observed: Observed, coding: Coding, summary: ColumnSummary
) -> tuple[Observed, ColumnSummary]:
    """Return the working columns of a table with this `summary`, and theirs."""
    if coding.is_identity:
        return observed, summary
    names = observed.names
    if coding.categories:
        names = [j if names is None else names[j] for j in coding.sources.tolist()]
    table = observed.apply(coding.encode)
    table = replace(table, n_columns=coding.sources.size, names=names)
    return table, table.sum(summarize_block)


def table_units(summary: ColumnSummary, *, center: bool, scale: bool) -> Units:
    """Return units in which each column has a size of 1; without `scale`, all columns together."""
    modelled = summary.varies(center)
    size = summary.size(center) if scale else np.full(modelled.size, summary.common_size(center))
    counts = summary.count
    n_cells = np.where(
        modelled,
        np.where(counts < _FEWEST_FOR_A_SPREAD, counts, np.inf),
        counts * (counts >= _FEWEST_TO_BE_CONSTANT),
    )
    return Units(summary.shift(center), size, modelled, n_cells)


def standardize(
    observed: Observed, summary: ColumnSummary, units: Units, mean_variance: float = 1.0
) -> Standardized:
    """Put a table into these units."""
    table = observed.apply(units.standardize)
    has_bounds = bool(summary.bounded[units.modelled].any())
    table = replace(table, n_columns=int(units.modelled.sum()), names=None, has_bounds=has_bounds)
    return Standardized(table, units, summary, mean_variance)


def in_table_units(
    table: Observed, coding: Coding, summary: ColumnSummary, settings: Settings
) -> Standardized:
    """Encode and standardise a table with this `summary`."""
    working, summary = encode(table, coding, summary)
    # The refit learns each column's noise, so it alone gains nothing from a common scale.
    scale = settings.scale or settings.method == "auto"
    return standardize(working, summary, table_units(summary, center=settings.center, scale=scale))


def replicates_of(columns: Standardized, coding: Coding, groups: Groups) -> Groups:
    """Add the table's replicates to the given groups.

    Rows that share their labels would pass for equal, so a table with enough numbers is judged by
    those alone.
    """
    table, chosen = columns.table, ~coding.are_contrasts[columns.units.modelled]
    if chosen.all() or chosen.sum() < _FEWEST_TO_COMPARE:
        return with_replicates(groups, table, columns.counts, columns.spreads)
    numbers = replace(
        table.apply(methodcaller("take_columns", chosen)), n_columns=int(chosen.sum())
    )
    return with_replicates(groups, numbers, columns.counts[chosen], columns.spreads[chosen])


def groups_of(table: Observed, coding: Coding, given: Ints | None) -> Ints | None:
    """Return the groups that a default fit of this table keeps whole."""
    working, summary = encode(table, coding, table.sum(summarize_block))
    columns = standardize(working, summary, table_units(summary, center=True, scale=True))
    return replicates_of(columns, coding, Groups(given)).labels


def with_pooled_units(
    table: Observed, coding: Coding, columns: Standardized, folds: Folds
) -> tuple[Standardized, Step | None]:
    """Give thin columns the mean and spread of the others, if held-out cells prefer that.

    They do in a table like one of ratings, whose columns are all of one kind.
    """
    summary, units = columns.summary, columns.units
    known = units.modelled & ~summary.thin
    if not (known.any() and summary.thin.any()):
        return columns, None
    middle = float(np.median(summary.mean[known]))
    spread = float(np.exp(np.median(np.log(summary.spread[known]))))
    alike = np.abs(summary.mean - middle) <= _FURTHEST * spread
    thin = summary.thin & alike
    if not (thin.any() and (known & alike).any()):
        return columns, None
    offsets = (summary.mean[known & alike] - middle) / spread
    mean_variance = max(float(np.mean(offsets**2 - 1 / summary.count[known & alike])), 0.02)
    shift, scale = np.where(thin, middle, units.shift), np.where(thin, spread, units.scale)
    working = encode(table, coding, summary)[0]
    cells = working.apply(Units.of_varying(shift, scale, thin).standardize)
    by_fold = [
        folds.held_out(cells, fold).sum(
            _column_scores, folds.training(cells, fold).sum(summarize_block), mean_variance
        )
        for fold in range(folds.count)
    ]
    # A column's loss is what a normal fit leaves, half a nat a cell, plus its regret.
    scores = np.sum(by_fold, axis=0)
    pooled, alone = scores.max(axis=0) - scores + summary.count[thin] / 2
    step = compare("pooled means of thin columns", alone, pooled, np.arange(alone.size))
    if not step.kept:
        return columns, step
    units = Units(shift, scale, units.modelled | thin, np.where(thin, np.inf, units.n_cells))
    return standardize(working, summary, units, mean_variance), step


def _column_scores(block: Block, seen: ColumnSummary, mean_variance: float) -> Floats:
    """Score (2, d) the cells under the others' mean and spread, and under the column's own."""
    trust = seen.count * mean_variance / (seen.count * mean_variance + 1)
    pooled = trust * seen.mean, 1 + (1 - trust) * mean_variance
    alone = seen.mean, seen.size(True) ** 2 * (1 + 2 / np.maximum(seen.count, 1))
    scores = [
        log_density(block.values - block.by_column(mean), block.by_column(variance)) * block.mask
        for mean, variance in (pooled, alone)
    ]
    return np.array([block.column_sums(score) for score in scores])
