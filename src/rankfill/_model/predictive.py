"""The predictive law of a block's cells. It takes and gives everything in the table's own units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from rankfill._kernels import packed
from rankfill._model.calibration import TargetErrors, row_factors
from rankfill._model.inference import infer
from rankfill._model.low_rank import LowRankModel
from rankfill._model.posterior import Posterior
from rankfill._model.score_side import ScorePosterior
from rankfill._observed import Block
from rankfill._observed.hashing import uniform_hash
from rankfill._types import Floats, Ints


class PredictiveLaw:
    """What a model says of some rows, each from its own observed cells alone."""

    def __init__(self, block: Block, model: LowRankModel) -> None:
        self.block, self.model, self.units = block, model, model.units
        self.working = model.units.standardize(block)

    def posterior(self) -> Posterior:
        """Infer the rows' scores."""
        return infer(self.working, self.model.factors)

    def denoised(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        return self.units.restore(self.posterior().fitted())

    def filled(self) -> Floats:
        """Return the rows with their holes filled, (n, d)."""
        return self.block.overlay(self.denoised())

    def filled_at(self, rows: Ints, columns: Ints) -> Floats:
        """Return `filled()[rows, columns]`, without forming the rows."""
        units, cells = self.units, self.block.to_sparse()
        weights = units.widen(self.model.factors.weights.T).T
        fitted = np.einsum("ck,ck->c", self.posterior().scores[rows], weights[columns])
        values: Floats = fitted * units.scale[columns] + units.shift[columns]
        stored = cells.by_row(np.arange(cells.n_rows)) * cells.n_columns + cells.columns
        asked = rows * cells.n_columns + columns
        places = np.searchsorted(stored, asked)
        seen = np.append(stored, -1)[places] == asked
        values[seen] = cells.values[places[seen]]
        return values

    def interval(self, level: float) -> Floats:
        """Return the lower and upper ends of each cell's interval, (n, 2, d)."""
        posterior = self.posterior()
        variances = posterior.variances() * self._row_factors(posterior)
        # Seeing part of a row never leaves us less sure than seeing none of it.
        spread = np.sqrt(np.minimum(variances, self.model.factors.marginal_variance))
        middle, reach = posterior.fitted(), spread * self.model.calibration.cells.half_width(level)
        lower, upper = self.units.restore(middle - reach), self.units.restore(middle + reach)
        lower[:, self.units.unknown], upper[:, self.units.unknown] = -np.inf, np.inf
        return np.stack([self.block.overlay(lower), self.block.overlay(upper)], axis=1)

    def draws(self, weight_deviations: Floats, seed: int) -> Floats:
        """Return completed rows, (n, n_draws, d), one for each draw of the weights."""
        factors, block = self.model.factors, self.block
        # The two sides would give equally good draws, but not the same ones.
        posterior, (d, k) = ScorePosterior(self.working, factors), factors.loadings.shape
        fitted = posterior.fitted()
        roots = packed.square_roots(posterior.covariances, k)[posterior.places]
        stretch = np.sqrt(self._row_factors(posterior)) * self.model.calibration.cells.rms
        tables = []
        for draw, weights in enumerate(factors.weights + weight_deviations):
            uniform = uniform_hash(seed, f"draw {draw}", block.rows[:, None], np.arange(k + d))
            normal = special.ndtri(uniform)
            scores = posterior.scores.copy()
            scores[:, :k] += np.einsum("iab,ib->ia", roots, normal[:, :k])
            values = scores @ weights.T + normal[:, k:] * np.sqrt(factors.noise)
            tables.append(block.overlay(self.units.restore(fitted + stretch * (values - fitted))))
        return np.stack(tables, axis=1)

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

    def _row_factors(self, posterior: Posterior) -> Floats:
        effect = self.model.calibration.row_effect
        return row_factors(effect, posterior.chi_square, posterior.residual_dof)[:, None]


def ask(block: Block, model: LowRankModel, method: Callable[..., Floats], *args: Any) -> Floats:
    """Call a method of the block's law. This is the block function of every prediction."""
    return method(PredictiveLaw(block, model), *args)


def chosen_cells(
    block: Block, model: LowRankModel, rows: Ints, columns: Ints
) -> list[tuple[slice, Floats]]:
    """Fill those of the cells, sorted by row, that lie in a block of consecutive rows."""
    if block.n_rows == 0:
        return []
    span = slice(*np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]))
    wanted, places = np.unique(rows[span] - block.rows[0], return_inverse=True)
    return [(span, PredictiveLaw(block.take_rows(wanted), model).filled_at(places, columns[span]))]
