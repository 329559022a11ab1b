"""Layouts from the field go in unaided, and what is not filled comes back as it was."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

CASES = Path(__file__).parents[1] / "cases"


def as_text(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_a_code_for_holes_is_found_by_its_nature(run):
    notes = run(f"inspect {CASES}/air-minus200.csv --json")["notes"]
    advice = next(note for note in notes if "stands apart" in note).partition(" give ")[2][:-1]
    assert "=-200" in advice
    pasted = run(f"inspect {CASES}/air-minus200.csv {advice} --json")
    assert pasted == run(f"inspect {CASES}/air-minus200.csv --na -200 --json")
    assert run(f"inspect {CASES}/air-minus200.csv --na -200 --json")["share_missing"] > 0.02


def test_only_the_chosen_columns_change(run):
    path = CASES / "proteinGroups.txt"
    note = run(f"inspect {path} --columns 'LFQ *' --json")["notes"][-1]
    options = note.partition(" give ")[2].removesuffix(".")
    assert options.startswith("--na 'LFQ intensity ")
    run(f"impute {path} --columns 'LFQ intensity *' {options} -o out.tsv")
    before, after = as_text(path, sep="\t"), as_text("out.tsv", sep="\t")
    chosen = before.filter(like="LFQ").columns
    assert after.drop(columns=chosen).equals(before.drop(columns=chosen))
    assert (after[chosen] == before[chosen]).equals(before[chosen] != "0")
    assert (after[chosen].astype(float) > 0).all(axis=None)


def test_one_refusal_names_every_column_and_first_advises_what_loses_nothing(run):
    message = run(f"impute {CASES}/proteinGroups.txt -o out.csv", status=2).stderr
    for name in ("Peptide counts (all)", "Sequence lengths"):
        assert repr(name) in message
    assert message.index("--drop") < message.index("--na")
    assert "--columns" in message


@pytest.mark.parametrize("more", ["", "--drop Genes,Protein.*", "--columns '*.d'"])
def test_annotation_comes_back_beside_the_samples(run, more):
    run(f"impute {CASES}/pg_matrix.tsv --transpose {more} -o out.tsv")
    before, after = pd.read_csv(CASES / "pg_matrix.tsv", sep="\t"), pd.read_csv("out.tsv", sep="\t")
    assert after.where(before.notna()).equals(before)
    assert after.iloc[:, 5:].notna().equals(before.iloc[:, 5:].notna() | after.iloc[:, 5:].notna())
    assert after.iloc[:, 5:].notna().mean(axis=None) > 0.98


def test_eurostat_flags_are_left_off_with_a_note(run):
    assert "'152 p'" in run(f"impute {CASES}/eurostat.tsv -o out.csv").stderr
    out = pd.read_csv("out.csv", index_col=0)
    assert out.loc["IDX,T,AF", "2010"] == 152
    assert out.loc["IDX,T,AB", "2010"] == pytest.approx(77, abs=5)


def test_years_without_data_stay_empty(run):
    run(f"impute {CASES}/worldbank.csv --save model -o out.csv")
    run(f"predict model {CASES}/worldbank.csv -o again.csv")
    before = pd.read_csv(CASES / "worldbank.csv", skiprows=4).iloc[:, 4:-1]
    assert before.isna().all().any()
    for name in ("out.csv", "again.csv"):
        assert pd.read_csv(name).iloc[:, 4:].isna().any().equals(before.isna().all())


def test_an_empty_column_of_a_long_file_stays_empty(run, X):
    cells = X.assign(never=np.nan).reset_index().melt("index")
    cells.astype({"index": "int32"}).to_parquet("long.parquet")
    run("impute long.parquet --long index,variable,value -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert out["value"].isna().equals(out["variable"] == "never")
    assert out["index"].dtype == "int32"


def test_geo_series_matrix(run):
    found = run(f"inspect {CASES}/geo_series_matrix.txt --transpose --json")
    assert (found["rows"], found["columns"]) == (8, 80)


def test_dropped_columns_keep_their_spelling(run, X):
    odd = {
        "phone": ["+4912345", "+4954321"],
        "version": ["1.100", "1.2"],
        "well": ["1E3", "2E5"],
        "count": ["0", "3"],
        "fence": ["None", "2"],
        "price": ["2,50", "NA"],
    }
    table = X.assign(**{name: np.resize(cells, len(X)) for name, cells in odd.items()})
    table.to_csv("in.csv", sep=";", decimal=",", index=False)
    run(f"impute in.csv --drop {','.join(odd)} --na 0 -o out.csv")
    assert as_text("out.csv")[list(odd)][:2].to_dict("list") == odd | {"price": ["2.50", "NA"]}


def test_merged_cells_are_no_holes_and_hidden_ones_are_noted(run, X):
    X.assign(dose=np.repeat(np.arange(40.0), 3)).to_excel("in.xlsx", index=False, startrow=1)
    sheet = (book := openpyxl.load_workbook("in.xlsx")).active
    sheet["A1"] = 2024
    sheet.merge_cells("A1:I1")
    for row in range(3, 123, 3):
        sheet.merge_cells(f"I{row}:I{row + 2}")
    sheet.row_dimensions[7].hidden = sheet.column_dimensions["B"].hidden = True
    book.save("in.xlsx")
    notes = run("impute in.xlsx -o out.csv").stderr
    assert_array_equal(pd.read_csv("out.csv").dose, np.repeat(np.arange(40), 3))
    assert "Hidden rows, read like the others: '7'" in notes
    assert "Hidden columns, read like the others: 'B'" in notes


def test_a_model_remembers_how_holes_and_numbers_are_written(run, table):
    table = table.assign(hour=[f"{i % 24:02}" for i in range(len(table))])
    table.fillna(-999).to_csv("coded.csv", index=False)
    table.to_csv("plain.csv", index=False, sep=";")
    run("fit coded.csv -t y --na -999 --numeric hour --separator comma -o model")
    assert "'-999'" in run("predict model coded.csv -o coded-out.csv").stderr
    run("predict model plain.csv -o plain-out.csv")
    assert pd.read_csv("coded-out.csv").equals(pd.read_csv("plain-out.csv"))


def test_a_column_named_time_is_a_measurement(run, X):
    X.assign(time=np.random.default_rng(0).integers(5, 90, len(X))).to_csv("in.csv", index=False)
    assert run("inspect in.csv --json")["notes"] == []
