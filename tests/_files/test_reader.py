"""Text files as people save them give the clean file's table."""

import csv
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rankfill._files import delimited, options
from rankfill._files.reader import read_table

nan = np.nan
CLEAN = """sample,temp °C,pressure,flow,site
007,20.5,1013.25,12000,Orléans
008,21.25,,13500,Lyon
009,-3.5,998.5,9000,Lyon
"""
NUMBERS = [[20.5, 1013.25, 12000], [21.25, nan, 13500], [-3.5, 998.5, 9000]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def grouped(text, mark, small, large):
    for number in (small, "12000", "13500", "9000"):
        cut = 1 if number[0] in "19" and len(number) != 5 else 2
        text = text.replace(number, large.format(number[:cut] + mark + number[cut:]))
    return text


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas in quotes": '"'
    + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"')
    + '"',
    "thousands commas": grouped(CLEAN, ",", "1013.25", '"{}"'),
    "thousands points": grouped(EUROPEAN, ".", "1013,25", "{}"),
    "thousands spaces": grouped(EUROPEAN, " ", "1013,25", "{}"),
    "thousands no-break spaces": grouped(EUROPEAN, "\u202f", "1013,25", "{}"),
    "thousands apostrophes": grouped(CLEAN, "'", "1013.25", "{}"),
    "exponents": CLEAN.replace("12000", "1.2E+04"),
    "typographic minus": CLEAN.replace("-3.5", "−3.5"),
    "utf-8 with a BOM": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.strip(),
    "title": "Batch report, plant 2\n\n" + CLEAN,
    "padded title": "Batch report;;;;\nExported;2024-01-05;;;\n;;;;\n" + EUROPEAN,
    "instrument details": "Scans,32\nGain,1.5\n# comment\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "group names": "Details,,Process,,Place\n" + CLEAN,
    "units as dashes": f"{HEADER}\n,-,-,-,\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("Orléans\n", "Orléans\n\n  \n,,,,\n") + ",,,,\n\n",
    "footnote": CLEAN + "\nSource: the plant's historian\n",
    "padded footnotes": CLEAN + ",,,,\n* measured twice daily,,,,\n,,,,\nLast updated: May,,,,\n",
    "spaces around names": " sample , temp °C,pressure ,flow,site \n" + BODY,
    "spaces after separators": CLEAN.replace(",", ", "),
    "separator at each line's end": CLEAN.replace("\n", ",\n"),
    "separator at each row's end": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.strip().replace("\n", "\n,"),
    "zero bytes after text": CLEAN.replace("Lyon", "Lyon\0\0"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    table = read(FORMS[form])
    assert table.names == ["sample", "temp °C", "pressure", "flow", "site"]
    assert_array_equal(table.values, NUMBERS)
    assert list(table.carried["sample"]) == ["007", "008", "009"]
    assert list(table.carried["site"]) == ["Orléans", "Lyon", "Lyon"]


def test_says_what_was_decided(read):
    table = read(("Report\n\n" + FORMS["thousands points"]).encode("cp1252"))
    assert table.decisions == [
        "semicolon-separated text",
        "Windows-1252",
        "header on line 3 (1 line of title above it)",
        "decimal commas",
        "points between thousands",
    ]
    assert "'site'" in table.notes[0]
    assert "'007'" in table.notes[1]
    assert "'sample'" in table.notes[1]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert_array_equal(read_table("-").values, NUMBERS)


def test_given_encoding(read):
    assert read("Łódź,b\n1.5,2\n".encode("cp1250"), encoding="cp1250").names == ["Łódź", "b"]
    assert read(CLEAN.encode("utf-8-sig"), encoding="utf-8").names[0] == "sample"
    assert_array_equal(read(CLEAN.encode("utf-16-le"), encoding="utf-16-le").values, NUMBERS)


@pytest.mark.parametrize(
    "hole",
    ["", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL", "?", ".", "..", "-", " NA "],
)
@pytest.mark.parametrize("text", [CLEAN.replace(",,", ",{},"), EUROPEAN.replace(";;", ";{};")])
def test_spellings_of_a_hole(read, text, hole):
    assert_array_equal(read(text.format(hole)).values, NUMBERS)


@pytest.mark.parametrize(("cell", "na"), [("-999", "-999"), ("-999.00", "-999"), ("n.d.", "N.D.")])
def test_more_spellings(read, cell, na):
    assert_array_equal(read(CLEAN.replace(",,", f",{cell},"), na=(na,)).values, NUMBERS)


def test_na_can_be_zero(read):
    assert_array_equal(read("a,b\n0.0,1\n2,0\n", na=("0",)).values, [[nan, 1], [2, nan]])


def test_hole_spellings_stay_in_text_and_in_names(read):
    table = read("country,Na,K\nNA,1.5,2\nFR,2.5,NA\n")
    assert table.numeric == ["Na", "K"]
    assert list(table.carried["country"]) == ["NA", "FR"]


@pytest.mark.parametrize("corner", ["", "Unnamed: 0"])
def test_unnamed_index_is_an_id(read, corner):
    table = read(f"{corner},a,b\n0,1.5,2\n1,2.5,3\n")
    assert (table.numeric, table.ids) == (["a", "b"], [corner])
    assert list(table.carried[corner]) == ["0", "1"]


@pytest.mark.parametrize("separator", ["\t", " "])
def test_row_names_as_r_writes_them(read, separator):
    table = read('"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n'.replace(" ", separator))
    assert table.names == ["", "a", "b"]
    assert_array_equal(table.values, [[1.5, 2], [2.5, 3]])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("900,902,904\n0.1,0.2,0.3\n0.4,0.5,0.6\n", ["900", "902", "904"]),
        ("Spectra\n\nid,900,903,911\na,0.1,0.2,0.3\nb,0.4,0.5,0.6\n", ["900", "903", "911"]),
        ("Scans,32\n\nid,900,902\na,0.1,0.2\nb,0.4,0.5\n", ["900", "902"]),
        ("id;900,5;902,5\na;0,1;0,2\nb;0,4;0,5\n", ["900.5", "902.5"]),
        ("land,1960,1961,1962\na,1950,1990,1900\nb,1980,1940,2000\n", ["1960", "1961", "1962"]),
        (",0,1,2\n0,0.1,1.2,2.3\n1,0.4,0.5,1.6\n", ["0", "1", "2"]),
        (",0,1\n0,0.1,1.2\n1,0.4,0.5\n", ["0", "1"]),
    ],
)
def test_numbers_as_names(read, text, names):
    table = read(text)
    assert (table.numeric, table.n_rows) == (names, 2)


def test_header_is_found_above_rows_that_are_mostly_holes(read):
    table = read("a,b,c,d,e,f\n1,,,,,\n,,2,,,\n1,2,3,4,5,6\n")
    assert (table.names, table.n_rows) == (list("abcdef"), 3)


def test_numbers_with_units_are_pointed_out(read):
    table = read("a,b,c\n1.5 mg,1 ± 0.1,1\n2 mg,2 ± 0.2,2\n")
    assert table.numeric == ["c"]
    assert table.notes[0].startswith("Cells like '1.5 mg', so left out of the model: 'a', 'b'.")


def test_points_as_holes_are_not_called_decimal_points(read):
    assert read("a,b\n1,..\n.,2\n").decisions[-1] == "header on line 1"


def test_unnamed_column_with_values_is_kept(read):
    table = read("a,,c\n1,2,3\n4,5,6\n")
    assert table.numeric == ["a", "x2", "c"]
    assert "Column 2" in table.notes[0]


def test_header_and_skip_options(read):
    assert read("1.5,2\n3,4\n", header=0).values.shape == (2, 2)
    assert read("1.5,2\n3,4\n", header=1).names == ["1.5", "2"]
    text = f"{HEADER}\n,C,hPa,l/h,\n{BODY}Total,38.25,2011.75,34500,\n"
    assert_array_equal(read(text, skip=(2, 6)).values, NUMBERS)
    assert read(text, skip=(2, 0)).n_rows == 4
    with pytest.raises(ValueError, match="--skip 6"):
        read(text, skip=(2,))


def test_empty_row_without_ids_keeps_its_place(read):
    table = read("a,b\n1,2\n,\n3,4\n\n5,6\n,\n")
    assert_array_equal(table.values, [[1, 2], [nan, nan], [3, 4], [5, 6]])
    assert "line 3" in table.notes[0]


def test_empty_named_column_is_numeric(read):
    assert read("a,b,c\n1,,NA\n2,,?\n").numeric == ["a", "b", "c"]


def test_target_in_another_case(read):
    assert read(CLEAN, targets=["TEMP °c"]).numeric[0] == "temp °C"
    with pytest.raises(ValueError, match="Did you mean 'pressure'"):
        read(CLEAN, targets=["presure"])
    with pytest.raises(ValueError, match="any of the columns 'Co', 'CO'"):
        read("Co,CO\n1,2\n", targets=["co"])


def test_id_drop_and_numeric(read):
    text = "run,a,b,c,hour\n1.10,1,2.50,3,08\n1.1,4,x,6,09\n"
    table = read(text, id=("RUN",), drop=("b,c",), numeric=("hour",))
    assert table.numeric == ["a", "hour"]
    assert_array_equal(table.values, [[1, 8], [4, 9]])
    assert list(table.carried["run"]) == ["1.10", "1.1"]
    assert list(table.carried["b"]) == ["2.50", "x"]


def test_ids_that_python_would_take_for_numbers_stay_text(read):
    table = read("mouse,barcode,well,x\n309_1,12345678901234567,A1,1\n309_2,2,12,2\n3_1,3,B7,3\n")
    assert table.numeric == ["x"]
    assert table.carried["barcode"][0] == "12345678901234567"


def test_features_are_numeric_and_the_rest_is_carried(read):
    table = read("b;note;a;y\n007;<0,5;1,5;2,5\n", features=["A", "b"])
    assert dict(zip(table.numeric, table.values[0], strict=True)) == {"b": 7, "a": 1.5}
    assert (table.carried["note"][0], table.carried["y"][0]) == ("<0,5", 2.5)


def test_rows_are_called_by_their_id_or_else_their_number(read):
    assert read("a,name\n1,x\n2,y\n").row_labels([1]) == ["y"]
    assert read("run,a\n101,1\n102,2\n", features=["a"]).row_labels([1]) == ["run 102"]
    assert read("y,a\n1.5,1\n2,2\n", features=["a"]).row_labels([1]) == ["row 2"]


def test_transposed(read):
    table = read(
        "gene,symbol,001,002\ng1,TP53,1.5,2\ng2,MYC,,4\n", transpose=True, drop=("symbol",)
    )
    assert (table.numeric, table.ids) == (["g1", "g2"], ["gene"])
    assert list(table.carried["gene"]) == ["001", "002"]
    assert_array_equal(table.values, [[1.5, nan], [2, 4]])


def test_ambiguous_number_is_settled_by_another_cell_or_by_the_option(read):
    assert read("a;b\n1.234;0.5\n").values[0, 0] == 1.234
    assert read("a;b\n1.234;0,5\n").values[0, 0] == 1234
    assert read("a;b\n1.234;1.234.567\n").values[0, 0] == 1234
    assert read("a,b\n1.234,5\n").values[0, 0] == 1.234
    assert read("a;b\n1.234;5\n", decimal="comma").values[0, 0] == 1234
    assert read("a;b\n1.234;5\n", decimal="point").values[0, 0] == 1.234


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n7;5\n1.234;5\n", {}, r"'1.234' in line 3, column 'a'.*--decimal"),
        ('a,b\n"1,234",5\n', {}, r"'1,234' in line 2, column 'a'.*--decimal"),
        ("v;a\nv1.2;1.234\nx;5\n1.5;6\n", {}, "--decimal"),
        ("a;b\n1,5;2,5\n3.5;4,5\n", {}, r"'3.5' in line 3, column 'a'.*decimal commas"),
        ("a;b;c\n1,5;2,5;0.5\n3,5;4,5;0.7\n", {}, r"'0.5' in line 2, column 'c'"),
        ("a,b\n1,2\n\n3,I/O Timeout\n", {}, r"line 4, column 'b'.*--na 'b=I/O Timeout'.*--drop b"),
        ("a,b\n1,2\n2,3\n" + "3,Bad\n" * 9, {}, r"'Bad' in line 4.*9 such cells"),
        (
            "a,b\n1,<LOD\n2,<LOD\n3,n.d.\n4,0.7\n",
            {},
            r"'<LOD' in line 2.*--censored-below.*--na b=n.d.",
        ),
        ("a,b\n1,2\na,b\n3,4\n", {}, r"line 3.*repeats the header, give --skip 3"),
        ("a,b\n1,2\n\nnot at the end\n3,4\n", {}, r"Line 4 has 1 cell"),
        ("a,b\n1,12%\n2,15%\n", {}, r"'12%' in line 2.*plain number"),
        ("a,b\n1,007\n2,008\n3,x\n", {"targets": ["b"]}, r"'x' in line 4"),
        ("a,b\n1,2\n3,inf\n", {}, r"'inf' in line 3"),
        ("a,b\n1,2\n3,1e999\n", {}, r"line 3, column 'b' is infinite"),
        ("a,b\nmg,ml\n1,2\n3,4\n", {}, r"--skip 2.*--header 2"),
        ("a,b,a\n1,2,3\n", {}, r"Columns 1 and 3 are both named 'a'"),
        ("a, a \n1,2\n", {}, r"both named 'a'"),
        ("g,s,t\na,1,2\na,3,4\n", {"transpose": True}, r"Lines 2 and 3 are both named 'a'"),
        ("g,s,t\na,1,2\nb,3,oops\n", {"transpose": True}, r"line 3 \('b'\), column 't'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, r"Line 3 has 2 cells, but the header on line 1 has 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", {}, r"Line 3 has 4 cells"),
        ("a,b\n1,5,2\n3,5,4\n", {}, r"Line 2 has 3 cells"),
        ('a,b\n1,"two\nlines"\n3,4,5\n6,x\n', {}, r"Line 4 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, r"Line 3 .* quote"),
        ("1.5,2.1,0.3\n1.7,2.2,0.1\n1.4,2.5,0.2\n", {}, r"--header 0 .* --header 1"),
        ("s1,1.5,,0.3\ns2,1.7,2.2,0.1\ns3,1.4,2.5,0.2\n", {}, r"--header 0"),
        (CLEAN + "Total,38.25,2011.75,34500,\n", {}, r"Line 5.*--skip 5.*--skip 0"),
        (CLEAN + "Mean,12,1005,11500,\nSD,14,10,2291,\n", {}, r"'Mean'.*--skip 5 --skip 6,"),
        ("a,b\n1,err\n2,3\n3,lost\n4,5\n", {}, r"--na b=err --na b=lost;"),
        ("a,b\nx,y\n", {}, "No column holds numbers"),
        ("a,b\n", {}, "no rows"),
        ("", {}, "empty"),
        ("\n,,\n", {}, "no table"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not utf-8 text"),
        (CLEAN, {"encoding": "klingon"}, "--encoding klingon is not known"),
        (FORMS["gzip"][:-9], {}, "damaged gzip"),
        (CLEAN, {"id": ("nothing",)}, "no column 'nothing' for --id"),
        (CLEAN, {"drop": ("flow",), "targets": ["flow"]}, "needs 'flow'"),
        (CLEAN, {"sheet": "1"}, "not a workbook"),
        (CLEAN, {"decimal": "dot"}, "point or comma"),
        (CLEAN, {"separator": "::"}, "one character"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_stops_with_the_place_and_the_cure(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize("seed", range(200))
def test_random_dialects_read_back_the_same_numbers(read, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n, d = rng.integers(3, 30), rng.integers(3, 9)
    digits = rng.integers(0, 6, d)
    values = rng.normal(size=(n, d)) * 10.0 ** rng.integers(-1, 7, d)
    values[rng.random((n, d)) < pick(0, 0.1, 0.5)] = nan
    # One cell that reads only one way. Without it, the reader rightly stops and asks.
    digits[0], values[-1, 0] = 2, 0.25
    decimal = pick(".", ",")
    marks = {ord("."): decimal, ord(","): pick("", " ", "\u00a0", "'", ",."[decimal == ","])}
    hole = pick("", "NA", "NaN", "N/A", "#N/A", "null", "?", ".", "..", "-")
    cells = [[f"{v:,.{k}f}" for v, k in zip(row, digits, strict=True)] for row in values]
    expected = [[float(cell.replace(",", "")) for cell in row] for row in cells]
    words = [f"{name} {j}" for j, name in enumerate(rng.choice(["T °C", "µg/l", "é", "a,b"], d))]
    names = pick(words, [str(900 + 2 * j) for j in range(d)])
    header = [pick("id", ""), *(pick("{}", " {} ").format(name) for name in names)]
    rows = [
        [f"{i:03}", *(hole if cell == "nan" else cell.translate(marks) for cell in row)]
        for i, row in enumerate(cells)
    ]
    rows.insert(rng.integers(n), pick([], [""] * (d + 1)))
    titles = pick([], [["Résumé; run 7, 2024"], []], [["Export", *[""] * d]])

    text = io.StringIO()
    csv.writer(
        text,
        delimiter=pick(",", ";", "\t"),
        lineterminator=pick("\n", "\r\n"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows([*titles, header, *rows])
    data = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    table = read(pick(data, gzip.compress(data)))

    assert table.numeric == names
    assert_array_equal(table.values, expected)
    assert list(table.carried[header[0]]) == [f"{i:03}" for i in range(n)]


def test_many_chunks_agree_with_pandas_and_keep_line_numbers(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 6)), columns=list("abcdef"))
    frame = frame.mask(frame > 1)
    text = frame.assign(name="x").to_csv(index=False)
    assert_array_equal(read(text).values, frame)
    assert_array_equal(read(text.replace(",", ";").replace(".", ",")).values, frame)
    with pytest.raises(ValueError, match="line 20002, column 'c'"):
        read(text + "1,2,oops,4,5,6,x\n")


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize(
    "last",
    ["", " ", "NA", "na", "1.234", "1,234", "1 234", "1_0", "1e", "1d2", "0x1", "True", "+.5"],
)
def test_long_and_short_columns_read_a_cell_alike(read, decimal, last):
    def outcome(n_rows):
        try:
            table = read(f"a;b\n;1\n{f'0{decimal}125;1{chr(10)}' * n_rows}{last};1\n")
        except ValueError as error:
            return str(error).split(" in line")[0]
        return str(table.values[[0, -1]])

    assert outcome(6000) == outcome(5)


@pytest.mark.parametrize(
    ("raw", "clean"),
    [("Data_Cortex_Nuclear.csv", "mice_protein.csv"), ("communities.data", "crime.csv")],
)
def test_published_files_give_the_numbers_of_their_clean_copies(real_data, raw, clean):
    expected = pd.read_csv(real_data / clean).select_dtypes("number")
    values = read_table(real_data / "raw" / raw).values
    np.testing.assert_allclose(values[:, -expected.shape[1] :], expected, rtol=1e-14)
    assert_array_equal(values[:, -expected.shape[1] :], read_table(real_data / clean).values)


@pytest.mark.parametrize(
    "text",
    [
        '# Exported, by "hand" on "May\n' * 400 + "#\nid,a,b\n#1,1,2\ns2,3,4\n",
        '!Title,"a "b" c",d\n!Sample,x,y\n!begin\nid,a,b\n#1,1,2\ns2,3,4\n!end\n',
        "# three, cells, wide\nid,a,b\n#1,1,2\n# recalibrated here\n# padded,,\ns2,3,4\n",
        "##version=2\n#id,a,b\n#1,1,2\ns2,3,4\n",
    ],
    ids=range(4),
)
def test_comment_lines_are_skipped_but_not_rows_that_begin_alike(read, text):
    table = read(text)
    assert (table.numeric, table.values.tolist()) == (["a", "b"], [[1, 2], [3, 4]])
    assert list(table.carried[table.names[0]]) == ["#1", "s2"]


def test_long_fields_and_fields_with_line_breaks(read):
    table = read(f'a,b,text\n1,2,{"G" * 200_000}\n3,4,"two\nlines"\n,,lost in the post\n')
    assert [len(text) for text in table.carried["text"]] == [200_000, 9, 16]


def test_flags_need_a_sign_of_eurostat(read):
    assert_array_equal(read("geo\\time,p,q\nAT,1 p,: c\nBE,2 p,4\n").values, [[1, nan], [2, 4]])
    assert_array_equal(read("geo,p,q\nAT,1 e,:\nBE,2,4\n").values, [[1, nan], [2, 4]])
    assert read("id,length,q\nx,152 m,:\ny,20 m,4\n").numeric == ["q"]
    with pytest.raises(ValueError, match="'152 m'"):
        read("id,length\nx,152 m\ny,20\n")


def test_patterns_choose_columns_and_give_way_to_names(read):
    text = "x1,x2,x3,y1,y2\n1,2,3,4,5\n"
    assert read(text, columns=("X*",), drop=("x2",), targets=["y2"]).numeric == ["x1", "x3", "y2"]
    assert read(text, drop=("*1,y*",), targets=["y2"]).numeric == ["x2", "x3", "y2"]
    with pytest.raises(ValueError, match=r"No column matches 'z\*' for --columns"):
        read(text, columns=("z*",))


def test_a_row_of_labels_makes_no_sample_annotation(read):
    table = read(
        "id,s1,s2,s3\ngroup,wt,ko,ko\ng1,1.5,,ND\ng2,2.5,,ND\n", transpose=True, na=("ND",)
    )
    assert list(table.carried["id"]) == ["s1", "s2", "s3"]


def test_limits_count_cells_and_follow_the_transposition(read, monkeypatch):
    monkeypatch.setattr(options, "MAX_CELLS", 200)
    monkeypatch.setattr(options, "MAX_COLUMNS", 30)
    assert read("a,b,c,d,e\n" + "1,2,3,4,5\n" * 40).n_rows == 40
    monkeypatch.setattr(delimited, "gather", None)  # The refusal comes before any parsing.
    with pytest.raises(ValueError, match="205 cells"):
        read("a,b,c,d,e\n" + "1,2,3,4,5\n" * 41)
    with pytest.raises(ValueError, match="31 columns"):
        read("a,b\n" + "1,2\n" * 31, transpose=True)


def test_options_reach_columns_whose_names_have_decimal_commas(read):
    text = "400,5;402,5;404,5\n0,1;0,2;0,3\n0,4;0,5;0,6\n"
    table = read(text, kind=("log",), censored_below=("0,15",), targets=["404.5"])
    assert list(table.kinds) == list(table.limits.below) == ["400.5", "402.5", "404.5"]
    assert list(table.sides("400.5")) == [-1, 0]
