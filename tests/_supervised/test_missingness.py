import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from rankfill import PCR, LowRankClassifier, LowRankRegressor, load, save

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")


def table(n, rng):
    X = rng.standard_normal((n, 2)) @ rng.standard_normal((2, 8)) + rng.standard_normal((n, 8))
    return pd.DataFrame(X, columns=list("abcdefgh"))


@pytest.mark.parametrize("seed", range(3))
def test_missingness_alone_predicts_the_class(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = table(5000, rng), rng.random(5000) < 0.4
    rates = np.full((2, 8), 0.2)
    rates[1, :3] = 0.7, 0.5, 0.03
    X = X.mask(holes := rng.random(X.shape) < rates[y * 1])
    best = holes @ np.diff(np.log(rates / (1 - rates)), axis=0)[0]
    save(LowRankClassifier().fit(X[:1000], y[:1000]), tmp_path / "model")
    model = load(tmp_path / "model")
    chances = model.predict_proba(X[1000:])[:, 1]
    assert roc_auc_score(y[1000:], chances) > roc_auc_score(y[1000:], best[1000:]) - 0.02
    assert model.informative_missingness_ == ["a", "b", "c"]
    assert model.feature_importances_[:3].sum() > 0.7
    assert np.mean(chances) == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_random_missingness_is_no_predictor(seed):
    rng = np.random.default_rng(seed)
    X = table(400, rng)
    y = X.a - X.b + rng.standard_normal(400)
    X = X.mask(rng.random(X.shape) < 0.3)
    assert LowRankRegressor().fit(X, y).informative_missingness_ == []
    assert LowRankClassifier().fit(X, y > 0).informative_missingness_ == []


def test_a_flag_a_label_and_a_number_add_to_a_trend():
    rng = np.random.default_rng(0)
    X = table(1500, rng).assign(flag=1.0, ward=rng.choice(list("xyz"), 1500))
    holes = rng.random((1500, 3)) < 0.3
    y = 2 * X.a + holes @ [2, -3, 1] + 0.3 * rng.standard_normal(1500)
    X[["h", "flag", "ward"]] = X[["h", "flag", "ward"]].mask(holes)
    model = LowRankRegressor().fit(X[:700], y[:700])
    assert model.informative_missingness_ == ["h", "flag", "ward"]
    assert np.sqrt(np.mean((model.predict(X[700:]) - y[700:]) ** 2)) < 0.4
    parts = model.explain(X[700:]).contributions[["h", "flag", "ward"]]
    assert_allclose(parts, (holes[700:] - holes[:700].mean(axis=0)) * [2, -3, 1], atol=0.4)
    for linear in (PCR(), LowRankRegressor(nonlinear=False)):
        assert linear.fit(X[:700], y[:700]).cv_rmse_ > 1.5


def test_a_column_that_was_complete_has_no_effect_of_missingness():
    rng = np.random.default_rng(0)
    X = table(600, rng)
    X["b"] = X.a + 0.01 * rng.standard_normal(600)
    X.loc[::3, "h"] = np.nan
    y = X.a + 3 * X.h.isna() + 0.1 * rng.standard_normal(600)
    model = LowRankRegressor().fit(X, y)
    assert model.informative_missingness_ == ["h"]
    assert np.sqrt(np.mean((model.predict(X.assign(a=np.nan)) - y) ** 2)) < 0.2
