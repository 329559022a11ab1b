"""A small model of its own, which finds the cells that contradict the rest of their row."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.model import LowRankModel, Part
from rankfill._factor.model import FactorModel
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._kernels.rows import peel
from rankfill._table import Block, SparseBlock
from rankfill._table.cells import Cells
from rankfill._table.codes import look_like_codes
from rankfill._table.kinds import Coding, Transforms
from rankfill._table.relations import Relations
from rankfill._table.units import Units
from rankfill._validation.contamination import LEAST_LIMIT, LEAST_ROW_LIMIT, Suspects, within_reach

# In standard deviations: the limit where none was learned, which long tails seldom pass.
_USUAL_LIMIT = 6.0
# Errors below this share of a column's spread, as from rounding, count as noise.
LEAST_NOISE = 0.02
# The median size of a normal error, and the cells that the usual size is worth within a row.
_NORMAL_MEDIAN, _PRIOR_CELLS = 0.6745, 4
# Cells agree if their row foretells them with errors below a share of their own size. It lies
# midway between an ordinary row's share and 1, within this range.
_AGREEING = 0.5, 0.7
# A shorter row cannot be told to be an outlier as a whole.
_FEWEST_FOR_A_ROW = 5
# In a trusted column, a row that foretells nothing still counts as foretelling this share.
_LEAST_FORETOLD = 0.01


class Surprise(NamedTuple):
    """How far the cells of some rows are from what the rest of each row suggests."""

    cells: SparseBlock
    """Holds each error in standard deviations, allowing for the size of its row's errors."""
    row_sizes: Floats
    """(n,) a typical error, without that allowance."""
    are_at_odds: Bools
    """(n,) whether a row tells hardly more of its cells than the columns' medians do."""
    values: Floats
    expected: Floats
    foretold: Floats
    """Cell arrays: the cell, what its row suggests, and the share of its variance that explains."""

    @classmethod
    def of(cls, posterior: ScorePosterior, rows: Ints, checked: Bools) -> Self:
        """Measure the cells of some rows that are in the `checked` columns."""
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
            checked.copy(),
            LEAST_LIMIT**2,
        )
        # A value that is expected far out is known less well, above all in a skewed column.
        ratios = errors / np.sqrt(variances * (1 + (cells.values - errors) ** 2 / 16))
        kept = cells.by_column(checked)
        foretold = (1 - variances / cells.by_column(model.marginal_variance))[kept]
        cells, errors, ratios = cells.keep(kept), errors[kept], ratios[kept]
        counts = np.diff(cells.starts)
        # The half of a short row that stays can fit by chance, so look two cells beyond it.
        beyond = np.minimum(0.5 + 2 / counts.clip(min=1), 0.67)
        sizes, typical = _row_quantiles(
            cells, ratios, np.array([np.full(beyond.size, 0.5), beyond])
        )
        others = (counts - 1).clip(min=0) * (counts > 1)
        squares = (_PRIOR_CELLS + others * (sizes / _NORMAL_MEDIAN) ** 2) / (_PRIOR_CELLS + others)
        # A short row cannot be outlying throughout, so two outliers must not excuse each other.
        most = np.where(counts < _FEWEST_FOR_A_ROW, LEAST_ROW_LIMIT**2, np.inf)
        ratios /= cells.by_row(np.sqrt(squares.clip(1, most)))
        large = cells.by_row(typical > LEAST_ROW_LIMIT)
        at_odds = are_at_odds(cells.keep(large), errors[large], model)
        values = cells.values
        return cls(cells.with_values(ratios), typical, at_odds, values, values - errors, foretold)

    def in_outlying_row(self, row_limit: float) -> Bools:
        """Tell, as a cell array, which cells are in a row that is beyond the limit."""
        return self.cells.by_row(self.are_at_odds & (self.row_sizes > row_limit))

    def are_outliers(self, limits: Floats, row_limit: float, trusted: Bools | None = None) -> Bools:
        """Tell, as a cell array, which cells are beyond the limits or in a row that is.

        In a `trusted` column it is not enough to be far out: the row must say otherwise.
        """
        cells, sizes = self.cells, np.abs(self.cells.values)
        if trusted is not None:
            shares = np.where(cells.by_column(trusted), self.foretold, 1)
            sizes = sizes * np.sqrt(shares.clip(min=_LEAST_FORETOLD))
        beyond = sizes > limits[(cells.values > 0).astype(np.intp), cells.columns]
        return beyond | self.in_outlying_row(row_limit)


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
class Detector(Part):
    """It takes a table's categories from the `Coding` that its methods are given."""

    transforms: Transforms
    units: Units
    factors: Annotated[FactorModel, "apart"]
    """Its weights are exact, and its noise includes their uncertainty."""
    limits: Annotated[Floats, "sides checked"]
    """For errors downwards and upwards; infinite where a column is not checked."""
    row_limit: float
    states: Annotated[Floats, "columns sides ends"]
    """Ranges of `Suspects.distances`, below and above, that are data; NaN for none."""
    trusted: Annotated[Bools, "columns"]
    """The columns in which the fit had no reason to expect errors."""
    active: Annotated[Bools, "columns"]
    """Those whose outliers are set aside, if any are. The others' are only named."""
    relations: Annotated[Relations | None, "apart"] = None
    is_on: bool = False
    """Whether any cell is set aside. If not, it only serves `diagnose`."""

    @property
    def is_consistent(self) -> bool:
        """Whether the model and the limits are of the modelled columns."""
        return bool(self.units.modelled.sum() == self.factors.noise.size == self.limits.shape[1])

    @classmethod
    def of(
        cls,
        transforms: Transforms,
        units: Units,
        factors: FactorModel,
        limits: Floats,
        row_limit: float,
    ) -> Self:
        """Return one that treats all columns alike."""
        none = np.zeros(transforms.side.size, bool)
        states = np.full((none.size, 2, 2), np.nan)
        return cls(transforms, units, factors, limits, row_limit, states, none, ~none)

    @classmethod
    def of_model(cls, whole: LowRankModel) -> Self:
        """Stand in for a detector that was not learned."""
        coding, factors = whole.coding, whole.factors
        checked = (coding.are_measured & ~coding.support.has_levels)[whole.sources]
        limits = np.tile(np.where(checked, _USUAL_LIMIT, np.inf), (2, 1))
        model = with_exact_weights(factors, LEAST_NOISE**2 * factors.marginal_variance)
        return replace(
            cls.of(coding.transforms, whole.units, model, limits, _USUAL_LIMIT), is_on=True
        )

    def checked(self, coding: Coding) -> Bools:
        """Tell which of the table's columns can have an outlier."""
        sources = coding.sources[self.units.modelled]
        return np.isin(coding.columns, sources[np.isfinite(self.limits[0])])

    def suspects(self, block: Block, coding: Coding) -> Suspects:
        """Return those of a block, with their places in it for rows."""
        checked, units = np.isfinite(self.limits[0]), self.units
        if not (checked.any() and block.n_rows):
            return Suspects.none()
        working = detector_columns(block, replace(coding, transforms=self.transforms), units)
        posterior = ScorePosterior(working, self.factors)
        errors, variances = posterior.leave_one_out()
        is_far = (errors**2 > LEAST_LIMIT**2 * variances) & working.by_column(checked)
        if not (rows := np.flatnonzero(working.row_sums(is_far * working.mask))).size:
            return Suspects.none()
        surprise, kept = Surprise.of(posterior, rows, checked), np.flatnonzero(units.modelled)
        outlying = surprise.are_outliers(self.limits, self.row_limit)
        j = kept[surprise.cells.columns[outlying]]
        rows, columns = surprise.cells.by_row(rows)[outlying], coding.sources[j]
        observed = block.values[block.marked(rows, columns)]
        expected = surprise.expected[outlying] * units.scale[j] + units.shift[j]
        suspects = Suspects(
            rows,
            columns,
            observed,
            self.transforms.back(expected, columns),
            surprise.values[outlying],
        )
        stays = surprise.are_outliers(
            self.limits, self.row_limit, self.trusted[coding.sources[kept]]
        )
        stays = stays[outlying]
        if self.relations is not None:
            is_possible = observed >= coding.support.low[columns]
            stays &= ~self.relations.clear(
                block, rows, columns, self.trusted[columns] & is_possible
            )
        stays[~stays] = look_like_codes(observed[~stays])
        return suspects.take(stays)

    def are_states(self, suspects: Suspects) -> Bools:
        """Tell which suspects are data, because they or their row are in a state of a column."""
        sizes = np.abs(suspects.distances)
        low, high = self.states[suspects.columns, (suspects.distances > 0).astype(np.intp)].T
        inside = (low <= sizes) & (sizes <= high)
        # The detector's model knows nothing of such a row, so there only far values are outliers.
        is_near = np.isin(suspects.rows, suspects.rows[inside]) & (sizes < LEAST_LIMIT)
        return np.asarray(inside | is_near)

    def outliers(self, block: Block, coding: Coding) -> tuple[Ints, Ints]:
        """Return the places in a block, and the columns, of its outliers."""
        suspects = self.suspects(block, coding)
        return suspects.take(~self.are_states(suspects))[:2]

    def set_aside(self, block: Block, coding: Coding) -> tuple[Ints, Ints]:
        """Return those that are in the `active` columns."""
        if not self.is_on:
            return block.rows[:0], block.rows[:0]
        if block.outliers is not None:
            return Cells(*block.outliers).among(block)
        places, columns = self.outliers(block, coding)
        return places[self.active[columns]], columns[self.active[columns]]

    def cleaned(self, block: Block, model: LowRankModel) -> Block:
        return block.without(*self.set_aside(block, model.coding))


def detector_columns(block: Block, coding: Coding, units: Units) -> Block:
    """Return the exact cells of a table's block in a detector's working units."""
    with np.errstate(over="ignore"):
        return within_reach(units.standardize(coding.encode(block.exact())))


def with_exact_weights(model: FactorModel, least_noise: Floats | float) -> FactorModel:
    """Return the model as a detector needs it."""
    return FactorModel.standard(model.weights, np.maximum(model.unique_variance, least_noise))
