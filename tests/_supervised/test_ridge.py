import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

from rankfill._supervised.regression.ridge import Ridge, Sums


def sums_of(X, y):
    u = np.column_stack([X, np.ones(len(X))])
    return Sums(u.T @ u, y @ u, y @ y)


@pytest.mark.parametrize("center", [True, False])
def test_the_path_equals_separate_fits(center):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 6)) + 1, rng.standard_normal(40) + 2
    turn, alphas = np.linalg.qr(rng.standard_normal((6, 6))).Q, np.array([20, 0.5, 0])
    ridge = Ridge(sums_of(X[:30], y[:30]), turn, center)
    path = ridge.path(sums_of(X[30:], y[30:]), alphas)
    for (i, k), error in np.ndenumerate(path):
        features = X @ turn[:, : k + 1]
        model = linear_model.Ridge(alphas[i], fit_intercept=center).fit(features[:30], y[:30])
        assert error == pytest.approx(np.sum((model.predict(features[30:]) - y[30:]) ** 2))
        line = ridge.line(k + 1, alphas[i])
        assert_allclose(X @ line.slopes + line.intercept, model.predict(features))


def test_more_features_than_rows_give_the_solution_of_least_norm():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((4, 9)), rng.standard_normal(4)
    line = Ridge(sums_of(X, y), np.eye(9), center=False).line(9, 0.0)
    assert_allclose(line.slopes, np.linalg.pinv(X) @ y)
