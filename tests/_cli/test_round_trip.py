"""Typed columns pass through `impute` unchanged, between every pair of formats."""

import datetime as dt
import itertools
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

N = 30
FORMATS = ("csv", "xlsx", "parquet")


def typed_table(seed):
    """Columns that all formats can hold, with nulls; and measurements with holes."""
    rng = np.random.default_rng(seed)
    start = dt.datetime(2024, 2, 27, 1)
    columns = {
        "id": rng.integers(-(10**12), 10**12, N).tolist(),
        "when": [start + dt.timedelta(seconds=int(s)) for s in rng.integers(1, 80_000, N)],
        "day": [start.date() + dt.timedelta(int(days)) for days in rng.integers(900, size=N)],
        "flag": (rng.random(N) < 0.5).tolist(),
        "text": rng.choice(["007", "NA", "None", "é, ü", "1E3", 'a "b"', "x\ny"], N).tolist(),
        "weight": rng.normal(size=N).round(9).tolist(),
    }
    columns = {k: [None if rng.random() < 0.2 else c for c in own] for k, own in columns.items()}
    values = (rng.normal(size=(N, 1)) + rng.normal(0, 0.1, (N, 3))).round(9)
    for j, own in enumerate(values.T):
        columns[f"m{j}"] = [None if i % 5 == j else value for i, value in enumerate(own.tolist())]
    return {name: columns[name] for name in rng.permutation(list(columns)).tolist()}


def save(columns, kind):
    if kind == "parquet":
        pq.write_table(pa.table(columns), "in.parquet")
    elif kind == "csv":
        pd.DataFrame(columns, dtype=object).to_csv("in.csv", index=False)
    else:
        book = openpyxl.Workbook()
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            book.active.append(row)
        book.save("in.xlsx")


def load(kind):
    if kind == "parquet":
        return pq.read_table("out.parquet").to_pydict()
    if kind == "csv":
        frame = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
        return {name: [cell or None for cell in frame[name]] for name in frame}
    columns = openpyxl.load_workbook("out.xlsx").active.iter_cols(values_only=True)
    return {name: cells for name, *cells in columns}


def expected(cell, source, target):
    """Text has no types but numbers, and openpyxl reads a date as its midnight."""
    is_number = type(cell) in (int, float)
    if cell is not None and (target == "csv" or (source == "csv" and not is_number)):
        return str(cell)
    is_day = type(cell) is dt.date and target == "xlsx"
    return dt.datetime.combine(cell, dt.time()) if is_day else cell


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, repeat=2)))
def test_every_pair_of_formats(run, source, target, seed):
    save(columns := typed_table(seed), source)
    run(f"impute in.{source} --columns 'm*' -k 1 --linear -o out.{target}")
    found = load(target)
    assert list(found) == list(columns)
    for name, cells in columns.items():
        pairs = list(zip(found[name], (expected(c, source, target) for c in cells), strict=True))
        if name[0] == "m":
            assert None not in found[name]
            pairs = [pair for pair in pairs if pair[1] is not None]
        assert [(type(a), a) for a, _ in pairs] == [(type(b), b) for _, b in pairs], name


@pytest.fixture
def rich(X):
    n = len(X)
    return pa.table(
        {
            **{name: pa.array(X[name], from_pandas=True) for name in "abcdef"},
            "single": pa.array(X.g, pa.float32(), from_pandas=True),
            "money": pa.array([None if v != v else Decimal(f"{v:.2f}") for v in X.h]),
            "count": pa.array(np.arange(n) % 7, pa.int16()),
            "big": pa.array([2**62 + i if i else None for i in range(n)]),
            "stamp": pa.array(np.arange(n) * 1001, pa.timestamp("ns", "Europe/Paris")),
            "tags": pa.array([["x", "y"][: i % 3] if i else None for i in range(n)]),
            "place": pa.array([{"town": "Lyon", "floor": i} for i in range(n)]),
            "raw": pa.array([bytes([i]) for i in range(n)]),
            "kind": pa.array([["p", "", None][i % 3] for i in range(n)]).dictionary_encode(),
            "nothing": pa.nulls(n, pa.int32()),
        }
    )


def test_parquet_keeps_its_schema(run, rich):
    pq.write_table(rich, "in.parquet")
    run("impute in.parquet -o out.parquet")
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema == before.schema
    assert after.select(range(8, 16)).equals(before.select(range(8, 16)))
    for name in ("single", "money"):
        assert not after[name].null_count
        assert after[name].filter(before[name].is_valid()).equals(before[name].drop_null())
    run("impute in.parquet --draws 2 -o draws.parquet")
    assert pq.read_table("draws.parquet").drop_columns("draw").schema == before.schema


def test_what_a_sheet_cannot_hold_is_written_as_text(run, rich):
    pq.write_table(rich, "in.parquet")
    run("impute in.parquet -o out.xlsx")
    row = {name: cells[1] for name, cells in load("xlsx").items()}
    assert (row["big"], row["tags"], row["raw"]) == (str(2**62 + 1), '["x"]', "01")
    assert row["stamp"] == "1970-01-01 01:00:00.000001001+01:00"


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1000, 1120, name="sample"),
        pd.RangeIndex(5, 245, 2),
        pd.Index(np.arange(120) ** 2, name="sample"),
        pd.Index(np.arange(120) ** 2),
        pd.date_range("2024-01-01", periods=120, freq="h", name="when"),
        pd.MultiIndex.from_product([["p", "q"], range(60)]),
    ],
)
def test_a_stored_index_names_the_rows_and_comes_back(run, X, complete, index):
    X.assign(y=complete.y).set_axis(index).to_parquet("in.parquet")
    assert run("impute in.parquet -k 2 --linear -o out.parquet --json")["columns"] == 9
    run("fit in.parquet -t y -k 2 -o model")
    run("predict model in.parquet -o new.parquet")
    assert pq.read_schema("out.parquet").names == pq.read_schema("in.parquet").names
    for name in ("out.parquet", "new.parquet"):
        pd.testing.assert_index_equal(
            pd.read_parquet(name).index, pd.read_parquet("in.parquet").index
        )


def test_filled_labels_keep_their_type(run, X, complete):
    high = (complete.a > complete.a.median()).astype("boolean").mask(X.b.isna())
    X.assign(high=high, side=high.map({True: "up", False: "down"}).astype("category")).to_parquet(
        "in.parquet"
    )
    run("impute in.parquet --categories -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert out.dtypes.equals(pd.read_parquet("in.parquet").dtypes)
    assert out.notna().all(axis=None)
    assert (out.high == (complete.a > complete.a.median())).mean() > 0.9


def test_transposed_parquet_and_npy_come_back_the_same_way_round(run, X):
    turned = X.T.astype("float32").rename(columns=str).rename_axis("gene")
    turned.insert(1, "symbol", [f"G{i}" for i in range(8)])
    turned.to_parquet("in.parquet")
    run("impute in.parquet --transpose -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert out.notna().all(axis=None)
    assert out.where(turned.notna()).equals(turned)
    np.save("in.npy", X.T)
    run("impute in.npy --transpose -o out.parquet")
    assert_array_equal(np.where(X.T.isna(), np.nan, pd.read_parquet("out.parquet")), X.T)
