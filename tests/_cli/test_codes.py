"""--na for some columns, the advice that names it, and what a model remembers of it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

CASES = Path(__file__).parents[1] / "cases"
ZEROS, CODED = CASES / "zero-in-some-columns.csv", ["glucose", "bmi"]


def advice(text):
    """The options that a message advises, as a user would copy them."""
    return " ".join(re.findall(r"--na (?:'[^']*'|\S*[^\s.;])", text))


def holes(run, line):
    return {name: n for name, n in run(f"inspect {line} --json")["holes_by_column"].items() if n}


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as running:
        yield f"--scheduler {running.scheduler_address}"


@pytest.fixture(params=["csv", "xlsx", "parquet", "transposed", "long", "folder"])
def zeros(request, tmp_path):
    """The table's arguments in some layout, and a reader of what `impute` writes from it."""
    table, layout = pd.read_csv(ZEROS).rename("p{}".format).rename_axis("id"), request.param
    if layout == "transposed":
        table.T.to_csv(tmp_path / "in.csv")
        return "in.csv --transpose -o out.csv", lambda: pd.read_csv("out.csv", index_col=0).T
    if layout == "long":
        table.reset_index().melt("id").to_csv(tmp_path / "in.csv", index=False)
        return (
            "in.csv --long id,variable,value -o out.csv",
            lambda: (
                pd.read_csv("out.csv").pivot(index="id", columns="variable").value.loc[table.index]
            ),
        )
    if layout == "folder":
        (tmp_path / "in").mkdir()
        table[:100].to_parquet(tmp_path / "in/0.parquet")
        table[100:].to_parquet(tmp_path / "in/1.parquet")
        return f"in -o out {request.getfixturevalue('scheduler')}", lambda: pd.read_parquet("out")
    getattr(table, f"to_{layout.replace('xlsx', 'excel')}")(tmp_path / f"in.{layout}")
    return f"in.{layout} -o out.csv", lambda: pd.read_csv("out.csv")


def changed(out):
    given = pd.read_csv(ZEROS)
    counts = {name: int((out[name].to_numpy() != given[name]).sum()) for name in given}
    return {name: count for name, count in counts.items() if count}


def test_codes_apply_to_their_columns_and_a_model_remembers_them(run, zeros):
    line, output = zeros
    notes = run(f"impute {line} --na GLUCOSE=0 --na 'b*=0.0' --save model").stderr
    assert "changes nothing" not in notes
    assert changed(output()) == {"glucose": 11, "bmi": 6}
    assert "'GLUCOSE=0', 'b*=0.0'" in run(f"predict model {line}").stderr
    assert changed(output()) == {"glucose": 11, "bmi": 6}
    assert (output()[CODED] > 10).all(axis=None)


def test_a_table_wide_code_may_not_leave_a_column_one_value(run, zeros):
    message = run(f"impute {zeros[0]} --na 0", status=2).stderr
    assert "only one value in 'ill'" in message
    assert not list(Path().glob("out*"))


def test_what_matches_nothing_gets_a_note(run, zeros):
    notes = run(f"impute {zeros[0]} -k 1 --na glucos=0 --na age=0 --na -999 --na bmi=0").stderr
    assert "--na glucos=0 changes nothing: no column matches 'glucos'" in notes
    assert "--na age=0 changes nothing: no cell of 'age' holds '0'" in notes
    assert "--na -999 changes nothing" in notes
    assert notes.count("changes nothing") == 3
    assert changed(zeros[1]()) == {"bmi": 6}


def test_one_value_is_allowed_if_it_is_asked_for_or_not_the_codes_doing(run):
    Path("t.csv").write_text("a,flag,same,rare\n1,0,5,0\n0,1,5,0\n3,1,5,812.5\n4,0,5,0\n")
    assert "value in 'flag':" in run("inspect t.csv --na 0", status=2).stderr
    for options in "--na 0 --na flag=0", "--na '*=0'":
        assert holes(run, f"t.csv {options}") == {"a": 1, "flag": 2, "rare": 3}
    assert holes(run, "t.csv --na 0 --drop flag") == {"a": 1, "rare": 3}
    Path("t.csv").write_text("a,flag\n1,0\n2,1\n3,0\n4,0\n")
    assert "value in 'flag':" in run("inspect t.csv --na 0", status=2).stderr


def test_new_rows_may_have_one_value(run, X):
    X.fillna(-999).to_csv("in.csv", index=False)
    run("impute in.csv --na -999 -k 2 --save model -o out.csv")
    X[:4].assign(a=[7, 7, -999, -999]).to_csv("new.csv", index=False)
    run("predict model new.csv --na -999 -o out.csv")
    assert (pd.read_csv("out.csv").a > -999).all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("zero-in-some-columns", {"glucose": [0], "bmi": [0]}),
        ("refusal-codes", {name: [7, 9] for name in ["q1", "q2", "q3", "q4", "q5", "smoker"]}),
        ("minus-one-code", {"days": [-1], "spread": [-99.9]}),
    ],
)
def test_the_advice_can_be_pasted(run, name, expected):
    path = CASES / f"{name}.csv"
    options, table = advice(run(f"inspect {path}").stdout), pd.read_csv(path)
    wanted = {f"{column}={code}" for column, codes in expected.items() for code in codes}
    assert set(options.split()) == {"--na", *wanted}
    lacking = (table.isna() | table.isin(expected)).sum()
    assert holes(run, f"{path} {options}") == lacking[lacking > 0].to_dict()
    assert run(f"inspect {path} {options} --json")["notes"] == []


def test_a_long_file_gets_the_advice_too(run):
    pd.read_csv(ZEROS).reset_index().melt("index").to_csv("t.csv", index=False)
    text = run("inspect t.csv --long index,variable,value").stdout
    assert advice(text) == "--na glucose=0 --na bmi=0"


@pytest.mark.parametrize(("other", "n_options"), [("kids", 1), ("item kids", 12)])
def test_many_columns_get_a_pattern_only_if_it_spares_the_others(run, other, n_options):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.choice([1, 2, 3, 4, 5, 9], (200, 12))).add_prefix("item ")
    items.assign(**{other: rng.integers(12, size=200)}).to_csv("t.csv", index=False)
    options = advice(run("inspect t.csv").stdout)
    assert options.count("--na") == n_options
    assert holes(run, f"t.csv {options}") == (items == 9).sum().to_dict()


@pytest.mark.parametrize("word", ["lost", "ND", "#DIV/0!", "a=b"])
@pytest.mark.parametrize("layout", ["", "--long id,variable,value"])
def test_an_errors_advice_mends_every_column_with_that_word(run, word, layout):
    table = pd.DataFrame(
        {"level": [1, word, 3, 4], "the noise": [5, 6, word, 8], "c": [2, 1, 4, 3]}
    )
    table = table.rename_axis("id").rename("r{}".format).reset_index()
    (table.melt("id") if layout else table).to_csv("t.csv", index=False)
    options = advice(run(f"inspect t.csv {layout}", status=2).stderr)
    assert options.count("--na") == 2
    assert holes(run, f"t.csv {layout} {options}") == {"level": 1, "the noise": 1}


def test_a_label_is_a_hole_in_one_column_only(run):
    labels = np.resize(["None", "wood", "wire"], 30)
    pd.DataFrame({"fence": labels, "roof": labels, "x": np.sin(np.arange(30))}).to_csv("t.csv")
    assert advice(run("inspect t.csv --categories").stdout) == "--na fence=None --na roof=None"
    assert holes(run, "t.csv --categories --na roof=None") == {"roof": 10}


def test_names_and_codes_may_hold_an_equals_sign(run):
    Path("t.csv").write_text("a,a=b,c\n1,7,<=5\n7,2,6\n3,3,9\n4,7,8\n")
    assert holes(run, "t.csv --na a=b=7") == {"a=b": 2}
    assert holes(run, "t.csv --na '<=5'") == holes(run, "t.csv --na 'c=<=5'") == {"c": 1}


def test_a_pattern_may_pick_the_samples_of_a_transposed_file(run):
    Path("t.csv").write_text("gene,LFQ 1,LFQ 2,iBAQ\nLFQ9,0,2,0\ng2,3,0,5\ng3,1,4,0\n")
    assert holes(run, "t.csv --transpose --na 'LFQ *=0'") == {"LFQ9": 1, "g2": 1}
    assert holes(run, "t.csv --transpose --na LFQ9=0") == {"LFQ9": 2}


def test_a_code_is_not_below_a_limit_in_a_long_file(run):
    Path("t.csv").write_text("r,c,v\np,a,9\nq,a,\ns,a,4\np,b,9\nq,b,2\ns,b,3\n")
    line = "t.csv --long r,c,v --na a=9 --censored-below 1 --empty-is-censored"
    assert (holes(run, line), run(f"inspect {line} --json")["censored_below"]) == ({"a": 1}, 1)


def test_an_older_models_code_is_one_text_for_all_columns(run):
    with np.load(CASES.parent / "_model_file/saved_models/PCA-2.model") as saved:
        header = json.loads(saved["header"].tobytes())
        header["state"]["file"]["na"] = ["a=1"]
        np.savez(
            "model.npz", **{**saved, "header": np.frombuffer(json.dumps(header).encode(), "u1")}
        )
    for name, cell in ("coded", "a=1"), ("plain", ""):
        rows = pd.DataFrame({"a": [1, 2], "b": [cell, 1]})
        rows.to_csv(f"{name}.csv", index=False)
        run(f"predict model.npz {name}.csv --allow-absent -o {name}-out.csv")
    assert Path("coded-out.csv").read_text() == Path("plain-out.csv").read_text()


def test_a_refusal_by_local_workers_is_one_message(X, tmp_path):
    (tmp_path / "in").mkdir()
    X.assign(a=np.inf).to_parquet(tmp_path / "in/0.parquet")
    line = [sys.executable, "-m", "rankfill", "impute", "in", "-o", "out", "--workers", "1"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    lines = [text for text in done.stderr.splitlines() if not text.startswith(("...", "Compil"))]
    assert (done.returncode, [text.split()[0] for text in lines]) == (2, ["Read", "Error:"])
