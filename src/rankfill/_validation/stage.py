"""The validation stage as a whole: from the models of the folds to what holds on new rows."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.calibration import Calibration
from rankfill._table.groups import LEAST_WEIGHT
from rankfill._validation.calibrate import calibrate
from rankfill._validation.fill_error import ErrorMetric, FillError, Outliers, fill_error
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.hidden_cells import HiddenCells
from rankfill._validation.local_weights import corrected, local_weights
from rankfill._validation.noise_floor import noise_factor, with_noise_at_least, with_noise_times
from rankfill._validation.unusual import HeldOutRows, Unscreened, UnusualRows, unusual_rows


@dataclass(frozen=True, eq=False)
class Validated:
    """What held-out rows show. The defaults are for a table that can spare none."""

    models: FoldModels
    """With the noise that new rows are given."""
    calibration: Calibration = field(default_factory=Calibration)
    fill_error: FillError = field(default_factory=FillError)
    unusual: UnusualRows = field(default_factory=UnusualRows)
    local_weights: Floats | None = None
    """(d,) of the local correction, if it is kept."""


def validate(
    models: FoldModels,
    columns: ErrorMetric,
    outliers: Outliers,
    unscreened: Unscreened | None,
    *,
    noise_is_given: bool,
    are_apart: bool,
    insists_on_local: bool = False,
) -> Validated:
    """Check a model of some columns, of which some `are_apart` or not."""
    if not columns.sources.size or models.folds.count < 2:
        return Validated(models)
    if not columns.are_numbers.all():
        # Rows that lack a rare label must not take it for impossible.
        least = np.where(columns.are_numbers, 0, models.model.noise)
        models = models.changed(partial(with_noise_at_least, least))
    if not noise_is_given and (factor := noise_factor(models)) > 1:
        models = models.changed(partial(with_noise_times, factor))
    hidden = HiddenCells.of(models, columns.counts, columns.sources, columns.are_numbers)
    weights = local_weights(
        hidden, models.model, columns.counts, models.folds, is_asked=insists_on_local
    )
    if weights.any():
        hidden = replace(hidden, errors=corrected(hidden.errors, weights))
    rows = HeldOutRows.of(models)
    t2, residual = rows.laws()
    # The folds' models share the scores' axes with the whole fit, and so cannot show their error.
    n_independent = max(models.folds.size, LEAST_WEIGHT * models.table.n_rows)
    t2 = t2.estimated_from(n_independent, float(rows.t2.dof.max(initial=1)))
    return Validated(
        models,
        replace(calibrate(hidden, models.folds), t2=t2, residual=residual),
        outliers.counted(partial(fill_error, hidden, models.model, are_apart=are_apart), columns),
        unusual_rows(models, rows.laws(robust=True), columns.sources, unscreened),
        weights if weights.any() else None,
    )
