"""The command gives what `regress` gives in Python."""

import html
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rankfill
from rankfill import regress

MARKUP = "<img src=x onerror=alert(1)> $a_{$"
LINE = "regress study.csv 'y ~ x + ward' --draws 3"


@pytest.fixture
def study(tmp_path):
    rng, n = np.random.default_rng(0), 150
    x, z = rng.normal(size=(2, n))
    frame = pd.DataFrame({"id": np.arange(n), "x": x, "z": z, "helper": x + rng.normal(size=n)})
    frame["ward"], frame["site"] = rng.choice(["a", "b", "c"], n), np.arange(n) % 15
    frame["y"], frame["w"] = x + rng.normal(size=n), rng.integers(1, 4, n)
    frame["ill"], frame["visits"] = frame.y > 0, rng.poisson(np.exp(x / 2))
    frame["days"], frame["status"] = rng.exponential(np.exp(-x)), rng.integers(1, 3, n)
    for name in ("x", "z", "ward"):
        frame[name] = frame[name].mask(rng.random(n) < 0.15)
    frame.round(3).to_csv(tmp_path / "study.csv", index=False)
    return pd.read_csv(tmp_path / "study.csv")


def assert_same(path, result):
    written = pd.read_csv(path, index_col="term")
    pd.testing.assert_frame_equal(written, result.table, check_names=False, check_dtype=False)


@pytest.mark.parametrize(
    ("formula", "words", "options", "ratio"),
    [
        ("y ~ x * C(status) + ward", "--seed 3 --level 0.8", {"random_state": 3, "level": 0.8}, ""),
        (
            "ill ~ x",
            "--family binomial --weights W",
            {"family": "binomial", "weights": "w"},
            "odds",
        ),
        (
            "visits ~ x",
            "--family poisson --group Site",
            {"family": "poisson", "groups": "site"},
            "rate",
        ),
        ("y ~ x + site", "--group site --id site", {"groups": "site"}, ""),
        (
            "y ~ x",
            "--kind z=-4..4 --censored-below x=-1",
            {"kinds": {"z": (-4, 4)}, "censored_below": {"x": -1}},
            "",
        ),
        (
            "days ~ x",
            "--family cox --event 'status == 2'",
            {"family": "cox", "event": "status == 2"},
            "hazard",
        ),
    ],
)
def test_equals_python(run, study, formula, words, options, ratio):
    line = f"regress study.csv '{formula}' --columns z,helper --draws 3 {words} -o out.csv"
    text = run(line).stdout
    result = regress(formula, study, auxiliary=["z", "helper"], n_draws=3, **options)
    assert_same("out.csv", result)
    assert re.findall(r"(\w+) ratio", text) == [ratio] * bool(ratio)
    shown = re.findall(r"(\S+) \((\S+) to (\S+)\)", re.search(r"^ +x  .*", text, re.M)[0])
    x = result.table.loc["x", ["estimate", "lower", "upper"]].to_numpy(float)
    assert_allclose(np.array(shown, float), [x, np.exp(x)][: 1 + bool(ratio)], rtol=0.01)


def test_json_and_the_choice_of_auxiliary_columns(run, study):
    found = run(f"{LINE} --id id --drop 'x,d*,ill,s*,w,visits' --json")
    assert found["auxiliary"] == ["z", "helper"]
    result = regress("y ~ x + ward", study, auxiliary=["z", "helper"], n_draws=3)
    assert (found["rows"], found["complete_rows"], found["draws"]) == (150, result.n_complete, 3)
    assert list(found["tests"]) == ["ward"]
    assert found["tests"]["ward"]["p"] == pytest.approx(result.test("ward").p)
    assert_allclose([row["se"] for row in found["complete_cases"]], result.complete_cases.se)
    assert found["methods"] == result.methods


def test_from_standard_input_to_standard_output(run, study):
    given = study[["y", "helper"]].to_csv(index=False)
    result = run("regress - 'y ~ helper' -o - --report page.html", stdin=given)
    slope = pd.read_csv(io.StringIO(result.stdout), index_col="term").estimate["helper"]
    assert slope == pytest.approx(np.polyfit(study.helper, study.y, 1)[0])
    assert "Estimates" in result.stderr


def test_the_label_that_counts_as_one_is_named(run, study):
    study.assign(state=np.where(study.ill, "ill", "well")).to_csv("in.csv", index=False)
    result = run("regress in.csv 'state ~ helper' --columns w --family binomial -o out.csv")
    assert "The odds are those that 'state' is 'well'" in result.stderr
    assert pd.read_csv("out.csv", index_col="term").upper["helper"] < 0


def test_shifts(run, study):
    line = "regress study.csv 'y ~ x + z' --columns helper --draws 3 -o out.csv"
    result = regress("y ~ x + z", study, auxiliary=["helper"], n_draws=3)
    run(f"{line} --shift x=1 --shift Z=-0,5")
    assert_same("out.csv", result.shifted({"x": 1, "z": -0.5}))

    run(f"{line} --shift x=3 --shift x=-1 --shift z=2 --report page.html")
    out = pd.read_csv("out.csv")
    shifts = {"none": {}, "x=-1, z=2": {"x": -1, "z": 2}, "x=3, z=2": {"x": 3, "z": 2}}
    assert list(out["shift"].unique()) == list(shifts)
    for label, rows in out.groupby("shift"):
        assert_allclose(rows.estimate, result.shifted(shifts[label]).table.estimate)
    page = Path("page.html").read_text(encoding="utf-8")
    assert 'alt="Sensitivity to shifts"' in page
    assert "3: x=3, z=2" in page


def test_the_report_has_its_parts_and_text_stays_text(run, study):
    frame = study[["ill", "x", "ward", "z", "w"]].replace({"ward": {"b": MARKUP}})
    frame.rename(columns={"x": "=x $_{$"}).assign(g=study.id % 5).to_csv("odd.csv", index=False)
    formula = shlex.quote("ill ~ `=x $_{$` + ward")
    line = f"regress odd.csv {formula} --family binomial --group g --draws 3"
    found = run(f"{line} -o out.xlsx --report page.html --json")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page
    assert re.findall('<img alt="(.*?)"', page) == [
        "Forest plot",
        "Observed and imputed values",
        "Auxiliary columns",
        "Trace plots",
    ]
    assert found["methods"] in html.unescape(page)
    assert "and leave --group out" in page
    assert f"Complete cases, {found['complete_rows']} rows" in page
    row = re.search(r'<th scope="row">=x \$_\{\$</th>(.*?)</tr>', page, re.S)[1]
    pooled, complete = (found[key][1]["estimate"] for key in ("table", "complete_cases"))
    shown = np.array(re.findall(r"<td>([^<]+)\n", row), float)
    assert_allclose(shown, [pooled, np.exp(pooled), complete, np.exp(complete)], rtol=0.01)
    cell = openpyxl.load_workbook("out.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=x $_{$", "s")


def test_notes_give_advice_that_regress_takes(run):
    shutil.copy(Path(__file__).parents[1] / "cases" / "skip-logic.csv", "in.csv")
    line = "regress in.csv --draws 2 'income ~ age"
    assert "Give --drop age_at_move." in run(f"{line}'").stderr
    assert "never observed" not in run(f"{line}' --drop age_at_move").stderr
    assert "The regression imputes 'age_at_move' there" in run(f"{line} + age_at_move'").stderr
    assert "give --group age" in run("regress in.csv 'income ~ 1' --id age --draws 2").stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("regress study.csv 'y ~ wrad'", "Did you mean 'ward'"),
        ('regress study.csv \'y ~ x + open("made", "w")\'', "The formula cannot have"),
        (f"{LINE} --family cox", '--family "cox" and --event go together'),
        ("regress study.csv 'days ~ x' --family cox --event status", '--event "status == 2"'),
        (f"{LINE} --family cox --event dead", "--event names 'dead'"),
        (f"{LINE} --weights size", "no column 'size' for --weights"),
        (f"{LINE} --shift ward=1", "'ward' cannot be shifted"),
    ],
)
@pytest.mark.usefixtures("study")
def test_bad_models_are_refused_in_options(run, line, complaint):
    assert complaint in run(line, status=2).stderr
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (f"{LINE} --long id,ward,y", "Spread the --long file"),
        (f"{LINE} --time days", "Leave --time out"),
        ("regress . 'y ~ x'", "is a folder"),
        (f"{LINE} -o study.csv", "also an input"),
        (f"{LINE} --report none/page.html", "folder does not exist"),
        (f"{LINE} --shift x", "--shift takes COLUMN=NUMBER"),
        (f"{LINE} --shift x=1,000", "--shift takes COLUMN=NUMBER"),
        (f"{LINE} --level 95", "--level 95"),
    ],
)
@pytest.mark.usefixtures("study")
def test_refusals_come_before_the_work(run, monkeypatch, line, complaint):
    monkeypatch.setattr(rankfill, "regress", lambda *_, **__: pytest.fail("The work began."))
    assert complaint in run(line, status=2).stderr
