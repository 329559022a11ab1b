"""Find the training rows that are unlike the others.

A model bends to fit such a row, and so hides it. Suspects are therefore judged by a model that has
seen none of them, and against limits that a few faulty rows cannot stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.calibration import ScaledF
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.statistics import Statistic, residual_parts, row_statistics, t2_parts
from rankfill._factor.inference import infer, infer_scores
from rankfill._factor.model import FactorModel
from rankfill._table import Block, Observed
from rankfill._table.folds import Folds
from rankfill._validation.contamination import within_reach
from rankfill._validation.fold_models import FoldModels

# Fewer groups do not show what is usual.
_FEWEST_GROUPS = 10
# Rows beyond this quantile are left out of the second fit, but never so many that it suffers.
_SUSPECT_LEVEL, _MOST_SUSPECT_SHARE, _MOST_SUSPECTS = 0.97, 0.15, 10_000
# The number of rows in a table that each limit names by chance.
_FALSE_ALARMS = 0.05
# Held-out rows say nothing of the tail beyond this quantile.
_KNOWN_LEVEL = 0.999
# In a wide table chance allows so little that the folds' own differences would exceed it.
_LEAST_LIMIT = 1.5
# Faulty rows of one kind hide each other, but seldom below this share of the limit.
_WORTH_A_FIT = 0.9
# Quantiles are slow, so limits are tabulated.
_DOFS = np.geomspace(1, 1e6, 80)
# As many as fit in a line of a summary.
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
    distributions: list[ScaledF] = field(default_factory=lambda: [ScaledF(), ScaledF()])
    """Of the two statistics, in ordinary rows."""

    def excess_of(self, table: Observed, model: LowRankModel) -> Floats:
        """Return `excess` for the whole training table. The other rows are as `model` sees them."""
        args = model, self.distributions, _level(table)
        excess: Floats = np.asarray(table.rowwise(_row_excess, (2,), *args))
        excess[self.rows] = self.excess
        return excess


class HeldOutRows(NamedTuple):
    """T² and the squared residual of a sample of the rows, under models that did not see them."""

    t2: Statistic
    residual: Statistic

    @classmethod
    def of(cls, models: FoldModels) -> Self:
        """Use as many folds as it takes."""
        both = np.concatenate(models.measured(_statistics), axis=2)
        return cls(*(Statistic(*fields) for fields in both))

    def distributions(self, *, robust: bool = False) -> list[ScaledF]:
        """Return their distributions: of all rows, or of the ordinary ones."""
        fit = ScaledF.of_most if robust else ScaledF.of
        return [
            fit(value[mean > 0.5] / mean[mean > 0.5], dof[mean > 0.5]) for value, mean, dof in self
        ]


def unusual_rows(
    models: FoldModels,
    distributions: list[ScaledF],
    whole: LowRankModel,
    raw: Observed,
    with_outliers: Ints,
) -> UnusualRows:
    """Judge every row of the `raw` table. Those `with_outliers` count with all their cells."""
    table, folds = models.table, models.folds
    if folds.size < _FEWEST_GROUPS:
        return UnusualRows(distributions=distributions)
    level = _level(table)
    # The model of all rows is good enough to raise suspicion where one row weighs little.
    held_out = [models.without(fold) for fold in range(models.enough * (not models.are_one))]
    rows, excess = np.hstack(
        table.sum(_suspects, folds, [*held_out, models.model], distributions, level)
    )
    most = min(int(_MOST_SUSPECT_SHARE * table.n_rows) + 1, _MOST_SUSPECTS)
    suspects = rows[np.argsort(-excess, kind="stable")[:most]].astype(np.intp)
    if excess.max(initial=0) < _WORTH_A_FIT:
        if not with_outliers.size:
            return UnusualRows(distributions=distributions)
        suspects = suspects[:0]
    model = models.model
    if suspects.size and not models.are_one:
        # A row's replicates would vouch for it, but a whole batch cannot be spared.
        groups = np.unique(folds.group_of(suspects))
        left_out = np.flatnonzero(np.isin(folds.group_of(np.arange(table.n_rows)), groups))
        left_out = left_out if left_out.size <= table.n_rows / 2 else suspects
        model = models.relearn(table.apply(_without, left_out))
    columns, firsts = np.unique(whole.sources, return_index=True)
    if with_outliers.size:
        table, suspects = raw.apply(_within_reach, whole), np.union1d(suspects, with_outliers)
    judged = table.sum(_judged, suspects, model, distributions, level, firsts)
    rows, excess, named = map(np.concatenate, zip(*judged, strict=True))
    return UnusualRows(rows, excess, np.where(named < 0, -1, columns[named]), distributions)


def _within_reach(block: Block, model: LowRankModel) -> Block:
    with np.errstate(over="ignore"):
        return within_reach(model.working_rows(block, cleans=False))


def _level(table: Observed) -> float:
    return 1 - _FALSE_ALARMS / table.n_rows


def _row_excess(
    block: Block, model: LowRankModel, distributions: list[ScaledF], level: float
) -> Floats:
    return _excess(
        row_statistics(infer(model.working_rows(block, cleans=False), model.factors)),
        distributions,
        level,
    )


def _statistics(block: Block, model: FactorModel, _: object) -> list[Floats]:
    return [np.array(row_statistics(infer(block, model)))]


@lru_cache(16)
def _quantiles(denominator_dof: float, level: float) -> Floats:
    """Quantiles of F are slow, and every block and fold needs the same."""
    return ScaledF(1.0, denominator_dof).limit(np.ones(1), _DOFS, level)


def _excess(statistics: Sequence[Statistic], distributions: list[ScaledF], level: float) -> Floats:
    """Return (n, 2) each statistic over its limit."""
    ratios = []
    for (value, mean, dof), usual in zip(statistics, distributions, strict=True):
        # Chance is allowed for at any level, but the rows' own differences only as far as known.
        by_chance = _quantiles(ScaledF().denominator_dof, level)
        limits = np.maximum(by_chance, _quantiles(usual.denominator_dof, min(level, _KNOWN_LEVEL)))
        limits = np.maximum(limits, _LEAST_LIMIT) * usual.scale
        ratios.append(value / mean.clip(min=0.5) / np.interp(dof, _DOFS, limits))
    return np.column_stack(ratios)


def _suspects(
    block: Block,
    folds: Folds,
    held_out: list[FactorModel],
    distributions: list[ScaledF],
    level: float,
) -> list[Floats]:
    """Return (2, suspects) rows, and their excess. The last model takes all further folds."""
    turns, parts = np.minimum(folds.assign(block.rows), len(held_out) - 1), []
    for turn, model in enumerate(held_out):
        part = block.take_rows(turns == turn) if len(held_out) > 1 else block
        statistics = row_statistics(infer(part, model), roughly=True)
        suspect = _excess(statistics, distributions, _SUSPECT_LEVEL).max(axis=1) > 1
        parts.append(
            np.array([part.rows, _excess(statistics, distributions, level).max(axis=1)])[:, suspect]
        )
    return parts


def _without(block: Block, rows: Ints) -> Block:
    return block.take_rows(~np.isin(block.rows, rows))


def _judged(
    block: Block,
    suspects: Ints,
    model: FactorModel,
    distributions: list[ScaledF],
    level: float,
    firsts: Ints,
) -> list[tuple[Ints, Floats, Ints]]:
    block = block.take_rows(np.isin(block.rows, suspects))
    excess = _excess(row_statistics(infer(block, model)), distributions, level)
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
