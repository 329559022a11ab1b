"""Find the training rows that are unlike the others.

A model bends to fit such a row, and so hides it. Suspects are therefore judged by a model that has
seen none of them, and against limits that a few faulty rows cannot stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.calibration import ScaledF
from rankfill._distribution.diagnostics import Statistic, residual_parts, row_statistics, t2_parts
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive
from rankfill._factor.inference import infer, infer_scores
from rankfill._factor.model import FactorModel
from rankfill._table import Block, Observed
from rankfill._table.folds import Folds
from rankfill._validation.fold_models import FoldModels

_FEWEST_GROUPS = 10
_SUSPECT_LEVEL, _MOST_SUSPECT_SHARE, _MOST_SUSPECTS = 0.97, 0.15, 10_000
# The number of rows in a table that each limit names by chance.
_FALSE_ALARMS = 0.05
_KNOWN_LEVEL = 0.999
# In a wide table chance allows so little that the folds' own differences would exceed it.
_LEAST_LIMIT = 1.5
# Faulty rows of one kind hide each other, but seldom below this share of the limit.
_WORTH_A_FIT = 0.9
# Quantiles are slow, so limits are tabulated.
_DOFS = np.geomspace(1, 1e6, 80)
_COLUMNS_NAMED = 3


@dataclass(frozen=True, eq=False)
class UnusualRows:
    """Some rows, in their order in the table."""

    rows: Annotated[Ints, "unusual"] = field(default_factory=lambda: np.empty(0, np.intp))
    excess: Annotated[Floats, "unusual statistics"] = field(
        default_factory=lambda: np.empty((0, 2))
    )
    """T² and the squared residual, over their limits."""
    columns: Annotated[Ints, "unusual named"] = field(
        default_factory=lambda: np.empty((0, _COLUMNS_NAMED), np.intp)
    )
    """Those that add most to the larger of the two, or −1."""
    laws: list[ScaledF] = field(default_factory=lambda: [ScaledF(), ScaledF()])
    """Of the two statistics, in ordinary rows."""

    def excess_of(self, table: Observed, model: LowRankModel) -> Floats:
        """Return `excess` for the whole training table. The other rows are as `model` sees them."""
        args = replace(model, screens=False), self.laws, _level(table)
        excess: Floats = np.asarray(table.rowwise(_own_excess, (2,), *args))
        excess[self.rows] = self.excess
        return excess


class Unscreened(NamedTuple):
    """The standardised table with its wrong cells, and the rows that have any."""

    table: Observed
    rows: Ints


class HeldOutRows(NamedTuple):
    """T² and the squared residual of a sample of the rows, under models that did not see them."""

    t2: Statistic
    residual: Statistic

    @classmethod
    def of(cls, models: FoldModels) -> Self:
        """Use as many folds as it takes."""
        both = np.concatenate(models.measured(_statistics), axis=2)
        return cls(*(Statistic(*fields) for fields in both))

    def laws(self, *, robust: bool = False) -> list[ScaledF]:
        """Return their laws: of all rows, or of the ordinary ones."""
        fit = ScaledF.of_most if robust else ScaledF.of
        return [
            fit(value[mean > 0.5] / mean[mean > 0.5], dof[mean > 0.5]) for value, mean, dof in self
        ]


def unusual_rows(
    models: FoldModels, laws: list[ScaledF], sources: Ints, unscreened: Unscreened | None
) -> UnusualRows:
    """Judge every row. `sources` are the table's columns that the modelled ones come from."""
    table, folds = models.table, models.folds
    if folds.size < _FEWEST_GROUPS:
        return UnusualRows(laws=laws)
    level = _level(table)
    # The model of all rows is good enough to raise suspicion where one row weighs little.
    judges = [models.without(fold) for fold in range(models.enough * (not models.are_one))]
    found = table.sum(_suspects, folds, [*judges, models.model], laws, level)
    rows, excess = np.hstack(found)
    most = min(int(_MOST_SUSPECT_SHARE * table.n_rows) + 1, _MOST_SUSPECTS)
    suspects = rows[np.argsort(-excess, kind="stable")[:most]].astype(np.intp)
    if excess.max(initial=0) < _WORTH_A_FIT:
        if unscreened is None:
            return UnusualRows(laws=laws)
        suspects = suspects[:0]
    model = models.model
    if suspects.size and not models.are_one:
        # A row's replicates would vouch for it, but a whole batch cannot be spared.
        groups = np.unique(folds.group_of(suspects))
        left_out = np.flatnonzero(np.isin(folds.group_of(np.arange(table.n_rows)), groups))
        left_out = left_out if left_out.size <= table.n_rows / 2 else suspects
        model = models.relearn(table.apply(_without, left_out))
    columns, firsts = np.unique(sources, return_index=True)
    if unscreened is not None:
        table, suspects = unscreened.table, np.union1d(suspects, unscreened.rows)
    judged = table.sum(_judged, suspects, model, laws, level, firsts)
    rows, excess, named = map(np.concatenate, zip(*judged, strict=True))
    return UnusualRows(rows, excess, np.where(named < 0, -1, columns[named]), laws)


def _level(table: Observed) -> float:
    return 1 - _FALSE_ALARMS / table.n_rows


def _own_excess(block: Block, model: LowRankModel, laws: list[ScaledF], level: float) -> Floats:
    return _excess(row_statistics(Predictive(block, model).posterior()), laws, level)


def _statistics(block: Block, model: FactorModel) -> list[Floats]:
    return [np.array(row_statistics(infer(block, model)))]


def _excess(statistics: Sequence[Statistic], laws: list[ScaledF], level: float) -> Floats:
    """Return (n, 2) each statistic over its limit."""
    ratios = []
    for (value, mean, dof), law in zip(statistics, laws, strict=True):
        # Chance is allowed for at any level, but the rows' own differences only as far as known.
        by_chance = ScaledF(law.scale).limit(np.ones(1), _DOFS, level)
        limits = np.maximum(by_chance, law.limit(np.ones(1), _DOFS, min(level, _KNOWN_LEVEL)))
        limits = np.maximum(limits, _LEAST_LIMIT * law.scale)
        ratios.append(value / mean.clip(min=0.5) / np.interp(dof, _DOFS, limits))
    return np.column_stack(ratios)


def _suspects(
    block: Block, folds: Folds, judges: list[FactorModel], laws: list[ScaledF], level: float
) -> list[Floats]:
    """Return (2, suspects) rows, and their excess. The last judge takes all further folds."""
    turns, found = np.minimum(folds.assign(block.rows), len(judges) - 1), []
    for turn, model in enumerate(judges):
        part = block.take_rows(turns == turn) if len(judges) > 1 else block
        statistics = row_statistics(infer(part, model), roughly=True)
        suspect = _excess(statistics, laws, _SUSPECT_LEVEL).max(axis=1) > 1
        found.append(
            np.array([part.rows, _excess(statistics, laws, level).max(axis=1)])[:, suspect]
        )
    return found


def _without(block: Block, rows: Ints) -> Block:
    return block.take_rows(~np.isin(block.rows, rows))


def _judged(
    block: Block,
    suspects: Ints,
    model: FactorModel,
    laws: list[ScaledF],
    level: float,
    firsts: Ints,
) -> list[tuple[Ints, Floats, Ints]]:
    block = block.take_rows(np.isin(block.rows, suspects))
    excess = _excess(row_statistics(infer(block, model)), laws, level)
    beyond = excess.max(axis=1) > 1
    block, excess = block.take_rows(beyond), excess[beyond]
    columns = np.full((block.n_rows, _COLUMNS_NAMED), -1)
    if block.n_rows:
        posterior = infer_scores(block, model)
        block = posterior.block
        by_t2 = block.by_row(excess[:, 0] > excess[:, 1])
        parts = np.where(by_t2, t2_parts(posterior), residual_parts(posterior))
        parts = np.add.reduceat(block.with_values(parts).zero_filled(), firsts, axis=1)
        worst = np.argsort(-parts, axis=1, kind="stable")[:, :_COLUMNS_NAMED]
        sizes = np.take_along_axis(parts, worst, axis=1)
        columns[:, : worst.shape[1]] = np.where(sizes > sizes[:, :1] / 4, worst, -1)
    return [(block.rows, excess, columns)]
