"""Dates as predictors."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, LowRankRegressor, load, save
from rankfill._estimators.summary import summary_of
from rankfill._table import observe
from rankfill._table.calendars.columns import date_formats, with_seconds
from rankfill._table.columns import summarize_block
from rankfill._table.kinds.dates import calendars

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")
START = pd.Timestamp("2019-01-01")


def rows(n, first=0, last=3, seed=0):
    """Return a table with dates between so many years from the start, those years, and noise."""
    rng = np.random.default_rng(seed)
    days = rng.integers(int(365 * first), int(365 * last), n)
    X = pd.DataFrame(rng.normal(size=(n, 2)) + rng.normal(size=(n, 1)), columns=["a", "b"])
    X.insert(1, "day", START + pd.to_timedelta(days, "D"))
    return X, days / 365.25, rng.normal(0, 0.5, n)


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def seconds(fitted, new=None, named=()):
    """Read a column as a fit does, and then another as its new rows."""
    frames = [
        c if hasattr(c, "columns") else pd.DataFrame({"t": c})
        for c in (fitted, new)[: 1 + (new is not None)]
    ]
    return with_seconds(frames[-1], date_formats(frames[0], named, ()))["t"].to_numpy()


def stamps(*texts):
    return [
        datetime.datetime.fromisoformat(f"{text}Z").timestamp() if text else np.nan
        for text in texts
    ]


def test_the_linear_model_is_least_squares_on_a_trend_and_harmonics():
    X, years, noise = rows(1000)
    week = 2 * np.pi * X.day.dt.day_of_week / 7
    year = 2 * np.pi * X.day.dt.day_of_year / 365.25
    y = X.a + years + np.sin(year + 1) + np.cos(week) + noise
    model = LowRankRegressor(nonlinear=False).fit(X, y)
    waves = [wave(angle) for wave in (np.cos, np.sin) for angle in (week, year)]
    design = np.column_stack([np.ones(len(X)), X.a, X.b, years, *waves])
    assert rms(model.predict(X) - design @ np.linalg.lstsq(design, y)[0]) < 0.03
    assert model.kinds_["day"] == "date"
    assert model.feature_importances_.shape == (3,)
    assert model.feature_importances_[1] > 0.35
    assert model.feature_importances_[2] < 0.05
    assert abs(pd.Timestamp(model.mean_[1], unit="s") - X.day.mean()) < pd.Timedelta(days=5)


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("h", 30, []),
        ("h", 100, ["day"]),
        ("6h", 200, ["week", "day"]),
        ("D", 400, ["week"]),
        ("B", 600, ["year", "week"]),
        ("W", 200, ["year"]),
        ("MS", 60, ["year"]),
        ("QS", 30, ["year"]),
        ("YS", 30, []),
    ],
)
def test_only_cycles_that_the_span_and_the_resolution_can_show(step, count, cycles):
    table = observe(seconds(pd.date_range(START, periods=count, freq=step))[:, None])
    assert calendars(table, np.array([0]), table.sum(summarize_block))[0].cycles == cycles


def test_a_placeholder_does_not_squash_the_trend():
    days = seconds([*pd.date_range(START, periods=300).date, datetime.date(9999, 12, 31)])
    table = observe(days[:, None])
    [calendar] = calendars(table, np.array([0]), table.sum(summarize_block))
    assert (calendar.first, calendar.last, calendar.cycles) == (days[0], days[-2], ["week"])


def test_every_type_gives_the_local_clock():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    clock = ["2024-01-31T08:30", None, "2024-07-02T23:00"]
    naive = pd.Series(pd.to_datetime(clock))
    aware = naive.dt.tz_localize("Europe/Berlin")
    columns = [naive.astype("datetime64[s]"), naive.astype("category"), naive.dt.to_period("min")]
    for typed in (naive, aware):
        columns += [typed, typed.astype(object), pl.from_pandas(typed.to_frame("t"))]
        columns += [typed.astype(pd.ArrowDtype(pa.array(typed).type))]
        columns += [typed.map(str, na_action="ignore"), typed.dt.strftime("%d %b %Y %H:%M")]
    for column in columns:
        assert_array_equal(seconds(column), stamps(*clock))
    days = naive.dt.date.where(naive.notna(), None)
    arrow = days.astype(pd.ArrowDtype(pa.date32()))
    for column in (days, arrow, pl.DataFrame({"t": days.tolist()}), naive.dt.to_period("D")):
        assert_array_equal(seconds(column), stamps("2024-01-31T00", None, "2024-07-02T00"))
    utc = aware.dt.tz_convert("UTC")
    for new in (utc, utc.map(str, na_action="ignore"), naive):
        assert_array_equal(seconds(aware, new), stamps(*clock))
    assert np.isnan(seconds(aware, [np.nan, np.nan])).all()


@pytest.mark.parametrize(
    ("fitted", "new", "meant"),
    [
        (["31/01/2024", "02/03/2024"], "04/05/2025", "2025-05-04"),
        (["01/31/2024", "02/03/2024"], "04/05/2025", "2025-04-05"),
        (["1/31/24", "NA", "2/3/24"], "4/5/25", "2025-04-05"),
        (["31/01/2024", "02/03/2024"], "04/05/2025 00:00", "2025-05-04"),
        (["31/01/2024", "02/03/2024"], "2025-04-05", "2025-04-05"),
        (["31/01/55", "02/03/80", "02/03/99"], "04/05/56", "1956-05-04"),
        (["Jan 31, 2024", "Mar 2, 2024"], "May 4, 2025", "2025-05-04"),
        (["2023Q4", "2024Q1"], "2025Q2", "2025-04-01"),
    ],
)
def test_new_rows_are_read_as_those_of_the_fit(fitted, new, meant):
    assert_array_equal(seconds(fitted, [new]), stamps(f"{meant}T00"))


def test_dates_as_numbers_must_be_named():
    assert date_formats(pd.DataFrame({"t": [20240131, 20240302]}), (), ()) == {}
    assert_array_equal(seconds([20240131, 20240302], [20250504.0], {0}), stamps("2025-05-04T00"))
    with pytest.raises(ValueError, match=r"'t' should hold dates, but has '1.5'"):
        seconds([1.5, 70.25, 3], named={0})


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (["31/01/2024", "02/03/2024"], ["01/02/2025", "01/13/2025"], "'01/13/2025'.* as %d/%m/%Y"),
        (["31/01/2024", "02/03/2024"], ["01/13/2025"], "'01/13/2025'.* as %d/%m/%Y"),
        (["01/02/2024", "03/04/2024"], None, "its day or its month first"),
        (["2024-01-31", "2024-02-01", "soon"], None, "column 't', 'soon', cannot be read"),
    ],
)
def test_unclear_dates_are_refused(fitted, new, message):
    with pytest.raises(ValueError, match=message):
        seconds(fitted, new)


@pytest.mark.parametrize(
    "labels",
    [
        ["5-9", "10-14"],
        ["2019-20", "2020-21"],
        ["1.2.10", "2.1.11"],
        ["FY 2020", "FY 2021"],
        ["2020", "2021"],
    ],
)
def test_labels_that_only_resemble_dates_are_none(labels):
    assert date_formats(pd.DataFrame({"t": labels}), (), ()) == {}


def forecast_errors(shape, **options):
    """Fit three years with this trend. Return the model, and its errors in the next two."""
    (X, years, noise), (new, later, _) = rows(800), rows(400, 3, 5, seed=1)
    model = LowRankRegressor(**options).fit(X, np.sin(2 * X.a) + shape(years) + noise)
    return model, new, model.predict(new) - np.sin(2 * new.a) - shape(later)


def test_a_steady_trend_goes_on_for_as_long_again(tmp_path):
    model, new, errors = forecast_errors(lambda years: years, nonlinear=False)
    # A flat trend would be too low by 1.
    assert abs(errors.mean()) < 0.2
    save(model, tmp_path / "model")
    far = load(tmp_path / "model").predict(new.assign(day=pd.Timestamp("2200-01-01")))
    assert abs(np.mean(far - np.sin(2 * new.a)) - 6) < 0.4


@pytest.mark.parametrize(
    "shape",
    [
        lambda years: np.minimum(years, 2.2),
        lambda years: 2.0 * (years > 1.4),
        lambda years: -((np.minimum(years, 3) - 2) ** 2),
    ],
    ids=["plateau", "step", "turn"],
)
def test_another_trend_stays_at_its_last_level(shape):
    model, _, errors = forecast_errors(shape)
    assert not summary_of(model).dates[0].goes_on
    assert rms(errors) < 0.45


def test_a_date_that_predicts_nothing_costs_little():
    model, new, errors = forecast_errors(np.zeros_like)
    X, _, noise = rows(800)
    without = LowRankRegressor().fit(X[["a", "b"]], np.sin(2 * X.a) + noise)
    others = without.predict(new[["a", "b"]]) - np.sin(2 * new.a)
    assert np.hypot(rms(errors), 0.5) < 1.05 * np.hypot(rms(others), 0.5)
    assert np.abs(model.predict(new.assign(day=pd.Timestamp("2200-01-01")))).max() < 1.5


def test_a_column_without_any_date_is_an_empty_one():
    X, _, noise = rows(100)
    with pytest.warns(UserWarning, match="No value is observed in column.*'day'"):
        model = LowRankRegressor(nonlinear=False).fit(X.assign(day=pd.NaT), X.a + noise)
    assert model.score(X, X.a + noise) > 0.8


def test_the_arrival_date_predicts_the_price_of_a_room(real_data):
    hotel = pd.read_csv(real_data / "larger" / "hotel.csv.gz").sample(1500, random_state=0)
    X, y = hotel[["arrival_date", "adults", "lead_time"]], hotel.avg_price_per_room
    # The other two explain a tenth.
    assert LowRankRegressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.6


def test_missing_dates_are_imputed():
    X, years, noise = rows(600)
    X["b"] = years + np.random.default_rng(1).normal(0, 0.2, len(X))
    y, holes = X.a + 2 * years + noise, np.arange(len(X)) % 4 == 0
    model = LowRankRegressor(nonlinear=False).fit(X, y)
    X.loc[holes, "day"] = pd.NaT
    errors, (lower, upper) = model.predict(X) - y, model.predict_interval(X)
    # With the mean date in their place, the error would be 1.8.
    assert rms(errors[holes]) < 0.8
    assert np.mean((upper - lower)[holes]) > 1.1 * np.mean((upper - lower)[~holes])


def test_classes_by_the_hour_in_a_saved_model(tmp_path):
    X, _, noise = rows(500, last=0.1)
    hours = np.random.default_rng(1).uniform(0, 24, len(X))
    X["day"] = (X.day + pd.to_timedelta(hours, "h")).dt.strftime("%d/%m/%Y %H:%M")
    y = np.where(np.abs(hours - 13) + noise < 6, "day", "night")
    model = LowRankClassifier(nonlinear=False).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9
    summary = summary_of(model)
    assert summary.expanded.names[np.abs(summary.classes.effects[0]).argmax()] == "cos(day, day)"
    save(model, tmp_path / "model")
    unclear = X[X.day.str[:2] < "13"][:1]
    assert_allclose(
        load(tmp_path / "model").predict_proba(unclear), model.predict_proba(X)[unclear.index]
    )


def test_dask_gives_the_same():
    dd = pytest.importorskip("dask.dataframe")
    X, years, noise = rows(300)
    X, y = X.sort_values("day", key=lambda days: days.dt.day), X.a + years + noise
    X, y = X.assign(day=X.day.dt.strftime("%d/%m/%Y")).reset_index(drop=True), y[X.index].to_numpy()
    # The first part alone could have its months first.
    lazy = dd.from_pandas(X, npartitions=3)
    whole, parts = (LowRankRegressor(nonlinear=False).fit(table, y) for table in (X, lazy))
    assert_allclose(parts.predict(lazy).compute(), whole.predict(X), atol=1e-6)


def test_the_time_keeps_its_meaning():
    X, _, noise = rows(120)
    X["day"] = pd.date_range(START, periods=len(X))
    model = LowRankRegressor(time="day", nonlinear=False).fit(X, X.a + noise)
    assert model.kinds_["day"] == "time"
    assert not summary_of(model).dates


def test_the_other_estimators_point_to_the_predictors():
    X, _, y = rows(60)
    texts = X.assign(day=X.day.dt.strftime("%Y-%m-%d"))
    for table in (X, texts, X.assign(day=X.day.dt.date)):
        for model in (PCR(), PCA(), LowRankImputer(), PCR(kinds={"day": "date"})):
            with pytest.raises(ValueError, match=r"'day' of X.*LowRankRegressor"):
                model.fit(table, y)
    with pytest.raises(ValueError, match="single columns of a frame"):
        LowRankRegressor(kinds={0: "date"}).fit(X[["a", "b"]].to_numpy(), y)
    model = LowRankRegressor(nonlinear=False).fit(X, y)
    with pytest.raises(ValueError, match="has dates, so X must be a frame"):
        model.predict(np.zeros((2, 3)))
