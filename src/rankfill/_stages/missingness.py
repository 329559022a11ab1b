"""Missing not at random: a selection model, in which a low value is more likely to be a hole.

A normal model could blame any hole on a tail that it does not see. So the curve is believed only if
holes are more common where something else, the rest of the row or the column's level, is low. Where
the rows foretell too little to show that, it is assumed for columns with a surplus of holes.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import optimize, special, stats

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._base.warn import warn
from rankfill._distribution.model import LowRankModel, Part
from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.fit.refit import rough_model
from rankfill._factor.fit.settings import Settings
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, ColumnSummary, InMemory, Observed, uniform_hash
from rankfill._table.cells import Cells
from rankfill._table.columns import summarize_block
from rankfill._table.kinds import Transforms
from rankfill._table.kinds.describe import Described
from rankfill._table.sampling import row_budget, sample
from rankfill._table.units import Units
from rankfill._validation.columns import Standardized
from rankfill._validation.comparison import Step
from rankfill._validation.fill_error import FillError
from rankfill._validation.fit import Fit

# Every hole becomes a cell, which would multiply the size of a sparser table.
_LEAST_OBSERVED = 0.05
# So many cells fix the curve's three numbers.
_CURVE_CELLS = 40_000
# In standard errors: how clearly holes must go with low values.
_CLEAR = 2.5
# The level of the test for a surplus of holes, and the softness of a curve that is only assumed.
_RARE, _ASSUMED_SOFTNESS = 0.01, 0.5
# The model and the curve are fitted in turn, until the curve moves by this share of a spread.
_MOST_ROUNDS, _SETTLED = 8, 0.02
# A hard edge, or no holes by chance, would make one odd cell impossible.
_LEAST_SOFTNESS, _LEAST_FLOOR = 0.05, 1e-3
# In log likelihood. A table that already holds logarithms gains next to nothing by more.
_LEAST_GAIN_PER_CELL = 0.1
# The logarithm holds so many factors of e beyond the values seen.
_REACH = 5.0


@dataclass(frozen=True, eq=False)
class MissingnessCurve(Part):
    """P(hole | x) = floor + (1 − floor)·Φ((centre − x)/softness), in working columns."""

    centre: Annotated[Floats, "working"]
    softness: Annotated[Floats, "working"]
    """0 in a column whose holes are ordinary ones."""
    floor: float
    is_shared: bool
    """Whether all columns have one curve, or else one curve in their own standard deviations."""

    def standardized(self, units: Units) -> Self:
        """Return the curve of the modelled columns, in these units."""
        centre, softness = (self.centre - units.shift) / units.scale, self.softness / units.scale
        return replace(self, centre=centre[units.modelled], softness=softness[units.modelled])

    def restored(self, units: Units) -> Self:
        """Undo `standardized`."""
        softness = units.restore_spreads(self.softness)
        return replace(self, centre=units.restore(self.centre), softness=softness)

    def chances(self, values: Floats, column: int) -> Floats:
        """Return the curve of a working column at these values."""
        low: Floats = special.ndtr((self.centre[column] - values) / self.softness[column])
        return self.floor + (1 - self.floor) * low

    def observed(self, working: Block, given: Block, model: LowRankModel) -> Block:
        holes = given.to_dense().mask[:, model.sources] == 0
        return self.standardized(model.units).applied(working, holes)

    def applied(self, block: Block, holes: Bools) -> Block:
        """Turn some of the (n, d) holes into cells with a soft bound. An outlier's is not low."""
        block = block.to_dense()
        low = (holes & (self.softness > 0)) * 1.0
        bounds = np.array([(self.floor - 1) * low, self.softness * low])
        return replace(
            block,
            values=block.values + self.centre * low,
            mask=block.mask + low,
            bounds=bounds if block.bounds is None else bounds + block.bounds,
        )


@dataclass(frozen=True, eq=False)
class _Forecasts:
    """What the rest of its row says of each cell of a dense sample. The arrays are (n, d)."""

    means: Floats
    variances: Floats

    @classmethod
    def of(cls, rows: Block, model: FactorModel) -> Self:
        posterior = infer(rows, model)
        exact, (errors, of_errors) = posterior.block, posterior.leave_one_out()
        means = exact.with_values(exact.values - errors).overlay(posterior.fitted())
        variances = exact.with_values(of_errors).overlay(posterior.variances())
        if isinstance(posterior, BoundedPosterior):
            cells = posterior.bounded
            cells.with_values(posterior.prior_mean).overlay(means)
            variances += cells.with_values(
                posterior.prior_variance - posterior.fit_variance
            ).zero_filled()
        return cls(means, variances)


def model_missingness(fit: Fit) -> Fit:
    """If it is asked for, put a soft bound in each hole, unless the holes look random."""
    if not fit.settings.is_mnar:
        return fit
    if fit.counts.sum() < _LEAST_OBSERVED * fit.table.n_rows * fit.table.n_columns:
        raise ValueError(
            f'holes="low" makes a cell of every missing value, and needs at least '
            f"{_LEAST_OBSERVED:.0%} of the cells observed. Drop the emptiest columns, or leave the "
            "option out."
        )
    if not (fit.counts < fit.table.n_rows)[fit.model.are_numbers].any():
        return fit
    report("Learning which values tend to be missing")
    # The cells that are left of a column say little of its shape, so all get one transform.
    logs = (
        _common_logarithms(fit.cleaned, fit.cleaned_described) if fit.settings.transform else None
    )
    low = fit.with_transforms(logs) if logs else fit
    units, firsts = low.model.units, low.model.coding.firsts
    outliers = Cells(*units.among_modelled(fit.outliers.rows, firsts[fit.outliers.columns]))
    curve = _learned(low.columns, low.model.are_numbers, outliers, fit.settings)
    step = Step("missing not at random", np.nan, curve is not None)
    if curve is None:
        warn(
            'The missing values show no sign of being low, so holes="low" changes nothing. If the '
            "values below a known limit are missing, write that limit in their cells and give it "
            "as the detection limit."
        )
        return fit.tried(step)
    table = replace(low.table.apply(_bounded, curve, outliers), has_bounds=True)
    return replace(
        low.with_part(curve.restored(units)).tried(step),
        table=table,
        columns=replace(low.columns, table=table),
        settings=replace(fit.settings, transform=False),
        # Cells that are hidden to measure the error are not low, as these holes are.
        fill_error=FillError(unknown_share=1.0),
    )


def _common_logarithms(table: Observed, described: Described) -> Transforms | None:
    """Return logarithms if all is positive, and they even out the columns' shapes and spreads."""
    summary, chosen = described.summary, described.may_transform & described.summary.varies(True)
    if not chosen.any() or (summary.low[chosen] <= 0).any():
        return None
    low, high = np.log(np.where(chosen, [summary.low, summary.high], 1))
    transforms = Transforms(
        chosen.astype(np.float64), 0 * low, low - _REACH, high + _REACH, np.ones(low.size)
    )
    logs, counts = table.sum(_summary_on, transforms), summary.count[chosen]
    spreads = summary.spread[chosen], logs.spread[chosen]
    before, after = (
        np.log(each.max()) + np.log(np.average((each / each.max()) ** 2, weights=counts)) / 2
        for each in spreads
    )
    gain = before - after - np.average(logs.mean[chosen], weights=counts)
    return (
        transforms.where(chosen, described.coding.transforms)
        if gain > _LEAST_GAIN_PER_CELL
        else None
    )


def _summary_on(block: Block, transforms: Transforms) -> ColumnSummary:
    return summarize_block(transforms.applied(block))


def falls_with_level(levels: Floats, hole_shares: Floats) -> bool:
    """Tell whether the columns with lower values clearly have more holes."""
    if levels.size < 4 or np.ptp(hole_shares) == 0 or np.ptp(levels) == 0:
        return False
    return bool(
        stats.kendalltau(levels, hole_shares, alternative="less").pvalue < special.ndtr(-_CLEAR)
    )


def _bounded(block: Block, curve: MissingnessCurve, outliers: Cells) -> Block:
    block = block.to_dense()
    return curve.applied(block, (block.mask == 0) & ~block.marked(*outliers.among(block)))


def _as_table(rows: Block) -> Observed:
    step = max(2**17 // rows.n_columns, 128)
    places = np.arange(rows.n_rows)
    table = InMemory.cut(
        (rows.n_rows, rows.n_columns), None, lambda span: rows.take_rows(places[span]), step
    )
    return replace(table, has_bounds=rows.has_bounds, keeps_blocks=True).settled()


def _learned(
    columns: Standardized, numbers: Bools, outliers: Cells, settings: Settings
) -> MissingnessCurve | None:
    """Fit the model and the curve in turn, on a sample of the standardised rows."""
    table, units = columns.table, columns.units
    # The curve describes how these rows were measured, and not their population.
    cells = replace(sample(table, row_budget(table.n_columns), settings.seed), weights=None)
    rows = cells.take_rows(cells.row_counts > 0).to_dense()
    counted = numbers & ~rows.marked(*outliers.among(rows))
    holes, model = counted & (rows.mask == 0), rough_model(_as_table(rows), settings, None)
    forecasts = _Forecasts.of(rows, model)
    shift, scale = units.shift[units.modelled], units.scale[units.modelled]
    by_row = _falls_with_forecast(forecasts.means[:, numbers], holes[:, numbers])
    if not (by_row or falls_with_level(shift[numbers], holes.mean(axis=0)[numbers])):
        could_tell = _has_power(rows, forecasts.means, model.rank, int(holes.sum()))
        return None if could_tell else _assumed(columns, numbers)
    lots = uniform_hash(settings.seed, "low cells", rows.rows[:, None], np.arange(numbers.size))
    i, j = np.nonzero(counted & (lots < _CURVE_CELLS / counted.sum()))
    common = float(np.median(scale[numbers]))
    shared = (np.median(shift[numbers]) - shift) / scale, common / scale
    best = None
    for _ in range(_MOST_ROUNDS):
        frames = [shared, (model.weights[:, -1], model.marginal_variance**0.5)][: 1 + by_row]
        means, variances = forecasts.means[i, j], forecasts.variances[i, j]
        fits = [
            _fitted((means - origin[j]) / unit[j], variances / unit[j] ** 2, holes[i, j])
            for origin, unit in frames
        ]
        choice = int(np.argmin([loss for loss, _ in fits]))
        earlier, best, (origin, unit) = best, fits[choice][1], frames[choice]
        curve = MissingnessCurve(
            origin + best[0] * unit, best[1] * unit * numbers, best[2], choice == 0
        )
        if earlier is not None and np.abs(best - earlier).max() < _SETTLED:
            break
        bounded = _bounded(rows, curve, outliers)
        model = rough_model(_as_table(bounded), settings, model)
        forecasts = _Forecasts.of(bounded, model)
    return curve


def _has_power(rows: Block, forecasts: Floats, rank: int, n_holes: int) -> bool:
    """Tell whether the rows foretell their cells well enough for low holes to have shown."""
    values = rows.zero_filled()
    # The weights were fitted to these cells, which flatters a short column.
    unspent = np.maximum(1 - (rank + 1) / rows.column_counts.clip(min=1), 0.1)
    explained = 1 - np.sum(((values - forecasts) * rows.mask / unspent) ** 2) / np.sum(values**2)
    return bool(explained * n_holes > (2 * _CLEAR) ** 2)


def _assumed(columns: Standardized, numbers: Bools) -> MissingnessCurve | None:
    """Take the user's word for the columns that have more holes than chance explains."""
    n, counts = columns.table.n_rows, columns.counts
    rate = 1 - counts[numbers].mean() / n
    gaping = numbers & (stats.binom.sf(n - counts - 1, n, rate) < _RARE)
    if stats.binom.sf(gaping.sum() - 1, numbers.sum(), _RARE) > _RARE:
        return None
    warn(
        "The table is too small to show whether its missing values are low. That is assumed in the "
        f"{gaping.sum()} columns with the most missing values, so how low their imputed values lie "
        "is a guess."
    )
    floor = max((n - counts)[numbers & ~gaping].sum() / (n * numbers.sum()), _LEAST_FLOOR)
    return MissingnessCurve(columns.ranges[0], _ASSUMED_SOFTNESS * gaping, floor, is_shared=False)


def _falls_with_forecast(means: Floats, holes: Bools) -> bool:
    """Tell whether, within the columns, holes are clearly where the rest of the row says low."""
    ranks = stats.rankdata(means, axis=0) - (len(means) + 1) / 2
    by_row = (ranks * (holes - holes.mean(axis=0))).sum(axis=1)
    return bool(by_row.sum() < -_CLEAR * np.sqrt(by_row @ by_row))


def _fitted(means: Floats, variances: Floats, holes: Bools) -> tuple[float, Floats]:
    """Return the mean loss, and the centre, softness and floor under which holes are likeliest."""
    size = max(float(np.sqrt(means.var() + variances.mean())), 1e-12)

    def loss(point: Floats) -> float:
        centre, softness, floor = size * point[0], size * np.exp(point[1]), point[2]
        distances = (means - centre) / np.sqrt(variances + softness**2)
        of_seen = np.log1p(-floor) + special.log_ndtr(distances[~holes])
        of_holes = np.log(floor + (1 - floor) * special.ndtr(-distances[holes]))
        return -float(of_seen.sum() + of_holes.sum()) / holes.size

    rate = holes.mean()
    start = np.quantile(means, rate / 2) / size, np.log(0.5), rate / 2
    bounds = (None, None), (np.log(_LEAST_SOFTNESS / size), 2), (_LEAST_FLOOR, 0.99)
    best = optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds)
    return float(best.fun), np.array([size * best.x[0], size * np.exp(best.x[1]), best.x[2]])
