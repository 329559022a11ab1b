"""For each fold, a model that has not seen its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rankfill._base.progress import report
from rankfill._base.types import Ints
from rankfill._distribution.mixtures import Mixtures
from rankfill._factor.model import FactorModel
from rankfill._kernels import run_in_order
from rankfill._table import Block, Observed, stack, uniform_hash
from rankfill._table.folds import Folds
from rankfill._table.inputs import reblocked

# With fewer weights per observed cell than this, a model fits its own rows no better than new ones.
_NEGLIGIBLE_LEVERAGE = 0.005
_ENOUGH_ROWS, _MOST_ROWS, _MOST_CELLS = 300, 4000, 2**20


@dataclass(frozen=True, eq=False)
class FoldModels:
    """Rows that the model has seen are filled better than new rows, which would flatter it."""

    table: Observed
    folds: Folds
    n_cells: float
    model: FactorModel
    relearn: Callable[[Observed], FactorModel]
    mixtures: Callable[[int, FactorModel], Mixtures] | None = None
    """Gives those of the local correction without a fold, from its model, if it is tried."""
    _found: dict[int, FactorModel] = field(default_factory=dict)

    @property
    def are_one(self) -> bool:
        """Whether the model of all rows serves every fold."""
        return self.model.weights.size <= _NEGLIGIBLE_LEVERAGE * self.n_cells

    @property
    def enough(self) -> int:
        """The number of folds whose rows suffice to measure a law."""
        return min(self.folds.count, -(-_ENOUGH_ROWS * self.folds.count // self.folds.size))

    @property
    def row_share(self) -> float:
        """The share of a fold's rows that is worth measuring."""
        for_a_row = self.folds.count / self.table.n_rows
        affordable = max(_MOST_CELLS / self.n_cells, _ENOUGH_ROWS * for_a_row)
        return min(1.0, _MOST_ROWS * for_a_row, affordable)

    @cached_property
    def sample(self) -> Observed:
        """That share of the rows, gathered once to spare a large table further passes."""
        if self.row_share == 1:
            return self.table
        cells = stack(self.table.sum(_sampled, self.folds.seed, self.row_share))
        return reblocked(cells).apply(_numbered, cells.rows)

    def measured(self, function: Callable[..., list[Any]], *args: Any, count: int = 0) -> list[Any]:
        """Join what `function(rows, model, *args)` finds in `count` folds, or in `enough`."""
        return [
            found
            for fold in range(count or self.enough)
            for found in self.sample.sum(
                _on_fold, function, self.folds, fold, self.without(fold), args
            )
        ]

    def measured_locally(
        self, function: Callable[..., list[Any]], *args: Any, count: int
    ) -> list[Any]:
        """Do the same with `function(rows, model, mixtures or None, *args)`."""
        models, found = [self.without(fold) for fold in range(count)], []
        learned: list[Mixtures | None] = [None] * count
        if learn := self.mixtures:
            # Each fold's mixtures are learned in this process, so they can share its threads.
            learned = list(run_in_order(lambda fold: learn(fold, models[fold]), range(count)))
        for fold, (model, mixtures) in enumerate(zip(models, learned, strict=True)):
            found += self.sample.sum(_on_fold, function, self.folds, fold, model, (mixtures, *args))
        return found

    def changed(self, change: Callable[[FactorModel], FactorModel]) -> "FoldModels":
        """Return the same folds, with a change to every model."""
        return replace(
            self,
            model=change(self.model),
            relearn=lambda rows: change(self.relearn(rows)),
            _found={fold: change(model) for fold, model in self._found.items()},
        )

    def without(self, fold: int) -> FactorModel:
        """Return the model learned without the rows of this fold."""
        if self.are_one:
            return self.model
        if fold not in self._found:
            report("Holding out fold %d of %d", fold + 1, self.folds.count)
            self._found[fold] = self.relearn(self.folds.training(self.table, fold))
        return self._found[fold]


def _sampled(block: Block, seed: int, share: float) -> list[Block]:
    chosen = uniform_hash(seed, "calibration rows", block.rows) < share
    return [block.take_rows(chosen).to_sparse()]


def _numbered(block: Block, rows: Ints) -> Block:
    return replace(block, rows=rows[block.rows])


def _on_fold(
    block: Block,
    function: Callable[..., list[Any]],
    folds: Folds,
    fold: int,
    model: FactorModel,
    args: Any,
) -> list[Any]:
    return function(folds.rows_of(block, fold), model, *args)
