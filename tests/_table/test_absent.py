"""The rows that a regular grid lacks, and the gaps that `max_gap` leaves empty."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import LowRankImputer, load, save
from rankfill._table.absent import absent_rows
from rankfill._table.timeline import Timeline, as_numbers

HOURS = pd.date_range("2024-01-01", periods=24 * 35, freq="h")
MONTHS = pd.date_range("2010-01-01", periods=160, freq="MS")
GRIDS = {
    "days": pd.date_range("2024-01-01", periods=90),
    "hours": HOURS,
    "business days": pd.bdate_range("2024-01-01", periods=90),
    "Sunday to Thursday": pd.bdate_range("2024-01-01", periods=90) - pd.Timedelta(days=1),
    "opening hours": HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17) & (HOURS.day_of_week < 5)],
    "four weeks": pd.date_range("2024-01-01", periods=90, freq="28D"),
    "months": MONTHS,
    "mid-month": MONTHS + pd.Timedelta(days=14, hours=12),
    "month ends": pd.date_range("2010-01-31", periods=90, freq="ME"),
    "summers": MONTHS[(MONTHS.month > 3) & (MONTHS.month < 11)],
    "quarters": pd.date_range("2000-01-01", periods=90, freq="QS"),
    "years": pd.date_range("1930-01-01", periods=90, freq="YS"),
    "numbers": pd.Index(np.arange(1900, 1990)),
    "tenths": pd.Index(np.round(np.arange(90) * 0.1, 1)),
    "durations": pd.timedelta_range(0, periods=90, freq="15min"),
}


def absent_from(times, units=None):
    are_dates = isinstance(times, pd.DatetimeIndex)
    return absent_rows(Timeline.of(as_numbers(times), units, str, are_dates))


@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_lacks_what_was_taken_out_and_nothing_else(name):
    grid, taken = GRIDS[name], [3, 20, 21, 22, 23, 24, 25, 26, 27, 28, 61]
    assert absent_from(grid).times.size == 0
    assert_allclose(absent_from(grid.delete(taken)).times, as_numbers(grid[taken]), rtol=0)


def test_jitter_and_summer_time_leave_a_grid():
    rng, taken = np.random.default_rng(0), [10, 50, 51, 150]
    logger = HOURS[:200] + pd.to_timedelta(rng.integers(-20, 20, 200), "s")
    for grid in (logger, pd.date_range("2024-01-01", periods=200, tz="Europe/Paris")):
        assert_allclose(absent_from(grid.delete(taken)).times, as_numbers(grid[taken]), 0, 100)


def test_uneven_times_are_no_grid():
    rng = np.random.default_rng(0)
    for times in (
        pd.Index(rng.exponential(size=200).cumsum()),
        pd.Index([0, 7, 14, 30, 60, 90, 180, 365]),
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1, 30, 200).cumsum(), "D"),
        # One mistyped year must not ask for billions of rows.
        pd.date_range("2024", periods=99, freq="s").append(pd.DatetimeIndex(["2204-01-01"])),
        pd.Index([1.0]),
    ):
        assert absent_from(times) is None


def test_each_series_of_a_panel_has_its_own_ends():
    absent = absent_from(pd.Index([1, 2, 3, 5, 10, 11, 14, 15]), np.repeat([0, 1], 4))
    assert absent.times.tolist() == [4, 12, 13]
    assert absent.after.tolist() == [2, 5, 5]


@pytest.fixture(scope="module")
def gapped():
    """A shuffled panel, its long gaps under a limit of 3 rows, and a model with that limit."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)).cumsum(axis=0), columns=["a", "b"])
    X["mode"] = np.repeat(rng.choice(["idle", "run"], 20), 10)
    X.index = pd.MultiIndex.from_product([["north", "south"], range(100)])
    short, long = np.zeros((2, 200, 3), bool)
    # The second of these spans the two series.
    short[10:13, 0] = short[97:103, 0] = short[60, 2] = True
    long[30:34, 0] = long[:4, 1] = long[195:, 1] = long[120:130, 2] = long[150, 0] = True
    rows = rng.permutation(np.setdiff1d(np.arange(200), [151, 152, 153]))
    X = X.mask(short | long).iloc[rows]
    return X, long[rows], LowRankImputer(time="index", max_gap=3).fit(X)


def test_long_gaps_stay_empty_in_every_result(gapped, tmp_path):
    X, long, model = gapped
    save(model, tmp_path / "model")
    model = load(tmp_path / "model")
    for table in (model.transform(X), model.denoise(X), *model.sample(X, 2)):
        assert_array_equal(table.isna(), long)
    for end in model.interval(X):
        assert_array_equal(np.isnan(end[:, :2]), long[:, :2])
    assert_array_equal(pd.isna(model.at(X, *np.indices(X.shape))), long)
    assert_array_equal(np.isnan(model.label_probabilities(X, "mode")[:, 0]), long[:, 2])
    whole = load(tmp_path / "model").set_params(max_gap=None).transform(X)
    assert whole.mask(long).equals(model.transform(X))


def test_long_gaps_in_dask_and_polars(gapped):
    dd = pytest.importorskip("dask.dataframe")
    X = gapped[0].loc["south"].sort_index().rename_axis("t").reset_index()
    model = LowRankImputer(time="t", max_gap=3).fit(X)
    expected, lazy = model.transform(X).isna(), dd.from_pandas(X, npartitions=4)
    assert expected.sum().tolist() == [0, 1, 5, 10]
    assert_array_equal(model.transform(lazy).compute().isna(), expected)
    assert_array_equal(model.sample(lazy, 1)[0].compute().isna(), expected)
    assert_array_equal(np.isnan(model.interval(lazy)[0][:, 1:3].compute()), expected[["a", "b"]])
    assert_array_equal(pd.isna(model.at(lazy, *np.indices(X.shape))), expected)
    assert_array_equal(model.transform(pl.from_pandas(X)).to_pandas().isna(), expected)


def test_a_bad_limit_is_refused(gapped):
    with pytest.raises(ValueError, match="Give time too"):
        LowRankImputer(max_gap=3).fit(gapped[0])
    with pytest.raises(ValueError, match="max_gap"):
        LowRankImputer(time="index", max_gap=2.5).fit(gapped[0])
