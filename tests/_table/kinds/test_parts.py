"""The maps of the column stage, against quadrature and plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats

from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import FactorModel
from rankfill._factor.score_side import ScorePosterior
from rankfill._factor.weights import DiagonalCovariances
from rankfill._table import DenseBlock, observe
from rankfill._table.kinds import Category, Transforms
from rankfill._table.kinds.asked import asked_kinds
from rankfill._table.kinds.describe import describe
from rankfill._table.kinds.support import shift_that_keeps_mean

FIRST = np.zeros(1, np.intp)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("middle", "spread"), [(0.5, 0.3), (-3, 1), (2.5, 2), (9, 0.1)])
def test_a_scales_mean_is_that_of_quadrature(side, middle, spread):
    scales = Transforms(*np.array([[side], [4], [-1], [2], [1]], float))

    def back(z):
        return scales.back(np.array([z]), FIRST)[0]

    normal = stats.norm(middle, spread)
    expected = integrate.quad(lambda z: back(z) * normal.pdf(z), *normal.ppf([1e-12, 1 - 1e-12]))[0]
    assert_allclose(
        scales.means(np.array([middle], float), FIRST, np.array([spread])), expected, 1e-6
    )
    assert_allclose(scales.forward(np.array([back(float(middle))]), FIRST), middle)


def test_a_logarithms_mean_is_the_lognormal_one():
    middles, spreads = np.array([-600.0, 0, 3, 600]), np.array([1, 0, 2, 0.5])
    means = Transforms.logarithms(np.ones(1, bool)).means(middles, FIRST, spreads)
    assert_allclose(means, np.exp(middles + spreads**2 / 2))


def test_shifted_draws_keep_their_mean_when_they_are_cut_off():
    means, low, high = np.array([0.3, 1, 1.9]), np.zeros(3), np.array([np.inf, 5, 2])
    normal = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    draws = np.clip(means + shift_that_keeps_mean(low - means, high - means) + normal, low, high)
    assert_allclose(draws.mean(axis=0), means, atol=1e-3)


@pytest.mark.parametrize(
    ("counts", "classes", "n_modelled"),
    [
        ([50, 30, 20], [0, 1, 2], 3),
        ([3, 60, 4, 40], [2, 0, 2, 1], 3),
        ([1, 60, 40], [2, 0, 1], 2),
        ([1, 1], [0, 1], 2),
    ],
)
def test_contrasts_are_white_and_rare_labels_are_pooled(counts, classes, n_modelled):
    category = Category.of(0, np.array(counts, float))
    assert (category.classes.tolist(), category.n_modelled) == (classes, n_modelled)
    contrasts, shares = category.contrasts, category.class_shares
    assert_allclose(shares @ contrasts, 0, atol=1e-12)
    assert_allclose(contrasts.T * shares @ contrasts, np.eye(n_modelled - 1), atol=1e-12)
    assert_array_equal(
        category.memberships(contrasts).argmax(axis=1)[:n_modelled], range(n_modelled)
    )


def test_dense_and_sparse_blocks_get_the_same_working_columns():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([2, 5, 9], 60), rng.lognormal(size=60), rng.choice(4, 60)])
    X[rng.random(X.shape) < 0.3] = np.nan
    asked = asked_kinds({0: "category", 1: "log", 2: "category"}, None, 3)
    coding = describe(observe(X), asked, guess=True).coding
    expected = np.full((60, 6), np.nan)
    expected[:, 2] = np.log(X[:, 1])
    for category in coding.categories:
        for value, row in zip(coding.values_of(category), category.contrasts, strict=True):
            expected[X[:, category.column] == value, coding.span(category)] = row
    block = DenseBlock.from_array(X, np.arange(60))
    for layout in (block, block.to_sparse()):
        assert_allclose(coding.encode(layout).overlay(np.full((60, 6), np.nan)), expected)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_few_whole_values_are_found_across_blocks(as_sparse):
    rng = np.random.default_rng(0)
    early, late = rng.choice([0, 10], 2500), rng.choice([10, 30, 31], 2500)
    X = np.column_stack([np.r_[early, late], np.arange(5000) // 380, np.r_[early, late] + 0.5])
    X = np.tile(X, 10)
    table = observe(
        sparse.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1))) if as_sparse else X
    )
    coding = describe(table, asked_kinds("auto", None, 30), guess=True).coding
    assert len(table.sources) > 1
    assert coding.as_asked()[:3] == [(0, 31), "positive", "positive"]
    assert coding.labels_of(27) == [0, 10, 30, 31]


@pytest.mark.parametrize("side", [ScorePosterior, HolePosterior])
def test_the_holes_covariance_is_the_normal_laws(side):
    rng = np.random.default_rng(0)
    exact = DiagonalCovariances(np.zeros((4, 1)), np.zeros((7, 1)))
    model = FactorModel.standard(rng.standard_normal((7, 4)), rng.uniform(0.1, 1, 7), exact)
    X = np.where(rng.random((12, 7)) < 0.3, np.nan, rng.standard_normal((12, 7)))
    rows, columns = np.arange(0, 12, 2), np.arange(2, 5)
    X[np.ix_(rows, columns)] = np.nan
    found = side(DenseBlock.from_array(X, np.arange(12)), model).hole_covariances(rows, columns)
    joint = model.loadings @ model.loadings.T + np.diag(model.noise)
    for row, ours in zip(rows, found, strict=True):
        seen = ~np.isnan(X[row])
        rest = joint - joint[:, seen] @ np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen])
        assert_allclose(ours, rest[np.ix_(columns, columns)], atol=1e-10)
