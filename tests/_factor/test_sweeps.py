from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from rankfill import PCA, PCR, LowRankImputer, datasets, load, save
from rankfill._factor.fit import diagonal, sweeps
from rankfill._factor.fit.score import held_out_score
from rankfill._factor.fit.sweeps import Budget, State, Sweeps
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import FactorModel
from rankfill._factor.score_side import ScorePosterior
from rankfill._factor.weights import DiagonalCovariances
from rankfill._table import DenseBlock, observe


def random_model(rng, d, k):
    exact = DiagonalCovariances(np.eye(k + 1), np.zeros((d, k + 1)))
    return FactorModel.standard(rng.standard_normal((d, k + 1)), rng.uniform(0.1, 1, d), exact)


@pytest.mark.parametrize("form", ["full", "diagonal"])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_plain_sweep_raises_the_bound(monkeypatch, form, center, seed):
    rng = np.random.default_rng(seed)
    X = datasets.low_rank((80, 12), 4, noise=0.3, random_state=seed)[0]
    X[0] *= 6
    X[rng.random(X.shape) > rng.uniform(0.3, 1, 12)] = np.nan
    model = random_model(rng, 12, 3)
    model.weights[:, -1] *= center
    if form == "full":
        model = FactorModel.standard(model.weights, model.noise)
    monkeypatch.setattr(diagonal, "in_cheaper_form", lambda model, *_: model)
    monkeypatch.setattr(sweeps, "_PLAIN_SWEEPS", 100)
    # The noise is held, since its own update is not a step on the bound.
    counts = np.isfinite(X).sum(axis=0).astype(float)
    run = Sweeps(observe(X), 80, counts, Budget(100), float(center), model.noise, model.noise)
    states = [State(model, np.ones(12))]
    for _ in range(30):
        states.append(run.sweep(states[-1]))
    gains = np.diff([state.bound for state in states[2:]])
    assert gains.min() > -1e-9
    assert gains.sum() > 0.01


def test_the_scatter_of_some_columns_leaves_the_holes_of_others_out():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((40, 9)) < 0.7, rng.standard_normal((40, 9)), np.nan)
    [block] = observe(X).sum(lambda block: [block])
    posterior, some = HolePosterior(block, random_model(rng, 9, 3)), np.array([1, 4, 5])
    assert_allclose(
        posterior.hole_scatter(some), posterior.hole_scatter(np.arange(9))[some][:, some]
    )


@pytest.mark.parametrize("layout", [lambda block: block, DenseBlock.to_sparse])
def test_both_sides_give_one_posterior(layout):
    rng = np.random.default_rng(0)
    root, axes = rng.standard_normal((5, 5)), rng.standard_normal((6, 6))
    model = replace(
        random_model(rng, 9, 5),
        covariances=DiagonalCovariances(axes, rng.uniform(0, 0.01, (9, 6))),
        score_mean=rng.standard_normal(5),
        score_covariance=root @ root.T + np.eye(5),
    )
    X = np.where(rng.random((40, 9)) < 0.7, rng.standard_normal((40, 9)), np.nan)
    X[0], X[1], X[2], X[1:, 0] = np.nan, 1.0, 2.0, 0.5
    block, right = layout(DenseBlock.from_array(X, np.arange(40))), rng.standard_normal((9, 2))
    holes, scores = HolePosterior(block, model), ScorePosterior(block, model)
    for said in (
        lambda side: side.scores,
        lambda side: side.log_dets,
        lambda side: side.traces,
        lambda side: side.residual_traces(),
        lambda side: side.variances()[np.isnan(X)],
        lambda side: side.hole_variances(right[:, 0]),
        lambda side: side.hole_scatter_times(right),
        lambda side: side.hole_squares(),
        lambda side: np.array(side.leave_one_out())[:, block.mask > 0],
    ):
        assert_allclose(said(holes), said(scores), atol=1e-9)


def test_the_score_is_of_each_cell_given_the_rest_of_its_row():
    rng = np.random.default_rng(0)
    model = random_model(rng, 6, 2)
    covariance, found = model.loadings @ model.loadings.T + np.diag(model.noise), []
    # Rows that contradict the model would get a noise of their own.
    X = rng.multivariate_normal(model.weights[:, -1], 2 * covariance, 20)
    X[rng.random(X.shape) < 0.3] = np.nan
    for row in X - model.weights[:, -1]:
        seen = np.isfinite(row)
        precision = np.linalg.inv(covariance[seen][:, seen])
        found.append([precision @ row[seen], np.ones(seen.sum())] / precision.diagonal())
    errors, variances = np.hstack(found)
    spreads = np.sqrt(variances + variances.mean())
    expected = stats.norm.logpdf(errors, scale=spreads * np.sqrt(np.mean((errors / spreads) ** 2)))
    constant = 0.5 * np.log(2 * np.pi)
    assert held_out_score(observe(X), model, np.zeros(6)) - constant == pytest.approx(
        expected.mean()
    )


@pytest.fixture(scope="module")
def with_indicators():
    """Numbers with holes, one of them thin, that depend on labels, some of them rare."""
    rng = np.random.default_rng(0)
    chances = np.r_[np.ones(5), 0.02] / 5.02
    labels = np.hstack([np.eye(6)[rng.choice(6, 700, p=chances)] for _ in range(12)])
    labels = labels[:, labels[:500].any(axis=0)]
    numbers = labels @ rng.standard_normal((labels.shape[1], 30)) + rng.standard_normal((700, 30))
    full = np.hstack([numbers, labels])
    rates = np.r_[0.3, np.full(29, 0.8), np.ones(labels.shape[1])]
    X = np.where(rng.random(full.shape) < rates, full, np.nan)
    imputer = LowRankImputer().fit(X[:500])
    assert isinstance(imputer._model.factors.covariances, DiagonalCovariances)
    return imputer, X, full


def test_diagonal_covariances_fill_as_well_as_full_ones(with_indicators, monkeypatch):
    imputer, X, full = with_indicators
    monkeypatch.setattr(diagonal, "in_cheaper_form", lambda model, *_: model)
    exact, holes = LowRankImputer().fit(X[:500]), np.isnan(X)
    errors = [(either.transform(X) - full)[holes].std() for either in (imputer, exact)]
    assert errors[0] < 1.02 * errors[1]
    assert imputer.heldout_rmse_ == pytest.approx(exact.heldout_rmse_, rel=0.15)
    lower, upper = imputer.interval(X[500:])
    covered = ((lower <= full[500:]) & (full[500:] <= upper))[holes[500:]]
    assert covered.mean() == pytest.approx(0.9, abs=0.05)


def test_a_model_of_high_rank_is_whole(with_indicators, tmp_path):
    imputer, X, full = with_indicators
    save(imputer, tmp_path / "model")
    filled, (rows, columns) = imputer.transform(X), np.nonzero(np.isfinite(X))
    assert_allclose(load(tmp_path / "model").sample(X[:9], 2), imputer.sample(X[:9], 2))
    assert_allclose(imputer.transform(X[:1]), filled[:1], atol=1e-4)
    assert_allclose(imputer.transform(X[:1] * np.nan)[0], imputer.mean_, atol=1e-4)
    cells = sparse.coo_array((X[rows, columns], (rows, columns)), shape=X.shape)
    for table in (cells.tocsr()[:500], da.from_array(X[:500], ((200, 0, 300), -1))):
        assert_allclose(LowRankImputer().fit(table).transform(X), filled, atol=0.02)
    found = imputer.diagnose(X[500:])
    assert_allclose(found.t2_contributions.sum(axis=1), found.t2, rtol=1e-3)
    assert found.unusual.mean() < 0.1
    shares = PCA(3).fit(X).explained_variance_ratio_
    assert_allclose(shares, PCA(3).fit(full).explained_variance_ratio_, rtol=0.1)
    assert PCR().fit(X[:500, 1:], full[:500, 0]).score(X[500:, 1:], full[500:, 0]) > 0.6


def test_a_cell_is_left_out_of_an_exact_total_without_losing_its_digits():
    rng, noise = np.random.default_rng(0), np.repeat([0.05, 1e-10], [4, 3])
    weights = rng.standard_normal((7, 4)) / 2 * [1, 1, 1, 0]
    weights[6] = weights[4] + weights[5]
    X = rng.standard_normal((100, 4)) @ weights.T + rng.standard_normal((100, 7)) * noise**0.5
    X[rng.random(X.shape) < 0.3] = np.nan
    covariance, expected = weights @ weights.T + np.diag(noise), np.zeros(X.shape)
    for i, j in np.argwhere(~np.isnan(X)):
        rest = ~np.isnan(X[i]) & (np.arange(7) != j)
        slopes = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, j])
        expected[i, j] = X[i, j] - slopes @ X[i, rest]
    block, model = DenseBlock.from_array(X, np.arange(100)), FactorModel.standard(weights, noise)
    assert_allclose(ScorePosterior(block, model).leave_one_out()[0], expected, atol=0.1)
