"""What SparsePCA finds, against planted components and independent solvers."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from rankfill import SparsePCA
from rankfill.covariance import debiased_covariance, pairwise_covariance
from rankfill.datasets import rate_mask, uneven_mask
from rankfill.sketch import hybrid_sketch, threshold_sketch

METHODS = ["auto", "pairwise", "debiased"]


def planted(shape, sizes, strengths, seed=0):
    """Return a table of covariance I + Σ strength·θθᵀ, and the θ as rows."""
    rng = np.random.default_rng(seed)
    truth = np.zeros((len(sizes), shape[1]))
    supports = np.split(rng.permutation(shape[1]), np.cumsum(sizes))
    for row, support in zip(truth, supports, strict=False):
        row[support] = rng.choice([-1, 1], len(support)) / np.sqrt(len(support))
    scores = rng.standard_normal((shape[0], len(sizes))) * np.sqrt(strengths)
    return scores @ truth + rng.standard_normal(shape), truth


def hidden(X, rate, seed=0):
    return np.where(rate_mask(X.shape, rate, random_state=seed), X, np.nan)


def loss(model, truth):
    return 2 - 2 * (model.components_[0] @ truth[0]) ** 2


def exhaustive(cov, size):
    supports = np.array(list(combinations(range(len(cov)), size)))
    return np.linalg.eigvalsh(cov[supports[:, :, None], supports[:, None, :]])[:, -1].max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(60, 7), (12, 40), (9, 600)])
@pytest.mark.parametrize("scale", [False, True])
def test_with_every_column_allowed_it_is_pca(method, shape, scale):
    X = planted(shape, [3, 2], [9, 4])[0] * np.linspace(1, 3, shape[1]) + 5
    model = SparsePCA(3, n_nonzero=shape[1], method=method, scale=scale).fit(X)
    prepared = StandardScaler(with_std=scale).fit_transform(X)
    peer = PCA(3, svd_solver="full").fit(prepared)
    assert_allclose(model.components_, peer.components_, atol=1e-7)
    assert_allclose(model.explained_variance_, peer.explained_variance_)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    assert_allclose(model.transform(X), peer.transform(prepared), atol=1e-6)


@pytest.mark.parametrize(
    ("method", "estimate"), [("debiased", debiased_covariance), ("pairwise", pairwise_covariance)]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_published_estimators_maximise_their_covariance(method, estimate, seed):
    X = hidden(planted((50, 10), [4], [2], seed)[0], 0.6, seed)
    cov = estimate(X, center=False)
    optima = np.array([exhaustive(cov, size) for size in range(1, 11)])
    model = SparsePCA(n_nonzero=4, method=method, center=False).fit(X)
    assert model.explained_variance_[0] == pytest.approx(optima[3])
    model = SparsePCA(penalty=0.2, method=method, center=False).fit(X)
    assert model.penalty_ == pytest.approx(0.2)
    assert model.n_nonzero_[0] == (optima - 0.2 * np.arange(1, 11)).argmax() + 1
    assert model.explained_variance_[0] == pytest.approx(optima[model.n_nonzero_[0] - 1])


def test_the_data_driven_penalty_follows_its_formula_and_finds_the_columns():
    X, truth = planted((1000, 60), [5], [5])
    X = hidden(X, 0.6)
    model = SparsePCA(penalty="auto", method="debiased", center=False).fit(X)
    second, first = np.linalg.eigvalsh(debiased_covariance(X, center=False))[-2:]
    rule = first**2 / (first - second) * np.log(np.e * 60) / (np.isfinite(X).mean() ** 2 * 1000)
    assert model.penalty_ == pytest.approx(0.2 * rule)
    assert_array_equal(model.components_ != 0, truth != 0)


def test_a_block_breaks_one_rate_and_the_refit_beats_its_start():
    losses = []
    for seed in range(4):
        X, truth = planted((400, 100), [10], [5], seed)
        X[~uneven_mask(X.shape, random_state=seed)] = np.nan
        losses.append([loss(SparsePCA(n_nonzero=10, method=m).fit(X), truth) for m in METHODS])
    refitted, pairwise, debiased = np.mean(losses, axis=0)
    assert refitted < min(0.04, pairwise)
    assert debiased > 0.3


@pytest.mark.parametrize("seed", range(3))
def test_thinly_seen_columns_do_not_win_by_chance(seed):
    X, truth = planted((60, 1500), [8], [24], seed)
    # One wild row makes all columns that hold it look alike, if they hold few others.
    X[0, truth[0] == 0] = 6
    X[:, truth[0] == 0] = hidden(X, 0.3, seed)[:, truth[0] == 0]
    model = SparsePCA(n_nonzero=8, scale=True).fit(X)
    assert np.count_nonzero(model.components_ * truth) >= 6


@pytest.mark.parametrize("rate", [1.0, 0.7])
def test_held_out_rows_find_each_components_size(rate):
    extra = []
    for seed in range(5):
        X, truth = planted((600, 40), [8, 3], [12, 5], seed)
        model = SparsePCA(2).fit(hidden(X, rate, seed))
        assert model.components_[truth != 0].all()
        extra.append(model.n_nonzero_.sum() - 11)
    # Held-out rows let a column of noise in now and then.
    assert np.median(extra) == 0
    assert max(extra) <= 2
    assert np.isnan(model.penalty_)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("objective", ["trace", "adjusted"])
def test_several_components_are_orthonormal_and_named(method, objective):
    X, truth = planted((400, 20), [5, 3, 2], [16, 8, 4])
    frame = pd.DataFrame(hidden(X, 0.8)).add_prefix("gene ")
    model = SparsePCA(3, n_nonzero=[5, 3, 2], method=method, objective=objective).fit(frame)
    assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-9)
    assert model.n_nonzero_.tolist() == [5, 3, 2]
    for names, row, true in zip(model.selected_features_, model.components_, truth, strict=True):
        assert set(names) == set(frame.columns[true != 0])
        assert (np.diff(np.abs(row[frame.columns.get_indexer(names)])) <= 0).all()


def test_explained_variance_is_adjusted_for_correlated_scores():
    X = planted((80, 12), [8], [20])[0]
    model = SparsePCA(2, n_nonzero=4).fit(X)
    scores = model.transform(X)
    expected = np.linalg.qr(scores, mode="r").diagonal() ** 2 / 79
    assert expected[1] < scores[:, 1].var() / 2
    assert_allclose(model.explained_variance_, expected)
    assert_allclose(model.explained_variance_ratio_, expected / X.var(axis=0, ddof=1).sum())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("training_rate", [1.0, 0.6])
def test_scores_of_rows_with_holes_are_near_the_best_possible(method, training_rate):
    X, truth = planted((900, 25), [6], [30])
    model = SparsePCA(n_nonzero=6, method=method).fit(hidden(X[:700] + 10, training_rate))
    cov, new = np.eye(25) + 30 * truth.T @ truth, hidden(X[700:], 0.5, seed=1)
    seen = np.isfinite(new)
    expected = [
        cov[:, s] @ np.linalg.solve(cov[s][:, s], x[s]) for x, s in zip(new, seen, strict=True)
    ]
    complete = model.transform(X[700:] + 10)

    def error(rows):
        return np.linalg.norm(model.transform(np.add(rows, 10)) - complete)

    assert error(new) < 1.1 * error(expected) < 0.7 * error(np.nan_to_num(new))


def test_the_refit_corrects_means_that_the_holes_bias():
    X, truth = planted((1500, 12), [6], [30])
    first, second = np.flatnonzero(truth[0])[:2]
    X[X[:, second] > 0, first] = np.nan
    assert abs(np.nanmean(X[:, first])) > 1.3
    assert abs(SparsePCA(n_nonzero=6).fit(X).mean_[first]) < 0.25


@pytest.mark.parametrize("scale", [False, True])
def test_inverse_transform_returns_rows_that_lie_on_the_components(scale):
    rng = np.random.default_rng(0)
    X = np.outer(rng.standard_normal(20), [3, 0, -4, 0, 1]) + np.arange(5)
    model = SparsePCA(n_nonzero=3, scale=scale).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)
    with pytest.raises(ValueError, match="1 column"):
        model.inverse_transform(X)


@pytest.mark.parametrize("method", METHODS)
def test_stored_cells_are_the_observed_ones(method):
    X = hidden(planted((150, 15), [4], [9])[0].round(), 0.6)
    cells = sparse.coo_array((X[np.isfinite(X)], np.nonzero(np.isfinite(X))), shape=X.shape)
    assert (cells.data == 0).any()
    dense, stored = (SparsePCA(2, n_nonzero=4, method=method).fit(given) for given in (X, cells))
    assert_allclose(stored.components_, dense.components_, atol=1e-3)
    assert_allclose(stored.transform(cells), dense.transform(X), atol=1e-2)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("holes", [False, True])
def test_absent_cells_as_zeros_give_what_the_dense_table_gives(center, scale, holes):
    X = np.maximum(planted((80, 12), [4], [9])[0], 0)
    X[:, 0], X[:, 1] = X[:, 0] + 1e6 * center, 0
    X = hidden(X, 0.9) if holes else X
    options = {"n_components": 2, "center": center, "scale": scale}
    dense = SparsePCA(**options).fit(X)
    stored = SparsePCA(absent="zero", **options).fit(sparse.csr_array(X))
    assert_allclose(stored.components_, dense.components_, atol=1e-7)
    assert_allclose(stored.explained_variance_ratio_, dense.explained_variance_ratio_)
    assert_allclose(stored.transform(sparse.csr_array(X)), dense.transform(X), atol=1e-6)


@pytest.mark.parametrize("draw", [hybrid_sketch, threshold_sketch])
def test_a_sketch_is_searched_through_its_corrected_gram_matrix(draw):
    frame = pd.DataFrame(planted((200, 10), [4], [9])[0]).add_prefix("c")
    sketch = draw(frame, budget=0.3)
    model = SparsePCA(n_nonzero=4, center=False).fit(sketch)
    assert model.explained_variance_[0] == pytest.approx(exhaustive(sketch.gram(), 4) / 200)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert_allclose(model.transform(frame), frame @ model.components_.T)
    assert_allclose(model.transform(sketch), sketch.matrix @ model.components_.T)
    with pytest.raises(ValueError, match="center=False"):
        SparsePCA().fit(sketch)


def test_a_small_sketch_of_digits_keeps_most_of_the_variance():
    X = load_digits().data
    X -= X.mean(axis=0)

    def variance(given):
        return np.var(X @ SparsePCA(n_nonzero=10, center=False).fit(given).components_[0])

    kept = [variance(hybrid_sketch(X, 0.09, random_state=seed)) for seed in range(10)]
    assert 0.9 <= np.mean(kept) / variance(X) < 1


def peak_bytes(model, X):
    tracemalloc.start()
    try:
        model.fit_transform(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(30, 8000), (8000, 12)])
def test_no_square_of_the_long_side(method, shape):
    X, truth = planted(shape, [5], [100])
    X = hidden(X, 0.9)
    model = SparsePCA(n_nonzero=5, method=method).fit(X[:30, :12])
    assert peak_bytes(model, X) < 8000**2 * 8 / 8
    assert loss(model, truth) < 0.1


@pytest.mark.filterwarnings("ignore:No value is observed", "ignore:The columns fall")
@pytest.mark.parametrize("kind", ["holes", "zeros", "sketch"])
def test_sparse_input_is_never_made_dense(kind):
    rng = np.random.default_rng(0)
    n, d = 20_000, 6000
    X = sparse.random_array((n, d), density=5e-4, rng=rng, data_sampler=rng.standard_normal).tolil()
    X[:500, 10:14] = 5 * rng.standard_normal((500, 1))
    X = hybrid_sketch(X, 3e-4) if kind == "sketch" else X.tocsr()
    absent = "zero" if kind == "zeros" else "missing"
    model = SparsePCA(n_nonzero=4, center=kind != "sketch", absent=absent)
    assert peak_bytes(model, X) < n * d * 8 / 8
    assert set(model.selected_features_[0]) == {"x10", "x11", "x12", "x13"}
