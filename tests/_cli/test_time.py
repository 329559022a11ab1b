"""The option --time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.timed import gaps, plant
from rankfill import PCR, LowRankImputer, load, save

CASES = Path(__file__).parents[1] / "cases"
OUTAGE = CASES / "sensor-outage.csv"


@pytest.fixture
def panel(run):
    frame = pd.DataFrame(plant(300, 6), columns=[*"abcde", "y"])
    frame = frame.mask((gaps(frame.shape, "all three", 0) > 0) & (frame.columns != "y"))
    frame.insert(0, "when", np.tile(pd.date_range("2024-01-01", periods=150), 2))
    frame.insert(0, "site", np.repeat(["north", "south"], 150))
    frame.sample(frac=1, random_state=0).to_csv("panel.csv", index=False)
    return pd.read_csv("panel.csv", parse_dates=["when"])


def test_an_outage_is_bridged_and_the_option_is_suggested(run):
    assert "Give --time 'time'" in run(f"inspect {OUTAGE} --json")["notes"][-1]
    result = run(f"impute {OUTAGE} --time time -o out.csv --report page.html")
    assert "Give --time" not in result.stderr
    before, after = pd.read_csv(OUTAGE, index_col=0), pd.read_csv("out.csv", index_col=0)
    blank = before.isna().all(axis=1)
    assert after.index.equals(before.index)
    assert (after - before.interpolate())[blank].abs().max(axis=None) < 1.5
    assert 'alt="TI100 in time"' in Path("page.html").read_text("utf-8")


def test_dates_alone_are_no_reason_for_advice(run, X):
    X.assign(day=pd.date_range("2024-01-01", periods=len(X))).to_csv("in.csv", index=False)
    assert "--time" not in str(run("inspect in.csv --json")["notes"])


def test_a_panel_is_filled_as_in_python_and_the_model_remembers_it(run, panel):
    run("impute panel.csv --time when --group site -o out.csv --save model --intervals i.csv")
    run("predict model panel.csv -o again.csv --report page.html")
    expected = load("model").transform(panel.set_index(["site", "when"]))
    for name in ("out.csv", "again.csv"):
        assert_allclose(pd.read_csv(name).iloc[:, 2:], expected, atol=1e-9)
    assert_allclose(pd.read_csv("i.csv").fill, expected[panel.iloc[:, 2:].isna()], atol=1e-9)
    run("impute panel.csv --time rows --group site --draws 2 -o draws.csv")


@pytest.mark.parametrize("more", ["", "--flexible"])
def test_fit_and_predict(run, panel, more):
    summary = run(f"fit panel.csv -t y --time when --group site {more} -o model --report page.html")
    assert "stretches of time" in summary.stdout
    run("predict model panel.csv -o out.csv")
    X = panel.set_index(["site", "when"]).drop(columns="y")
    assert_allclose(pd.read_csv("out.csv").prediction, load("model").predict(X), atol=1e-9)


def test_a_model_from_python_finds_its_column_of_times(run, panel):
    north = panel[panel.site == "north"].drop(columns="site")
    north.to_csv("north.csv", index=False)
    save(model := PCR(time="when").fit(north.drop(columns="y"), north.y), "model")
    run("predict model north.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv").prediction, model.predict(north.drop(columns="y")))


def test_bad_times_are_named_by_their_line(run, panel):
    message = run("impute panel.csv --time when -o out.csv", status=2).stderr
    assert "repeats that in line" in message
    assert "--group" in message
    for cell, words in (
        ("soon", "line 7, column 'when', 'soon'"),
        ("", "line 7, column 'when' is missing"),
    ):
        panel.assign(when=panel.when.astype(str).mask(panel.index == 5, cell)).to_csv(
            "bad.csv", index=False
        )
        assert words in run("impute bad.csv --time when --group site -o o.csv", status=2).stderr
    assert "--id" in run("pca panel.csv --time when --group site -o out", status=2).stderr


def test_months_as_numbers_are_filled_as_dates_are(run):
    assert "Give --time 'month'" in str(run(f"inspect {CASES / 'yyyymm.csv'} --json")["notes"])
    result = run(f"impute {CASES / 'yyyymm.csv'} --time month -o out.csv --save model")
    assert "dates as %Y%m" in result.stderr
    given, filled = pd.read_csv(CASES / "yyyymm.csv"), pd.read_csv("out.csv")
    assert filled.month.equals(given.month)
    dated = given.assign(month=pd.to_datetime(given.month.astype(str), format="%Y%m"))
    for model, X in (
        (LowRankImputer(time="month").fit(dated), dated),
        (LowRankImputer(time="month").fit(given), given),
        (load("model"), given),
    ):
        assert_allclose(model.transform(X).iloc[:, 1:], filled.iloc[:, 1:])


def test_new_rows_are_read_as_those_of_the_fit(run):
    """These would pass for months, but the fit has shown them to be a count."""
    X = pd.DataFrame(plant(120, 3), columns=list("abc")).assign(n=201601 + np.arange(120))
    X.loc[[4, 5, 50], "a"] = np.nan
    X.to_csv("all.csv", index=False)
    X[:12].to_csv("new.csv", index=False)
    run("impute all.csv --time n -o out.csv --save model")
    assert "dates as" not in run("predict model new.csv -o new-out.csv").stderr
    expected = load("model").transform(X[:12].assign(n=np.arange(12)))
    assert_allclose(pd.read_csv("new-out.csv").a, expected.a)
    assert_allclose(load("model").transform(X[:12]).a, expected.a)


def test_a_time_that_is_split_over_columns(run):
    source, parts = CASES / "buoy-split-date.txt", ["#YY", "MM", "DD", "hh", "mm"]
    time = ",".join(parts)
    line = f"impute {source} --skip 2 --na MM --time '{time}' -o out.csv"
    assert run(f"{line} --save model --report page.html --json")["columns"] == 3
    given = pd.read_csv(source, sep=" ", skiprows=[1], dtype=str)
    assert pd.read_csv("out.csv", dtype=str)[parts].equals(given[parts])
    X, filled = given.replace("MM", np.nan).astype(float), pd.read_csv("out.csv").iloc[:, 5:]
    dates = pd.to_datetime(X[parts].set_axis(["year", "month", "day", "hour", "minute"], axis=1))
    expected = LowRankImputer(time="index").fit_transform(X.drop(columns=parts).set_index(dates))
    assert_allclose(filled, expected)
    save(model := LowRankImputer(time=parts).fit(X), "from-python")
    assert model.transform(X)[parts].equals(X[parts])
    for name in ("model", "from-python"):
        run(f"predict {name} {source} --skip 2 --na MM -o again.csv")
        assert_allclose(pd.read_csv("again.csv").iloc[:, 5:], expected)
        assert_allclose(load(name).transform(X).iloc[:, 5:], expected)
    message = run(line.replace(time, "DD,MM,#YY"), status=2).stderr
    assert "in the order year, month, day" in message


def test_periods_are_found_given_or_turned_off(run):
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=480, freq="h")
    load = np.maximum(np.sin(hours.hour / 24 * 2 * np.pi), 0) + rng.normal(0, 0.05, 480)
    X = pd.DataFrame({"when": hours, "load": load, "y": load + rng.normal(0, 0.05, 480)})
    X.loc[100:115, ["load", "y"]] = X.loc[300:310, "load"] = np.nan
    X.to_csv("in.csv", index=False)
    line = "impute in.csv --time when -o out.csv"
    for text in (run(f"{line} --report page.html").stdout, Path("page.html").read_text("utf-8")):
        assert "24 steps (a day)" in text
    for options, periods in (("none", []), ("1D", [24]), ("12 --period 24", [12, 24])):
        assert run(f"{line} --period {options} --json")["periods"] == periods
    assert run("fit in.csv -t y --time when --period 24h -o model --json")["periods"] == [24]
    for options in ("soon", "0", "none --period 24"):
        assert "is neither" in run(f"{line} --period {options}", status=2).stderr
    assert "Give --time" in run("impute in.csv --period 24 -o out.csv", status=2).stderr
