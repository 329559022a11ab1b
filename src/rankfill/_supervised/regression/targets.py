"""A regression's targets on their working scale, and its predictions back in their own units."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.calibration import TargetErrors
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.regression.predictor import Predictor, middles_and_spreads
from rankfill._supervised.regression.regression import Regression
from rankfill._supervised.regression.scores import rescored
from rankfill._table import ColumnSummary
from rankfill._table.kinds.auto import show_a_sign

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


def predicted_from_logs(law: Predictive, predictor: Predictor) -> Floats:
    """Return (n, t) predictions of targets that are modelled as logarithms."""
    # Not knowing the relation far from the data is no reason to predict more there.
    middles, spreads = middles_and_spreads(law, predictor, with_distance=False)
    return lognormal_means(middles, spreads, predictor.errors)


def intervals(law: Predictive, predictor: Predictor, level: float) -> Floats:
    """Return (n, 2, t) the ends of the intervals, on the working scale."""
    middles, spreads = middles_and_spreads(law, predictor, with_distance=True)
    reach = spreads * [known.law.half_width(level) for known in predictor.errors]
    if predictor.floors is None:
        return np.stack([middles - reach, middles + reach], axis=1)
    # The interval moves up with the prediction, or it could shrink to a point.
    middles = predictor.possible(middles)
    least = np.where(np.isnan(predictor.floors), -np.inf, 0)
    return np.stack([np.maximum(middles - reach, least), middles + reach], axis=1)


def scored_in_own_units(regression: Regression, counts: Floats) -> Regression:
    """Restate the held-out figures of a regression of logarithms, of (t,) `counts` of rows."""
    far, rows = regression.unusual, regression.cv_rows
    predicted = lognormal_means(regression.cv_predicted, regression.cv_spreads, regression.errors)
    guesses, here = exponential(far.predicted), np.isin(far.rows, rows)
    guesses[here] = predicted[np.searchsorted(rows, far.rows[here]), far.targets[here]]
    far = replace(far, observed=np.exp(far.observed), predicted=guesses)
    observed = np.exp(regression.cv_observed)
    return rescored(
        replace(regression, cv_observed=observed, cv_predicted=predicted, unusual=far), counts
    )


def least_amount(observed: Floats) -> float | None:
    """Return the least of a target's `cv_observed`, if they show that it is never negative."""
    known = observed[~np.isnan(observed)]
    # They have been standardised and restored, so a zero is only nearly that.
    size = np.quantile(np.abs(known), 0.9) if known.size else 0
    known = np.where(np.abs(known) < 1e-12 * size, 0, known)
    least = known.min(initial=np.inf)
    return float(least) if show_a_sign(np.array(known.size), least) else None


def never_negative(regression: Regression, targets: ColumnSummary) -> Regression:
    """Keep the predictions of amounts to the bounds that the fills of such a column have."""
    if not (are_amounts := show_a_sign(targets.count, targets.low)).any():
        return regression
    regression = replace(regression, floors=np.where(are_amounts, targets.low / 2, np.nan))
    possible, far = regression.predictor.possible, regression.unusual
    if np.array_equal(
        predicted := possible(regression.cv_predicted), regression.cv_predicted, True
    ):
        return regression
    guesses = possible(far.predicted[:, None])[np.arange(far.rows.size), far.targets]
    far = replace(far, predicted=guesses)
    return rescored(replace(regression, cv_predicted=predicted, unusual=far), targets.count)
