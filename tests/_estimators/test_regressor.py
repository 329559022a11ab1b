import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, r2_score

from benchmarks.tables import to_cells
from rankfill import PCR, LowRankClassifier, LowRankRegressor, plot
from rankfill._supervised.regression import scoring


def problem(n, seed, share=0.1):
    """Return six columns, of which the first three decide, with holes; and the target."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 6)) + 0.7 * rng.standard_normal((n, 1))
    y = X[:, 0] ** 2 + 2 * np.tanh(X[:, 1] * X[:, 2]) + 0.3 * rng.standard_normal(n)
    return np.where(rng.random(X.shape) < share, np.nan, X), y


@pytest.fixture(scope="module")
def fitted():
    X, y = problem(700, 0)
    return X, y, LowRankRegressor().fit(X, y)


def test_curves_are_found_and_the_figures_hold_on_new_rows(fitted):
    (X, y, model), (new, truth) = fitted, problem(5000, 1)
    assert model.nonlinear_
    assert model.score(new, truth) > 0.65 > 0.1 > PCR().fit(X, y).score(new, truth)
    assert model.cv_r2_ == pytest.approx(model.score(new, truth), abs=0.08)
    assert model.feature_importances_[:3].min() > 2 * model.feature_importances_[3:].max()
    lower, upper = model.predict_interval(new)
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.95


def test_intervals_widen_for_thin_rows_and_for_far_ones(fitted):
    rows = np.zeros((4, 6))
    rows[1, 5], rows[2, 0], rows[3] = np.nan, np.nan, 6
    usual, idle_hole, telling_hole, far = np.diff(fitted[2].predict_interval(rows), axis=0)[0]
    assert idle_hole < 1.15 * usual
    assert min(telling_hole, far) > 1.5 * usual


def test_a_linear_target_costs_nothing(holed_problem):
    for seed in range(3):
        found = holed_problem(1200, 12, noise=0.2, seed=seed)
        models = PCR(), LowRankRegressor(), LowRankRegressor(nonlinear=False)
        fits = [model.fit(found.X[:200], found.y[:200]) for model in models]
        scores = [model.score(found.X[200:], found.y[200:]) for model in fits]
        assert min(scores[1:]) > scores[0] - 0.005
        assert not fits[2].nonlinear_


def test_groups_keep_the_score_of_a_meaningless_target_near_zero():
    scores = []
    for seed in range(3):
        rng, groups = np.random.default_rng(seed), np.arange(300) // 6
        X = rng.standard_normal((50, 5))[groups] + 0.2 * rng.standard_normal((300, 5))
        scores.append(LowRankRegressor().fit(X, rng.normal(size=50)[groups], groups=groups).cv_r2_)
    assert np.mean(scores) < 0.08


def test_several_targets_and_logarithms():
    (X, y), (new, truth) = problem(400, 2, 0), problem(2000, 3, 0)
    targets = np.exp(np.column_stack([y / 8, X[:, 4] / 2]))
    targets[::7, 1] = np.nan
    model = LowRankRegressor(target_kind="log").fit(X, targets)
    # In the target's own units, two of the new rows would decide the score.
    logs = np.log(model.predict(new))
    assert r2_score(truth / 8, logs[:, 0]) > 0.65
    assert np.nanmax(np.abs(logs[:, 1] - new[:, 4] / 2)) < 0.01
    assert model.predict_interval(new)[0].min() > 0


def test_a_mistyped_target_is_named_in_a_table_that_is_sampled(monkeypatch):
    monkeypatch.setattr(scoring, "row_budget", lambda _: 600)
    monkeypatch.setattr(scoring, "KEPT_ROWS", 300)
    X, y = problem(6000, 4)
    y[[17, 5900]] += 40
    model = LowRankRegressor().fit(X, y)
    assert {17, 5900} <= set(model.unusual_targets_)
    assert model.unusual_targets_.size < 60
    assert model.cv_observed_.size < 400
    assert model.cv_rmse_ == pytest.approx(np.std(y - model.predict(X)), rel=0.1)
    assert model.score(*problem(3000, 5)) > 0.7


def test_sparse_and_dask_fits_agree(fitted):
    X, y, model = fitted
    for table in (to_cells(X), da.from_array(X, (400, -1))):
        predicted = np.asarray(LowRankRegressor().fit(table, y).predict(table))
        assert np.abs(predicted - model.predict(X)).mean() < 0.02 * y.std()
    assert_allclose(model.predict(X[3:5]), model.predict(X)[3:5], atol=1e-9)


def test_the_classifier_finds_a_curved_border():
    (X, y), (new, truth) = problem(600, 6), problem(4000, 7)
    curved, line = (LowRankClassifier(nonlinear=way).fit(X, y > 1.5) for way in ("auto", False))
    ours, theirs = (log_loss(truth > 1.5, model.predict_proba(new)) for model in (curved, line))
    assert (curved.nonlinear_, line.nonlinear_) == (True, False)
    assert ours < 0.7 * theirs
    assert curved.cv_log_loss_ == pytest.approx(ours, abs=0.06)
    confidence = curved.predict_proba(new).max(axis=1).mean()
    assert confidence == pytest.approx(curved.score(new, truth > 1.5), abs=0.04)


def test_the_plot_of_an_effect_has_its_true_shape(fitted):
    X, _, model = fitted
    x, curve = plot.effects(model, X, ax=Figure().add_subplot()).lines[-1].get_data()
    assert np.std(curve - x**2) < 0.15 * np.std(x**2)


def test_the_plot_of_a_category_has_each_labels_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "lab": np.resize(["p", "q", "r"], 300)})
    X["dose"] = np.resize([5, 10, 10, 20], 300)
    y = X["x"] + 3 * (X["lab"] == "q") + 4 * (X["dose"] == 20) + 0.1 * rng.normal(size=300)
    model = LowRankRegressor(kinds={"dose": "category"}).fit(X, y)
    for column, true in {"lab": {"p": -1, "q": 2, "r": -1}, "dose": {5: -1, 10: -1, 20: 3}}.items():
        ax = plot.effects(model, X, column=column, ax=Figure().add_subplot())
        assert [text.get_text() for text in ax.get_xticklabels()] == list(map(str, true))
        assert_allclose(ax.lines[-1].get_ydata(), list(true.values()), atol=0.15)
    with pytest.raises(ValueError, match="column='z' is not valid"):
        plot.effects(model, X, column="z")
