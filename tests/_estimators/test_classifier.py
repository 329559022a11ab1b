import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.tables import to_cells
from rankfill import LowRankClassifier
from rankfill._supervised.classification import classify
from rankfill._supervised.classification.loss import logistic_fit

NAMES = np.array(["ash", "birch", "oak"])


def problem(n, seed, n_classes=3, rate=0.7):
    """Return a table of rank 3, the same with holes, the classes, and their true probabilities."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    scores = rng.standard_normal((n, 3))
    full = scores @ fixed.standard_normal((3, 10)) + 0.4 * rng.standard_normal((n, 10))
    chances = special.softmax(
        scores @ (2 * np.eye(3, n_classes)) + np.arange(n_classes) / 2, axis=1
    )
    y = NAMES[(chances.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)]
    return full, np.where(rng.random(full.shape) < rate, full, np.nan), y, chances


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_solver_agrees_with_scikit_learn(n_classes):
    full, _, y, _ = problem(2000, 0, n_classes)
    truth = np.eye(n_classes)[np.searchsorted(NAMES, y)]
    fit = logistic_fit(full, truth, 30, np.zeros((11, n_classes)))
    ours = special.softmax(full @ fit[:-1] + fit[-1], axis=1)
    # With two classes it has one set of slopes, which is the difference of ours.
    peer = LogisticRegression(C=(1 + (n_classes == 2)) / 30, tol=1e-10, max_iter=1000).fit(full, y)
    assert_allclose(ours, peer.predict_proba(full), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_hold_for_full_and_for_thin_rows(n_classes):
    _, X, y, _ = problem(1200, 0, n_classes)
    model, confidences = LowRankClassifier().fit(X, y), []
    for rate in (1, 0.7, 0.2):
        _, new, truth, best = problem(4000, 1, n_classes, rate)
        chances = model.predict_proba(new)
        confidences.append(chances.max(axis=1).mean())
        assert abs(confidences[-1] - model.score(new, truth)) < 0.035
        if rate == 0.7:
            assert abs(model.cv_log_loss_ - log_loss(truth, chances)) < 0.05
            assert abs(model.cv_accuracy_ - model.score(new, truth)) < 0.035
            assert log_loss(truth, chances) < log_loss(truth, best) + 0.1
    assert confidences[0] > confidences[1] > confidences[2] + 0.05
    shares = np.unique(y, return_counts=True)[1] / len(y)
    assert_allclose(model.predict_proba(np.full((1, 10), np.nan))[0], shares, atol=0.06)


def test_classes_of_noise_and_of_groups_are_not_flattered():
    losses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        groups = np.arange(120) // 3
        X = rng.standard_normal((40, 30))[groups] + rng.standard_normal((120, 30))
        model = LowRankClassifier().fit(X, rng.integers(2, size=40)[groups], groups=groups)
        losses.append(model.cv_log_loss_)
    assert abs(np.mean(losses) - np.log(2)) < 0.06


def test_classes_of_one_group_each_have_no_score():
    _, X, y, _ = problem(60, 0)
    with pytest.warns(UserWarning, match="only one row or group"):
        assert np.isnan(LowRankClassifier().fit(X, y, groups=y).cv_accuracy_)


def test_classes_keep_their_type():
    X = problem(40, 0)[1]
    assert (
        LowRankClassifier().fit(X, pd.Series([3, 7, 7, None] * 10, dtype="Int64")).classes_.dtype
        == int
    )
    assert LowRankClassifier().fit(X, pd.cut(np.arange(40), [-1, 9, 50])).classes_.tolist() == [
        "(-1, 9]",
        "(9, 50]",
    ]


def test_rows_without_a_label_help_the_completion():
    gains = []
    for seed in range(3):
        _, X, y, _ = problem(600, seed, 2, rate=0.35)
        _, new, truth, _ = problem(2000, 9, 2, rate=0.35)
        few = np.where(np.arange(600) < 50, y.astype(object), None)
        models = LowRankClassifier().fit(X[:50], y[:50]), LowRankClassifier().fit(X, few)
        gains.append(np.subtract(*(log_loss(truth, m.predict_proba(new)) for m in models)))
        assert models[1].score(X, few) == np.mean(models[1].predict(X[:50]) == y[:50])
    assert np.mean(gains) > 0.01


def test_the_columns_that_decide_are_the_important_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((500, 4)) * [1e3, 1, 1e-3, 1], columns=list("abcd"))
    X["e"] = rng.choice(["p", "q", "r"], 500)
    y = 2000 * X["c"] + 3 * (X["e"] == "q") + rng.logistic(size=500) > 1
    model = LowRankClassifier().fit(X, y)
    assert model.classes_.dtype == bool
    assert_allclose(model.feature_importances_, [0, 0, 0.55, 0, 0.4], atol=0.1)


def test_sparse_dask_and_sampled_fits_agree(monkeypatch):
    _, X, y, _ = problem(900, 0)
    model, lazy = LowRankClassifier().fit(X, y), da.from_array(X, (500, -1))
    expected = model.predict_proba(X)
    for table in (to_cells(X), lazy):
        assert_allclose(LowRankClassifier().fit(table, y).predict_proba(table), expected, atol=1e-3)
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    monkeypatch.setattr(classify, "row_budget", lambda *_: 125)
    assert 0 < np.abs(LowRankClassifier().fit(X, y).predict_proba(X) - expected).mean() < 0.04


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 29 + [None], "only one class"),
        ([np.nan] * 30, "no label"),
        (np.linspace(0, 1, 30), "continuous.*Use PCR"),
        (np.arange(30), "30 classes"),
        (["a", 1] * 15, "mixes text"),
        (np.zeros((30, 2)), "one label for each row"),
    ],
)
def test_a_target_that_is_no_classes_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        LowRankClassifier().fit(problem(30, 0)[1], y)


def test_values_imputed_from_earlier_rows_count_less_as_they_age():
    rng = np.random.default_rng(0)
    X = signal.lfilter([1], [1, -0.99], 0.14 * rng.standard_normal((6000, 3)), axis=0)
    y = 12 * X[:, 0] + rng.logistic(size=6000) > 0
    age = np.arange(6000) % 30 - 14
    X[age > 0, 0] = np.nan
    model = LowRankClassifier(time="rows", nonlinear=False).fit(X[:2000], y[:2000])
    chances = model.predict_proba(X[2000:])
    is_right = chances.argmax(axis=1) == y[2000:]
    observed, stale = chances.max(axis=1)[age[2000:] <= 0], chances.max(axis=1)[age[2000:] > 5]
    assert observed.mean() == pytest.approx(is_right[age[2000:] <= 0].mean(), abs=0.02)
    assert 0.7 < stale.mean() < observed.mean() - 0.02
