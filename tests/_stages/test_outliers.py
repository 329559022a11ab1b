from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, SparsePCA, datasets, load, save

CASES = Path(__file__).parents[1] / "cases"


def tables(seed, shape=(400, 20), share=0.02):
    """Return a table, that with holes, that with cells moved by 5 to 100 s.d., and those cells."""
    rng = np.random.default_rng([seed, 1])
    full = datasets.low_rank(shape, 3, noise=0.2, random_state=seed)[0]
    clean = np.where(rng.random(shape) < 0.2, np.nan, full)
    moved = (rng.random(shape) < share) & ~np.isnan(clean)
    moves = 5 * 20 ** rng.random(shape) * rng.choice([-1, 1], shape) * full.std(axis=0)
    return full, clean, clean + moved * moves, moved


def sine(model, full):
    basis = np.linalg.svd(full - full.mean(axis=0), full_matrices=False).Vh[:3]
    return np.sin(linalg.subspace_angles(model.components_.T, basis.T)).max()


@pytest.mark.parametrize("seed", range(3))
def test_wrong_cells_are_named_kept_and_spoil_no_fill(seed):
    full, clean, dirty, moved = tables(seed)
    holes, model = np.isnan(clean), LowRankImputer().fit(dirty)
    filled, found = model.transform(dirty), model.diagnose(dirty)
    best = (LowRankImputer().fit_transform(clean) - full)[holes].std()
    assert (filled - full)[holes].std() < 1.1 * best
    assert_array_equal(filled[~holes], dirty[~holes])
    assert found.wrong_cells[moved].mean() > 0.95
    assert found.wrong_cells[~moved].mean() < 0.002
    assert (found.expected - full)[moved & found.wrong_cells].std() < 1.5 * best
    assert (LowRankImputer(robust=False).fit_transform(dirty) - full)[holes].std() > 2 * best


def test_a_new_row_is_screened_after_a_clean_fit_and_an_extreme_one_stays():
    full, clean, _, _ = tables(0)
    model, row = LowRankImputer().fit(clean), full[:1].copy()
    row[0, :2] = np.nan, 1e9
    assert_allclose(model.transform(row)[0, 0], full[0, 0], atol=0.8)
    extreme = 8 * model.denoise(full[:20])
    assert not model.diagnose(extreme).wrong_cells.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_common_second_state_is_data_and_a_common_code_is_not(seed):
    X, rng = tables(seed, (600, 12))[0], np.random.default_rng(seed)
    often = rng.random(X.shape) < 0.25
    X[:, 0] = np.maximum(X[:, 0] - np.quantile(X[:, 0], 0.49), 0)
    X[:, 1] = np.where(often[:, 1], 5 + X[:, 1], rng.normal(0, 0.01, 600))
    X[:, 2] = np.where(often[:, 2], 0, 100 + X[:, 2])
    X[often[:, 3], 3] = -999
    X[:4, :3] += 1e4 * np.eye(4, 3)
    named = LowRankImputer().fit(X).diagnose(X).wrong_cells
    assert named.diagonal()[:3].all()
    assert named[4:, :3].mean() < 0.002
    assert named[often[:, 3], 3].all()


@pytest.mark.parametrize("seed", range(2))
def test_predictions_survive_wrong_cells_and_targets(seed):
    full, clean, dirty, _ = tables(seed)
    y = full[:, :6].sum(axis=1)
    typed = y + 100 * (np.arange(400) == 7)
    model, plain = PCR().fit(dirty[:300], typed[:300]), PCR().fit(clean[:300], y[:300])
    assert (model.robust_, plain.robust_) == (True, False)
    assert 7 in model.unusual_targets_
    assert model.score(dirty[300:], y[300:]) > plain.score(clean[300:], y[300:]) - 0.02
    assert LowRankClassifier().fit(dirty[:300], y[:300] > 0).score(dirty[300:], y[300:] > 0) > 0.85


@pytest.mark.parametrize("fault", ["cells", "noisy rows", "shifted rows"])
@pytest.mark.parametrize("seed", range(2))
def test_components_describe_the_majority(fault, seed):
    full, clean, dirty, _ = tables(seed, (300, 40), 0.1)
    if fault != "cells":
        shape = (30, 40) if fault == "noisy rows" else 40
        dirty = clean.copy()
        dirty[::10] += 5 * np.random.default_rng(seed).standard_normal(shape)
    assert sine(PCA(3, robust=True).fit(dirty), full) < 0.06
    assert sine(PCA(3, robust=False).fit(dirty), full) > 0.2


def test_a_small_group_of_like_rows_is_data_for_the_imputer():
    X = tables(0)[1]
    X[::10] += 3 * np.random.default_rng(0).standard_normal(20)
    assert LowRankImputer().fit(X).diagnose(X).wrong_cells.mean() < 0.002


def test_sparse_pca_finds_its_spike_and_warns_unless_asked():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 60)) + rng.standard_normal((300, 1)) * (np.arange(60) < 6)
    X += 30 * rng.standard_normal(X.shape) * (rng.random(X.shape) < 0.1)
    assert SparsePCA(n_nonzero=6, robust=True).fit(X).components_[0, :6].all()
    for model in (SparsePCA(n_nonzero=6), PCA(2)):
        with pytest.warns(UserWarning, match="robust=True"):
            assert not model.fit(X).robust_


def test_rain_is_not_wrong():
    rain = pd.read_csv(CASES / "rain.csv", index_col=0)
    assert LowRankImputer().fit(rain).diagnose(rain).wrong_cells.mean() < 0.001


@pytest.mark.parametrize("form", ["sparse", "dask"])
def test_every_form_and_a_saved_model_agree(form, tmp_path):
    full, _, dirty, _ = tables(0)
    y, seen = full[:, 0] + 100 * (np.arange(400) == 7), ~np.isnan(dirty)
    if form == "sparse":
        X, target = sparse.csr_array((dirty[seen], np.nonzero(seen))), y
    else:
        X, target = da.from_array(dirty, chunks=(150, -1)), da.from_array(y, chunks=150)
    save(PCR().fit(X, target), tmp_path / "model")
    predicted = np.asarray(load(tmp_path / "model").predict(X))
    assert_allclose(predicted, PCR().fit(dirty, y).predict(dirty), atol=1e-3)


@pytest.mark.parametrize("share_of_zeros", [0.45, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_a_pile_of_zeros_hides_no_wrong_cell(share_of_zeros, seed):
    rng = np.random.default_rng(seed)
    X = datasets.low_rank((800, 8), rank=2, noise=0.5, random_state=seed)[0]
    X[:, 0] = rng.uniform(20, 200, 800) * (rng.random(800) > share_of_zeros)
    X[:, 1] = rng.random(800) < 0.3
    sizes = rng.uniform(20, 90, (16, 8)) * (-1) ** np.arange(16)[:, None] * X.std(axis=0)
    for j in range(8):
        X[16 * j : 16 * j + 16, j] += sizes[:, j]
    wrong = LowRankImputer().fit(X).diagnose(X).wrong_cells
    assert wrong[:16, 0].all()
    assert wrong[16:32, 1].all()
    assert wrong[128:].mean() < 0.001


@pytest.mark.parametrize("seed", range(3))
def test_outliers_do_not_mask_each_other_in_one_column_of_very_many(seed):
    full, clean, _, _ = tables(seed, (80, 1500))
    rows = np.flatnonzero(~np.isnan(clean[:, 0]))[:4]
    clean[rows, 0] += np.array([300, -40, 12, -6]) * full[:, 0].std()
    assert LowRankImputer().fit(clean).diagnose(clean).wrong_cells[rows, 0].all()
