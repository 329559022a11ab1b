"""Files that list one cell a line."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

LONG = "--long id,test,value"


@pytest.fixture
def cells(table, tmp_path):
    cells = table.drop(columns="site").melt("id", var_name="test").dropna()
    cells.sort_values("id", kind="stable").to_csv(tmp_path / "long.csv", index=False)
    return cells


def test_regression_agrees_with_the_wide_file(run, table, cells):
    run("fit table.csv -t y -o wide")
    run(f"fit long.csv {LONG} -t y -o long --report page.html")
    run("predict wide table.csv -o expected.csv")
    expected = pd.read_csv("expected.csv").prediction
    for line in (f"long long.csv {LONG}", f"wide long.csv {LONG}", "long table.csv"):
        run(f"predict {line} -o out.csv")
        assert_allclose(pd.read_csv("out.csv").prediction, expected, atol=0.05 * table.y.std())


def test_new_file_may_lack_columns_and_have_others(run, table, cells):
    run("fit table.csv -t y -o model")
    cells.replace({"test": {"c": "novel"}}).to_csv("other.csv", index=False)
    notes = run(f"predict model other.csv {LONG} -o long.csv").stderr
    assert "treated as missing: 'c'" in notes
    assert "not used: 'novel'" in notes
    table.assign(c=np.nan).to_csv("same.csv", index=False)
    run("predict model same.csv -o wide.csv")
    long, wide = (pd.read_csv(name, index_col="id") for name in ("long.csv", "wide.csv"))
    assert_allclose(long.prediction[wide.index], wide.prediction, rtol=1e-6)


def test_sparse_components_are_named(run, cells):
    wide = run("pca table.csv --scale --nonzero 3 -o wide --json")["selected"]
    long = run(f"pca long.csv {LONG} --scale --nonzero 3 -o long --report page.html --json")
    assert set(long["selected"][0]) == set(wide[0])


def test_all_cells_or_chosen_ones(run, table, complete, cells):
    run(f"impute long.csv {LONG} -o all.csv")
    every = pd.read_csv("all.csv", dtype={"id": str}).set_index(["id", "test"]).value
    errors = (every.unstack()[list(complete)].to_numpy() - complete) / complete.std()
    assert np.abs(errors.to_numpy()[table[list(complete)].notna()]).max() < 1e-12
    assert errors.to_numpy().std() < 0.1

    wanted = every.sample(40, random_state=0)
    wanted.reset_index()[["test", "id"]].to_csv("wanted.csv", index=False)
    run(f"impute long.csv {LONG} --cells wanted.csv -o some.csv")
    some = pd.read_csv("some.csv", dtype={"id": str}).set_index(["id", "test"]).value
    pd.testing.assert_series_equal(some, wanted)

    refused = run(f"impute long.csv {LONG} --cells - -o o.csv", stdin="id,test\n7,a\n", status=2)
    assert "has no row '7'" in refused.stderr


def test_large_table_is_never_made_dense(run):
    n, d, rng = 8000, 4000, np.random.default_rng(0)
    rows, columns = np.divmod(rng.choice(n * d, 60_000, replace=False), d)
    values = rng.normal(size=n)[rows] * rng.uniform(1, 2, d)[columns]
    cells = pd.DataFrame({"id": rows, "test": columns, "value": values.round(3)})
    cells.to_csv("long.csv", index=False)
    cells.assign(test=columns[::-1])[:5].to_csv("wanted.csv", index=False)
    assert "give it to --cells" in run(f"impute long.csv {LONG} -o all.csv", status=2).stderr
    tracemalloc.start()
    try:
        run(f"impute long.csv {LONG} -k 1 --max-iter 3 --cells wanted.csv -o out.csv")
        run(f"inspect long.csv {LONG}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * d / 4
    assert pd.read_csv("out.csv").value.notna().sum() == 5
