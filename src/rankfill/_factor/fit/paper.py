"""Models from the paper's four methods, with what is not given found on held-out cells."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats
from rankfill._factor.fit.full import statistics
from rankfill._factor.fit.priors import given_variances, held_noise
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._factor.fit.start import centred_weights
from rankfill._factor.fit.statistics import estimate_noise
from rankfill._factor.model import FactorModel
from rankfill._numerics.solvers import sdp
from rankfill._numerics.solvers.box import BoxProblem, BoxState
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.penalty import PenaltyRoute
from rankfill._numerics.solvers.result import Completion
from rankfill._numerics.solvers.spectrum import thresholded
from rankfill._table import Observed, SparseBlock, uniform_hash

# Held-out cells are lost to the search, and more than this number would hardly sharpen its error.
_HELD_SHARE, _MOST_HELD_CELLS = 0.1, 20_000
# Strengths, as shares of the first. Each solution is a good start for one at half the strength.
_PATH = 0.5 ** np.arange(1, 15)
# Solutions on the path are only compared with each other, so they need no certificate.
_LOOSE_TOL, _LOOSE_STEPS = 1e-2, 100
# A lower rank or a stronger shrinkage wins unless its held-out error is this much higher.
_NEAR_BEST = 1.03
# One decomposition scores all lower ranks too, so the path of HSVT starts high, and doubles.
_FIRST_HSVT_RANK = 32
# The noise and the scores depend on each other, so they are estimated in turn.
_NOISE_PASSES = 6
# These methods shrink Z, so their residuals may be this many times a given noise that is right.
_SHRINKAGE_EXCESS = 10

Strength = Floats | float
"""δ for each column, or λ."""


class _Step(NamedTuple):
    """A loose solution."""

    strength: Strength
    factors: Factors
    resume: Callable[[SparseBlock], BoxState | None] = lambda _: None
    """Gives a start for program (5) on other cells of the table."""


def learn_by_paper(table: Observed, settings: Settings) -> Learned:
    """Complete a standardised table, cut the result to rank, and make a model of it."""
    cells = _gathered(table, settings)
    strength, rank = _given_strength(cells, settings), settings.rank
    step = _Step(0.0 if strength is None else strength, Factors.zero(0, 0))
    if strength is None or rank is None:
        train, held = _split(cells, settings)
        if rank is None and settings.method == "factorized":
            # At a free rank, programs (9) and (10) have the same solution.
            rank = _search(train, held, replace(settings, method="soft_impute"), None)[1]
        if strength is None or rank is None:
            step, rank = _search(train, held, replace(settings, rank=rank), strength)
    settings = replace(settings, rank=rank)
    result = _solve(cells, settings, step)
    weights, scores = centred_weights(
        Factors(result.left, result.right), rank, settings.center, cells.weights
    )
    factors = _with_noise(table, weights, settings.noise)
    relearn = partial(_relearned, factors, settings, step)
    solution = Factors(cells.weighted(scores[:, :-1], -0.5), weights[:, :-1])
    return Learned(factors, relearn, result.n_iter, result.converged, solution)


def _gathered(table: Observed, settings: Settings) -> SparseBlock:
    """The programs know no weights, so the rows are scaled as for weighted least squares."""
    cells = table.gather(f"method={settings.method!r}")
    return cells.with_values(cells.root_weighted(cells.values))


def _given_strength(cells: SparseBlock, settings: Settings) -> Strength | None:
    """Return what the options and the paper's formulas fix, if they do."""
    if settings.method == "hsvt":
        return 0.0
    if settings.method == "sdp":
        return None if settings.noise is None else sdp.paper_delta(settings.noise, cells.n_rows)
    if settings.penalty is not None or settings.noise is None:
        return settings.penalty
    noise = np.sqrt(np.mean(cells.by_column(settings.noise) ** 2))
    # σ√(np) is about the noise's largest singular value.
    edge = float(noise * np.sqrt(cells.values.size / min(cells.n_rows, cells.n_columns)))
    return max(5 * edge, 1e-6) if settings.method == "soft_impute" else edge


def _solver_rank(cells: SparseBlock, settings: Settings) -> int:
    """Leave room for the column means, which are moved out of Z afterwards."""
    most = min(cells.n_rows, cells.n_columns)
    rank = settings.rank or settings.max_rank
    return most if rank is None else min(rank + settings.center, most)


def _solve(cells: SparseBlock, settings: Settings, step: _Step) -> Completion:
    tol, max_iter, strength = settings.tol, settings.max_iter, step.strength
    if settings.method == "hsvt":
        factors = thresholded(cells, _solver_rank(cells, settings))
        return Completion(left=factors.left, right=factors.right, converged=True, n_iter=1)
    if settings.method == "sdp":
        return sdp.solve_certified(_box(cells, strength, tol), max_iter, step.resume(cells))
    if settings.method == "soft_impute":
        return PenaltyRoute(cells).solve_certified(float(strength), tol, max_iter)
    route = PenaltyRoute(cells, _solver_rank(cells, settings))
    return route.solve_factorized(float(strength), tol, max_iter)


def _box(cells: SparseBlock, delta: Strength, tol: float) -> BoxProblem:
    return BoxProblem(cells, np.full(cells.n_columns, delta), tol)


def _path(
    cells: SparseBlock, settings: Settings, only: Strength | None, state: BoxState | None = None
) -> Iterator[_Step]:
    """Yield loose solutions, each begun at the last, for falling strengths or for `only` one."""
    most = _solver_rank(cells, settings)
    if settings.method == "hsvt":
        rank = most if settings.rank else min(most, _FIRST_HSVT_RANK)
        yield _Step(0.0, thresholded(cells, rank))
        while rank < most:
            rank = min(2 * rank, most)
            yield _Step(0.0, thresholded(cells, rank))
    elif settings.method == "sdp":
        first = min(2.0, np.abs(cells.values).max())
        for delta in list(first * _PATH) if only is None else [only]:
            tol = float(np.clip(np.mean(delta) / 3, settings.tol, 5 * _LOOSE_TOL))
            state = sdp.solve_box(_box(cells, delta, tol), _LOOSE_STEPS, state)
            yield _Step(delta, state.factors, partial(state.moved, cells))
    else:
        fixed = settings.method == "factorized"
        route = PenaltyRoute(cells, most if fixed else None)
        solve = partial(route.solve_factorized, warns=False) if fixed else route.solve_convex
        for penalty in list(route.top * _PATH) if only is None else [only]:
            solve(float(penalty), _LOOSE_TOL, _LOOSE_STEPS)
            yield _Step(penalty, route.factors)


def _split(cells: SparseBlock, settings: Settings) -> tuple[SparseBlock, SparseBlock]:
    """Hold out the same columns in all rows of a group, or they would give each other away."""
    labels = settings.groups.labels_for_rank
    groups = cells.rows if labels is None else labels[cells.rows]
    lots = uniform_hash(settings.seed, "path", cells.by_row(groups), cells.columns)
    held = lots < min(_HELD_SHARE, _MOST_HELD_CELLS / lots.size)
    held &= ~cells.are_bounded
    if not (held.any() and cells.values[~held].any()):
        # The table is too small to spare a cell.
        return cells, cells
    return cells.keep(~held), cells.keep(held)


def _search(
    train: SparseBlock, held: SparseBlock, settings: Settings, only: Strength | None
) -> tuple[_Step, int]:
    """Follow the path while the held-out error falls; return the best step and rank."""
    most = settings.rank or settings.max_rank or train.n_columns
    tried: list[tuple[_Step, Floats]] = []
    for step in _path(train, settings, only):
        weights, scores = centred_weights(step.factors, most, settings.center, train.weights)
        terms = scores[held.by_row(np.arange(held.n_rows))] * weights[held.columns]
        misses = (held.values - terms[:, -1])[:, None] - np.cumsum(terms[:, :-1], axis=1)
        errors = np.sqrt(np.mean(misses**2, axis=0))
        tried.append((step, errors[-1:] if settings.rank else errors))
        report("Held-out cells: step %d, error %.3g", len(tried), errors.min())
        lowest = [errors.min() for _, errors in tried]
        if len(tried) > 2 and min(lowest[-2:]) * _NEAR_BEST > min(lowest[:-2]):
            break
    best = min(errors.min() for _, errors in tried)
    step, errors = next(pair for pair in tried if pair[1].min() <= best * _NEAR_BEST)
    return step, settings.rank or int(np.argmax(errors <= errors.min() * _NEAR_BEST)) + 1


def _with_noise(table: Observed, weights: Floats, noise: Floats | None) -> FactorModel:
    """Return the model with the noise of its own residuals, or the given one where they allow."""
    model = FactorModel.standard(weights, np.full(len(weights), 0.01))
    for _ in range(_NOISE_PASSES):
        sums = table.sum(statistics, model)
        # The weights count as exact here, so the cells spent on them are allowed for by hand.
        spare = np.maximum(1 - model.rank / sums.counts, 0.5)
        sums = sums._replace(residual_squares=sums.residual_squares / spare)
        model = FactorModel.standard(weights, estimate_noise(sums, model))
    if noise is None:
        return model
    held = held_noise(given_variances(noise), model.noise / _SHRINKAGE_EXCESS**2, model.noise)
    return replace(model, noise=held)


def _relearned(model: FactorModel, settings: Settings, step: _Step, part: Observed) -> FactorModel:
    cells = _gathered(part, settings)
    if not cells.values.any():
        return FactorModel.standard(np.zeros_like(model.weights), model.noise)
    factors = next(_path(cells, settings, step.strength, step.resume(cells))).factors
    weights, _ = centred_weights(factors, model.rank, settings.center, cells.weights)
    return FactorModel.standard(weights, model.noise)
