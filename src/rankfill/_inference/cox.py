"""Cox regression, with Breslow's rule for ties.

It gives the results of statsmodels' PHReg, whose loops over the times are too slow to run for
every draw, and which takes no weights.
"""

from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats
from rankfill._numerics.newton import Derivatives, maximize


class RiskSets:
    """The rows that are still at risk at each distinct time."""

    def __init__(self, times: Floats, events: Floats, weights: Floats) -> None:
        self.order = np.argsort(times, kind="stable")
        distinct, self.firsts = np.unique(times[self.order], return_index=True)
        self.places, self.weights = np.searchsorted(distinct, times), weights
        self.times, self.deaths = distinct, np.bincount(self.places, events * weights)

    def sums(self, values: Floats) -> Floats:
        """Add up (n, ...) values over each risk set."""
        by_time = np.add.reduceat(values[self.order], self.firsts)
        return np.asarray(by_time[::-1].cumsum(axis=0)[::-1])

    def hazard_steps(self, risks: Floats) -> Floats:
        """Return Breslow's estimate at each time."""
        return np.asarray(self.deaths / self.sums(self.weights * risks).clip(min=1e-300))


def nelson_aalen(times: Floats, events: Floats) -> Floats:
    """Return (n,) the cumulative hazard at each row's time."""
    sets = RiskSets(times, events, ones := np.ones(times.size))
    return sets.hazard_steps(ones).cumsum()[sets.places]


class CoxFit(NamedTuple):
    """At the maximum of the partial likelihood."""

    coefficients: Floats
    information: Floats
    scores: Floats
    """(n, p) each row's weighted score residuals."""


def fit_cox(
    design: Floats,
    offset: Floats,
    times: Floats,
    events: Floats,
    weights: Floats,
    start: Floats | None = None,
) -> CoxFit:
    """Fit an (n, p) design without an intercept."""
    sets, spreads = RiskSets(times, events, weights), design.std(axis=0)
    x, last = (design - design.mean(axis=0)) / spreads, list[Floats]()

    def log_likelihood(slopes: Floats) -> tuple[float, Derivatives]:
        linear = x @ slopes + offset
        linear -= linear.max()
        risks = weights * np.exp(linear)
        totals = sets.sums(risks).clip(min=1e-300)

        def derivatives() -> tuple[Floats, Floats]:
            steps, means = sets.deaths / totals, sets.sums(x * risks[:, None]) / totals[:, None]
            expected = risks * steps.cumsum()[sets.places]
            last[:] = risks, steps, means, expected
            information = (x.T * expected) @ x - (means.T * sets.deaths) @ means
            return (weights * events - expected) @ x, information

        return float((weights * events) @ linear - sets.deaths @ np.log(totals)), derivatives

    start = 0 * spreads if start is None else start * spreads
    slopes = maximize(log_likelihood, start, np.full(spreads.size, 1e-12), 1e-7)
    information = log_likelihood(slopes)[1]()[1] * np.outer(spreads, spreads)
    risks, steps, means, expected = last
    scores = (weights * events)[:, None] * (x - means[sets.places]) - expected[:, None] * x
    scores += risks[:, None] * (means * steps[:, None]).cumsum(axis=0)[sets.places]
    return CoxFit(slopes / spreads, information, scores * spreads)
