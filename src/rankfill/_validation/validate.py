"""The validator: it tries the proposed experts, and calibrates the model on held-out data."""

from dataclasses import replace
from functools import partial

import numpy as np

from rankfill._distribution.blend import Blend
from rankfill._distribution.labels import LabelBlend
from rankfill._table.groups import LEAST_WEIGHT
from rankfill._validation.blending import blend_weights, blended_errors
from rankfill._validation.calibrate import calibrate
from rankfill._validation.fill_error import fill_error
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import HiddenCells
from rankfill._validation.hidden_labels import label_blend
from rankfill._validation.unusual import HeldOutRows, unusual_rows


def validate(fit: Fit) -> Fit:
    """Leave the model as it is if the table can spare no row."""
    if not fit.counts.size or fit.folds.count < 2:
        return fit
    hidden = HiddenCells.of(fit.models, fit.counts, fit.model.sources, fit.model.are_numbers)
    fit, hidden = _with_blends(fit, hidden)
    rows = HeldOutRows.of(fit.models)
    t2, residual = rows.distributions()
    # The folds' models share the scores' axes with the whole fit, and so cannot show their error.
    n_independent = max(fit.folds.size, LEAST_WEIGHT * fit.table.n_rows) * fit.table.efficiency
    t2 = t2.estimated_from(n_independent, float(rows.t2.dof.max(initial=1)))
    calibration = replace(calibrate(hidden, fit.folds), t2=t2, residual=residual)
    if not fit.fill_error.unknown_share:
        measure = partial(fill_error, hidden, weak_overlap=fit.learned.overlap is not None)
        fit = replace(fit, fill_error=fit.metric.with_outliers(measure))
    usual, with_outliers = rows.distributions(robust=True), np.unique(fit.outliers.rows)
    unusual = unusual_rows(fit.models, usual, fit.model, fit.raw, with_outliers)
    return replace(fit, model=replace(fit.model, calibration=calibration), unusual=unusual)


def _with_blends(fit: Fit, hidden: HiddenCells) -> tuple[Fit, HiddenCells]:
    """Each proposal is compared with the blend of the earlier ones."""
    models, model = fit.models, fit.model
    labels, label_weights = LabelBlend(), np.zeros(len(models.proposals))
    if fit.settings.goal == "imputation":
        labels, label_weights, label_steps = label_blend(models, model.coding, model.units)
        fit = fit.tried(*label_steps)
    parts = list(model.parts)
    for proposal, (means, variances), for_labels in zip(
        models.proposals, hidden.experts, label_weights, strict=True
    ):
        weights, step = blend_weights(hidden, means, proposal, models, fit.counts)
        fit = fit.tried(step)
        if weights.any():
            hidden = replace(
                hidden, errors=blended_errors(hidden.errors, means, variances, weights)
            )
        if weights.any() or for_labels:
            expert = models.expert(proposal.name, None)
            parts.append(Blend(proposal.name, expert, weights, float(for_labels)))
    return replace(fit, model=replace(model, labels=labels, parts=parts)), hidden
