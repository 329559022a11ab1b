import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rankfill
from benchmarks import inference, inference_cases
from rankfill import LowRankImputer
from rankfill._inference.chained.basis import Indicators, Scales
from rankfill._inference.chained.normal import Normal
from rankfill._inference.chained.tilted import Tilted

WIDE_OPEN = np.array([-np.inf, np.inf])


@pytest.fixture(scope="module")
def design():
    return sm.add_constant(np.random.default_rng(0).standard_normal((3000, 2)).clip(-3, 3))


def fitted_draws(family, values, design, count, ends=WIDE_OPEN):
    parameters = None
    # Each fit stops within a fraction of a standard error.
    for _ in range(3):
        parameters = family.fit(values, design, np.ones(len(values)), parameters, None)
    levels = (np.arange(count) + np.random.default_rng(2).random((len(values), count))) / count
    return family.draw(parameters, design, levels, np.tile(ends, (len(values), 1)))


def test_the_tilt_of_labels_is_multinomial_regression(design):
    logits = design @ [[0, 0.5, -1], [0, 1, 0], [0, -0.5, 1]]
    labels = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1) * 1.0
    draws = fitted_draws(Tilted.of_levels(Indicators.of(labels), labels, 1.0), labels, design, 500)
    shares = (draws[..., None] == np.arange(3)).mean(axis=1)
    assert_allclose(shares, sm.MNLogit(labels, design).fit(disp=0).predict(), atol=0.005)


def test_the_tilt_of_a_skewed_number_keeps_its_moments(design):
    rng = np.random.default_rng(1)
    x = rng.gamma(2, np.exp(0.3 * design[:, 1])) * (rng.random(3000) < 0.7)
    draws = fitted_draws(
        Tilted.of_numbers(Scales.of(x), x, np.array([0, np.inf]), 0.9), x, design, 200
    )
    assert_allclose(draws.mean(axis=1) @ design / 3000, x @ design / 3000, atol=0.02)
    assert draws.std() == pytest.approx(x.std(), rel=0.03)
    assert np.mean(draws == 0) == pytest.approx(np.mean(x == 0), abs=0.02)


def test_normal_draws_beyond_a_limit_are_truncated(design):
    x = design @ [1, 1, 0] + np.random.default_rng(1).standard_normal(3000)
    fit = sm.OLS(x, design).fit()
    draws = fitted_draws(Normal(Scales.of(x), 0), x, design, 2000, np.array([-np.inf, 0]))
    means, spread = fit.fittedvalues, fit.scale**0.5
    expected = stats.truncnorm.mean(-np.inf, -means / spread, means, spread)
    assert draws.max() <= 0
    assert_allclose(draws.mean(axis=1), expected, atol=0.06)


@pytest.mark.parametrize("name", ["200 × 80", "lognormal", "a square as a column"])
def test_draws_keep_a_slope(name):
    runs = inference.by_ours(
        inference.by_sample, inference_cases.sample_cases(None)[name], range(8)
    )
    found = pd.concat([run["found"].iloc[:1] for run in runs])
    assert abs(np.mean((found.estimate - found.estimate_full) / found.truth)) < 0.1


@pytest.fixture(scope="module")
def smokers():
    """Most amounts are 0, and the others are round numbers with a long tail."""
    rng = np.random.default_rng(0)
    age, smokes = rng.uniform(18, 90, 1500).round(), 1.0 * (rng.random(1500) < 0.25)
    amounts = smokes * np.ceil(rng.gamma(2, 1 + age / 100, (2, 1500))) * 5
    full = pd.DataFrame({"age": age, "smokes": smokes, "weekday": amounts[0]})
    full["weekend"], full["sex"] = (amounts[0] + amounts[1]) / 2, rng.choice(["f", "m"], 1500)
    X = full.mask(rng.random(full.shape) < 0.25)
    return full, X, LowRankImputer().fit(X)


def test_draws_have_the_observed_tails(smokers):
    full, X, model = smokers
    drawn = pd.concat(model.sample(X, 20))
    assert set(drawn.smokes) == {0, 1}
    assert 0 <= drawn.weekday.min() < drawn.weekday.max() < 1.5 * X.weekday.max()
    assert np.mean(drawn.weekday == 0) == pytest.approx(np.mean(full.weekday == 0), abs=0.02)
    amounts = ["smokes", "weekday", "weekend"]
    assert_allclose(drawn[amounts].cov(), full[amounts].cov(), rtol=0.1)


def test_draws_survive_a_file_and_a_pickle(smokers, tmp_path):
    _, X, model = smokers
    rankfill.save(model, path := tmp_path / "model.npz")
    expected = model.sample(X, 2)
    for copy in (rankfill.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.sample(X, 2), expected)
    assert b"DeferredSamplers" not in pickle.dumps(model)


def test_a_new_limit_is_kept_where_the_training_rows_had_none(smokers):
    _, X, model = smokers
    new = X[:3].assign(weekday=[">500", "<3", ">20"])
    for table in model.sample(new, 5):
        assert (table.weekday.astype(float) * [1, -1, 1] >= [500, -3, 20]).all()


def test_a_new_fit_forgets_the_old_equations(smokers):
    full, X, model = smokers
    again, fresh = deepcopy(model).fit(full[:200]), LowRankImputer().fit(full[:200])
    assert_array_equal(again.sample(X[:20], 2), fresh.sample(X[:20], 2))
