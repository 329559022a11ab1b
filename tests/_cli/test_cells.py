import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks import extremes
from rankfill import load


@pytest.fixture(autouse=True)
def cases(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "cases", tmp_path, dirs_exist_ok=True)


def test_a_slip_is_named_marked_and_replaced_only_on_request(run):
    summary = run("impute one-slip.csv -o kept.xlsx --report page.html --json")
    (cell,) = summary["wrong_cells"]
    assert (cell["line"], cell["column"], cell["found"]) == (5, "v0", 1087.2)
    assert cell["expected"] == pytest.approx(10.872, abs=0.4)
    assert "Map of outliers" in Path("page.html").read_text(encoding="utf-8")
    marked = openpyxl.load_workbook("kept.xlsx").active["A5"]
    assert (marked.value, marked.fill.fill_type) == (1087.2, "solid")
    run("impute one-slip.csv -o mended.csv --repair")
    mended, right = pd.read_csv("mended.csv"), pd.read_csv("one-slip.csv")
    assert mended.v0[3] == pytest.approx(cell["expected"])
    right.loc[3, "v0"] = 10.872
    right.to_csv("right.csv", index=False)
    run("impute right.csv -o best.csv")
    assert (mended - pd.read_csv("best.csv")).v0.drop(3).abs().max() < 0.05
    assert "wrong_cells" not in run("impute one-slip.csv -o out.csv --no-robust --json")


def test_each_nondetect_is_filled_below_its_own_limit(run):
    summary = run("impute nondetects.csv -o out.csv --json")
    texts = pd.read_csv("nondetects.csv", index_col=0, dtype=str).stack().dropna()
    limits = texts[texts.str.startswith("<")].str[1:].astype(float)
    fills = pd.read_csv("out.csv", index_col=0).stack()[limits.index]
    assert ((fills > 0) & (fills < limits)).all()
    assert summary["censored_below"] == len(limits)


@pytest.mark.parametrize(
    ("text", "flags"), [("ND", ""), ("<LOD", ""), ("0", ""), ("", "--empty-is-censored")]
)
def test_every_way_to_write_a_nondetect_gives_the_same_fills(run, complete, text, flags):
    low = complete.a <= 9.5
    for name, cell in {"marked": "<9.5", "other": text}.items():
        complete.assign(a=complete.a.astype(object).mask(low, cell)).to_csv(name, index=False)
    run("impute marked -o one.csv")
    run(f"impute other -o two.csv --censored-below a=9.5 {flags}")
    assert_allclose(pd.read_csv("two.csv"), pd.read_csv("one.csv"))
    assert (pd.read_csv("one.csv").a[low] < 9.5).all()
    run(f"fit other -t y -o model --censored-below a=9.5 {flags} --report page.html")
    run("predict model marked -o one.csv")
    run(f"predict model other -o two.csv {flags}")
    assert_allclose(pd.read_csv("two.csv").prediction, pd.read_csv("one.csv").prediction)


@pytest.mark.parametrize("words", ["", "--nonzero 3"])
def test_components_take_limits_and_robust(run, words):
    run(f"pca nondetects.csv -o out --robust --kind *=log --report page.html {words}")
    assert np.isfinite(pd.read_csv("out/scores.csv").PC1).all()


def test_proteins_absent_in_a_group_are_filled_below_the_controls(run):
    result = run("impute absent-in-group.csv --transpose --holes low -o out.csv --report page.html")
    filled = pd.read_csv("out.csv", index_col=0)[:10]
    assert (filled.filter(like="ko").max(axis=1) < filled.filter(like="ctl").mean(axis=1)).all()
    assert "is a guess" in result.stderr
    assert "Chance of being missing" in Path("page.html").read_text(encoding="utf-8")
    summary = run("impute absent-in-group.csv --transpose --holes low -o again.csv --json")
    assert summary["holes_are_low"]


def test_inspect_suggests_low_holes_only_where_low_columns_have_more(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(np.linspace(18, 24, 30), 1, (40, 30))).add_prefix("p")
    X.where(X > 19).to_csv("low.csv", index=False)
    X.where(rng.random(X.shape) > 0.2).to_csv("even.csv", index=False)
    assert "--holes low" in " ".join(run("inspect low.csv").output.split())
    assert "--holes" not in run("inspect even.csv").output


def test_a_hot_row_raises_the_alarm_and_is_marked(run):
    run("fit alarm.csv -t alarm -o model")
    run("predict model alarm-new.csv -o out.csv")
    out, heat = pd.read_csv("out.csv"), pd.read_csv("alarm-new.csv").temp
    assert ((out.prediction == "yes") == (heat >= 70)).all()
    assert out.unusual[heat >= 85].all()
    assert "set_aside" not in out


def test_every_fault_of_the_pump_is_found(run):
    run("fit pump.csv -t state -o model")
    run("predict model pump-new.csv -o out.csv")
    out = pd.read_csv("out.csv")
    assert out.prediction[out.state == "fault"].tolist() == ["fault"] * 17


def test_large_costs_count_in_the_score_and_in_the_mean(run):
    result = run("fit cost.csv -t cost -o model --report page.html")
    assert re.search(r"R² -?0.0\d\d, RMSE 8.8\d; without the 11 unusual rows named", result.stdout)
    assert "without the 11 unusual rows" in Path("page.html").read_text(encoding="utf-8")
    scores = run("predict model cost-new.csv -o out.csv --json")["measured"]["cost"]
    assert abs(scores["bias"]) < 2 * scores["rmse"] / scores["rows"] ** 0.5


def test_negative_prices_get_advice_that_works(run):
    assert "--kind price=log" in run("fit positive-target.csv -t price -o model").stdout
    assert "--kind price=log" in run("predict model positive-target.csv -o out.csv").stderr
    for cure in ("--kind price=log", "--flexible"):
        assert "Negative" not in run(f"fit positive-target.csv -t price -o model {cure}").stdout
        assert "negative" not in run("predict model positive-target.csv -o out.csv").stderr
        assert pd.read_csv("out.csv")[["prediction", "lower"]].min().min() >= 0


def test_the_predictions_say_which_cells_were_set_aside(run):
    _, dirty, y, _ = extremes.typos_and_a_state(np.random.default_rng(0))
    table = pd.DataFrame(dirty[:500], columns=["state", "=a", "b", "c", "d", "e"]).assign(y=y[:500])
    table.to_csv("train.csv", index=False)
    new = pd.DataFrame(np.zeros((4, 6)), columns=table.columns[:6])
    new.loc[1, ["=a", "c"]], new.loc[2, "state"], new.loc[3, "e"] = 70, 8, 70
    new.to_csv("new.csv", index=False)
    assert run("fit train.csv -t y -o model --json")["robust_columns"] == ["=a", "b", "c"]
    result = run("predict model new.csv -o out.xlsx --report page.html")
    assert pd.read_excel("out.xlsx").set_aside.fillna("").tolist() == ["", "=a; c", "", ""]
    assert (
        "set aside by the model in '=a', 'c', and counted all the same elsewhere" in result.stdout
    )
    assert "used as it is" in Path("page.html").read_text(encoding="utf-8")
    assert "Warning" not in result.stderr


def test_an_expected_value_has_the_digits_of_its_column(run, complete):
    table = (144.9 + complete / complete.std() / 1000).round(6)
    table.loc[3, "a"] = 144.60052
    table.to_csv("places.csv", index=False)
    said = run("impute places.csv -o out.csv --report page.html").stdout
    expected = re.search(r"found 144.60052, expected ([\d.]+)", said)[1]
    assert float(expected) == pytest.approx(
        144.9 + complete.a[3] / complete.a.std() / 1000, abs=2e-4
    )
    assert f">{expected}<" in Path("page.html").read_text(encoding="utf-8")
    assert "without the cells that are set aside" not in said


def test_dates_and_rare_labels_pass_through_and_stay_out_of_the_model(run, complete):
    table = complete.mask(np.eye(120, 9, dtype=bool)).assign(
        day=np.repeat([f"2024-03-{day:02}" for day in range(1, 13)], 10),
        site=["Ada Example", None, *np.resize(["east", "west"], 118)],
    )
    table.to_csv("days.csv", index=False)
    result = run("impute days.csv --categories -o out.csv --save model --report page.html")
    assert "left out of the model: 'day'" in result.stderr
    assert load("model").categories_ == {"site": ["east", "west", "(other)"]}
    table.assign(site=table.site.replace("Ada Example", "Someone Else")).to_csv(
        "new.csv", index=False
    )
    run("predict model new.csv -o again.csv")
    for name, first in (("out.csv", "Ada Example"), ("again.csv", "Someone Else")):
        assert pd.read_csv(name).site[0] == first
        assert pd.read_csv(name).site[1] in ("east", "west")
