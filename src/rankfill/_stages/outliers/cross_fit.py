"""Cross-fit a detector: each half of a sample's rows is judged by a rough model of the other half.

A model of all rows would bend to an outlier, or spend a component on a row of them, and so hide it.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._factor.fit.refit import pilot_model
from rankfill._factor.model import FactorModel
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import run_in_order
from rankfill._stages.outliers.detector import (
    LEAST_NOISE,
    Detector,
    Surprise,
    are_at_odds,
    detector_columns,
    with_exact_weights,
)
from rankfill._stages.outliers.quantiles import Bulk, transforms_by_tails
from rankfill._table import Observed, SparseBlock, stack
from rankfill._table.codes import look_like_codes
from rankfill._table.columns import summarize_block
from rankfill._table.folds import Folds
from rankfill._table.inputs import in_faster_layout, reblocked
from rankfill._table.kinds import Coding
from rankfill._table.kinds.describe import Described
from rankfill._table.sampling import QUICK, row_budget, row_sample
from rankfill._table.units import Units
from rankfill._validation.contamination import cell_limits, row_limit

# Fewer cells that differ from the median do not show a spread.
_FEWEST_TO_CHECK = 8
# The first fits see no cell further out than this many spreads.
_CLIPPED = 4.0
# In spreads: a cell that could be gross, and the median cell of a row that could be outlying.
_FAR, _FAR_ROW = 7.0, 1.5
# A label must never be so sure that it makes an outlier of a number.
_LEAST_LABEL_NOISE = 0.3
# Outliers mask others by inflating the noise. Up to this share of a column's squared errors, they
# raise its standard deviation by under a quarter, which is not worth another round of fits.
_HARMLESS, _MOST_ROUNDS = 1 / 3, 3


class Trust(NamedTuple):
    """How much a detector believes of a table."""

    tail: float
    """The share of a column, at either end, that has no say in its scale."""
    core: float
    """The share of the rows, from the middle outwards, that the first fit sees."""
    row_deviations: float
    """How far above the others' a row's errors may be."""
    transforms: bool = True
    """Whether a skewed column is checked on a logarithm."""
    widest_limit: float = np.inf
    """In standard deviations of a whole column."""


TRUST = {
    "imputation": Trust(0.1, 1.0, 4.0),
    # A few far rows that are alike cost a fill or a prediction nothing, but they take a component.
    "components": Trust(0.2, 0.75, 2.5),
    # A predictor takes a value as it stands, and one that is far out in a long tail can outweigh
    # all other rows. Such a tail earns no wider limit, since the targets will tell if it is real.
    "prediction": Trust(0.1, 1.0, 4.0, transforms=False, widest_limit=7.0),
}


@dataclass(frozen=True, eq=False)
class _Halves:
    """A sample in a detector's units."""

    cells: SparseBlock
    in_first: Bools
    """(n,)"""
    checked: Bools
    least_noise: Floats
    seed: int
    trust: Trust
    models: dict[bool, FactorModel] = field(default_factory=dict)

    def fitted(self, cells: SparseBlock, start: FactorModel | None) -> FactorModel:
        table = reblocked(cells).apply(in_faster_layout)
        return pilot_model(table, self.least_noise, start, self.seed)

    def learn(self, cells: SparseBlock) -> None:
        """Fit the model of each half to the other half of these cells."""
        for first in (True, False):
            others = cells.take_rows(self.in_first != first)
            # A sweep learns the weights afresh, so the other half's will do as a start.
            start = self.models.get(first) or self.models.get(not first)
            self.models[first] = self.fitted(others, start)

    def posterior(self, cells: SparseBlock, first: bool) -> ScorePosterior:
        model = with_exact_weights(self.models[first], self.least_noise)
        return ScorePosterior(in_faster_layout(cells.take_rows(self.in_first == first)), model)

    def errors(self, cells: SparseBlock) -> Floats:
        """Return each cell's error given the rest of its row, by the other half's model."""
        errors = np.empty(cells.values.size)
        for first in (True, False):
            posterior = self.posterior(cells, first)
            errors[self._in_half(first)] = posterior.leave_one_out()[0][posterior.block.mask > 0]
        return errors

    def matter(self, cells: SparseBlock, chosen: Bools) -> bool:
        """Tell whether the models would change much without some of the cells that they fitted."""
        if not chosen.any():
            return False
        squares = self.errors(cells) ** 2
        parts, wholes = (cells.column_sums(each) for each in (squares * chosen, squares))
        return bool((parts > _HARMLESS * wholes).any())

    def first_suspects(self, clipped: SparseBlock) -> tuple[Bools, Bools]:
        """Return the cells that are far out although nothing foretells it, and such whole rows."""
        cells, checked = self.cells, self.cells.by_column(self.checked)
        is_far = clipped.values != cells.values
        numbers = clipped.keep(checked)
        sizes = numbers.row_sums(numbers.values**2) / numbers.row_counts.clip(min=1)
        outer = cells.by_row(sizes > np.quantile(sizes, self.trust.core))
        self.learn(clipped.keep(~outer))
        n_far = numbers.row_sums(np.where(np.abs(numbers.values) > _FAR_ROW, 1.0, 0.0))
        in_far_row = checked & (outer | cells.by_row(n_far > numbers.row_counts / 2))
        if not (is_far | in_far_row).any():
            return is_far, in_far_row
        errors = self.errors(clipped)
        foretold = (clipped.values - errors) * np.sign(cells.values)
        is_far &= foretold < np.maximum(_CLIPPED / 2, np.abs(cells.values) / _CLIPPED)
        at_odds = are_at_odds(clipped.keep(in_far_row), errors[in_far_row], self.models[True])
        return is_far, in_far_row & cells.by_row(at_odds)

    def verdict(self, suspected: Bools) -> tuple[Bools, Floats, float]:
        """Return the outliers, and the limits for cells and for rows."""
        cells, marks = self.cells, np.zeros(self.cells.values.size, bool)

        def surprise(first: bool) -> Surprise:
            posterior = self.posterior(cells, first)
            return Surprise.of(posterior, np.arange(posterior.block.n_rows), self.checked)

        parts = list(run_in_order(surprise, (True, False)))
        halves = [self._in_half(first) & cells.by_column(self.checked) for first in (True, False)]
        most = row_limit(
            np.concatenate([part.row_sizes for part in parts]), self.trust.row_deviations
        )
        # The dry days of a column of rain say nothing of its tail.
        telling = stack(
            [
                part.cells.keep(
                    ((cells.values != 0) & ~suspected)[places] & ~part.in_outlying_row(most)
                )
                for part, places in zip(parts, halves, strict=True)
            ]
        )
        limits = cell_limits(telling.values, telling.columns.astype(np.intp), cells.column_counts)
        model = with_exact_weights(self.models[True], self.least_noise)
        limits = limits.clip(
            max=self.trust.widest_limit * np.sqrt(model.marginal_variance / model.noise)
        )
        limits[:, ~self.checked] = np.inf
        for part, places in zip(parts, halves, strict=True):
            marks[places] = part.are_outliers(limits, most)
        return marks, limits, most

    def _in_half(self, first: bool) -> Bools:
        return self.cells.by_row(np.equal(self.in_first, first))


def has_far_cells(table: Observed, described: Described, seed: int) -> bool:
    """Tell whether any cell is so far from its column's bulk that it could be gross."""
    summary = described.summary
    bulk = Bulk.of(_sample(table, summary.count, seed), TRUST["imputation"].tail)
    reach = np.maximum(summary.high / 2 - bulk.median / 2, bulk.median / 2 - summary.low / 2)
    checked = described.coding.are_measured & (bulk.n_different >= _FEWEST_TO_CHECK)
    # The spread of a short column is itself uncertain, as a variance from half its cells would be.
    by_chance = -special.stdtrit(summary.count.clip(min=2) / 2, 0.01 / summary.count.sum())
    return bool((checked & (reach / bulk.spread > np.maximum(_FAR, by_chance) / 2)).any())


def _sample(table: Observed, counts: Floats, seed: int) -> SparseBlock:
    # The detector makes many passes, and needs only a rough model.
    n_cells = row_budget(counts.size, QUICK) * counts.size / 2
    # A cell is wrong or not whatever its row's weight.
    return replace(row_sample(table, counts, n_cells, seed), weights=None)


def learn_detector(
    table: Observed, described: Described, folds: Folds, trust: Trust
) -> Detector | None:
    """Return a detector for a table in its own units, unless it is too small to judge."""
    sample = _sample(table, described.summary.count, folds.seed)
    coding, units, checked, least_noise = _columns(sample, described.coding, trust)
    cells, in_first = detector_columns(sample, coding, units).to_sparse(), folds.half(sample.rows)
    if not (checked.any() and all(cells.row_counts[in_first == side].any() for side in (0, 1))):
        return None
    report("Looking for cellwise outliers")
    halves = _Halves(cells, in_first, checked, least_noise, folds.seed, trust)
    reach = cells.by_column(np.where(checked, _CLIPPED, np.inf))
    fitted = cells.with_values(cells.values.clip(-reach, reach))
    # No model learns from a suspected row. One that got in would make room for its like.
    outlying, suspected = halves.first_suspects(fitted)
    # A pile of codes would otherwise pass for its column's tail.
    suspected |= _far_codes(cells, coding, units)
    left_out, unseen = outlying | suspected, np.zeros(outlying.size, bool)
    is_stale = trust.core < 1 or suspected.any() or halves.matter(fitted, left_out)
    for _ in range(_MOST_ROUNDS):
        if is_stale:
            fitted, unseen = cells, left_out
            halves.learn(cells.keep(~left_out))
        earlier, (outlying, limits, most) = outlying, halves.verdict(suspected)
        changed = np.where(unseen, earlier & ~outlying, outlying)
        is_stale = halves.matter(fitted, changed & ~suspected)
        # A cell must be cleared twice, or one spoilt model would spoil the other.
        left_out = outlying | suspected | (earlier & is_stale)
        if not is_stale:
            break
    model = halves.fitted(cells.keep(~left_out), halves.models[True])
    return Detector.of(
        coding.transforms, units, with_exact_weights(model, least_noise), limits, most
    )


def _far_codes(cells: SparseBlock, coding: Coding, units: Units) -> Bools:
    """Tell which of a detector's cells are far out, and look like a code for a hole."""
    marks = np.abs(cells.values) > _CLIPPED
    j = np.flatnonzero(units.modelled)[cells.columns[marks]]
    working = cells.values[marks] * units.scale[j] + units.shift[j]
    marks[marks] = look_like_codes(coding.transforms.back(working, coding.sources[j]))
    return marks


def _columns(
    sample: SparseBlock, coding: Coding, trust: Trust
) -> tuple[Coding, Units, Bools, Floats]:
    """Return a detector's coding and units, which columns it judges, and their least noise."""
    transforms = transforms_by_tails(
        sample, coding.are_measured & ~coding.transforms.used & trust.transforms, trust.tail
    )
    coding = replace(coding, transforms=transforms.where(transforms.used, coding.transforms))
    with np.errstate(over="ignore"):
        working = coding.encode(sample).to_sparse()
    bulk = Bulk.of(
        working, trust.tail, lambda values: coding.transforms.back(values, coding.sources)
    )
    labels = summarize_block(working.keep(_are_labels(working, coding)))
    checked = coding.are_measured[coding.sources] & (bulk.n_different >= _FEWEST_TO_CHECK)
    modelled = checked | labels.varies(True)
    shift, scale = np.where(checked, [bulk.median, bulk.spread], [labels.mean, labels.size(True)])
    # A value that many cells share shows how coarse the column is.
    least = np.where(checked, np.maximum(bulk.share_at_median, LEAST_NOISE), _LEAST_LABEL_NOISE)
    units = Units.of_varying(shift, scale, modelled)
    return coding, units, checked[modelled], least[modelled] ** 2


def _are_labels(working: SparseBlock, coding: Coding) -> Bools:
    return working.by_column(~coding.are_measured[coding.sources])
