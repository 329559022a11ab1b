"""Sweeps of variational factor analysis. docs/method/factor-model.md gives the model and updates.

The covariances of the scores' and the loadings' priors are learned in full. That equals rotating
to white scores and a variance per component after each sweep, without touching every column's
covariance. A component that the data do not support loses its prior variance and is dropped.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats
from rankfill._factor.fit import diagonal, full
from rankfill._factor.fit.priors import LoadingPrior
from rankfill._factor.fit.spectrum import Spectrum
from rankfill._factor.fit.statistics import Statistics, estimate_noise, row_bound
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import FullCovariances
from rankfill._table import Block, Observed

# A run that is longer than this crawls. It then gets momentum, and its gap a memory.
_PLAIN_SWEEPS = 12
# A rough run ends when the bound, which it takes three sweeps to compare, gains less than this.
_ROUGH_GAIN, _FEWEST_ROUGH, _MOST_ROUGH = 1e-2, 3, 6
# The reliability of a component that no number of sweeps would starve.
_STRONG = 0.99
# Fewer rows keep at least this share of the noise, and of the scores' covariance.
_LEAST_KEPT = 1e-4


@dataclass(frozen=True, eq=False)
class State:
    """The model between sweeps."""

    model: FactorModel
    local_precisions: Floats
    """(d,) see `LoadingPrior`."""
    kl_divergence: float = np.nan
    """Of the weights from their prior; NaN until a sweep has measured it."""
    bound: float = np.nan
    """The variational bound per observed cell, one sweep ago."""
    gain: float = np.nan
    """What the last sweep added to the bound."""
    gap: float = np.inf
    """What is compared with `tol`."""
    age: int = 0
    """The sweeps of this run."""
    streak: int = 0
    """The sweeps since the rank last changed or the bound fell."""
    plain_weights: Floats | float = 0.0
    """The weights before momentum was added."""

    def restarted(self, model: FactorModel | None = None) -> "State":
        """Begin a new run, with another model or for other rows."""
        return State(model or self.model, self.local_precisions)


@dataclass(eq=False)
class Budget:
    """The sweeps that one fit may make, over all its runs."""

    limit: int
    used: int = 0

    @property
    def is_spent(self) -> bool:
        """Whether no sweep is left."""
        return self.used >= self.limit


@dataclass(frozen=True, eq=False)
class Sweeps:
    """Sweeps over a standardised table."""

    table: Observed
    n_rows: float
    counts: Floats
    """The rows and each column's cells, with the rows' weights."""
    budget: Budget
    mean_variance: float
    """The prior's. A variance of 1 leaves the means free, and 0 holds them at zero."""
    least_noise: Floats | float
    most_noise: Floats | float = np.inf

    def on(self, table: Observed) -> "Sweeps":
        """Return the same sweeps, over other rows."""
        n_rows, counts = table.sum(_weighted_counts)
        return replace(self, table=table, n_rows=n_rows, counts=counts)

    def converge(self, state: State, tol: float) -> State:
        """Sweep until the gap is at most `tol`."""
        while state.gap > tol and not self.budget.is_spent:
            state = self.sweep(state)
        return state

    def converge_roughly(self, state: State) -> State:
        """Sweep until the model is good enough to be compared with another."""
        while state.age < (_MOST_ROUGH if state.gain > _ROUGH_GAIN else _FEWEST_ROUGH):
            if self.budget.is_spent:
                break
            state = self.sweep(state)
        return state

    def sweep(self, state: State) -> State:
        """Infer the rows, and then update the noise, the priors and the weights."""
        if self.table.has_bounds:
            old = state.model.with_full_covariances()
        else:
            old = diagonal.in_cheaper_form(state.model, self.n_rows, self.counts)
        if old is not state.model:
            state = state.restarted(old)
        self.budget.used += 1
        report("Factor model: sweep %d, rank %d", self.budget.used, old.rank)
        sums = self._infer_rows(self.table, old)
        bound = (row_bound(sums, old) - state.kl_divergence) / self.counts.sum()
        prior = LoadingPrior.learned(old, state.local_precisions, self.mean_variance)
        noise = self._noise(sums, old)
        model, log_det = self._update_weights(sums, old, prior, noise)
        plain, streak = model.weights, 0 if bound < state.bound else state.streak + 1
        if streak > _PLAIN_SWEEPS:
            momentum = (streak - _PLAIN_SWEEPS) / (streak - _PLAIN_SWEEPS + 3)
            model = replace(model, weights=plain + momentum * (plain - state.plain_weights))
        kl_divergence, gain = prior.kl_divergence(model, log_det), abs(bound - state.bound)

        model = self._with_score_prior(model, sums)
        spectrum = Spectrum.of(model, self.counts)
        step, fall = _step_size(sums, old, model), float(np.median(np.log(old.noise / noise)))
        gap = max(0.3 * step, fall / 10)
        if spectrum.reliability.min() > _STRONG:
            # Sweeps harm the fills only by starving weak components. Without any, they may go on.
            gap = max(gap, np.fmax(10 * step, gain))
        if state.age > _PLAIN_SWEEPS:
            # Otherwise the first short step after momentum has overshot would end the run.
            gap = max(gap, state.gap * min(1 - _PLAIN_SWEEPS / state.age, 0.9))
        if not (alive := spectrum.alive()).all():
            model, kl_divergence, streak = spectrum.whitened(alive), np.nan, 0
        local = prior.local_precisions
        return State(model, local, kl_divergence, bound, gain, gap, state.age + 1, streak, plain)

    def relearned(self, state: State, count: int, part: Observed, noise: bool) -> FactorModel:
        """Return the model after `count` updates of its weights, and `noise`, from these rows."""
        # A column that is constant in these rows would otherwise lose its noise altogether.
        model, least = state.model, _LEAST_KEPT * state.model.noise
        prior = LoadingPrior.learned(model, state.local_precisions, self.mean_variance)
        for _ in range(count):
            sums = self._infer_rows(part, model)
            variances = np.maximum(self._noise(sums, model), least) if noise else model.noise
            model, _ = self._update_weights(sums, model, prior, variances)
            if not isinstance(model.covariances, FullCovariances):
                # Inference will take these weights as known, even along scores that no row has.
                model = self._with_score_prior(model, sums)
                floor = _LEAST_KEPT * state.model.score_covariance
                model = replace(model, score_covariance=model.score_covariance + floor)
        return model

    def _noise(self, sums: Statistics[Any], model: FactorModel) -> Floats:
        return np.clip(estimate_noise(sums, model), self.least_noise, self.most_noise)

    def _with_score_prior(self, model: FactorModel, sums: Statistics[Any]) -> FactorModel:
        moments = sums.score_moments / sums.score_moments[-1, -1]
        mean = moments[-1, :-1] * (self.mean_variance > 0)
        covariance = moments[:-1, :-1] - np.outer(mean, mean) + 1e-10 * np.eye(model.rank)
        return replace(model, score_mean=mean, score_covariance=covariance)

    def _infer_rows(self, table: Observed, model: FactorModel) -> Statistics[Any]:
        if isinstance(model.covariances, FullCovariances):
            return table.sum(full.statistics, model)
        return diagonal.infer_rows(table, model, self.counts / self.n_rows, self.n_rows)

    def _update_weights(
        self, sums: Statistics[Any], model: FactorModel, prior: LoadingPrior, noise: Floats
    ) -> tuple[FactorModel, float]:
        if isinstance(model.covariances, FullCovariances):
            return full.update_weights(sums, model, prior, noise)
        return diagonal.update_weights(sums, model, self.counts / self.n_rows, prior, noise)


def _weighted_counts(block: Block) -> tuple[float, Floats]:
    return float(block.row_weights.sum()), block.weighted_counts


def _step_size(sums: Statistics[Any], old: FactorModel, new: FactorModel) -> float:
    """Return the mean squared change of a fill, in units of the noise.

    Where some columns share few rows with the rest, fills move far while the bound hardly does.
    """
    importance, step = 2 / (new.noise + new.noise.mean()), new.weights - old.weights
    # A linear map of the loadings is undone by the scores, and changes no fill.
    weighted = old.loadings.T * importance
    gram = weighted @ old.loadings + 1e-3 * np.eye(old.rank)
    step -= old.loadings @ np.linalg.solve(gram, weighted @ step)
    squares = np.einsum("ja,ja->j", step @ sums.score_moments, step) / sums.score_moments[-1, -1]
    return float(np.mean(importance * squares))
