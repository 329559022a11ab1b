"""Units that share their times."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.timed import panel_case, simplex_weights, simulated_panel, synthetic_differences
from rankfill import LowRankImputer, load, save

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def long_form(wide):
    index = pd.MultiIndex.from_product(wide.axes, names=["unit", "year"])
    return pd.DataFrame({"x": wide.to_numpy().ravel()}, index)


def uses_other_units(model):
    return model.steps_.set_index("step").kept.get("other units", False)


@pytest.fixture(scope="module")
def truth():
    return long_form(simulated_panel(20, 30, 1))


@pytest.fixture(scope="module")
def X(truth):
    X = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.05)
    X.iloc[22:30] = np.nan
    return X


@pytest.fixture(scope="module")
def imputer(X):
    return LowRankImputer(time="index").fit(X)


def test_long_form_is_as_good_as_wide_and_its_figures_hold():
    found = []
    for seed in range(1, 7):
        wide, hidden = simulated_panel(30, 28, seed), np.zeros((30, 28), bool)
        hidden[:3, 21:] = True
        found.append(panel_case(wide, hidden))
    long, wide, claimed, covered = np.mean(found, axis=0)
    assert long < wide
    assert 0.75**2 < claimed / long < 1.33**2
    assert 0.83 < covered < 0.97


def test_a_shock_to_the_other_units_moves_the_fills_with_it(X, imputer):
    unit, year = (X.index.get_level_values(level) for level in (0, 1))
    shocked = X.sub(5.0 * ((unit > 0) & (year >= 22)), axis=0)
    assert uses_other_units(imputer)
    for model in (imputer, LowRankImputer(time="index").fit(shocked)):
        moved = (model.transform(shocked) - imputer.transform(X))[22:30]
        assert moved.mean() == pytest.approx(-5, abs=2)


def test_a_unit_follows_those_that_it_resembles():
    rng = np.random.default_rng(0)
    paths = np.repeat(rng.standard_normal((3, 40)).cumsum(axis=1), 20, axis=0)
    X = long_form(pd.DataFrame(paths + rng.normal(0, 0.1, paths.shape)))
    X.iloc[30:40] = np.nan
    assert_allclose(
        LowRankImputer(time="index").fit_transform(X)[30:40, 0], paths[0, 30:], atol=0.4
    )


def test_units_that_share_nothing_are_left_apart():
    X = long_form(pd.DataFrame(np.random.default_rng(0).standard_normal((20, 40)).cumsum(axis=1)))
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    model = LowRankImputer(time="index").fit(X)
    assert "other units" in list(model.steps_.step)
    assert not uses_other_units(model)
    assert_allclose(model.transform(X)[:40], model.transform(X[:40]))


def test_units_without_common_times_or_alone_are_filled(truth, X, imputer):
    years = X.index.get_level_values(1) + np.random.default_rng(0).random(len(X)) / 2
    apart = X.set_axis(pd.MultiIndex.from_arrays([X.index.get_level_values(0), years]))
    assert "other units" not in list(LowRankImputer(time="index").fit(apart).steps_.step)
    assert_allclose(imputer.transform(apart)[:30], imputer.transform(apart[:30]))
    widths = [np.subtract(*imputer.interval(rows)[::-1])[29] for rows in (X, X[:30])]
    assert widths[0] < widths[1] / 2


def test_an_unbalanced_panel_with_an_empty_year_and_an_empty_unit(truth, X):
    unit, year = (X.index.get_level_values(level) for level in (0, 1))
    kept = (year >= unit // 2) & (np.random.default_rng(0).random(len(X)) > 0.05)
    X, truth = X.mask(pd.Series((year == 15) | (unit == 7), X.index))[kept], truth[kept]
    model = LowRankImputer(time="index").fit(X)
    (lower, upper), holes = model.interval(X), X.isna().to_numpy()
    assert uses_other_units(model)
    assert ((lower <= truth) & (truth <= upper)).to_numpy()[holes].mean() > 0.75


def test_any_row_order_a_saved_model_dask_parts_and_draws(X, imputer, tmp_path):
    expected, order = imputer.transform(X), np.random.default_rng(0).permutation(len(X))
    assert_allclose(imputer.transform(X.iloc[order]), expected[order], atol=1e-8)
    save(imputer, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").transform(X), expected)
    parts = [X[start : start + 140] for start in range(0, len(X), 140)]
    lazy = dd.from_map(lambda part: part, parts, meta=X[:0])
    assert_allclose(imputer.transform(lazy).compute(), expected, atol=1e-8)
    assert_allclose(LowRankImputer(time="index").fit_transform(lazy).compute(), expected, atol=1e-3)
    draws, (lower, upper) = imputer.sample(X, 100)[:, 22:30], imputer.interval(X)
    assert ((lower[22:30] <= draws) & (draws <= upper[22:30])).mean() == pytest.approx(
        0.9, abs=0.07
    )


def test_the_benchmarks_synthetic_differences():
    cp = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(0)
    features, targets, weights = rng.normal(size=(12, 6)), rng.normal(size=12), cp.Variable(6)
    loss = (
        cp.sum_squares(features @ weights + cp.Variable() - targets) + cp.sum_squares(weights) / 2
    )
    cp.Problem(cp.Minimize(loss), [weights >= 0, cp.sum(weights) == 1]).solve()
    assert_allclose(simplex_weights(features, targets, 0.5), weights.value, atol=1e-4)
    additive = np.add.outer(rng.normal(size=7), rng.normal(size=10))
    assert_allclose(
        synthetic_differences(additive[1:], additive[0, :6]), additive[0, 6:], atol=1e-4
    )
