"""The parser of times."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from rankfill import LowRankImputer
from rankfill._table.calendars import read_times

DAYS = pd.date_range("2015-11-20", periods=75)
HOURS = pd.date_range("2015-12-30 20:00", periods=75, freq="h")
MONTHS = pd.date_range("2015-03-01", periods=75, freq="MS")
QUARTERS = pd.date_range("2015-04-01", periods=30, freq="QS")
HALVES = pd.date_range("2015-07-01", periods=15, freq="6MS")
WEEKS = pd.date_range("2019-11-04", periods=75, freq="W-MON")
FORMS = [
    *((DAYS, form) for form in ["%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%Y%j", "%G-W%V-%u"]),
    *((DAYS, form) for form in ["%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d.%m.%y", "%d-%b-%y"]),
    *((MONTHS, form) for form in ["%Y%m", "%m.%Y", "%Y.%m", "%m/%Y", "%Y-%m", "%Y/%m", "%YM%m"]),
    *((MONTHS, form) for form in ["%b %Y", "%B %Y", "%b-%y", "%Y-%b", "%d/%m/%y", "%m/%d/%y"]),
    *((HOURS, form) for form in ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%d/%m/%y %H:%M"]),
    *((HOURS, f"%Y-%m-%d %H:%M:%S{zone}") for zone in [" UTC", " GMT", "Z", "+00:00", " CET"]),
    *((HOURS, form) for form in ["%d.%m.%Y %H:%M UTC", "%m/%d/%y %I:%M %p", "%Y-%m-%dT%H:%M"]),
    *((HOURS, form) for form in ["%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "%Y%m%dT%H%M%SZ"]),
    *((DAYS, form) for form in ["%d%b%Y", "%d%b%y"]),
    (pd.date_range("2000-02-01", periods=75), "%b-%d"),
    *((WEEKS, form) for form in ["%G-W%V", "%GW%V", "%G%V", "W%V %G"]),
    *((QUARTERS, form) for form in ["%Y-Q{q}", "%Yq{q}", "Q{q} %Y", "%Y{q}", "%Y.{q}"]),
    *((HALVES, form) for form in ["%Y-S{h}", "%YH{h}"]),
]


def seconds(dates):
    return (pd.DatetimeIndex(dates) - pd.Timestamp(0)).total_seconds().to_numpy()


def read(*columns, **options):
    return read_times(columns, "row {}".format, **options)


def written(dates, form):
    return np.array([d.strftime(form).format(q=d.quarter, h=(d.month + 5) // 6) for d in dates])


@pytest.mark.parametrize(("dates", "form"), FORMS, ids=[form for _, form in FORMS])
def test_a_form_is_read_and_written_again(dates, form):
    cells, kept = written(dates, form), np.arange(len(dates)) % 9 != 4
    reading = read(cells[kept])
    assert_allclose(reading.times, seconds(dates)[kept], rtol=0)
    before = np.cumsum(kept)[~kept] - 1
    assert reading.spelled(seconds(dates)[~kept], before) == [cells[~kept].tolist()]


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y %H:%M", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
@pytest.mark.parametrize(("step", "count"), [("D", 45), ("MS", 30)])
def test_dates_in_any_usual_form(form, step, count):
    dates = pd.date_range("2024-01-01", periods=count, freq=step)
    assert_allclose(read(dates.strftime(form)).times, seconds(dates), rtol=0)


@pytest.mark.parametrize(("dates", "form"), [(MONTHS, "%Y%m"), (MONTHS, "%m.%Y"), (DAYS, "%Y%m%d")])
def test_a_reader_may_have_made_numbers_of_them_in_any_order(dates, form):
    dates = dates[np.random.default_rng(0).permutation(len(dates))[:50]]
    assert_allclose(read(written(dates, form).astype(float)).times, seconds(dates), rtol=0)


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(1990, 2020),
        np.arange(201601, 201616),
        np.arange(200001, 200400),
        np.arange(20160101, 20160151),
        1_801_010_100 + 3600 * np.arange(50),
        1_801_010_100 + np.arange(200),
        np.round(2016 + np.arange(40) / 12, 2),
        2016 + np.arange(40) / 4,
        np.round(2016.1 + np.arange(40) / 10, 1),
        np.arange(1, 13) + 0.2,
        np.sort(np.random.default_rng(0).choice(np.arange(190000, 210000), 60, replace=False)),
        np.random.default_rng(0).exponential(0.1, 90).cumsum().round(4),
    ],
)
def test_numbers_that_resemble_dates_stay_numbers(numbers):
    for cells in (numbers, numbers.astype(str)):
        reading = read(cells)
        assert reading.kind == "numbers"
        assert reading.times.tolist() == numbers.tolist()


def test_one_slip_does_not_make_plain_numbers_of_dates():
    cells = written(MONTHS, "%Y%m")
    cells[20] = "201613"
    for step in (None, 31 * 86400):
        with pytest.raises(ValueError, match="row 20, '201613', is no date"):
            read(cells, step=step)


@pytest.mark.parametrize("cell", ["2021-W53", "2020-S3", "2020-Q0", "soon"])
def test_a_period_that_does_not_exist_is_named(cell):
    with pytest.raises(ValueError, match=f"row 2, '{cell}', cannot be read"):
        read(["2020-W52", "2020-W53", cell])


def test_periods_numbers_and_dates_that_read_two_ways():
    assert np.diff(read(["2023Q4", "2024-Q1", "2024M02"]).times).tolist() == [
        92 * 86400,
        31 * 86400,
    ]
    assert read(["0", "0,5"], decimal=",").times.tolist() == [0, 0.5]
    assert read(["999", "1.000"], decimal=",").times.tolist() == [999, 1000]
    assert read(["12.2015", "01.2016"], decimal=",").form == "%m.%Y"
    with pytest.raises(ValueError, match="day or its month first"):
        read(["01/02/2024", "02/01/2024"])
    with pytest.raises(ValueError, match="may be %d/%m/%y or %y/%m/%d"):
        read(["13/05/16", "14/05/16", "15/05/16"])
    with pytest.raises(ValueError, match="has no year"):
        read(DAYS.strftime("%b-%d"))
    # The fit's step settles it.
    assert read(["01/02/2024", "01/03/2024"], step=86400).form == "%m/%d/%Y"


def test_uneven_dates_are_read_in_the_way_that_sorts_them():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2014-01-01") + pd.to_timedelta(rng.integers(1, 60, 40).cumsum(), "D")
    for form in ("%d/%m/%y", "%y/%m/%d"):
        assert read(written(dates, form)).form == form
        with pytest.raises(ValueError, match="no other settles it"):
            read(rng.permutation(written(dates, form)))


@pytest.mark.parametrize("first", [1950, 1985])
def test_short_years_stay_together(first):
    dates = pd.date_range(f"{first}-01-01", periods=480, freq="MS")
    assert_allclose(read(written(dates, "%b-%y")).times, seconds(dates), rtol=0)
    assert_allclose(read(dates.year % 100, dates.month).times, seconds(dates), rtol=0)


def test_an_offset_that_changes_is_honoured_and_copied():
    dates = pd.date_range("2024-03-31", periods=8, freq="h", tz="Europe/Paris")
    cells = [date.isoformat() for date in dates]
    reading = read(cells)
    assert set(np.diff(reading.times)) == {3600}
    assert reading.spelled(reading.times[[1, 5]], np.array([0, 4])) == [[cells[1], cells[5]]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["08:30", "09:00", "25:30"], [30600, 32400, 91800]),
        (["11:30 AM", "12:00 PM", "12:30 PM"], [41400, 43200, 45000]),
        (["-00:00:01.5", "00:00:00.0", "00:00:01.5"], [-1.5, 0, 1.5]),
        (["59:59.5", "60:00.0"], [3599.5, 3600]),
        (["23:00", "23:30", "00:00", "00:30"], [82800, 84600, 86400, 88200]),
        (["09:00", "08:00", "10:00"], [32400, 28800, 36000]),
        (["10:00", "09:00", "08:00"], [36000, 32400, 28800]),
        (["0 days 23:00:00", "1 days 00:00:00"], [82800, 86400]),
        (["30 min", "1.5 h", "2d", "1 week"], [1800, 5400, 172800, 604800]),
        (["P0DT1H30M0S", "P1DT0H0M0S"], [5400, 86400]),
    ],
)
def test_durations_as_text(cells, expected):
    reading = read(cells)
    assert reading.times.tolist() == expected
    assert reading.spelled(reading.times, np.arange(len(cells))) == [cells]


def test_several_columns():
    for dates, columns in (
        (HOURS, [HOURS.year, HOURS.month, HOURS.day, HOURS.hour]),
        (HOURS, [HOURS.strftime("%d.%m.%Y"), HOURS.strftime("%H:%M")]),
        (HOURS, [HOURS.strftime("%Y%m%d").astype(int), HOURS.time]),
        (HOURS, [HOURS.strftime("%Y-%m-%d"), HOURS.hour]),
        (MONTHS, [MONTHS.year, MONTHS.month_name()]),
        (MONTHS[:3], [MONTHS.year[:3], MONTHS.month[:3]]),
        (QUARTERS, [QUARTERS.year, QUARTERS.quarter]),
        (WEEKS, [WEEKS.isocalendar().year, WEEKS.isocalendar().week]),
        (DAYS, [DAYS.year, DAYS.day_of_year]),
    ):
        reading = read(*columns)
        assert_allclose(reading.times, seconds(dates), rtol=0)
        cells = reading.spelled(reading.times, np.arange(len(dates)))
        assert cells == [list(map(str, column)) for column in columns]
    with pytest.raises(ValueError, match="row 1, '2015 2 29', cannot be read"):
        read([2015, 2015], [2, 2], [28, 29])


@pytest.fixture(scope="module")
def walk():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)).cumsum(axis=0), columns=["a", "b"])
    X = X.mask(rng.random(X.shape) < 0.1)
    minutes = rng.integers(1, 4, 60).cumsum()
    return X, minutes, LowRankImputer(time="t").fit(X.assign(t=60 * minutes))


def test_durations_of_every_type(walk):
    X, minutes, model = walk
    spans = pd.to_timedelta(minutes, "min")
    objects = [datetime.timedelta(minutes=int(count)) for count in minutes]
    clock = (pd.Timestamp(0) + spans).time
    expected = model.transform(X.assign(t=60 * minutes))[["a", "b"]]
    for times in (
        spans,
        spans.astype(str),
        pd.Series(objects, dtype=object),
        pd.Series(spans).astype("duration[ms][pyarrow]"),
        pd.Series(pd.Timestamp(0) + spans).astype("timestamp[ms][pyarrow]"),
        pd.Categorical(spans),
        list(map(str, objects)),
        clock,
    ):
        assert_allclose(model.transform(X.assign(t=times))[["a", "b"]], expected)
    for times in (objects, list(clock)):
        frame = pl.from_pandas(X).with_columns(t=pl.Series(times))
        assert_allclose(model.transform(frame).select("a", "b").to_numpy(), expected)


def test_the_parts_of_a_dask_frame_are_read_together(walk):
    dd = pytest.importorskip("dask.dataframe")
    X, dates = walk[0], pd.date_range("2024-01-01", periods=60)
    model = LowRankImputer(time="t").fit(X.assign(t=dates))
    expected = model.transform(X.assign(t=dates))[["a", "b"]]
    # The first part alone could be January of each year, or the first of each month.
    lazy = dd.from_pandas(X.assign(t=dates.strftime("%d/%m/%y")), npartitions=6)
    assert_allclose(model.transform(lazy).compute()[["a", "b"]], expected)
    split = X.assign(y=dates.year, m=dates.month, d=dates.day)
    model = LowRankImputer(time=["y", "m", "d"]).fit(split)
    for frame in (
        model.transform(dd.from_pandas(split, npartitions=3)).compute(),
        model.transform(pl.from_pandas(split)).to_pandas(),
    ):
        assert_allclose(frame, split.assign(**expected))
