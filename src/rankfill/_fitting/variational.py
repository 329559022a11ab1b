"""The Bayesian refit: variational factor analysis that learns its own rank.

The covariances of the scores' and the loadings' priors are learned in full. That equals rotating
to white scores and a variance per component after each sweep, without touching every column's
covariance. A component that the data do not support loses its prior variance and is dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankfill._fitting.growth import grown
from rankfill._fitting.priors import LoadingPrior
from rankfill._fitting.pruning import Spectrum
from rankfill._fitting.sampling import row_sample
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
from rankfill._observed import Block, InMemory, Observed
from rankfill._observed.inputs import block_sources
from rankfill._progress import report
from rankfill._types import Bools, Floats

_FIRST_RANK = 15
# While the rank is sought, a gain in evidence per cell below this counts as none.
_ROUGH_TOL = 1e-2
# More components also pay if they lower the left-out error by this share.
_LEAST_FALL = 0.01
# After a gain of this many times the least, the rank is doubled.
_STEEP = 30
# Components that fit only noise seem to lower the left-out error, by up to this factor.
_NOISE_GAIN = 1.02
# Each column keeps (rank + 1)²/2 numbers; this many in all make an array of 512 MiB.
_MOST_NUMBERS = 2**26
_SWEEPS_TO_FORGET = 3
# On a very tall table, the rank is found on a sample with this many cells.
_CELLS_PER_COLUMN, _FEWEST_CELLS, _MOST_CELLS = 5000, 2**18, 2**24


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
        n_cells = max(_CELLS_PER_COLUMN * self.counts.size, _FEWEST_CELLS)
        if n_cells <= min(self.counts.sum() / 4, _MOST_CELLS):
            found = self._on_sample(n_cells, seed).run(rank, max_rank, tol, seed)
            report("Refit: going on with all rows")
            state = State(found.model, found.tightness)
            state = self._converge(state, lambda state: state.gap <= tol)
        else:
            state = self._from_start(rank, max_rank, tol, seed)
        return replace(state, model=self._finished(state.model))

    def _on_sample(self, n_cells: int, seed: int) -> "Refit":
        cells = row_sample(self.table, self.counts, n_cells, seed)
        sources, _ = block_sources(cells.to_csr(cells.values), 0, None, "missing")
        sample = InMemory(cells.n_rows, cells.n_columns, None, sources, keeps_blocks=True).settled()
        return Refit(sample, cells.column_counts, self.center, self.noise, self.max_iter)

    def _from_start(self, rank: int | None, max_rank: int | None, tol: float, seed: int) -> State:
        n, d = self.table.n_rows, self.counts.size
        ceiling = rank or max_rank or int(np.sqrt(2 * _MOST_NUMBERS / d))
        ceiling = max(1, min(n - self.center, d, ceiling))
        start = convex_start(self.table, self.counts, min(_FIRST_RANK, ceiling), self.center, seed)
        free = rank is None
        state = self._grow(State(start, np.ones(d)), ceiling, free, seed)
        return self._settle(state, lambda state: state.gap <= tol, free)

    def gap_reached(self, state: State) -> float:
        """Return the gap of a fit that was cut short. It takes two sweeps at one rank to know."""
        for _ in range(5):
            if np.isfinite(state.gap):
                break
            state = self._sweep(state)
        return state.gap

    def _grow(self, state: State, ceiling: int, free: bool, seed: int) -> State:
        """Add components until some of them die, or until a `free` rank stops paying."""
        state, gain = self._settle(state, _is_roughly_done, free), 0.0
        while (rank := state.model.rank) < ceiling and self.n_iter < self.max_iter:
            more = min(max(4, rank if gain > _STEEP else rank // 2), ceiling - rank)
            wider = grown(self.table, self._whitened(state.model), self.counts, more, seed)
            trial = self._settle(State(wider, state.tightness), _is_roughly_done, free)
            # The variational bound alone would stop early: it overcharges for weak components.
            fall = np.log(state.error / trial.error)
            gain = max((trial.evidence - state.evidence) / _ROUGH_TOL, fall / _LEAST_FALL)
            if gain > 0 or not free:
                state = trial
            if trial.model.rank <= rank + 0.8 * more or (free and not gain > 1):
                break
        return state

    def _settle(self, state: State, is_done: Callable[[State], bool], free: bool) -> State:
        """Converge; if the rank is `free`, go on without the components that only fit noise."""
        state = self._converge(state, is_done)
        if not free:
            return state
        state = self._without(state, Spectrum.above_noise, is_done)
        trial = self._without(state, Spectrum.above_wide_gap, is_done)
        # Short of convergence, the evidence favours the smaller model, so the error must decide.
        allowed = 1.003 if is_done is _is_roughly_done else _NOISE_GAIN
        no_loss = trial.evidence >= state.evidence and trial.error < state.error * allowed
        return trial if no_loss else state

    def _without(
        self,
        state: State,
        keeps: Callable[[Spectrum, int], Bools],
        is_done: Callable[[State], bool],
    ) -> State:
        spectrum = Spectrum.of(state.model, self.counts)
        kept = keeps(spectrum, self.table.n_rows)
        if kept.all() or self.n_iter == self.max_iter:
            return state
        return self._converge(State(spectrum.whitened(kept), state.tightness), is_done)

    def _whitened(self, model: FactorModel) -> FactorModel:
        spectrum = Spectrum.of(model, self.counts)
        return spectrum.whitened(spectrum.alive())

    def _converge(self, state: State, is_done: Callable[[State], bool]) -> State:
        while not is_done(state) and self.n_iter < self.max_iter:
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
        gain = gap = np.inf
        if np.isfinite(evidence - state.evidence):
            # A given noise that is far too small makes the evidence, and its changes, huge.
            gain = abs(evidence - state.evidence) / max(1.0, -evidence)
            gap = min(gain, max(gain, np.log(state.error / error)) / 10)

        prior = LoadingPrior.learned(model, state.tightness)
        noise = estimate_noise(sums, model, spent) if self.noise is None else self.noise
        model, divergence = update(sums, model, prior, noise, self.center)
        moments = packed.unpack(sums.score_moments / sums.score_moments[-1], model.rank + 1)
        mean = moments[-1, :-1] * self.center
        covariance = moments[:-1, :-1] - np.outer(mean, mean)
        model = replace(model, score_mean=mean, score_covariance=covariance)
        spectrum = Spectrum.of(model, self.counts)
        if not (alive := spectrum.alive()).all():
            model, divergence = spectrum.whitened(alive), np.nan
        return State(model, prior.tightness, divergence, evidence, error, gain, gap)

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


def _is_roughly_done(state: State) -> bool:
    return state.gain <= _ROUGH_TOL


def _centred_sums(block: Block, model: FactorModel) -> Floats:
    return model.infer(block).centred_transposed_times(np.ones((block.n_rows, 1)))[:, 0]
