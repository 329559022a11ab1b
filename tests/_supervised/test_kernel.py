import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from rankfill._supervised.kernel import features
from rankfill._supervised.kernel.basis import Points
from rankfill._supervised.kernel.learner import kernel_model


def learned(seed=0):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((200, 3)), rng.uniform(0.5, 1, 200)
    y = np.sin(2 * X[:, :1]) * X[:, 1:2] + 0.1 * rng.standard_normal((200, 1))
    points = Points(X, np.zeros_like(X))
    design = features.learn_features(points, np.arange(200), y, weights, seed)
    path, intercept = design.least_squares
    return points, y, weights, kernel_model(design, np.vstack([path.slopes(1e-3), intercept]), 0)


def test_the_fit_is_a_dense_kernel_ridge_regression():
    points, y, weights, model = learned()
    X, basis, weights = points.means, model.basis, weights / weights.sum()
    shares, centres = basis.weights / basis.weights.sum(), basis.landmarks.T
    across, among = (np.exp(-cdist(a, centres, "cityblock", w=basis.weights)) for a in (X, centres))
    kernel = features._LINEAR * (X * shares) @ X.T + across @ np.linalg.solve(among, across.T)
    centring = np.eye(8) - 1 / 8
    for x, knots, share in zip(X.T, basis.knots, shares, strict=True):
        bends = np.abs(x[:, None] - knots)
        prior = np.linalg.pinv(-centring @ np.abs(knots[:, None] - knots) @ centring, 1e-9)
        kernel += features._ADDITIVE * share * bends @ prior @ bends.T
    # A free intercept is one more unknown, with residuals that sum to zero.
    system = np.block([[kernel + np.diag(1e-3 / weights), np.ones((200, 1))], [np.ones(200), 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    ours = basis.values(points) @ model.coefficients[:, 0] + model.intercepts
    assert_allclose(ours, kernel @ solution[:-1] + solution[-1], atol=1e-4)


def test_squared_slopes_are_those_of_finite_differences(monkeypatch):
    points, _, _, model = learned()
    basis, coefficients = model.basis, model.coefficients
    soft = Points(points.means, np.full((200, 3), 0.2))
    monkeypatch.setattr("rankfill._supervised.kernel.basis._SLOPE_SMOOTHING", 0.0)
    moved = [basis.values(soft._replace(means=soft.means + step)) for step in 1e-6 * np.eye(3)]
    squares = (((moved - basis.values(soft)) @ coefficients / 1e-6) ** 2).mean(axis=(1, 2))
    assert_allclose(basis.squared_slopes(soft, coefficients), squares, rtol=1e-3)


def test_no_landmark_is_a_row_and_an_idle_column_counts_least():
    points, _, _, model = learned(1)
    assert cdist(model.basis.landmarks.T, points.means).min() > 0.01
    assert model.basis.weights[2] < 0.6 * model.basis.weights[:2].min()
