import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from benchmarks import situations
from benchmarks.tables import to_cells
from rankfill import LowRankImputer, datasets, load, save
from rankfill._kernels.mixtures import _NEGLIGIBLE
from rankfill._stages import mixtures
from rankfill._table import observe


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def dense_laws(law, row):
    """Each component's log weight, and its mean and covariance given the observed cells."""
    seen = ~np.isnan(row)
    for count, mean, covariance in zip(law.counts, law.means, law.covariances, strict=True):
        known = covariance[np.ix_(seen, seen)]
        gain = covariance[:, seen] @ np.linalg.inv(known)
        score = stats.multivariate_normal.logpdf(row[seen], mean[seen], known) if seen.any() else 0
        given = mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]
        yield np.log(count) + score, *given


def test_the_kernels_agree_with_dense_conditional_laws(holed):
    rng = np.random.default_rng(0)
    roots, starts = rng.standard_normal((11, 5, 7)), np.array([0, 2, 11])
    law = mixtures.Mixtures(starts, rng.uniform(5, 9, 11), roots[..., 0], roots @ roots.mT)
    X = holed(rng.standard_normal((20, 5)), 0.4)
    X[0], X[1] = np.nan, 1.0
    block = observe(X).gather("test")
    found, sums = law.moments(block), np.zeros((11, 6, 6))
    for row, means, variances in zip(X, *found, strict=True):
        scores, centres, covariances = map(np.array, zip(*dense_laws(law, row), strict=True))
        plain, soft = (
            np.concatenate([special.softmax(power * own) for own in np.split(scores, [2])])
            for power in (1, mixtures._SHARPNESS)
        )
        mean = soft @ centres / 2
        square = soft @ (centres**2 + covariances.diagonal(axis1=1, axis2=2)) / 2
        assert_allclose(means, mean * np.isnan(row), atol=1e-7)
        assert_allclose(variances, square - mean**2, atol=1e-7)
        rows = np.column_stack([centres, np.ones(11)])
        products = rows[:, :, None] * rows[:, None] + np.pad(covariances, [(0, 0), (0, 1), (0, 1)])
        sums += np.where(plain < _NEGLIGIBLE, 0, plain)[:, None, None] * products
    assert_allclose(law.products(block), sums, atol=1e-7)


@pytest.fixture(scope="module")
def fitted(bent, holed):
    X = holed(bent(800, 0))
    return X, LowRankImputer().fit(X)


def test_curves_are_followed_and_the_figures_hold_on_new_rows(fitted, bent, holed):
    (X, model), truth = fitted, bent(3000, 1)
    new, linear = holed(truth, seed=1), LowRankImputer(nonlinear=False).fit(X)
    holes, spreads = np.isnan(new), np.nanstd(X, axis=0)
    ours, theirs = (rmse(((m.transform(new) - truth) / spreads)[holes]) for m in (model, linear))
    assert (model.nonlinear_, linear.nonlinear_) == (True, False)
    assert ours < 0.65 * theirs
    assert model.heldout_rmse_ == pytest.approx(ours, rel=0.2)
    lower, upper = model.interval(new)
    assert 0.85 < ((lower <= truth) & (truth <= upper))[holes].mean() < 0.95
    assert (upper - lower).mean() < 0.7 * np.diff(linear.interval(new), axis=0).mean()
    draws = model.sample(new, 4)
    assert_array_equal(draws[:, ~holes], np.tile(truth[~holes], (4, 1)))
    # A draw is as far from the truth as another truth would be.
    assert rmse(((draws - truth) / spreads)[:, holes]) == pytest.approx(ours * 2**0.5, rel=0.25)


@pytest.mark.parametrize("seed", range(2))
def test_the_figures_hold_for_columns_that_few_rows_have(seed):
    noisy = datasets.low_rank((400, 40), 8, noise=0.5, random_state=seed)[0]
    noisy[:, :10] = np.abs(noisy[:, :10])
    found = situations.filled(noisy, situations.rare_range(noisy.shape, 15))
    assert found.claimed > 0.75 * found.rmse
    assert found.covered > 0.8


@pytest.mark.parametrize(("rate", "are_tried"), [(0.8, True), (0.5, False)])
def test_mixtures_are_not_tried_unasked_on_rows_with_many_holes(rate, are_tried, caplog):
    X = np.abs(datasets.low_rank((300, 90), 2, noise=0.1)[0])
    with caplog.at_level("INFO", "rankfill"):
        LowRankImputer(kinds="real").fit(np.where(datasets.rate_mask(X.shape, rate), X, np.nan))
    assert ("Looking for clusters" in caplog.text) == are_tried


def test_a_normal_table_stays_linear(holed_problem):
    problems = [holed_problem(300, 8, noise=0.3, seed=seed) for seed in range(3)]
    assert not any(LowRankImputer().fit(problem.X).nonlinear_ for problem in problems)


def test_labels_follow_the_correction(bent, holed):
    truth = bent(2000, 2)
    frame = pd.DataFrame(holed(truth[:, [0, 5]], 0.1), columns=["t", "cube"])
    labels = np.where(np.abs(truth[:, 0]) < 1, "inner", "outer")
    frame["ring"] = np.where(np.arange(2000) % 5 == 0, None, labels)
    wrong = [
        np.mean(LowRankImputer(nonlinear=way).fit_transform(frame)["ring"][::5] != labels[::5])
        for way in ("auto", False)
    ]
    assert wrong[0] < 0.1 < 0.3 < wrong[1]


def test_every_kind_of_input_and_a_saved_model_give_the_same_fills(fitted, tmp_path):
    X, model = fitted
    expected = model.transform(X)
    for table in (to_cells(X), da.from_array(X, (450, -1))):
        assert_allclose(LowRankImputer().fit_transform(table), expected, atol=0.02)
    assert_allclose(model.transform(X[5:9]), expected[5:9], atol=1e-10)
    assert_array_equal(LowRankImputer(n_jobs=1).fit_transform(X), expected)
    save(model, tmp_path / "model")
    again = load(tmp_path / "model")
    assert_array_equal(again.interval(X), model.interval(X))
    assert_array_equal(again.sample(X, 2), model.sample(X, 2))


def test_a_wide_table_says_that_it_stays_linear(holed_problem):
    with pytest.warns(UserWarning, match="more than 128 columns"):
        assert not LowRankImputer(nonlinear=True).fit(holed_problem(40, 130).X).nonlinear_
