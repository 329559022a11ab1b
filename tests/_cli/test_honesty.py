"""Groups, weak links, unusual rows and draws, through the command."""

import base64
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(
    "options", ["--id sample", "--group Sample", "--id sample --group sample", ""]
)
def test_triplicates_predict_nothing(run, options):
    found = run(f"fit {CASES / 'triplicates.csv'} -t protein {options} -o model --json")
    assert found["cv_r2"] < 0.2
    assert (found["groups"], found["replicates"]) == (20, 60)


def test_the_reports_rival_does_not_leak_either(run):
    run(f"fit {CASES / 'triplicates.csv'} -t protein -o model --report page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert float(re.search(r"ridge regression does .*?R² (-?[\d.]+\d)", page)[1]) < 0.2
    assert "60 rows are equal or nearly equal" in page


def test_two_blocks_get_means_and_no_figure(run):
    source = CASES / "two-blocks.csv"
    result = run(f"impute {source} -o out.csv")
    assert re.search(
        r"Imputation error +unknown: 100% of the missing values cannot be imitated", result.stdout
    )
    assert run(f"impute {source} -o out.csv --json")["heldout_rmse"] is None
    holed, truth = pd.read_csv(source), pd.read_csv(CASES / "two-blocks.truth.csv")
    errors = [
        ((f - truth) ** 2).sum().sum() for f in (pd.read_csv("out.csv"), holed.fillna(holed.mean()))
    ]
    assert errors[0] < 1.01 * errors[1]


def test_means_are_not_passed_off_as_a_model(run):
    assert "column means" in run(f"impute {CASES / 'tiny-collinear.csv'} -o -").stderr


def test_weakly_linked_groups_are_named_once(run, complete):
    complete.loc[:59, ["f", "g", "h", "y"]] = complete.loc[60:, ["a", "b", "c", "d"]] = np.nan
    complete.to_csv("labs.csv", index=False)
    groups = [["a", "b", "c", "d"], ["f", "g", "h", "y"]]
    assert run("inspect labs.csv --json")["weakly_linked_groups"] == groups
    said = run("impute labs.csv -o out.csv --report page.html").stderr
    for text in (said, html.unescape(Path("page.html").read_text(encoding="utf-8"))):
        assert text.count("seldom or never observed together: ['a', 'b', 'c' and 1 more]") == 1
        assert "1 shared column." in text


@pytest.mark.parametrize(
    ("ids", "expected"),
    [(["a", "b", "c", "d", "e", "f"], 6), (["a", "b", "c", "d"], None), (["a", "", "NA"], 81)],
)
def test_repeated_ids_are_groups_if_five_are_left(run, table, ids, expected):
    table.assign(id=np.resize(ids, 120)).to_csv("ids.csv", index=False)
    assert run("impute ids.csv --id id -o out.csv --json")["groups"] == expected


def test_a_group_column_is_not_modelled_and_comes_back_as_typed(run, table):
    table.assign(batch=np.resize(["1.0", "2", "+3"], 120)).to_csv("in.csv", index=False)
    found = run("impute in.csv --group batch -o out.csv --json")
    assert (found["groups"], found["columns"]) == (3, 9)
    assert list(pd.read_csv("out.csv", dtype=str).batch[:3]) == ["1.0", "2", "+3"]
    assert "--group" in run("fit in.csv -t y --group y -o model", status=2).stderr
    assert "batch" in run("fit in.csv -t y --group bach -o model", status=2).stderr


def test_groups_and_draws_of_a_long_file(run, table):
    cells = (
        table.assign(batch=np.arange(120) % 6).drop(columns="site").melt(["id", "batch"]).dropna()
    )
    cells.to_csv("long.csv", index=False)
    command = "impute long.csv --long id,variable,value --group batch -o out.csv"
    assert run(f"{command} --draws 2 --json")["groups"] == 6
    out = pd.read_csv("out.csv")
    assert list(out) == ["draw", "id", "variable", "value"]
    assert (out.groupby(["id", "variable"]).value.nunique() == 1).sum() == len(cells)
    cells.iloc[0, 1] = 9
    cells.to_csv("long.csv", index=False)
    assert "Give each row one group" in run(command, status=2).stderr


def test_summary_text_and_plots_name_the_same_rows(run, table, complete):
    table.loc[17, "b"], table.loc[40, "y"] = 100 * complete.b.max(), 3 * complete.y.max()
    table.to_csv("in.csv", index=False)
    found = run("fit in.csv -t y --id id -o model --json")
    assert 18 in found["unusual_rows"]
    assert 41 in found["unusual_targets"]
    summary = run("fit in.csv -t y --id id -o model --report page.html").stdout
    page = html.unescape(Path("page.html").read_text(encoding="utf-8"))
    for text in (summary, page):
        assert re.search(r"'017': .* times its limit, most in 'b'", text)
        assert re.search(r"'040': 'y' is [\d.]+ and was predicted as", text)
    plots = dict(re.findall(r'alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', page))
    rows = base64.b64decode(plots["Unusual rows"]).decode()
    assert ">017<" in rows
    assert f"unusual ({len(found['unusual_rows'])})" in rows
    assert ">040<" in base64.b64decode(plots["Predicted against observed"]).decode()
    named = run("pca in.csv --drop y --scale -o out --json")["unusual_rows"]
    assert_array_equal(np.flatnonzero(pd.read_csv("out/scores.csv").unusual) + 1, named)


def test_draws_are_stacked_with_their_number(run, table, X):
    table.rename(columns={"site": "draw"}).to_csv("in.csv", index=False)
    assert run("impute in.csv --draws 3 -o out.csv --json")["filled"] == X.isna().sum().sum()
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert list(out) == ["draw", *table.rename(columns={"site": "input_draw"})]
    assert list(out.draw) == [1] * 120 + [2] * 120 + [3] * 120
    assert list(out.id) == list(table.id) * 3
    draws = out[list(X)].to_numpy().reshape(3, 120, 8)
    assert_allclose(draws[:, X.notna()], np.tile(X.to_numpy()[X.notna()], (3, 1)))
    assert (draws.std(axis=0)[X.isna()] > 0).all()
    assert "one process" in run("impute in.csv --draws 2 -o out --workers 1", status=2).stderr
