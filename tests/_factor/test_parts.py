import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from rankfill._distribution.calibration import ErrorDistribution, ScaledF
from rankfill._factor.fit.full import statistics
from rankfill._factor.fit.priors import _trigamma
from rankfill._factor.fit.statistics import row_bound
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._numerics.eigen import top_eigenpairs
from rankfill._table import DenseBlock
from rankfill._table.folds import Folds


def test_lanczos_finds_close_eigenvalues():
    rng = np.random.default_rng(0)
    vectors, values = np.linalg.qr(rng.standard_normal((300, 300))).Q, np.linspace(2, 0, 300)
    matrix = (vectors * values) @ vectors.T
    found, axes = top_eigenpairs(lambda v: matrix @ v, rng.standard_normal((300, 12)), 4, 1e-9)
    assert_allclose(found[:4], values[:4])
    assert_allclose(np.abs(axes[:, :4].T @ vectors[:, :4]), np.eye(4), atol=1e-5)


def test_folds_are_even_and_follow_no_period():
    folds = Folds(5, seed=0).assign(np.arange(5003))
    assert np.ptp(np.bincount(folds)) == 1
    assert np.bincount(folds[::5]).min() > 150


@pytest.fixture
def gaussian():
    rng = np.random.default_rng(0)
    model = FactorModel.standard(rng.standard_normal((7, 4)), rng.uniform(0.1, 1, 7))
    X = np.where(rng.random((25, 7)) < 0.6, rng.standard_normal((25, 7)), np.nan)
    X[:, 0], X[1] = 0.5, X[2] * 2
    X[1, 0] = 1
    return model, X, model.loadings @ model.loadings.T + np.diag(model.noise)


@pytest.mark.parametrize("layout", [lambda block: block, DenseBlock.to_sparse])
def test_inference_is_gaussian_conditioning(gaussian, layout):
    model, X, covariance = gaussian
    posterior = infer(layout(DenseBlock.from_array(X, np.arange(25))), model)
    mean, slopes = model.weights[:, -1], np.arange(7.0)
    for i, row in enumerate(X):
        holes, seen = np.isnan(row), ~np.isnan(row)
        gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, holes]).T
        left = covariance[holes][:, holes] - gain @ covariance[seen][:, holes]
        assert_allclose(posterior.fitted()[i, holes], mean[holes] + gain @ (row - mean)[seen])
        assert_allclose(posterior.variances()[i, holes], np.diag(left))
        expected = slopes[holes] @ left @ slopes[holes]
        assert posterior.hole_variances(slopes)[i] == pytest.approx(expected, abs=1e-9)


def test_with_exact_weights_the_bound_is_the_likelihood(gaussian):
    model, X, covariance = gaussian
    sums = statistics(DenseBlock.from_array(X, np.arange(25)), model)
    expected = sum(
        stats.multivariate_normal.logpdf(row[s], model.weights[s, -1], covariance[s][:, s])
        for row, s in zip(X, ~np.isnan(X), strict=True)
    )
    constant = 0.5 * np.log(2 * np.pi) * sums.counts.sum()
    evidence = row_bound(sums, model)
    assert evidence - constant == pytest.approx(expected)


def test_the_laws_recover_heavy_tails():
    rng = np.random.default_rng(0)
    law = ErrorDistribution.of(2 * rng.standard_t(3, 20_000), np.arange(20_000))
    assert law.half_width(0.99) == pytest.approx(2 * stats.t(3).ppf(0.995), rel=0.1)
    assert ErrorDistribution.of(np.zeros(0), np.arange(0)).half_width(0.9) == pytest.approx(
        stats.norm.ppf(0.95)
    )
    dof = rng.integers(1, 40, 5000).astype(float)
    ratios = ScaledF.of(3 * rng.f(dof, 10), dof)
    assert ratios.scale == pytest.approx(3, rel=0.1)
    assert ratios.denominator_dof == pytest.approx(10, rel=0.3)


def test_trigamma_is_scipys():
    x = np.geomspace(1e-3, 1e8, 500)
    assert_allclose(_trigamma(x), special.polygamma(1, x), rtol=1e-8)
