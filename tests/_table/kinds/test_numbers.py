"""Bounds, whole values and working scales."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from benchmarks.tables import to_cells
from rankfill import PCA, PCR, LowRankImputer, SparsePCA, datasets

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

KINDS = {"titre": "log", "percent": (0, 100), "visits": "count", "stage": "ordinal"}


def answers(imputer, X):
    """The fills, the two ends and three draws, each as a frame."""
    tables = [imputer.transform(X), *imputer.interval(X, 0.99), *imputer.sample(X, 3)]
    return [pd.DataFrame(table, columns=X.columns) for table in tables]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def lognormal(seed, n=300, d=8, spread=1.0):
    logs = datasets.low_rank((n, d), 2, noise=0.2, random_state=seed)[0]
    full = np.exp(spread * logs + 3)
    return full, np.where(datasets.rate_mask(full.shape, 0.8, random_state=seed), full, np.nan)


@pytest.mark.parametrize("method", ["auto", "soft_impute"])
def test_asked_kinds_hold_in_every_answer(mixed_problem, method):
    X = mixed_problem()[1].select_dtypes("number")
    imputer = LowRankImputer(kinds=KINDS | {"rain": "positive"}, method=method).fit(X)
    assert imputer.kinds_.items() >= KINDS.items()
    # Rows far outside the training data push against every bound.
    X = pd.concat(
        [X, X.assign(level=X["level"] * 8, height=X["height"] * 5 - 680)], ignore_index=True
    )
    filled, lower, upper, *_ = tables = answers(imputer, X)
    for table in tables:
        pd.testing.assert_frame_equal(table.where(X.notna()), X)
        assert (table["titre"] > 0).all()
        assert (table[["rain", "visits"]] >= 0).all(axis=None)
        assert table["percent"].between(0, 100).all()
        assert (table["visits"] % 1 == 0).all()
        assert set(table["stage"]) == {1, 2, 4, 8}
    assert ((lower <= filled) & (filled <= upper)).all(axis=None)
    rows, columns = np.indices(X.shape)
    assert_allclose(imputer.at(X, rows, columns), filled)


def test_unasked_numbers_keep_their_sign_and_their_few_values(mixed_problem):
    X = mixed_problem()[1].select_dtypes("number")
    imputer = LowRankImputer().fit(X)
    assert imputer.kinds_ == dict.fromkeys(X, "positive") | {"level": "real", "stage": (1, 8)}
    filled, _, _, *draws = tables = answers(imputer, X)
    for table in tables:
        assert (table[["titre", "percent", "height"]] > 0).all(axis=None)
        assert (table[["rain", "visits"]] >= 0).all(axis=None)
        assert table["stage"].between(1, 8).all()
    assert filled["stage"].nunique() > 20
    assert all(set(table["stage"]) == {1, 2, 4, 8} for table in draws)
    for plain in (LowRankImputer(kinds="real"), LowRankImputer(method="soft_impute")):
        assert plain.fit(X).interval(X)[0][:, 2].min() < 0
        assert set(plain.kinds_.values()) == {"real"}


def test_draws_at_a_bound_keep_the_columns_mean(mixed_problem):
    full = mixed_problem(3000)[0][["level", "rain", "stage"]].assign(
        stage=lambda t: t["stage"] == 8
    )
    X = full.astype(float).mask(np.random.default_rng(0).random(full.shape) < [0, 0.5, 0.5])
    drawn = LowRankImputer().fit(X).sample(X, 10).mean(axis=(0, 1))
    assert_allclose(drawn[1:], full.mean().iloc[1:], rtol=0.08)


def test_a_lognormal_table_is_filled_about_as_if_its_logarithms_were_asked_for():
    errors, covered = [], []
    for seed in range(4):
        full, X = lognormal(seed)
        models = [LowRankImputer(kinds=k, nonlinear=False).fit(X) for k in ("auto", "log", "real")]
        errors.append([rms((m.transform(X) - full) / full.std(axis=0)) for m in models])
        (lower, upper), holes = models[0].interval(X), np.isnan(X)
        middle = models[0].transform(X)
        assert np.median((upper - middle)[holes] / (middle - lower)[holes]) > 1.15
        covered.append(((lower <= full) & (full <= upper))[holes].mean())
        assert_allclose(models[0].mean_, full.mean(axis=0), rtol=0.25)
    auto, log, real = np.mean(errors, axis=0)
    assert auto < min(1.15 * log, 0.7 * real)
    assert 0.86 < np.mean(covered) < 0.94


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e120, 0), (-3, 0), (1, -5000)])
def test_the_working_scale_is_free_of_units(factor, shift):
    X = lognormal(0)[1] - 1000
    imputer = LowRankImputer().fit(X)
    assert imputer._model.coding.transforms.used.all()
    again = LowRankImputer().fit_transform(X * factor + shift)
    # A mirrored column has the same working values, so even its errors are the same.
    assert rms((again - shift) / factor - imputer.transform(X)) < 0.01 * np.nanstd(X)


def test_a_total_of_skewed_parts_mostly_stays_exact_beside_logarithms():
    found = []
    for seed in range(5):
        parts = np.random.default_rng(seed).lognormal(size=(400, 3))
        others, holed = lognormal(seed, 400)
        full = np.column_stack([parts, parts.sum(axis=1), others])
        X = np.column_stack([full[:, :4], holed])
        X[np.arange(200), np.arange(200) % 4] = np.nan
        fills = [LowRankImputer(kinds=kind).fit_transform(X) for kind in ("auto", "real")]
        errors, plain = (fills - full) / full.std(axis=0)
        found.append([rms(errors[:, :4]), rms(errors[:, 4:]) / rms(plain[:, 4:])])
    # One very large value can mislead the choice, as it does in about one table in ten.
    assert (np.sort(found, axis=0)[-2] < [0.01, 0.8]).all()


@pytest.mark.parametrize("seed", range(3))
def test_normal_and_exactly_linear_tables_get_no_scale(seed):
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal((100, 3)) @ rng.standard_normal((3, 30)) + 50
    linear = rng.lognormal(size=(150, 3)) @ rng.uniform(size=(3, 15))
    for full in (normal + rng.standard_normal(normal.shape), linear):
        X = np.where(rng.random(full.shape) < 0.2, np.nan, full)
        assert_allclose(*(LowRankImputer(kinds=k).fit_transform(X) for k in ("auto", "real")))


def test_sparse_and_dask_tables_get_the_same_scales():
    X = lognormal(1, 150, 5)[1]
    expected = LowRankImputer().fit_transform(X)
    for table in (to_cells(X), da.from_array(X, (80, -1))):
        assert_allclose(LowRankImputer().fit(table).transform(table), expected, rtol=1e-3)


@pytest.mark.parametrize("make", [PCA, lambda **more: SparsePCA(2, n_nonzero=3, **more)])
def test_components_are_of_the_logarithms_only_if_asked(make):
    full, X = lognormal(0, 100, 6)
    model, of_logs = make(kinds="log").fit(X), make().fit(np.log(X))
    assert_allclose(model.components_, of_logs.components_, atol=1e-6)
    scores = model.transform(X)
    assert_allclose(
        np.log(model.inverse_transform(scores)), of_logs.inverse_transform(scores), 1e-6
    )
    assert_allclose(make().fit(full).components_, make(kinds="real").fit(full).components_)


def test_a_log_target_is_predicted_and_scored_in_its_own_units():
    rng = np.random.default_rng(0)
    full = datasets.low_rank((4500, 6), 2, noise=0.3)[0]
    y = np.exp(8 + 0.5 * full[:, 0] + 0.4 * rng.standard_normal(4500))
    X = np.where(rng.random(full.shape) < 0.3, np.nan, full)
    model = PCR(target_kind="log").fit(X[:1500], y[:1500])
    assert_allclose(model.coef_, PCR().fit(X[:1500], np.log(y[:1500])).coef_)
    predicted, (lower, upper), new = (
        model.predict(X[1500:]),
        model.predict_interval(X[1500:]),
        y[1500:],
    )
    # The median would be 8% too low.
    assert abs(predicted.mean() / new.mean() - 1) < 0.03
    assert 0.87 < np.mean((lower <= new) & (new <= upper)) < 0.93
    assert (upper - predicted > predicted - lower).all()
    assert abs(model.cv_r2_ - r2_score(new, predicted)) < 0.07
    assert_allclose(model.cv_observed_, y[:1500])


def test_a_regression_takes_its_fills_within_the_bounds(mixed_problem):
    full, holed = mixed_problem()
    X, kinds = (
        holed[["height", "rain", "stage", "percent"]],
        {"percent": (0, 100), "stage": "ordinal"},
    )
    model = PCR(kinds=kinds).fit(X, full["level"])
    filled = LowRankImputer(kinds="real", nonlinear=False).fit_transform(X)
    assert filled[:, 1].min() < 0
    filled[:, 1], filled[:, 3] = filled[:, 1].clip(0), filled[:, 3].clip(0, 100)
    filled[:, 2] = np.array([1, 2, 4, 8])[np.digitize(filled[:, 2], [1.5, 3, 6])]
    assert_allclose(model.predict(X), filled @ model.coef_ + model.intercept_)


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"rain": "log"}, "'rain' cannot have the kind.*above 0.*from 0 to"),
        ({"level": "positive"}, "'level'.*at least 0"),
        ({"titre": "count"}, "'titre'.*not all whole"),
        ({"height": (0, 100)}, "'height'.*from 0 to 100"),
        ({"titre": "category"}, "'titre'.*ids or free text"),
        ({"rian": "log"}, "'rian', which X lacks"),
        ({0: "log"}, "column names"),
        ({"rain": "logs"}, "'logs' of column 'rain'.*'log'"),
        ((5, 1), "low below high"),
        (["log"] * 7, "give a mapping"),
    ],
)
def test_a_kind_that_cannot_be_is_named(mixed_problem, kinds, message):
    with pytest.raises(ValueError, match=message):
        LowRankImputer(kinds=kinds).fit(mixed_problem(60)[1].select_dtypes("number"))


def test_a_logarithms_noise_is_in_the_tables_units():
    full, X = lognormal(0, 100, 5)
    found = LowRankImputer(kinds="log").fit(X).noise_
    assert_allclose(found / np.exp(np.log(full).mean(axis=0)), 0.2, rtol=0.4)
    fills = [
        LowRankImputer(kinds="log", noise=found * f).fit_transform(X * f) / f for f in (1, 1e6)
    ]
    assert_allclose(*fills, rtol=1e-4)
    assert rms(np.log(fills[0] / full)) < 0.2
    with pytest.warns(UserWarning, match="Without centring"):
        LowRankImputer(kinds="log", center=False).fit(X)
    model = PCR(target_kind="log").fit(X[:, 1:], full[:, 0])
    assert np.isfinite(
        [model.predict(far := full[:, 1:] * 1e6), *model.predict_interval(far)]
    ).all()


def test_a_value_without_a_logarithm_is_refused_in_new_rows_and_targets():
    full, X = lognormal(0, 40, 4)
    imputer, new = LowRankImputer(kinds={-1: "log"}).fit(X), full.copy()
    new[7, 0] = -1
    assert_array_equal(imputer.transform(new), new)
    new[5, 3] = 0
    with pytest.raises(ValueError, match=r"Column 3 .* holds 0 in row 5"):
        imputer.transform(new)
    with pytest.raises(ValueError, match=r"'y' .* holds -1"):
        PCR(target_kind="log").fit(X, new[:, 0])
