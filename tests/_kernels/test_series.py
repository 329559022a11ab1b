"""The filter and the smoother against a dense Gaussian process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from rankfill._kernels import dynamic_regression as regression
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


def regression_case(seed):
    """Two series, and their dense covariance."""
    rng = np.random.default_rng(seed)
    t, params = rng.exponential(size=30).cumsum(), rng.normal([-4, 2, -3, 1, -4])
    values, extra, design = rng.normal(size=30), rng.exponential(0.02, 30), rng.normal(size=(30, 3))
    values[1:][rng.random(29) < 0.4] = np.nan
    values[18] = 0.5
    priors = rng.exponential(0.3, (3, 3)) * [[1, 1, 0], [0, 1, 1], [0, 0, 1]]
    steps = np.diff(t, prepend=-np.inf)
    steps[18] = np.inf

    def dense(params=params, priors=priors):
        blocks = []
        for span in (slice(18), slice(18, None)):
            a, b = np.meshgrid(*[t[span] - t[span][0]] * 2)
            blocks.append(covariance(t[span], params))
            for z, (start, rate, fading) in zip(design[span].T, priors.T, strict=True):
                walk = start + rate * np.minimum(a, b)
                drift = rate / (2 * fading) * np.exp(-fading * np.abs(a - b)) if fading else walk
                blocks[-1] += np.outer(z, z) * drift
        return block_diag(*blocks)

    return (values, extra, steps, params, design, priors), dense


@pytest.mark.parametrize("seed", range(3))
def test_a_dynamic_regression_matches_the_dense_process(seed):
    args, dense = regression_case(seed)
    values, extra, C = *args[:2], dense()
    seen, both_ways = np.flatnonzero(~np.isnan(values)), regression.smoothed(*args)[0]
    for causal, found in ((False, both_ways), (True, regression.filtered(*args))):
        for i in range(30):
            mean, variance = given(C, values, extra, seen[seen < i if causal else seen != i], [i])
            assert_allclose(found[:2, i], [mean[0], variance[0, 0]], atol=1e-7)
    for i in np.flatnonzero(np.isnan(values[1:]) & np.isnan(values[:-1])):
        pair = given(C, values, extra, seen, [i, i + 1])[1]
        assert both_ways[2, i] == pytest.approx(pair[0, 1] / np.sqrt(pair[0, 0] * pair[1, 1]))
    table, root = args[4][:, :2] + 1, np.linalg.cholesky((C + np.diag(extra))[np.ix_(seen, seen)])
    expected = np.linalg.solve(root, table[seen])
    assert_allclose(regression.innovations(table, *args)[seen], expected, atol=1e-7)


def test_the_smoother_gives_the_likelihoods_derivatives():
    args, dense = regression_case(0)
    values, extra, _, params, _, priors = args
    seen = ~np.isnan(values)

    def deviance(logs):
        scaled = priors * np.exp([*logs[3:].reshape(2, 3), np.zeros(3)])
        C = (dense(params + np.insert(logs[:3], [1, 2], 0), scaled) + np.diag(extra))[seen][:, seen]
        return np.linalg.slogdet(C)[1] + values[seen] @ np.linalg.solve(C, values[seen])

    assert regression.deviance(*args) == pytest.approx(deviance(np.zeros(9)))
    squares, dof = regression.smoothed(*args)[1]
    slopes = [(deviance(step) - deviance(-step)) / 2e-5 for step in 1e-5 * np.eye(9)]
    assert_allclose(dof - squares, slopes, atol=1e-5)


def test_harmonics_start_again_with_each_series():
    t, frequencies = np.array([0, 1, 2, 4.5, 0, 1]), np.array([0.1, 0.37])
    angles = 2 * np.pi * np.outer(t, frequencies)
    design = regression.harmonics(np.array([np.inf, 1, 1, 2.5, np.inf, 1]), frequencies)
    assert_allclose(design, np.dstack([np.cos(angles), np.sin(angles)]).reshape(6, 4), atol=1e-12)


def test_a_late_start_is_a_forecast_backwards():
    values = np.r_[np.full(60, np.nan), np.linspace(-1.7, 1.7, 60)]
    args = np.zeros(120), np.r_[np.inf, np.ones(119)], np.array([-9, 4, -9, 1, -9.0]), False, True
    backwards = follow(values[::-1].copy(), *args)[:2, ::-1]
    assert_allclose(follow(values, *args)[:2, :60], backwards[:, :60], rtol=0.03)
