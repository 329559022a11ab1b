import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.exceptions import NotFittedError

from rankfill import PCR, LowRankClassifier, LowRankRegressor, load, plot

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")


def problem(n=600, share=0.2):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 2)) @ rng.standard_normal((2, 5))
    X = np.column_stack([X + 0.5 * rng.standard_normal(X.shape), rng.standard_normal(n)])
    X /= X.std(axis=0)
    y = X[:, 0] - 2 * X[:, 1] + 2 * (X[:, 2] > 0) * (X[:, 3] > 0) + 0.2 * rng.standard_normal(n)
    return np.where(rng.random(X.shape) < share, np.nan, X), y


def test_a_linear_model_gives_slope_times_deviation():
    X, y = problem(share=0)
    model = PCR().fit(X, y)
    explanation = model.explain(X)
    assert explanation.base == pytest.approx(y.mean())
    assert_allclose(explanation.contributions, model.coef_ * (X - X.mean(axis=0)), atol=1e-8)


def test_a_missing_columns_part_goes_to_those_it_was_imputed_from():
    X, y = problem()
    model = PCR().fit(X, y)
    parts = model.explain(X).contributions
    has_cells = ~np.isnan(X).all(axis=1)
    assert not parts[np.isnan(X) & has_cells[:, None]].any()
    for j, step in enumerate(1e-4 * np.eye(6)):
        slopes = (model.predict(X + step) - model.predict(X - step)) / 2e-4
        expected = np.nan_to_num(slopes * (X[:, j] - model.mean_[j]))
        assert_allclose(parts[:, j], expected, atol=0.02)


def test_an_additive_curve_is_told_apart():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 4))
    terms = np.column_stack([np.abs(X[:, 0]) * 2, np.sin(2 * X[:, 1]), X[:, 2] > 0, 0 * X[:, 3]])
    model = LowRankRegressor().fit(X, terms.sum(axis=1) + 0.1 * rng.standard_normal(1500))
    errors = model.explain(X).contributions - (terms - terms.mean(axis=0))
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.15


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
@pytest.mark.parametrize("target", ["one", "two", "log", "positive"])
def test_contributions_add_up_to_predictions(kind, target):
    X, y = problem()
    targets = {"one": y, "two": np.c_[y, -(y**2)], "log": np.exp(y / 3), "positive": y.clip(0)}
    model = kind(target_kind="log" if target == "log" else "real").fit(X, targets[target])
    new = np.vstack([X, np.full(6, np.nan), np.full(6, 30.0)])
    explanation = model.explain(new)
    assert explanation.contributions.shape == (602, 6, 2)[: 2 + (target == "two")]
    with pytest.warns(match="negative") if (kind, target) == (PCR, "positive") else np.errstate():
        predicted = model.predict(new)
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), predicted, atol=1e-9)
    sizes = np.abs(explanation.contributions[:600]).reshape(600, 6, -1).mean(axis=0)[:, 0]
    assert sizes[5] < 0.1 * sizes.max()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_add_up_to_log_odds(n_classes):
    X, y = problem()
    frame = pd.DataFrame(X, np.arange(600) + 7, list("abcdef"))
    frame["f"] = np.where(X[:, 5] > 0, "u", "v")
    model = LowRankClassifier().fit(frame, np.digitize(y, [0, 2][: n_classes - 1]))
    explanation, odds = model.explain(frame), special.logit(model.predict_proba(frame))
    parts = explanation.contributions
    assert_allclose(explanation.base + parts.sum(axis=1), odds[:, 1] if n_classes == 2 else odds)
    if n_classes == 2:
        assert parts.index.equals(frame.index)
        assert parts.columns.equals(frame.columns)
    of_highest = np.reshape(parts.to_numpy() if n_classes == 2 else parts, (600, 6, -1))[..., -1]
    assert pd.Series(of_highest[:, 1]).corr(pd.Series(X[:, 1])) < -0.8
    assert not of_highest[:, 1][np.isnan(X[:, 1])].any()


def test_sparse_and_lazy_tables_give_the_same():
    X, y = problem()
    model = LowRankRegressor().fit(X, y)
    expected = model.explain(X)
    cells = sparse.csr_array((X[~np.isnan(X)], np.nonzero(~np.isnan(X))), X.shape)
    for table in (cells, da.from_array(X, (250, 6))):
        explanation = model.explain(table)
        assert explanation.base == expected.base
        assert_allclose(np.asarray(explanation.contributions), expected.contributions, atol=1e-8)


def test_a_fill_from_earlier_rows_stays_with_its_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((500, 3)).cumsum(axis=0), columns=list("abc"))
    y = X.a + 0.1 * rng.standard_normal(500)
    holed = X.assign(a=X.a.mask(X.index % 7 == 3), t=X.index)
    model = PCR(time="t").fit(holed, y)
    explanation = model.explain(holed)
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), model.predict(holed))
    errors = (explanation.contributions.a - (X.a - X.a.mean()))[3::7]
    assert np.sqrt(np.mean(errors**2)) < 0.5 * X.a.std()


@pytest.mark.parametrize("name", ["PCR-1", "LowRankRegressor-2", "LowRankClassifier-2"])
def test_released_model_files_explain(name, request):
    model = load(request.path.parents[1] / "_model_file" / "saved_models" / f"{name}.model")
    X = pd.DataFrame(np.full((2, model.n_features_in_), np.nan), columns=list(model.kinds_))
    X = X if hasattr(model, "feature_names_in_") else X.to_numpy()
    explanation, is_classifier = model.explain(X), hasattr(model, "classes_")
    totals = explanation.base + np.asarray(explanation.contributions).sum(axis=1)
    expected = special.logit(model.predict_proba(X)) if is_classifier else model.predict(X)
    assert_allclose(totals, expected[:, 1] if expected.ndim > totals.ndim else expected)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        PCR().explain(np.ones((2, 2)))


def test_the_waterfall_leads_from_the_base_to_the_prediction():
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 20))
    y = X @ np.arange(20)
    model = PCR().fit(X, y)
    bars = plot.contributions(model, X[:3], row=2, ax=Figure().subplots()).patches
    assert len(bars) == 13
    assert bars[0].get_x() == pytest.approx(y.mean())
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(model.predict(X)[2])
    classifier = LowRankClassifier(nonlinear=False).fit(X, np.where(y > 0, "yes", "no"))
    ax = plot.contributions(classifier, X[[y.argmin()]], ax=Figure().subplots())
    assert ax.get_xlabel() == "log odds of no"
    with pytest.raises(ValueError, match="Give a position below 3"):
        plot.contributions(model, X[:3], row=3)
    with pytest.raises(ValueError, match="Give one of"):
        plot.contributions(classifier, X[:3], target="maybe")
