"""A table made ready for sparse PCA, and the covariances of it and of its folds."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._covariance.estimates import (
    Tally,
    debiased,
    held,
    held_if_cheap,
    pairwise,
    zero_filled,
)
from rankfill._covariance.operators import Symmetric
from rankfill._observed import Block, ColumnSummary, Observed, summarize, uniform_hash
from rankfill._observed.columns import summarize_block
from rankfill._types import Bools, Floats, Ints

_FOLDS = 5
# The default start trusts a pair of columns by half when they share this many rows.
_CAUTION = 8.0


@dataclass(frozen=True)
class Table:
    """The columns that vary, as (value − mean) / unit."""

    tally: Tally
    columns: Ints
    """Where those columns lie in the whole table."""
    mean: Floats
    """(d,) zeros if not centring."""
    unit: Floats
    """(d,) each column's size if scaling, or else one size that keeps squares in range."""
    center: bool
    scale: bool
    surplus: Floats | None
    """None if absent cells are holes. If they are zeros, a sketch's share of diagonal bias."""

    @classmethod
    def of(cls, observed: Observed, center: bool, scale: bool, surplus: Floats | None) -> "Table":
        """Summarise and standardise `observed`."""
        summary = summarize(observed) if surplus is None else _summary_with_zeros(observed)
        varies, mean = summary.varies(center), summary.shift(center)
        unit = summary.size(center) if scale else np.full(len(mean), summary.common_size(center))
        # Shifting would fill in the zeros, so their covariance is centred afterwards.
        shift = mean if surplus is None else mean * ((summary.low > 0) | (summary.high < 0))
        cells = observed.apply(_standardized, varies, shift[varies], unit[varies])
        columns = np.flatnonzero(varies)
        # A wide table's covariance is an operator, and each of its products is a pass.
        tally = Tally.of(held(cells, len(columns)) if len(columns) > cells.n_rows else cells)
        surplus = None if surplus is None else surplus[varies]
        return cls(tally, columns, mean, unit, center, scale, surplus)

    @property
    def deviation(self) -> float:
        """What turns a standard deviation here into one as PCA reports it, with divisor n − 1."""
        n = self.tally.n_rows
        unit = 1.0 if self.scale else self.unit[0]
        return float(unit * np.sqrt(n / max(n - 1, 1) if self.center else 1.0))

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
            cov = pairwise(self.tally, caution=_CAUTION if method == "auto" else 0.0)
        return held_if_cheap(cov, self.tally.n_rows)

    def folds(self, method: str, seed: int) -> list[tuple[Symmetric, Symmetric]]:
        """Return for each fold the covariance of the other rows, and that of its own."""

        def part(fold: int, inside: bool) -> Symmetric:
            rows = self.tally.observed.apply(_fold_rows, seed, fold, inside)
            return replace(self, tally=Tally.of(rows)).covariance(method)

        return [(part(fold, False), part(fold, True)) for fold in range(_FOLDS)]


def _standardized(block: Block, varies: Bools, shift: Floats, unit: Floats) -> Block:
    return block.take_columns(varies).standardized(shift, unit)


def _fold_rows(block: Block, seed: int, fold: int, inside: bool) -> Block:
    # Each run of five rows is dealt out to the folds, so that they are of equal size.
    turn = (uniform_hash(seed, "sparse folds", block.rows // _FOLDS) * _FOLDS).astype(np.intp)
    return block.take_rows(((block.rows + turn) % _FOLDS == fold) == inside)


def _summary_with_zeros(observed: Observed) -> ColumnSummary:
    stored = observed.sum(summarize_block)
    absent = observed.n_rows - stored.count
    zero, edge = np.zeros(len(absent)), np.where(absent > 0, 0.0, np.inf)
    return stored + ColumnSummary(absent, zero, zero, edge, -edge, stored.group)
