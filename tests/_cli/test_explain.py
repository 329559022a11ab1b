"""Reasons for predictions, and informative missingness, in the command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special


@pytest.fixture
def patients(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((400, 3)), columns=["age", "base", "lactate"])
    is_measured = rng.random(400) < 0.5
    table["risk"] = table.age + 3 * is_measured + 0.3 * rng.standard_normal(400)
    table["lactate"] = table.lactate.where(is_measured)
    table.insert(0, "patient", [f"p{i}" for i in range(400)])
    table.to_csv(tmp_path / "t.csv", index=False)
    return table


def test_the_columns_are_named_and_explained(run, patients, tmp_path):
    assert "--flexible would predict" in run("fit t.csv -t risk -o m").stdout
    fit = run("fit t.csv -t risk --flexible -o m --report r.html --json")
    assert fit["informative_missingness"] == ["lactate"]
    assert "itself a predictor" in (tmp_path / "r.html").read_text("utf-8")
    run("predict m t.csv -o out.csv --explain why.csv")
    why = pd.read_csv(tmp_path / "why.csv")
    parts = why[["base", "age", "input_base", "lactate"]]
    assert why.patient.equals(patients.patient)
    assert_allclose(parts.sum(axis=1), pd.read_csv(tmp_path / "out.csv").prediction, atol=1e-4)
    assert_allclose(why.lactate, np.where(patients.lactate.isna(), -1.5, 1.5), atol=0.4)


def test_each_of_several_classes_gets_its_columns(run, patients, tmp_path):
    classes = pd.cut(patients.risk, 3, labels=["low", "mid", "high"])
    patients.assign(risk=classes).to_csv(tmp_path / "t.csv", index=False)
    run("fit t.csv -t risk -o m")
    said = run("predict m t.csv -o out.csv --explain why.csv --json")
    assert said["explained_in"] == "log odds of each class"
    odds = pd.read_csv(tmp_path / "why.csv").filter(like=":mid").sum(axis=1)
    assert_allclose(
        special.expit(odds), pd.read_csv(tmp_path / "out.csv").probability_mid, atol=1e-4
    )


def test_what_cannot_be_explained_is_refused(run, patients):
    run("impute t.csv -o filled.csv --save m")
    assert "predicts a target" in run("predict m t.csv -o o.csv --explain w.csv", status=2).stderr
    run("fit t.csv -t risk -o m")
    assert "also an input" in run("predict m t.csv -o o.csv --explain t.csv", status=2).stderr
    refusal = run("predict m t.csv -o o --explain w.csv --workers 1", status=2)
    assert "does not take --explain" in refusal.stderr
