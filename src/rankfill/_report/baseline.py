"""What a regression would reach the usual way: holes filled with column means, then ridge."""

from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rankfill._base.types import Floats, Ints
from rankfill._files.table import with_nan

_FOLDS = 5
_MOST_CELLS = 4_000_000


def mean_filling_r2(
    values: Any, target: Floats, groups: Ints | None, as_logs: bool
) -> tuple[float, int]:
    """Its cross-validated R², and the number of rows used: a sample, if the table is large."""
    rows = np.flatnonzero(~np.isnan(target))
    most = _MOST_CELLS // values.shape[1]
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    if len(rows) < 2 * _FOLDS:
        return np.nan, len(rows)
    pipeline = make_pipeline(
        SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(np.logspace(-6, 6, 25))
    )
    folds = KFold(_FOLDS, shuffle=True, random_state=0).split(rows)
    if groups is not None:
        if (count := np.unique(groups[rows]).size) < 2:
            return np.nan, len(rows)
        folds = GroupKFold(min(_FOLDS, count)).split(rows, groups=groups[rows])
    y = np.log(target[rows]) if as_logs else target[rows]
    guesses = cross_val_predict(pipeline, with_nan(values[rows]), y, cv=folds)
    return float(r2_score(target[rows], np.exp(guesses) if as_logs else guesses)), len(rows)
