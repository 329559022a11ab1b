"""--weights, in each command that fits a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rankfill
from rankfill import PCA, PCR, LowRankImputer


@pytest.fixture
def weighted(table, tmp_path):
    """The weights are written in ways that a round trip through numbers would change."""
    table = table.assign(w=np.resize(["0", "1.50", "2", "1e1"], len(table)))
    table.to_csv(tmp_path / "in.csv", index=False)
    return table


def test_fit_weights_the_model_the_summary_and_the_report(run, weighted, X):
    weights = weighted.w.astype(float)
    found = run(
        "fit in.csv -t y -o model --weights W --cv-predictions cv.csv --report r.html --json"
    )
    expected, model = PCR().fit(X, weighted.y, sample_weight=weights), rankfill.load("model")
    assert list(model.feature_names_in_) == list(X)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-4)
    assert found["effective_rows"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert found["zero_weight_rows"] == 30
    assert "makes them worth 51 unweighted ones" in Path("r.html").read_text(encoding="utf-8")
    assert_allclose(pd.read_csv("cv.csv").prediction[weights > 0], model.cv_predicted_)
    assert pd.read_csv("cv.csv").prediction[weights == 0].isna().all()
    run("predict model new.csv -o out.csv")


def test_classes_have_their_weighted_shares(run, weighted):
    weighted.assign(y=np.where(weighted.w == "1e1", "a", "b")).to_csv("in.csv", index=False)
    result = run("fit in.csv -t y -o model --weights w --cv-predictions cv.csv --report r.html")
    assert "effective sample size 51; 30 rows of weight 0 left out" in " ".join(
        result.output.split()
    )
    assert rankfill.load("model").cv_accuracy_ == pytest.approx(10 / 13.5, abs=0.05)


def test_impute_fills_every_row_and_writes_the_weights_back(run, weighted, complete):
    run("impute in.csv -o out.csv --weights w --report r.html")
    assert list(pd.read_csv("out.csv", dtype=str).w) == list(weighted.w)
    names, weights = list(complete), weighted.w.astype(float)
    expected = LowRankImputer().fit_transform(weighted[names], sample_weight=weights)
    assert_allclose(pd.read_csv("out.csv")[names], expected, rtol=1e-3)


def test_pca_of_a_wide_and_of_a_long_file(run, weighted, X):
    expected = PCA(2).fit(X, sample_weight=weighted.w.astype(float)).explained_variance_
    weighted.melt(["id", "w"], list(X)).dropna().to_csv("long.csv", index=False)
    for source in "in.csv --drop y", "long.csv --long id,variable,value":
        run(f"pca {source} -k 2 -o out --weights w --report r.html")
        assert_allclose(pd.read_csv("out/explained_variance.csv").variance, expected, rtol=1e-3)
        assert list(pd.read_csv("out/scores.csv", dtype=str).sort_values("id").w) == list(
            weighted.w
        )


def test_added_rows_get_no_weight_of_their_own(run, weighted):
    weighted.assign(t=np.delete(np.arange(121), 50)).to_csv("in.csv", index=False)
    run("impute in.csv -o out.csv --weights w --time t --add-rows")
    out = pd.read_csv("out.csv")
    assert list(out.t[out.w.isna()]) == [50]
    assert out.a.notna().all()


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("-1", "--weights w", "column 'w' has 1 negative value(s), the first in line 5"),
        ("", "--weights w", "column 'w' has 1 missing value(s), the first in line 5"),
        ("heavy", "--weights w", "column 'w' is not read as numbers"),
        ("1", "--weights site", "column 'site' is not read as numbers"),
        ("1", "--weights y", "Give --weights another column"),
        ("1", "--weights mass", "--weights"),
    ],
)
def test_bad_weights_are_refused(run, weighted, cell, options, message):
    weighted.loc[3, "w"] = cell
    weighted.to_csv("in.csv", index=False)
    assert message in " ".join(run(f"fit in.csv -t y -o model {options}", status=2).stderr.split())
