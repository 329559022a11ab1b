"""A regression's targets on their working scale, and its predictions back in their own units."""

from dataclasses import replace

import numpy as np

from rankfill._model import PredictiveLaw, TargetErrors
from rankfill._observed import ColumnSummary
from rankfill._regression.predictor import Predictor, middles_and_spreads
from rankfill._regression.regression import Regression
from rankfill._types import Floats, Ints

TARGET_KINDS = ("real", "log")


def refuse_unless_positive(targets: ColumnSummary, names: list[str]) -> None:
    """Refuse targets that have no logarithm."""
    for target in np.flatnonzero(targets.low <= 0):
        raise ValueError(
            f"The target {names[target]!r} is to be modelled as logarithms, but holds "
            f"{targets.low[target]:g}. Correct such values, or model it as it is."
        )


def exponential(logs: Floats) -> Floats:
    """Undo the logarithm, but stay within the range of a float."""
    return np.exp(np.clip(logs, -700, 700))


def lognormal_means(middles: Floats, spreads: Floats, errors: list[TargetErrors]) -> Floats:
    """Return (n, t) the means of targets whose logarithms are predicted with these spreads."""
    spreads = np.nan_to_num(spreads, posinf=0.0) * [known.law.rms for known in errors]
    return exponential(middles + spreads**2 / 2)


def predicted_from_logs(law: PredictiveLaw, predictor: Predictor) -> Floats:
    """Return (n, t) predictions of targets that are modelled as logarithms."""
    # Not knowing the relation far from the data is no reason to predict more there.
    middles, spreads = middles_and_spreads(law, predictor, with_distance=False)
    return lognormal_means(middles, spreads, predictor.errors)


def intervals(law: PredictiveLaw, predictor: Predictor, level: float) -> Floats:
    """Return (n, 2, t) the ends of the intervals, on the working scale."""
    middles, spreads = middles_and_spreads(law, predictor, with_distance=True)
    reach = spreads * [known.law.half_width(level) for known in predictor.errors]
    return np.stack([middles - reach, middles + reach], axis=1)


def scored_in_time(regression: Regression, stretches: Ints) -> Regression:
    """Measure a negative R² against the mean of the other stretches, up to zero.

    A drifting target's overall mean knows the held-out stretch, so even guessing would lose to it.
    """
    seen, own = ~np.isnan(regression.cv_observed), stretches[regression.cv_rows]
    values = np.nan_to_num(regression.cv_observed / regression.cv_rmse.clip(min=1e-300))
    others = np.arange(own.max() + 1)[:, None] != own
    means = others @ values / (others @ seen.astype(np.float64)).clip(min=1)
    guessing = (seen * (values - means[own]) ** 2).sum(axis=0) / seen.sum(axis=0).clip(min=1)
    lenient = np.clip(1 - 1 / guessing.clip(min=1e-300), regression.cv_r2, 0)
    return replace(regression, cv_r2=np.where(regression.cv_r2 < 0, lenient, regression.cv_r2))


def scored_in_own_units(regression: Regression) -> Regression:
    """Restate the held-out figures of a regression of logarithms."""
    observed, far = np.exp(regression.cv_observed), regression.unusual
    predicted = lognormal_means(regression.cv_predicted, regression.cv_spreads, regression.errors)
    unit = np.nanmax(observed, axis=0)
    squares = np.nanmean(((observed - predicted) / unit) ** 2, axis=0)
    variances = np.nanvar(observed / unit, axis=0)
    return replace(
        regression,
        cv_rmse=np.sqrt(squares) * unit,
        cv_r2=1 - squares / np.where(variances > 0, variances, np.nan),
        cv_observed=observed,
        cv_predicted=predicted,
        unusual=replace(far, observed=np.exp(far.observed), predicted=np.exp(far.predicted)),
    )
