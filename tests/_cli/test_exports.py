"""The results that commands write on request are those of the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import linregress
from sklearn.metrics import log_loss, r2_score

from rankfill import load


def test_coefficients_are_the_formula(run, table, complete):
    run("fit table.csv -t y --no-robust -o model --coefficients c.csv")
    found, model = pd.read_csv("c.csv", index_col=0), load("model")
    X = complete.drop(columns="y")
    by_hand = found.coefficient["(intercept)"] + X @ found.coefficient[X.columns]
    assert_allclose(by_hand, model.predict(X))
    assert_allclose(found.standard_error[1:], model.coef_se_)
    run("fit table.csv -t y -t a -o model --coefficients c.csv --cv-predictions p.csv")
    assert list(pd.read_csv("c.csv"))[3:] == ["coefficient_a", "standard_error_a"]
    assert pd.read_csv("p.csv").residual_a.isna().equals(table.a.isna())


@pytest.mark.parametrize("more", ["", "--flexible", "--kind y=log"])
def test_cross_validated_predictions_give_the_printed_score(run, table, more):
    table.assign(y=(table.y + 1000).mask(table.index % 7 == 0)).to_csv("in.csv", index=False)
    summary = run(f"fit in.csv -t y {more} -o model --cv-predictions p.csv --json")
    found = pd.read_csv("p.csv", dtype={"id": str})
    assert list(found.id) == list(table.id)
    assert found.prediction.isna().equals(found.y.isna())
    found = found.dropna(subset="y")
    assert r2_score(found.y, found.prediction) == pytest.approx(summary["cv_r2"], abs=1e-4)
    assert_allclose(found.residual, found.y - found.prediction, atol=1e-9)


def test_exports_and_report_of_a_classifier(run, table):
    grade = pd.Series(np.where(table.y > table.y.median(), "high", "low")).mask(table.index < 9)
    table.assign(y=grade).to_csv("in.csv", index=False)
    summary = run("fit in.csv -t y -o model --cv-predictions p.csv --coefficients c.csv --json")
    found = pd.read_csv("p.csv").dropna(subset="y")
    loss = log_loss(found.y, found[["probability_high", "probability_low"]])
    assert loss == pytest.approx(summary["cv_log_loss"])
    assert pd.read_csv("c.csv").importance.sum() == pytest.approx(1)
    run("predict model in.csv -o out.csv --report page.html")
    assert "Confusion table" in Path("page.html").read_text("utf-8")


def test_intervals_and_the_saved_imputer(run, table, X):
    run("impute table.csv --id id --drop y -o out.csv --intervals i.csv --level 0.8 --save model")
    found, (rows, columns) = pd.read_csv("i.csv", dtype={"id": str}), np.nonzero(X.isna())
    assert list(found.id) == list(table.id[rows])
    assert (list(found.row - 1), list(found.column)) == (list(rows), list(X.columns[columns]))
    assert_allclose(found.fill, pd.read_csv("out.csv")[X.columns].to_numpy()[rows, columns])
    for name, ends in zip(("lower", "upper"), load("model").interval(X, 0.8), strict=True):
        assert_allclose(found[name], ends[rows, columns])

    new = table[90:].iloc[:, ::-1].rename(columns={"a": "A"}).drop(columns="h")
    new.to_csv("new.csv", index=False)
    run("predict model new.csv --allow-absent -o filled.csv --report page.html")
    filled = pd.read_csv("filled.csv")
    assert list(filled) == list(new)
    assert_allclose(filled.A, load("model").transform(X[90:].assign(h=np.nan))[:, 0])


def test_a_long_file_has_intervals_and_a_saved_imputer_too(run, X):
    X.reset_index().melt("index").dropna().to_csv("long.csv", index=False)
    long = "long.csv --long index,variable,value"
    run(f"impute {long} -o out.csv --intervals i.csv --save model")
    run(f"predict model {long} -o again.csv")
    assert_allclose(pd.read_csv("again.csv").value, pd.read_csv("out.csv").value)
    found = pd.read_csv("i.csv").merge(
        pd.read_csv("out.csv").rename(columns={"variable": "column"})
    )
    assert len(found) == X.isna().sum().sum()
    assert_allclose(found.fill, found.value)
    assert found.fill.between(found.lower, found.upper).all()


def test_a_report_on_new_rows_names_a_bias_only_if_there_is_one(run, table):
    run("fit train.csv -t y -o model")
    run("predict model train.csv -o out.csv --report page.html")
    assert "On average" not in Path("page.html").read_text("utf-8")
    table[90:].assign(y=table.y - 50).to_csv("new.csv", index=False)
    scores = run("predict model new.csv -o out.csv --report page.html --json")["measured"]["y"]
    out, page = pd.read_csv("out.csv"), Path("page.html").read_text("utf-8")
    assert scores["bias"] == pytest.approx((out.prediction - out.y).mean())
    assert scores["slope"] == pytest.approx(linregress(out.y, out.prediction).slope)
    for words in ("RMSEP", "predicted too high", "too narrow", 'alt="Residuals: y"'):
        assert words in page


def test_correlated_sparse_components_get_a_note_and_a_cure(run):
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=(2, 100, 1))
    values = np.hstack([2 * strong] * 6 + [weak] * 3) + rng.normal(0, 0.2, (100, 9))
    pd.DataFrame(values, columns=list("abcdefghi")).to_csv("in.csv", index=False)
    assert "--objective adjusted" in run("pca in.csv --nonzero 3,3 -o out").stderr
    adjusted = run("pca in.csv --nonzero 3,3 --objective adjusted -o out --json")
    assert sorted(adjusted["selected"][1]) == list("ghi")
    assert "--nonzero" in run("pca in.csv --objective adjusted -o out", status=2).stderr


def test_the_summary_of_a_table_without_holes(run, complete):
    complete.to_csv("in.csv", index=False)
    text = run("fit in.csv -t y -o model").stdout
    assert "Imputation error" not in text
    assert "Ridge" in text
    fields = run("fit in.csv -t y -o model --json")
    assert (fields["alpha"], fields["heldout_rmse"]) == (
        load("model").alpha_,
        load("model").heldout_rmse_,
    )


def test_one_table_may_go_to_standard_output(run, table):
    result = run("fit table.csv -t y -o model --coefficients -")
    assert result.stdout.startswith("column,coefficient,")
    assert "Only one" in run("impute table.csv -o - --intervals -", status=2).stderr
