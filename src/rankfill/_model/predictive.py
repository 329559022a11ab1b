"""The predictive law of a block's cells. It takes and gives everything in the table's own units."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._model.calibration import Calibration, TargetErrors
from rankfill._model.inference import infer
from rankfill._model.low_rank import LowRankModel
from rankfill._model.posterior import Posterior
from rankfill._model.row_noise import contradicting
from rankfill._observed import Block
from rankfill._types import Floats, Ints


class PredictiveLaw:
    """What a model says of some rows, each from its own observed cells alone."""

    def __init__(self, block: Block, model: LowRankModel) -> None:
        self.block, self.model, self.units = block, model, model.units
        self.working = model.units.standardize(block)
        self._posterior: Posterior | None = None

    def posterior(self) -> Posterior:
        """Infer the rows' scores, under the model's own noise."""
        self._posterior = self._posterior or infer(self.working, self.model.factors)
        return self._posterior

    def answer(self, method: Callable[..., Floats], *args: Any) -> Floats:
        """Call a method that answers by row, with each row under the noise that it needs."""
        answers = method(self, *args)
        if self.model.row_noise and self._posterior:
            # That ordinary rows do better than the model says is no comfort for these.
            usual = self.model.calibration
            calibration = usual if usual.cells.rms > 1 else Calibration()
            for rows, posterior in contradicting(self._posterior):
                model = replace(self.model, factors=posterior.model, calibration=calibration)
                answers[rows] = method(PredictiveLaw(self.block.take_rows(rows), model), *args)
        return answers

    def denoised(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        return self.units.restore(self.posterior().fitted())

    def filled(self) -> Floats:
        """Return the rows with their holes filled, (n, d)."""
        return self.block.overlay(self.denoised())

    def filled_at(self, rows: Ints, columns: Ints) -> Floats:
        """Return `filled()[rows, columns]`, without forming the rows."""
        units, cells = self.units, self.block.to_sparse()
        scores = self.answer(lambda law: law.posterior().scores.copy())
        weights = units.widen(self.model.factors.weights.T).T
        fitted = np.einsum("ck,ck->c", scores[rows], weights[columns])
        values: Floats = fitted * units.scale[columns] + units.shift[columns]
        stored = cells.by_row(np.arange(cells.n_rows)) * cells.n_columns + cells.columns
        asked = rows * cells.n_columns + columns
        places = np.searchsorted(stored, asked)
        seen = np.append(stored, -1)[places] == asked
        values[seen] = cells.values[places[seen]]
        return values

    def spreads(self) -> Floats:
        """Return the holes' calibrated standard deviations in working units, (n, modelled)."""
        posterior, factors, calibration = (
            self.posterior(),
            self.model.factors,
            self.model.calibration,
        )
        row_factors = calibration.row_factors(posterior.chi_square, posterior.residual_dof)
        bounds = factors.unique_variance, factors.marginal_variance
        return np.sqrt(calibration.variances(posterior.variances(), row_factors[:, None], *bounds))

    def interval(self, level: float) -> Floats:
        """Return the lower and upper ends of each cell's interval, (n, 2, d)."""
        middle = self.posterior().fitted()
        reach = self.spreads() * self.model.calibration.cells.half_width(level)
        lower, upper = self.units.restore(middle - reach), self.units.restore(middle + reach)
        lower[:, self.units.unknown], upper[:, self.units.unknown] = -np.inf, np.inf
        return np.stack([self.block.overlay(lower), self.block.overlay(upper)], axis=1)

    def linear(self, slopes: Floats, at_mean: Floats | float = 0.0) -> Floats:
        """Return (n, t) linear functions of the filled rows, which have these (t, d) slopes."""
        working, right = self.working, self.units.standardize_slopes(slopes).T
        if working.mask.sum() < working.n_rows * working.n_columns:
            return self.posterior().centred_times(right) + at_mean
        mean = self.model.factors.weights[:, -1]
        return working.times(working.values, right) - mean @ right + at_mean

    def linear_interval(
        self, slopes: Floats, at_mean: Floats, errors: list[TargetErrors], level: float
    ) -> Floats:
        """Return (n, 2, t) the intervals of targets that `linear` predicts with these errors."""
        posterior, right = self.posterior(), self.units.standardize_slopes(slopes).T
        middle = posterior.centred_times(right) + at_mean
        reach = np.empty_like(middle)
        for target, known in enumerate(errors):
            from_holes = posterior.hole_variances(right[:, target] / known.unit)
            spread = known.unit * np.sqrt(known.base + known.slope * from_holes)
            reach[:, target] = spread * known.law.half_width(level)
        return np.stack([middle - reach, middle + reach], axis=1)


def ask(block: Block, model: LowRankModel, method: Callable[..., Floats], *args: Any) -> Floats:
    """Call a method of the block's law. This is the block function of every prediction."""
    return PredictiveLaw(block, model).answer(method, *args)


def chosen_cells(
    block: Block, model: LowRankModel, rows: Ints, columns: Ints
) -> list[tuple[slice, Floats]]:
    """Fill those of the cells, sorted by row, that lie in a block of consecutive rows."""
    if block.n_rows == 0:
        return []
    span = slice(*np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]))
    wanted, places = np.unique(rows[span] - block.rows[0], return_inverse=True)
    return [(span, PredictiveLaw(block.take_rows(wanted), model).filled_at(places, columns[span]))]
