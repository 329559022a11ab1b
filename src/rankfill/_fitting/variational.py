"""The Bayesian refit: variational factor analysis that learns its own rank.

The covariances of the scores' and the loadings' priors are learned in full. That equals rotating
to white scores and a variance per component after each sweep, without touching every column's
covariance. A component that the data do not support loses its prior variance and is dropped.
"""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._fitting.growth import grown
from rankfill._fitting.priors import LoadingPrior, weight_moments
from rankfill._fitting.start import convex_start
from rankfill._fitting.sweep import Given, row_evidence, statistics, update
from rankfill._kernels import packed
from rankfill._model import FactorModel
from rankfill._observed import Block, Observed
from rankfill._progress import report
from rankfill._types import Floats

_FIRST_RANK = 11
# While the rank is sought, a gain in evidence per cell below this counts as none.
_ROUGH_TOL = 3e-3
# A component is dead when its loadings' means hold less than this share of their mean square.
_ALIVE = 0.05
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


class Refit:
    """Fits a standardised table in which every column has observed cells."""

    def __init__(self, table: Observed, counts: Floats, given: Given, max_iter: int) -> None:
        self.table, self.counts, self.given, self.max_iter = table, counts, given, max_iter
        self.n_iter = 0

    def run(self, rank: int | None, max_rank: int | None, tol: float, seed: int) -> State:
        """Start from the convex program, grow to `rank` or else while that pays, and converge."""
        n, d = self.table.n_rows, self.counts.size
        ceiling = rank or max_rank or int(np.sqrt(2 * _MOST_NUMBERS / d))
        ceiling = max(1, min(n - self.given.center, d, ceiling))
        first = min(_FIRST_RANK, ceiling)
        start = convex_start(self.table, self.counts, first, self.given.center, seed)
        rough = max(tol, _ROUGH_TOL)
        state = self._converge(State(start, np.ones(d)), rough)
        while state.model.rank < ceiling and self.n_iter < self.max_iter:
            before = state.model.rank
            more = min(max(4, before // 2), ceiling - before)
            wider = grown(self.table, whitened(state.model, self.counts), self.counts, more, seed)
            trial = self._converge(State(wider, state.tightness), rough)
            gain = np.inf if rank else trial.evidence - state.evidence
            if gain > 0:
                state = trial
            if trial.model.rank <= before or not gain > rough:
                break
        state = self._converge(state, tol)
        return replace(state, model=self._finished(state.model))

    def _converge(self, state: State, tol: float) -> State:
        while state.gain > tol and self.n_iter < self.max_iter:
            state = self._sweep(state)
            self.n_iter += 1
            report("Refit: sweep %d, rank %d", self.n_iter, state.model.rank)
        return state

    def _sweep(self, state: State) -> State:
        model = state.model
        sums = self.table.sum(statistics, model)
        evidence = (row_evidence(sums, model) - state.divergence) / self.counts.sum()
        gain = abs(evidence - state.evidence)
        prior = LoadingPrior.learned(model, state.tightness)
        model, divergence = update(sums, model, prior, self.given)
        moments = packed.unpack(sums.score_moments / sums.score_moments[-1], model.rank + 1)
        mean = moments[-1, :-1] * self.given.center
        covariance = moments[:-1, :-1] - np.outer(mean, mean)
        model = replace(model, score_mean=mean, score_covariance=covariance)
        if _rotation(model, self.counts).shape[1] < model.rank:
            return State(whitened(model, self.counts), prior.tightness, np.nan, evidence)
        gain = np.inf if np.isnan(gain) else gain
        return State(model, prior.tightness, divergence, evidence, gain)

    def _finished(self, model: FactorModel) -> FactorModel:
        """Whiten the model, and make its mean that of the filled table."""
        model = whitened(model, self.counts)
        if not self.given.center:
            return model
        weights = model.weights.copy()
        weights[:, -1] += self.table.sum(_centred_sums, model) / self.table.n_rows
        return replace(model, weights=weights)


def relearned(state: State, center: bool, part: Observed) -> FactorModel:
    """Return the finished model after a few sweeps on a `part` of its rows, to forget the rest."""
    model = state.model
    prior, given = LoadingPrior.learned(model, state.tightness), Given(center, model.noise)
    for _ in range(_SWEEPS_TO_FORGET):
        model, _ = update(part.sum(statistics, model), model, prior, given)
    return model


def _centred_sums(block: Block, model: FactorModel) -> Floats:
    return model.infer(block).centred_transposed_times(np.ones((block.n_rows, 1)))[:, 0]


def whitened(model: FactorModel, counts: Floats) -> FactorModel:
    """Return the same model with standard scores, strongest first, less the dead components."""
    turn = _rotation(model, counts)
    k, kept = turn.shape
    change = np.zeros((k + 1, kept + 1))
    change[:k, :kept], change[:, kept] = turn, np.append(model.score_mean, 1)
    covariances = np.empty((counts.size, (kept + 1) * (kept + 2) // 2))
    step = max(1, 2**16 // (k + 1) ** 2)
    for j in range(0, counts.size, step):
        full = packed.unpack(model.covariances[j : j + step], k + 1)
        covariances[j : j + step] = packed.pack(change.T @ full @ change)
    return FactorModel.standard(model.weights @ change, model.noise, covariances)


def _rotation(model: FactorModel, counts: Floats) -> Floats:
    """Return the (k, alive) change of basis that whitens the scores and separates the loadings."""
    root = np.linalg.cholesky(model.score_covariance)
    turn = (
        root @ np.linalg.eigh(root.T @ weight_moments(model, counts)[:-1, :-1] @ root)[1][:, ::-1]
    )
    known = counts @ (model.loadings @ turn) ** 2
    spread = packed.unpack(counts @ model.covariances, model.rank)
    share = known / (known + np.einsum("ak,ak->k", turn, spread @ turn) + 1e-300)
    alive = share >= min(_ALIVE, share.max())
    kept: Floats = turn[:, alive]
    return kept
