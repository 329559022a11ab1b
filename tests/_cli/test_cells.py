import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture(autouse=True)
def cases(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "cases", tmp_path, dirs_exist_ok=True)


def test_a_slip_is_named_marked_and_replaced_only_on_request(run):
    summary = run("impute one-slip.csv -o kept.xlsx --report page.html --json")
    (cell,) = summary["wrong_cells"]
    assert (cell["line"], cell["column"], cell["found"]) == (5, "v0", 1087.2)
    assert cell["expected"] == pytest.approx(10.872, abs=0.4)
    assert "Map of wrong cells" in Path("page.html").read_text(encoding="utf-8")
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
    assert "Chance of a hole" in Path("page.html").read_text(encoding="utf-8")


def test_inspect_suggests_low_holes_only_where_low_columns_have_more(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(np.linspace(18, 24, 30), 1, (40, 30))).add_prefix("p")
    X.where(X > 19).to_csv("low.csv", index=False)
    X.where(rng.random(X.shape) > 0.2).to_csv("even.csv", index=False)
    assert "--holes low" in " ".join(run("inspect low.csv").output.split())
    assert "--holes" not in run("inspect even.csv").output
