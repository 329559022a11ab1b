"""Sweep after sweep of variational factor analysis.

The covariances of the scores' and the loadings' priors are learned in full. That equals rotating
to white scores and a variance per component after each sweep, without touching every column's
covariance. A component that the data do not support loses its prior variance and is dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankfill._factor_fit.priors import LoadingPrior
from rankfill._factor_fit.pruning import Spectrum
from rankfill._factor_fit.sweep import (
    estimate_noise,
    left_out_error,
    row_evidence,
    spent_freedom,
    statistics,
    update,
)
from rankfill._kernels import packed
from rankfill._model import FactorModel
from rankfill._observed import Observed
from rankfill._progress import report
from rankfill._types import Floats

_PLAIN_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class State:
    """The model between sweeps."""

    model: FactorModel
    tightness: Floats
    """(d,) see `LoadingPrior`."""
    divergence: float = np.nan
    """Of the weights from their prior; NaN until a sweep has measured it."""
    evidence: float = np.nan
    """The variational bound per observed cell, one sweep ago."""
    error: float = np.nan
    """The squared error that a left-out cell is expected to have, one sweep ago."""
    gain: float = np.inf
    """What the last sweep added to the evidence."""
    gap: float = np.inf
    """What is compared with `tol`: the gain, or a tenth of it once the error has stopped falling.

    Beyond that point the bound rises only by starving weak components, which worsens the fills.
    """
    streak: int = 0
    """The sweeps since the rank last changed or the evidence fell."""
    plain_weights: Floats | float = 0.0
    """The weights before momentum was added."""


@dataclass(eq=False)
class Iteration:
    """Sweeps over a standardised table in which every column has observed cells."""

    table: Observed
    counts: Floats
    center: bool
    noise: Floats | None
    """(d,) variances, if they are known."""
    max_iter: int
    mean_variance: float = 1.0
    """The prior's. The table is standardised, so a variance of 1 leaves the means free."""
    n_iter: int = 0

    def prior(self, state: State) -> LoadingPrior:
        """Return the prior that suits the state's weights."""
        return LoadingPrior.learned(state.model, state.tightness, self.mean_variance * self.center)

    def converge(self, state: State, is_done: Callable[[State], bool]) -> State:
        """Sweep until the state `is_done`, or `max_iter` sweeps are made in all."""
        while not is_done(state) and self.n_iter < self.max_iter:
            state = self._sweep(state)
            self.n_iter += 1
            report("Refit: sweep %d, rank %d", self.n_iter, state.model.rank)
        return state

    def gap_reached(self, state: State) -> float:
        """Return the gap of a fit that was cut short. It takes two sweeps at one rank to know."""
        for _ in range(5):
            if np.isfinite(state.gap):
                break
            state = self._sweep(state)
        return state.gap

    def whitened(self, model: FactorModel) -> FactorModel:
        """Return the same model with standard scores, strongest first."""
        spectrum = Spectrum.of(model, self.counts)
        return spectrum.whitened(spectrum.alive())

    def _sweep(self, state: State) -> State:
        model = state.model
        sums = self.table.sum(statistics, model)
        spent = spent_freedom(sums, model)
        error = left_out_error(sums, spent)
        evidence = (row_evidence(sums, model, spent) - state.divergence) / self.counts.sum()
        gain = gap = np.inf
        overshot = state.streak > _PLAIN_SWEEPS and evidence < state.evidence
        if np.isfinite(evidence - state.evidence) and not overshot:
            # A given noise that is far too small makes the evidence, and its changes, huge.
            gain = abs(evidence - state.evidence) / max(1.0, -evidence)
            gap = min(gain, max(gain, np.log(state.error / error)) / 10)

        prior = self.prior(state)
        noise = estimate_noise(sums, model, spent) if self.noise is None else self.noise
        model, log_det = update(sums, model, prior, noise)
        plain, streak = model.weights, 0 if evidence < state.evidence else state.streak + 1
        if streak > _PLAIN_SWEEPS:
            # Where few rows link some columns to the rest, plain sweeps crawl.
            momentum = (streak - _PLAIN_SWEEPS) / (streak - _PLAIN_SWEEPS + 3)
            model = replace(model, weights=plain + momentum * (plain - state.plain_weights))
        divergence = prior.divergence(model, log_det)
        moments = packed.unpack(sums.score_moments / sums.score_moments[-1], model.rank + 1)
        mean = moments[-1, :-1] * self.center
        covariance = moments[:-1, :-1] - np.outer(mean, mean)
        model = replace(model, score_mean=mean, score_covariance=covariance)
        spectrum = Spectrum.of(model, self.counts)
        if not (alive := spectrum.alive()).all():
            model, divergence, streak = spectrum.whitened(alive), np.nan, 0
        return State(model, prior.tightness, divergence, evidence, error, gain, gap, streak, plain)
