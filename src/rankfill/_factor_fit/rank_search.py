"""The refit's search for the rank: grow while that pays, and drop what only fits noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rankfill._factor_fit.growth import grown
from rankfill._factor_fit.iteration import Iteration, State
from rankfill._factor_fit.pruning import Spectrum
from rankfill._factor_fit.start import convex_start
from rankfill._types import Bools

_FIRST_RANK = 15
# While the rank is sought, a gain in evidence per cell below this counts as none.
_ROUGH_TOL = 1e-2
# More components also pay if they lower the left-out error by this share.
_LEAST_FALL = 0.01
# After a gain of this many times the least, the rank is doubled.
_STEEP = 30
# A component is strong if it explains this many times what it costs.
_STRONG = 2
# Components that fit only noise seem to lower the left-out error, by up to this factor.
_NOISE_GAIN = 1.02
# Each column keeps (rank + 1)²/2 numbers; this many in all make an array of 512 MiB.
_MOST_NUMBERS = 2**26

IsDone = Callable[[State], bool]


def fit_from_start(
    iteration: Iteration, rank: int | None, max_rank: int | None, is_done: IsDone, seed: int
) -> State:
    """Start from the convex program, grow to `rank` or else while that pays, and converge."""
    table, counts, center = iteration.table, iteration.counts, iteration.center
    ceiling = rank or max_rank or int(np.sqrt(2 * _MOST_NUMBERS / counts.size))
    ceiling = max(1, min(table.n_rows - center, counts.size, ceiling))
    start = convex_start(table, counts, min(_FIRST_RANK, ceiling), center, seed)
    search = _Search(iteration, free=rank is None)
    state = search.grow(State(start, np.ones(counts.size)), ceiling, seed)
    return search.merge(search.settle(state, is_done), is_done)


@dataclass(frozen=True, eq=False)
class _Search:
    iteration: Iteration
    free: bool
    """False if the rank is given."""

    @property
    def _may_sweep(self) -> bool:
        return self.iteration.n_iter < self.iteration.max_iter

    def grow(self, state: State, ceiling: int, seed: int) -> State:
        """Add components until some of them die, or until a free rank stops paying."""
        iteration = self.iteration
        state, gain = self.settle(state, _is_roughly_done), 0.0
        while (rank := state.model.rank) < ceiling and self._may_sweep:
            more = min(max(4, rank if gain > _STEEP else rank // 2), ceiling - rank)
            white = iteration.whitened(state.model)
            wider = grown(iteration.table, white, iteration.counts, more, seed)
            trial = self.settle(State(wider, state.tightness), _is_roughly_done)
            # The variational bound alone would stop early: it overcharges for weak components.
            fall = np.log(state.error / trial.error)
            gain = max((trial.evidence - state.evidence) / _ROUGH_TOL, fall / _LEAST_FALL)
            if gain > 0 or not self.free:
                state = trial
            if trial.model.rank <= rank + 0.8 * more or (self.free and not gain > 1):
                break
        return state

    def settle(self, state: State, is_done: IsDone) -> State:
        """Converge; if the rank is free, go on without the components that only fit noise."""
        state = self.iteration.converge(state, is_done)
        if not self.free:
            return state
        state = self._with_only(Spectrum.above_noise, state, is_done)
        trial = self._with_only(Spectrum.above_wide_gap, state, is_done)
        # Short of convergence, the evidence favours the smaller model, so the error must decide.
        allowed = 1.003 if is_done is _is_roughly_done else _NOISE_GAIN
        return trial if _is_no_worse(trial, state, allowed) else state

    def merge(self, state: State, is_done: IsDone) -> State:
        """Undo the split of a component between groups of columns that few rows link.

        Both halves are then strong, and neither dies by itself.
        """
        while self.free:
            trial = self._with_only(_all_but_a_strong_last, state, is_done)
            if trial is state or not _is_no_worse(trial, state, _NOISE_GAIN):
                break
            state = trial
        return state

    def _with_only(
        self, keeps: Callable[[Spectrum, int], Bools], state: State, is_done: IsDone
    ) -> State:
        spectrum = Spectrum.of(state.model, self.iteration.counts)
        kept = keeps(spectrum, self.iteration.table.n_rows)
        if kept.all() or not self._may_sweep:
            return state
        return self.iteration.converge(State(spectrum.whitened(kept), state.tightness), is_done)


def _all_but_a_strong_last(spectrum: Spectrum, n_rows: int) -> Bools:
    kept = np.ones(spectrum.model.rank, dtype=bool)
    kept[-1] = kept.size == 1 or spectrum.returns(n_rows)[-1] < _STRONG
    return kept


def _is_no_worse(trial: State, state: State, allowed: float) -> bool:
    return trial.evidence >= state.evidence and trial.error < state.error * allowed


def _is_roughly_done(state: State) -> bool:
    return state.gain <= _ROUGH_TOL
