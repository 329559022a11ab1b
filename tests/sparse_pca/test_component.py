from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from rankfill._numerics.covariance.operators import Dense
from rankfill._sparse_pca.exact import BranchAndBound
from rankfill._sparse_pca.search import on_support
from rankfill.covariance import debiased_covariance, pairwise_covariance
from rankfill.sparse_pca import sparse_component

KINDS = ["definite", "low rank", "indefinite", "negative", "correlation"]
PITPROPS = [1, 1.9540, 2.4753, 2.9375, 3.4062, 3.7710, 3.9962]
PITPROPS += [4.0686, 4.1386, 4.1726, 4.2083, 4.2182, 4.2186]


def random_matrix(kind, seed, size=11):
    rng = np.random.default_rng(seed)
    square = rng.standard_normal((size, size))
    return {
        "definite": square @ square.T,
        "low rank": square[:2].T @ square[:2],
        "indefinite": square + square.T,
        "negative": -square @ square.T - np.eye(size),
        "correlation": np.corrcoef(square + rng.random((size, 1)) * 2 * square[0]),
    }[kind]


def exhaustive(matrix, size):
    supports = np.array(list(combinations(range(len(matrix)), size)))
    return np.linalg.eigvalsh(matrix[supports[:, :, None], supports[:, None, :]])[:, -1].max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_exact_equals_exhaustive_search_and_quick_brackets_it(kind, seed):
    matrix = random_matrix(kind, seed)
    for size in (1, 2, 3, 5, 8, 11):
        best = exhaustive(matrix, size)
        exact, quick = sparse_component(matrix, size, exact=True), sparse_component(matrix, size)
        assert exact.optimal
        assert exact.variance == pytest.approx(best, abs=1e-8)
        assert quick.variance - 1e-9 <= best <= quick.upper_bound + 1e-9
        assert not quick.optimal or quick.variance == pytest.approx(best, abs=1e-7)
        assert np.count_nonzero(exact.loadings) <= size
        assert exact.loadings @ exact.loadings == pytest.approx(1)
        assert exact.loadings @ matrix @ exact.loadings == pytest.approx(exact.variance)


@pytest.mark.parametrize("kind", KINDS)
def test_branch_and_bound_finds_the_optimum_with_no_help(kind, monkeypatch):
    # The quick search is nearly always right, which would hide a bound that prunes too much.
    monkeypatch.setattr(
        "rankfill._sparse_pca.exact.polish", lambda cov, *_: on_support(cov, np.arange(1))
    )
    for seed, (columns, size) in enumerate([(12, 2), (12, 6), (13, 9), (36, 3), (34, 3), (18, 4)]):
        cov = Dense(random_matrix(kind, seed, columns))
        prover = BranchAndBound(cov, on_support(cov, np.arange(1)), {size: np.inf}, 0.0, 1e-9)
        prover.run(None)
        assert prover.best.value == pytest.approx(exhaustive(cov.matrix, size), abs=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_a_level_just_below_the_optimum_is_never_pruned(kind):
    for seed in range(8):
        size, matrix = 2 + seed % 3, random_matrix(kind, seed, 20)
        cov, best = Dense(matrix), exhaustive(matrix, size)
        prover = BranchAndBound(cov, on_support(cov, np.arange(1)), {size: np.inf}, 0.0, 1e-9)
        assert prover._exhaust(size, best - 1e-6, np.inf) >= best - 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_penalised_form_equals_exhaustive_search(kind):
    matrix = random_matrix(kind, 7, size=9)
    variances = np.array([exhaustive(matrix, size) for size in range(1, 10)])
    chosen = set()
    for penalty in (0.0, 0.02, 0.3, 1.0, 100.0):
        best = (variances - penalty * np.arange(1, 10)).max()
        exact = sparse_component(matrix, penalty=penalty, exact=True)
        quick = sparse_component(matrix, penalty=penalty)
        chosen.add(np.count_nonzero(exact.loadings))
        assert exact.optimal
        assert exact.variance - penalty * np.count_nonzero(exact.loadings) == pytest.approx(best)
        assert quick.upper_bound - penalty * np.count_nonzero(quick.loadings) >= best - 1e-9
    assert len(chosen) >= 3


def test_time_limit_returns_a_valid_gap():
    matrix = random_matrix("indefinite", 0, size=120)
    quick = sparse_component(matrix, 25)
    stopped = sparse_component(matrix, 25, exact=True, time_limit=0.05)
    assert not stopped.optimal
    assert quick.variance <= stopped.variance < stopped.upper_bound <= quick.upper_bound
    assert stopped.gap == pytest.approx(stopped.upper_bound / stopped.variance - 1)


def test_a_stopped_search_narrows_the_gap_and_stays_above_the_optimum(monkeypatch):
    matrix = random_matrix("indefinite", 1, size=40)
    ticks = iter(range(10**9))
    proved = sparse_component(matrix, 10, exact=True)
    monkeypatch.setattr("rankfill._sparse_pca.exact.monotonic", lambda: next(ticks))
    stopped = sparse_component(matrix, 10, exact=True, time_limit=400)
    assert not stopped.optimal
    assert proved.variance < stopped.upper_bound < sparse_component(matrix, 10).upper_bound


def test_pitprops_optima(real_data):
    matrix = pd.read_csv(real_data / "pitprops.csv", index_col=0)
    for size, best in enumerate(PITPROPS, start=1):
        assert sparse_component(matrix, size).variance == pytest.approx(best, abs=6e-5)
        assert sparse_component(matrix, size, exact=True).optimal


def test_a_proof_on_300_genes(real_data):
    genes = pd.read_csv(real_data / "colon.csv").drop(columns="tumour")
    matrix = genes[genes.var().nlargest(300).index].corr()
    assert not sparse_component(matrix, 5).optimal
    assert sparse_component(matrix, 5, exact=True).optimal


@pytest.mark.parametrize("estimate", [debiased_covariance, pairwise_covariance])
def test_an_operator_gives_what_its_array_gives(estimate):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 600))
    X[:, 300:306] += 2 * rng.standard_normal((60, 1))
    X[rng.random(X.shape) < 0.3] = np.nan
    lazy = sparse_component(estimate(X, as_operator=True), 6)
    held = sparse_component(estimate(X), 6)
    assert np.flatnonzero(lazy.loadings).tolist() == list(range(300, 306))
    assert_allclose(lazy.loadings, held.loadings, atol=1e-8)
    assert lazy.upper_bound == pytest.approx(held.upper_bound)


@pytest.mark.parametrize("wrap", [aslinearoperator, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("exact", [False, True])
def test_other_kinds_of_matrix(wrap, exact):
    matrix = random_matrix("indefinite", 3)
    found = sparse_component(wrap(matrix), 4, exact=exact)
    assert found.variance == pytest.approx(exhaustive(matrix, 4))


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_any_magnitude(factor):
    matrix = random_matrix("definite", 0)
    plain, scaled = (sparse_component(matrix * f, 4, exact=True) for f in (1, factor))
    assert_allclose(scaled.loadings, plain.loadings, atol=1e-12)
    assert scaled.variance / factor == pytest.approx(plain.variance)


@pytest.mark.parametrize(
    ("matrix", "variance"),
    [(np.zeros((150, 150)), 0), (np.eye(150), 1), (np.ones((150, 150)), 7), (-np.eye(150), -1)],
)
def test_ties_do_not_make_the_proof_long(matrix, variance):
    found = sparse_component(matrix, 7, exact=True)
    assert found.optimal
    assert found.variance == pytest.approx(variance)
    assert found.loadings @ found.loadings == pytest.approx(1)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.eye(3), {}, "exactly one"),
        (np.eye(3), {"n_nonzero": 2, "penalty": 1.0}, "exactly one"),
        (np.eye(3), {"n_nonzero": 0}, "n_nonzero=0"),
        (np.eye(3), {"n_nonzero": 4}, "more than the 3 columns"),
        (np.eye(3), {"penalty": -1}, "penalty=-1"),
        (np.eye(3), {"n_nonzero": 2, "time_limit": 1}, "exact=True"),
        (np.ones((3, 2)), {"n_nonzero": 1}, "square"),
        (np.triu(np.ones((3, 3))), {"n_nonzero": 1}, "not symmetric"),
        (aslinearoperator(np.triu(np.ones((3, 3)))), {"n_nonzero": 1}, "not symmetric"),
        (np.full((3, 3), np.nan), {"n_nonzero": 1}, "NaN"),
    ],
)
def test_bad_input(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        sparse_component(matrix, **options)
