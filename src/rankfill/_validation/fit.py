"""The state of a fit, which each stage takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.blend import Blend
from rankfill._distribution.model import LowRankModel, Part
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._factor.model import FactorModel
from rankfill._table import Observed
from rankfill._table.cells import Cells
from rankfill._table.columns import summarize_block
from rankfill._table.folds import Folds
from rankfill._table.groups import Groups, in_time
from rankfill._table.kinds import Transforms
from rankfill._table.kinds.describe import Described
from rankfill._table.relations import Relations
from rankfill._table.replicates import MOST_SEARCHED
from rankfill._validation.columns import (
    Standardized,
    in_table_units,
    replicates_of,
    with_pooled_units,
)
from rankfill._validation.comparison import Step
from rankfill._validation.contamination import Suspects
from rankfill._validation.fill_error import ErrorMetric, FillError
from rankfill._validation.fold_models import FoldModels, Proposal
from rankfill._validation.unusual import UnusualRows


@dataclass(frozen=True, eq=False)
class Fit:
    """A table, the model of it so far, and what held-out data have shown."""

    settings: Settings
    raw: Observed
    """The table as it was given."""
    described: Described
    describe: Callable[[Observed], Described]
    folds: Folds
    cleaned: Observed
    """The table without its `outliers`."""
    cleaned_described: Described
    columns: Standardized
    model: LowRankModel
    table: Observed
    """The modelled columns, standardised."""
    counts: Floats
    """The observed cells of each of those."""
    n_outliers: Floats
    """(d,) the cells that any stage sets aside."""
    steps: tuple[Step, ...] = ()
    suspects: Suspects = field(default_factory=Suspects.none)
    """The cells that contradict their row."""
    outliers: Suspects = field(default_factory=Suspects.none)
    """Those of them that are set aside."""
    robust_columns: Bools | None = None
    """(d,) the columns in which a stage may set far values aside, if any."""
    relations: Relations | None = None
    may_transform: Bools | bool = True
    """(d,) the columns for which no stage has ruled a transform out."""
    factored: tuple[Learned, FoldModels] | None = None
    divisors: Floats = field(default_factory=lambda: np.ones(0))
    """(working,) what `scale` asks for: each number's size, or 1."""
    fill_error: FillError = field(default_factory=FillError)
    unusual: UnusualRows = field(default_factory=UnusualRows)

    @classmethod
    def of(
        cls,
        table: Observed,
        described: Described,
        describe: Callable[[Observed], Described],
        settings: Settings,
    ) -> Self:
        """Begin with the one set of folds, which keeps groups, replicates and times together."""
        columns = in_table_units(table, described.coding, described.summary, settings)
        if table.timeline is not None:
            # Stretches of time hold their replicates, and near neighbours would pass for such.
            groups = in_time(
                table.timeline, settings.groups, forecasts=settings.goal == "prediction"
            )
        else:
            groups = replicates_of(columns, described.coding, settings.groups)
        whole = groups.labels if groups.pieces is None else groups.pieces
        folds = Folds.of(table, settings.seed, whole, groups.stretches)
        model = LowRankModel(
            described.coding, columns.units, FactorModel.standard(np.zeros((0, 2)), np.zeros(0))
        )
        fit = cls(
            settings=replace(settings, groups=groups),
            raw=table,
            described=described,
            describe=describe,
            folds=folds,
            cleaned=table,
            cleaned_described=described,
            columns=columns,
            model=model,
            table=columns.table,
            counts=columns.counts,
            n_outliers=np.zeros(table.n_columns),
        )
        return fit._with_columns(columns)

    def with_suspects(self, suspects: Suspects) -> Self:
        """Search for replicates again without these cells, which can hide them or feign them."""
        fit, coding = replace(self, suspects=suspects), self.described.coding
        if not suspects.rows.size or self.raw.timeline or self.raw.n_rows > MOST_SEARCHED:
            return fit
        table = self.raw.apply(Cells(suspects.rows, suspects.columns).removed)
        columns = in_table_units(table, coding, table.sum(summarize_block), self.settings)
        groups = replicates_of(columns, coding, Groups(self.settings.groups.given))
        folds = Folds.of(table, self.settings.seed, groups.labels)
        return replace(fit, settings=replace(self.settings, groups=groups), folds=folds)

    def without(self, outliers: Suspects) -> Self:
        """Take these cells for holes, in the place of any earlier ones."""
        if not (outliers.rows.size or self.outliers.rows.size):
            return self
        cleaned = self.raw.apply(Cells(outliers.rows, outliers.columns).removed)
        described = self.describe(cleaned)
        counts = np.bincount(outliers.columns, minlength=cleaned.n_columns).astype(np.float64)
        fit = replace(
            self, outliers=outliers, n_outliers=counts, cleaned=cleaned, cleaned_described=described
        )
        return fit.with_transforms(described.coding.transforms)

    def with_transforms(self, transforms: Transforms) -> Self:
        """Put the columns on these working scales."""
        coding = replace(self.cleaned_described.coding, transforms=transforms)
        columns = in_table_units(
            self.cleaned, coding, self.cleaned_described.summary, self.settings
        )
        return replace(self, model=replace(self.model, coding=coding))._with_columns(columns)

    def _with_columns(self, columns: Standardized) -> Self:
        coding, step = self.model.coding, None
        moments = map(coding.numbers, (columns.summary.mean, columns.summary.spread))
        coding = replace(
            coding,
            transforms=coding.transforms.smeared(self.cleaned_described.summary.mean, *moments),
        )
        if self.settings.method == "auto" and self.settings.center:
            columns, step = with_pooled_units(self.cleaned, coding, columns, self.folds)
        model = replace(self.model, coding=coding, units=columns.units)
        fit = replace(
            self, columns=columns, model=model, table=columns.table, counts=columns.counts
        )
        return fit.tried(step) if step else fit

    def tried(self, *steps: Step) -> Self:
        """Record some steps. A later verdict on one takes the place of the earlier."""
        by_name = {step.name: step for step in (*self.steps, *steps)}
        return replace(self, steps=tuple(by_name.values()))

    def with_part(self, part: Part) -> Self:
        """Add a part to the model."""
        return replace(self, model=self.model.with_part(part))

    def proposing(self, proposal: Proposal) -> Self:
        """Leave an expert for the validator to try, and to blend in as far as it helps."""
        models = replace(self.models, proposals=(*self.models.proposals, proposal))
        return replace(self, factored=(self.learned, models))

    @property
    def learned(self) -> Learned:
        """The fit of the factor model."""
        assert self.factored, "The factor model comes later in the pipeline"
        return self.factored[0]

    @property
    def models(self) -> FoldModels:
        """The models of the folds."""
        assert self.factored, "The factor model comes later in the pipeline"
        return self.factored[1]

    @property
    def metric(self) -> ErrorMetric:
        """Measures fills in the table's own units."""
        summaries = self.cleaned_described.summary, self.described.summary
        return ErrorMetric(self.model, self.columns, *summaries, self.outliers)

    @property
    def has_holes(self) -> bool:
        """Whether any modelled cell is unknown."""
        return self.table.has_bounds or bool((self.counts < self.table.n_rows).any())

    @property
    def stretch(self) -> tuple[Floats, float]:
        """Factors of at most 1, and a common one, that turn standardised into analysed columns."""
        units = self.model.units
        ratios = (units.scale / self.divisors)[units.modelled]
        common = float(ratios.max()) if ratios.size else 1.0
        return ratios / common, common

    def model_without(self, fold: int) -> LowRankModel:
        """Return the whole model, as it is learned without the rows of a fold."""
        return self._relearned(self.models, fold)

    def model_of(self, table: Observed) -> LowRankModel:
        """Return the whole model, as it is learned from `table` with fewer cells."""
        factors = self.model.factors
        if not self.models.are_one:
            fewer = self.learned.relearn(table)
            factors = replace(fewer, noise=np.maximum(fewer.noise, factors.noise))
        return self._relearned(self.models.of_other(table, factors), None)

    def _relearned(self, models: FoldModels, fold: int | None) -> LowRankModel:
        parts = [
            replace(part, expert=models.expert(part.name, fold))
            if isinstance(part, Blend)
            else part
            for part in self.model.parts
        ]
        return replace(self.model, factors=models.without(fold), parts=parts)

    def as_new_rows(self) -> Observed:
        """Return `raw` as `ask` takes it."""
        return self.model.with_context(self.raw)


Stage = Callable[[Fit], Fit]
"""A stage checks what it needs, learns, and records its step. It knows no other stage."""
