"""Late starts, early ends, and predictions for later times."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.timed import end_case, plant
from rankfill import PCR, LowRankImputer, load, save
from rankfill._estimators.summary import summary_of
from rankfill._stages.time.gaps import distances
from rankfill._table.timeline import Timeline

CASES = Path(__file__).parents[1] / "cases"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def walks(n, d, seed):
    return pd.DataFrame(np.random.default_rng(seed).standard_normal((n, d)).cumsum(axis=0))


def steady(n, d, seed):
    """Columns whose relation holds at all times."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(0, 0.3, (n, d)))


def test_distances_stop_at_the_ends_of_a_series():
    timeline = Timeline.of(np.array([0, 1, 4, 6, 0, 2.0]), np.array([0, 0, 0, 0, 1, 1]), str)
    holes = np.array([[1, 0, 1, 1, 1, 0]], bool).T
    back, on = distances(holes, timeline.window(np.arange(6), 1))[..., 0]
    assert back.tolist() == [np.inf, 0, 3, 5, np.inf, 0]
    assert on.tolist() == [1, 0, np.inf, np.inf, 2, 0]


def test_a_late_start_has_an_unknown_error_and_wide_intervals(tmp_path):
    X, truth = (
        pd.read_csv(CASES / f"late-start{kind}.csv", index_col=0) for kind in ("", ".truth")
    )
    with pytest.warns(UserWarning, match="'q' have a gap too long.*is unknown"):
        model = LowRankImputer(time="index").fit(X)
    assert np.isnan(model.heldout_rmse_)
    (lower, upper), holes = model.interval(X), X.isna().to_numpy()
    assert ((lower <= truth) & (truth <= upper)).to_numpy()[holes].mean() > 0.8
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").interval(X), (lower, upper))
    assert_allclose(model.interval(dd.from_pandas(X, npartitions=3))[1].compute(), upper)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_walks_are_not_trusted_and_a_steady_relation_is():
    covered, unknown, *_ = np.mean([end_case(walks(100, 3, s), 0, s % 2) for s in range(12)], 0)
    assert covered > 0.8
    assert unknown == 1
    covered, *_, error, width = np.mean(
        [end_case(steady(200, 4, s), 0, s % 2) for s in range(4)], 0
    )
    assert error < 0.36
    assert covered > 0.85
    # Normal errors need 3.3.
    assert width < 4.2


@pytest.mark.filterwarnings("error:.*too long")
def test_an_end_that_can_be_imitated_gets_an_honest_figure():
    squares = []
    for seed in range(10):
        X = (truth := walks(120, 3, seed)).copy()
        X.loc[100:, 0] = np.nan
        model = LowRankImputer(time="rows", nonlinear=False).fit(X)
        error = np.mean((model.transform(X) - truth)[0][100:] ** 2)
        squares.append([(model.heldout_rmse_ * X[0].std()) ** 2, error])
    claimed, true = np.transpose(squares) ** 0.5
    assert np.mean(claimed > true / 2) >= 0.9
    assert np.median(claimed / true) < 2.5


def test_a_sensor_that_is_dead_in_all_later_rows():
    covered = []
    for seed in range(8):
        truth = walks(200, 3, seed)
        model, later = LowRankImputer(time="index").fit(truth[:100]), truth[100:].copy()
        later[0] = np.nan
        lower, upper = (end[:, 0] for end in model.interval(later))
        covered.append(np.mean((lower <= truth[0][100:]) & (truth[0][100:] <= upper)))
        assert (upper - lower)[-1] > (upper - lower)[0]
    assert np.mean(covered) > 0.75


@pytest.mark.parametrize("time", ["index", "rows"])
def test_intervals_of_predictions_widen_only_for_a_relation_that_drifts(time, tmp_path):
    found = {}
    for make, count in ((walks, 30), (steady, 6)):
        for seed in range(count):
            y = (X := make(120, 5, seed)).pop(0).to_numpy()
            model = PCR(time=time).fit(X[:80], y[:80])
            lower, upper = model.predict_interval(X[80:])
            inside, widths = (lower <= y[80:]) & (y[80:] <= upper), upper - lower
            found.setdefault(make, []).append([inside.mean(), widths[-8:].sum() / widths[:8].sum()])
    (covered, growth), (of_steady, without) = (np.mean(each, axis=0) for each in found.values())
    assert min(covered, of_steady) > 0.8
    assert without < 1.1 < 1.3 < growth
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_interval(X[80:]), (lower, upper))


def test_the_label_error_is_that_of_the_fills():
    rng = np.random.default_rng(0)
    for length, expected in ((60, 0.02), (1, 2 / 3)):
        mode = np.repeat(rng.choice(["idle", "run", "wash"], 900 // length), length)
        X = pd.DataFrame(plant(900, 3), columns=list("abc")).assign(mode=mode)
        X = X.mask(rng.random(X.shape) < 0.15)
        model = LowRankImputer(time="rows").fit(X)
        wrong = (model.transform(X)["mode"] != mode)[X["mode"].isna()].mean()
        assert summary_of(model).label_error == pytest.approx(wrong, abs=0.02 + expected / 8)
        assert wrong == pytest.approx(expected, abs=0.02 + expected / 8)


@pytest.mark.filterwarnings("error:.*column means")
def test_only_fills_that_are_like_column_means_are_called_so():
    rng = np.random.default_rng(0)
    noise, holes = rng.standard_normal((600, 3)), rng.random((600, 3)) < 0.1
    smooth = np.sin(np.outer(np.arange(600), [0.11, 0.23, 0.37])) + noise / 20
    LowRankImputer(time="rows", periods=None).fit(np.where(holes, np.nan, smooth))
    with pytest.warns(UserWarning, match="little more than column means"):
        LowRankImputer(time="rows").fit(np.where(holes, np.nan, noise))
