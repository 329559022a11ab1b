"""From the errors on hidden cells to the distribution that intervals follow."""

from dataclasses import replace
from itertools import product

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.calibration import Calibration, ErrorDistribution
from rankfill._factor.model import NOISE_FLOOR
from rankfill._table.folds import Folds
from rankfill._validation.hidden_cells import ENOUGH_ERRORS, FEWEST_ERRORS, Errors, HiddenCells

# The grid runs from no correction to nearly the whole of each.
_ROW_EFFECTS, _GROWTHS = (0.0, 0.25, 0.5, 0.75, 0.9), (0.0, 0.1, 0.2, 0.35, 0.5)
# Rounding keeps an exact cell within this.
_EXACT = 30 * NOISE_FLOOR
# New rows can have other holes than this table has, so scattered ones always count this much.
_LEAST_SCATTERED = 0.15


def calibrate(hidden: HiddenCells, folds: Folds) -> Calibration:
    """Return the distribution of the errors, for holes that are mostly like the table's own."""
    # An exact cell's variance is only the floor under the noise, so its error says nothing of it.
    telling = (hidden.errors.variance > _EXACT) | (hidden.errors.error**2 > _EXACT)
    if telling.sum() < FEWEST_ERRORS:
        return Calibration()
    cells = Errors(*(field[telling] for field in hidden.errors))
    weights = hidden.weights(_LEAST_SCATTERED)[telling]
    step = -(-weights.size // ENOUGH_ERRORS)
    few = Errors(*(field[::step] for field in cells))

    def loss(candidate: Calibration) -> float:
        # The Laplace likelihood, since a few gross errors would decide the Gaussian one.
        spreads = np.sqrt(_expected(candidate, few))
        figures = np.abs(few.error) / spreads, np.log(spreads)
        size, logs = np.average(figures, axis=1, weights=weights[::step])
        return float(np.log(size + 1e-300) + logs)

    candidates = (Calibration(row_effect=a, growth=b) for a, b in product(_ROW_EFFECTS, _GROWTHS))
    best = min(candidates, key=loss)
    ratios = cells.error / np.sqrt(_expected(best, cells))
    errors = ErrorDistribution.of(ratios, folds.group_of(cells.row.astype(np.intp)), weights)
    return replace(best, cells=errors, inflation=min(max(errors.rms, 0.1), 1.0) ** -2)


def _expected(calibration: Calibration, cells: Errors) -> Floats:
    factors = calibration.row_factors(cells.chi_square, cells.dof)
    return calibration.variances(cells.variance, factors, cells.least, cells.marginal)
