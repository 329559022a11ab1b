"""The Bayesian refit: variational factor analysis that learns its own rank.

The covariances of the scores' and the loadings' priors are learned in full. That equals rotating
to white scores and a variance per component after each sweep, without touching every column's
covariance. A component that the data do not support loses its prior variance and is dropped.
"""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._fitting.growth import grown
from rankfill._fitting.priors import LoadingPrior
from rankfill._fitting.pruning import Spectrum
from rankfill._fitting.start import convex_start
from rankfill._fitting.sweep import (
    estimate_noise,
    left_out_error,
    row_evidence,
    spent_freedom,
    statistics,
    update,
)
from rankfill._kernels import packed
from rankfill._model import FactorModel
from rankfill._observed import Block, Observed
from rankfill._progress import report
from rankfill._types import Floats

_FIRST_RANK = 15
# While the rank is sought, a gain in evidence per cell below this counts as none.
_ROUGH_TOL = 1e-2
# More components also pay if they lower the expected error of a left-out cell by this share.
_LEAST_FALL = 0.01
# Each column keeps (rank + 1)²/2 numbers; this many in all make an array of 512 MiB.
_MOST_NUMBERS = 2**26
_SWEEPS_TO_FORGET = 3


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
    gain: float = np.inf
    """What the last sweep added to it."""
    error: float = np.nan
    """The squared error that a left-out cell is expected to have, one sweep ago."""


class Refit:
    """Fits a standardised table in which every column has observed cells."""

    def __init__(
        self, table: Observed, counts: Floats, center: bool, noise: Floats | None, max_iter: int
    ) -> None:
        self.table, self.counts, self.center, self.max_iter = table, counts, center, max_iter
        self.noise = noise
        """(d,) variances, if they are known."""
        self.n_iter = 0

    def run(self, rank: int | None, max_rank: int | None, tol: float, seed: int) -> State:
        """Start from the convex program, grow to `rank` or else while that pays, and converge."""
        n, d = self.table.n_rows, self.counts.size
        ceiling = rank or max_rank or int(np.sqrt(2 * _MOST_NUMBERS / d))
        ceiling = max(1, min(n - self.center, d, ceiling))
        first = min(_FIRST_RANK, ceiling)
        start = convex_start(self.table, self.counts, first, self.center, seed)
        rough, strict = max(tol, _ROUGH_TOL), rank is None
        state = self._settle(State(start, np.ones(d)), rough, strict)
        while state.model.rank < ceiling and self.n_iter < self.max_iter:
            before = state.model.rank
            more = min(max(4, before // 2), ceiling - before)
            wider = grown(self.table, self._whitened(state.model), self.counts, more, seed)
            trial = self._settle(State(wider, state.tightness), rough, strict)
            # The variational bound alone would stop early: it overcharges for weak components.
            fall = np.log(state.error / trial.error)
            gain = max((trial.evidence - state.evidence) / rough, fall / _LEAST_FALL)
            if gain > 0 or not strict:
                state = trial
            if trial.model.rank <= before or (strict and not gain > 1):
                break
        state = self._settle(state, tol, strict)
        return replace(state, model=self._finished(state.model))

    def _settle(self, state: State, tol: float, strict: bool) -> State:
        """Converge; if `strict`, go on without the components that only fit noise."""
        state = self._converge(state, tol)
        spectrum = Spectrum.of(state.model, self.counts)
        kept = spectrum.above_noise(self.table.n_rows)
        if not strict or kept.all() or self.n_iter == self.max_iter:
            return state
        return self._converge(State(spectrum.whitened(kept), state.tightness), tol)

    def _whitened(self, model: FactorModel) -> FactorModel:
        spectrum = Spectrum.of(model, self.counts)
        return spectrum.whitened(spectrum.alive())

    def _converge(self, state: State, tol: float) -> State:
        while state.gain > tol and self.n_iter < self.max_iter:
            state = self._sweep(state)
            self.n_iter += 1
            report("Refit: sweep %d, rank %d", self.n_iter, state.model.rank)
        return state

    def _sweep(self, state: State) -> State:
        model = state.model
        sums = self.table.sum(statistics, model)
        spent = spent_freedom(sums, model)
        error = left_out_error(sums, spent)
        evidence = (row_evidence(sums, model, spent) - state.divergence) / self.counts.sum()
        gain = abs(evidence - state.evidence)
        prior = LoadingPrior.learned(model, state.tightness)
        noise = estimate_noise(sums, model, spent) if self.noise is None else self.noise
        model, divergence = update(sums, model, prior, noise, self.center)
        moments = packed.unpack(sums.score_moments / sums.score_moments[-1], model.rank + 1)
        mean = moments[-1, :-1] * self.center
        covariance = moments[:-1, :-1] - np.outer(mean, mean)
        model = replace(model, score_mean=mean, score_covariance=covariance)
        spectrum = Spectrum.of(model, self.counts)
        alive = spectrum.alive()
        if not alive.all():
            return State(spectrum.whitened(alive), prior.tightness, np.nan, evidence, error=error)
        gain = np.inf if np.isnan(gain) else gain
        return State(model, prior.tightness, divergence, evidence, gain, error)

    def _finished(self, model: FactorModel) -> FactorModel:
        """Whiten the model, and make its mean that of the filled table."""
        model = self._whitened(model)
        if not self.center:
            return model
        weights = model.weights.copy()
        weights[:, -1] += self.table.sum(_centred_sums, model) / self.table.n_rows
        return replace(model, weights=weights)


def relearned(state: State, center: bool, part: Observed) -> FactorModel:
    """Return the finished model after a few sweeps on a `part` of its rows, to forget the rest."""
    model = state.model
    prior = LoadingPrior.learned(model, state.tightness)
    for _ in range(_SWEEPS_TO_FORGET):
        model, _ = update(part.sum(statistics, model), model, prior, model.noise, center)
    return model


def _centred_sums(block: Block, model: FactorModel) -> Floats:
    return model.infer(block).centred_transposed_times(np.ones((block.n_rows, 1)))[:, 0]
