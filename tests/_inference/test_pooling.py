import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks import situations
from benchmarks.tables import to_cells
from rankfill import LowRankImputer, load, pool, save


def test_rubins_rules_by_hand():
    # The within variance is 2, the between variance 1, and so the total 2 + 4/3.
    found = pool([1, 2, 3], [1, 2, 3])
    assert_allclose([found.estimate, found.se**2, found.dof], [2, 10 / 3, 12.5])
    assert found.upper == pytest.approx(2 + stats.t.ppf(0.975, 12.5) * found.se)
    assert found.missing_information == pytest.approx((2 / 3 + 2 / 15.5) / (5 / 3))
    of_observed = 11 / 13 * 10 * 0.6
    small = pool([1, 2, 3], [1, 2, 3], dof=10, level=0.8)
    assert small.dof == pytest.approx(12.5 * of_observed / (12.5 + of_observed))
    assert small.lower == pytest.approx(2 - stats.t.ppf(0.9, small.dof) * small.se)


@pytest.mark.filterwarnings("error")
def test_draws_that_agree_give_the_usual_interval():
    found = pool([[5, 1]] * 4, [[4, 0]] * 4)
    assert_allclose(found.upper, [5 + 2 * stats.norm.ppf(0.975), 1])
    assert_allclose(found.missing_information, 0)


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1], [1], "at least two draws"),
        ([[1, 2]] * 2, [np.eye(2)] * 2, "its diagonal"),
        ([1, 2], [1, -1], "negative"),
        ([1, np.nan], [1, 1], "not finite in draw 1"),
        ([[1], [1, 2]], [1, 1], "as many numbers"),
    ],
)
def test_bad_results_are_refused(estimates, variances, message):
    with pytest.raises(ValueError, match=message):
        pool(estimates, variances)


def test_draws_follow_the_exact_posterior_under_monotone_holes():
    """With one incomplete column, that is the posterior of a least-squares regression."""
    X = situations.inference_table(0, 400, 3, dependent=True)[0]
    seen, design = np.isfinite(X[:, 0]), np.column_stack([X[:, 1:], np.ones(400)])
    slopes, squares = np.linalg.lstsq(design[seen], X[seen, 0])[:2]
    noise, middle = squares[0] / (seen.sum() - 3), design[~seen].mean(axis=0)
    leverage = middle @ np.linalg.solve(design[seen].T @ design[seen], middle)
    draws = LowRankImputer().fit(X).sample(X, 600)[:, ~seen, 0]
    assert draws.mean() == pytest.approx(middle @ slopes, abs=0.02)
    assert draws.mean(axis=1).var() == pytest.approx(
        noise * (leverage + 1 / (~seen).sum()), rel=0.15
    )
    assert draws.var(axis=0).mean() == pytest.approx(noise, rel=0.05)


def test_pooled_intervals_cover_under_dependent_holes():
    covered = []
    for seed in range(30):
        X, truth = situations.inference_table(seed, 150, 3, dependent=True)
        found = situations.pooled(LowRankImputer().fit(X).sample(X, 10, random_state=seed))
        covered.append((found.lower <= truth) & (truth <= found.upper))
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("d", [5, 80])
def test_draws_are_of_each_row_alone_on_any_input(d, tmp_path):
    X = situations.inference_table(0, 100, d, dependent=False)[0]
    imputer = LowRankImputer().fit(X)
    expected = imputer.sample(X, 3)
    save(imputer, tmp_path / "model")
    assert_allclose(imputer.sample(X[:7], 3), expected[:, :7], atol=1e-6)
    for table in (to_cells(X), da.from_array(X, ((30, 0, 70), -1))):
        assert_allclose(load(tmp_path / "model").sample(table, 3), expected, atol=1e-6)


def test_draws_keep_an_exact_relation_and_bear_its_rounding():
    rng = np.random.default_rng(0)
    X = situations.factor_table(200, 4, 1, 1.0, rng)[0]
    X[:, 3] = X[:, 0] + X[:, 1]
    X = situations.holed(X, 0.2, rng)
    imputer = LowRankImputer().fit(X)
    assert np.abs(imputer.sample(X.round(1), 3)).max() < 3 * np.nanmax(np.abs(X))
    draws = imputer.sample(X, 3)
    assert_allclose(draws[:, :, 3], draws[:, :, 0] + draws[:, :, 1], atol=0.05)


@pytest.mark.parametrize("rank", [0, 3])
def test_standard_errors_cover_the_zero_effects(rank):
    runs = [situations.zero_effects(seed, 100, 50, rank, 0) for seed in range(5)]
    covered, width = np.mean(runs, axis=0)
    assert covered > 0.9
    assert width < 1


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ward": rng.choice(list("abc"), 120), "g": np.arange(120) // 6})
    x, y = rng.standard_normal((2, 120))
    y += x + rng.standard_normal(20)[frame.g]
    return [frame.assign(x=x, y=y + 0.4 * rng.standard_normal(120)) for _ in range(6)]


@pytest.mark.parametrize("is_mixed", [False, True])
def test_results_are_pooled_by_name(tables, is_mixed):
    def fit(formula, table):
        return (
            smf.mixedlm(formula, table, groups="g") if is_mixed else smf.ols(formula, table)
        ).fit()

    results = [fit("y ~ x + ward" if k % 2 else "y ~ ward + x", t) for k, t in enumerate(tables)]
    slopes, errors = np.transpose([(r.params["x"], r.bse["x"]) for r in results])
    expected = pool(slopes, errors**2, dof=None if is_mixed else 116)
    assert_allclose(pool(results).table.loc["x"], expected.table.iloc[0])
    assert len(pool(results).table) == 4


def test_the_joint_test_is_d1(tables):
    results, names = [smf.ols("y ~ x + ward", t).fit() for t in tables], ["ward[T.b]", "ward[T.c]"]
    estimates = np.array([result.params[names] for result in results])
    within = np.mean([result.cov_params().loc[names, names] for result in results], axis=0)
    increase = 7 / 6 * np.trace(np.linalg.solve(within, np.cov(estimates.T))) / 2
    mean = estimates.mean(axis=0)
    statistic = mean @ np.linalg.solve(within, mean) / (2 * (1 + increase))
    p = stats.f.sf(statistic, 2, 4 + 6 * (1 + 0.8 / increase) ** 2)
    assert pool(results, dof=np.inf).test("ward")[:2] == pytest.approx((statistic, p))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, lambda rows: [*map(pd.Series, rows)]])
def test_labelled_numbers_are_matched_by_name(kind):
    pooled = pool(
        kind([{"a": 1.0, "b": 10.0}, {"b": 10.0, "a": 1.0}]), kind([{"b": 4, "a": 1}] * 2)
    )
    assert pooled.table[["estimate", "se"]].to_dict("list") == {"estimate": [1, 10], "se": [1, 2]}
    with pytest.raises(ValueError, match=r"other names.*'[bc]'"):
        pool(kind([{"a": 1, "b": 2}] * 2), kind([{"a": 1, "c": 2}] * 2))
