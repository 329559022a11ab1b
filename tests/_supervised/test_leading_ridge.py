import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

from rankfill._supervised.regression.leading_ridge import LeadingRidge


def sums_of(X, y):
    rows = np.column_stack([np.ones(len(X)), X, y])
    return rows.T @ rows


@pytest.mark.parametrize("center", [True, False])
def test_the_path_equals_separate_fits(center):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 6)) + 1, rng.standard_normal(40) + 2
    rotation, alphas = np.linalg.qr(rng.standard_normal((6, 6))).Q, np.array([20, 0.5, 0])
    ridge = LeadingRidge(sums_of(X[:30], y[:30]), rotation, center)
    path = ridge.errors(sums_of(X[30:], y[30:]), alphas)
    for (i, k), error in np.ndenumerate(path):
        features = X @ rotation[:, : k + 1]
        model = linear_model.Ridge(alphas[i], fit_intercept=center).fit(features[:30], y[:30])
        assert error == pytest.approx(np.sum((model.predict(features[30:]) - y[30:]) ** 2))
        *slopes, intercept = ridge.coefficients(k + 1, alphas[i])[:, 0]
        assert_allclose(X @ slopes + intercept, model.predict(features))


def test_more_features_than_rows_give_the_solution_of_least_norm():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((4, 9)), rng.standard_normal(4)
    fit = LeadingRidge(sums_of(X, y), np.eye(9), center=False).coefficients(9, 0.0)
    assert_allclose(fit[:-1, 0], np.linalg.pinv(X) @ y)
