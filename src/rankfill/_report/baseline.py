"""What a regression would reach the usual way: holes filled with column means, then ridge."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rankfill._estimators.inspection import as_modelled
from rankfill._files.table import with_nan
from rankfill._report.findings import Findings
from rankfill._table.folds import FOLDS

# The baseline needs a dense table, and each fold decomposes it.
_MOST_CELLS = 4_000_000


def mean_imputation_ridge() -> Any:
    """The baseline, as an estimator."""
    ridge = RidgeCV(np.logspace(-6, 6, 25))
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), ridge)


def mean_imputation_scores(findings: Findings) -> Iterator[tuple[float, int]]:
    """For each target, its cross-validated R² and the number of rows used, which may be a sample.

    The baseline gets the model's logarithms, categories, groups and weights too, but no identifier.
    """
    table, as_logs = findings.table, findings.fit.predicts_logs
    given = table.groups if table.order is None else table.order.timeline.stretches(FOLDS)
    values, groups = as_modelled(findings.model, findings.X, given)
    weights = np.ones(table.n_rows) if table.weights is None else table.weights
    for target in map(table.column, findings.model.target_names_):
        rows, most = (
            np.flatnonzero(~np.isnan(target) & (weights > 0)),
            _MOST_CELLS // values.shape[1],
        )
        if len(rows) > most:
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        n_groups = len(rows) if groups is None else np.unique(groups[rows]).size
        if len(rows) < 2 * FOLDS or n_groups < 2:
            yield np.nan, len(rows)
            continue
        folds = KFold(FOLDS, shuffle=True, random_state=0).split(rows)
        if groups is not None:
            folds = GroupKFold(min(FOLDS, n_groups)).split(rows, groups=groups[rows])
        y = np.log(target[rows]) if as_logs else target[rows]
        w, X = weights[rows] / weights[rows].mean(), with_nan(values[rows])
        params = {} if table.weights is None else {"ridgecv__sample_weight": w}
        guesses = cross_val_predict(mean_imputation_ridge(), X, y, cv=folds, params=params)
        guesses = np.exp(guesses) if as_logs else guesses
        yield r2_score(target[rows], guesses, sample_weight=w), len(rows)
