"""A column of text gives the same numbers and limits from a CSV file and from a frame."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from rankfill import PCA, LowRankImputer
from rankfill._estimators.frames import labels_to_fit
from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table
from rankfill._table.kinds.asked import Asked
from rankfill._table.limits import Limits
from rankfill._table.numbers import dense_cells

nan = np.nan
# In a frame, a text column with only a few numerals is a category. These prove no decimal mark.
WHOLE = list(range(10, 25))


@pytest.fixture(params=["csv", "pandas", "polars"])
def read(request, tmp_path):
    """Return the values and the sides of some cells, which head a column of whole numbers."""

    def read(cells, limit=nan):
        column = {"a": [*cells, *map(str, WHOLE)], "b": [1] * (len(cells) + len(WHOLE))}
        if request.param == "csv":
            pd.DataFrame(column).to_csv(path := tmp_path / "table.csv", index=False)
            below = () if np.isnan(limit) else (f"a={limit}",)
            table = read_table(path, ReadOptions(censored_below=below))
            values, sides = table.values[:, 0], table.sides("a")
        else:
            frame = (pd if request.param == "pandas" else pl).DataFrame(column)
            limits = Limits(np.array([limit, nan]), np.full(2, nan))
            assert labels_to_fit(frame, Asked(), limits) == {}
            values, sides = (array[:, 0] for array in dense_cells(frame, {}, limits))
        assert_array_equal(values[len(cells) :], WHOLE)
        return values[: len(cells)], sides[: len(cells)]

    return read


@pytest.mark.filterwarnings("ignore:.*parts the thousands")
@pytest.mark.parametrize(
    ("cells", "values", "sides"),
    [
        (["<0.5", "1,234.5"], [0.5, 1234.5], [-1, 0]),
        (["<0,5", "1.234,5"], [0.5, 1234.5], [-1, 0]),
        (["1,234.5", "1,234,567", "1,234"], [1234.5, 1234567, 1234], 0),
        (["2,5", "1,234", "1.234"], [2.5, 1.234, 1234], 0),
        (["1.234.567", "1.234"], [1234567, 1234], 0),
        (["1 234,5", "1\u202f234", "1\u00a0000\u00a0000"], [1234.5, 1234, 1e6], 0),
        (["1'234.5", "1’234"], [1234.5, 1234], 0),
        (["1.234"], [1.234], 0),
        (["−3.5", "+2", "1e−3", "2.5E+2", ".5", "5."], [-3.5, 2, 0.001, 250, 0.5, 5], 0),
        (["<−3", "≤ 2", "<=1", ">1,000.5", "≥7"], [-3, 2, 1, 1000.5, 7], [-1, -1, -1, 1, 1]),
        ([">1,000", "0.5"], [1000, 0.5], [1, 0]),
        (["< 0,2", "0.5", "1.5"], [0.2, 0.5, 1.5], [-1, 0, 0]),
        (["ND", "n.d.", "<LOD", "BDL", "<0.1"], [0.25, 0.25, 0.25, 0.25, 0.1], -1),
        ([" 2.5 ", "", " ", "NA", "n/a", "?", "-"], [2.5, *[nan] * 6], 0),
    ],
    ids=str,
)
def test_numbers_and_limits(read, cells, values, sides):
    limit = 0.25 if "ND" in cells else nan
    read_values, read_sides = read(cells, limit)
    assert_array_equal(read_values, values)
    assert_array_equal(read_sides, sides)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234"], "'1,234' in .* is 1234 with decimal points and 1.234 with decimal commas"),
        (["<1,000", "2,500"], "'1,000' in .* no other cell settles it"),
        (["1,5", "2,5", "3.5"], "decimal marks, as '3.5'|'3.5' .* with the decimal commas"),
        (["ND", "0.5"], "'ND'.* below a limit that it does not state"),
        *(([stray], re.escape(repr(stray))) for stray in ("12%", "1_0", "1,23,4", "inf", "<high")),
    ],
    ids=str,
)
def test_refusals(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)


def test_another_column_of_a_frame_settles_the_mark_unless_a_column_has_its_own():
    frame = pd.DataFrame({"a": ["1,234", "5"], "b": ["0,5", "1,5"], "c": ["0.5", "1,234"]})
    assert_array_equal(dense_cells(frame, {}, None)[0], [[1.234, 0.5, 0.5], [5, 1.5, 1234]])


def test_a_frame_warns_of_a_point_that_new_rows_would_read_otherwise():
    with pytest.warns(UserWarning, match="'1.234' parts the thousands"):
        dense_cells(pd.DataFrame({"a": ["1.234", "0,5"]}), {}, None)


@pytest.mark.parametrize(
    "labels", [["1", "2", "3"], ["<30", ">30"], ["ND", "high"], ["None", "<1", "1", "2"]], ids=str
)
def test_a_few_answers_stay_labels_in_a_frame(labels):
    frame = pd.DataFrame({"a": labels * 5})
    assert labels_to_fit(frame, Asked(), None) == {0: sorted(labels)}


def test_one_number_between_limits_makes_a_frames_column_numeric():
    assert labels_to_fit(pd.DataFrame({"a": ["<0,1", "0,5", ">30"]}), Asked(), None) == {}


def test_many_codes_are_not_taken_for_numbers():
    with pytest.raises(ValueError, match="mostly numbers"):
        PCA().fit(pd.DataFrame({"zip": [f"{i:05}" for i in range(20)] * 5}))


def test_an_imputer_fits_such_text_in_memory_and_on_dask(holed_problem):
    numbers = pd.DataFrame(np.round(2000 + 100 * holed_problem(60, 4).X, 1)).add_prefix("c")
    texts = numbers.assign(c0=numbers["c0"].map("{:,}".format, na_action="ignore"))
    numbers = numbers.astype({"c0": object})
    numbers.loc[0, "c0"] = texts.loc[0, "c0"] = "<1500.5"
    model = LowRankImputer(2).fit(numbers)
    expected = model.transform(numbers)
    assert_array_equal(LowRankImputer(2).fit_transform(texts), expected)
    lazy = model.transform(dd.from_pandas(texts, npartitions=3))
    np.testing.assert_allclose(lazy.compute(), expected)
