"""The convex program with boxes that are open on one side, against CVXPY."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfill import LowRankImputer, datasets
from rankfill._numerics.solvers.box import BoxProblem
from rankfill._numerics.solvers.sdp import certificate
from rankfill._numerics.solvers.sdp_dense import solve_dense
from rankfill._numerics.solvers.sdp_factored import FactoredRoute
from rankfill.completion import _unit_boxes, hsvt, sdp


def censored(shape, seed):
    """Return a table with holes, and limits that hide its lowest and highest cells."""
    rng = np.random.default_rng(seed)
    X, _ = datasets.low_rank(shape, 2, noise=0.05, random_state=seed)
    X[rng.random(shape) < 0.2] = np.nan
    low, high = np.nanquantile(X, [0.25, 0.9], axis=0)
    at_most, at_least = np.where(low > X, low, np.nan), np.where(high < X, high, np.nan)
    return np.where((low > X) | (high < X), np.nan, X), at_most, at_least


def intervals(shape, seed):
    """Some cells have two limits, and some have a value too."""
    rng = np.random.default_rng(seed)
    X, _ = datasets.low_rank(shape, 2, noise=0.05, random_state=seed)
    return [np.where(rng.random(shape) < 0.4, X + step, np.nan) for step in (0, 0.3, -0.2)]


PROBLEMS = {
    "tall": (censored((26, 10), 0), 0.1),
    "wide": (censored((12, 24), 1), np.linspace(0, 0.3, 24)),
    "intervals": (intervals((16, 14), 2), 0.05),
    "limits alone": ([np.full((14, 12), np.nan), *intervals((14, 12), 3)[1:]], 0.0),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_route_matches_cvxpy_and_its_certificate_holds(name):
    (X, at_most, at_least), delta = PROBLEMS[name]
    cells, unit = _unit_boxes(X, at_most, at_least)
    X, at_most, at_least, delta = (each / unit for each in (X, at_most, at_least, delta))
    low, high = np.fmax(X, at_least) - delta, np.fmin(X, at_most) + delta
    Z, floored, capped = cp.Variable(X.shape), ~np.isnan(low), ~np.isnan(high)
    boxes = [Z[floored] >= low[floored], Z[capped] <= high[capped]]
    optimum = cp.Problem(cp.Minimize(cp.normNuc(Z)), boxes).solve(cp.SCS, eps=1e-8)

    problem = BoxProblem(cells, np.full(X.shape[1], delta), 1e-6)
    route = FactoredRoute(problem, None, min(X.shape))
    dense = solve_dense(problem, route.state(), 5000)
    while route.norm is None and route.n_iter < 200:
        route.step()
    results = [certificate(problem, state) for state in (dense, route.state())]
    for result in [*results, sdp(X, delta=delta, at_most=at_most, at_least=at_least, tol=1e-6)]:
        found, Y = result.to_dense(), result.dual.toarray()
        objective = np.linalg.norm(found, "nuc")
        # A multiplier on an open side would make this NaN.
        bound = (Y * low)[Y > 0].sum() + (Y * high)[Y < 0].sum()
        violation = max(0, np.nanmax(low - found), np.nanmax(found - high))
        assert result.converged
        assert objective == pytest.approx(optimum, rel=1e-5)
        if name != "limits alone":  # which has many solutions
            assert np.linalg.norm(found - Z.value) <= 2e-3 * np.linalg.norm(Z.value)
        assert np.linalg.norm(Y, 2) <= 1 + 1e-10
        assert result.gap == pytest.approx(abs(objective - bound) / objective, abs=1e-9)
        assert result.max_violation == pytest.approx(violation, abs=1e-9)


def test_text_cells_are_limits_too_and_other_solvers_refuse_them():
    X, at_most, _ = censored((20, 8), 4)
    typed = np.where(np.isnan(at_most), X.astype(object), np.char.add("<", at_most.astype(str)))
    expected = sdp(X, delta=0.1, at_most=at_most).to_dense()
    assert_allclose(sdp(pd.DataFrame(typed), delta=0.1).to_dense(), expected, atol=1e-8)
    with pytest.raises(ValueError, match="Use sdp"):
        hsvt(pd.DataFrame(typed), 2)


def test_limits_that_cannot_hold_are_refused():
    X = np.ones((3, 2))
    with pytest.raises(ValueError, match="row 2, column 1 is within δ"):
        sdp(X, delta=0.1, at_most=[[np.nan, 5], [np.inf, 0.85], [1, 0.5]])
    with pytest.raises(ValueError, match=r"at_least must hold .* shape of X, \(3, 2\)"):
        sdp(X, delta=0.1, at_least=np.ones(2))


def test_the_imputer_gives_the_program_its_limits():
    X, _ = datasets.low_rank((120, 20), 2, noise=0.05, random_state=5)
    limits = np.quantile(X, 0.3, axis=0)
    hidden = limits >= X
    errors = [
        np.sqrt(np.mean((model.fit_transform(table) - X)[hidden] ** 2))
        for model, table in [
            (LowRankImputer(method="sdp", censored_below=limits), X),
            (LowRankImputer(method="sdp"), np.maximum(X, limits)),
        ]
    ]
    assert errors[0] < 0.5 * errors[1]
    with pytest.raises(ValueError, match="no place for cells that are beyond a limit"):
        LowRankImputer(method="hsvt", censored_below=limits).fit(X)
