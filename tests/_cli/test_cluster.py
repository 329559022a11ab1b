"""Folders of Parquet files, on clusters that these tests start on 127.0.0.1."""

import os
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

from rankfill._cli import cluster


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as running:
        yield f"--scheduler {running.scheduler_address}"


@pytest.fixture
def parts(table, tmp_path):
    """Uneven files, one of them empty."""
    (folder := tmp_path / "parts").mkdir()
    for number, rows in enumerate([table[:70], table[:0], table[70:]]):
        rows.astype({"id": "string", "site": "string"}).to_parquet(
            folder / f"{number}.parquet", index=False
        )
    return folder


def test_fit_and_predict_agree_with_one_file(run, table, parts, scheduler):
    expected = run("fit table.csv -t y -o local --tol 0.01 --json")
    found = run(f"fit parts -t Y -o model --tol 0.01 {scheduler} --json")
    for key in ("rows", "columns", "share_missing", "targets"):
        assert found[key] == pytest.approx(expected[key])
    run("predict local table.csv -o local.parquet")
    run(f"predict model parts -o out {scheduler}")
    out, local = pd.read_parquet("out"), pd.read_parquet("local.parquet")
    assert list(out) == list(local)
    assert list(out.id) == list(table.id)
    assert_allclose(out.prediction, local.prediction, atol=0.01 * table.y.std())


def test_weights_agree_with_one_file(run, table, parts, scheduler):
    for path in parts.iterdir():
        part = pd.read_parquet(path)
        part.assign(w=part.id.astype(int) % 4).to_parquet(path, index=False)
    pd.read_parquet(parts).to_parquet("all.parquet")
    expected = run("fit all.parquet -t y -o local --tol 0.01 --weights w --json")
    found = run(f"fit parts -t y -o model --tol 0.01 --weights w {scheduler} --json")
    for key in ("columns", "effective_rows", "zero_weight_rows", "targets"):
        assert found[key] == pytest.approx(expected[key])
    run(f"impute parts -o filled -k 2 --tol 0.01 --weights w {scheduler}")
    pd.testing.assert_series_equal(pd.read_parquet("filled").w, pd.read_parquet(parts).w)
    result = run(f"fit parts -t y -o model --weights a {scheduler}", status=2)
    assert "missing value(s)" in " ".join(result.stderr.split())


def test_impute_and_pca(run, table, complete, parts, scheduler):
    sentinel = table.fillna(dict.fromkeys(complete, -999.0))
    for path in parts.iterdir():
        path.unlink()
    sentinel.to_parquet(parts / "all.parquet")
    run(f"impute parts -o filled -k 2 --tol 0.01 --na -999 {scheduler}")
    filled = pd.read_parquet("filled")
    assert list(filled) == list(table)
    assert ((filled[list(complete)] - complete) / complete.std()).to_numpy().std() < 0.1

    run(f"pca parts -k 2 --tol 0.01 --scale --na -999 --drop y -o folder {scheduler}")
    run("pca table.csv -k 2 --tol 0.01 --scale --drop y -o file")
    scores = pd.read_parquet("folder/scores")
    assert_allclose(scores.PC1, pd.read_csv("file/scores.csv").PC1, atol=0.01 * scores.PC1.std())


def test_earlier_parts_are_replaced_together_or_not_at_all(run, table, parts, scheduler):
    run("fit table.csv -t y -o model")
    run(f"predict model parts -o out {scheduler}")
    before = sorted(os.listdir())
    broken = pd.read_parquet(parts / "2.parquet").assign(a=np.inf)
    broken.to_parquet(parts / "2.parquet", index=False)
    assert "infinity" in run(f"predict model parts -o out {scheduler}", status=2).stderr
    assert (len(pd.read_parquet("out")), sorted(os.listdir())) == (120, before)
    (parts / "2.parquet").unlink()
    run(f"predict model parts -o out {scheduler}")
    assert len(pd.read_parquet("out")) == 70


def test_own_workers_listen_only_on_this_machine(run, table, parts, monkeypatch):
    write, addresses, me = cluster.Folder._write, [], psutil.Process()

    def look_and_write(*args):
        for process in [me, *me.children(recursive=True)]:
            addresses.extend(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
        return write(*args)

    monkeypatch.setattr(cluster.Folder, "_write", look_and_write)
    run("fit table.csv -t y -o model")
    assert run("predict model parts -o out --workers 1 --json")["rows"] == 120
    assert set(addresses) == {"127.0.0.1"}


def test_scheduler_that_does_not_answer(run, parts, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        message = run(f"fit parts -t y -o m --scheduler {address}", status=2).stderr
    assert f"Cannot work on the cluster at {address}" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit parts -t y -o m", "needs --workers N"),
        ("fit table.csv -t y -o m --workers 1", "no folder of .parquet files"),
        ("fit parts -t y -o m --workers 1 --scheduler 127.0.0.1:1", "Give one"),
        ("fit parts -t y -o m --workers 1 --report r.html", "--report needs the whole table"),
        (
            "fit parts -t y -o m --workers 1 --transpose",
            "only --id, --group, --columns, --drop and --na",
        ),
        ("impute parts -o parts/out --workers 1", "overlaps the input"),
        ("impute parts -o table.csv --workers 1", "Name a folder"),
        ("impute parts -o mine --workers 1", "it holds 'thesis.tex'"),
    ],
)
def test_refusals(run, parts, line, message):
    Path("mine").mkdir()
    Path("mine/thesis.tex").touch()
    before = sorted(Path().rglob("*"))
    assert message in run(line, status=2).stderr
    assert sorted(Path().rglob("*")) == before


def test_file_that_does_not_fit_the_others_is_named(run, parts):
    odd = pd.read_parquet(parts / "2.parquet").astype({"c": "string"})
    odd.to_parquet(parts / "2.parquet", index=False)
    message = run("fit parts -t y -o m --workers 1", status=2).stderr
    assert "'c'" in message
    assert "2.parquet, but double in 0.parquet" in message
    (parts / "2.parquet").write_text("half a download")
    assert "2.parquet is a damaged" in run("fit parts -t y -o m --workers 1", status=2).stderr


def test_a_folder_has_groups_too(run, table, parts, scheduler):
    assert run(f"fit parts -t y -o model --group site --tol 0.01 {scheduler} --json")["groups"] == 3


def test_the_rows_of_a_part_borrow_from_their_group(run, scheduler):
    rng, subject = np.random.default_rng(0), np.arange(200) // 5
    whole = pd.DataFrame({"subject": subject, "x": rng.normal(size=200)})
    whole["height"] = rng.normal(170, 10, 40)[subject]
    holed = whole.assign(height=whole.height.mask(whole.index % 5 == 2))
    Path("visits").mkdir()
    for start in 0, 100:
        holed[start : start + 100].to_parquet(f"visits/{start}.parquet", index=False)
    run(f"impute visits --group subject -o out --save model {scheduler}")
    run(f"predict model visits -o again {scheduler}")
    for folder in "out", "again":
        assert_allclose(pd.read_parquet(folder).height, whole.height)


def test_only_the_tables_own_files_are_read_and_types_are_kept(run, table, scheduler):
    frame = table.assign(big=pd.array([2**62 + i if i else None for i in range(120)], "Int64"))
    frame = frame.assign(count=np.arange(120, dtype="int8") % 9, remark=[None] * 119 + ["late"])
    frame.index = pd.RangeIndex(500, 620, name="sample")
    names = ["day=2/part.2", "day=2/part.10", "day=__HIVE_DEFAULT_PARTITION__/part.0"]
    for name, rows in zip([*names, "_temporary/0/part"], [0, 40, 80, 0], strict=True):
        (path := Path("spark", f"{name}.parquet")).parent.mkdir(parents=True, exist_ok=True)
        frame[rows : rows + 40].astype({"remark": object}).to_parquet(path)
    Path("spark/day=2/._part.2.parquet").write_text("a resource fork")
    frame[:40].to_parquet("spark/_metadata")
    run(f"impute spark --drop big -k 2 --tol 0.01 --linear --save model -o out {scheduler}")
    run(f"predict model spark -o again {scheduler}")
    out = pd.read_parquet("out")
    assert out.equals(pd.read_parquet("again"))
    pd.testing.assert_frame_equal(out[["big", "count", "y"]], frame[["big", "count", "y"]])
    assert list(out.day.fillna(0)) == [2] * 80 + [0] * 40
    assert out.remark.count() == 1
    assert out.a.notna().all()
