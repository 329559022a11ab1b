import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rankfill._files.listing import data_files, partitions


@pytest.fixture
def delta(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    for name in ("old", "a b", "new"):
        (tmp_path / f"{name}.parquet").touch()

    def commit(version, *actions):
        lines = "\n".join(map(json.dumps, actions))
        (tmp_path / "_delta_log" / f"{version:020}.json").write_text(lines)
        return [path.stem for path in data_files(tmp_path)]

    return commit


def test_files_that_a_delta_table_has_replaced_are_left_out(delta):
    assert delta(0, {"commitInfo": {}}) == ["a b", "new", "old"]
    delta(1, {"add": {"path": "old.parquet"}}, {"add": {"path": "a%20b.parquet"}})
    assert delta(2, {"remove": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}) == [
        "a b",
        "new",
    ]
    with pytest.raises(ValueError, match="deleted rows"):
        delta(
            3,
            {"add": {"path": "new.parquet", "deletionVector": {"cardinality": 1}}},
            {"remove": {"path": "new.parquet"}},
        )


def test_a_delta_log_may_begin_with_a_checkpoint(delta, tmp_path):
    actions = pa.table({"add": [{"path": "a%20b.parquet"}, None]})
    pq.write_table(actions, tmp_path / "_delta_log" / f"{10:020}.checkpoint.parquet")
    assert delta(11, {"add": {"path": "new.parquet"}}) == ["a b", "new"]
    with pytest.raises(ValueError, match="which is not there"):
        delta(12, {"add": {"path": "lost.parquet"}})


def test_partitions_are_numbers_only_if_that_changes_none(tmp_path):
    files = [tmp_path / path / "x.parquet" for path in ("n=1/lot=007", "n=20/lot=a%2Fb")]
    assert partitions(tmp_path, files) == {"n": [1, 20], "lot": ["007", "a/b"]}
