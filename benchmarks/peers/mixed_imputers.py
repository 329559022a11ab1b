"""Python imputers of frames with text. Each returns the filled frame, and the seconds that took."""

from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import AbsentError


def _text_columns(frame):
    return frame.columns.difference(frame.select_dtypes("number").columns)


def indicators_of(frame):
    """Return the numbers, and a 0/1 column for each label that has its column's holes."""
    indicators = pd.get_dummies(frame, dtype=float)
    for name in _text_columns(frame):
        indicators.loc[frame[name].isna(), indicators.columns.str.startswith(f"{name}_")] = np.nan
    return indicators


def _on_indicators(imputer, frame):
    indicators, scaler, start = indicators_of(frame), StandardScaler(), perf_counter()
    indicators[:] = scaler.inverse_transform(
        imputer.fit_transform(scaler.fit_transform(indicators))
    )
    labels = {
        name: indicators.filter(regex=f"^{name}_").idxmax(axis=1).str.removeprefix(f"{name}_")
        for name in _text_columns(frame)
    }
    return indicators.assign(**labels)[frame.columns], perf_counter() - start


def neighbours(frame):
    """Twenty neighbours do better here than five or ten."""
    return _on_indicators(KNNImputer(n_neighbors=20), frame)


def iterated_forests(frame):
    forest = RandomForestRegressor(100, max_features="sqrt", n_jobs=2, random_state=0)
    return _on_indicators(IterativeImputer(forest, max_iter=5, tol=0, random_state=0), frame)


def miceforest(frame):
    """Five rounds. Its default draws from near rows, which would add to its error."""
    try:
        from miceforest import ImputationKernel
    except ImportError:
        raise AbsentError from None
    numbers = dict.fromkeys(frame.select_dtypes("number").columns, float)
    typed = frame.astype(numbers | dict.fromkeys(_text_columns(frame), "category"))
    # LightGBM refuses some characters in names.
    typed, start = typed.set_axis([f"c{j}" for j in range(frame.shape[1])], axis=1), perf_counter()
    kernel = ImputationKernel(typed, mean_match_candidates=0, random_state=0)
    kernel.mice(5)
    return kernel.complete_data().set_axis(frame.columns, axis=1), perf_counter() - start
