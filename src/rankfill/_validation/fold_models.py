"""For each fold, a model that has not seen its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rankfill._model import FactorModel
from rankfill._observed import Observed
from rankfill._progress import report
from rankfill._validation.folds import Folds

# With fewer weights per observed cell than this, a model fits its own rows no better than new ones.
_NEGLIGIBLE_LEVERAGE = 0.005


@dataclass(frozen=True, eq=False)
class FoldModels:
    """Rows that the model has seen are filled better than new rows, which would flatter it."""

    table: Observed
    folds: Folds
    n_cells: float
    model: FactorModel
    relearn: Callable[[Observed], FactorModel]
    _found: dict[int, FactorModel] = field(default_factory=dict)

    @property
    def are_one(self) -> bool:
        """Whether the model of all rows serves every fold."""
        return self.model.weights.size <= _NEGLIGIBLE_LEVERAGE * self.n_cells

    def without(self, fold: int) -> FactorModel:
        """Return the model learned without the rows of this fold."""
        if self.are_one:
            return self.model
        if fold not in self._found:
            report("Holding out fold %d of %d", fold + 1, self.folds.count)
            self._found[fold] = self.relearn(self.folds.training(self.table, fold))
        return self._found[fold]
