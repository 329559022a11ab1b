"""Completed tables, drawn for multiple imputation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._kernels import packed
from rankfill._model.factor import FactorModel
from rankfill._model.hole_side import HolePosterior
from rankfill._model.low_rank import LowRankModel
from rankfill._model.parameters import FactorUncertainty, NormalPosterior
from rankfill._model.predictive import PredictiveLaw
from rankfill._model.score_side import ScorePosterior
from rankfill._observed import Block
from rankfill._observed.hashing import uniform_hash
from rankfill._types import Floats

Uncertainty = FactorUncertainty | NormalPosterior | None


class Draws(NamedTuple):
    """The parameters behind each table: whole normal models, or else weights and noise."""

    seed: int
    models: Sequence[FactorModel] = ()
    factors: Sequence[tuple[Floats, Floats]] = ()


def draw_parameters(model: FactorModel, uncertainty: Uncertainty, count: int, seed: int) -> Draws:
    """Without an `uncertainty`, as in a file of format 1, only the weights vary."""
    rng = np.random.default_rng(seed)
    if isinstance(uncertainty, NormalPosterior):
        return Draws(seed, models=[uncertainty.draw(rng) for _ in range(count)])
    if uncertainty is None:
        drawn = model.weights + model.covariances.deviations(count, rng)
        return Draws(seed, factors=[(weights, model.noise) for weights in drawn])
    return Draws(seed, factors=uncertainty.draw(model, count, rng))


def drawn_rows(block: Block, model: LowRankModel, draws: Draws) -> Floats:
    """Return completed rows, (n, n_draws, d)."""
    method = _from_factors if draws.factors else _from_normal
    tables = PredictiveLaw(block, model).answer(method, model.factors.noise, draws)
    return np.stack([block.overlay(model.units.restore(t)) for t in tables.swapaxes(0, 1)], axis=1)


def _normal(block: Block, draws: Draws, number: int, width: int) -> Floats:
    uniform = uniform_hash(draws.seed, f"draw {number}", block.rows[:, None], np.arange(width))
    normal: Floats = special.ndtri(uniform)
    return normal


def _from_factors(law: PredictiveLaw, usual_noise: Floats, draws: Draws) -> Floats:
    factors, calibration = law.model.factors, law.model.calibration
    # The two sides would give equally good draws, but not the same ones.
    posterior, (d, k) = law.posterior(), factors.loadings.shape
    if not isinstance(posterior, ScorePosterior):
        posterior = ScorePosterior(law.working, factors)
    fitted, added = posterior.fitted(), factors.noise - usual_noise
    roots = packed.square_roots(posterior.covariances, k)[posterior.places]
    if calibration.growth or calibration.blind_factor != 1:
        stretch = calibration.cells.rms * law.spreads() / np.sqrt(posterior.variances())
    else:
        row_factors = calibration.row_factors(posterior.chi_square, posterior.residual_dof)
        stretch = calibration.cells.rms * np.sqrt(row_factors)[:, None]
    tables = []
    for number, (weights, noise) in enumerate(draws.factors):
        normal, scores = _normal(law.block, draws, number, k + d), posterior.scores.copy()
        scores[:, :k] += np.einsum("iab,ib->ia", roots, normal[:, :k])
        values = scores @ weights.T + normal[:, k:] * np.sqrt(noise + added)
        tables.append(fitted + stretch * (values - fitted))
    return np.stack(tables, axis=1)


def _from_normal(law: PredictiveLaw, usual_noise: Floats, draws: Draws) -> Floats:
    """Draw whole rows, and move them by the fill of their differences from the observed cells."""
    block, added, tables = law.working, law.posterior().model.noise - usual_noise, []
    for number, model in enumerate(draws.models):
        model = replace(model, noise=model.noise + added)
        scores, noise = np.hsplit(_normal(block, draws, number, 2 * model.rank), 2)
        rows = scores @ model.loadings.T + noise * np.sqrt(model.noise)
        rest = block.with_values(block.values - block.cells_of(rows))
        tables.append(rows + HolePosterior(rest, model).fitted())
    return np.stack(tables, axis=1)
