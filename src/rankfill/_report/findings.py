"""A model together with a table that it was fitted or applied to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import rankfill
from rankfill._estimators.inspection import OutlyingCells, outliers_of
from rankfill._estimators.summary import FitSummary, summary_of
from rankfill._files.table import Table, text_array
from rankfill._report.survey import Survey


@dataclass
class Findings:
    """What the summary and the page are made from. Each part is worked out once, on first use."""

    model: Any
    table: Table
    curved_targets: list[str] = field(default_factory=list)
    """Those that a linear regression was found to serve badly."""
    n_not_applicable: int = 0
    """The holes that are kept empty, since their column does not apply to their row."""

    @property
    def share_missing(self) -> float:
        """The share of holes among the cells that apply."""
        n_cells = self.table.n_rows * len(self.table.numeric) - self.n_not_applicable
        return float(1 - self.survey.pattern.nnz / n_cells)

    @cached_property
    def outliers(self) -> OutlyingCells | None:
        """The table's cellwise outliers; None if the model does not look for them."""
        return outliers_of(self.model, self.X)

    @cached_property
    def survey(self) -> Survey:
        """Where the table's holes are."""
        return Survey(self.table)

    @cached_property
    def fit(self) -> FitSummary:
        """The model's summary."""
        return summary_of(self.model)

    @cached_property
    def X(self) -> Any:
        """The table as the model takes it."""
        return self.table.matrix()

    @property
    def needs_fills(self) -> bool:
        """Whether the table has holes, or cells beyond a limit."""
        return bool(self.survey.share_missing or self.table.limited)

    @cached_property
    def dense_model(self) -> Any:
        """The model or, for sparse PCA, an ordinary PCA. It knows fill errors and unusual rows."""
        if hasattr(self.model, "diagnose"):
            return self.model
        shared = "kinds robust censored_below censored_above holes center scale random_state n_jobs"
        options = {name: getattr(self.model, name) for name in shared.split()}
        pca = rankfill.PCA(self.model.n_components_, **options)
        pca.fit(self.X, groups=self.table.groups, sample_weight=self.table.weights)
        pca.feature_names_in_ = text_array(self.table.numeric)
        return pca
