"""What a learner is given: the table with its targets, the models of its folds, and a loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._kernels import run_in_order
from rankfill._supervised.loss import Labelled, Loss
from rankfill._supervised.missingness import MissingnessEffects
from rankfill._table import Block, Observed
from rankfill._table.folds import Folds
from rankfill._table.sampling import are_sampled
from rankfill._validation.fit import Fit

Method = Callable[[Predictive], Floats]
# With fewer groups, a fold has under two. A sparser table would grow over tenfold by being filled.
_FEWEST_GROUPS, _LEAST_OBSERVED = 10, 0.1


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Answers for each row of a block as for a new one, from what was learned without its fold."""

    folds: Folds
    models: Sequence[LowRankModel]
    methods: Sequence[Method]

    def __call__(self, block: Block) -> Floats:
        """Return the answers in the order of the rows."""
        parts = [
            ask(self.folds.rows_of(block, fold), self.models[fold], self.methods[fold])
            for fold in range(self.folds.count)
        ]
        by_fold = np.argsort(self.folds.assign(block.rows), kind="stable")
        return np.concatenate(parts)[np.argsort(by_fold)]


@dataclass(frozen=True, eq=False)
class Task:
    """A list of models or fits has one without each fold, and last the one of all rows."""

    fit: Fit
    table: Observed
    """As it was given, and as `ask` takes it."""
    models: list[LowRankModel]
    y: Any
    """(n, t) numbers, or the codes of classes, with NaN for none. It may be lazy."""
    loss: Loss
    nonlinear: bool | None
    """Whether to add nonlinear learners. None leaves that to the acceptance rule."""
    most_rows: float = np.inf
    """A limit on the rows that those learn from, below their own budget."""
    missingness: Sequence[MissingnessEffects] = ()
    """Any effects that the learners take as given."""

    @classmethod
    def of(cls, fit: Fit, y: Any, loss: Loss, nonlinear: bool | None) -> Self:
        """Set a task on a completion."""
        # The folds' factor models come first, since each of them uses all the threads.
        for fold in range(fit.folds.count):
            fit.models.without(fold)
        models = [*run_in_order(fit.model_without, range(fit.folds.count)), fit.model]
        return cls(fit, fit.as_new_rows(), models, y, loss, nonlinear)

    def sample(self, room: float) -> Labelled:
        """Take about so many of the rows that have a target."""
        folds, row_weights = self.fit.folds, self.fit.learned.row_weights
        parts = self.table.with_targets(self.y).sum(_sampled, self.loss, room, folds.seed)
        rows, truth, chances = map(np.concatenate, zip(*parts, strict=True))
        weights = chances.max(initial=0) / chances
        if row_weights is not None:
            weights *= row_weights[rows] / row_weights[rows].max(initial=0)
        sampling = self.fit.raw.weights_of(rows)
        if self.fit.raw.weights is not None and rows.size:
            # They then add up to the effective sample size of these rows.
            weights *= sampling * sampling.sum() / (sampling @ sampling)
        offsets = np.zeros(truth.shape)
        if self.missingness:
            offsets = self.held_out([each.offsets for each in self.missingness], rows)
        return Labelled(rows, truth, sampling / chances, weights, folds.assign(rows), offsets)

    def why_linear(self, labelled: Labelled) -> str:
        """Return any reason why only the linear model can learn from these rows."""
        fit = self.fit
        n_groups = np.unique(fit.folds.group_of(labelled.rows)).size
        if n_groups < _FEWEST_GROUPS or np.unique(labelled.folds).size < 2:
            return f"it takes {_FEWEST_GROUPS} rows or groups with a target"
        if fit.models.n_cells < _LEAST_OBSERVED * fit.table.n_rows * fit.table.n_columns:
            return f"under {_LEAST_OBSERVED:.0%} of the cells are observed"
        return ""

    def out_of_fold(self, methods: Sequence[Method]) -> OutOfFold:
        """Pair each fold's model with what was learned from it."""
        return OutOfFold(self.fit.folds, self.models[:-1], methods[:-1])

    def held_out(self, methods: Sequence[Method], rows: Ints) -> Floats:
        """Return those answers for some rising rows."""
        return np.concatenate(self.table.sum(_answers, self.out_of_fold(methods), rows))


def _sampled(block: Block, loss: Loss, room: float, seed: int) -> list[tuple[Ints, Floats, Floats]]:
    assert block.targets is not None
    known = ~np.isnan(block.targets).all(axis=1)
    rows, targets = block.rows[known], block.targets[known]
    chances = loss.chances(targets, room)
    taken = are_sampled(rows, chances, seed)
    return [(rows[taken], loss.truth(targets[taken]), chances[taken])]


def _answers(block: Block, answer: OutOfFold, rows: Ints) -> list[Floats]:
    return [answer(block.take_rows(np.isin(block.rows, rows)))]
