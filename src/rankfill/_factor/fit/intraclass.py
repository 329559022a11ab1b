"""How much of what a model leaves unexplained is shared by the rows of a group."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, Observed, stack
from rankfill._table.folds import Folds
from rankfill._table.sampling import are_sampled

# Columns are sampled to bound the memory. A sample of rows would break up the groups.
_MOST_COLUMNS = 256


def residual_correlation(held: Observed, model: FactorModel, folds: Folds) -> float:
    """Return the correlation of two residuals of one column and group, in held-out rows."""
    cells = stack(held.sum(_residuals, model, folds.seed))
    keys = cells.by_row(folds.group_of(cells.rows)) * cells.n_columns + cells.columns
    return intraclass_correlation(cells.values, keys)


def intraclass_correlation(errors: Floats, groups: Ints) -> float:
    """Return the correlation about zero of two errors in one group, or 0 if it is not positive."""
    places = np.unique(groups, return_inverse=True)[1]
    sums, squares = np.bincount(places, errors), np.bincount(places, errors**2)
    most = float((np.bincount(places) - 1) @ squares)
    return float(np.clip(np.sum(sums**2 - squares) / most, 0, 1)) if most else 0.0


def _residuals(block: Block, model: FactorModel, seed: int) -> list[Block]:
    posterior = infer(block, model)
    block = posterior.block
    residual = posterior.residual / block.by_column(np.sqrt(model.noise))
    chosen = are_sampled(np.arange(block.n_columns), _MOST_COLUMNS / block.n_columns, seed)
    return [block.with_values(residual).take_columns(chosen)]
