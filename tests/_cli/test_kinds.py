"""Kinds, categories and class targets in the command."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rankfill

CASES = Path(__file__).parents[1] / "cases"


def case(name):
    return shlex.quote(str(CASES / name))


@pytest.fixture
def houses(tmp_path):
    rng = np.random.default_rng(0)
    area, fence = rng.lognormal(4.5, 0.3, 200), rng.choice(["None", "Na", "<b>wall</b>"], 200)
    frame = pd.DataFrame({"name": [f"H{i}" for i in range(200)], "area": area, "fence": fence})
    frame["rooms"], frame["zip"] = (area // 40).clip(1, 6), rng.choice(["007", "012"], 200)
    frame["price"] = 2000 * area * (1 + 0.3 * (fence == "Na")) * rng.lognormal(0, 0.05, 200)
    frame.loc[::9, "fence"], frame.loc[::7, "rooms"] = "NA", np.nan
    frame.to_csv(tmp_path / "houses.csv", index=False)
    return frame


@pytest.mark.parametrize("name", ["river-skewed.csv", "pg_matrix.tsv", "rain.csv"])
def test_amounts_are_never_filled_below_zero(run, name):
    run(f"impute {case(name)} -o out.csv")
    assert (pd.read_csv("out.csv").select_dtypes("number") >= 0).all(axis=None)


@pytest.mark.parametrize("more", ["", "--draws 2"])
def test_codes_are_filled_with_codes(run, more):
    found = run(f"impute {case('clinic-codes.csv')} --categories -o out.csv --json {more}")
    out, given = pd.read_csv("out.csv"), pd.read_csv(CASES / "clinic-codes.csv")
    assert [set(out[name]) for name in ("stage", "smoker", "sex")] == [
        {1, 2, 3, 4},
        {0, 1},
        {"F", "M"},
    ]
    assert (out[given.columns][:150] == given)[given.notna()].all(axis=None)
    assert (found["kinds"]["stage"], found["kinds"]["sex"]) == ("ordinal", "category")
    assert 0 < found["heldout_wrong_labels"] < 0.6


def test_text_is_modelled_only_when_asked_and_the_summary_says_so(run):
    found = run(f"impute {case('clinic-codes.csv')} -o out.csv --json")
    assert found["possible_categories"] == ["sex"]
    assert pd.read_csv("out.csv")["sex"].isna().any()
    shown = run(
        f"inspect {case('clinic-codes.csv')} --kind 's*=positive' --kind sex=category"
    ).stdout
    assert "positive: 'age', 'size_mm', 'marker', 'stage', 'smoker'" in shown
    assert "category: 'sex'" in shown


def test_a_text_target_gets_a_classifier(run):
    table = case("two-class-target.csv")
    found = run(f"fit {table} -t group -o model --report page.html --json")
    assert found["classes"] == ["case", "control"]
    assert found["cv_accuracy"] > 0.85
    assert all(word in Path("page.html").read_text() for word in ("Confusion table", "Calibration"))
    measured = run(f"predict model {table} -o out.csv --json")["measured"]["group"]
    out = pd.read_csv("out.csv")
    assert measured["accuracy"] == np.mean(out["prediction"] == out["group"]) > 0.9
    assert_allclose(out["probability_case"] + out["probability_control"], 1)
    assert (out["probability_case"] > 0.5).eq(out["prediction"] == "case").all()


def test_a_numeric_target_can_be_classes(run, houses):
    assert run("fit houses.csv -t rooms --kind rooms=category -o model --json")["classes"][:2] == [
        "1",
        "2",
    ]
    assert run("predict model houses.csv -o out.csv --json")["measured"]["rooms"]["rows"] == 171
    assert "probability_2" in pd.read_csv("out.csv")


def test_labels_and_logarithms_reach_the_prediction_and_the_report(run, houses):
    options = "--categories --kind price=log --kind 'a*=log'"
    result = run(f"fit houses.csv -t price {options} -o model --report page.html")
    assert "'None' is a label in 'fence'" in result.stderr
    assert "left out of the model: 'name'." in result.stderr
    model = rankfill.load("model")
    assert model.categories_ == {"fence": ["<b>wall</b>", "Na", "None"], "zip": ["007", "012"]}
    effects = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert_allclose(
        [effects["area"], effects["fence=Na"] - effects["fence=None"]], [1, np.log(1.3)], 0.1
    )
    page = Path("page.html").read_text()
    assert "fence=&lt;b&gt;wall" in page
    assert "<b>wall" not in page
    houses[:4].assign(fence=["Na", "hedge", "", "None"]).iloc[:, ::-1].to_csv(
        "new.csv", index=False
    )
    assert "'hedge'" in run("predict model new.csv -o out.csv").stderr
    assert_allclose(pd.read_csv("out.csv")["prediction"], houses["price"][:4], rtol=0.35)
    houses.drop(columns="zip").to_csv("new.csv", index=False)
    assert (
        run("predict model new.csv -o out.csv --allow-absent --json")["measured"]["price"]["r2"]
        > 0.9
    )


@pytest.mark.parametrize("more", ["-k 2", "--nonzero 2"])
def test_pca_names_each_label(run, houses, more):
    run(f"pca houses.csv --categories --scale {more} -o out --report page.html")
    assert "zip=007" in pd.read_csv("out/loadings.csv")["column"].tolist()


def test_a_long_file_takes_kinds_by_name(run):
    wide = pd.read_csv(CASES / "clinic-codes.csv").drop(columns="sex")
    wide.melt("patient").dropna().to_csv("long.csv", index=False)
    run("impute long.csv --long patient,variable,value --categories --kind age=count -o out.csv")
    out = pd.read_csv("out.csv").pivot(index="patient", columns="variable", values="value")
    assert (out[["age", "stage", "smoker"]] % 1 == 0).all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t price --kind area=lg", "'lg' is no kind"),
        ("-t price --kind aera=log", "Did you mean 'area'"),
        ("-t price --kind 'x*=log'", "No column matches 'x*'"),
        ("-t price --kind area=0..100", "values are from 0 to 100"),
        ("-t price --kind fence=ordinal", "can only be category"),
        ("-t price --kind name=category", "ids or free text"),
        ("-t price --kind area=log --drop area", "Take it off"),
        ("-t price --kind price=count", "real, log or category"),
        ("-t price -t fence", "one at a time"),
        ("-t name", "as with ids"),
    ],
)
def test_a_kind_that_cannot_be_is_explained(run, houses, options, message):
    assert message in run(f"fit houses.csv {options} -o model", status=2).stderr


def test_wind_is_filled_round_the_circle(run):
    source = CASES / "wind-direction.csv"
    line = f"impute {source} --time time -o out.csv"
    assert "--kind wind_dir=angle" in run(line).stderr
    line += " --kind wind_dir=angle"
    assert "looks like a direction" not in run(f"{line} --report page.html --save model").stderr
    assert "their mean direction gives" in Path("page.html").read_text("utf-8")
    claimed = run(f"{line} --intervals i.csv --json")["heldout_angle_rmse"]
    run(f"predict model {source} -o again.csv")
    given, filled, again, truth = (
        pd.read_csv(name).wind_dir
        for name in (source, "out.csv", "again.csv", source.with_suffix(".truth.csv"))
    )
    assert filled.equals(again)
    errors = ((filled - truth + 180) % 360 - 180)[given.isna()]
    assert errors.abs().mean() < 10
    assert 0.7 < claimed / np.sqrt(np.mean(errors**2)) < 1.4
    refusal = run(f"regress {source} 'air_temp ~ wind_dir' --kind wind_dir=angle", status=2)
    assert "does not model angles" in refusal.stderr


@pytest.mark.parametrize("command", ["fit -t air_temp", "pca"])
def test_reports_name_the_parts_of_an_angle(run, command):
    run(f"{command} {CASES / 'wind-direction.csv'} --kind wind_dir=angle -o out --report page.html")
    if command == "pca":
        assert "cos(wind_dir)" in pd.read_csv("out/loadings.csv").column.tolist()
    assert "1 angle" in Path("page.html").read_text("utf-8")
