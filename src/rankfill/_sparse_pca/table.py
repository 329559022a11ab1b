"""The covariances of a standardised table and of its folds."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.estimates import (
    Tally,
    cached,
    debiased,
    dense_if_cheap,
    pairwise,
    zero_filled,
)
from rankfill._numerics.covariance.operators import Symmetric
from rankfill._table import ColumnSummary, Observed
from rankfill._table.columns import check_columns, summarize_block
from rankfill._table.folds import Folds
from rankfill._table.groups import Groups
from rankfill._table.kinds import Coding
from rankfill._table.kinds.describe import Described
from rankfill._table.units import Units
from rankfill._validation.columns import (
    Standardized,
    encode,
    replicates_of,
    standardize,
    table_units,
)

# The default start trusts a pair of columns by half when they share this many rows.
_SHRINKAGE = 8.0


@dataclass(frozen=True)
class Table:
    """The columns that vary, in the units in which components are sought."""

    tally: Tally
    coding: Coding
    summary: ColumnSummary
    """Of all working columns."""
    units: Units
    center: bool
    scale: bool
    surplus: Floats | None
    """None if absent cells are holes. If they are zeros, a sketch's share of diagonal bias."""

    @classmethod
    def of(
        cls, observed: Observed, kinds: Described | Floats, center: bool, scale: bool
    ) -> "Table":
        """Standardise a table of these `kinds`, or one of implicit zeros with this surplus."""
        if isinstance(kinds, Described):
            check_columns(observed, kinds.summary)
            coding, surplus = kinds.coding, None
            observed, summary = encode(observed, coding, kinds.summary)
        else:
            coding, surplus = Coding.real(observed.n_columns), kinds
            summary = _summary_with_zeros(observed)
        units = stored = table_units(summary, center=center, scale=scale)
        if surplus is not None:
            # Shifting would fill in the zeros, so their covariance is centred afterwards.
            stored = replace(units, shift=units.shift * ((summary.low > 0) | (summary.high < 0)))
            surplus = surplus[units.modelled]
        cells = standardize(observed, summary, stored).table
        # A wide table's covariance is an operator, and each of its products is a pass.
        tally = Tally.of(cached(cells) if cells.n_columns > cells.n_rows else cells)
        return cls(tally, coding, summary, units, center, scale, surplus)

    def sources(self, columns: Ints | slice = slice(None)) -> Ints | None:
        """Return the table's columns behind some of these, if any is behind several."""
        sources = self.coding.sources[self.units.modelled][columns]
        return sources if np.unique(sources).size < sources.size else None

    @property
    def deviation(self) -> float:
        """What turns a standard deviation here into one as PCA reports it, with divisor n − 1."""
        n = self.tally.n_rows * self.tally.observed.efficiency
        unit = 1.0 if self.scale else self.units.scale[0]
        return float(unit * np.sqrt(n / (n - 1) if self.center and n > 1 else 1.0))

    @property
    def has_holes(self) -> bool:
        """Whether any cell of these columns is unknown."""
        return self.surplus is None and not self.tally.complete

    def covariance(self, method: str) -> Symmetric:
        """Return the estimate that `method` searches."""
        if self.surplus is not None:
            cov = zero_filled(self.tally, center=self.center, surplus=self.surplus)
        elif method == "debiased":
            cov = debiased(self.tally)
        else:
            cov = pairwise(self.tally, shrinkage=_SHRINKAGE if method == "auto" else 0.0)
        return dense_if_cheap(cov, self.tally.n_rows)

    def grouped(self, groups: Groups) -> Groups:
        """Add the replicates to the given groups. None are sought among implicit zeros."""
        if self.surplus is not None:
            return groups
        columns = Standardized(self.tally.observed, self.units, self.summary)
        return replicates_of(columns, self.coding, groups)

    def folds(self, method: str, seed: int, groups: Groups) -> list[tuple[Symmetric, Symmetric]]:
        """Return for each fold the covariance of the other rows, and that of its own."""

        def of(rows: Observed) -> Symmetric:
            return replace(self, tally=Tally.of(rows)).covariance(method)

        table = self.tally.observed
        folds = Folds.of(table, seed, groups.labels)
        parts = [(folds.training(table, i), folds.held_out(table, i)) for i in range(folds.count)]
        return [(of(training), of(held_out)) for training, held_out in parts]

    def part(self, columns: Ints, size: Floats) -> Standardized:
        """Return some of the columns, each divided by its `size`, as a table to be modelled."""
        chosen = np.isin(np.arange(self.tally.counts.size), columns)
        sizes = np.ones(chosen.size)
        sizes[columns] = size
        step = Units.of_varying(0 * sizes, sizes, chosen)
        cells = replace(self.tally.observed.apply(step.standardize), n_columns=len(columns))
        return Standardized(cells, self.units.then(step), self.summary)


def _summary_with_zeros(observed: Observed) -> ColumnSummary:
    stored = observed.sum(summarize_block)
    absent = observed.n_rows - stored.count
    zero, edge = np.zeros(len(absent)), np.where(absent > 0, 0.0, np.inf)
    weight = np.where(absent > 0, observed.n_rows - stored.weight, 0).clip(min=0)
    return stored + ColumnSummary(absent, weight, zero, zero, edge, -edge, zero, stored.group)
