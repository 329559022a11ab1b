"""Whether mixtures are worth trying on a table."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._stages.mixtures.fit import MOST_COLUMNS
from rankfill._table import Block
from rankfill._validation.fold_models import FoldModels

_FEWEST_ROWS, _ENOUGH_ROWS, _ROWS_PER_COLUMN = 20, 60, 3
_LEAST_OBSERVED = 0.25
# The mixtures' time grows as the cube of a row's holes. With this many, it is most of the fit's.
_MOST_HOLES = 40
# Jarque and Bera's statistic, which a normal column of 200 cells passes about once in 2,000,
# and which the mean over the columns seldom takes far from 2.
_NOT_NORMAL, _NOT_NORMAL_ON_AVERAGE = 35.0, 8.0


def wants_mixtures(models: FoldModels, learned: Learned, settings: Settings) -> bool:
    """Under "auto" they are tried where they can be learned, unless the columns are normal."""
    n, d = models.folds.size, models.table.n_columns
    if settings.nonlinear is False:
        return False
    obstacles = {
        f"more than {MOST_COLUMNS} columns, counting each label": d > MOST_COLUMNS,
        "only one column that varies": d < 2,
        f"under {_FEWEST_ROWS} rows": models.table.n_rows < _FEWEST_ROWS or n < 2,
        "columns that are never observed together": learned.links is not None,
        "holes that hide low values": settings.holes_are_low and models.table.has_bounds,
    }
    for obstacle in filter(obstacles.get, obstacles):
        if settings.nonlinear:
            warn(f"The table has {obstacle}, so its fills stay linear. Leave nonlinear out.")
        return False
    if settings.nonlinear:
        return True
    rows = models.table.n_rows
    fewest_cells = rows * max(_LEAST_OBSERVED * d, d - _MOST_HOLES)
    if rows < max(_ENOUGH_ROWS, _ROWS_PER_COLUMN * d) or models.n_cells < fewest_cells:
        return False
    statistics = _jarque_bera(models.sample.sum(_power_sums))
    return bool(statistics.max() > _NOT_NORMAL or statistics.mean() > _NOT_NORMAL_ON_AVERAGE)


def _power_sums(block: Block) -> Floats:
    block = block.exact()
    squares = block.values**2
    powers = block.mask, block.values, squares, squares * block.values, squares**2
    return np.array([block.column_sums(cells) for cells in powers])


def _jarque_bera(sums: Floats) -> Floats:
    mean, second, third, fourth = sums[1:] / sums[0].clip(min=1)
    variance = np.maximum(second - mean**2, 1e-12)
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistics: Floats = sums[0] * (skewness**2 + (kurtosis - 3) ** 2 / 4) / 6
    return statistics
