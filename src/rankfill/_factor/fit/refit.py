"""The default method: variational factor analysis from a convex start, which finds its own rank."""

from dataclasses import replace
from functools import partial

import numpy as np

from rankfill._base.convergence import warn_not_converged
from rankfill._base.types import Floats
from rankfill._factor.fit.growth import grown
from rankfill._factor.fit.intraclass import residual_correlation
from rankfill._factor.fit.priors import given_variances, held_noise
from rankfill._factor.fit.rank_search import RankSearch, are_noise, next_rank
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._factor.fit.spectrum import Spectrum
from rankfill._factor.fit.start import convex_start
from rankfill._factor.fit.sweeps import Budget, State, Sweeps
from rankfill._factor.inference import infer
from rankfill._factor.model import NOISE_FLOOR, FactorModel
from rankfill._table import Block, Observed
from rankfill._table.blocks import with_weights
from rankfill._table.folds import Folds
from rankfill._table.inputs import reblocked
from rankfill._table.sampling import row_sample

# Most tables need no more, and the search grows it by half at a time where they do.
_FIRST_RANK = 15
# A trial must go far enough to find an exact relation.
_TRIAL_TOL, _MOST_TRIAL_SWEEPS = 1e-3, 30
# The updates of the weights that it takes to learn further rows, and to forget some.
_TO_LEARN, _TO_FORGET = 2, 3
# On a very tall table, the rank is found on a sample with this many cells.
_CELLS_PER_COLUMN, _FEWEST_CELLS, _MOST_CELLS = 5000, 2**18, 2**24
# Each column keeps (rank + 1)²/2 numbers; this many in all make an array of 512 MiB.
_MOST_NUMBERS = 2**26


def learn_by_refit(
    table: Observed, counts: Floats, settings: Settings, mean_variance: float
) -> Learned:
    """Fit a standardised table with these column `counts`, at the rank that is given or found."""
    tol, given = settings.tol, given_variances(settings.noise)
    sweeps = Sweeps(table, table.n_rows, counts, Budget(0), mean_variance * settings.center, given)
    # The search leaves some sweeps for the model that it chooses.
    sweeps.budget.limit = 3 * settings.max_iter // 4
    folds = Folds.of(table, settings.seed, settings.groups.labels_for_rank)
    of_groups = _row_weights(sweeps, settings)
    if (weights := table.likelihood_weights(of_groups)) is not None:
        sweeps = sweeps.on(table.apply(with_weights, weights))
    sample, folds = _on_sample(sweeps, folds, weights)
    state = _at_rank(sample, settings) if settings.rank else _at_found_rank(sample, folds, settings)
    if sample is not sweeps:
        state = sweeps.converge(state.restarted(), tol)
    if settings.noise is not None:
        sweeps = replace(sweeps, most_noise=held_noise(given, state.model.noise, np.inf))
        if (state.model.noise > sweeps.most_noise).any():
            state = sweeps.converge(state.restarted(), tol)
    if not (converged := state.gap <= tol):
        gap = state.gap if state.age else replace(sweeps, budget=Budget(1)).sweep(state).gap
        warn_not_converged("The refit", sweeps.budget.used, gap, tol)
    state = state.restarted(_finished(sweeps, state.model))
    relearn = partial(_relearned, sweeps, state, weights)
    return Learned(state.model, relearn, sweeps.budget.used, bool(converged), row_weights=of_groups)


def rough_model(table: Observed, settings: Settings, start: FactorModel | None) -> FactorModel:
    """Return a model that is only good enough to be compared with another."""
    budget = Budget(min(settings.max_iter, _MOST_TRIAL_SWEEPS))
    sweeps = Sweeps(table, 0, np.empty(0), budget, 1.0, NOISE_FLOOR).on(table)
    state = State(start, np.ones(table.n_columns)) if start else _start(sweeps, settings)
    return _finished(sweeps, sweeps.converge(state, _TRIAL_TOL).model)


def pilot_model(
    table: Observed, least_noise: Floats, start: FactorModel | None, seed: int
) -> FactorModel:
    """Return a model after a few sweeps, which is only good enough to show outliers."""
    sweeps = Sweeps(table, 0, np.empty(0), Budget(_MOST_TRIAL_SWEEPS), 1.0, least_noise).on(table)
    if start is None:
        rank = max(1, min(_FIRST_RANK, table.n_rows - 1, table.n_columns))
        start = convex_start(table, sweeps.counts, rank, True, seed, rough=True)
    model = sweeps.converge_roughly(State(start, np.ones(table.n_columns))).model
    spectrum = Spectrum.of(model, sweeps.counts)
    # Components that fit noise would take many more sweeps to die, and cost most of the time.
    return spectrum.whitened(spectrum.alive() & ~are_noise(spectrum, sweeps.n_rows))


def _relearned(sweeps: Sweeps, state: State, weights: Floats | None, part: Observed) -> FactorModel:
    part = part if weights is None else part.apply(with_weights, weights)
    return sweeps.relearned(state, _TO_FORGET, part, noise=True)


def _row_weights(sweeps: Sweeps, settings: Settings) -> Floats | None:
    """Replicates count as one row. The rows of a given group count less as they are more alike."""
    groups = settings.groups
    if groups.given is None:
        return groups.weights(0.0)
    sample, folds = _on_sample(sweeps, Folds.of(sweeps.table, settings.seed, groups.labels), None)
    training = sample.on(folds.training(sample.table, 0))
    if not training.counts.any():
        return groups.weights(0.0)
    pilot = training.converge_roughly(_start(training, settings)).model
    return groups.weights(residual_correlation(folds.held_out(sample.table, 0), pilot, folds))


def _on_sample(sweeps: Sweeps, folds: Folds, weights: Floats | None) -> tuple[Sweeps, Folds]:
    n_cells = max(_CELLS_PER_COLUMN * sweeps.counts.size, _FEWEST_CELLS)
    if n_cells > min(sweeps.counts.sum() / 4, _MOST_CELLS):
        return sweeps, folds
    cells = row_sample(sweeps.table, sweeps.counts, n_cells, folds.seed)
    sampling = sweeps.table.weights
    sample = reblocked(with_weights(cells, sampling))
    if weights is not None:
        sample = sample.apply(with_weights, weights[cells.rows])
    return sweeps.on(sample), folds.among(cells.rows)


def _ceiling(sweeps: Sweeps, settings: Settings) -> int:
    d = sweeps.counts.size
    asked = settings.rank or settings.max_rank or int(np.sqrt(2 * _MOST_NUMBERS / d))
    return max(1, min(round(sweeps.n_rows) - settings.center, d, asked))


def _start(sweeps: Sweeps, settings: Settings) -> State:
    rank = min(_FIRST_RANK, _ceiling(sweeps, settings))
    model = convex_start(sweeps.table, sweeps.counts, rank, settings.center, settings.seed)
    return State(model, np.ones(sweeps.counts.size))


def _at_rank(sweeps: Sweeps, settings: Settings) -> State:
    """Grow in steps, until the rank is reached or new components die."""
    ceiling, wanted = _ceiling(sweeps, settings), 0
    state = sweeps.converge_roughly(_start(sweeps, settings))
    while wanted <= state.model.rank < ceiling:
        wanted = next_rank(state.model.rank, ceiling)
        wider = grown(sweeps.table, state.model, sweeps.counts, wanted, settings.seed)
        state = sweeps.converge_roughly(state.restarted(wider))
    sweeps.budget.limit = settings.max_iter
    return sweeps.converge(state, settings.tol)


def _at_found_rank(sweeps: Sweeps, folds: Folds, settings: Settings) -> State:
    """Search with a fold held out, and then take that fold in."""

    def on_all_rows(state: State, rank: int) -> State:
        # Rows that the weights have not seen would inflate the noise, and kill weak components.
        model = sweeps.relearned(state, _TO_LEARN, sweeps.table, noise=False)
        if rank > model.rank:
            model = grown(sweeps.table, model, sweeps.counts, rank, settings.seed)
        return sweeps.converge(state.restarted(model), settings.tol)

    search = RankSearch(sweeps, folds)
    if not search.sweeps.counts.any():
        return _at_rank(sweeps, settings)
    best = search.grow(_start(search.sweeps, settings), _ceiling(sweeps, settings))
    sweeps.budget.limit = settings.max_iter
    state = on_all_rows(*best)
    smaller = search.reconsider(state, settings.tol)
    return state if smaller is None or sweeps.budget.is_spent else on_all_rows(smaller, 0)


def _finished(sweeps: Sweeps, model: FactorModel) -> FactorModel:
    """Whiten the model, and make its mean that of the filled table."""
    spectrum = Spectrum.of(model, sweeps.counts)
    model = spectrum.whitened(spectrum.alive())
    if not sweeps.mean_variance:
        return model
    weights, table = model.weights.copy(), sweeps.table
    sums, total = table.sum(_centred_sums, model, table.weights)
    weights[:, -1] += sums / total
    return replace(model, weights=weights)


def _centred_sums(
    block: Block, model: FactorModel, sampling: Floats | None
) -> tuple[Floats, float]:
    weights = with_weights(block, sampling).row_weights
    return infer(block, model).centred_transposed_times(weights[:, None])[:, 0], weights.sum()
