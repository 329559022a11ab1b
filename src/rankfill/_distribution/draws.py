"""Completed tables, drawn for multiple imputation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._distribution.local import exact_rows
from rankfill._distribution.mixtures import Mixtures
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.timed import PATHS
from rankfill._distribution.truncated import within_limits
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import FactorModel
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior
from rankfill._factor.score_side import ScorePosterior
from rankfill._kernels import packed
from rankfill._table import Block, DenseBlock
from rankfill._table.hashing import uniform_hash

Uncertainty = FactorUncertainty | NormalPosterior | None


class Draws(NamedTuple):
    """The parameters behind each table: whole normal models, or else weights and noise."""

    seed: int
    numbers: Sequence[int]
    models: Sequence[FactorModel] = ()
    factors: Sequence[tuple[Floats, Floats]] = ()
    mixtures: Sequence[Mixtures] = ()
    """Those of a local correction."""

    def only(self, number: int) -> "Draws":
        """Return one of all the draws."""
        own = slice(number, number + 1)
        return Draws(self.seed, *(field[own] for field in self[1:]))  # type: ignore[arg-type]


def draw_parameters(model: LowRankModel, uncertainty: Uncertainty, count: int, seed: int) -> Draws:
    """Without an `uncertainty`, as in a file of format 1, only the weights vary."""
    draws = _linear_parameters(model.factors, uncertainty, count, seed)
    if model.local is None:
        return draws
    rng, mixtures = np.random.default_rng([seed, 1]), model.local.mixtures
    return draws._replace(mixtures=[mixtures.redrawn(number, rng) for number in range(count)])


def _linear_parameters(
    model: FactorModel, uncertainty: Uncertainty, count: int, seed: int
) -> Draws:
    rng, numbers = np.random.default_rng(seed), range(count)
    if isinstance(uncertainty, NormalPosterior):
        return Draws(seed, numbers, models=[uncertainty.draw(rng) for _ in numbers])
    if uncertainty is None:
        drawn = model.weights + model.covariances.deviations(count, rng)
        return Draws(seed, numbers, factors=[(weights, model.noise) for weights in drawn])
    return Draws(seed, numbers, factors=uncertainty.draw(model, count, rng))


def drawn_rows(block: Block, model: LowRankModel, draws: Draws) -> Floats:
    """Return completed rows, (n, n_draws, d). The labels come first, and the numbers suit them."""
    if not model.coding.categories:
        return _with_numbers(block, model, draws)
    each = map(draws.only, draws.numbers)
    return np.hstack([_with_numbers(_with_labels(block, model, one), model, one) for one in each])


def _with_labels(block: Block, model: LowRankModel, draw: Draws) -> Block:
    """Draw the categories in turn, each given the row's cells and the labels so far."""
    if draw.models:
        factors = draw.models[0]
    else:
        factors = replace(model.factors, weights=draw.factors[0][0], noise=draw.factors[0][1])
    model, block = replace(model, factors=factors), block.to_dense()
    table = block.overlay(np.full(_shape(block), np.nan))
    for category in model.coding.categories:
        if (holes := np.flatnonzero(np.isnan(table[:, category.column]))).size:
            rows = _with_cells(block, table).take_rows(holes)
            chances = ask(rows, model, Predictive.label_probabilities, category)
            luck = uniform_hash(draw.seed, f"labels {draw.numbers[0]}", rows.rows, category.column)
            column = table[:, category.column]
            column[holes] = _drawn_labels(chances, luck, model.coding.values_of(category), column)
    return _with_cells(block, table)


def _drawn_labels(chances: Floats, luck: Floats, listed: Floats, column: Floats) -> Floats:
    """The model has forgotten its rare labels, so they come from the `column`: a hot deck."""
    donors = column[~np.isnan(column) & ~np.isin(column, listed)]
    if not donors.size:
        chances = chances[:, : listed.size] / chances[:, : listed.size].sum(axis=1, keepdims=True)
    places = (chances.cumsum(axis=1)[:, :-1] < luck[:, None]).sum(axis=1)
    drawn: Floats = listed[places.clip(max=listed.size - 1)]
    pooled = places == listed.size
    within = (1 - luck[pooled]) / chances[pooled, -1]
    drawn[pooled] = donors[(within * donors.size).astype(np.intp).clip(max=donors.size - 1)]
    return drawn


def _with_cells(block: Block, table: Floats) -> Block:
    return replace(
        DenseBlock.from_array(table, block.rows), bounds=block.bounds, evidence=block.evidence
    )


def _shape(block: Block) -> tuple[int, int]:
    return block.n_rows, block.n_columns


def _with_numbers(block: Block, model: LowRankModel, draws: Draws) -> Floats:
    coding, law = model.coding, Predictive(block, model)
    tables = law.answer(_working_rows, model.factors.noise, draws)
    shifts = law.answer(_shifts) if coding.support.bounded.any() else 0.0
    completed = np.empty((block.n_rows, len(draws.numbers), block.n_columns))
    for place, number in enumerate(draws.numbers):
        working = coding.numbers(model.units.restore(tables[:, place]))
        values = coding.scales.back(working, coding.columns) + shifts
        if block.has_bounds and not model.units.modelled.all():
            values = np.where(model.units.modelled[coding.firsts], values, law.denoised())
        values = law.reconciled(values, rounded=False)
        luck = uniform_hash(draws.seed, f"rounding {number}", block.rows[:, None], coding.columns)
        completed[:, place] = within_limits(
            coding.support.draws(values, coding.columns, luck), block
        )
    return completed


def _working_rows(law: Predictive, usual_noise: Floats, draws: Draws) -> Floats:
    """A row's holes turn to the mixture together, as far as their columns' weights allow."""
    tables = (_from_factors if draws.factors else _from_normal)(law, usual_noise, draws)
    if law.timed is not None:
        paths = law.timed[:, PATHS + np.array(draws.numbers)] * law.errors.rms
        is_bounded = law.working.to_dense().are_bounded[:, None]
        return np.where(is_bounded, tables, law.means()[:, None] + paths * law.spreads()[:, None])
    if law.model.local is None:
        return tables
    rows, weights = exact_rows(law.posterior()), law.local_weights()
    for place, (number, mixture) in enumerate(zip(draws.numbers, draws.mixtures, strict=True)):
        places = rows.rows[:, None], np.arange(rows.n_columns + 2)
        luck = uniform_hash(draws.seed, f"local {number}", *places)
        drawn = mixture.drawn_rows(rows, luck[:, 0], special.ndtri(luck[:, 2:]))
        np.copyto(tables[:, place], drawn, where=luck[:, 1:2] < weights)
    return tables


def _shifts(law: Predictive) -> Floats:
    """Cutting draws off at a bound would move their mean, and so bias what is pooled."""
    coding, units = law.coding, law.units
    means = coding.numbers(units.restore(law.means()))
    spreads = coding.numbers(units.restore_spreads(law.spreads())) * law.errors.rms
    holes = np.isnan(law.block.overlay(np.full(_shape(law.block), np.nan)))
    if cells := law.truncated():
        holes[cells.rows, cells.columns] = False
    return coding.support.shifts(means, spreads, holes & ~coding.scales.used)


def _normal(block: Block, draws: Draws, number: int, width: int) -> Floats:
    uniform = uniform_hash(draws.seed, f"draw {number}", block.rows[:, None], np.arange(width))
    normal: Floats = special.ndtri(uniform)
    return normal


def _from_factors(law: Predictive, usual_noise: Floats, draws: Draws) -> Floats:
    factors, calibration = law.model.factors, law.model.calibration
    # The two sides would give equally good draws, but not the same ones.
    posterior, (d, k) = law.posterior(), factors.loadings.shape
    if not isinstance(posterior, ScorePosterior):
        posterior = ScorePosterior(law.working, factors)
    fitted, added = posterior.fitted(), factors.noise - usual_noise
    roots = packed.square_roots(posterior.covariances, k)[posterior.places]
    if calibration.growth or calibration.blind_factor != 1:
        variances = law.variances() if law.model.local else posterior.variances()
        stretch = calibration.cells.rms * law.spreads() / np.sqrt(variances)
    else:
        row_factors = calibration.row_factors(posterior.chi_square, posterior.residual_dof)
        stretch = calibration.cells.rms * np.sqrt(row_factors)[:, None]
    tables = []
    for number, (weights, noise) in zip(draws.numbers, draws.factors, strict=True):
        normal, scores = _normal(law.block, draws, number, k + d), posterior.scores.copy()
        scores[:, :k] += np.einsum("iab,ib->ia", roots, normal[:, :k])
        values = scores @ weights.T + normal[:, k:] * np.sqrt(noise + added)
        tables.append(fitted + stretch * (values - fitted))
        if cells := law.truncated():
            # A bounded cell takes the place in its own law that it has in a hole's.
            j = law.coding.firsts[cells.columns]
            places = law.units.among_modelled(cells.rows, j)
            levels = special.ndtr(
                (values - fitted)[places] / np.sqrt(posterior.variances()[places])
            )
            drawn = cells.working_quantiles(levels)
            tables[-1][places] = (drawn - law.units.shift[j]) / law.units.scale[j]
    return np.stack(tables, axis=1)


def _from_normal(law: Predictive, usual_noise: Floats, draws: Draws) -> Floats:
    """Draw whole rows, and move them by the fill of their differences from the observed cells."""
    added, tables = law.posterior().model.noise - usual_noise, []
    for number, model in zip(draws.numbers, draws.models, strict=True):
        model, block = replace(model, noise=model.noise + added), law.working
        if block.has_bounds:
            block = _with_drawn_bounded(law, draws, number)
        scores, noise = np.hsplit(_normal(block, draws, number, 2 * model.rank), 2)
        rows = scores @ model.loadings.T + noise * np.sqrt(model.noise)
        rest = block.with_values(block.values - block.cells_of(rows))
        tables.append(block.overlay(rows + HolePosterior(rest, model).fitted()))
    return np.stack(tables, axis=1)


def _with_drawn_bounded(law: Predictive, draws: Draws, number: int) -> Block:
    """Draw the bounded cells from the factor model, and take them for exact."""
    factors, block = law.model.factors, law.working
    own = Draws(draws.seed + 1, [number], factors=[(factors.weights, factors.noise)])
    drawn = block.cells_of(_from_factors(law, factors.noise, own)[:, 0])
    return replace(block, values=np.where(block.are_bounded, drawn, block.values), bounds=None)
