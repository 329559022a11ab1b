"""Folds of rows, each with a model that has not seen them."""

import numpy as np

from rankfill._factor_fit.settings import Learned
from rankfill._model import FactorModel
from rankfill._observed import Block, Observed, uniform_hash
from rankfill._progress import report
from rankfill._types import Ints

_FOLDS = 5
# With fewer weights per observed cell than this, a model fits its own rows no better than new ones.
_NEGLIGIBLE_LEVERAGE = 0.005


class Folds:
    """Rows that the model has seen are filled better than new rows, which would flatter it."""

    def __init__(self, table: Observed, learned: Learned, n_cells: float, seed: int) -> None:
        self.table, self.learned, self.seed = table, learned, seed
        self.count = min(_FOLDS, table.n_rows)
        self.share_one_model = learned.factors.weights.size <= _NEGLIGIBLE_LEVERAGE * n_cells
        self._models: dict[int, FactorModel] = {}

    def model(self, fold: int) -> FactorModel:
        """Return the model learned without the rows of this fold."""
        if self.share_one_model:
            return self.learned.factors
        if fold not in self._models:
            report("Holding out fold %d of %d", fold + 1, self.count)
            rest = self.table.apply(_other_rows, fold, self.count, self.seed)
            self._models[fold] = self.learned.relearn(rest)
        return self._models[fold]


def fold_of(rows: Ints, count: int, seed: int) -> Ints:
    """Deal each run of `count` rows out to the folds, from a random first fold."""
    first = (uniform_hash(seed, "folds", rows // count) * count).astype(np.intp)
    return (rows + first) % count


def _other_rows(block: Block, fold: int, count: int, seed: int) -> Block:
    return block.take_rows(fold_of(block.rows, count, seed) != fold)
