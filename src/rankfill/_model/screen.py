"""A small model of its own, which finds the cells that contradict the rest of their row."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rankfill._kernels import packed
from rankfill._kernels.rows import peel
from rankfill._kinds import Coding, Scales
from rankfill._model.factor import FactorModel
from rankfill._model.score_side import ScorePosterior
from rankfill._model.units import Units
from rankfill._observed import Block, SparseBlock
from rankfill._types import Bools, Floats, Ints

# In standard deviations: no cell is wrong with a smaller error, nor any row with a smaller median.
LEAST_LIMIT, LEAST_ROW_LIMIT = 4.0, 2.0
_USUAL_LIMIT = 6.0
# Errors below this share of a column's spread, as from rounding, count as noise.
LEAST_NOISE = 0.02
_NORMAL_MEDIAN, _PRIOR_CELLS = 0.6745, 4
# Cells agree if their row foretells them with errors below a share of their own size. It lies
# midway between an ordinary row's share and 1, within this range.
_AGREEING = 0.5, 0.7
_FEWEST_FOR_A_ROW = 5
# Further cells would cancel the digits of the others.
FURTHEST = 1e6


class Surprise(NamedTuple):
    """How far the cells of some rows are from what the rest of each row suggests."""

    cells: SparseBlock
    """Holds each error in standard deviations, allowing for the size of its row's errors."""
    row_sizes: Floats
    """(n,) a typical error, without that allowance."""
    are_at_odds: Bools
    """(n,) whether a row tells hardly more of its cells than the columns' medians do."""

    @classmethod
    def of(cls, posterior: ScorePosterior, rows: Ints, judged: Bools) -> Self:
        """Measure the cells of some rows that are in the `judged` columns."""
        model, cells = posterior.model, posterior.block.take_rows(rows).to_sparse()
        errors, variances = peel(
            cells.starts,
            cells.columns,
            cells.values - cells.by_column(model.weights[:, -1]),
            np.array(model.loadings, order="C"),
            model.noise.copy(),
            np.ascontiguousarray(posterior.scores[rows, :-1]),
            np.ascontiguousarray(
                packed.unpack(posterior.covariances[posterior.places[rows]], model.rank)
            ),
            judged.copy(),
            LEAST_LIMIT**2,
        )
        # A value that is expected far out is known less well, above all in a skewed column.
        ratios = errors / np.sqrt(variances * (1 + (cells.values - errors) ** 2 / 16))
        kept = cells.by_column(judged)
        cells, errors, ratios = cells.keep(kept), errors[kept], ratios[kept]
        counts = np.diff(cells.starts)
        # The half of a short row that stays can fit by chance, so look two cells beyond it.
        beyond = np.minimum(0.5 + 2 / counts.clip(min=1), 0.67)
        sizes, typical = _row_quantiles(
            cells, ratios, np.array([np.full(beyond.size, 0.5), beyond])
        )
        others = (counts - 1).clip(min=0) * (counts > 1)
        squares = (_PRIOR_CELLS + others * (sizes / _NORMAL_MEDIAN) ** 2) / (_PRIOR_CELLS + others)
        ratios /= cells.by_row(np.sqrt(np.maximum(squares, 1)))
        large = cells.by_row(typical > LEAST_ROW_LIMIT)
        at_odds = are_at_odds(cells.keep(large), errors[large], model)
        return cls(cells.with_values(ratios), typical, at_odds)

    def wrong_throughout(self, row_limit: float) -> Bools:
        """Tell, as a cell array, which cells are in a row that is beyond the limit."""
        return self.cells.by_row(self.are_at_odds & (self.row_sizes > row_limit))

    def wrong(self, limits: Floats, row_limit: float) -> Bools:
        """Tell, as a cell array, which cells are beyond the limits or in a row that is."""
        cells = self.cells
        beyond = np.abs(cells.values) > limits[(cells.values > 0).astype(np.intp), cells.columns]
        return beyond | self.wrong_throughout(row_limit)


def are_at_odds(cells: SparseBlock, errors: Floats, model: FactorModel) -> Bools:
    """Tell which rows foretell their cells, with these errors, hardly better than medians do."""
    # Half of any row can be made to agree, by peeling off the other half.
    of_errors, of_values = (_row_quantiles(cells, each, 0.75) for each in (errors, cells.values))
    ordinary = np.median(model.noise / model.marginal_variance) ** 0.5
    are_large = of_errors > np.clip(ordinary**0.5, *_AGREEING) * of_values
    return are_large & (np.diff(cells.starts) >= _FEWEST_FOR_A_ROW)


def _row_quantiles(cells: SparseBlock, values: Floats, level: Floats | float) -> Floats:
    """Return the lower quantiles of the values' sizes, and 0 for an empty row."""
    counts, sizes = np.diff(cells.starts), np.abs(values)
    order = np.argsort(cells.by_row(np.arange(cells.n_rows)) + 0.99 * sizes / (1 + sizes))
    places = cells.starts[:-1] + (level * (counts - 1).clip(min=0)).astype(np.intp)
    return np.where(counts > 0, np.append(sizes[order], 0)[places], 0.0)


@dataclass(frozen=True, eq=False)
class Screen:
    """It takes a table's categories from the `Coding` that its methods are given."""

    scales: Scales
    units: Units
    factors: FactorModel
    """Its weights are exact, and its noise includes their uncertainty."""
    limits: Floats
    """(2, modelled) for errors downwards and upwards; infinite where a column is not judged."""
    row_limit: float

    @classmethod
    def of_model(cls, coding: Coding, units: Units, factors: FactorModel) -> Self:
        """Stand in for a screen that was not learned."""
        sources = coding.sources[units.modelled]
        judged = (coding.are_measured & ~coding.support.has_levels)[sources]
        limits = np.tile(np.where(judged, _USUAL_LIMIT, np.inf), (2, 1))
        model = with_exact_weights(factors, LEAST_NOISE**2 * factors.marginal_variance)
        return cls(coding.scales, units, model, limits, _USUAL_LIMIT)

    def wrong_cells(self, block: Block, coding: Coding) -> tuple[Ints, Ints]:
        """Return the places in a block, and the columns, of its wrong cells."""
        judged = np.isfinite(self.limits[0])
        if not (judged.any() and block.n_rows):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        working = screened_columns(block, replace(coding, scales=self.scales), self.units)
        posterior = ScorePosterior(working, self.factors)
        errors, variances = posterior.leave_one_out()
        suspect = (errors**2 > LEAST_LIMIT**2 * variances) & working.by_column(judged)
        rows = np.flatnonzero(working.row_sums(suspect * working.mask))
        surprise = Surprise.of(posterior, rows, judged)
        cells = surprise.cells.keep(surprise.wrong(self.limits, self.row_limit))
        return cells.by_row(rows), coding.sources[self.units.modelled][cells.columns]


def screened_columns(block: Block, coding: Coding, units: Units) -> Block:
    """Return the exact cells of a table's block in a screen's working units."""
    with np.errstate(over="ignore"):
        working = units.standardize(coding.encode(block.exact()))
    return working.with_values(np.clip(working.values, -FURTHEST, FURTHEST))


def with_exact_weights(model: FactorModel, least_noise: Floats | float) -> FactorModel:
    """Return the model as a screen needs it."""
    return FactorModel.standard(model.weights, np.maximum(model.unique_variance, least_noise))
