from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table
from rankfill._report.skips import Skipped, skipped_questions

SMOKING = Path(__file__).parents[3] / "shared" / "data" / "inference" / "smoking.csv.gz"


def found(frame, path):
    frame.to_csv(path / "table.csv", index=False)
    return skipped_questions(read_table(path / "table.csv"))


@pytest.mark.skipif(not SMOKING.exists(), reason="needs ../shared/data")
def test_non_smokers_have_no_amounts():
    table = read_table(SMOKING, ReadOptions(categories=True))
    columns = ["amt_weekends", "amt_weekdays", "type"]
    assert skipped_questions(table) == [Skipped(columns, "smoke", "No", 1270)]


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_random_holes_give_no_note(tmp_path, share):
    rng = np.random.default_rng(0)
    for _ in range(5):
        # Rare values make many pairs that are never seen together.
        frame = pd.DataFrame(rng.geometric(0.5, (120, 60)).astype(float)).add_prefix("q")
        assert found(frame.mask(rng.random(frame.shape) < share), tmp_path) == []


def test_rows_that_are_left_out_as_a_whole_do_not_count(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "code": np.arange(200) % 2 * 1.0})
    frame.loc[5:99, "x"] = frame.loc[110:, "code"] = np.nan
    frame.loc[10:19, "code"] = 7
    assert found(frame, tmp_path) == []


def test_a_case_that_another_explains_is_not_repeated(tmp_path):
    age = np.resize(["child", "adult", "adult", "adult"], 200)
    works = (np.arange(200) % 4 > 1) * 1
    frame = pd.DataFrame(
        {"age": age, "works": works, "pay": np.where(works, np.arange(200), np.nan)}
    )
    assert found(frame, tmp_path) == [Skipped(["pay"], "works", "0", 100)]
