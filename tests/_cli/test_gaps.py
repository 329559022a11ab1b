"""The options --add-rows and --max-gap."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from rankfill import LowRankImputer

CASES = Path(__file__).parents[1] / "cases"
TAKEN = [4, 17, 18, 19, 40]


@pytest.fixture
def series():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 2)).cumsum(axis=0), columns=["a", "b"])
    return frame.assign(remark=[f"remark {i}" for i in range(60)], serial=np.arange(60) + 7)


def test_absent_rows_are_counted_and_added(run):
    source = CASES / "absent-rows.csv"
    given = pd.read_csv(source, index_col=0, parse_dates=True)
    result = run(f"impute {source} --time date -o out.csv --report page.html")
    assert "--add-rows" in result.stderr
    for text in (result.stdout, Path("page.html").read_text("utf-8")):
        assert f"40 of the {len(given) + 40}" in text
    assert len(pd.read_csv("out.csv")) == len(given)
    assert run(f"inspect {source} --time date --json")["absent_rows"] == 40
    line = f"impute {source} --time date --add-rows -o out.csv --intervals i.csv --report page.html"
    assert "Warning" not in run(line).stderr
    filled, whole = pd.read_csv("out.csv", index_col=0), given.asfreq("D")
    assert filled.index.tolist() == whole.index.strftime("%Y-%m-%d").tolist()
    assert_allclose(filled, LowRankImputer(time="index").fit_transform(whole))
    assert len(pd.read_csv("i.csv")) == 120
    assert "--add-rows" not in run("impute out.csv --time date -o again.csv").stderr


@pytest.mark.parametrize("by", [["site", "when"], ["when", "site"]])
@pytest.mark.parametrize("rises", [True, False])
def test_a_panel_keeps_its_order(run, series, by, rises):
    months = pd.period_range("2015-01", periods=30, freq="M").strftime("%Y%m")
    whole = series.assign(site=np.repeat(["north", "south"], 30), when=np.tile(months, 2))
    whole = whole.sort_values(by, ascending=rises)
    whole.drop(TAKEN).to_csv("in.csv", index=False)
    run("impute in.csv --time when --group site --id serial --add-rows --draws 2 -o out.csv")
    out = pd.read_csv("out.csv", dtype={"when": str})[:60]
    assert out[by[0]].tolist() == whole[by[0]].tolist()
    assert out.when.tolist() == whole.when.tolist()
    out = out.sort_values(["site", "when"], ignore_index=True)
    assert out[["a", "b"]].notna().all(axis=None)
    for name in ("remark", "serial"):
        assert np.flatnonzero(out[name].isna()).tolist() == TAKEN
    assert_allclose(out[["a", "serial"]].drop(TAKEN), series[["a", "serial"]].drop(TAKEN))


def test_a_split_time_gets_all_its_columns(run, series):
    hours = pd.date_range("2024-02-28 20:00", periods=60, freq="h")
    whole = series.assign(**{key: hours.strftime(f"%{key}") for key in "YmdH"})
    whole[whole.d != "29"].to_csv("in.csv", index=False)
    result = run("impute in.csv --time Y,m,d,H --drop serial --add-rows -o out.csv")
    assert "--not-applicable" not in result.stderr
    assert pd.read_csv("out.csv", dtype=str)[list("YmdH")].equals(whole[list("YmdH")])


HOURS = pd.date_range("2024-03-30 07:00", periods=60, freq="h")


@pytest.mark.parametrize(
    ("suffix", "times"),
    [
        ("parquet", HOURS.tz_localize("UTC").tz_convert("Europe/Paris")),
        ("parquet", pd.period_range("2010Q1", periods=60, freq="Q")),
        ("parquet", pd.date_range("2024-01-01", periods=60).date),
        ("parquet", pd.timedelta_range(0, periods=60, freq="h")),
        ("parquet", pd.date_range("2024-01-01", periods=60, freq="10min").time),
        ("parquet", pd.period_range("2010-01", periods=60, freq="M").strftime("%Y%m").astype(int)),
        ("parquet", np.arange(60) / 4),
        ("xlsx", HOURS),
        ("xlsx", np.arange(1950, 2010)),
        ("sav", HOURS),
    ],
)
def test_new_times_have_the_type_of_the_others(run, series, suffix, times):
    write, read = {
        "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
        "xlsx": (
            lambda frame, path: frame.to_excel(path, index=False),
            partial(pd.read_excel, engine="openpyxl"),
        ),
        "sav": (pyreadstat.write_sav, lambda path: pyreadstat.read_sav(path)[0]),
    }[suffix]
    whole = series.assign(when=times)
    write(whole, f"whole.{suffix}")
    write(whole.drop(TAKEN).reset_index(drop=True), f"in.{suffix}")
    run(f"impute in.{suffix} --time when --id serial --add-rows -o out.{suffix}")
    out = read(f"out.{suffix}")
    pd.testing.assert_series_equal(out.when, read(f"whole.{suffix}").when)
    assert out.a.notna().all()
    assert np.flatnonzero(out.serial.isna()).tolist() == TAKEN


def test_what_cannot_be_added_is_refused(run, series):
    series.assign(t=np.arange(60) ** 1.5).to_csv("in.csv", index=False)
    assert run("impute in.csv --time t -o out.csv --json")["absent_rows"] is None
    for options, words in (
        ("--time t --add-rows", "no regular grid"),
        ("--time rows --add-rows", "Name their column"),
        ("--add-rows", "Give --time too"),
        ("--max-gap 3", "Give --time too"),
    ):
        assert words in run(f"impute in.csv {options} -o out.csv", status=2).stderr


def test_a_long_gap_stays_empty(run):
    source = CASES / "long-gap.csv"
    holes = pd.read_csv(source, index_col=0).isna()
    long = holes & (holes.apply(lambda h: h.groupby((~h).cumsum()).transform("sum")) > 6)
    line = f"impute {source} --time month --max-gap 6 --json"
    summary = run(f"{line} -o out.csv --intervals i.csv --save model --report page.html")
    assert summary["in_long_gaps"] == long.sum(axis=None) > 6
    assert summary["filled"] == len(pd.read_csv("i.csv").dropna()) == (holes & ~long).sum(axis=None)
    assert "in gaps of over 6 rows" in Path("page.html").read_text("utf-8")
    assert run(f"predict model {source} -o new.csv --json")["in_long_gaps"] == long.sum(axis=None)
    run(f"{line} --draws 1 -o draw.csv")
    for name in ("out.csv", "new.csv", "draw.csv"):
        assert pd.read_csv(name, index_col="month")[long.columns].isna().equals(long)


def test_added_rows_and_labels_in_a_long_gap_stay_empty(run, series):
    whole = series[["a", "b"]].assign(t=range(60), mode=np.repeat(["idle", "run"], 30))
    whole.drop(TAKEN).to_csv("in.csv", index=False)
    run("impute in.csv --time t --categories --add-rows --max-gap 2 -o out.csv")
    out = pd.read_csv("out.csv")
    for name in ("a", "b", "mode"):
        assert np.flatnonzero(out[name].isna()).tolist() == [17, 18, 19]
