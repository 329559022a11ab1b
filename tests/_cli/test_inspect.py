from pathlib import Path

import numpy as np
import pandas as pd

from rankfill.datasets import rate_mask, uneven_mask


def inspect(run, seen):
    values = np.random.default_rng(0).normal(size=seen.shape)
    frame = pd.DataFrame(np.where(seen, values, np.nan)).add_prefix("c")
    frame.rename("s{}".format).to_csv("t.csv", index_label="name")
    return run("inspect t.csv --json"), " ".join(run("inspect t.csv").stdout.split())


def test_says_how_the_file_was_read(run):
    Path("t.csv").write_bytes("Run 7\nid;T °C;p\n1;1,5;-999\n2;2,5;3\n3;;4\n".encode("cp1252"))
    text = " ".join(run("inspect t.csv").stdout.split())
    assert "semicolon-separated text, Windows-1252, header on line 2" in text
    assert "give --na p=-999" in text
    assert "looks like an id or a date: 'id'" in text
    settled = run("inspect t.csv --na -999 --id id --json")
    assert (settled["notes"], settled["holes_by_column"]) == ([], {"T °C": 1, "p": 1})


def test_tells_even_holes_from_uneven_ones(run):
    found, text = inspect(run, rate_mask((200, 30), 0.6))
    assert all(0.7 < spread < 1.3 for spread in found["unevenness"].values())
    assert "as evenly as by chance" in text
    assert found["cautions"] == []
    assert "Missingness is uneven" in inspect(run, uneven_mask((200, 30)))[1]


def test_names_what_is_too_thin(run):
    seen = np.ones((60, 12), bool)
    seen[4:, 2] = seen[:, 5] = seen[10, 1:] = seen[20] = False
    found, text = inspect(run, seen)
    assert (found["thin_columns"], found["empty_columns"]) == (["c2"], ["c5"])
    assert (found["thin_rows"], found["empty_rows"]) == ([11], [21])
    assert found["share_missing"] == 1 - seen.mean()
    assert "'s10'" in text
    assert "'s20'" in text


def test_finds_groups_never_seen_together(run):
    seen = np.kron(np.eye(2), np.ones((20, 3))) > 0
    found, text = inspect(run, seen)
    assert found["separate_groups"] == [["c0", "c1", "c2"], ["c3", "c4", "c5"]]
    assert "3 columns lack the same 20 rows" in text
    seen[0, 3] = True
    assert inspect(run, seen)[0]["separate_groups"] == []
