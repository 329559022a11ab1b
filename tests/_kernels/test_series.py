"""The filter and the smoother against a dense Gaussian process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rankfill._kernels.series import follow, whitened


def covariance(t, params):
    slope_rate, tau, ar_rate, ar_tau, noise = np.exp(params)
    a, b = np.meshgrid(t - t[0], t - t[0])
    damping = np.exp(-a / tau) + np.exp(-b / tau) - np.exp(-np.abs(a - b) / tau) - 1
    level = 1 + slope_rate * tau / 2 * (2 * tau * np.minimum(a, b) + tau**2 * damping)
    return level + ar_rate * ar_tau / 2 * np.exp(-np.abs(a - b) / ar_tau) + noise * np.eye(t.size)


def given(C, values, extra, known, asked):
    gain = np.linalg.solve(C[np.ix_(known, known)] + np.diag(extra[known]), C[np.ix_(known, asked)])
    return gain.T @ values[known], C[np.ix_(asked, asked)] - C[np.ix_(asked, known)] @ gain


@pytest.mark.parametrize("seed", range(5))
def test_every_result_matches_the_dense_process(seed):
    rng = np.random.default_rng(seed)
    t, params = rng.exponential(size=30).cumsum(), rng.normal([-4, 2, -3, 1, -4])
    values, extra = rng.normal(size=30), rng.exponential(0.02, 30)
    values[rng.random(30) < 0.4] = np.nan
    C, seen, steps = (
        covariance(t, params),
        np.flatnonzero(~np.isnan(values)),
        np.diff(t, prepend=-np.inf),
    )
    for causal in (False, True):
        smoothed = follow(values, extra, steps, params, causal)
        for i in range(30):
            mean, variance = given(C, values, extra, seen[seen < i if causal else seen != i], [i])
            assert_allclose(smoothed[:2, i], [mean[0], variance[0, 0]], atol=1e-7)
    correlations = follow(values, extra, steps, params, False)[2]
    for i in np.flatnonzero(np.isnan(values[1:]) & np.isnan(values[:-1])):
        pair = given(C, values, extra, seen, [i, i + 1])[1]
        assert correlations[i] == pytest.approx(pair[0, 1] / np.sqrt(pair[0, 0] * pair[1, 1]))
    table, root = (
        rng.normal(size=(30, 2)),
        np.linalg.cholesky((C + np.diag(extra))[np.ix_(seen, seen)]),
    )
    assert_allclose(
        whitened(table, values, extra, steps, params)[seen],
        np.linalg.solve(root, table[seen]),
        atol=1e-7,
    )
