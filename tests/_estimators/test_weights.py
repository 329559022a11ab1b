"""Sampling weights and class weights."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score, recall_score
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import rankfill
from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, LowRankRegressor, SparsePCA
from rankfill._estimators.summary import summary_of
from rankfill.sketch import hybrid_sketch

SLOPES = np.array([1, 0, 0.5, -0.5, 0, 0])
every_estimator = pytest.mark.parametrize(
    "model",
    [
        LowRankImputer(),
        PCA(2),
        SparsePCA(2, n_nonzero=3),
        PCR(),
        LowRankRegressor(),
        LowRankClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)


def population(n, rng):
    """Six correlated columns, and a target whose noise is as large as its signal."""
    loadings = np.array([[1, 0.8, 0.6, 0, -0.5, 0.9], [0, 0.5, -0.7, 1, 0.8, 0.3]])
    X = rng.standard_normal((n, 2)) @ loadings + 0.6 * rng.standard_normal((n, 6))
    return X, X @ SLOPES + rng.normal(0, 1.5, n)


def survey(n, seed=0, missing=0.25, low=-3):
    """Take rows with a far target five times as often, which biases the slopes and the means."""
    rng = np.random.default_rng(seed)
    X, y = population(5 * n, rng)
    chances = np.where((y > 1) | (y < low), 1, 0.2)
    rows = np.flatnonzero(rng.random(y.size) < chances)[:n]
    return np.where(rng.random((n, 6)) < missing, np.nan, X[rows]), y[rows], 1 / chances[rows]


@pytest.fixture
def problem():
    X, y, weights = survey(200)
    return X, y, weights * np.random.default_rng(1).uniform(0.5, 2, 200)


def fitted(model, X, y, weights, **options):
    y = y > 1 if isinstance(model, LowRankClassifier) else y
    return clone(model).fit(X, y, sample_weight=weights, **options)


def answers(model, X):
    name = next(n for n in ("predict_proba", "predict", "transform") if hasattr(model, n))
    return getattr(model, name)(X)


@pytest.mark.parametrize("shape", [(80, 6), (20, 50), (5000, 12)], ids=str)
@pytest.mark.parametrize("kind", [PCA, SparsePCA])
@pytest.mark.parametrize("scale", [False, True])
def test_components_are_the_weighted_covariance_s_eigenvectors(shape, kind, scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) * np.geomspace(1, 9, shape[1]) + 3
    X += 4 * rng.standard_normal((shape[0], 1))
    weights = rng.exponential(size=shape[0])
    options = {"n_nonzero": shape[1]} if kind is SparsePCA else {}
    model = kind(3, scale=scale, **options).fit(X, sample_weight=weights)
    spreads = np.cov(X.T, aweights=weights, ddof=0).diagonal() ** 0.5 if scale else 1
    values, vectors = np.linalg.eigh(np.cov((X / spreads).T, aweights=weights))
    assert_allclose(model.mean_, np.average(X, axis=0, weights=weights))
    assert_allclose(np.abs(model.components_ @ vectors[:, :-4:-1]), np.eye(3), atol=1e-6)
    assert_allclose(model.explained_variance_, values[:-4:-1], rtol=1e-6)
    assert_allclose(model.explained_variance_ratio_, values[:-4:-1] / values.sum(), rtol=1e-6)


@pytest.mark.parametrize("unknown", [0, 0.3])
def test_pcr_with_all_components_is_weighted_least_squares(unknown):
    X, y, weights = survey(600, missing=0)
    known = np.arange(600) >= unknown * 600
    model = PCR(6).fit(X, np.where(known, y, np.nan), sample_weight=weights)
    expected = sm.WLS(y[known], sm.add_constant(X[known]), weights[known]).fit(cov_type="HC3")
    assert_allclose([model.intercept_, *model.coef_], expected.params, rtol=1e-8)
    assert_allclose(model.coef_se_, expected.bse[1:], rtol=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        PCR(3),
        PCR(3, scale=True),
        SparsePCA(n_nonzero=5, method="debiased", scale=True, absent="zero"),
    ],
    ids=str,
)
def test_whole_weights_equal_repeated_rows_where_nothing_is_tuned(model):
    checks.check_sample_weight_equivalence_on_dense_data(type(model).__name__, model)
    checks.check_sample_weight_equivalence_on_sparse_data(type(model).__name__, model)


def test_a_weighted_sample_with_holes_recovers_its_population():
    errors = []
    for X, y, weights in (survey(8000, seed) for seed in range(10)):
        models = [PCR().fit(X, y, sample_weight=w) for w in (None, weights)]
        errors.append([[model.coef_ - SLOPES, model.mean_] for model in models])
    plain, (slopes, means) = np.abs(np.mean(errors, axis=0)).max(axis=2)
    # Over ten samples the standard errors are about 0.015 and 0.006.
    assert slopes < 0.05
    assert means < 0.02
    assert plain.min() > 0.15


def test_fills_and_draws_recover_the_population_s_means():
    X, y, weights = survey(8000, missing=0, low=-np.inf)
    # The target decided who was sampled, so its fills are biased unless they are weighted.
    table = np.column_stack([X, np.where(np.arange(y.size) % 2, y, np.nan)])
    plain, weighted = (LowRankImputer().fit(table, sample_weight=w) for w in (None, weights))
    assert np.average(plain.transform(table)[:, -1], weights=weights) > 0.25
    for filled in (weighted.transform(table), *weighted.sample(table, 2)):
        assert abs(np.average(filled[:, -1], weights=weights)) < 0.1


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
def test_scores_and_intervals_are_those_of_the_population(kind):
    rng = np.random.default_rng(0)

    def rows(are_noisy):
        X = rng.standard_normal((are_noisy.size, 3))
        return X, 3 * X[:, 0] + rng.normal(0, np.where(are_noisy, 3, 1))

    # Half of the sample is noisy, and a tenth of the population.
    are_noisy = np.arange(3000) % 2 == 0
    weights = np.where(are_noisy, 1, 9)
    model = kind().fit(*rows(are_noisy), sample_weight=weights)
    expected = r2_score(model.cv_observed_, model.cv_predicted_, sample_weight=weights)
    assert model.cv_r2_ == pytest.approx(expected)
    X, y = rows(np.arange(20_000) % 10 == 0)
    assert model.cv_r2_ == pytest.approx(model.score(X, y), abs=0.02)
    lower, upper = model.predict_interval(X, level=0.8)
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.8, abs=0.03)


def test_the_weight_of_rows_without_a_target_does_not_widen_the_errors():
    X, y, _ = survey(600, missing=0)
    y[300:] = np.nan
    plain, weighted = (PCR(6).fit(X, y, sample_weight=w) for w in (None, np.repeat([1, 1e4], 300)))
    assert_allclose(weighted.coef_se_, plain.coef_se_, rtol=0.25)
    assert_allclose(*(np.ptp(m.predict_interval(X), axis=0) for m in (weighted, plain)), rtol=0.1)


def test_holes_of_next_to_no_weight_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 12)) @ rng.standard_normal((12, 30)) + rng.normal(size=(600, 30))
    X[:20, 3:8] = np.nan
    model = PCA(3).fit(X, sample_weight=np.where(np.arange(600) < 20, 1e-15, 1))
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X[20:].T))[:-4:-1])


def test_the_fill_error_is_that_of_the_population(holed):
    rng, are_noisy = np.random.default_rng(0), np.arange(2000) % 2 == 0
    full = rng.standard_normal((2000, 1)) + rng.normal(0, 0.2 + 0.6 * are_noisy, (6, 2000)).T
    X, weights = holed(full), np.where(are_noisy, 1, 9)
    model = LowRankImputer(robust=False).fit(X, sample_weight=weights)
    squares = (model.transform(X) - full) ** 2 / np.cov(full.T, aweights=weights).diagonal()
    expected = np.average(squares, weights=np.isnan(X) * weights[:, None]) ** 0.5
    assert model.heldout_rmse_ == pytest.approx(expected, rel=0.1)


def test_curves_follow_the_rows_with_weight():
    rng = np.random.default_rng(0)
    X, sign = rng.uniform(-2, 2, (800, 2)), np.resize([1, -1], 800)
    y = sign * np.cos(2 * X[:, 0]) + rng.normal(0, 0.1, 800)
    model = LowRankRegressor().fit(X, y, sample_weight=np.where(sign > 0, 19, 1))
    assert np.std(model.predict(X) - 0.9 * np.cos(2 * X[:, 0])) < 0.15


def test_probabilities_and_their_scores_are_those_of_the_population():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 3))
    chances = special.expit(1.5 * X[:, 0] - 3)
    y = rng.random(chances.size) < chances
    # A case-control study: all cases, and a tenth of the controls.
    taken = y | (rng.random(y.size) < 0.1)
    weights = np.where(y[taken], 1, 10)
    model = LowRankClassifier().fit(X[taken], y[taken], sample_weight=weights)
    assert np.abs(model.predict_proba(X)[:, 1] - chances).mean() < 0.01
    assert model.cv_log_loss_ == pytest.approx(log_loss(y, chances), rel=0.05)
    assert model.cv_accuracy_ == pytest.approx(model.score(X, y), abs=0.01)
    balanced = LowRankClassifier(class_weight="balanced").fit(X[:3000], y[:3000])
    assert recall_score(y, model.predict(X)) < 0.3 < 0.7 < recall_score(y, balanced.predict(X))


def test_class_weights_multiply_the_rows_weights(problem):
    X, y, weights = problem
    labels = np.where(y > 1, "high", "low")
    totals = pd.Series(weights).groupby(labels).transform("sum")
    for option, factors in ({"low": 3}, np.where(y > 1, 1, 3)), ("balanced", 1 / totals):
        ours = LowRankClassifier(class_weight=option).fit(X, labels, sample_weight=weights)
        theirs = LowRankClassifier().fit(X, labels, sample_weight=weights * factors)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("even", 'Use "balanced", a dict'),
        ({"True": 2}, r"names \['True'\], which y does not hold"),
        ({True: -1}, r"class_weight\[True\]"),
        ({True: 0, False: 0}, "zero for every class"),
        ({True: 0}, "only one class.*weight"),
    ],
)
def test_bad_class_weights_are_refused(problem, option, message):
    with pytest.raises(ValueError, match=message):
        LowRankClassifier(class_weight=option).fit(problem[0], problem[1] > 1)


@every_estimator
def test_only_the_ratios_of_weights_matter(model, problem):
    X, y, weights = problem
    plain, equal, ours, huge, tiny = (
        answers(fitted(model, X, y, w), X)
        for w in (None, np.full(200, 7), weights, weights * 2.0**1000, weights * 2.0**-1000)
    )
    assert_array_equal(equal, plain)
    assert_array_equal(huge, ours)
    assert_array_equal(tiny, ours)
    assert np.abs(ours - plain).max() > 0.1


@every_estimator
def test_rows_of_weight_zero_have_no_influence(model, problem):
    X, y, weights = problem
    kept, groups = np.arange(200) % 7 > 0, np.arange(200) // 2
    spoilt = np.where(kept[:, None], X, 1e6), np.where(kept, y, 1e6)
    ours = fitted(model, *spoilt, weights * kept, groups=groups)
    theirs = fitted(model, X[kept], y[kept], weights[kept], groups=groups[kept])
    assert_array_equal(answers(ours, X), answers(theirs, X))


@pytest.mark.filterwarnings("ignore:The slopes are learned without")
def test_positions_count_the_rows_of_weight_zero(problem):
    X, y, weights = problem
    X[150], y[120], weights[:50] = [5, -5, 5, -5, -5, -5], 100, 0
    model = PCR().fit(X, y, sample_weight=weights)
    assert 150 in model.unusual_rows_
    assert 120 in model.unusual_targets_
    summary = summary_of(model)
    assert_array_equal(y[summary.cv_rows], model.cv_observed_)
    assert_allclose(summary.cv_weights * weights.max(), weights[50:])


def test_rows_of_weight_zero_leave_their_gap_in_time(holed):
    rng, kept = np.random.default_rng(0), np.arange(300) // 20 % 3 > 0
    X = pd.DataFrame(holed(rng.standard_normal((300, 2)).cumsum(axis=0)), columns=["a", "b"])
    ours = LowRankImputer(time="rows").fit(X, sample_weight=kept)
    theirs = LowRankImputer(time="t").fit(X.assign(t=X.index)[kept])
    assert_allclose(ours.transform(X), np.array(theirs.transform(X.assign(t=X.index)))[:, :2])


@every_estimator
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: np.r_[w[:3], -1, w[4:]], "1 negative value.*row 3. Give each row a positive"),
        (lambda w: [None, *w[1:]], "1 missing value.*row 0"),
        (lambda w: np.r_[w[2:], np.inf, np.inf], "2 infinite value.*row 198"),
        (lambda w: 0 * w, "zero in every row. Give some rows a positive weight"),
        (lambda w: w[1:], r"shape \(199,\), but X has 200 rows. Give one weight for each"),
        (lambda w: ["heavy"] * w.size, "sample_weight"),
    ],
)
def test_bad_weights_are_refused(model, problem, spoil, message):
    with pytest.raises(ValueError, match=message):
        fitted(model, *problem[:2], spoil(problem[2]))


def test_a_few_rows_with_all_the_weight_get_a_warning(problem):
    with pytest.warns(UserWarning, match="the 200 rows are worth only 3.0"):
        PCA(2).fit(problem[0], sample_weight=np.where(np.arange(200) < 3, 1e6, 1))


def test_a_sketch_refuses_weights():
    X = np.random.default_rng(0).standard_normal((30, 5))
    with pytest.raises(ValueError, match="A sketch cannot take sample_weight"):
        SparsePCA(center=False).fit(hybrid_sketch(X, 0.5), sample_weight=np.ones(30))


@every_estimator
def test_sparse_and_dask_tables_give_the_same_fit(model, problem):
    X, y, weights = problem
    weights[:60] = weights[100] = 0
    expected, seen = answers(fitted(model, X, y, weights), X), ~np.isnan(X)
    cells = sparse.coo_array((X[seen], np.nonzero(seen)), X.shape)
    lazy = da.from_array(X, (50, 4)), da.from_array(y, 70), da.from_array(weights, 90)
    for arguments in (cells, y, weights), lazy:
        assert_allclose(answers(fitted(model, *arguments), X), expected, atol=1e-3)


def test_frames_of_any_sort_give_the_same_fit(mixed_problem):
    full, frame = mixed_problem(200)
    frame = frame.assign(level=full.level, w=np.resize([0, 1, 2, 5], 200)).set_axis(range(200, 400))

    def slopes(table):
        X = table[["height", "site", "rain"]]
        return PCR().fit(X, table["level"], sample_weight=table["w"]).coef_

    for table in dd.from_pandas(frame, npartitions=3), pl.from_pandas(frame):
        assert_allclose(slopes(table), slopes(frame), rtol=1e-5)


def test_absent_zeros_have_their_rows_weights():
    X = sparse.random_array((200, 8), density=0.3, rng=0, format="csr")
    weights = np.resize([0, 1, 2, 5], 200)
    values = np.linalg.eigvalsh(np.cov(X.toarray().T, aweights=weights))
    for model in PCA(1, absent="zero"), SparsePCA(1, n_nonzero=8, absent="zero"):
        model.set_params(kinds="real").fit(X, sample_weight=weights)
        assert_allclose(model.explained_variance_, values[-1])


@pytest.mark.parametrize("method", ["sdp", "hsvt"])
def test_the_paper_s_methods_take_weights(method):
    X, _, weights = survey(500)
    model = LowRankImputer(2, method=method).fit(X, sample_weight=weights)
    assert np.abs(model.mean_).max() < 0.2 < np.abs(np.nanmean(X, axis=0)).max()


@every_estimator
def test_weights_survive_a_model_file_but_not_another_fit(model, problem, tmp_path):
    X, y, weights = problem
    weights[:5] = 0
    model = fitted(model, X, y, weights)
    rankfill.save(model, tmp_path / "model")
    loaded = rankfill.load(tmp_path / "model")
    assert_array_equal(answers(loaded, X), answers(model, X))
    weighting = summary_of(loaded).weighting
    assert weighting.n_effective == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert weighting.n_zeros == 5
    assert summary_of(loaded.fit(X, y > 1)).weighting is None


@pytest.mark.parametrize("option", ["balanced", {0: 1, 1: 2.5}, {np.int64(1): np.float64(2)}])
def test_class_weights_survive_a_model_file(problem, option, tmp_path):
    model = LowRankClassifier(class_weight=option).fit(problem[0], 1 * (problem[1] > 1))
    rankfill.save(model, tmp_path / "model")
    assert rankfill.load(tmp_path / "model").class_weight == option


@pytest.mark.parametrize("first", [LowRankImputer(), PCA(2), SparsePCA(2, n_nonzero=3)], ids=str)
def test_metadata_routing_reaches_each_step(first, problem):
    X, y, weights = problem
    train, test = next(KFold(2).split(X))
    step = clone(first)
    last = PCR().fit(
        step.fit_transform(X[train], sample_weight=weights[train]),
        y[train],
        sample_weight=weights[train],
    )
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            clone(first).set_fit_request(sample_weight=True),
            PCR().set_fit_request(sample_weight=True).set_score_request(sample_weight=True),
        )
        found = cross_validate(
            pipeline, X, y, cv=[(train, test)], params={"sample_weight": weights}
        )
    expected = last.score(step.transform(X[test]), y[test], sample_weight=weights[test])
    assert found["test_score"] == pytest.approx([expected])
