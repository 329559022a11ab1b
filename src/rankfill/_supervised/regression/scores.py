"""Cross-validated scores over all rows, from the held-out predictions that a regression keeps."""

from dataclasses import replace

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._supervised.regression.regression import Regression


def rescored(regression: Regression, counts: Floats) -> Regression:
    """Compute the scores anew, for targets that are known in (t,) `counts` of rows.

    Of a large table there is a sample, which could miss the few rows with most of the error. So
    the unusual targets are a stratum of their own, and all count.
    """
    scores, far = np.full((2, counts.size), np.nan), regression.unusual
    for target, count in enumerate(counts):
        own = far.take(far.targets == target)
        observed, predicted = regression.cv_observed[:, target], regression.cv_predicted[:, target]
        usual = ~np.isnan(observed - predicted) & ~np.isin(regression.cv_rows, own.rows)
        weights = np.full(usual.sum(), (count - own.rows.size) / max(usual.sum(), 1))
        weights = np.append(weights, np.ones(own.rows.size)) / count
        both = np.hstack([[observed[usual], predicted[usual]], [own.observed, own.predicted]])
        truth, guesses = both / (unit := binary_unit(np.abs(both[0]).max(initial=0)))
        square = weights @ (truth - guesses) ** 2
        variance = weights @ (truth - weights @ truth) ** 2
        scores[:, target] = square**0.5 * unit, 1 - square / variance if np.ptp(truth) else np.nan
    return replace(regression, cv_rmse=scores[0], cv_r2=scores[1])
