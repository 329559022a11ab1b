"""What a fit has learned beyond its public attributes, for the command, the report and the plots.

They read no private state of an estimator. This file and `inspection` do that for them, and hand
over only plain values and arrays.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.angles import AngleErrors
from rankfill._distribution.model import LowRankModel
from rankfill._estimators.times import time_name
from rankfill._stages.groups.constants import GroupConstants
from rankfill._stages.groups.effects import GroupEffects
from rankfill._stages.missingness import MissingnessCurve
from rankfill._supervised.regression.targets import least_amount
from rankfill._table.kinds.dates import Calendar
from rankfill._table.weights import Weighting
from rankfill._validation.comparison import LEAST_GAIN


class Expanded(NamedTuple):
    """The columns that have coefficients: each number, and each label of a category."""

    names: list[str]
    are_labels: Bools
    shares: Floats
    """A label's share of the rows; 1 for a number."""


class UnusualRows(NamedTuple):
    """The training rows that are unlike the others."""

    rows: Ints
    excess: Floats
    """(rows, 2) T² and the squared residual, over their limits."""
    columns: Ints
    """(rows, a few) the columns that add most to the larger of the two, or −1."""


class UnusualTargets(NamedTuple):
    """The training targets that are far from their held-out predictions. Each is (values,)."""

    rows: Ints
    targets: Ints
    observed: Floats
    predicted: Floats
    distances: Floats
    """In standard deviations of an ordinary row's error."""


class Classes(NamedTuple):
    """A classifier's classes, and what cross-validation gave for the summary's `cv_rows`."""

    shares: Floats
    effects: Floats
    """(classes, expanded) the change in the logit for a label, or for a number 1 s.d. higher."""
    truth: Ints
    probabilities: Floats


class Missingness(NamedTuple):
    """The chance that a value is missing, where that rises as the value falls."""

    floor: float
    """The chance for a high value."""
    values: Floats
    chances: Floats
    is_shared: bool
    """Whether all columns have one curve. If not, `values` are in s.d. from a column's mean."""
    is_logarithmic: bool
    columns: Ints
    """Those that have the curve."""
    centres: Floats
    """Their means on the working scale, in the table's units."""


@dataclass(frozen=True, kw_only=True)
class FitSummary:
    """A default stands where a field does not apply to the estimator."""

    texts: dict[int, list[str]]
    """The labels of each text column, by its position."""
    dates: list[Calendar]
    identifiers: dict[int, int]
    """The number of labels with an effect, for each category that is taken as an identifier."""
    are_categories: Bools
    has_numbers: bool
    """Whether any column is neither a category, an angle, a date nor the time."""
    are_transformed: Bools
    """Which columns are skewed, and were given a working scale that was not asked for."""
    expanded: Expanded
    lower_limits: Floats | None
    is_causal: bool
    """Whether, in time order, a row's fills use only earlier rows."""
    time: Any
    """One name for the time, or None."""
    time_step: float | None
    """The usual step between two rows, in seconds or in the unit of the times."""
    missingness: Missingness | None
    label_error: float
    """The share of held-out labels that are filled wrongly; NaN if none were tried."""
    baseline_label_error: float
    """The same for the commonest label."""
    angle_errors: tuple[float, float] | None
    """The RMSE of held-out angles in degrees, and that of their mean direction, if measured."""
    has_group_effects: bool
    """Whether fills borrow from a row's group, which the fill error does not reflect."""
    weighting: Weighting | None
    n_groups: int = 0
    """0 if single rows were held out."""
    n_replicates: int = 0
    unknown_share: float = 0.0
    """The share of the holes that no held-out cells can imitate."""
    errors_without_outliers: Floats | None = None
    """`heldout_rmse_` and `heldout_baseline_rmse_` without the cells that are set aside."""
    unusual_rows: UnusualRows | None = None
    cv_rows: Ints | None = None
    """The rows that have cross-validated predictions."""
    predicts_logs: bool = False
    least_targets: tuple[float | None, ...] = ()
    """For each target, its least value if it is never negative."""
    unusual_targets: UnusualTargets | None = None
    classes: Classes | None = None

    @property
    def cv_weights(self) -> Floats:
        """The sampling weights of the `cv_rows`."""
        if self.weighting:
            return self.weighting.of_cv_rows
        return np.ones(0 if self.cv_rows is None else self.cv_rows.size)


def summary_of(estimator: Any) -> FitSummary:
    """Summarise a fitted estimator of any kind."""
    model, limits = estimator._model, estimator._limits
    coding, angles = model.coding, model.part(AngleErrors)
    are_labels = coding.are_categories[coding.expanded_sources]
    summary = FitSummary(
        texts=coding.labels,
        dates=coding.dates,
        identifiers={each.column: each.values.size for each in coding.identifiers},
        are_categories=np.isin(coding.kinds, ["category"]),
        has_numbers=int(np.sum(~coding.are_coded)) > len(estimator._time_keys),
        are_transformed=coding.transforms.used & ~coding.transforms.are_logarithms,
        expanded=Expanded(estimator._expanded_names(), are_labels, coding.expanded_shares),
        lower_limits=None if limits is None else limits.below,
        is_causal=estimator._is_causal,
        time=time_name(estimator.time),
        time_step=estimator._time_step,
        missingness=_missingness(model),
        label_error=model.labels.error_rate,
        baseline_label_error=model.labels.baseline_error_rate,
        has_group_effects=bool(model.part(GroupEffects) or model.part(GroupConstants)),
        weighting=getattr(estimator, "_weighting", None),
        angle_errors=angles and (angles.rmse, angles.baseline_rmse),
    )
    if hasattr(estimator, "heldout_rmse_"):
        summary = _with_completion(summary, estimator)
    if hasattr(estimator, "cv_r2_"):
        summary = _with_regression(summary, estimator)
    if hasattr(estimator, "classes_"):
        summary = _with_classes(summary, estimator)
    return summary


def _with_completion(summary: FitSummary, estimator: Any) -> FitSummary:
    # A model from a file of format 1 has neither unusual rows nor unusual targets.
    far = getattr(estimator, "_unusual_rows", None)
    return replace(
        summary,
        n_groups=estimator._groups.n_groups,
        n_replicates=estimator._groups.n_replicates,
        unknown_share=estimator._unknown_share,
        errors_without_outliers=getattr(estimator, "_rmse_without_outliers", None),
        unusual_rows=far and UnusualRows(far.rows, far.excess, far.columns),
    )


def _with_regression(summary: FitSummary, estimator: Any) -> FitSummary:
    far = getattr(estimator, "_unusual_targets", None)
    unusual = far and UnusualTargets(
        far.rows, far.targets, far.observed, far.predicted, far.distances
    )
    observed = estimator.cv_observed_.reshape(len(estimator.cv_observed_), -1)
    return replace(
        summary,
        cv_rows=getattr(estimator, "_cv_rows", None),
        predicts_logs=estimator._predictor.are_logs,
        least_targets=tuple(map(least_amount, observed.T)),
        unusual_targets=unusual,
    )


def _with_classes(summary: FitSummary, estimator: Any) -> FitSummary:
    fitted, model = estimator._classification, estimator._model
    coding = model.coding
    spreads = coding.numbers(model.units.scale) * np.where(coding.transforms.side < 0, -1, 1)
    steps = np.where(summary.expanded.are_labels, 1, spreads[coding.expanded_sources])
    are_parts = coding.are_coded & ~coding.are_categories
    steps[are_parts[coding.expanded_sources]] = model.units.scale[are_parts[coding.sources]]
    effects = fitted.blend.linear.slopes * steps
    classes = Classes(fitted.shares, effects, fitted.cv_classes, fitted.cv_probabilities)
    return replace(summary, cv_rows=fitted.cv_rows, classes=classes)


def _missingness(model: LowRankModel) -> Missingness | None:
    if (curve := model.part(MissingnessCurve)) is None:
        return None
    working, scales = np.flatnonzero(curve.softness > 0), model.coding.transforms
    columns, means = model.coding.sources[working], model.working_mean[working]
    spreads = model.units.restore_spreads(model.factors.marginal_variance**0.5)[working]
    if curve.is_shared:
        points = np.linspace((means - 2 * spreads).min(), (means + 2 * spreads).max(), 200)
        values = scales.back(points, columns[:1])
    else:
        values = np.linspace(-3, 3, 200)
        points = means[0] + values * spreads[0]
    return Missingness(
        floor=curve.floor,
        values=values,
        chances=curve.chances(points, working[0]),
        is_shared=curve.is_shared,
        is_logarithmic=bool(scales.used[columns].all()),
        columns=columns,
        centres=scales.back(means, columns),
    )


def are_unreliable(steps: Any) -> Bools:
    """Tell which rows of `steps_` gained enough, and were refused since chance may explain it."""
    return np.asarray((steps.gain >= LEAST_GAIN) & ~steps.kept)
