"""The chained equations behind `LowRankImputer.sample`.

The fitted model is chosen for its fills. Its low rank and its transforms bend the covariances in
the table's units, so its draws only start a chain whose equations keep those.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._distribution.draws import Uncertainty, draw_parameters, drawn_rows
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.standardized import Draw
from rankfill._inference.chained.chain import Chain, Rows
from rankfill._inference.chained.groups import Grouping
from rankfill._inference.chained.sampler import Sampler
from rankfill._inference.chained.table import Incomplete
from rankfill._kernels import threads
from rankfill._table import Block, Observed
from rankfill._table.kinds import Coding
from rankfill._table.sampling import row_budget, sample
from rankfill._validation.comparison import is_accepted
from rankfill._validation.fit import Fit

# An equation needs cells of its own, and predictors that are mostly not drawn themselves.
_FEWEST_CELLS, _LEAST_OBSERVED = 20, 0.3
# These bound the time: the rows' budget, the columns, the incomplete ones, and a category's labels.
_EFFORT, _MOST_COLUMNS, _MOST_EQUATIONS, _MOST_LABELS = 4, 4096, 1024, 16
# A column keeps the model's draws if their loss is clearly below this share of the chain's. The
# margin is wide, since the model has seen the trial's cells, and a sharper draw may still bias.
_SHARPER, _TRIAL_DRAWS = 0.8, 4


@dataclass(frozen=True, eq=False)
class Samplers:
    """For rows that stand alone, and for rows that come with groups."""

    plain: Annotated[Sampler, "apart"]
    grouped: Annotated[Sampler, "apart"] | None


@dataclass(frozen=True, eq=False)
class DeferredSamplers:
    """Learns them when they are first needed, since most fits are never asked for draws.

    Until then it holds a sample of the rows. Neither a pickle nor a model file does.
    """

    rows: Block
    model: LowRankModel
    uncertainty: Uncertainty
    targets: list[int]
    groups: Ints | None
    replicates: Ints | None
    seed: int

    @classmethod
    def of(cls, fit: Fit, uncertainty: Uncertainty) -> Self | None:
        """Return None for a table, or for options, that the model's own draws serve better."""
        settings, coding, n, d = fit.settings, fit.model.coding, fit.raw.n_rows, fit.raw.n_columns
        counts = fit.described.summary.count
        # A rank, a noise or a method that was asked for is a model to keep to.
        is_free = settings.method == "auto" and settings.center and settings.noise is None
        if not is_free or settings.rank or settings.max_rank or settings.is_mnar:
            return None
        if fit.raw.timeline is not None or fit.learned.overlap is not None:
            return None
        if not fit.has_holes or d > _MOST_COLUMNS or counts.mean() < _LEAST_OBSERVED * n:
            return None
        # What the user may analyse is the table with its outliers, unless they were ruled out.
        rows = sample(
            fit.cleaned if settings.robust else fit.raw, row_budget(d, _EFFORT), settings.seed
        )
        exact = rows.exact().column_counts
        can_draw = (exact >= _FEWEST_CELLS) & (exact < rows.n_rows)
        if fit.relations is not None:
            can_draw &= ~fit.relations.related(d)
        for category in coding.categories:
            is_simple = category.shares.size <= _MOST_LABELS and not category.are_pooled.any()
            can_draw[category.column] &= is_simple
        # The equations would take an angle for a number on a line, also as a predictor.
        if coding.angles.size or not 0 < can_draw.sum() <= _MOST_EQUATIONS:
            return None
        groups, replicates = (
            None if labels is None else np.unique(labels[rows.rows], return_inverse=True)[1]
            for labels in (settings.groups.given, settings.groups.replicates)
        )
        targets = np.flatnonzero(can_draw).tolist()
        return cls(rows, fit.model, uncertainty, targets, groups, replicates, settings.seed)

    @cached_property
    def plain(self) -> Sampler:
        """As in `Samplers`."""
        return self._learned(None)

    @cached_property
    def grouped(self) -> Sampler | None:
        """As in `Samplers`."""
        return None if self.groups is None else self._learned(Grouping(self.groups))

    def __reduce__(self) -> Any:
        return Samplers, (self.plain, self.grouped)

    def _learned(self, groups: Grouping | None) -> Sampler:
        report("Learning the chained equations")
        model, coding, block = self.model, self.model.coding, self.rows.to_dense()
        rng, rows = np.random.default_rng(self.seed), Rows(groups, self.replicates, block.weights)
        with threads(1):
            draws = draw_parameters(model, self.uncertainty, _TRIAL_DRAWS, self.seed)
            table, starts = _started(block, drawn_rows(block, model, draws[:1]), coding)
            chain = Chain(
                table, starts[:, 0], coding.are_categories, coding.support, self.targets, rng, rows
            )
            sampler = Sampler.of(chain)
            # Each row also gets another row's holes.
            trial = block.keep(table.are_exact[rng.permutation(block.n_rows)] | (table.sides != 0))
            hidden, starts = _started(trial, drawn_rows(trial, model, draws), coding)
            moved = sampler.redrawn(hidden, starts, block.rows, self.seed, groups)
        truth = np.where(table.are_exact & np.isnan(hidden.values), table.values, np.nan)
        return _without_blunt_equations(sampler, starts, moved, truth)


def _without_blunt_equations(
    sampler: Sampler, starts: Floats, moved: Floats, truth: Floats
) -> Sampler:
    """Where the model knows far more than an equation can, as on a curve, its draws stay."""
    features, kept = sampler.features, []
    for posterior in sampler.posteriors:
        j = posterior.equation.column
        rows, chosen = np.flatnonzero(~np.isnan(truth[:, j])), features.are_main[features.spans[j]]
        of_model, of_chain, true = (
            features.bases[j](cells[rows, :, j])[..., chosen]
            for cells in (starts, moved, truth[:, None])
        )
        if not is_accepted(_SHARPER * _crps(of_chain, true), _crps(of_model, true), rows):
            kept.append(posterior)
    return replace(sampler, posteriors=kept)


def _crps(draws: Floats, truth: Floats) -> Floats:
    """Return (n,) the continuous ranked probability score of (n, draws, features)."""
    scores = np.abs(draws - truth) - np.abs(draws - np.roll(draws, 1, axis=1)) / 2
    return np.asarray(scores.mean(axis=1).sum(axis=1))


def drawn_tables(
    table: Observed,
    model: LowRankModel,
    draws: list[Draw],
    samplers: Samplers | DeferredSamplers | None,
) -> Any:
    """Return (n, draws, d) completed tables; lazily, if the table is lazy."""
    shape = len(draws), table.n_columns
    if samplers is None:
        return table.rowwise(drawn_rows, shape, model, draws)
    if table.groups is None or samplers.grouped is None:
        return table.rowwise(_redrawn_rows, shape, model, draws, samplers.plain)
    block, alone = table.gather("sample with groups"), table.groups < 0
    tables, seed = table.rowwise(drawn_rows, shape, model, draws), draws[0].seed
    groups = np.unique(table.groups[~alone], return_inverse=True)[1]
    tables[~alone] = _redrawn(
        block.take_rows(~alone), tables[~alone], model.coding, samplers.grouped, seed, groups
    )
    if alone.any():
        tables[alone] = _redrawn(
            block.take_rows(alone), tables[alone], model.coding, samplers.plain, seed, None
        )
    return tables


def _redrawn_rows(block: Block, model: LowRankModel, draws: list[Draw], sampler: Sampler) -> Floats:
    starts = drawn_rows(block, model, draws)
    return _redrawn(block, starts, model.coding, sampler, draws[0].seed, None)


def _redrawn(
    block: Block, tables: Floats, coding: Coding, sampler: Sampler, seed: int, groups: Ints | None
) -> Floats:
    table, starts = _started(block, tables, coding)
    grouping = None if groups is None else Grouping(groups)
    moved = sampler.redrawn(table, starts, block.rows, seed, grouping)
    for category in coding.categories:
        listed, classes = coding.values_of(category), moved[..., category.column].astype(np.intp)
        moved[..., category.column] = listed[classes.clip(max=listed.size - 1)]
    is_drawn = np.isin(coding.columns, [each.equation.column for each in sampler.posteriors])
    return np.where((is_drawn & ~table.are_exact)[:, None], moved, tables)


def _started(block: Block, tables: Floats, coding: Coding) -> tuple[Incomplete, Floats]:
    """Return a block, and the model's (n, draws, d) draws for it, as a chain takes them."""
    table = Incomplete.of(block)
    table = table._replace(values=_with_classes(table.values, coding))
    starts = _with_classes(tables, coding)
    return table, np.where(table.are_exact[:, None], table.values[:, None], starts)


def _with_classes(values: Floats, coding: Coding) -> Floats:
    """Number each category's classes, so that no equation knows a rare label."""
    values = values.copy()
    for category in coding.categories:
        listed, column = coding.values_of(category), values[..., category.column]
        places = np.searchsorted(listed, column).clip(max=listed.size - 1)
        other = category.classes.max() + (not category.has_pool)
        classes = np.where(listed[places] == column, category.classes[places], other)
        column[...] = np.where(np.isnan(column), np.nan, classes)
    return values
