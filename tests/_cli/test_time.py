"""The option --time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.timed import gaps, plant
from rankfill import PCR, load, save
from rankfill._files.times import read_times

OUTAGE = Path(__file__).parents[1] / "cases" / "sensor-outage.csv"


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
        ("soon", "'soon' in line 7, column 'when'"),
        ("", "line 7, column 'when' is missing"),
    ):
        panel.assign(when=panel.when.astype(str).mask(panel.index == 5, cell)).to_csv(
            "bad.csv", index=False
        )
        assert words in run("impute bad.csv --time when --group site -o o.csv", status=2).stderr
    assert "--id" in run("pca panel.csv --time when --group site -o out", status=2).stderr


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y %H:%M", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
@pytest.mark.parametrize(("step", "count"), [("D", 45), ("MS", 30)])
def test_dates_in_any_usual_form(form, step, count):
    dates = pd.date_range("2024-01-01", periods=count, freq=step)
    seconds = read_times(dates.strftime(form), ".", str)[0]
    assert_allclose(seconds, (dates - pd.Timestamp(0)).total_seconds())


def test_periods_numbers_and_dates_that_read_two_ways():
    assert np.diff(read_times(["2023Q4", "2024-Q1", "2024M02"], ".", str)[0]).tolist() == [
        92 * 86400,
        31 * 86400,
    ]
    assert read_times(["0", "0,5"], ",", str)[0].tolist() == [0, 0.5]
    with pytest.raises(ValueError, match="day or its month first"):
        read_times(["01/02/2024", "02/01/2024"], ".", str)
