"""With --group, imputed values borrow from the other rows of their group."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rankfill._cli import completing

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def visits(tmp_path):
    """Sixty subjects, who differ far more than their visits do. Their rows are not adjacent."""
    rng, subject = np.random.default_rng(0), np.arange(300) % 60
    values = rng.normal(0, 10, (60, 3))[subject] + rng.normal(size=(300, 3))
    whole = pd.DataFrame(values, columns=list("abc"))
    holed = whole.mask(rng.random(whole.shape) < 0.15).assign(subject=subject)
    holed.to_csv(tmp_path / "visits.csv", index=False)
    return whole, holed


def error(out, visits):
    whole, holed = visits
    return np.sqrt(np.mean((out[list(whole)] - whole).to_numpy()[holed[list(whole)].isna()] ** 2))


def test_constants_of_a_subject_are_copied_into_fills_draws_and_new_files(run):
    shutil.copy(CASES / "subject-constants.csv", "in.csv")
    names, line = ["sex", "smoking"], "impute in.csv --categories --group subject"
    truth = pd.read_csv(CASES / "subject-constants.truth.csv")[names].to_numpy()
    run(f"{line} -o out.csv --save model")
    run(f"{line} -o draws.csv --draws 2")
    run("predict model in.csv -o new.csv")
    for name, copies in ("out.csv", 1), ("draws.csv", 2), ("new.csv", 1):
        assert (pd.read_csv(name)[names].to_numpy() == np.tile(truth, (copies, 1))).all()


def test_intervals_in_parts_keep_groups_whole(run, visits, monkeypatch):
    monkeypatch.setattr(completing, "_CELLS_PER_PART", 100)
    run("impute visits.csv --group subject -o out.csv --intervals bounds.csv")
    out, bounds = pd.read_csv("out.csv"), pd.read_csv("bounds.csv")
    assert error(out, visits) < 2
    fills = [out.loc[row - 1, name] for row, name in zip(bounds.row, bounds.column, strict=True)]
    assert_allclose(bounds.fill, fills)
    assert (bounds.upper - bounds.lower).median() < 6


def test_predict_says_when_the_groups_are_absent(run, visits):
    run("impute visits.csv --group subject -o out.csv --save model")
    visits[1].rename(columns={"subject": "person"}).to_csv("new.csv", index=False)
    assert "each row is filled alone" in run("predict model new.csv -o alone.csv").stderr
    assert error(pd.read_csv("alone.csv"), visits) > 5
    assert "alone" not in run("predict model new.csv --group person -o named.csv").stderr
    assert_allclose(pd.read_csv("named.csv"), pd.read_csv("out.csv"))


@pytest.mark.usefixtures("visits")
def test_a_model_without_groups_says_so_in_options(run):
    run("impute visits.csv --drop subject -o out.csv --save model")
    notes = run("predict model visits.csv --group subject -o out.csv").stderr
    assert "so --group is ignored" in notes
    assert "Fit the model with --group too" in notes


def test_chosen_cells_of_a_long_file_borrow_from_rows_that_are_not_chosen(run, visits):
    whole, holed = visits
    cells = holed.melt("subject", ignore_index=False).rename_axis("row")
    cells.dropna().to_csv("long.csv")
    wanted = cells[
        cells.value.isna() & (cells.index < 60) & holed.b.notna()[cells.index].to_numpy()
    ]
    wanted[["variable"]].to_csv("wanted.csv")
    line = "impute long.csv --long row,variable,value --group subject --cells wanted.csv -o out.csv"
    for more in "", "--draws 2 --report page.html":
        run(f"{line} {more}")
        out = pd.read_csv("out.csv")
        truth = [whole.loc[row, name] for row, name in zip(out.row, out.variable, strict=True)]
        assert (out.value - truth).abs().median() < 2


def test_the_fill_error_says_that_it_is_for_rows_alone(run, visits):
    summary = run("impute visits.csv --group subject -o out.csv --report page.html").stdout
    for text in (summary, Path("page.html").read_text("utf-8")):
        assert "rows filled alone" in text
    assert "filled alone" not in run("impute visits.csv --drop subject -o out.csv").stdout
