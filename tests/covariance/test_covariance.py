import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from rankfill.covariance import debiased_covariance, pairwise_covariance

BOTH = [debiased_covariance, pairwise_covariance]


def table(shape, rate, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape) + rng.standard_normal((shape[0], 1)) + 3
    return np.where(rng.random(shape) < rate, X, np.nan)


def by_formula(estimate, X):
    seen = ~np.isnan(X)
    Y = np.nan_to_num(X - np.nanmean(X, axis=0))
    if estimate is pairwise_covariance:
        return Y.T @ Y / np.maximum(seen.T @ seen.astype(float), 1)
    C, p = Y.T @ Y / len(X), seen.mean()
    return C / p**2 + (1 / p - 1 / p**2) * np.diag(C.diagonal())


@pytest.mark.filterwarnings("ignore:The columns fall")
@pytest.mark.parametrize("estimate", BOTH)
@pytest.mark.parametrize(
    ("shape", "rate"), [((2500, 9), 0.5), ((30, 120), 0.6), ((300, 400), 0.05), ((8, 20), 1.0)]
)
def test_array_operator_and_sparse_input_match_the_formula(estimate, shape, rate):
    X = table(shape, rate)
    expected = by_formula(estimate, X)
    rows, columns = np.nonzero(~np.isnan(X))
    cells = sparse.coo_array((X[rows, columns], (rows, columns)), shape=shape)
    vectors = np.random.default_rng(1).standard_normal((shape[1], 2))
    index = np.array([5, 2, 7])
    for given in (X, cells, pd.DataFrame(X), da.from_array(X, chunks=(len(X) // 2, 300))):
        assert_allclose(estimate(given), expected, atol=1e-10)
        operator = estimate(given, as_operator=True)
        assert_allclose(operator @ vectors, expected @ vectors, atol=1e-9)
        assert_allclose(operator.T @ vectors[:, 0], expected @ vectors[:, 0], atol=1e-9)
        assert_allclose(operator.rows(index), expected[index], atol=1e-10)
        assert_allclose(operator.block(index), expected[np.ix_(index, index)], atol=1e-10)


@pytest.mark.parametrize(
    ("estimate", "options", "rates", "unbiased"),
    [
        (debiased_covariance, {"rate": 0.6}, [0.6] * 3, True),
        (pairwise_covariance, {}, [0.6] * 3, True),
        (pairwise_covariance, {}, [1.0, 0.4, 0.6], True),
        (debiased_covariance, {"rate": 2 / 3}, [1.0, 0.4, 0.6], False),
    ],
)
def test_mean_over_many_small_tables(estimate, options, rates, unbiased):
    rng = np.random.default_rng(0)
    truth = np.array([[2.0, 1.0, -0.8], [1.0, 1.5, 0.0], [-0.8, 0.0, 1.0]])
    tables = rng.multivariate_normal(np.zeros(3), truth, (400, 40))
    tables[rng.random(tables.shape) > rates] = np.nan
    draws = np.array([estimate(X, center=False, **options) for X in tables])
    z = (draws.mean(axis=0) - truth) / draws.std(axis=0) * np.sqrt(len(draws))
    assert (np.abs(z).max() < 3.5) == unbiased


def test_pairs_never_seen_together_are_zero():
    X = np.array([[1, 2, np.nan], [3, 1, np.nan], [np.nan, 5, 2], [np.nan, 0, 7]])
    assert pairwise_covariance(X)[0, 2] == 0
    assert pairwise_covariance(X)[0, 1] != 0


@pytest.mark.parametrize("estimate", BOTH)
def test_operator_on_a_wide_table_holds_no_square(estimate):
    X = table((20, 20_000), 0.9)
    vector = np.zeros(20_000)
    vector[:10] = 1
    estimate(X[:, :50])
    tracemalloc.start()
    product = estimate(X, as_operator=True) @ vector
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert product.all()
    assert peak < 20 * X.nbytes


@pytest.mark.parametrize("rate", [0, 1.5, "half"])
def test_bad_rate(rate):
    with pytest.raises(ValueError, match="rate="):
        debiased_covariance(np.eye(3), rate=rate)
