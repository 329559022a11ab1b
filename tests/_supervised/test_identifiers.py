"""Categories of very many labels, as predictors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rankfill import PCA, LowRankClassifier, LowRankImputer, LowRankRegressor, load, plot, save
from rankfill._estimators.summary import summary_of
from rankfill._supervised.identifiers import _mixed_model
from rankfill._supervised.linear_trial import LinearTrial
from rankfill._table.identifiers import are_identifiers

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")


def houses(n, n_labels, spread=1.0):
    """Return n rows to fit and 4,000 new ones. The noise is 0.5, and `a` goes with the effects."""
    rng = np.random.default_rng(0)
    labels, (shared, other) = rng.integers(n_labels, size=n + 4000), rng.normal(size=(2, n_labels))
    X = pd.DataFrame(rng.normal(size=(labels.size, 3)), columns=["a", "b", "c"])
    X["a"] += shared[labels]
    y = 2 * X.a + X.b + spread * (shared + other)[labels] / 2**0.5 + rng.normal(0, 0.5, len(X))
    X.insert(1, "zip", [f"P{label:04}" for label in labels])
    return X[:n], y[:n].to_numpy(), X[n:], y[n:].to_numpy()


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def linear(**options):
    return LowRankRegressor(nonlinear=False, **options)


@pytest.fixture(scope="module")
def fitted():
    X, y, new, truth = houses(3000, 300)
    return linear().fit(X, y), X, y, new, truth


@pytest.mark.parametrize(
    ("widths", "chosen"),
    [
        ([64], [0]),
        ([65], [1]),
        ([60, 40, 20], [1, 0, 0]),
        ([30] * 4, [0] * 4),
        ([300, 9], [1, 0]),
    ],
)
def test_the_widest_categories_are_identifiers(widths, chosen):
    assert_array_equal(are_identifiers([np.full(width, 2.0) for width in widths]), chosen)


def test_the_effects_are_those_of_a_mixed_model():
    sm = pytest.importorskip("statsmodels.api")
    X, y, *_ = houses(1000, 150)
    labels, numbers = pd.factorize(X.pop("zip"), sort=True)[0], X.to_numpy()
    rows = np.bincount(labels)[labels] > 1
    labels, numbers, y = np.unique(labels[rows], return_inverse=True)[1], numbers[rows], y[rows]
    trial = LinearTrial(
        np.arange(y.size), numbers, y[:, None], np.ones((y.size, 1), bool), 1 + 0 * y
    )
    [effects] = _mixed_model(trial, [labels], np.ones(y.size, bool))[1]
    exact = sm.MixedLM(y, sm.add_constant(numbers), labels).fit(reml=False).random_effects
    assert rms(effects[:, 0] - np.ravel(list(exact.values()))) < 0.03


def test_the_signal_is_used_in_one_working_column(fitted):
    model, _, _, new, truth = fitted
    # With 10 rows for each label, the least possible error is 0.5·√1.1.
    assert rms(model.predict(new) - truth) < 0.54
    assert len(summary_of(model).expanded.names) == 4
    assert model.kinds_["zip"] == "category"
    assert model.feature_importances_[1] > 0.15
    assert np.isnan(model.mean_[1])
    assert model.steps_.set_index("step").kept["labels of 'zip'"]


@pytest.mark.parametrize("n_labels", [300, 2000])
def test_the_scores_hold_on_new_rows(n_labels):
    X, y, new, truth = houses(3000, n_labels)
    # Columns that are constant within labels would let a curve undo a careless encoding.
    X, new = (T.assign(east=np.sin(T.zip.str[1:].astype(int))) for T in (X, new))
    model = LowRankRegressor().fit(X, y)
    error = rms(model.predict(new) - truth)
    assert 0.88 < error / model.cv_rmse_ < 1.03
    assert error < 0.93 * linear().fit(X.drop(columns="zip"), y).cv_rmse_
    lower, upper = model.predict_interval(new)
    assert 0.88 < np.mean((lower < truth) & (truth < upper)) < 0.94


def test_labels_without_an_effect_cost_nothing_and_are_not_kept():
    X, y, new, _ = houses(2000, 600, spread=0)
    model, without = linear().fit(X, y), linear().fit(X.drop(columns="zip"), y)
    assert_allclose(model.predict(new), without.predict(new.drop(columns="zip")), atol=1e-6)
    assert model.categories_["zip"] == []
    assert model.feature_importances_[1] == 0


def test_unseen_and_missing_labels_are_imputed(fitted):
    model, _, _, new, truth = fitted
    missing = new.assign(zip=None)
    with pytest.warns(UserWarning, match="'zip' has labels that the fit did not see.* as missing"):
        assert_allclose(model.predict(new.assign(zip="elsewhere")), model.predict(missing))
    assert rms(model.predict(missing) - truth) < 1.05
    lower, upper = model.predict_interval(missing)
    assert 0.85 < np.mean((lower < truth) & (truth < upper)) < 0.95


@pytest.mark.filterwarnings("error:Column 'zip'")
def test_a_saved_model_lists_no_label_of_one_row(tmp_path):
    X, y, new, _ = houses(1500, 700)
    model, counts = linear().fit(X, y), X.zip.value_counts()
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.categories_["zip"] == sorted(counts.index[counts > 1])
    assert_array_equal(loaded.predict(new), model.predict(new))


def test_rows_of_held_out_groups_get_no_effect(fitted):
    _, X, y, _, _ = fitted
    assert linear().fit(X, y, groups=X.zip).cv_rmse_ > 0.85


def test_crossed_identifiers_alone():
    rng = np.random.default_rng(0)
    labels = rng.integers(150, size=(4000, 3))
    y = rng.normal(size=(150, 2))[labels[:, :2], [0, 1]].sum(axis=1) + rng.normal(0, 0.3, 4000)
    model = linear(kinds="category").fit(labels[:2000], y[:2000])
    assert rms(model.predict(labels[2000:]) - y[2000:]) < 0.35
    assert summary_of(model).identifiers == {0: 150, 1: 150, 2: 0}


def test_several_targets_with_holes_and_a_typo(fitted):
    _, X, y, new, truth = fitted
    Y = np.column_stack([y, np.where(np.arange(y.size) % 2, 1e6 * (X.c - y), np.nan)])
    Y[7, 0] = 1e4
    with pytest.warns(UserWarning, match="slopes are learned without"):
        predicted = linear().fit(X, Y).predict(new)
    assert rms(predicted[:, 0] - truth) < 0.65
    assert rms(predicted[:, 1] / 1e6 - (new.c - truth)) < 0.65


def test_weights_reach_the_effects(fitted):
    _, X, y, new, truth = fitted
    # In these rows, the labels have other effects.
    are_light = np.arange(y.size) % 2 == 0
    y = y + are_light * 3 * np.sin(X.zip.str[1:].astype(int))
    model = linear().fit(X, y, sample_weight=np.where(are_light, 0.01, 1))
    assert rms(model.predict(new) - truth) < 0.65


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_classes(edges):
    X, y, new, truth = houses(3000, 300, spread=2)
    y, truth = np.digitize(y, edges), np.digitize(truth, edges)
    model = LowRankClassifier(nonlinear=False).fit(X, y)
    without = LowRankClassifier(nonlinear=False).fit(X.drop(columns="zip"), y)
    assert model.score(new, truth) > without.cv_accuracy_ + 0.04
    assert abs(model.score(new, truth) - model.cv_accuracy_) < 0.03
    assert summary_of(model).classes.effects.shape[1] == len(summary_of(model).expanded.names)


@pytest.mark.parametrize("form", ["sparse", "polars", "dask"])
def test_other_tables_give_the_same(fitted, form):
    model, X, y, new, _ = fitted
    kinds = "auto"
    if form == "sparse":
        tables = [sparse.csr_array(T.assign(zip=T.zip.str[1:].astype(int) + 1)) for T in (X, new)]
        kinds = {1: "category"}
    elif form == "polars":
        tables = list(map(pytest.importorskip("polars").from_pandas, (X, new)))
    else:
        tables = [pytest.importorskip("dask.dataframe").from_pandas(T, 3) for T in (X, new)]
    predicted = linear(kinds=kinds).fit(tables[0], y).predict(tables[1])
    assert_allclose(np.asarray(predicted), model.predict(new), atol=1e-4)


def test_the_plot_of_effects_shows_labels(fitted):
    model, X, *_ = fitted
    ax = plot.effects(model, X, column="zip")
    rows = X.iloc[[0] * 15].assign(zip=[tick.get_text() for tick in ax.get_xticklabels()])
    assert_allclose(np.diff(ax.lines[-1].get_ydata()), np.diff(model.predict(rows)))


def test_the_other_estimators_bound_the_width_or_point_to_the_predictors():
    assert len(PCA(2, scale=True).fit(houses(3000, 300)[0]).coef_names_) == 3 + 257
    with pytest.raises(ValueError, match=r"'zip' holds ids.*LowRankRegressor"):
        LowRankImputer().fit(houses(3000, 2000)[0])
