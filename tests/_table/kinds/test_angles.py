"""The kind "angle"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, SparsePCA, load, regress, save
from rankfill._estimators.summary import summary_of
from rankfill._report.likely_angles import is_likely_angle
from rankfill._table.kinds.angles import turned

KINDS = {"wind": "angle"}


def rms(degrees):
    return float(np.sqrt(np.mean(np.square(degrees))))


def weather(wind, seed=0):
    """A table in which two columns follow the wind with noise, and the same with holes."""
    rng = np.random.default_rng(seed)
    east, north = np.sin(np.radians(wind)), np.cos(np.radians(wind))
    full = pd.DataFrame({"drift": east + north / 2, "wind": wind % 360, "chill": north - east / 2})
    full[["drift", "chill"]] += rng.normal(0, 0.15, (len(wind), 2))
    full["other"] = rng.normal(size=len(wind))
    return full, full.mask(rng.random(full.shape) < [0.02, 0.25, 0.02, 0.1])


def check(model, full, X, most):
    holes, truth = X.wind.isna().to_numpy(), full.wind.to_numpy()
    fills, (lower, upper) = model.transform(X)[:, 1], (end[:, 1] for end in model.interval(X))
    draws = model.sample(X, 4)[:, :, 1]
    for values in (fills, lower, upper, *draws):
        assert (values[~holes] == truth[~holes]).all()
        assert ((values >= 0) & (values < 360)).all()
    error = rms(turned(truth, fills)[holes])
    assert error < most
    assert 0.84 < np.mean(((truth - lower) % 360 <= (upper - lower) % 360)[holes]) < 0.97
    assert 0.75 < rms(turned(fills, draws)[:, holes]) / error < 1.3
    assert 0.7 < summary_of(model).angle_errors[0] / error < 1.4


@pytest.mark.parametrize(("centre", "spread"), [(0, 30), (45, 30), (200, 60), (0, 1000)])
def test_fills_intervals_and_draws_from_the_row(centre, spread):
    full, X = weather(np.random.default_rng(1).normal(centre, spread, 1500))
    check(LowRankImputer(kinds=KINDS).fit(X), full, X, 20)


def test_a_direction_that_nothing_tells():
    full, X = weather(np.random.default_rng(1).uniform(0, 360, 1500))
    X[["drift", "chill"]] = np.random.default_rng(2).normal(size=(1500, 2))
    check(LowRankImputer(kinds=KINDS).fit(X), full, X, 115)


def test_in_time_order():
    full, X = weather(np.random.default_rng(1).normal(0, 8, 1500).cumsum())
    X[["drift", "chill"]] = np.random.default_rng(2).normal(size=(1500, 2))
    check(LowRankImputer(time="rows", kinds=KINDS).fit(X), full, X, 10)


@pytest.fixture(scope="module")
def problem():
    return weather(np.random.default_rng(1).uniform(0, 360, 500))


def test_a_saved_model_sparse_and_dask_input_and_chosen_cells(problem, tmp_path):
    da = pytest.importorskip("dask.array")
    X = problem[1].to_numpy()
    model = LowRankImputer(kinds={1: "angle"}, nonlinear=False).fit(X)
    filled = model.transform(X)
    save(model, tmp_path / "model")
    assert summary_of(load(tmp_path / "model")).angle_errors == summary_of(model).angle_errors
    assert_allclose(load(tmp_path / "model").transform(X), filled)
    assert_allclose(model.at(X, *np.indices(X.shape)), filled)
    seen = np.nonzero(~np.isnan(X))
    for table in (sparse.csr_array((X[seen], seen), X.shape), da.from_array(X, (200, 4))):
        again = LowRankImputer(kinds={1: "angle"}, nonlinear=False).fit(table)
        assert_allclose(np.asarray(again.transform(table)), filled, atol=1e-5)
        assert_allclose(summary_of(again).angle_errors, summary_of(model).angle_errors, 1e-4)


def test_beside_categories_groups_and_columns_that_never_vary(problem):
    full, X = problem
    X = X.assign(side=np.where(full.wind < 180, "east", "west"), still=X.wind * 0 + 90, none=np.nan)
    X["axis"] = X.wind // 180 * 180
    kinds = dict.fromkeys(["wind", "still", "none", "axis"], "angle")
    groups = full.wind.to_numpy() // 10
    with pytest.warns(UserWarning, match="No value is observed"):
        model = LowRankImputer(kinds=kinds).fit(X, groups=groups)
    filled = model.transform(X, groups=groups)
    assert rms(turned(full.wind, filled.wind)[X.wind.isna()]) < 10
    assert_allclose(filled.still, 90)
    assert np.mean(filled["axis"] == full.wind // 180 * 180) > 0.98
    assert model.sample(X, 1, groups=groups)[0].notna().all(axis=None)
    lower, upper = model.interval(X)
    assert_allclose((upper - lower)[:, 6] % 360, 324)


def test_as_a_predictor(problem):
    full, X = problem
    radians, noise = np.radians(full.wind), np.random.default_rng(3).normal(0, 0.1, len(X))
    y = 2 * np.cos(radians) - np.sin(radians) + full.other + noise
    model = PCR(kinds=KINDS).fit(full[["wind", "other"]], y)
    assert model.coef_names_ == ["cos(wind)", "sin(wind)", "other"]
    assert_allclose(model.coef_, [2, -1, 1], atol=0.03)
    parts = np.c_[np.cos(radians), np.sin(radians), full.other]
    assert_allclose(model.predict(full[["wind", "other"]]), parts @ model.coef_ + model.intercept_)
    assert_allclose(model.coef_se_, 0.1 / np.sqrt(500 * parts.var(axis=0)), rtol=0.2)
    assert PCR(kinds=KINDS, time="rows").fit(X, y).cv_r2_ > 0.9
    is_north = np.cos(radians) > 0.5
    classifier = LowRankClassifier(kinds=KINDS).fit(full[["wind", "other"]], is_north)
    assert classifier.cv_accuracy_ > 0.95
    assert classifier.feature_importances_[0] > 0.9


def test_in_components(problem):
    full = problem[0]
    model = PCA(5, kinds=KINDS).fit(full)
    assert_allclose(
        turned(full.wind, model.inverse_transform(model.transform(full))[:, 1]), 0, 0, 1
    )
    sparse_model = SparsePCA(1, n_nonzero=2, kinds=KINDS).fit(problem[1].drop(columns="other"))
    assert "wind" in sparse_model.selected_features_[0]


def test_what_an_angle_cannot_be(problem):
    X = problem[1]
    for table, options, words in (
        (X - 180, {}, "degrees from 0 to 360"),
        (X.assign(wind=X.wind.astype(object).mask(X.wind < 9, "<9")), {}, "on a circle"),
        (X, {"noise": 1}, "An angle has no noise"),
    ):
        with pytest.raises(ValueError, match=words):
            LowRankImputer(kinds=KINDS, **options).fit(table)
    with pytest.raises(ValueError, match="does not model angles"):
        regress("drift ~ wind", X, kinds=KINDS)


def test_directions_are_recognised_and_other_numbers_are_not():
    rng = np.random.default_rng(0)
    for _ in range(20):
        walk = rng.normal(0, 25, 500).cumsum() % 360
        assert is_likely_angle("x", walk)
        assert is_likely_angle("x", np.round(walk, -1))
        assert is_likely_angle("x", rng.normal(0, 30, 300) % 360)
        uniform = rng.uniform(0, 360, 300)
        assert is_likely_angle("WindDir", uniform)
        for name, values in (
            ("x", uniform),
            ("redirects", uniform),
            ("direction", rng.integers(1, 9, 300) * 1.0),
            ("x", rng.exponential(70, 300).clip(max=360)),
            ("x", rng.normal(0, 20, 500).cumsum().clip(0, 360)),
            ("x", rng.normal(350, 4, 300).clip(max=360) * (rng.random(300) > 0.1)),
            ("x", np.where(rng.random(300) < 0.5, rng.uniform(0, 9, 300), rng.normal(320, 5, 300))),
            ("day", np.arange(1100) % 365 + 1.0),
        ):
            assert not is_likely_angle(name, values)
