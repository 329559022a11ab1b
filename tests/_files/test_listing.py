"""Folders of Parquet files, and Delta tables."""

import datetime
import json
import shutil
import string
import struct

import deltalake
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rankfill._files.listing import partitions
from rankfill._files.options import ReadOptions
from rankfill._files.parquet import write_parquet
from rankfill._files.parts import read_parts


def rows_of(folder):
    table, rows = read_parts(str(folder), ReadOptions()), []
    for part in table.parts:
        columns = {name: column.tolist() for name, column in part.read().items()}
        rows += pa.table(columns).to_pylist()
    assert sum(len(part.rows) for part in table.parts) == len(rows)
    return rows


def assert_as_the_library_reads(folder, n_rows):
    expected = pa.table(deltalake.DeltaTable(folder).scan()).to_pylist()
    assert len(expected) == n_rows
    assert sorted(rows_of(folder), key=str) == sorted(expected, key=str)


def append(folder, start, extra=None, **options):
    columns = {"x": [start + 0.5, start + 1.5, None], "site": ["a b", "c/d%", None]}
    columns |= {"day": [datetime.date(2024, 1, 5)] * 3, "n": range(start, start + 3)}
    table = pa.table(columns | (extra or {}))
    deltalake.write_deltalake(folder, table, mode="append", partition_by=["site", "day"], **options)
    return deltalake.DeltaTable(folder)


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"delta.enableChangeDataFeed": "true"},
        {"delta.columnMapping.mode": "name"},
        {"delta.enableDeletionVectors": "true"},
    ],
    ids=str,
)
def test_delta_table_after_an_update_and_a_deletion(tmp_path, setting):
    append(tmp_path, 0, configuration=setting)
    table = append(tmp_path, 3)
    table.update({"x": "x + 100"}, predicate="n = 3")
    table.delete("n = 1")
    assert_as_the_library_reads(tmp_path, 5)
    assert read_parts(str(tmp_path), ReadOptions()).numeric == ["x", "n"]


def test_column_added_to_a_delta_table_is_missing_in_older_rows(tmp_path):
    append(tmp_path, 0)
    append(tmp_path, 3, {"new": [1.0, 2, 3]}, schema_mode="merge")
    assert_as_the_library_reads(tmp_path, 6)
    assert read_parts(str(tmp_path), ReadOptions()).frame(["new"]).count().compute()["new"] == 3


def test_delta_log_that_was_cleaned_up_to_a_v2_checkpoint(tmp_path):
    append(tmp_path, 0).alter.add_feature(deltalake.TableFeatures.V2Checkpoint, True)
    append(tmp_path, 3).create_checkpoint()
    for commit in sorted((tmp_path / "_delta_log").glob("?" * 20 + ".json"))[:-1]:
        commit.unlink()
    append(tmp_path, 6)
    assert_as_the_library_reads(tmp_path, 9)


def test_rows_in_a_deletion_vector_are_left_out(tmp_path):
    setting = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(
        folder := tmp_path / "a b", pa.table({"n": range(9)}), configuration=setting
    )
    # deltalake reads these but writes none. This is the protocol's inline bitmap of rows 3 and 4.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 3, 4)
    digits = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    z85 = "".join(
        digits[n // 85**k % 85] for n in struct.unpack(">9I", bitmap) for k in range(4, -1, -1)
    )
    vector = {"storageType": "i", "pathOrInlineDv": z85, "sizeInBytes": 36, "cardinality": 2}
    first = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    (added,) = (action["add"] for action in map(json.loads, first) if "add" in action)
    removed = {"remove": {"path": added["path"], "dataChange": True}}
    actions = [removed, {"add": added | {"deletionVector": vector}}]
    (folder / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert [row["n"] for row in rows_of(folder)] == [0, 1, 2, 5, 6, 7, 8]
    assert_as_the_library_reads(folder, 7)


def test_delta_tables_that_cannot_be_read(tmp_path):
    append(folder := tmp_path / "table", 0)
    with pytest.raises(ValueError, match=r"Delta's format.*Name that folder"):
        rows_of(tmp_path)
    with pytest.raises(ValueError, match=r"Delta's format.*Name that folder"):
        rows_of(lost := min(folder.glob("site=*")))
    shutil.rmtree(lost)
    with pytest.raises(ValueError, match="which is not there"):
        rows_of(folder)
    commit = folder / "_delta_log" / f"{1:020}.json"
    features = {"readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    commit.write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(ValueError, match=r"timeMachine.*plain Parquet"):
        rows_of(folder)
    commit.write_text("{")
    with pytest.raises(ValueError, match=r"deltalake cannot read.*plain Parquet"):
        rows_of(folder)


def test_mapped_fields_of_a_struct_are_refused(tmp_path):
    append(tmp_path, 0, {"s": [{"a": 1}] * 3}, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(ValueError, match="maps the fields of 's'"):
        rows_of(tmp_path)


def test_parts_are_told_by_their_content(tmp_path):
    names = ["000000_0", "000001_0.c000", "b.parquet", "c.parquet.gzip", "c.parquet.bak"]
    for number, name in enumerate(names):
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)
    (tmp_path / "README").write_text("Exported on Monday")
    assert [row["x"] for row in rows_of(tmp_path)] == [0, 1, 2, 3]
    (tmp_path / ".hoodie").mkdir()
    with pytest.raises(ValueError, match="Hudi"):
        rows_of(tmp_path)


def test_parts_may_store_the_same_values_in_different_ways(tmp_path):
    ordered = pa.dictionary(pa.int8(), pa.string(), ordered=True)
    types = [pa.string(), pa.large_string(), pa.string_view(), ordered]
    for number, dtype in enumerate(types):
        text = pa.array([f"t{number}"]).cast(dtype)
        pq.write_table(pa.table({"s": text, "l": [["a"]]}), tmp_path / f"{number}.parquet")
    pl.DataFrame({"s": ["t4"], "l": [["a"]]}).write_parquet(tmp_path / "4.parquet")
    assert rows_of(tmp_path) == [{"s": f"t{number}", "l": ["a"]} for number in range(5)]
    pq.write_table(pa.table({"s": [1], "l": [["a"]]}), tmp_path / "5.parquet")
    with pytest.raises(ValueError, match="'s' is int64"):
        rows_of(tmp_path)


def test_late_times_periods_and_ordered_labels_pass_through_a_folder(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "x": [1.0, 2]})
    frame["until"] = pd.Series([datetime.datetime(9999, 12, 31)] * 2, dtype="datetime64[us]")
    frame["size"] = pd.Categorical(["S", "L"], ["S", "M", "L"], ordered=True)
    frame.to_parquet(tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    table = read_parts(str(tmp_path), ReadOptions())
    assert table.numeric == ["x"]
    columns = table.parts[0].read()
    write_parquet(list(columns), list(columns.values()), tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), frame)


def test_partitions_are_numbers_only_if_that_changes_none(tmp_path):
    files = [tmp_path / path / "x.parquet" for path in ("n=1/lot=007", "n=20/lot=a%2Fb")]
    assert partitions(tmp_path, files) == {"n": [1, 20], "lot": ["007", "a/b"]}
