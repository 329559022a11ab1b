"""Completed tables, drawn for multiple imputation."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.angles import Angles, angle_figures
from rankfill._distribution.censored import within_limits
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive
from rankfill._distribution.standardized import Draw
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior
from rankfill._table import Block, DenseBlock

Uncertainty = FactorUncertainty | NormalPosterior | None


def draw_parameters(
    model: LowRankModel, uncertainty: Uncertainty, count: int, seed: int
) -> list[Draw]:
    """Without an `uncertainty`, as in a file of format 1, only the weights vary."""
    rng, factors = np.random.default_rng(seed), model.factors
    if isinstance(uncertainty, NormalPosterior):
        drawn = [uncertainty.draw(rng) for _ in range(count)]
    elif uncertainty is None:
        deviations = factors.covariances.deviations(count, rng)
        drawn = [replace(factors, weights=weights) for weights in factors.weights + deviations]
    else:
        pairs = uncertainty.draw(factors, count, rng)
        drawn = [replace(factors, weights=weights, noise=noise) for weights, noise in pairs]
    rng, is_saturated = np.random.default_rng([seed, 1]), isinstance(uncertainty, NormalPosterior)
    return [
        Draw(seed, number, each, is_saturated, [part.redrawn(number, rng) for part in model.parts])
        for number, each in enumerate(drawn)
    ]


def drawn_rows(block: Block, model: LowRankModel, draws: list[Draw]) -> Floats:
    """Return completed rows, (n, n_draws, d). The labels come first, and the numbers suit them."""
    if not model.coding.categories:
        return _with_numbers(block, model, draws)
    return np.hstack(
        [_with_numbers(_with_labels(block, model, one), model, [one]) for one in draws]
    )


def _with_labels(block: Block, model: LowRankModel, draw: Draw) -> Block:
    """Draw the categories in turn, each given the row's cells and the labels so far."""
    model, block = replace(model, factors=draw.factors), block.to_dense()
    table = block.nan_filled()
    for category in model.coding.categories:
        column = table[:, category.column]
        if (holes := np.flatnonzero(np.isnan(column))).size:
            rows = Predictive(_with_cells(block, table).take_rows(holes), model)
            chances = rows.answer(Predictive.label_probabilities, category)
            uniform, are_shared = rows.lots(draw, "labels")
            uniform, are_shared = uniform[:, category.column], are_shared[:, category.column]
            listed = model.coding.values_of(category)
            donors = column[~np.isnan(column) & ~np.isin(column, listed)]
            # Rows that must agree may lie in blocks with different donors.
            for some, deck in ((~are_shared, donors), (are_shared, donors[:0])):
                column[holes[some]] = _drawn_labels(chances[some], uniform[some], listed, deck)
    return _with_cells(block, table)


def _drawn_labels(chances: Floats, uniform: Floats, listed: Floats, donors: Floats) -> Floats:
    """The model has forgotten its rare labels, so they come from `donors`: a hot deck."""
    if not donors.size:
        chances = chances[:, : listed.size] / chances[:, : listed.size].sum(axis=1, keepdims=True)
    places = (chances.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1)
    drawn: Floats = listed[places.clip(max=listed.size - 1)]
    pooled = places == listed.size
    within = (1 - uniform[pooled]) / chances[pooled, -1]
    drawn[pooled] = donors[(within * donors.size).astype(np.intp).clip(max=donors.size - 1)]
    return drawn


def _with_cells(block: Block, table: Floats) -> Block:
    cells = DenseBlock.from_array(table, block.rows)
    return replace(cells, bounds=block.bounds, evidence=block.evidence, context=block.context)


def _with_numbers(block: Block, model: LowRankModel, draws: list[Draw]) -> Floats:
    coding, rows = model.coding, Predictive(block, model)
    tables = rows.answer(_standardized, draws)
    shifts = rows.answer(_shifts) if coding.support.bounded.any() else 0.0
    if coding.angles.size:
        angles = Angles(*rows.answer(angle_figures).swapaxes(0, 1))
        means = rows.answer(Predictive.means)
    completed = np.empty((block.n_rows, len(draws), block.n_columns))
    for place, draw in enumerate(draws):
        values = coding.transforms.back(model.restored(tables[:, place]), coding.columns) + shifts
        if block.has_bounds and not model.units.modelled.all():
            values = np.where(model.units.modelled[coding.firsts], values, rows.denoised())
        if coding.angles.size:
            errors = model.units.restore_spreads(tables[:, place] - means)
            values[:, coding.angles] = angles.drawn(coding.vectors(errors))
        values = rows.constrained(values, rounded=False)
        uniform = rows.lots(draw, "rounding")[0]
        completed[:, place] = within_limits(
            coding.support.draws(values, coding.columns, uniform), block
        )
    return completed


def _standardized(rows: Predictive, draws: list[Draw]) -> Floats:
    """Return (n, draws, modelled)."""
    calibration = rows.model.calibration
    if calibration.growth or calibration.inflation != 1:
        ratios = rows.spreads() / np.sqrt(rows.variances()).clip(min=1e-300)
    else:
        ratios = np.sqrt(rows.row_factors())
    return np.stack([rows.drawn(draw, calibration.cells.rms * ratios) for draw in draws], axis=1)


def _shifts(rows: Predictive) -> Floats:
    """Cutting draws off at a bound would move their mean, and so bias what is pooled."""
    coding, means = rows.coding, rows.model.restored(rows.means())
    spreads = rows.model.restored_spreads(rows.spreads()) * rows.errors.rms
    holes = rows.block.to_dense().mask == 0
    if cells := rows.censored():
        holes[cells.rows, cells.columns] = False
    return coding.support.shifts(means, spreads, holes & ~coding.transforms.used)
