"""The refit's search for the rank. The model proposes moves, and held-out rows score them."""

from functools import lru_cache

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._factor.fit.growth import grown
from rankfill._factor.fit.score import held_out_score
from rankfill._factor.fit.spectrum import Spectrum
from rankfill._factor.fit.sweeps import State, Sweeps
from rankfill._table.folds import Folds

# Scores are in nats per cell, of which 0.01 is about 1% of the error. A model that loses this much
# is not worth converging.
_HOPELESS = 0.25
# The least gap in the spectrum at which a cut is proposed, and the most score that it may lose.
# Convergence widens the gaps, and a model that has seen the held-out rows is flattered.
_ROUGH, _CONVERGED = (3.0, 0.005), (20.0, 0.015)
# The rank grows again if the gains so far, falling as they do, promise this much.
_PROMISING = 0.01
# The top of pure noise returns about what it costs.
_PAYING = 1.1


def next_rank(rank: int, ceiling: int) -> int:
    """Return the rank to try after this one."""
    return min(rank + max(4, rank // 2), ceiling)


def are_noise(spectrum: Spectrum, n_rows: float) -> Bools:
    """Tell which components lie beyond a gap in the spectrum, and do not pay."""
    returns = spectrum.returns(n_rows)
    rank = _first_gap(spectrum, returns, converged=False)
    return (np.arange(returns.size) >= rank) & (returns <= _PAYING)


def _first_gap(spectrum: Spectrum, returns: Floats, *, converged: bool) -> int:
    """Return the number of components before any that look like noise, given their `returns`."""
    sizes = spectrum.signal_to_noise
    # The better a component pays, the wider the gap before it must be to make it suspect.
    needed = (_CONVERGED if converged else _ROUGH)[0] * np.maximum(returns[1:], 1) ** 2
    gaps = (returns[:-1] > _PAYING) & (sizes[:-1] / sizes[1:] > needed)
    return 1 + int(np.append(gaps, True).argmax())


class RankSearch:
    """Fits the rows of all folds but the first, and scores on that one."""

    def __init__(self, sweeps: Sweeps, folds: Folds) -> None:
        self.sweeps = sweeps.on(folds.training(sweeps.table, 0))
        self._held = folds.held_out(sweeps.table, 0)
        self._seed, self._score = folds.seed, lru_cache(3)(self._measure)

    def grow(self, start: State, ceiling: int) -> tuple[State, int]:
        """Return the model from which the last accepted move began, and that move's rank.

        All rows support more components than these do, so the caller makes the move again.
        """
        sweeps, rough = self.sweeps, self.sweeps.converge_roughly(start)
        origin = state = self.cut(rough)
        rank, gains = (start if state is rough else state).model.rank, []
        while state.model.rank < ceiling and not sweeps.budget.is_spent:
            wanted = next_rank(state.model.rank, ceiling)
            wider = grown(sweeps.table, state.model, sweeps.counts, wanted, self._seed)
            trial = sweeps.converge_roughly(state.restarted(wider))
            gains.append(self._score(trial) - self._score(state))
            if not gains[-1] > 0:
                break
            origin, state, rank = state, trial, wanted
            if gains[-1] ** 2 / gains[-2:][0] < _PROMISING or trial.model.rank < wanted:
                if (smaller := self.cut(trial)) is not trial:
                    return smaller, smaller.model.rank
                break
        return origin, rank

    def cut(self, state: State, tol: float | None = None) -> State:
        """Drop components while the score allows it. A `tol` says that the state has converged."""
        spectrum = Spectrum.of(state.model, self.sweeps.counts)
        for rank in self._proposals(spectrum, converged=tol is not None):
            if self.sweeps.budget.is_spent:
                break
            least = self._score(state) - (_ROUGH if tol is None else _CONVERGED)[1]
            smaller = spectrum.whitened(np.arange(state.model.rank) < rank)
            trial = self.sweeps.converge_roughly(state.restarted(smaller))
            if tol is not None and least - _HOPELESS < self._score(trial) <= least:
                trial = self.sweeps.converge(trial, tol)
            if self._score(trial) > least:
                return self.cut(trial, tol)
        return state

    def reconsider(self, state: State, tol: float) -> State | None:
        """Return a model with fewer components than one that converged on all rows, if one does."""
        if not self._proposals(Spectrum.of(state.model, self.sweeps.counts), converged=True):
            return None
        smaller = self.cut(self.sweeps.converge_roughly(state.restarted()), tol)
        return smaller if smaller.model.rank < state.model.rank else None

    def _proposals(self, spectrum: Spectrum, *, converged: bool) -> list[int]:
        """Return ranks worth a trial, rising. A smooth spectrum has none."""
        k, returns = spectrum.model.rank, spectrum.returns(self.sweeps.n_rows)
        gap = _first_gap(spectrum, returns, converged=converged) if returns.max() > _PAYING else 1
        # A few weak components beyond the first gap may be real.
        ranks = {gap + spared for spared in (0, 1, 2, 4)}
        if converged and returns[-1] > 2:
            # One component can split between groups of columns that share few rows. Both halves
            # then pay, and neither dies by itself.
            ranks.add(k - 1)
        return sorted(rank for rank in ranks if 0 < rank < k)

    def _measure(self, state: State) -> float:
        hole_shares = 1 - self.sweeps.counts / self.sweeps.n_rows
        return held_out_score(self._held, state.model, hole_shares)
