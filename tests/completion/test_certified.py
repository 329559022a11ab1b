"""The two convex programs, against CVXPY and against a dense SVD."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from rankfill import datasets
from rankfill._numerics.solvers import spectrum
from rankfill._numerics.solvers.box import BoxProblem
from rankfill._numerics.solvers.sdp import certificate
from rankfill._numerics.solvers.sdp_dense import solve_dense
from rankfill._numerics.solvers.sdp_factored import FactoredRoute
from rankfill.completion import _unit_cells, sdp, soft_impute


def holed(shape, rank, noise, rate=0.5, seed=0):
    X, _ = datasets.low_rank(shape, rank, noise=noise, random_state=seed)
    return np.where(datasets.uneven_mask(shape, rate=rate, random_state=seed), X, np.nan)


def wine():
    X = load_wine().data[::7]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return np.where(datasets.uneven_mask(X.shape), X, np.nan)


PROBLEMS = {
    "tall": (holed((30, 12), 2, 0.05), 0.2),
    "wide": (holed((11, 28), 2, 0.05), 0.2),
    "exact": (holed((22, 20), 2, 0.0, rate=0.6), 0.0),
    "nearly full rank": (holed((14, 12), 12, 0.1, rate=0.8), 0.02),
    "delta per column": (holed((20, 15), 3, 0.05), np.linspace(0, 0.5, 15)),
    "real": (wine(), 0.1),
}


def cvxpy_box(X, delta):
    seen = ~np.isnan(X)
    Z = cp.Variable(X.shape)
    box = cp.abs(Z[seen] - X[seen]) <= np.broadcast_to(delta, X.shape)[seen]
    problem = cp.Problem(cp.Minimize(cp.normNuc(Z)), [box])
    return problem.solve(cp.SCS, eps=1e-8), Z.value


def assert_box_certificate(result, X, delta, tol):
    Z, Y, seen = result.to_dense(), result.dual.toarray(), ~np.isnan(X)
    objective = np.linalg.norm(Z, "nuc")
    bound = (Y * X)[seen].sum() - (delta * np.abs(Y)).sum()
    violation = max(0, (np.abs(Z - X) - delta)[seen].max())
    rms = np.sqrt(np.nanmean(X**2))
    assert not Y[~seen].any()
    assert np.linalg.norm(Y, 2) <= 1 + 1e-10
    assert result.objective == pytest.approx(objective, rel=1e-9)
    assert result.gap == pytest.approx(abs(objective - bound) / objective, abs=1e-9)
    assert result.max_violation == pytest.approx(violation, abs=1e-9 * rms)
    holds = abs(objective - bound) <= tol * objective and violation <= tol * rms
    assert result.converged == holds


def assert_penalty_certificate(result, X, penalty, tol):
    Z, Y, seen = result.to_dense(), result.dual.toarray(), ~np.isnan(X)
    objective = 0.5 * np.nansum((Z - X) ** 2) + penalty * np.linalg.norm(Z, "nuc")
    bound = (Y * X)[seen].sum() - 0.5 * (Y**2).sum()
    assert not Y[~seen].any()
    assert np.linalg.norm(Y, 2) <= penalty * (1 + 1e-10)
    assert result.objective == pytest.approx(objective, rel=1e-9)
    assert result.gap == pytest.approx((objective - bound) / objective, abs=1e-9)
    assert result.converged == (objective - bound <= tol * objective)


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_route_matches_cvxpy(name):
    X, delta = PROBLEMS[name]
    cells, unit = _unit_cells(X)
    X, delta = X / unit, np.full(X.shape[1], delta) / unit
    optimum, solution = cvxpy_box(X, delta)
    problem = BoxProblem(cells, delta, 1e-6)
    route = FactoredRoute(problem, None, min(X.shape))
    dense = solve_dense(problem, route.state(), 5000)
    while route.norm is None and route.n_iter < 200:
        route.step()
    results = [certificate(problem, state) for state in (dense, route.state())]
    for result in [*results, sdp(X, delta=delta, tol=1e-6)]:
        assert result.converged
        assert result.objective == pytest.approx(optimum, rel=1e-5)
        assert np.linalg.norm(result.to_dense() - solution) <= 2e-3 * np.linalg.norm(solution)
        assert_box_certificate(result, X, delta, 1e-6)


@pytest.mark.parametrize("name", PROBLEMS)
def test_soft_impute_matches_cvxpy(name):
    X, penalty = 3 * PROBLEMS[name][0], 1.5
    seen = ~np.isnan(X)
    Z = cp.Variable(X.shape)
    loss = 0.5 * cp.sum_squares(Z[seen] - X[seen]) + penalty * cp.normNuc(Z)
    optimum = cp.Problem(cp.Minimize(loss)).solve(cp.SCS, eps=1e-8)
    result = soft_impute(X, penalty, tol=1e-6)
    assert result.converged
    assert result.objective == pytest.approx(optimum, rel=2e-6)
    assert np.linalg.norm(result.to_dense() - Z.value) <= 1e-3 * np.linalg.norm(Z.value)
    assert_penalty_certificate(result, X, penalty, 1e-6)


def test_a_box_that_holds_zero_gives_zero_and_a_warning():
    X = PROBLEMS["tall"][0]
    delta = np.nanmax(np.abs(X))
    with pytest.warns(UserWarning, match="Z = 0"):
        result = sdp(X, delta=delta)
    assert result.converged
    assert result.rank == result.objective == result.gap == result.dual.nnz == 0
    np.testing.assert_allclose(result.to_dense(), cvxpy_box(X, delta)[1], atol=1e-6)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 45, 2))
    rank = rng.integers(1, min(*shape, 6) + 1)
    X, _ = datasets.low_rank(
        shape, rank, condition=10 ** rng.uniform(0, 2), noise=rng.uniform(0, 0.3), random_state=rng
    )
    X *= 10 ** rng.uniform(-8, 8)
    seen = rng.random(shape) < rng.uniform(0.1, 1)
    seen[0, 0] = True
    return X, seen, np.abs(X[seen]).max() * rng.choice([0, 0.01, 0.1, 0.5, 0.999]), rng


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(40))
def test_claimed_convergence_is_true(seed):
    X, seen, delta, rng = random_problem(seed)
    X = np.where(seen, X, np.nan)
    penalty = np.linalg.norm(np.nan_to_num(X), 2) * 10 ** rng.uniform(-3, 0.2)
    for max_iter in (3, 1000):
        box, penalized = (
            sdp(X, delta=delta, max_iter=max_iter),
            soft_impute(X, penalty, max_iter=max_iter),
        )
        assert_box_certificate(box, X, delta, 1e-4)
        assert_penalty_certificate(penalized, X, penalty, 1e-4)
    assert box.converged
    assert penalized.converged


@pytest.mark.parametrize("seed", range(100, 115))
def test_revealing_more_never_lowers_the_optimum(seed):
    X, seen, delta, rng = random_problem(seed)
    more = seen | (rng.random(X.shape) < 0.3) | (np.quantile(X, 0.8) < X)
    before, after = (sdp(np.where(mask, X, np.nan), delta=delta) for mask in (seen, more))
    assert after.objective >= before.objective * (1 - 2e-4)


def test_exact_completion_recovers_the_truth():
    truth = datasets.low_rank((80, 60), 3)[1]
    result = sdp(np.where(datasets.uneven_mask(truth.shape), truth, np.nan), delta=0, tol=1e-7)
    assert result.rank == 3
    np.testing.assert_allclose(result.to_dense(), truth, atol=1e-5)


def test_noise_sets_the_papers_delta():
    X = holed((40, 25), 2, 0.02)
    assert_box_certificate(sdp(X, noise=0.02), X, 4 * 0.02 * np.sqrt(np.log(40)), 1e-4)


def test_the_block_bound_certifies_where_the_gram_matrix_would_be_too_large(monkeypatch):
    monkeypatch.setattr(spectrum, "_LARGEST_GRAM", 10)
    X = holed((150, 120), 6, 0.05)
    box, penalized = sdp(X, noise=0.05), soft_impute(X, 2.0)
    assert box.converged
    assert penalized.converged
    assert_box_certificate(box, X, 4 * 0.05 * np.sqrt(np.log(150)), 1e-4)
    assert_penalty_certificate(penalized, X, 2.0, 1e-4)


def test_neither_threads_nor_sparse_input_change_the_result():
    X = holed((1500, 150), 3, 0.05)
    rows, cols = np.nonzero(~np.isnan(X))
    one = sdp(X, noise=0.05, tol=1e-2, n_jobs=1)
    three = sdp(sparse.coo_array((X[rows, cols], (rows, cols))), noise=0.05, tol=1e-2, n_jobs=3)
    np.testing.assert_array_equal(one.left, three.left)
    assert_box_certificate(three, X, 4 * 0.05 * np.sqrt(np.log(1500)), 1e-2)


def test_stopping_short_warns_with_the_gap():
    X = holed((40, 30), 4, 0.05)
    with pytest.warns(ConvergenceWarning, match=r"gap of \d.*max_iter"):
        assert not sdp(X, noise=0.05, max_iter=2).converged
    with pytest.warns(ConvergenceWarning, match="raise max_rank"):
        capped = soft_impute(X, 0.5, max_rank=2)
    assert capped.rank == 2
    assert_penalty_certificate(capped, X, 0.5, 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of noise and delta"),
        ({"noise": 1, "delta": 1}, "exactly one of noise and delta"),
        ({"noise": -1}, "noise=-1"),
        ({"delta": [1, 2]}, "each of the 12 columns"),
        ({"delta": 1, "tol": 0}, "tol=0"),
        ({"delta": 1, "n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sdp(PROBLEMS["tall"][0], **options)


@pytest.mark.parametrize("share", [0.0, 0.5, 1 - 1e-5, 1 - 1e-9])
def test_a_low_estimate_never_becomes_a_false_bound(share):
    cells = _unit_cells(np.random.default_rng(0).standard_normal((40, 25)))[0]
    norm = np.linalg.norm(cells.values.reshape(40, 25), 2)
    assert 1 - 1e-13 <= spectrum.norm_bound(cells, 3, 1e-4, share * norm) / norm <= 1 + 2e-6
