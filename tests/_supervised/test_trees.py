import builtins
import subprocess
import sys
from dataclasses import replace

import dask.array as da
import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, r2_score

from rankfill import LowRankClassifier, LowRankRegressor, save
from rankfill._supervised.trees.forest import Forest

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")


def rules(X):
    return 3 * ((X[:, 1] > 0.5) & (X[:, 2] < 0)) + 2 * ((X[:, 3] > 0) ^ (X[:, 4] > 0))


def problem(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 6))
    return X, 2 * X[:, 0] + rules(X) + 0.3 * rng.standard_normal(n)


def has_trees(model):
    return model.steps_.query("step.str.contains('trees')").kept.any()


@pytest.fixture(scope="module")
def fitted():
    return LowRankRegressor().fit(*problem())


def booster(n_classes, leaves):
    X, y = problem(400)
    X[::5, 1] = np.nan
    options = {"num_leaves": leaves, "verbose": -1, "num_threads": 1, "boost_from_average": False}
    if n_classes:
        y = np.digitize(y, [0, 2][: n_classes - 1])
        options |= {"objective": "multiclass", "num_class": n_classes}
    shifts = np.arange(6.0)
    return lightgbm.train(options, lightgbm.Dataset(X - shifts, y), 12), X, shifts


@pytest.mark.parametrize("n_classes", [0, 3])
def test_exported_trees_predict_as_lightgbm_does(n_classes):
    trained, X, shifts = booster(n_classes, 9)
    forest, width = Forest.of(trained.dump_model(), 10, shifts), n_classes or 1
    sums = trained.predict(X - shifts, num_iteration=10, raw_score=True).reshape(400, -1)
    assert_allclose(forest.sums(X, width), sums, atol=1e-12)
    assert_allclose(forest.base(width) + forest.parts(X, width).sum(axis=1), sums, atol=1e-12)


def test_the_parts_of_stumps_are_shapley_values():
    trained, X, shifts = booster(0, 2)
    shapley = trained.predict(X - shifts, pred_contrib=True)
    assert_allclose(
        Forest.of(trained.dump_model(), 12, shifts).parts(X, 1)[..., 0], shapley[:, :-1], atol=1e-9
    )


def test_a_forest_that_leaves_its_arrays_or_loops_does_not_fit():
    trained, _, shifts = booster(0, 5)
    forest = Forest.of(trained.dump_model(), 3, shifts)
    assert forest.fits(6, 1)
    assert not forest.fits(forest.features.max(), 1)
    assert not replace(forest, children=0 * forest.children).fits(6, 1)
    assert not replace(forest, roots=forest.roots + forest.values.size).fits(6, 1)
    assert not replace(forest, outputs=forest.outputs + 1).fits(6, 1)


def test_sharp_interactions_are_learned_and_scored_honestly(fitted):
    X, y = problem(4000, seed=1)
    assert has_trees(fitted)
    assert np.sqrt(np.mean((fitted.predict(X) - y) ** 2)) < 0.5
    assert fitted.cv_r2_ == pytest.approx(fitted.score(X, y), abs=0.015)
    lower, upper = fitted.predict_interval(X)
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.95
    assert fitted.feature_importances_[5] < 0.04 < fitted.feature_importances_[:5].min()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_with_sharp_borders(n_classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 6))
    chances = special.softmax(np.outer(rules(X) - 1.5, np.arange(n_classes)) * 2, axis=1)
    y = (rng.random((4000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    model = LowRankClassifier().fit(X[:1500], y[:1500])
    loss = log_loss(y[1500:], model.predict_proba(X[1500:]))
    assert has_trees(model)
    peer = HistGradientBoostingClassifier(early_stopping=True, max_leaf_nodes=8, random_state=0)
    assert loss < 1.02 * log_loss(y[1500:], peer.fit(X[:1500], y[:1500]).predict_proba(X[1500:]))
    # The two samples differ in the loss of the true probabilities too.
    least = [log_loss(y[rows], chances[rows]) for rows in (np.s_[:1500], np.s_[1500:])]
    assert model.cv_log_loss_ - least[0] == pytest.approx(loss - least[1], abs=0.03)


def test_a_line_gets_no_trees_and_a_linear_model_tries_none():
    X, y = problem(600)
    assert not has_trees(LowRankRegressor().fit(X, y - rules(X)))
    assert not LowRankRegressor(nonlinear=False).fit(X, y).steps_.step.str.contains("trees").any()


@pytest.mark.parametrize("shift", [-8, 4, 20])
def test_a_trend_goes_on_beyond_the_rows(fitted, shift):
    X, y = problem(500, seed=2)
    X[:, 0] += shift
    assert np.mean(fitted.predict(X) - y) == pytest.approx(2 * shift, rel=0.08)


def test_a_plateau_stays_flat_beyond_the_rows():
    X, y = problem()
    model = LowRankRegressor().fit(X, y - 2 * X[:, 0] + 4 * (X[:, 0] > 0))
    far = X + np.eye(6)[0] * 10
    assert has_trees(model)
    assert np.mean(model.predict(far) - rules(X)) == pytest.approx(4, abs=1)


def test_a_column_that_was_complete_is_imputed_in_new_rows():
    X, y = problem(2500)
    X = np.column_stack([X, X[:, 1] + 0.05 * X[:, 5] ** 2, X[:, 2] - X[:, 5]])
    model, new = LowRankRegressor().fit(X[:1500], y[:1500]), X[1500:].copy()
    new[:, 1] = np.nan
    assert has_trees(model)
    assert r2_score(y[1500:], model.predict(new)) > model.score(X[1500:], y[1500:]) - 0.03


def test_weights_reach_the_trees():
    X, y = problem(2000)
    is_light = np.arange(2000) % 2 == 1
    weights = np.where(is_light, 0.01, 1)
    model = LowRankRegressor().fit(X, y - 2 * rules(X) * is_light, sample_weight=weights)
    assert has_trees(model)
    assert model.score(*problem(seed=1)) > 0.94


def test_threads_and_containers_do_not_matter(fitted):
    X, y = problem()
    assert_allclose(LowRankRegressor(n_jobs=1).fit(X, y).predict(X), fitted.predict(X), atol=1e-9)
    for table in (sparse.csr_array(X), da.from_array(X, (500, 6))):
        assert_allclose(np.asarray(fitted.predict(table)), fitted.predict(X), atol=1e-9)
    lazy = LowRankRegressor().fit(da.from_array(X, (500, 6)), y)
    assert has_trees(lazy)
    assert lazy.cv_r2_ == pytest.approx(fitted.cv_r2_, abs=0.005)


def test_no_thread_prints(capfd):
    # Small folds run out of splits, which LightGBM remarks on.
    for _ in range(3):
        LowRankRegressor(n_jobs=16).fit(*problem(40))
    assert capfd.readouterr() == ("", "")


def test_a_saved_model_predicts_without_lightgbm(fitted, tmp_path):
    assert has_trees(fitted)
    save(fitted, tmp_path / "model")
    np.save(tmp_path / "X", X := problem(50, seed=3)[0])
    script = (
        "import sys; sys.modules['lightgbm'] = None; import numpy, rankfill;"
        "numpy.save('y', rankfill.load('model').predict(numpy.load('X.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), fitted.predict(X))


def test_without_openmp_a_warning_names_the_cure(monkeypatch):
    def importing(name, *args, real=builtins.__import__, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *args, **options)

    monkeypatch.setattr(builtins, "__import__", importing)
    with pytest.warns(UserWarning, match="install libgomp1"):
        assert LowRankRegressor().fit(*problem(200)).cv_r2_ > 0.5
