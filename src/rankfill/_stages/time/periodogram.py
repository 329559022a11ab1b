"""Propose a period and its harmonics, from the periodogram of a series' innovations."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage, special

from rankfill._base.types import Bools, Floats

# A period must fit so many times into a series.
FEWEST_CYCLES = 2.5
# The frequencies are so much finer than the series can resolve.
_PADDING = 4
# The background is the running median of at least so many frequencies, or this share of them.
_LEAST_WINDOW, _WINDOW_SHARE = 41, 0.01
# The highest harmonic that is looked at, and the highest that a period's strongest may be.
_MOST_HARMONICS, _MOST_MULTIPLE = 256, 48
# So many hold most of a smooth pattern.
FIRST_HARMONICS = 6
# A harmonic counts for its period if it has so many times the background's power.
STANDS_OUT = 2.5
# The log odds for a calendar's period and for a whole number of steps, and against a multiple.
_OF_CALENDAR, _OF_WHOLE, _OF_MULTIPLE = 1.0, 0.3, 1.5
# A pattern that drifts moves its peaks, so such periods may also lack this share of the evidence.
_LENIENCE = 0.1
# Very uneven times are binned into at most so many steps for each row.
_MOST_STEPS_PER_ROW = 8


class Periodogram(NamedTuple):
    """Over its smooth background, so that without a season each ratio is about exponential."""

    ratios: Floats
    """From the frequency 0 to half a cycle per step."""
    span: float
    """Of the longest series, in steps."""
    dof: float
    """Half the degrees of freedom of the background."""

    @classmethod
    def of(cls, errors: Floats, steps: Floats) -> Self:
        """Add up those of all series, with each error at its nearest step."""
        total = _MOST_STEPS_PER_ROW * steps.size
        pieces = np.flatnonzero(np.isinf(steps))[1:]
        ticks = [
            np.r_[0, np.cumsum(of_series[1:])].round().clip(max=total).astype(np.intp)
            for of_series in np.split(steps, pieces)
        ]
        span = max(int(each[-1]) for each in ticks) + 1
        size = 2 * fft.next_fast_len(_PADDING * span // 2)
        power = np.zeros(size // 2 + 1)
        for places, of_series in zip(ticks, np.split(errors, pieces), strict=True):
            power += np.abs(fft.rfft(np.bincount(places, of_series), size)) ** 2
        coarse = power[::_PADDING]
        width = min(max(_LEAST_WINDOW, int(_WINDOW_SHARE * coarse.size)), coarse.size) | 1
        medians = ndimage.median_filter(coarse, width, mode="reflect")
        background = np.repeat(medians, _PADDING)[: power.size] / np.log(2)
        return cls(power / (background + 1e-12 * power.max() + 1e-300), span, width / 2)

    def at(self, frequencies: Floats) -> Floats:
        """Return the ratios at these cycles per step."""
        return np.interp(frequencies, np.linspace(0, 0.5, self.ratios.size), self.ratios)

    def proposal(self, calendar: Floats, known: list[float], chance: float) -> float | None:
        """Return a period that the `known` ones leave unexplained, if a peak is beyond `chance`.

        A period of the `calendar` is one test and not thousands, so a lower peak will do.
        """
        # Days make weeks, of five working days or of seven.
        calendar = np.unique(np.r_[calendar, np.outer(known, [5, 7]).ravel()])
        frequencies = np.linspace(0, 0.5, self.ratios.size)
        is_free = ~self.are_explained(frequencies, known) & (
            frequencies * self.span >= FEWEST_CYCLES
        )
        ratios = self.ratios * is_free
        if self._surprises(ratios).max() > np.log(self.span / chance):
            return self._fundamental(frequencies[ratios.argmax()], calendar, known)
        free = calendar[(calendar * FEWEST_CYCLES <= self.span) & (calendar >= 2)]
        chances = [self._chance_of(period, known) for period in free]
        if chances and min(chances) * free.size < chance:
            return float(free[np.argmin(chances)])
        return None

    def are_explained(self, frequencies: Floats, periods: list[float]) -> Bools:
        """Tell which frequencies the series cannot tell from a harmonic of these periods."""
        explained = np.zeros(frequencies.shape, bool)
        for period in periods:
            nearest = np.round(frequencies * period).clip(min=1) / period
            explained |= np.abs(frequencies - nearest) * self.span < 1
        return explained

    def _surprises(self, ratios: Floats) -> Floats:
        """Return −ln of their chances under Fisher's F, since the background is estimated."""
        return self.dof * np.log1p(ratios / self.dof)

    def _chance_of(self, period: float, known: list[float]) -> float:
        """Combine a period's first harmonics by Fisher's method. The first must stand out."""
        frequencies = frequencies_of(period)[:FIRST_HARMONICS]
        is_free = ~self.are_explained(frequencies, known)
        if not is_free[0] or self.at(frequencies[0]) < STANDS_OUT:
            return 1.0
        totals = self._surprises(self.at(frequencies[is_free])).cumsum()
        return float(special.gammaincc(np.arange(totals.size) + 1, totals).min())

    def _fundamental(self, peak: float, calendar: Floats, known: list[float]) -> float:
        """Of the periods that have this harmonic, return the one whose others stand out most."""
        multiples = np.arange(1, _MOST_MULTIPLE + 1)
        near = np.outer(multiples, 1 / (peak + np.linspace(-0.5, 0.5, 41) / self.span)).ravel()
        periods = np.r_[near, np.unique(near.round()), calendar].clip(min=2)
        multiple = np.round(periods * peak)
        fits = np.abs(multiple / periods - peak) * self.span < 1
        fits &= (multiple == 1) | (periods * FEWEST_CYCLES <= self.span)
        periods, multiple = periods[fits], multiple[fits]
        orders = np.arange(1, _MOST_HARMONICS + 1)
        frequencies = orders / periods[:, None]
        evidence = np.log((1 + self.at(frequencies)) / (1 + STANDS_OUT))
        evidence *= (frequencies <= 0.5) & ~self.are_explained(frequencies, known)
        # A smooth pattern has only the first few harmonics.
        scores = np.where(orders >= multiple[:, None], evidence.cumsum(axis=1), -np.inf).max(axis=1)
        odds = _OF_CALENDAR * np.isin(periods, calendar) + _OF_WHOLE * (periods % 1 == 0)
        scores = scores * (1 + _LENIENCE * (odds > 0)) + odds
        scores -= (multiple > 1) * (_OF_MULTIPLE + np.log(multiple))
        return float(periods[scores.argmax()])


def frequencies_of(period: float) -> Floats:
    """Return those of a period's harmonics, in cycles per step."""
    return np.arange(1, min(int(period / 2), _MOST_HARMONICS) + 1) / period
