"""For each fold, the models that have not seen its rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._distribution.blend import Expert, exact_rows
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._kernels import run_in_order
from rankfill._table import Block, Observed
from rankfill._table.folds import Folds
from rankfill._table.inputs import reblocked
from rankfill._table.sampling import FEWEST_ROWS, row_budget, sample

# With fewer weights per observed cell than this, a model fits its own rows no better than new ones.
_NEGLIGIBLE_LEVERAGE = 0.005


class Proposal(NamedTuple):
    """An expert that a stage offers. The validator learns it once for each fold that it uses."""

    name: str
    learn: Callable[[Block, FactorModel, bool], Expert]
    """From dense standardised rows with weights, their factor model, and whether it is final."""
    is_asked_for: bool = False
    """Whether any gain will do."""


@dataclass(frozen=True, eq=False)
class FoldModels:
    """Rows that the model has seen are filled better than new rows, which would flatter it."""

    table: Observed
    folds: Folds
    n_cells: float
    model: FactorModel
    relearn: Callable[[Observed], FactorModel]
    row_weights: Floats | None = None
    proposals: tuple[Proposal, ...] = ()
    _factors: dict[int, FactorModel] = field(default_factory=dict)
    _experts: dict[tuple[str, int | None], Expert] = field(default_factory=dict)

    @property
    def are_one(self) -> bool:
        """Whether the model of all rows serves every fold."""
        return (
            self.model.weights.size <= _NEGLIGIBLE_LEVERAGE * self.n_cells * self.table.efficiency
        )

    @property
    def enough(self) -> int:
        """The number of folds whose rows suffice to measure a distribution."""
        size = self.folds.size * self.table.efficiency
        return min(self.folds.count, math.ceil(FEWEST_ROWS * self.folds.count / size))

    @property
    def row_share(self) -> float:
        """The share of the rows that is worth measuring. Each fold has a budget of its own."""
        n, count = self.table.n_rows, self.folds.count
        return min(1.0, max(row_budget(self.n_cells / n, count), count * FEWEST_ROWS) / n)

    @cached_property
    def sample(self) -> Observed:
        """That share of the rows, gathered once to spare a large table further passes."""
        if self.row_share == 1:
            return self.table
        cells = sample(self.table, self.row_share * self.table.n_rows, self.folds.seed)
        return reblocked(cells).apply(_numbered, cells.rows)

    def without(self, fold: int | None) -> FactorModel:
        """Return the factor model that is learned without the rows of a fold, or from all."""
        if fold is None or self.are_one:
            return self.model
        if fold not in self._factors:
            report("Holding out fold %d of %d", fold + 1, self.folds.count)
            self._factors[fold] = self.relearn(self.folds.training(self.table, fold))
        return self._factors[fold]

    def expert(self, name: str, fold: int | None) -> Expert:
        """The same for a proposal. Any warm start would remember the fold's cells."""
        if (name, fold) not in self._experts:
            rows = self._dense_sample
            others = self.folds.assign(rows.rows) != fold
            [learn] = [each.learn for each in self.proposals if each.name == name]
            expert = learn(rows.take_rows(others | ~others.any()), self.without(fold), fold is None)
            self._experts[name, fold] = expert
        return self._experts[name, fold]

    @cached_property
    def _dense_sample(self) -> Block:
        cells = sample(self.table, row_budget(self.table.n_columns), self.folds.seed)
        rows = exact_rows(infer(cells.take_rows(cells.row_counts > 0).to_dense(), self.model))
        weights = np.ones(rows.n_rows) if self.row_weights is None else self.row_weights[rows.rows]
        return replace(rows, weights=weights)

    def measured(self, function: Callable[..., list[Any]], *args: Any, count: int = 0) -> list[Any]:
        """Join what `function(rows, model, experts, *args)` finds in `count` or `enough` folds."""
        folds = range(count or self.enough)
        models = [self.without(fold) for fold in folds]
        if self.proposals:
            # It is gathered here, since the threads below must not make passes.
            _ = self._dense_sample
        experts = run_in_order(
            lambda fold: [self.expert(p.name, fold) for p in self.proposals], folds
        )
        return [
            result
            for fold, model, of_fold in zip(folds, models, list(experts), strict=True)
            for result in self.sample.sum(
                _on_fold, function, self.folds, fold, (model, of_fold, *args)
            )
        ]

    def changed(self, change: Callable[[FactorModel], FactorModel]) -> Self:
        """Return the same folds, with a change to every factor model."""
        return replace(
            self,
            model=change(self.model),
            relearn=lambda rows: change(self.relearn(rows)),
            _factors={fold: change(model) for fold, model in self._factors.items()},
        )

    def of_other(self, table: Observed, model: FactorModel) -> Self:
        """Return the same proposals, for another table and its model."""
        return replace(self, table=table, model=model, _factors={}, _experts={})


def _numbered(block: Block, rows: Ints) -> Block:
    return replace(block, rows=rows[block.rows])


def _on_fold(
    block: Block, function: Callable[..., list[Any]], folds: Folds, fold: int, args: Any
) -> list[Any]:
    return function(folds.rows_of(block, fold), *args)
