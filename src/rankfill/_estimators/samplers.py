"""The chained equations behind `LowRankImputer.sample`.

The fitted model is chosen for its fills. Its low rank and its transforms bend the covariances in
the table's units, so its draws only start a chain whose equations keep those.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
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
# A column keeps the model's draws if those vary clearly less than this share of the chain's do.
_SHARPER, _TRIAL_DRAWS = 0.5, 4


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
        if not 0 < can_draw.sum() <= _MOST_EQUATIONS:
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
        table = _classes_of(block, coding)
        with threads(1):
            draws = draw_parameters(model, self.uncertainty, _TRIAL_DRAWS, self.seed)
            starts = _with_classes(drawn_rows(block, model, draws), coding)
            starts = np.where(table.are_exact[:, None], table.values[:, None], starts)
            rng, rows = np.random.default_rng(self.seed), Rows(groups, self.replicates)
            chain = Chain(
                table, starts[:, 0], coding.are_categories, coding.support, self.targets, rng, rows
            )
            sampler = Sampler.of(chain)
            moved = sampler.redrawn(table, starts, block.rows, self.seed, groups)
        return _without_blunt_equations(sampler, starts, moved, ~table.are_exact)


def _without_blunt_equations(
    sampler: Sampler, starts: Floats, moved: Floats, holes: Bools
) -> Sampler:
    """Where the model knows far more than an equation can, as on a curve, its draws stay."""
    kept = []
    for posterior in sampler.posteriors:
        j = posterior.equation.column
        basis, chosen = (
            sampler.features.bases[j],
            sampler.features.are_main[sampler.features.spans[j]],
        )
        of_model, of_chain = (
            basis(tables[holes[:, j], :, j])[..., chosen].var(axis=1).sum(axis=1)
            for tables in (starts, moved)
        )
        if not is_accepted(_SHARPER * of_chain, of_model, np.arange(of_model.size)):
            kept.append(posterior)
    return replace(sampler, posteriors=kept)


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
    block, n = table.gather("sample with groups"), table.n_rows
    groups = np.where(table.groups < 0, n + np.arange(n), table.groups)
    groups, starts = (
        np.unique(groups, return_inverse=True)[1],
        table.rowwise(drawn_rows, shape, model, draws),
    )
    return _redrawn(block, starts, model.coding, samplers.grouped, draws[0].seed, groups)


def _redrawn_rows(block: Block, model: LowRankModel, draws: list[Draw], sampler: Sampler) -> Floats:
    starts = drawn_rows(block, model, draws)
    return _redrawn(block, starts, model.coding, sampler, draws[0].seed, None)


def _redrawn(
    block: Block, tables: Floats, coding: Coding, sampler: Sampler, seed: int, groups: Ints | None
) -> Floats:
    table = _classes_of(block, coding)
    starts = np.where(
        table.are_exact[:, None], table.values[:, None], _with_classes(tables, coding)
    )
    grouping = None if groups is None else Grouping(groups)
    moved = sampler.redrawn(table, starts, block.rows, seed, grouping)
    for category in coding.categories:
        listed, classes = coding.values_of(category), moved[..., category.column].astype(np.intp)
        moved[..., category.column] = listed[classes.clip(max=listed.size - 1)]
    is_drawn = np.isin(coding.columns, [each.equation.column for each in sampler.posteriors])
    return np.where((is_drawn & ~table.are_exact)[:, None], moved, tables)


def _classes_of(block: Block, coding: Coding) -> Incomplete:
    table = Incomplete.of(block)
    return table._replace(values=_with_classes(table.values, coding))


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
