"""SPSS, Stata and SAS files, from the reader through the commands and back."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.writer import write_table

nan = np.nan
LABELS = {"sex": "Sex at birth", "age": "Age in years", "trust": "Confiance à l'État"}
READ = {"sav": pyreadstat.read_sav, "dta": pyreadstat.read_dta}
REFUSED = {"sav": 9, "dta": "a"}


def survey(suffix):
    """Write survey.sav or survey.dta, and return its cells and its value labels."""
    rng, refused = np.random.default_rng(0), REFUSED[suffix]
    level = rng.normal(size=120)
    frame = pd.DataFrame({"sex": 1.0 + (level > 0), "age": np.round(45 + 8 * level)})
    frame["trust"] = np.clip(np.round(3 + level + rng.normal(size=120)), 1, 5)
    frame["income"] = 30 + 5 * level + rng.normal(size=120)
    frame["party"] = rng.integers(1, 3, 120).astype(float)
    frame["seen"] = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(120)]
    frame = frame.astype({"sex": object, "trust": object, "party": object})
    frame.loc[:4, ["sex", "party"]] = float(refused) if suffix == "sav" else refused
    frame.loc[5:9, ["trust", "income", "party"]] = nan
    labels = {
        "sex": {1: "male", 2: "female", refused: "refused"},
        "trust": {1: "none", 5: "full"},
        "party": {1: "left", 2: "right", refused: "refused"},
    }
    missing = {"sex": [refused], "party": [refused]}
    common = {"column_labels": LABELS, "variable_value_labels": labels}
    if suffix == "sav":
        pyreadstat.write_sav(frame, "survey.sav", missing_ranges=missing, **common)
    else:
        pyreadstat.write_dta(frame, "survey.dta", missing_user_values=missing, **common)
    return frame, labels


def read(path, **options):
    return read_table(path, ReadOptions(**options))


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", READ)
def test_labels_make_categories_and_declared_codes_are_missing(suffix):
    frame, _ = survey(suffix)
    table = read(f"survey.{suffix}")
    assert table.numeric == ["sex", "age", "trust", "income", "party"]
    assert table.labels == {"sex": ["female", "male"], "party": ["left", "right"]}
    assert list(table.column("sex")) == list(frame.sex.map({1: "male", 2: "female"}).fillna(""))
    assert_array_equal(table.column("trust"), frame.trust.astype(float))
    assert table.carried["seen"][1] == "2024-01-02"
    assert not any("--na" in note for note in table.notes)
    for option in ({"numeric": ("sex",)}, {"kind": ("s*=ordinal",)}):
        assert_array_equal(read(f"survey.{suffix}", **option).column("sex")[5:], frame.sex[5:])


@pytest.mark.parametrize("suffix", READ)
@pytest.mark.parametrize("draws", [0, 2])
def test_impute_keeps_the_codebook(run, suffix, draws):
    frame, labels = survey(suffix)
    run(f"impute survey.{suffix} --drop party -o out.{suffix}" + " --draws 2" * bool(draws))
    result, about = READ[suffix](f"out.{suffix}", user_missing=True)
    assert about.variable_value_labels == labels
    assert {name: about.column_names_to_labels[name] for name in LABELS} == LABELS
    result = result[-120:].reset_index(drop=True)
    assert set(result.sex) == {1, 2}
    assert result[["trust", "income"]].notna().all(axis=None)
    assert result[list(frame)][10:].to_numpy().tolist() == frame[10:].to_numpy().tolist()
    # A column that passes through keeps its reasons for being missing.
    assert list(result.party[:5]) == [REFUSED[suffix]] * 5
    assert READ[suffix](f"out.{suffix}")[0].party[:10].isna().all()


@pytest.mark.parametrize(("source", "target"), [("sav", "dta"), ("dta", "sav")])
def test_from_one_program_to_the_other(run, source, target):
    frame, _ = survey(source)
    run(f"impute survey.{source} --drop party -o out.{target}")
    result, about = READ[target](f"out.{target}", apply_value_formats=True)
    assert set(result.sex) == {"male", "female"}
    assert result.party[:10].isna().all()
    assert list(result.seen) == list(frame.seen)
    assert about.column_names_to_labels["trust"] == LABELS["trust"]


def test_a_model_reads_labels_or_codes_as_it_was_fitted(run):
    survey("sav")
    run("fit survey.sav --target sex --numeric party -o m.model")
    run("predict m.model survey.sav -o out.csv")
    result = pd.read_csv("out.csv")[5:]
    assert (result.prediction == result.sex).mean() > 0.9
    assert set(result.sex) == {"male", "female"}


def test_codes_that_have_a_label_but_are_not_declared_missing_are_named():
    frame = pd.DataFrame({"age": [99, *range(20, 29)], "q": [1, 2, 3, 4, 5, 8, 2, 3, 4, 3]})
    labels = {"age": {99: "refused"}, "q": {1: "never", 5: "always", 8: "unsure"}}
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=labels)
    table = read("t.sav")
    assert_array_equal(table.values, frame)
    assert table.notes[-1].endswith("give --na age=99 --na q=8.")
    assert np.isnan(read("t.sav", na=("age=99", "q=8")).values).sum(axis=0).tolist() == [1, 1]
    pyreadstat.write_sav(frame, "t.sav", missing_ranges={"age": [{"lo": 90, "hi": np.inf}]})
    assert_array_equal(read("t.sav").column("age"), [nan, *range(20, 29)])


def test_labels_that_repeat_look_like_numbers_or_stand_for_text():
    frame = pd.DataFrame({"a": [1, 2, 3] * 9, "year": [1, 2, 2] * 9, "s": ["m", "f", "x"] * 9})
    labels = {"a": {1: "other", 2: "other", 3: "one"}, "year": {1: "2010", 2: "2011"}}
    labels["s"] = {"m": "male", "f": "female"}
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=labels, missing_ranges={"s": ["x"]})
    table = read("t.sav")
    assert table.labels == {
        "a": ["one", "other (1)", "other (2)"],
        "year": ["2010", "2011"],
        "s": ["female", "male"],
    }
    output = Output(table.names, list(map(table.passing, table.names)))
    write_table("out.sav", output)
    assert pyreadstat.read_sav("out.sav", user_missing=True)[0].equals(
        frame.astype({"a": float, "year": float})
    )
    write_table("out.dta", output)
    assert list(pd.read_stata("out.dta", convert_categoricals=False).s[:3]) == [
        "male",
        "female",
        "",
    ]


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_dates_are_read_as_pandas_does_and_written_back(unit):
    times = pd.to_datetime(["1959-08-20 08:30", None, "2024-12-31 00:00"])
    frame = pd.DataFrame({"t": times, "x": np.array([1, 2, 3], np.int8)})
    frame.to_stata("t.dta", convert_dates={"t": unit}, write_index=False)
    table, expected = read("t.dta"), pd.read_stata("t.dta")
    assert table.numeric == ["x"]
    assert list(pd.to_datetime(table.passing("t").tolist())) == list(expected.t)
    write_table("out.dta", Output(table.names, list(map(table.passing, table.names))))
    pd.testing.assert_frame_equal(pd.read_stata("out.dta"), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("write", "shown", "number", "text"),
    [
        (pyreadstat.write_xport, "MONYY7.", 366, "1961-01-01"),
        (pyreadstat.write_xport, "DTDATE9.", 90_000, "1960-01-02 01:00:00"),
        (pyreadstat.write_xport, "TIME8.", 90_000, "1 day, 1:00:00"),
        (pyreadstat.write_sav, "MOYR8", 86_400 * 18, "1582-11-01"),
        (pyreadstat.write_sav, "DATETIME23.2", 1.25, "1582-10-14 00:00:01.250000"),
        (pyreadstat.write_dta, "%tdNN/DD/CCYY", -1, "1959-12-31"),
    ],
)
def test_display_formats_mark_dates(write, shown, number, text):
    write(pd.DataFrame({"t": [number, nan], "x": [0, nan]}), "t", variable_format={"t": shown})
    table = read("t")
    assert list(table.carried["t"]) == [text, ""]
    assert_array_equal(table.values, [[0], [nan]])


def test_names_and_types_that_the_programs_lack():
    columns = {
        "body mass": [1.5, None],
        "body_mass": [1, None],
        "900": [2**60, 1],
        "with": [True, None],
        "t": [datetime.datetime(2024, 1, 5, 8, 30), None],
        "T": [datetime.datetime(2024, 1, 5, tzinfo=datetime.UTC), None],
    }
    pq.write_table(pa.table(columns), "t.parquet")
    table = read("t.parquet")
    for suffix, last in (("sav", "T_2"), ("dta", "T")):
        with pytest.warns(UserWarning, match="'body mass', '900', 'with'"):
            write_table(f"o.{suffix}", Output(table.names, list(map(table.passing, table.names))))
        result, about = READ[suffix](f"o.{suffix}")
        assert list(result) == ["body_mass_2", "body_mass", "v900", "vwith", "t", last]
        assert about.column_labels[0] == "body mass"
        zoned = "2024-01-05 00:00:00+00:00"
        assert list(result.iloc[0]) == [1.5, 1, str(2**60), 1, columns["t"][0], zoned]


def test_each_stata_variable_keeps_its_own_labels():
    def rewritten(names):
        columns = {name: pd.Categorical([f"{name}!", "other"]) for name in names}
        pd.DataFrame(columns).to_stata("t.dta", write_index=False)
        table = read("t.dta")
        write_table("out.dta", Output(table.names, list(map(table.passing, table.names))))
        return list(pd.read_stata("out.dta").iloc[0])

    with pytest.warns(UserWarning, match="do not suit Stata"):
        assert rewritten(["a" * 32, "a" * 31 + "b"]) == ["a" * 32 + "!", "a" * 31 + "b!"]
    with pytest.raises(ValueError, match="'q11', 'q1' would get each other's"):
        rewritten([f"q{number}" for number in range(11, 0, -1)])


def test_a_fill_is_never_written_as_a_missing_code():
    missing = {"x": [{"lo": 90, "hi": 99}]}
    pyreadstat.write_sav(pd.DataFrame({"x": [99, 98, 89]}), "t.sav", missing_ranges=missing)
    filled = read("t.sav").passing("x").holding(np.array([91, nan, 89]))
    write_table("out.sav", Output(["x"], [filled]))
    assert_array_equal(pyreadstat.read_sav("out.sav")[0].x, [91, nan, 89])


def test_empty_columns_stay_numeric_and_long_texts_whole():
    frame = pd.DataFrame({"x": [nan, nan], "text": ["é" * 3000, ""]})
    pyreadstat.write_dta(frame, "t.dta")
    table = read("t.dta")
    for columns in (map(table.passing, table.names), map(table.column, table.names)):
        write_table("out.dta", Output(table.names, list(columns)))
        pd.testing.assert_frame_equal(pd.read_stata("out.dta"), frame)


def test_sas_data_set():
    # R's haven wrote it, since pyreadstat cannot. The last dose is .A.
    table = read(Path(__file__).with_name("visits.sas7bdat.gz"))
    assert_array_equal(table.values, [[0], [1.5], [nan], [nan]])
    assert list(table.carried["seen"]) == ["2024-01-05", "2024-01-06", "", "2024-01-08"]
    assert list(table.carried["town"]) == ["Nîmes", "007", "", "Köln"]


def test_damaged_files_and_several_data_sets():
    frame = pd.DataFrame({"x": np.arange(50.0)})
    for write in (pyreadstat.write_sav, pyreadstat.write_dta, pyreadstat.write_xport):
        write(frame, "t")
        Path("cut").write_bytes((data := Path("t").read_bytes())[:-100])
        with pytest.raises(ValueError, match=r"(save|Copy) it again"):
            read("cut")
    Path("two").write_bytes(data + data[240:])
    with pytest.raises(ValueError, match="several SAS data sets"):
        read("two")


def test_text_in_another_encoding():
    pyreadstat.write_xport(pd.DataFrame({"town": ["NXmes"], "x": [1.0]}), "t")
    Path("t").write_bytes(Path("t").read_bytes().replace(b"NXmes", b"N\xeemes"))
    with pytest.raises(ValueError, match="--encoding"):
        read("t")
    assert read("t", encoding="windows-1252").carried["town"][0] == "Nîmes"
