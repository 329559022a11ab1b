import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler

from rankfill import PCA, SparsePCA, datasets


@pytest.mark.parametrize("shape", [(90, 12), (25, 300), (200, 150)])
@pytest.mark.parametrize("count", ["auto", 2, 9])
@pytest.mark.parametrize("scale", [False, True])
def test_equals_scikit_learn_on_a_complete_table(holed_problem, shape, count, scale):
    X = holed_problem(*shape, noise=0.3).full
    ours = PCA(count, scale=scale).fit(X)
    plain = StandardScaler(with_std=scale).fit(X)
    theirs = decomposition.PCA(ours.n_components_, svd_solver="full").fit(plain.transform(X))
    assert_allclose(ours.components_, theirs.components_, atol=1e-7)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    scores = theirs.transform(plain.transform(X))
    assert_allclose(ours.transform(X), scores, atol=1e-6)
    restored = plain.inverse_transform(theirs.inverse_transform(scores))
    assert_allclose(ours.inverse_transform(scores), restored, atol=1e-6)


def test_without_centring_it_is_the_svd(holed_problem):
    X = holed_problem().full
    pca = PCA(3, center=False).fit(X)
    assert_allclose(np.abs(pca.components_), np.abs(np.linalg.svd(X)[2][:3]), atol=1e-8)
    assert not pca.mean_.any()


@pytest.mark.parametrize("d", [12, 80])
def test_components_are_those_of_the_expected_covariance(holed_problem, d):
    X = holed_problem(70, d, noise=0.5, rate=0.2).X
    pca = PCA(3, tol=1e-8).fit(X)
    model = pca._model
    loadings, scatter = model.factors.loadings * model.units.scale[:, None], np.zeros((d, d))
    from_weights = model.factors.covariances.lower / model.factors.noise[:, None]
    lower = np.tril_indices(pca.rank_ + 1)
    for row in X - pca.mean_:
        seen = ~np.isnan(row)
        doubt = np.zeros((pca.rank_ + 1, pca.rank_ + 1))
        doubt[lower] = doubt.T[lower] = from_weights[seen].sum(axis=0)
        pulls = loadings[seen].T / pca.noise_[seen] ** 2
        spread = np.linalg.inv(np.eye(pca.rank_) + pulls @ loadings[seen] + doubt[:-1, :-1])
        filled = np.where(seen, row, loadings @ spread @ (pulls @ row[seen] - doubt[-1, :-1]))
        unknown = loadings @ spread @ loadings.T + np.diag(pca.noise_**2)
        scatter += np.outer(filled, filled) + unknown * np.outer(~seen, ~seen)
    values, vectors = np.linalg.eigh(scatter / 69)
    assert_allclose(pca.explained_variance_, values[:-4:-1], rtol=1e-6)
    assert_allclose(pca.explained_variance_ratio_, values[:-4:-1] / values.sum(), rtol=1e-6)
    assert_allclose(np.abs(pca.components_), np.abs(vectors.T[:-4:-1]), atol=1e-6)


@pytest.mark.parametrize(
    ("method", "survives"),
    [("auto", True), ("sdp", True), ("soft_impute", True), ("factorized", True), ("hsvt", False)],
)
def test_only_hsvt_loses_the_subspace_under_a_block(method, survives):
    noisy, truth = datasets.low_rank((100, 100), 3, noise=0.05)
    pca = PCA(3, method=method).fit(np.where(datasets.uneven_mask(noisy.shape), noisy, np.nan))
    angle = subspace_angles(pca.components_.T, np.linalg.svd(truth)[2][:3].T).max()
    assert (angle < 0.1) == survives
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-9)
    assert 0.5 < pca.explained_variance_ratio_.sum() <= 1 + 1e-12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [PCA(2), SparsePCA(2, n_nonzero=3)], ids=str)
def test_variances_are_right_up_to_a_floats_range_and_named_beyond(holed_problem, model):
    X = holed_problem().X
    variances, shares = model.fit(X).explained_variance_, model.explained_variance_ratio_
    assert_allclose(model.fit(X * 2.0**505).explained_variance_ / 2.0**1010, variances)
    with pytest.warns(UserWarning, match="too large for a float.*smaller units"):
        model.fit(X * 2.0**520)
    assert_allclose(model.explained_variance_ratio_, shares)


def test_scores_of_the_wrong_width_are_refused(holed_problem):
    with pytest.raises(ValueError, match="3 columns, but there are 2"):
        PCA(2).fit(holed_problem().X).inverse_transform(np.ones((4, 3)))


def test_columns_are_scaled_by_their_true_spread_under_uneven_holes():
    noisy, _ = datasets.low_rank((200, 40), 2, noise=0.05)
    holed = np.where(datasets.largest_values_mask(noisy, rate=0.3), noisy, np.nan)
    assert not np.allclose(np.nanstd(holed, axis=0), noisy.std(axis=0), rtol=0.1)
    found, true = PCA(2, scale=True).fit(holed).scale_, noisy.std(axis=0)
    assert_allclose(found, true, rtol=0.1)
    # The noise in its holes, which no fit can see, is a large part of the weakest column.
    strong = true > true.min()
    assert_allclose(found[strong], true[strong], rtol=0.05)
