import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition

from rankfill import SparsePCA


def test_complete_table_gives_scikit_learns_components(run, complete):
    complete.to_csv("complete.csv", index=False)
    run("pca complete.csv -k 2 -o out")
    reference = decomposition.PCA(2).fit(complete)
    scores, loadings, variance = (
        pd.read_csv(f"out/{name}.csv") for name in ("scores", "loadings", "explained_variance")
    )
    assert list(loadings.column) == list(complete)
    assert_allclose(loadings[["PC1", "PC2"]].T, reference.components_, atol=1e-6)
    assert_allclose(scores[["PC1", "PC2"]], reference.transform(complete), atol=1e-4)
    assert_allclose(variance.variance, reference.explained_variance_, rtol=1e-6)
    assert_allclose(variance.cumulative_share, reference.explained_variance_ratio_.cumsum())


def test_saved_model_scores_new_rows(run, table):
    run("pca table.csv -k 2 --scale -o out --label Y --format parquet")
    run("predict out/model.rankfill new.csv -o again.parquet")
    scores, again = pd.read_parquet("out/scores.parquet"), pd.read_parquet("again.parquet")
    assert list(scores) == ["id", "site", "y", "PC1", "PC2", "share_observed", "unusual"]
    assert list(scores.id) == list(table.id)
    assert_allclose(again[["PC1", "PC2"]], scores[["PC1", "PC2"]][90:], atol=1e-9)


@pytest.mark.parametrize(("typed", "counts"), [("3 -k 2", [3, 3]), ("3,2", [3, 2])])
def test_sparse_components(run, table, X, typed, counts):
    summary = run(f"pca table.csv --drop y --scale --nonzero {typed} -o out --json")
    model = SparsePCA(2, n_nonzero=counts, scale=True).fit(X)
    loadings = pd.read_csv("out/loadings.csv", index_col=0)
    assert list(np.count_nonzero(loadings, axis=0)) == counts
    assert_allclose(loadings.T, model.components_, atol=1e-6)
    assert summary["selected"] == model.selected_features_


def test_scores_of_a_transposed_table_are_listed_by_sample(run, table):
    table.set_index("id").T.to_csv("turned.csv", index_label="gene")
    run("pca turned.csv --transpose -k 1 -o out")
    scores = pd.read_csv("out/scores.csv", dtype=str)
    assert (list(scores)[:3], list(scores["sample"])) == (["sample", "site", "PC1"], list(table.id))


def test_column_that_dominates_by_its_unit_is_pointed_out(run, table):
    table.assign(a=table.a * 1e5).to_csv("units.csv", index=False)
    assert "little more than 'a'" in run("pca units.csv -o out --report out/page.html").stderr
    assert "page.html" in os.listdir("out")
    assert "little more than" not in run("pca units.csv -o out --scale").stderr
