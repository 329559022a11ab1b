import csv
from contextlib import ExitStack

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from rankfill._files import sheet_writer
from rankfill._files.formulas import guard, unguard
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.table import text_array
from rankfill._files.writer import FORMATS, write_table, write_tables

TEXTS = [
    "007",
    "=1+1",
    "+SUM(A1)",
    "-cmd|x",
    "@name",
    "'=already",
    "'tis",
    "{=A1}",
    "-5",
    "NA",
    'say "a, b"',
    "two\nlines",
    "old\rline",
    "http://example.org",
    "<r>x</r>",
    "é °C 颤",
]


@pytest.fixture
def output():
    values = np.random.default_rng(0).normal(size=len(TEXTS)) * 10.0 ** np.arange(-8, 8)
    values[:3] = 12, np.nan, 0.1 + 0.2
    filled = np.arange(len(TEXTS)) == 2
    return Output(["id", "=x"], [text_array(TEXTS), values], {1: filled})


@pytest.mark.parametrize("suffix", FORMATS)
def test_output_reads_back_unchanged(tmp_path, output, suffix):
    if suffix in (".sav", ".dta"):
        output.names[1] = "x"
    write_table(path := tmp_path / f"out{suffix.upper()}", output)
    table = read_table(path)
    assert table.names == output.names
    assert list(table.carried["id"]) == TEXTS
    assert_array_equal(table.values[:, 0], output.columns[1])


def test_csv_is_plain_utf8_and_starts_no_formula(tmp_path, output):
    write_table(path := tmp_path / "out.csv", output)
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[:3] == [["id", "'=x"], ["007", "12"], ["'=1+1", ""]]
    assert [row[0] for row in rows if row[0][0] in "=+-@"] == ["-5"]


def test_guard_is_always_undone():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(rng.choice(list("'=+-@\t1a."), rng.integers(5)))
        assert unguard(guard(text)) == text
        assert not guard(text).startswith(("=", "@", "\t"))


def test_workbook_holds_text_as_text_and_colours_fills(tmp_path, output):
    write_table(path := tmp_path / "out.xlsx", output)
    sheet = openpyxl.load_workbook(path).active
    texts = [*sheet["A"], sheet["B1"]]
    assert {(cell.data_type, cell.hyperlink) for cell in texts} == {("s", None)}
    coloured = [c.coordinate for row in sheet.iter_rows() for c in row if c.fill.fill_type]
    assert coloured == ["B4"]


def test_transposed_output_reads_back_with_transpose(read, tmp_path):
    file = read("id,s1,note,s2\nx,1.5,high,\nkind,a,,b\n", transpose=True).sideways
    columns = [text_array(["s1", "s2"]), np.array([1.5, 2]), text_array(["a", "b"])]
    turned = Output(["id", "x", "kind"], columns, {1: np.array([False, True])}).transposed(file)
    assert [list(turned.filled[j]) for j in (1, 3)] == [[False, False], [True, False]]
    write_table(path := tmp_path / "out.csv", turned)
    assert path.read_text().split() == ["id,s1,note,s2", "x,1.5,high,2", "kind,a,,b"]
    assert read_table(path, ReadOptions(transpose=True)).numeric == ["x"]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".xlsx"])
def test_interruption_leaves_earlier_output_whole(tmp_path, output, monkeypatch, suffix):
    (path := tmp_path / f"out{suffix}").write_text("earlier")

    def interrupted(self):
        yield slice(0, 5)
        raise KeyboardInterrupt

    monkeypatch.setattr(Output, "chunks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_table(path, output)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_no_file_of_a_set_is_replaced_if_one_fails(tmp_path, output, monkeypatch):
    monkeypatch.setattr(sheet_writer, "_SHEET_ROWS", 5)
    (first := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(ValueError, match=r"Write \.csv or \.parquet"), ExitStack() as stack:
        write_tables({first: output, tmp_path / "b.xlsx": output}, stack)
    assert first.read_text() == "earlier"


def test_sheet_counts_the_length_of_text_as_excel_does(tmp_path):
    write_table(path := tmp_path / "a.xlsx", Output(["t"], [text_array([text := "😀" * 16_383])]))
    assert openpyxl.load_workbook(path).active["A2"].value == text
    with pytest.raises(ValueError, match="too long for a sheet's cell"):
        write_table(path, Output(["t"], [text_array([text + "😀"])]))


def test_unknown_extension(tmp_path, output):
    with pytest.raises(ValueError, match=r"End it in \.csv"):
        write_table(tmp_path / "out.doc", output)
