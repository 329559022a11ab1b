import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfill._numerics.covariance.operators import Dense, Factored
from rankfill._sparse_pca.orthogonal import adjusted_variances, components


def assert_feasible(rows, sizes):
    assert_allclose(rows @ rows.T, np.eye(len(sizes)), atol=1e-9)
    assert (np.count_nonzero(rows, axis=1) <= sizes).all()


@pytest.mark.parametrize("objective", ["trace", "adjusted"])
@pytest.mark.parametrize("seed", range(12))
def test_any_sizes_give_orthonormal_sparse_rows(objective, seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 9)
    square = rng.standard_normal((d, d))
    matrix = [square @ square.T, square + square.T, np.outer(square[0], square[0])][seed % 3]
    sizes = rng.integers(1, d + 1, rng.integers(2, min(d, 5) + 1)).tolist()
    rows = components(Dense(matrix), sizes, objective)
    assert_feasible(rows, sizes)
    if objective == "trace":
        # Single columns are always feasible, and eigenvectors are the best without sparsity.
        low, high = np.sort(matrix.diagonal()), np.linalg.eigvalsh(matrix)
        trace = np.trace(rows @ matrix @ rows.T)
        assert low[-len(sizes) :].sum() - 1e-9 <= trace <= high[-len(sizes) :].sum() + 1e-9


@pytest.mark.parametrize("objective", ["trace", "adjusted"])
def test_planted_components_that_overlap(objective):
    truth = np.zeros((3, 30))
    truth[0, :4], truth[1, 2:8], truth[2, 20:23] = 1, [1, -1, 1, 1, 1, 1], 1
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    matrix = truth.T * [9, 6, 3] @ truth + np.eye(30)
    rows = components(Dense(matrix), [4, 6, 3], objective)
    assert_allclose(np.abs(rows @ truth.T), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("objective", ["trace", "adjusted"])
def test_large_supports_on_an_operator(objective):
    factor = np.random.default_rng(0).standard_normal((12, 900))
    rows = components(Factored(factor, np.zeros(900)), [800, 700], objective)
    assert_feasible(rows, [800, 700])
    top = np.linalg.svd(factor, compute_uv=False)[:2] ** 2
    assert np.square(factor @ rows.T).sum() > 0.98 * top.sum()


def test_adjusted_objective_avoids_a_second_copy_of_one_factor():
    factor = np.zeros((2, 9))
    factor[0, :6], factor[1, 6:] = 2, 1
    cov = Dense(factor.T @ factor + 0.1 * np.eye(9))
    assert not components(cov, [3, 3], "trace")[:, 6:].any()
    assert components(cov, [3, 3], "adjusted")[1, 6:].all()


@pytest.mark.parametrize("seed", range(4))
def test_a_slight_gain_in_trace_does_not_mix_the_components(seed):
    axes = np.linalg.qr(np.random.default_rng(seed).standard_normal((12, 12)))[0]
    matrix = axes * 0.3 ** np.arange(12) @ axes.T
    rows = components(Dense(matrix), [11, 12, 12], "trace")
    assert_allclose(adjusted_variances(Dense(matrix), rows), [1, 0.3, 0.09], rtol=0.05)


def test_adjusted_variances_are_those_of_a_qr_of_the_scores():
    rng = np.random.default_rng(0)
    X, rows = rng.standard_normal((20, 6)), rng.standard_normal((3, 6))
    expected = np.linalg.qr(X @ rows.T, mode="r").diagonal() ** 2
    assert_allclose(adjusted_variances(Dense(X.T @ X), rows), expected)
    repeated = adjusted_variances(Dense(X.T @ X), rows[[0, 0, 1]])
    assert_allclose(repeated, [expected[0], 0, expected[1]])


def test_six_components_of_pitprops(real_data):
    matrix = pd.read_csv(real_data / "pitprops.csv", index_col=0).to_numpy()
    rows = components(Dense(matrix), [4] * 6, "trace")
    assert_feasible(rows, [4] * 6)
    assert np.trace(rows @ matrix @ rows.T) / 13 >= 0.81
