import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import LowRankImputer
from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table
from rankfill._report import distributions


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_fills_the_holes_and_changes_nothing_else(run, table, complete, suffix):
    summary = run(f"impute table.csv -o out{suffix} --json")
    out, given = read_table(f"out{suffix}"), table[list(complete)].to_numpy()
    holes = np.isnan(given)
    assert out.names == list(table)
    assert {name: list(cells) for name, cells in out.carried.items()} == {
        name: list(table[name]) for name in ("id", "site")
    }
    assert_array_equal(out.values[~holes], given[~holes])
    assert_allclose(out.values, LowRankImputer().fit_transform(given), rtol=1e-6)
    assert ((out.values - complete) / complete.std()).to_numpy()[holes].std() < 0.2
    assert summary["filled"] == holes.sum()


def test_workbook_colours_exactly_the_fills(run, table):
    run("impute table.csv -o out.xlsx")
    rows = openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2)
    assert_array_equal([[bool(cell.fill.fill_type) for cell in row] for row in rows], table.isna())


def test_dropped_column_keeps_its_holes(run, table):
    run("impute table.csv -o out.csv --drop h")
    out = pd.read_csv("out.csv")
    assert_allclose(out.h, table.h)
    assert out.g.notna().all()


def test_transposed_table_is_written_the_same_way_round(run, table):
    table.set_index("id").T.to_csv("turned.csv", index_label="id")
    run("impute table.csv -o plain.csv")
    run("impute turned.csv --transpose -o out.csv")
    out = read_table("out.csv", ReadOptions(transpose=True))
    assert out.names == list(table)
    assert_allclose(out.values, read_table("plain.csv").values)


def test_iteration_limit_is_reported_with_the_options_that_lift_it(run, table):
    result = run("impute table.csv -o out.csv --max-iter 1 --tol 1e-12")
    assert "--max-iter or --tol" in result.stderr
    assert "Converged         no" in result.stdout


def test_separate_groups_of_a_long_file_are_warned_of_by_name(run, complete):
    cells = complete.melt(ignore_index=False)
    cells[(cells.index < 60) == (cells.variable < "e")].to_csv("long.csv", index_label="row")
    notes = run("impute long.csv --long row,variable,value -o out.csv").stderr
    assert notes.count("groups") == 1
    assert "'a', 'b', 'c' and 1 more; 'e'" in notes


def test_empty_column_is_warned_of_by_name(run, table):
    table.assign(unused=np.nan).to_csv("gaps.csv", index=False)
    _, warning = run("impute gaps.csv -o out.csv").stderr.split("Warning:")
    assert "'unused'" in warning


@pytest.mark.parametrize("draws", ["", "--draws 3"])
def test_the_report_shows_a_draw_and_samples_once(run, table, monkeypatch, draws):
    shown, samples, sample = [], [], LowRankImputer.sample

    def recorded(*args, **options):
        samples.append(sample(*args, **options))
        return samples[-1]

    monkeypatch.setattr(LowRankImputer, "sample", recorded)
    monkeypatch.setattr(distributions, "_compare", lambda column, ax: shown.append(column))
    run(f"impute table.csv -o out.csv {draws} --report page.html")
    [tables] = samples
    assert [column.name for column in shown] == list("abcdefgh")
    assert_array_equal(shown[0].drawn, np.asarray(tables[0])[table.a.isna(), 0])
    assert_allclose(shown[0].observed, table.a.dropna())
