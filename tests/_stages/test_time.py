"""Rows in time order."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter

from benchmarks.timed import error, gaps, interpolated, plant
from rankfill import PCR, LowRankClassifier, LowRankImputer, LowRankRegressor, load, save

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def truth():
    hours = pd.date_range("2024-01-01", periods=900, freq="h", name="when")
    return pd.DataFrame(plant(900, 8), hours, list("abcdefgh"))


@pytest.fixture(scope="module")
def lengths(truth):
    return gaps(truth.shape, "all three", 0)


@pytest.fixture(scope="module")
def X(truth, lengths):
    return truth.mask(lengths > 0)


@pytest.fixture(scope="module")
def imputer(X):
    return LowRankImputer(time="index").fit(X)


def test_fills_beat_both_sources_and_the_figures_hold():
    ratios, claims, short, long = [], [], [], []
    for seed in range(5):
        truth, lengths = pd.DataFrame(plant(700, 8, seed)), gaps((700, 8), "all three", seed)
        X, hidden = truth.mask(lengths > 0), lengths > 0
        model = LowRankImputer(time="rows", nonlinear=False).fit(X)
        ours, others = model.transform(X), (interpolated(X), LowRankImputer().fit_transform(X))
        ratios.append(error(ours, truth, hidden) / min(error(t, truth, hidden) for t in others))
        claims.append(model.heldout_rmse_ / error(ours, truth, hidden))
        lower, upper = model.interval(X)
        inside = ((lower <= truth) & (truth <= upper)).to_numpy()
        short.append(inside[hidden & (lengths < 4)].mean())
        long.append(inside[lengths > 8].mean())
    assert np.mean(ratios) < 0.8
    assert 0.75 < np.mean(claims) < 1.33
    assert np.mean([short, long], axis=1) == pytest.approx([0.9, 0.9], abs=0.05)


@pytest.mark.filterwarnings("ignore:The rows show no clear relation")
def test_a_very_smooth_trend_at_uneven_times_beats_interpolation():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, 300))
    truth = pd.DataFrame({"trend": t**2 + np.sin(t), "noise": rng.normal(size=300)}, t)
    hidden = (gaps(truth.shape, "all three", 0) > 0) & [True, False]
    X = truth.mask(hidden)
    ours = error(LowRankImputer(time="index").fit_transform(X), truth, hidden)
    assert ours < 0.5 * error(interpolated(X), truth, hidden)


def test_rows_in_no_real_order_lose_nothing(truth, lengths):
    truth = truth.sample(frac=1, random_state=0)
    X, hidden = truth.mask(lengths > 0), lengths > 0
    ours, plain = (LowRankImputer(time=time).fit_transform(X) for time in ("rows", None))
    assert error(ours, truth, hidden) < 1.05 * error(plain, truth, hidden)


def test_any_row_order_and_any_way_to_give_the_times(X, imputer):
    expected, order = imputer.transform(X), np.random.default_rng(0).permutation(len(X))
    assert_allclose(imputer.transform(X.iloc[order]), expected[order], atol=1e-6)
    assert_allclose(LowRankImputer(time="rows").fit_transform(X.to_numpy()), expected, atol=1e-6)
    frame = X.reset_index()
    model = LowRankImputer(time="when").fit(frame)
    assert model.kinds_["when"] == "time"
    assert np.isnan(model.interval(frame)[0][:, 0]).all()
    for table in (frame, frame.astype({"when": str}), pl.DataFrame(frame.to_dict("list"))):
        filled = model.transform(table)
        assert list(filled["when"]) == list(table["when"])
        assert np.abs(np.asarray(filled[list(X)]) - expected).mean() < 0.005
    assert list(model.set_output(transform="pandas").transform(frame)) == list(frame)


def test_the_series_of_a_panel_do_not_run_into_each_other(X, imputer):
    parts = {"p": X[:400], "q": X[200:700] + 3}
    panel = pd.concat(parts).sample(frac=1, random_state=0)
    filled = pd.DataFrame(imputer.transform(panel), panel.index)
    for unit, part in parts.items():
        assert_allclose(filled.loc[unit].sort_index(), imputer.transform(part), atol=1e-6)


def test_intervals_widen_inside_a_gap_and_draws_are_paths(truth, imputer):
    X = truth[:100].copy()
    X.iloc[40:61] = np.nan
    lower, upper = imputer.interval(X)
    widths = (upper - lower)[40:61]
    assert (widths[10] > 2 * np.maximum(widths[0], widths[-1])).all()
    draws = imputer.sample(X, 100)
    assert_array_equal(draws[:, :40], np.broadcast_to(X[:40], (100, 40, 8)))
    assert np.corrcoef(draws[:, 50, 0], draws[:, 51, 0])[0, 1] > 0.8
    assert np.mean((lower <= draws) & (draws <= upper), axis=0)[40:61].mean() == pytest.approx(
        0.9, abs=0.06
    )
    assert_allclose(imputer.at(X, [50], [3]), imputer.transform(X)[50, 3])


@pytest.mark.filterwarnings("ignore:The rows show no clear relation")
def test_a_spike_is_wrong_and_a_step_is_not():
    rng = np.random.default_rng(0)
    truth = lfilter([0.1], [1, -0.995], rng.standard_normal((600, 3)), axis=0)
    truth[400:, 1] += 1.5
    X = truth.copy()
    X[200, 0] -= 1.5 * np.sign(X[200, 0] - X[:, 0].mean())
    X[201, 0] = np.nan
    assert not LowRankImputer().fit(X).diagnose(X).wrong_cells[200, 0]
    model = LowRankImputer(time="rows").fit(X)
    found = model.diagnose(X)
    assert np.argwhere(found.wrong_cells).tolist() == [[200, 0]]
    assert found.expected[200, 0] == pytest.approx(truth[200, 0], abs=0.3)
    assert model.transform(X)[201, 0] == pytest.approx(truth[201, 0], abs=0.3)


def test_a_stuck_sensor_is_wrong_although_its_cells_agree_with_each_other(truth, imputer):
    X = truth.copy()
    X.iloc[300:310, 2] = truth.c.max() + 5
    assert np.argwhere(imputer.diagnose(X).wrong_cells).tolist() == [
        [i, 2] for i in range(300, 310)
    ]


def test_labels_and_amounts_follow_their_neighbours(truth):
    rng = np.random.default_rng(0)
    mode = np.repeat(rng.choice(["idle", "run", "wash"], 30), 30)
    X = truth.assign(mode=mode, a=np.exp(truth.a)).mask(rng.random((900, 9)) < 0.2)
    X.iloc[3, 1] = X.b.min() - 1
    model = LowRankImputer(
        time="index", kinds={"a": "log"}, censored_below={"b": X.b.quantile(0.1)}
    )
    filled = model.fit_transform(X)
    assert (filled["mode"] == mode)[X["mode"].isna()].mean() > 0.9
    assert filled.b.iloc[3] <= X.b.quantile(0.1)
    assert all((own.a > 0).all() and own.notna().all(axis=None) for own in model.sample(X, 2))


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor, LowRankClassifier])
def test_predictions_use_the_past_and_never_the_future(truth, X, kind, tmp_path):
    y = truth.a + truth.b
    y = y > y.median() if kind is LowRankClassifier else y
    model = kind(time="index").fit(X[:600], y[:600])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    answer = getattr(loaded, "predict_proba", loaded.predict)
    assert_allclose(answer(X[600:]), getattr(model, "predict_proba", model.predict)(X[600:]))
    assert_allclose(answer(X[600:750]), answer(X[600:])[:150], atol=1e-8)
    blank = X[600:].isna().all(axis=1).to_numpy()
    missed = [
        np.mean((own.predict(X[600:]) * 1.0 - y[600:])[blank] ** 2)
        for own in (model, kind().fit(X[:600], y[:600]))
    ]
    assert missed[0] < 0.5 * missed[1]


def test_an_unrelated_random_walk_is_not_flattered():
    scores = []
    for seed in range(5):
        X, y = plant(600, 20, seed), np.random.default_rng([seed, 1]).normal(size=600).cumsum()
        scores.append([PCR(time=time).fit(X, y).cv_r2_ for time in ("rows", None)])
    ordered, shuffled = np.median(scores, axis=0)
    assert -0.3 < ordered < 0.1 < 0.4 < shuffled


def test_a_saved_imputer_and_dask_parts_give_the_same_fills(X, imputer, tmp_path):
    expected = imputer.transform(X)
    save(imputer, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").transform(X), expected)
    lazy = dd.from_pandas(X, npartitions=5)
    assert_allclose(imputer.transform(lazy).compute(), expected, atol=1e-3)
    assert_allclose(imputer.sample(lazy, 1).compute(), imputer.sample(X, 1), atol=1e-3)
    fitted = LowRankImputer(time="rows").fit_transform(da.from_array(X.to_numpy(), (200, 8)))
    assert np.abs(fitted.compute() - expected).mean() < 1e-3
    frame = dd.from_pandas(X.reset_index(), npartitions=3)
    model = PCR(time="when").fit(frame, X.a.to_numpy())
    assert_allclose(model.predict(frame).compute(), model.predict(X.reset_index()), atol=1e-3)
    filled = LowRankImputer(time="when").fit_transform(frame).compute()
    assert list(filled["when"]) == list(X.index)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (9, 1), (12, 30)])
def test_tiny_tables_are_filled(shape):
    X = np.random.default_rng(0).normal(size=shape).cumsum(axis=0)
    X[1, 0] = np.nan
    model = LowRankImputer(time="rows").fit(X)
    assert np.isfinite([model.transform(X), *model.sample(X, 2)]).all()
    assert np.isfinite(model.transform(X[1:2])).all()


def test_bad_times_are_named(X):
    frame = X[:30].reset_index().astype({"when": str})
    for cell, message in (
        (frame.when[2], "row 7 of X repeats that in row 2"),
        ("noon", "row 7 of X, 'noon'"),
        (None, "row 7 of X is missing"),
    ):
        with pytest.raises(ValueError, match=message):
            LowRankImputer(time="when").fit(
                frame.assign(when=frame.when.mask(frame.index == 7, cell))
            )
    for table, options, message in (
        (X, {"time": "hour"}, "time='hour' is not valid"),
        (X.to_numpy(), {"time": "index"}, "is not valid"),
        (sparse.csr_array(np.eye(9)), {"time": "rows"}, "needs a dense table"),
        (X, {"time": "rows", "method": "hsvt"}, "cannot be combined"),
    ):
        with pytest.raises(ValueError, match=message):
            LowRankImputer(**options).fit(table)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_a_series_whose_steps_grow_with_it_is_transformed():
    steps = np.random.default_rng(0).standard_normal((600, 2))
    growing = np.exp(lfilter([0.3], [1, -0.97], steps[:, 0]))
    # One excursion skews the values, and leaves the steps as they are.
    even = lfilter([0.1], [1, -0.9], steps[:, 1]) + 3 * np.exp(-((np.arange(600) - 300) ** 2) / 4e3)
    model = LowRankImputer(time="rows").fit(np.column_stack([growing, even]))
    assert model._model.coding.transforms.used.tolist() == [True, False]
