"""Find each column's seasons, and the scale on which their pattern is steady."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rankfill._base.periods import Period
from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import Part
from rankfill._kernels import run_in_order
from rankfill._numerics.ridge import RidgePath
from rankfill._stages.time.periodogram import (
    FIRST_HARMONICS,
    STANDS_OUT,
    Periodogram,
    frequencies_of,
)
from rankfill._stages.time.sample import MOST_COLUMNS, Sample
from rankfill._stages.time.series import COLD, OFF_GRID, Harmonics, Series, on_grid
from rankfill._table.folds import FOLDS
from rankfill._table.kinds import Transforms
from rankfill._table.sampling import row_budget
from rankfill._table.timeline import Timeline
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fit import Fit

# A day, a week and a year in seconds, which dates are counted in.
_CALENDAR = np.array([1, 7, 365.25]) * 86_400
# Those of quarters, days, months and hours, for rows that have no dates.
_CUSTOMARY = (4, 7, 12, 24)
# The share of tables without a season in which one is even tried.
_BY_CHANCE = 0.005
_MOST_PERIODS = 3
# A season within another has at least so many steps, and fits into it so many times.
_SHORTEST, _NEARLY_WHOLE = 4, 0.02
# The smoother's time grows as the square of the harmonics.
_MOST_HARMONICS = 48
# So many harmonics of the shortest period also get a part that comes and goes.
_FADING = 3
# The search has this multiple of a trial's usual rows, since it needs whole cycles.
_EFFORT = 4
# Fewer cells show no season.
_FEWEST_CELLS = 12
# A logarithm holds from this share of the least value seen, to the greatest over it.
_MARGIN = 0.5


@dataclass(frozen=True, eq=False)
class Seasons(Part):
    """The periods that are modelled. `Dynamics` does the filling."""

    periods: list[float]
    """In steps, rising."""
    starts: list[Series | None] = field(default_factory=list)
    """During the fit, the model of each column that has a season."""


class _Found(NamedTuple):
    """What one column has shown."""

    series: Series
    periods: list[float]
    gain: float = np.nan
    """Of the held-out loss; NaN if nothing was tried."""


@dataclass(frozen=True, eq=False)
class _Column:
    """Consecutive values on a standardised working scale."""

    values: Floats
    steps: Floats
    grid: float

    @property
    def exact(self) -> Floats:
        return np.zeros(self.values.size)

    def periodogram(self, series: Series) -> Periodogram:
        errors = series.whitened(self.values[:, None], self.values, self.exact, self.steps)
        return Periodogram.of(errors[:, 0], on_grid(self.steps, self.grid))

    def searched(self, calendar: Floats, chance: float) -> _Found:
        """Add one period after another, for as long as each fills held-out gaps better."""
        found = _Found(Series.of(self.values, self.exact, self.steps), [])
        for _ in range(_MOST_PERIODS):
            period = self.periodogram(found.series).proposal(calendar, found.periods, chance)
            if period is None:
                break
            series = self.seasonal(periods := _with_period(found.periods, period))
            # A long season may show in gaps of its own size, or only in those of a shorter one.
            for length in sorted({period, min(periods)}):
                old, new = (self.values - self.held_out(s, length) for s in (found.series, series))
                if (step := self.compared(old, new, length)).kept:
                    break
            if not step.kept:
                return found if found.periods else found._replace(gain=step.gain)
            found = _Found(series, periods, 1 - (1 - np.nan_to_num(found.gain)) * (1 - step.gain))
        return found

    def seasonal(self, periods: list[float]) -> Series:
        """Learn a series with those harmonics of the periods that stand out."""
        every = [frequencies_of(period) for period in periods]
        frequencies, firsts = np.unique(np.concatenate(every).round(12), return_index=True)
        orders = np.concatenate([np.arange(each.size) for each in every])[firsts]
        strengths, rest = np.where(orders < FIRST_HARMONICS, STANDS_OUT, 0.0), self
        # Strong harmonics leak through the holes, and hide weak ones until they are taken out.
        for _ in range(2):
            plain = Series.of(rest.values, self.exact, self.steps)
            strengths = np.maximum(strengths, rest.periodogram(plain).at(frequencies))
            chosen = np.argsort(-strengths, kind="stable")[:_MOST_HARMONICS]
            chosen = chosen[strengths[chosen] >= STANDS_OUT]
            design = Harmonics(frequencies[chosen], np.zeros((3, 0)), self.grid).design(self.steps)
            slopes = self._fixed_slopes(plain, design[0])
            rest = replace(self, values=self.values - design[0] @ slopes)
        plain = Series.of(rest.values, self.exact, self.steps)
        # A term that starts near zero would take too many updates to come back.
        parameters = np.array(plain.parameters)
        size = np.nanvar(np.diff(rest.values[~np.isnan(rest.values)])) + 1e-12
        parameters[[2, 4]] = parameters[[2, 4]].clip(min=np.log(size / 20))
        sizes = (slopes.reshape(-1, 2) ** 2).mean(axis=1) + size / self.values.size
        shortest = min(periods)
        lasting = [sizes, sizes / self.values.size / 10 + size / shortest**2 / 100, 0 * sizes]
        fading = frequencies_of(shortest)[:_FADING]
        passing = np.outer([0, size / shortest / 10, 1 / shortest], np.ones(fading.size))
        harmonics = Harmonics(
            np.r_[frequencies[chosen], fading], np.hstack([lasting, passing]), self.grid
        )
        series = Series(parameters.tolist(), harmonics)
        return series.refined(self.values, self.exact, self.steps, COLD)

    def _fixed_slopes(self, plain: Series, design: Floats) -> Floats:
        """By generalised least squares."""
        table = np.column_stack([design, self.values])
        errors = plain.whitened(table, self.values, self.exact, self.steps)
        sums = errors.T @ errors
        # At half a cycle per step the sine vanishes, which the unit prior of a coefficient mends.
        return RidgePath.of_sums(sums[:-1, :-1], sums[:-1, -1], sums[-1, -1]).slopes(1.0)

    def _gaps(self, period: float) -> Ints:
        return np.arange(self.values.size) // max(round(period / 4), 1)

    def held_out(self, series: Series, period: float) -> Floats:
        """Estimate each value as part of a gap of a quarter of the period."""
        folds, means = self._gaps(period) % FOLDS, np.empty(self.values.size)
        for fold in range(FOLDS):
            fewer = np.where(hidden := folds == fold, np.nan, self.values)
            means[hidden] = series.follow(fewer, self.exact, self.steps, False)[0, hidden]
        return means

    def compared(self, without: Floats, with_step: Floats, period: float) -> Step:
        """Judge two sets of `held_out` errors."""
        seen = ~np.isnan(self.values)
        return compare("", without[seen] ** 2, with_step[seen] ** 2, self._gaps(period)[seen])


def _with_period(periods: list[float], new: float) -> list[float]:
    """Add it. A period that fits into another is a season within that, or a mere harmonic."""
    kept: list[float] = []
    for period in sorted([*periods, new]):
        if kept and abs((ratio := period / kept[-1]) - round(ratio)) < _NEARLY_WHOLE:
            if kept[-1] % 1 or min(kept[-1], round(ratio)) < _SHORTEST:
                kept.pop()
            else:
                period = kept[-1] * round(ratio)
        kept.append(period)
    return kept


def find_seasons(fit: Fit) -> Fit:
    """Take the periods that are given, or those that held-out gaps bear out."""
    timeline, asked, d = fit.raw.timeline, fit.settings.periods, fit.counts.size
    if timeline is None or asked == () or not 0 < d <= MOST_COLUMNS:
        return fit
    report("Looking for seasons")
    sample, grid = Sample.of(fit, int(row_budget(d, _EFFORT)), 1), _grid(timeline)
    step, values = timeline.usual_step * grid, sample.values(fit.table)
    given = sorted({_in_steps(period, step, timeline) for period in asked or ()})
    columns = [_Column(each.copy(), sample.window.steps, grid) for each in values.T]
    calendar = np.r_[_tidy(_CALENDAR / step), _CUSTOMARY]

    def search(column: _Column) -> _Found | None:
        if np.isfinite(column.values).sum() < _FEWEST_CELLS or not np.nanstd(column.values):
            return None
        if given:
            return _Found(column.seasonal(given), given)
        return column.searched(calendar, _BY_CHANCE / d)

    found = {j: each for j, each in enumerate(run_in_order(search, columns)) if each}
    seasonal = {j: each for j, each in found.items() if each.series.harmonics}
    if gains := [each.gain for each in (seasonal or found).values() if np.isfinite(each.gain)]:
        fit = fit.tried(Step("seasons", float(np.mean(gains)), bool(seasonal)))
    if not (seasonal or given):
        return fit
    if fit.settings.transform and fit.settings.goal == "imputation":
        fit, seasonal = _with_steady_scales(fit, sample, columns, seasonal)
    starts = [seasonal[j].series if j in seasonal else None for j in range(d)]
    return fit.with_part(Seasons(given or _named(list(seasonal.values()), len(values)), starts))


def _grid(timeline: Timeline) -> float:
    """Return the mean of the regular steps over the usual one, or 1 if most are not regular."""
    steps = np.diff(timeline.times)[~timeline.begins[1:]] / timeline.usual_step
    regular = steps[np.abs(steps - 1) < OFF_GRID]
    return float(regular.mean()) if 2 * regular.size > steps.size else 1.0


def _in_steps(period: Period, step: float, timeline: Timeline) -> float:
    length = _tidy(np.array(period.length / step)).item() if period.is_duration else period.length
    span = np.ptp(timeline.times) / step + 1
    if not 2 <= length <= span:
        raise ValueError(
            f"The period {period.given} is {length:,.4g} steps, and the rows span {span:,.0f}. "
            "Give one from 2 steps up to that span"
            + (", in steps unless the times are dates or durations." if period.is_duration else ".")
        )
    return length


def _tidy(periods: Floats) -> Floats:
    """A year is twelve months, although the months of a table do not average a twelfth."""
    whole = periods.round()
    is_whole = np.abs(periods - whole) < np.where(whole <= 12, 0.01 * whole, 1e-3)
    return np.where(is_whole, whole, periods)


def _named(found: list[_Found], n_rows: int) -> list[float]:
    """List the columns' periods, with one name for those that the rows cannot tell apart."""
    periods = [period for each in found for period in _with_divisors(each)]
    named: list[float] = []
    for period in sorted(periods, key=lambda period: (period % 1 > 0, -periods.count(period))):
        if all(abs(1 / period - 1 / other) * n_rows >= 1 for other in named):
            named.append(period)
    return sorted(round(period, 2) for period in named)


def _with_divisors(found: _Found) -> list[float]:
    """A week's harmonics include the day's. If those have most of the variance, name the day."""
    assert found.series.harmonics
    frequencies, variances = found.series.harmonics.frequencies, found.series.harmonics.priors[0]
    strongest = 1 / frequencies[variances.argmax()]
    are_its = np.isclose(frequencies * strongest, np.round(frequencies * strongest))
    is_one = strongest * _SHORTEST < min(found.periods) and np.isclose(strongest, round(strongest))
    if is_one and variances[are_its].sum() > variances.sum() / 2 and strongest >= _SHORTEST:
        return [float(round(strongest)), *found.periods]
    return found.periods


def _with_steady_scales(
    fit: Fit, sample: Sample, columns: list[_Column], seasonal: dict[int, _Found]
) -> tuple[Fit, dict[int, _Found]]:
    """Try the logarithm, for a pattern that grows with its level, and the plain scale."""
    model, summary = fit.model, fit.cleaned_described.summary
    present, units, table = model.coding.transforms, model.units, sample.values(fit.cleaned)
    shifts, scales = units.shift[units.modelled], units.scale[units.modelled]
    are_positive = summary.low > 0
    knots = np.log(np.where(are_positive, [summary.low * _MARGIN, summary.high / _MARGIN], 1))
    logs = replace(Transforms.logarithms(are_positive), first_knot=knots[0], last_knot=knots[1])
    plain = Transforms.logarithms(np.zeros(are_positive.size, bool))

    def best(j: int) -> tuple[Transforms, _Found]:
        found, chosen, source = seasonal[j], present, model.sources[[j]]
        truth, period = table[:, source[0]], min(found.periods)
        others = [logs] * int(are_positive[source[0]]) + [plain] * int(present.used[source[0]])
        if not (others and fit.cleaned_described.may_transform[source[0]]):
            return chosen, found
        means = columns[j].held_out(found.series, period) * scales[j] + shifts[j]
        errors = (truth - present.back(means, source)) / summary.spread[source]
        for other in others:
            working = other.forward(truth, source)
            shift, scale = np.nanmean(working), np.nanstd(working)
            column = replace(columns[j], values=(working - shift) / scale)
            series = column.seasonal(found.periods)
            means = column.held_out(series, period) * scale + shift
            tried = (truth - other.back(means, source)) / summary.spread[source]
            if series.harmonics and column.compared(errors, tried, period).kept:
                found, chosen, errors = found._replace(series=series), other, tried
        return chosen, found

    transforms, better = present, {}
    for j, (chosen, found) in zip(seasonal, run_in_order(best, list(seasonal)), strict=True):
        if chosen is not present:
            transforms = chosen.where(model.coding.columns == model.sources[j], transforms)
            better[j] = found
    return fit.with_transforms(transforms) if better else fit, seasonal | better
