"""Skipped questions are named, and stay empty on request."""

import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

CASE = Path(__file__).parents[1] / "cases" / "skip-logic.csv"
RULE = "--not-applicable age_at_move:ever_moved=no"


@pytest.fixture
def whole():
    """The rows of the case that answer the first question."""
    return pd.read_csv(CASE).dropna(subset="ever_moved").reset_index(drop=True)


@pytest.fixture
def survey(whole, tmp_path):
    """Those, with that answer lost at random."""
    survey = whole.assign(ever_moved=whole.ever_moved.mask(whole.index % 4 == 0))
    survey.to_csv(tmp_path / "survey.csv", index=False)
    return survey


@pytest.mark.parametrize("categories", ["", "--categories"])
def test_the_note_gives_the_option_that_keeps_the_cells_empty(run, categories):
    given, line = pd.read_csv(CASE), f"impute {shlex.quote(str(CASE))} {categories} -o out.csv"
    notes = run(f"{line} --report page.html").stderr
    assert "'age_at_move' is never observed where 'ever_moved' is 'no' (136 rows)" in notes
    assert re.search(r"--not-applicable \S+(?=\.$)", notes, re.M)[0] == RULE
    assert RULE in Path("page.html").read_text(encoding="utf-8")
    assert RULE in run(f"inspect {shlex.quote(str(CASE))} --json")["notes"][-1]

    result = run(f"{line} {RULE} --intervals bounds.csv")
    out = pd.read_csv("out.csv")
    assert "never observed" not in result.stderr
    assert_array_equal(out.age_at_move.isna(), out.ever_moved == "no")
    is_filled, empty = given.isna() & out.notna(), out.age_at_move.isna().sum()
    counts = f"Filled +{is_filled.sum().sum()} cells\nNot applicable +{empty} cells left empty"
    assert re.search(counts, result.stdout)
    assert len(pd.read_csv("bounds.csv")) == is_filled[["age_at_move", "income"]].sum().sum()


def test_a_blank_says_nothing_where_both_questions_are_always_left_out_together(run):
    given = pd.read_csv(CASE)
    run(f"impute {shlex.quote(str(CASE))} --categories {RULE} --draws 20 -o out.csv")
    drawn = pd.read_csv("out.csv").ever_moved[np.tile(given.ever_moved.isna(), 20)]
    assert abs((drawn == "no").mean() - (given.ever_moved.dropna() == "no").mean()) < 0.1


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1)])
def test_imputed_answers_agree_with_the_rule(run, whole, survey, labels):
    no, yes = labels
    survey["ever_moved"] = survey.ever_moved.map({"no": no, "yes": yes})
    survey.to_csv("survey.csv", index=False)
    rule = f"--not-applicable age_at_move:ever_moved={no}" + " --categories" * (no == "no")
    line, unknown = f"impute survey.csv {rule} --json", survey.ever_moved.isna()
    was_no = (whole.ever_moved == "no")[unknown]

    summary, out = run(f"{line} -o out.csv --intervals bounds.csv"), pd.read_csv("out.csv")
    assert_array_equal(out.age_at_move.isna(), out.ever_moved == no)
    assert out.ever_moved.isin(labels).all()
    assert ((out.ever_moved[unknown] == no) == was_no).mean() > 0.9
    assert summary["filled"] == (survey.isna() & out.notna()).sum().sum()
    assert summary["not_applicable"] == out.isna().sum().sum()
    bounds = pd.read_csv("bounds.csv").query("column == 'age_at_move'")
    assert_array_equal(
        bounds.row - 1, out.index[survey.age_at_move.isna() & (out.ever_moved != no)]
    )

    summary, draws = run(f"{line} --draws 10 -o out.xlsx"), pd.read_excel("out.xlsx")
    assert_array_equal(draws.age_at_move.isna(), draws.ever_moved == no)
    # Ruling the label out where there is an answer must not lower its share.
    assert abs((draws.ever_moved[np.tile(unknown, 10)] == no).mean() - was_no.mean()) < 0.06
    is_filled = np.tile(survey.isna(), (10, 1)) & draws.iloc[:, 1:].notna().to_numpy()
    assert summary["draws_filled"] == is_filled.reshape(10, -1).sum(axis=1).tolist()
    rows = openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2, min_col=2)
    assert_array_equal([[bool(cell.fill.fill_type) for cell in row] for row in rows], is_filled)


def test_a_saved_model_keeps_the_rule(run, survey):
    run(f"impute survey.csv --categories {RULE} -o out.csv --save model")
    survey.rename(columns=str.upper).to_csv("new.csv", index=False)
    run("predict model new.csv -o again.csv")
    again = pd.read_csv("again.csv").rename(columns=str.lower)
    pd.testing.assert_frame_equal(again, pd.read_csv("out.csv"))
    survey.drop(columns="ever_moved").to_csv("new.csv", index=False)
    run("predict model new.csv --allow-absent -o again.csv")
    assert (pd.read_csv("again.csv").age_at_move[survey.ever_moved == "no"].isna()).mean() > 0.5
    refusal = run("predict model new.csv --long a,b,c -o again.csv", status=2)
    assert "fitted with --not-applicable" in refusal.stderr


def test_a_saved_rule_needs_its_unmodelled_column(run, survey):
    run(f"impute survey.csv {RULE} -o out.csv --save model")
    assert_array_equal(pd.read_csv("out.csv").age_at_move.isna(), survey.ever_moved == "no")
    survey.drop(columns="ever_moved").to_csv("new.csv", index=False)
    assert "lacks 'ever_moved'" in run("predict model new.csv -o out.csv", status=2).stderr
    run("predict model new.csv -o out.csv --allow-absent")
    assert pd.read_csv("out.csv").notna().all().all()


def test_text_of_a_parquet_file_stays_empty_and_keeps_its_type(run, whole):
    given = whole.rename(columns={"ever_moved": "q:moved=ever"})
    given["to"] = pd.cut(given.age_at_move, 2, labels=["flat", "house"])
    given.to_parquet("in.parquet")
    run("impute in.parquet --categories --not-applicable to:q:moved=ever=NO -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out.to.isna(), given["q:moved=ever"] == "no")
    assert out.to.dtype == given.to.dtype


def test_a_transposed_table_and_a_pattern(run):
    given = pd.read_csv(CASE).assign(ever_moved=lambda t: (t.ever_moved == "yes") * 1)
    given.rename(index="p{}".format).T.to_csv("turned.csv", index_label="id")
    run("impute turned.csv --transpose --not-applicable '*_move:ever_moved=0.0' -o out.csv")
    out = pd.read_csv("out.csv", index_col=0).T
    assert_array_equal(out.age_at_move.isna(), given.ever_moved == 0)


def test_a_limit_for_all_columns_spares_the_codes_of_the_question(run, whole):
    whole.assign(ever_moved=(whole.ever_moved == "yes") * 1).to_csv("in.csv", index=False)
    line = "impute in.csv --not-applicable age_at_move:ever_moved=0 -o out.csv --json"
    assert run(f"{line} --censored-below 1")["filled"] == whole.isna().sum().sum() - 136


def test_values_against_the_rule_stay_with_a_warning(run):
    given = pd.read_csv(CASE)
    given.loc[0, "age_at_move"] = 30
    given.to_csv("odd.csv", index=False)
    assert "is 'no' in 1 row with a value" in run(f"impute odd.csv {RULE} -o out.csv").stderr
    assert pd.read_csv("out.csv").age_at_move[0] == 30


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("age_at_move", "takes COLUMN:OTHER=VALUE"),
        ("age_at_move:moved=no", "Did you mean 'ever_moved'"),
        ("age_at_move:ever_moved=never", "Its values are 'no', 'yes'"),
        ("ever_moved:ever_moved=no", "one column twice"),
        ("age_at_move:age=25", "different numbers"),
        ("age_at_move:ever_moved=no --long a,b,c", "Spread the --long file"),
        ("age_at_move:ever_moved=no --workers 1", "needs the whole table"),
    ],
)
@pytest.mark.usefixtures("survey")
def test_refusals(run, rest, complaint):
    assert complaint in run(f"impute survey.csv -o o.csv --not-applicable {rest}", status=2).stderr


def test_cells_that_do_not_apply_are_not_missing(run):
    line = f"impute {shlex.quote(str(CASE))} {RULE} -o out.csv --report page.html --json"
    summary = run(line)
    n_cells = summary["rows"] * summary["columns"] - summary["not_applicable"]
    assert summary["share_missing"] == pytest.approx(summary["filled"] / n_cells)
    assert f"{summary['share_missing']:.0%} of its cells" in Path("page.html").read_text("utf-8")
