"""A predictor's targets decide whether its skewed columns are transformed."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from rankfill import LowRankRegressor, datasets


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_total", [True, False])
def test_a_total_gets_the_columns_as_they_are_and_a_product_their_logarithms(is_total):
    logs = datasets.low_rank((900, 5), 2, noise=0.5)[0]
    X = np.exp(logs)
    linear = X if is_total else logs
    y = linear.sum(axis=1) + 0.1 * np.random.default_rng(1).standard_normal(900)
    model = LowRankRegressor().fit(X[:600], y[:600])
    assert model.steps_.set_index("step").kept["transforms of skewed columns"] != is_total
    best = LinearRegression().fit(linear[:600], y[:600]).score(linear[600:], y[600:])
    assert model.score(X[600:], y[600:]) > best - 0.01
