"""Workbooks, Arrow's formats, .npy, spectra and long files, and the limits on size."""

import datetime
import decimal
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from pyarrow import feather
from scipy import sparse
from scipy.io import mmwrite, savemat

from rankfill._files import options
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.table import with_nan
from rankfill._files.writer import write_table

nan = np.nan


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


SHEET = [
    [],
    [None, "NIR export"],
    [],
    [None, "id", "day", 900, 902.5, " fat "],
    [None, "007", datetime.datetime(2024, 1, 5), 1.234, "NA", 7],
    [],
    [None, "008", datetime.datetime(2024, 1, 6, 8, 30), None, 2.5, "8"],
]


def test_sheet_with_a_title_offsets_dates_and_numbers_stored_as_text(read):
    table = read(workbook(empty=[], data=SHEET))
    assert table.numeric == ["900", "902.5", "fat"]
    assert_array_equal(table.values, [[1.234, nan, 7], [nan, 2.5, 8]])
    assert list(table.carried["id"]) == ["007", "008"]
    assert list(table.carried["day"]) == ["2024-01-05", "2024-01-06 08:30:00"]
    assert table.decisions[0] == "sheet 'data'"


def test_choice_of_sheet(read):
    book = workbook(First=[["a", "b"], [1, 2]], Second=[["c", "d"], [3, 4]])
    assert "'Second'" in read(book).notes[0]
    assert read(book, sheet="second").names == read(book, sheet="2").names == ["c", "d"]
    with pytest.raises(ValueError, match=r"no sheet 'Third'.*'First', 'Second'"):
        read(book, sheet="Third")


def test_cover_page_is_passed_over(read):
    table = read(workbook(About=[["Exported by the lab"], ["Ask Ann"]], Data=[["a"], [1], [2]]))
    assert (table.numeric, table.decisions[0]) == (["a"], "sheet 'Data'")
    with pytest.raises(ValueError, match=r"no rows.*'Data'; choose with --sheet"):
        read(workbook(About=[["Version", 2]], Data=[["a"], [1], [2]]))


def test_errors_in_a_sheet_are_words_as_in_its_csv_export(read):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            book.add_worksheet("empty")
            sheet = book.add_worksheet("R&D")
            for index, row in enumerate([["a", "b"], [1, 2], [3, 4], [5, 6], [7, 8]]):
                sheet.write_row(index + 1, 1, row)
            sheet.write_formula("B4", "=NA()", None, "#N/A")
            sheet.write_formula("C5", "=1/0", None, "#DIV/0!")

    with pytest.raises(ValueError, match=r"'#DIV/0!' in row 5, column 'b'.*--na 'b=#DIV/0!'"):
        read(saved(write))
    table = read(saved(write), na=("#DIV/0!",))
    assert_array_equal(table.values, [[1, 2], [nan, 4], [5, nan], [7, 8]])
    assert not any("Formulas" in note for note in table.notes)


def test_formulas_without_values_are_named(read):
    table = read(workbook(data=[["a", "b"], [1, "=A2*2"], [2, 4]]))
    assert_array_equal(table.values, [[1, nan], [2, 4]])
    assert "'B2'" in table.notes[0]


def test_zeros_that_xlsxwriter_stores_for_formulas_are_no_results(read):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["a", "bare", "array", "given"])
            for row in range(3):
                sheet.write_row(row + 1, 0, [row, f"=A{row + 2}+5"])
                sheet.write_formula(row + 1, 3, f"=A{row + 2}*2", None, 2 * row)
            sheet.write_array_formula("C2:C4", "{=A2:A4+1}")

    table = read(saved(write))
    assert_array_equal(table.values, [[row, nan, nan, 2 * row] for row in range(3)])
    assert "missing: 'B2', 'C2', 'C3', 'C4', 'B3', 'B4'." in table.notes[0]
    assert "calculated: 'D2'." in table.notes[1]


def test_text_in_a_sheet_does_not_change_its_typed_numbers(read):
    book = workbook(data=[["a", "b"], [1.234, "0,5"], [-999, "1.234"]])
    assert_array_equal(read(book, na=("-999",)).values, [[1.234, 0.5], [nan, 1234]])
    with pytest.raises(ValueError, match="--decimal"):
        read(workbook(data=[["a", "b"], [0.5, "1,234"]]))


def test_stray_word_in_a_sheet_is_named_by_its_row(read):
    with pytest.raises(ValueError, match="'<LOD' in row 8, column 'fat'"):
        read(workbook(data=[*SHEET, [None, "009", None, 1, 2, "<LOD"]]))


def test_remark_beside_a_sheets_table_is_not_taken_for_the_header(read):
    table = read(workbook(data=[["a", "b", "c"], [1, 2, 3], [4, 5, 6, None, "rerun"], [7, 8, 9]]))
    assert (table.numeric, table.n_rows) == (["a", "b", "c"], 3)


def test_transposed_sheet(read):
    table = read(workbook(data=[["nm", 1, 2], [900, 0.5, 0.25], [902, None, 4]]), transpose=True)
    assert (table.numeric, list(table.carried["nm"])) == (["900", "902"], ["1", "2"])
    assert_array_equal(table.values, [[0.5, nan], [0.25, 4]])


def test_parquet_types(read):
    columns = {
        "id": ["007", None],
        "barcode": [2**60, 1],
        "count": [1, None],
        "small": pa.array([0.5, None], pa.float32()),
        "price": [decimal.Decimal("1.10"), None],
        "typed": ["2.5", "NA"],
        "flag": [True, False],
    }
    table = read(saved(lambda file: pq.write_table(pa.table(columns), file)))
    assert table.numeric == ["count", "small", "price", "typed"]
    assert_array_equal(table.values, [[1, 0.5, 1.1, 2.5], [nan] * 4])
    assert list(table.carried["barcode"]) == [str(2**60), "1"]


def test_parquet_index_is_an_id_and_can_be_transposed(read):
    frame = pd.DataFrame({"a": [1.5, nan, 3], "b": [2, 3, 4]}, index=[5, 3, 9])
    table = read(saved(frame.to_parquet))
    assert (table.numeric, list(table.carried[""])) == (["a", "b"], ["5", "3", "9"])
    turned = read(saved(frame.to_parquet), transpose=True)
    assert turned.numeric == ["5", "3", "9"]
    assert_array_equal(turned.values, frame.T)


def passed_through(table, path):
    write_table(path, Output(table.names, list(map(table.passing, table.names))))
    return pd.read_parquet(path)


def test_int96_time_after_2262(read, tmp_path):
    times = pa.table({"until": [late := datetime.datetime(9999, 12, 31, 1, 2, 3, 4)], "x": [1]})
    data = saved(lambda file: pq.write_table(times, file, flavor="spark", store_schema=False))
    assert pq.ParquetFile(io.BytesIO(data)).schema[0].physical_type == "INT96"
    assert passed_through(read(data), tmp_path / "out.parquet")["until"][0] == late


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_periods_and_ordered_labels(read, tmp_path, write):
    frame = pd.DataFrame(
        {"x": [1.5, nan, 3], "month": pd.PeriodIndex(["2020-01", None, "2020-03"], freq="M")}
    )
    frame["size"] = pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True)
    frame["quarter"] = pd.period_range("2020Q1", periods=3, freq="Q")
    table = read(saved(lambda file: write(frame, file)), time="quarter", categories=True)
    assert table.numeric == ["x", "size"]
    assert list(table.carried["month"]) == ["2020-01", "", "2020-03"]
    pd.testing.assert_frame_equal(passed_through(table, tmp_path / "out.parquet"), frame)


def test_periods_are_known_in_a_process_where_pandas_has_not_registered_them(tmp_path):
    frame = pd.DataFrame({"x": [1.5], "month": pd.period_range("2020-01", periods=1, freq="M")})
    frame.to_parquet(path := tmp_path / "in.parquet")
    code = "import sys, rankfill._files.reader as r; print(r.read_table(sys.argv[1]).carried)"
    assert b"2020-01" in subprocess.check_output([sys.executable, "-c", code, path])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_feather_from_polars(read, pack):
    frame = pl.DataFrame({"id": ["007", "008"], "x": [1.5, None], "n": [None, 2]})
    frame = frame.with_columns(size=pl.Series(["S", "L"], dtype=pl.Enum(["S", "M", "L"])))
    table = read(pack(saved(frame.write_ipc)))
    assert table.passing("size")[np.array([1])].array.to_pandas().max() == "L"
    assert (table.decisions, table.numeric) == (["Feather"], ["x", "n"])
    assert_array_equal(table.values, [[1.5, nan], [nan, 2]])
    assert table.passing("id")[np.array([1])].tolist() == ["008"]


def test_dictionary_of_structs_goes_from_feather_to_parquet(read, tmp_path):
    bins = pa.DictionaryArray.from_arrays([0, 0], [{"left": 0, "right": 5}])
    table = read(
        saved(lambda file: feather.write_feather(pa.table({"x": [1, 2], "bin": bins}), file))
    )
    assert list(passed_through(table, tmp_path / "out.parquet")["bin"]) == bins.to_pylist()


JCAMP = "##TITLE=toluene\n##JCAMP-DX=4.24\n##XYDATA=(X++(Y..Y))\n400 1 2 3\n403 4 5 6\n##END=\n"
LAS = "# By the rig\r\n~Version\r\nVERS.  2.0 : LAS\r\n~A  DEPT  GR\r\n500 78\r\n501 -999.25\r\n"
FRAME = pd.DataFrame({"a": [1.5, 2], "b": [3, 4]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (JCAMP, "JCAMP-DX.*Export"),
        (LAS, "LAS.*lasio"),
        # What R 4's saveRDS and save begin with.
        (gzip.compress(b"X\n\0\0\0\3\0\4\5\0\0\3\5\0"), "readRDS"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), "RData.*load"),
        (saved(lambda file: savemat(file, {"a": np.eye(2)})), "MATLAB"),
        (saved(lambda file: mmwrite(file, sparse.eye(2))), "mmread"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (saved(FRAME.to_pickle), "pickle.*run any code"),
        (FRAME.to_orc(), "read_orc"),
        (FRAME.to_json(), "read_json"),
        (FRAME.to_json(orient="records", lines=True), "lines=True"),
        (FRAME.to_html(), "HTML"),
        (saved(pl.from_pandas(FRAME).write_ipc_stream), "Arrow stream"),
        (lzma.compress(b"a,b\n1,2\n"), "Unpack"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_formats_that_are_not_read_are_named(read, data, message):
    for given in ({}, {"header": 0}, {"encoding": "latin-1"}):
        with pytest.raises(ValueError, match=message) as caught:
            read(data, **given)
        assert "does not read" in str(caught.value)


@pytest.mark.parametrize("name", ["PAR1", "FEA1", "ORC", "CDF", "X", "~V", "<5", "RDX2"])
def test_names_that_begin_like_a_signature(read, name):
    assert read(f"{name},b\n1,2\n3,4\n").names == [name, "b"]


PAIRS = "a,,b,,7,,\nnm,Abs,nm,Abs,nm,Abs,\n600,1,600,2,600,3,\n596,4,596,,596,6,\n592,7,592,8,,,\n"
FOOTER = ",,,,,,\na,,,,,,\nSlit (nm)   2.0\nRange,high:600,low:400\n596,4\n\n7\nTaken: 9:02\n"


@pytest.mark.parametrize(
    "data",
    [
        PAIRS,
        PAIRS + FOOTER,
        "Scan of Monday\n\n" + (PAIRS + FOOTER).replace(",", ";"),
        "nm,a,nm,b,nm,7,\n" + PAIRS.split("\n", 2)[2],
        workbook(scan=[line.split(",") for line in (PAIRS + FOOTER).splitlines()]),
    ],
    ids=range(5),
)
def test_spectra_that_each_have_a_column_of_wavelengths(read, data):
    table = read(data, transpose=True)
    assert (table.numeric, list(table.carried["nm"])) == (["600", "596", "592"], ["a", "b", "7"])
    assert_array_equal(table.values, [[1, 4, 7], [2, nan, 8], [3, 6, nan]])
    assert read(data).names == ["nm", "a", "b", "7"]


@pytest.mark.parametrize("word", ["NA", "x"])
def test_a_row_of_data_is_not_taken_for_the_header_of_pairs(read, word):
    table = read(f"a,b,c,d\n{word},1,{word},2\n5,3,5,4\n6,7,6,8\n", na=(word,))
    assert (table.numeric, table.n_rows) == (["a", "b", "c", "d"], 3)


def test_paired_spectra_lose_no_row_and_mix_no_wavelengths(read):
    assert read(PAIRS + "\n588,1,588,2,588,3\n").n_rows == 4
    with pytest.raises(ValueError, match="line 6 has both '588' and '589'"):
        read(PAIRS + "588,1,589,2,588,3\n")
    with pytest.raises(ValueError, match="--skip 7"):
        read(PAIRS + "\nsecond scan\n588,1,588,2,588,3\n")


@pytest.mark.parametrize("pattern", ["blank", "BLANK", "bl*"])
def test_drop_takes_every_sample_of_that_name(read, pattern):
    table = read("nm,blank,a,b,blank\n1,0,2,3,0\n2,0,4,5,0\n", transpose=True, drop=(pattern,))
    assert list(table.carried["nm"]) == ["a", "b"]


def test_drop_takes_every_column_of_that_name(read):
    table = read("flag,a,b,flag\n0,2,3,1\n0,4,5,1\n", drop=("flag",))
    assert (table.numeric, list(table.carried)) == (["a", "b"], ["flag", "flag.1"])
    assert table.passing("flag.1").tolist() == [1, 1]


def test_npy(read):
    array = np.array([[1, nan, 3], [4, 5, 6]], np.float32)
    data = saved(lambda file: np.save(file, array))
    assert read(data).numeric == ["x1", "x2", "x3"]
    assert_array_equal(read(data).values, array)
    assert_array_equal(read(gzip.compress(data), transpose=True).values, array.T)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(lambda file: np.save(file, np.array([[{}, 1]]))), "Python objects"),
        (saved(lambda file: np.save(file, np.ones(3))), r"shape \(3,\)"),
        (saved(lambda file: np.save(file, np.ones((2, 2), complex))), "real numbers"),
        (saved(lambda file: np.save(file, np.ones((9, 9))))[:-9], "damaged"),
        (saved(lambda file: np.save(file, [[1, np.inf]])), "row 1, column 'x2' is infinite"),
        (saved(pd.DataFrame({"a": [1]}).to_parquet)[:-9], "damaged Parquet"),
        (saved(pd.DataFrame({"a": [1]}).to_feather)[:-9], "damaged Feather"),
        (workbook(data=SHEET)[:-99], "not a workbook that can be read"),
        (workbook(data=[]), "nothing in the sheets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_binary_files(read, data, message):
    with pytest.raises(ValueError, match=message):
        read(data)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(ValueError, match=r"gone\.csv: There is no such file"):
        read_table(tmp_path / "gone.csv")
    with pytest.raises(ValueError, match="--workers"):
        read_table(tmp_path)


LONG = "unit;Sample;Test;Result\nmg;01;pH;7,5\nmg;02;Fe;0\nmg;01;Fe;NA\nmg;03;pH;\nmg;02;pH;6,5\n"


def test_long_file_is_sparse_and_keeps_zeros(read):
    table = read(LONG, long="sample,test,result")
    assert sparse.issparse(table.values)
    assert (table.numeric, list(table.carried["Sample"])) == (["pH", "Fe"], ["01", "02", "03"])
    assert_array_equal(with_nan(table.values), [[7.5, nan], [6.5, 0], [nan, nan]])
    assert_array_equal(table.column("Fe"), [nan, 0, nan])
    assert "'unit'" in table.notes[0]
    assert read(LONG, long="sample,test,result", drop=("ph",)).values.nnz == 1


def test_long_file_merges_spacing_and_points_out_case(read):
    table = read("s,t,v\n1,Fe  total,1\n2,Fe\u00a0total,2\n1,pH,7\n2,PH,8\n", long="s,t,v")
    assert table.numeric == ["Fe total", "pH", "PH"]
    assert "'pH', 'PH'" in table.notes[0]


@pytest.mark.parametrize(
    ("text", "long", "message"),
    [
        (LONG + "mg;01;pH;7\n", "sample,test,result", "Lines 2 and 7 both give 'pH' of '01'"),
        (LONG + "mg;;pH;7\n", "sample,test,result", "line 7, column 'Sample' is empty"),
        (LONG + "mg;04;pH;high\n", "sample,test,result", "'high' in line 7"),
        (LONG, "sample,result", "ROW,COLUMN,VALUE"),
        (LONG, "sample,sample,result", "three different"),
        (LONG, "sample,assay,result", "no column 'assay' for --long"),
    ],
    ids=range(6),
)
def test_bad_long_files(read, text, long, message):
    with pytest.raises(ValueError, match=message):
        read(text, long=long)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", content)
    return file.getvalue()


def as_repeated_text(content):
    table = pa.table({"text": [content[:1024].decode()] * (len(content) // 1024)})
    return saved(lambda file: pq.write_table(table, file))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped, as_repeated_text])
def test_limit_on_bytes_counts_what_is_unpacked(read, monkeypatch, pack):
    monkeypatch.setattr(options, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="more than 1 MiB when unpacked"):
        read(pack(b"1,2\n" * 2**19))


def test_limits_on_shape(read, monkeypatch):
    monkeypatch.setattr(options, "MAX_ROWS", 100)
    monkeypatch.setattr(options, "MAX_COLUMNS", 10)
    with pytest.raises(ValueError, match="rows, and the limit is 100"):
        read("a,b\n" + "1,2\n" * 200)
    with pytest.raises(ValueError, match="rows, and the limit is 100"):
        read(saved(pd.DataFrame({"a": range(200)}).to_parquet))
    with pytest.raises(ValueError, match="columns, and the limit is 10"):
        read(saved(lambda file: np.save(file, np.ones((2, 20)))))


def test_stray_cell_far_from_the_table_is_refused_before_loading(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    with pytest.raises(ValueError, match="reaches to XFD1048576"):
        read(saved(book.save))


def ods(rows):
    spaces = {
        "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
        "table": "urn:oasis:names:tc:opendocument:xmlns:table:1.0",
        "text": "urn:oasis:names:tc:opendocument:xmlns:text:1.0",
    }
    declared = " ".join(f'xmlns:{name}="{address}"' for name, address in spaces.items())

    def cell(value, more=""):
        if value is None:
            return "<table:covered-table-cell/>"
        if isinstance(value, tuple):
            return cell(*value)
        kind = '"string" office:string-value=""' if more else '"string"'
        kind = f'"float" office:value="{value}"' if isinstance(value, int) else kind
        text = f"<text:p>{value}</text:p>"
        return f"<table:table-cell {more} office:value-type={kind}>{text}</table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)

    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr(
                "content.xml",
                f"<office:document-content {declared}><office:body><office:spreadsheet>"
                f'<table:table table:name="S">{body}</table:table>'
                "</office:spreadsheet></office:body></office:document-content>",
            )

    return saved(write)


def test_ods_errors_are_named_and_merged_cells_filled(read):
    rows = [["a", "b"], [(1, 'table:number-rows-spanned="2"'), 2], [None, 3]]
    assert read(ods(rows)).values.tolist() == [[1, 2], [1, 3]]
    with pytest.raises(ValueError, match="'#DIV/0!' in row 4, column 'b'"):
        read(ods([*rows, [4, ("#DIV/0!", 'table:formula="of:=1/0"')]]))


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!"])
def test_newer_errors_are_named_too(read, error):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=[["a", "b"], [1, 2], [3, error], [5, 6]])))
    book.active["B3"].data_type = "e"
    with pytest.raises(ValueError, match=f"'{error}' in row 3, column 'b'"):
        read(saved(book.save))
