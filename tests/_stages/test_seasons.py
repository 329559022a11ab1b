"""Seasons of rows in time order."""

from datetime import timedelta
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from benchmarks.timed import plant, seasonal_gaps, stl_filled
from rankfill import PCR, LowRankImputer, load, save

CASES = Path(__file__).parents[1] / "cases"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def pattern(t, period):
    return np.exp(1.5 * np.sin(2 * np.pi * t / period))


def wander(n, seed=0):
    rng = np.random.default_rng(seed)
    return lfilter([0.08], [1, -0.9], rng.standard_normal(n)) + rng.normal(0, 0.1, n)


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def fitted(truth, hidden, times=None, **options):
    """Return the model and its error."""
    X = pd.DataFrame({"x": np.where(hidden, np.nan, truth)}, times)
    model = LowRankImputer(time="index", **options).fit(X)
    return model, rmse((model.transform(X)[:, 0] - truth)[hidden])


@pytest.fixture(scope="module")
def truth():
    t, hours = np.arange(720), pd.date_range("2024-03-01", periods=720, freq="h")
    columns = {"a": pattern(t, 24), "b": pattern(t + 7, 24), "flat": 0 * t}
    return pd.DataFrame(columns, hours) + np.transpose([wander(720, seed) for seed in range(3)])


@pytest.fixture(scope="module")
def X(truth):
    return truth.mask(np.tile(seasonal_gaps(720, 24, 0), (3, 1)).T)


@pytest.fixture(scope="module")
def imputer(X):
    return LowRankImputer(time="index").fit(X)


def test_solar_power_is_not_imputed_at_night():
    X, truth = (pd.read_csv(CASES / f"daily-cycle{kind}.csv") for kind in ("", ".truth"))
    model, holes = LowRankImputer(time="time").fit(X), X.solar_kw.isna()
    filled = model.transform(X).solar_kw[holes]
    assert model.periods_ == [24]
    assert rmse(filled - truth.solar_kw[holes]) < 1.8
    assert filled[truth.solar_kw == 0].max() < 0.05 * truth.solar_kw.max()


def test_a_season_beats_stl_and_its_figures_hold():
    found = []
    for seed in range(6):
        truth, hidden = (
            pattern(np.arange(600), 17) + wander(600, seed),
            seasonal_gaps(600, 17, seed),
        )
        model, error = fitted(truth, hidden)
        holed = np.where(hidden, np.nan, truth)
        lower, upper = (end[:, 0] for end in model.interval(pd.DataFrame({"x": holed})))
        stl, inside = stl_filled(holed, 17), (lower <= truth) & (truth <= upper)
        claimed = model.heldout_rmse_ * truth.std()
        found.append([error / rmse((stl - truth)[hidden]), claimed / error, inside[hidden].mean()])
        assert model.periods_ == [17]
    over_stl, claimed, covered = np.mean(found, axis=0)
    assert over_stl < 0.85
    assert 0.8 < claimed < 1.25
    assert 0.85 < covered < 0.95


def test_two_periods_at_once():
    t = np.arange(1680)
    truth = pattern(t, 12) * np.where(t % 84 < 60, 1, 0.4) + wander(t.size) / 2
    (model, both), (_, one) = (
        fitted(truth, seasonal_gaps(t.size, 24, 0), periods=periods) for periods in ("auto", [12])
    )
    assert model.periods_ == [12, 84]
    assert both < 0.6 * one


def test_a_period_that_is_no_whole_number_at_uneven_times():
    t = np.sort(np.random.default_rng(0).uniform(0, 400, 800))
    truth, hidden = pattern(t, 10.3) + wander(800), seasonal_gaps(800, 20, 0)
    model, error = fitted(truth, hidden, t)
    assert_allclose(np.multiply(model.periods_, np.median(np.diff(t))), [10.3], rtol=0.005)
    assert error < 0.3 * fitted(truth, hidden, t, periods=None)[1]


def test_a_pattern_that_drifts_is_followed():
    t = np.arange(1200)
    truth = pattern(t + 4 * np.sin(t / 200), 24) + wander(1200) / 3
    hidden = seasonal_gaps(1200, 24, 0)
    means = pd.Series(np.where(hidden, np.nan, truth)).groupby(t % 24).transform("mean")
    assert fitted(truth, hidden)[1] < 0.4 * rmse((means - truth)[hidden])


@pytest.mark.parametrize("grows", [True, False])
def test_only_a_pattern_that_grows_with_its_level_gets_a_logarithm(grows):
    t, months = np.arange(240), pd.date_range("2001-01-01", periods=240, freq="MS")
    level, season = 10 + t / 4, np.sin(2 * np.pi * t / 12) + (t % 12 == 11) + wander(240) / 3
    truth = level * np.exp(season / 4) if grows else level + 4 * season
    model, error = fitted(truth, seasonal_gaps(240, 12, 0), months)
    assert model.periods_ == [12]
    assert model._model.coding.transforms.used.tolist() == [grows]
    assert error < 0.06 * truth.std()


def test_series_without_a_season_get_none_and_the_same_fills():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        noise, n = rng.standard_t(4, (1500, 2)), (60, 300, 1500)[seed % 3]
        X = np.c_[plant(1500, 2, seed), noise[:, 0].cumsum(), noise[:, 1]][:n]
        X[rng.random(X.shape) < 0.1] = np.nan
        X = pd.DataFrame(X, pd.date_range("2020-01-01", periods=n, freq="hD"[seed % 2]))
        model = LowRankImputer(time="index", nonlinear=False).fit(X)
        assert model.periods_ == []
    without = LowRankImputer(time="index", nonlinear=False, periods=None).fit(X)
    assert_array_equal(model.transform(X), without.transform(X))


def test_an_outage_of_whole_rows_and_its_draws(truth, X, imputer):
    holes, without = X.isna().to_numpy(), LowRankImputer(time="index", periods=None).fit(X)
    ours, theirs = ((model.transform(X) - truth)[holes[:, 0]] for model in (imputer, without))
    assert (imputer.periods_, without.periods_) == ([24], [])
    assert imputer.steps_.set_index("step").kept["seasons"]
    assert rmse(ours[["a", "b"]]) < 0.25 * rmse(theirs[["a", "b"]])
    assert rmse(ours.flat) < 1.1 * rmse(theirs.flat)
    draws, (lower, upper) = imputer.sample(X, 30), imputer.interval(X)
    assert ((lower <= draws) & (draws <= upper))[:, holes].mean() == pytest.approx(0.9, abs=0.05)


def test_a_saved_model_and_dask_parts_keep_the_season(X, imputer, tmp_path):
    save(imputer, tmp_path / "model")
    loaded, lazy = load(tmp_path / "model"), dd.from_pandas(X, npartitions=3)
    assert loaded.periods_ == [24]
    assert_array_equal(loaded.transform(X), imputer.transform(X))
    filled = LowRankImputer(time="index").fit_transform(lazy).compute()
    assert_allclose(filled, imputer.transform(X), atol=0.05)


def test_predictions_use_past_cycles_and_never_the_future(truth, X):
    y, blank = truth.a + truth.flat, X.a[480:].isna()
    models = [
        PCR(time="index", periods=periods).fit(X[:480], y[:480]) for periods in ("auto", None)
    ]
    ours, theirs = (rmse((model.predict(X)[480:] - y[480:])[blank]) for model in models)
    assert ours < 0.4 * theirs
    assert_allclose(models[0].predict(X[:600]), models[0].predict(X)[:600], atol=1e-8)


@pytest.mark.parametrize(
    "periods", [[24], 24, ["1D"], ["24h"], [timedelta(days=1)], (np.timedelta64(1, "D"),)]
)
def test_a_period_in_steps_or_as_a_duration(X, periods, tmp_path):
    model = LowRankImputer(time="index", periods=periods).fit(X[["a"]][:200])
    save(model, tmp_path / "model")
    assert model.periods_ == [24]
    assert load(tmp_path / "model").fit(X[["a"]][:200]).periods_ == [24]


def test_a_year_is_twelve_months_and_a_given_period_does_no_harm():
    months, truth = pd.period_range("2001-01", periods=150, freq="M"), wander(150)
    (model, error), (_, without) = (
        fitted(truth, seasonal_gaps(150, 12, 0), months, periods=each) for each in (["1Y"], None)
    )
    assert model.periods_ == [12]
    assert error < 1.1 * without


def test_bad_periods_are_named(X):
    for options, message in (
        ({"periods": ["daily"]}, "The period 'daily' is not valid"),
        ({"periods": ["24"]}, "The period '24' is not valid"),
        ({"periods": [0]}, "The period 0 is not valid"),
        ({"periods": True}, "The period True is not valid"),
        ({"periods": ["1h"]}, "1h is 1 steps.*from 2 steps"),
        ({"periods": ["1D"], "time": "rows"}, "in steps unless the times are dates"),
        ({"periods": [24], "time": None}, "Give time too"),
    ):
        with pytest.raises(ValueError, match=message):
            LowRankImputer(**{"time": "index"} | options).fit(X)
