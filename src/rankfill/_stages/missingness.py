"""Learn how the chance of a hole depends on the value that it hides.

A normal model could blame any hole on a tail that it does not see. So the curve is believed only if
holes are more common where something else, the rest of the row or the column's level, is low. Where
the rows foretell too little to show that, it is assumed for columns with a surplus of holes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, special, stats

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._base.warn import warn
from rankfill._distribution.hole_curve import MissingnessCurve
from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.fit.refit import rough_model
from rankfill._factor.fit.settings import Settings
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, InMemory, Observed, stack, uniform_hash
from rankfill._table.cells import Cells
from rankfill._table.kinds import Coding
from rankfill._validation.columns import Standardized

_LEAST_OBSERVED = 0.05
_SAMPLE_CELLS, _FEWEST_ROWS, _JUDGED_CELLS = 2**19, 300, 40_000
# In standard errors: how clearly holes must go with low values.
_CLEAR = 2.5
_RARE, _ASSUMED_SOFTNESS = 0.01, 0.5
_MOST_ROUNDS, _SETTLED = 8, 0.02
_LEAST_SOFTNESS, _LEAST_FLOOR = 0.05, 1e-3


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


def with_low_holes(
    columns: Standardized, coding: Coding, wrong: Cells, settings: Settings
) -> tuple[Standardized, MissingnessCurve | None]:
    """Return the columns with a soft bound in each hole, unless the holes look random."""
    table, units = columns.table, columns.units
    if columns.counts.sum() < _LEAST_OBSERVED * table.n_rows * table.n_columns:
        raise ValueError(
            f'holes="low" makes a cell of every hole, and needs at least {_LEAST_OBSERVED:.0%} of '
            "the cells observed. Drop the emptiest columns, or leave the option out."
        )
    wrong = Cells(*units.among_modelled(wrong.rows, coding.firsts[wrong.columns]))
    numbers = ~coding.are_contrasts[units.modelled]
    if not (columns.counts < table.n_rows)[numbers].any():
        return columns, None
    report("Learning which values the holes hide")
    if (curve := _learned(columns, numbers, wrong, settings)) is None:
        warn(
            'The holes show no sign of hiding low values, so holes="low" changes nothing. If the '
            "values below a known limit are missing, write that limit in their cells and give it "
            "as the detection limit."
        )
        return columns, None
    table = replace(table.apply(_bounded, curve, wrong), has_bounds=True)
    return replace(columns, table=table), curve.restored(units)


def falls_with_level(levels: Floats, hole_shares: Floats) -> bool:
    """Tell whether the columns with lower values clearly have more holes."""
    if levels.size < 4 or np.ptp(hole_shares) == 0 or np.ptp(levels) == 0:
        return False
    return bool(
        stats.kendalltau(levels, hole_shares, alternative="less").pvalue < special.ndtr(-_CLEAR)
    )


def _bounded(block: Block, curve: MissingnessCurve, wrong: Cells) -> Block:
    return wrong.removed(curve.applied(block))


def _sampled(block: Block, share: float, seed: int) -> list[Block]:
    taken = uniform_hash(seed, "low holes", block.rows) < share
    return [block.take_rows(taken & (block.row_counts > 0)).to_sparse()]


def _as_table(rows: Block) -> Observed:
    step = max(2**17 // rows.n_columns, 128)
    places = np.arange(rows.n_rows)
    table = InMemory.cut(
        (rows.n_rows, rows.n_columns), None, lambda span: rows.take_rows(places[span]), step
    )
    return replace(table, has_bounds=rows.has_bounds, keeps_blocks=True).settled()


def _learned(
    columns: Standardized, numbers: Bools, wrong: Cells, settings: Settings
) -> MissingnessCurve | None:
    """Fit the model and the curve in turn, on a sample of the standardised rows."""
    table, units = columns.table, columns.units
    share = max(_SAMPLE_CELLS / table.n_columns, _FEWEST_ROWS) / table.n_rows
    rows = stack(table.sum(_sampled, share, settings.seed)).to_dense()
    judged = numbers & ~rows.marked(*wrong.among(rows))
    holes, model = judged & (rows.mask == 0), rough_model(_as_table(rows), settings, None)
    forecasts = _Forecasts.of(rows, model)
    shift, scale = units.shift[units.modelled], units.scale[units.modelled]
    by_row = _falls_with_forecast(forecasts.means[:, numbers], holes[:, numbers])
    if not (by_row or falls_with_level(shift[numbers], holes.mean(axis=0)[numbers])):
        could_tell = _has_power(rows, forecasts.means, model.rank, int(holes.sum()))
        return None if could_tell else _assumed(columns, numbers)
    luck = uniform_hash(settings.seed, "low cells", rows.rows[:, None], np.arange(numbers.size))
    i, j = np.nonzero(judged & (luck < _JUDGED_CELLS / judged.sum()))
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
        bounded = _bounded(rows, curve, wrong)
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
        f"The table is too small to show whether its holes hide low values. That is assumed in the "
        f"{gaping.sum()} columns with the most holes, so how low their fills lie is a guess."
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
    found = optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds)
    return float(found.fun), np.array([size * found.x[0], size * np.exp(found.x[1]), found.x[2]])
