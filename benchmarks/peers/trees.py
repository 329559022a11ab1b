"""Forests and boosting at their defaults. Each returns its predictions of the test rows.

For a target of text, those are the probabilities of the sorted classes that the training rows have.
"""

import pandas as pd
from sklearn import ensemble

from benchmarks.measure import AbsentError


def _predicted(regressor, classifier, X, y, train):
    if pd.api.types.is_numeric_dtype(y):
        return regressor.fit(X[train], y[train]).predict(X[~train])
    return classifier.fit(X[train], y[train]).predict_proba(X[~train])


def forest(filled, y, train):
    options = {"n_estimators": 300, "random_state": 0, "n_jobs": -1}
    return _predicted(
        # A third of the columns for each split is the default of R's randomForest.
        ensemble.RandomForestRegressor(max_features=1 / 3, **options),
        ensemble.RandomForestClassifier(**options),
        pd.get_dummies(filled, dtype=float),
        y,
        train,
    )


def boosting(holed, y, train):
    text = holed.columns.difference(holed.select_dtypes("number").columns)
    return _predicted(
        ensemble.HistGradientBoostingRegressor(random_state=0),
        ensemble.HistGradientBoostingClassifier(random_state=0),
        holed.astype(dict.fromkeys(text, "category")),
        y,
        train,
    )


def catboost(holed, y, train):
    """It takes missing numbers as they are, and a missing label only as a label."""
    try:
        from catboost import CatBoostClassifier, CatBoostRegressor
    except ImportError as error:
        raise AbsentError from error
    dates = holed.select_dtypes("datetime").columns
    holed = holed.assign(**{c: (holed[c] - holed[c].min()).dt.days for c in dates})
    text = list(holed.columns.difference(holed.select_dtypes("number").columns))
    holed = holed.assign(**{c: holed[c].astype(object).fillna("missing").astype(str) for c in text})
    options = {"cat_features": text, "verbose": False, "allow_writing_files": False}
    return _predicted(CatBoostRegressor(**options), CatBoostClassifier(**options), holed, y, train)
