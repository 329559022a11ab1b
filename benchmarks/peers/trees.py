"""Forests and boosting at their defaults. Each returns its predictions of the test rows.

For a target of text, those are the probabilities of the sorted classes that the training rows have.
"""

import pandas as pd
from sklearn import ensemble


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
