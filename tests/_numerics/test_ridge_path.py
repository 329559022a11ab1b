import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge, RidgeCV

from rankfill._numerics.ridge import RidgePath

PENALTIES = np.array([0.1, 3.0, 100.0])
SHAPES = pytest.mark.parametrize(("n", "d", "t"), [(30, 5, ()), (30, 5, (3,)), (8, 20, (2,))])


def centred(n, d, t):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    Y = X @ rng.standard_normal((d, *t)) + rng.standard_normal((n, *t))
    return X - X.mean(axis=0), Y - Y.mean(axis=0)


@SHAPES
def test_rows_and_sums_give_the_fit_of_scikit_learn(n, d, t):
    X, Y = centred(n, d, t)
    for path in RidgePath.of_rows(X, Y), RidgePath.of_sums(X.T @ X, X.T @ Y, np.sum(Y**2)):
        assert_allclose(path.slopes(0), np.linalg.pinv(X) @ Y)
        for i, penalty in enumerate(PENALTIES):
            slopes = Ridge(penalty).fit(X, Y).coef_.T
            error = np.sum((Y - X @ slopes) ** 2)
            assert_allclose(path.slopes(penalty), slopes)
            assert_allclose(path.residual_squares(PENALTIES)[i], error)
            assert_allclose(path.penalized_squares(penalty), error + penalty * np.sum(slopes**2))


@SHAPES
@pytest.mark.parametrize("is_centred", [False, True])
def test_leave_one_out_errors_are_those_of_scikit_learn(n, d, t, is_centred):
    X, Y = centred(n, d, t)
    peer = RidgeCV(PENALTIES, fit_intercept=is_centred, store_cv_results=True).fit(X, Y)
    errors = RidgePath.of_rows(X, Y).leave_one_out_errors(PENALTIES, X, Y, is_centred=is_centred)
    assert_allclose(errors, peer.cv_results_.reshape(-1, PENALTIES.size).sum(axis=0))


def test_deviances_and_gcv_follow_their_definitions():
    X, y = centred(30, 5, ())
    path, deviances, errors = RidgePath.of_rows(X, y), [], []
    for penalty in PENALTIES:
        covariance = np.eye(30) + X @ X.T / penalty
        noise = y @ np.linalg.solve(covariance, y) / 30
        deviances.append(-2 * stats.multivariate_normal(cov=noise * covariance).logpdf(y))
        hat = X @ np.linalg.solve(X.T @ X + penalty * np.eye(5), X.T) + 1 / 30
        errors.append(np.sum((y - hat @ y) ** 2) / (1 - np.trace(hat) / 30) ** 2)
    assert_allclose(np.diff(path.deviances(PENALTIES, 30)), np.diff(deviances))
    assert_allclose(path.gcv_errors(PENALTIES, 30), errors)
    assert np.isinf(path.gcv_errors(PENALTIES, 30, dof_cost=10)[0])


@pytest.mark.parametrize("d", [0, 3])
def test_features_that_are_absent_or_zero_explain_nothing(d):
    X, y = np.zeros((4, d)), np.ones(4)
    for path in RidgePath.of_rows(X, y), RidgePath.of_sums(X.T @ X, X.T @ y, 4.0):
        assert path.slopes(0).tolist() == [0] * d
        assert_allclose(path.residual_squares(PENALTIES), 4)
