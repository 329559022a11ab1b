from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from rankfill import PCR, LowRankImputer, load, save
from rankfill.datasets import uneven_mask

RESULTS = ["prediction", "lower", "upper", "share_observed", "unusual"]


def read(name):
    return pd.read_csv(name, dtype={"id": str}, keep_default_na=False, na_values=[""])


@pytest.fixture
def fitted(run, table):
    return run("fit train.csv --target Y -o model")


def test_commands_give_what_the_estimator_gives(run, fitted, table, X):
    summary = run("predict model new.csv -o out.csv --level 0.8 --json")
    out, model = read("out.csv"), PCR().fit(X[:90], table.y[:90])
    assert list(out) == ["id", "site", "y", *RESULTS]
    assert list(out.id) == list(table.id[90:])
    assert set(out.site) == {"Orléans", "'=Köln", "NA"}
    assert_allclose(out.prediction, model.predict(X[90:]), rtol=1e-6)
    assert_allclose([out.lower, out.upper], model.predict_interval(X[90:], level=0.8), rtol=1e-6)
    assert_allclose(out.share_observed, X[90:].notna().mean(axis=1))
    assert summary["measured"]["y"]["r2"] == pytest.approx(r2_score(out.y, out.prediction))
    assert summary["measured"]["y"]["r2"] > 0.9


def test_fit_says_what_it_found(fitted, X):
    model = load("model")
    for words in (
        "90 rows x 8 columns",
        f"{X[:90].isna().mean(axis=None):.0%}",
        "Rank",
        "Noise",
        f"R² {model.cv_r2_:.3f}, RMSE {model.cv_rmse_:.3g}",
    ):
        assert words in fitted.stdout
    assert "left out of the model: 'site'" in fitted.stderr


def test_constant_target_is_refused(run, table):
    table.assign(y=1).to_csv("flat.csv", index=False)
    assert "two different values" in run("fit flat.csv -t y -o m", status=2).stderr


def test_model_options_reach_the_estimator(run, table):
    run("fit train.csv -t y -o m -k 2 --method hsvt --no-scale --seed 4 --threads 1")
    expected = PCR(2, method="hsvt", scale=False, random_state=4, n_jobs=1)
    assert load("m").get_params() == expected.get_params()


@pytest.mark.usefixtures("fitted")
def test_columns_match_by_name_in_any_order_case_and_dialect(run, table):
    run("predict model new.csv -o plain.csv")
    other = table[90:].drop(columns="y").iloc[:, ::-1].rename(columns=str.upper).assign(extra=1.5)
    piped = run("predict model - -o -", stdin=other.to_csv(sep=";", decimal=",", index=False))
    Path("other.csv").write_text(piped.stdout, encoding="utf-8")
    assert_allclose(read("other.csv").prediction, read("plain.csv").prediction)
    assert list(read("other.csv")) == ["SITE", "ID", "extra", *RESULTS]
    assert "Rows" in piped.stderr


@pytest.mark.usefixtures("fitted")
def test_absent_columns_need_consent(run, table, X):
    table.drop(columns="c").to_csv("less.csv", index=False)
    assert "'c'" in run("predict model less.csv -o out.csv", status=2).stderr
    run("predict model less.csv -o out.csv --allow-absent")
    assert_allclose(read("out.csv").prediction, load("model").predict(X.assign(c=np.nan)))


@pytest.mark.usefixtures("fitted")
def test_wrong_entry_is_flagged_and_an_empty_row_is_doubted(run, table, complete):
    rows = complete[90:].assign(id=table.id, prediction="mine")
    rows.loc[95, "d"] += 100
    rows.loc[96, list("abcdefgh")] = np.nan
    rows.to_csv("odd.csv", index=False)
    assert "'095'" in run("predict model odd.csv -o out.csv").stdout
    out = read("out.csv")
    assert out.unusual[5]
    assert out.unusual.sum() <= 4
    assert (out.upper - out.lower).nlargest(2).index.tolist() == [5, 6]
    assert out.share_observed[6] == 0
    assert set(out.input_prediction) == {"mine"}


def test_several_targets_with_holes(run, table, X):
    assert "'h' is missing in" in run("fit train.csv -t y -t h -o model").stderr
    run("predict model new.csv -o out.parquet")
    out, model = pd.read_parquet("out.parquet"), load("model")
    new = X[90:].drop(columns="h")
    assert_allclose(out[["prediction_y", "prediction_h"]], model.predict(new))
    assert_allclose(out[["upper_y", "upper_h"]], model.predict_interval(new)[1])


def test_models_saved_from_python(run, table, X):
    model = PCR().fit(X.to_numpy(), table.y.to_numpy())
    save(model, "unnamed")
    assert "--drop" in run("predict unnamed table.csv -o out.csv", status=2).stderr
    run("predict unnamed table.csv -o out.csv --drop y")
    assert_allclose(read("out.csv").prediction, model.predict(X.to_numpy()))
    save(LowRankImputer().fit(X), "imputer")
    assert run("predict imputer table.csv -o out.csv --json")["filled"] == X.isna().sum().sum()


def test_gasoline_with_uneven_holes(run, real_data):
    table = pd.read_csv(real_data / "gasoline.csv")
    spectra = table.drop(columns="octane")
    holey = pd.concat([spectra.where(uneven_mask(spectra.shape)), table.octane], axis=1)
    holey[table.index % 4 != 0].to_csv("train.csv", index=False)
    holey[table.index % 4 == 0].to_csv("new.csv", index=False)
    run("fit train.csv --target octane -o model")
    run("predict model new.csv -o out.csv")
    assert r2_score(table.octane[::4], read("out.csv").prediction) > 0.9


def test_what_a_model_knows_of_its_file_survives_python(run, table, X):
    table.to_csv("coded.csv", index=False, na_rep="-999")
    run("fit coded.csv -t y --na -999 -o model")
    save(load("model"), "again")
    assert "these are missing values: '-999'" in run("predict again coded.csv -o out.csv").stderr
    save(load("model").fit(X, table.y), "refitted")
    assert "these are missing values" not in run("predict refitted new.csv -o out.csv").stderr
