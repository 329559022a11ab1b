"""Quick fits to a sample of a table, which show how well some scales fill held-out cells."""

from dataclasses import dataclass, field
from operator import methodcaller
from typing import NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._factor.fit.refit import rough_model
from rankfill._factor.fit.score import left_out_errors
from rankfill._factor.fit.settings import Settings
from rankfill._factor.model import FactorModel
from rankfill._kernels import run_in_order
from rankfill._table import SparseBlock, uniform_hash
from rankfill._table.columns import summarize_block
from rankfill._table.folds import Folds
from rankfill._table.inputs import reblocked
from rankfill._table.kinds import Transforms
from rankfill._table.sampling import row_sample
from rankfill._validation.columns import Standardized

_CELLS_PER_ROW, _CELLS_PER_COLUMN, _FEWEST_CELLS = 128, 300, 2**16
_MOST_SMEARING = 4 / 3
# Sarle's coefficient is 1/3 for a normal law, 5/9 for a uniform one, and 1 for two points.
_MOST_BIMODALITY = 3 / 4


class Errors(NamedTuple):
    """(d,) sums by column; 0 for one that is not in the sample."""

    squares: Floats
    sizes: Floats


@dataclass(frozen=True, eq=False)
class Trials:
    """Each half of the sample's rows is filled by a model of the other half."""

    kept: Bools
    """(d,) the columns in the sample."""
    cells: SparseBlock
    in_first: Bools
    ranges: tuple[Floats, Floats]
    settings: Settings
    _starts: dict[bool, FactorModel] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Standardized, skewed: Bools, folds: Folds, settings: Settings) -> Self:
        """Of a wide table, take some columns. The skewed ones get at least half of the room."""
        table, counts = columns.table, columns.counts
        room = _CELLS_PER_ROW * table.n_rows
        shares = np.maximum(room / counts.sum(), skewed * room / 2 / counts[skewed].sum())
        kept = uniform_hash(folds.seed, "trial columns", np.arange(counts.size)) < shares
        n_cells = max(_FEWEST_CELLS, _CELLS_PER_COLUMN * int(kept.sum()))
        cells = row_sample(
            table.apply(methodcaller("take_columns", kept)), counts[kept], n_cells, folds.seed
        )
        low, high = columns.ranges
        return cls(
            kept, cells, folds.assign(cells.rows) % 2 == 0, (low[kept], high[kept]), settings
        )

    @property
    def are_possible(self) -> bool:
        """Whether both halves have cells."""
        return all(self.cells.row_counts[self.in_first == first].any() for first in (True, False))

    def suited(self, scales: Transforms) -> Bools:
        """Tell which columns are so nearly normal on these scales that means can be turned back.

        One with two states is not. Those that are not in the sample pass.
        """
        own, suited = scales.take(self.kept), np.ones(self.kept.size, bool)
        summary = summarize_block(working := own.applied(self.cells))
        smeared = own.smeared(summarize_block(self.cells).mean, summary.mean, summary.spread)
        z = working.standardized(summary.mean, summary.size(True)).exact()
        skewness, kurtosis = (
            z.column_sums(z.values**k) / z.column_counts.clip(min=1) for k in (3, 4)
        )
        is_bimodal = skewness**2 + 1 > _MOST_BIMODALITY * kurtosis
        suited[self.kept] = (smeared.smearing < _MOST_SMEARING) & ~is_bimodal
        return suited

    def errors(self, scales: Transforms) -> Errors:
        """Fill each cell of the sample from the rest of its row."""
        cells, scales = self.cells, scales.take(self.kept)
        working = scales.applied(cells)
        summary = summarize_block(working)
        size = summary.size(True)
        scales = scales.smeared(summarize_block(cells).mean, summary.mean, summary.spread)
        errors, variances = self._left_out(working.standardized(summary.mean, size))
        cells, working = cells.exact(), working.exact()
        middles = working.values - errors * cells.by_column(size)
        spreads = np.sqrt(variances) * cells.by_column(size)
        fills = scales.means(middles, cells.columns.astype(np.intp), spreads)
        sums, misses = np.zeros((2, self.kept.size)), np.abs(cells.values - fills)
        sums[:, self.kept] = cells.column_squares(misses), cells.column_sums(misses)
        return Errors(*sums)

    def _left_out(self, cells: SparseBlock) -> Floats:
        def of_half(first: bool) -> Floats:
            training, held = (cells.take_rows(self.in_first == side) for side in (not first, first))
            model = rough_model(reblocked(training), self.settings, self._starts.get(first))
            self._starts.setdefault(first, model)
            return left_out_errors(held, model)

        found, halves = np.empty((2, (exact := cells.exact()).values.size)), (True, False)
        for first, errors in zip(halves, run_in_order(of_half, halves), strict=True):
            found[:, exact.by_row(self.in_first == first)] = errors
        return found
