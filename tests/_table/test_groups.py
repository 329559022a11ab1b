import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

from benchmarks import situations
from benchmarks.situations import factor_table, holed
from benchmarks.tables import real_table, to_cells
from rankfill import PCA, PCR, LowRankImputer, SparsePCA
from rankfill._factor.fit import diagonal, full
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import DiagonalCovariances
from rankfill._table import observe
from rankfill._table.blocks import with_weights
from rankfill._table.distributed import observe_collection
from rankfill._table.folds import Folds
from rankfill._table.groups import given_groups, united
from rankfill._table.replicates import find_replicates


def replicates(X, read=observe):
    counts = np.isfinite(X).sum(axis=0).astype(float)
    return find_replicates(read(X), counts, np.nanstd(X, axis=0)).replicates


@pytest.mark.parametrize(
    "options",
    [
        {"times": 0},
        {"times": 3, "own_holes": True, "scatter": 0.3},
        {"times": 3, "own_holes": True, "scatter": 0.7, "grouped": True},
    ],
    ids=str,
)
def test_repeated_rows_cost_little_and_do_not_flatter(options):
    once, often = np.mean(
        [
            [(run.r2, run.cv_r2, run.covered) for run in situations.repeated_rows(seed, **options)]
            for seed in range(3)
        ],
        axis=0,
    )
    assert often[0] > once[0] - 0.05
    assert often[1] < once[1] + 0.07
    assert often[2] > 0.8


def test_three_scans_are_as_good_as_one(real_data):
    X, y = real_table(real_data, "gasoline")
    runs = [situations.repeated_scans(seed, X, y, 2e-4, grouped=False) for seed in range(2)]
    once, often = np.mean([[(r.rmse, r.cv_rmse) for r in pair] for pair in runs], axis=0)
    assert 0.75 * often[0] < often[1]
    assert often[0] < 1.1 * once[0]


@pytest.mark.parametrize(("scatter", "holes"), [(0, 0), (0, 0.3), (0.2, 0.2)])
@pytest.mark.parametrize(
    "read",
    [
        observe,
        lambda X: observe(to_cells(X)),
        lambda X: observe_collection(
            da.from_array(X, ((70, 0, len(X) - 70), -1)), count_rows=True, absent="missing"
        ),
    ],
    ids=["array", "sparse", "dask"],
)
def test_replicates_are_found_wherever_they_stand(read, scatter, holes):
    rng = np.random.default_rng(0)
    samples = rng.permutation(np.repeat(np.arange(80), rng.integers(1, 5, 80)))
    X = factor_table(80, 40, 3, 1.0, rng)[0][samples]
    X = holed(X + scatter * rng.standard_normal(X.shape), holes, rng)
    assert_array_equal(replicates(X, read), pd.factorize(samples)[0])


@pytest.mark.parametrize("seed", range(3))
def test_chance_makes_no_replicates(seed):
    rng = np.random.default_rng(seed)
    for n, d, levels in [(500, 3, 2), (500, 4, 5), (100, 6, 3), (24, 3, 2)]:
        assert replicates(holed(rng.integers(0, levels, (n, d)), 0.1, rng)) is None
    for shape, share in [((200, 2), 0), ((300, 40), 0.3), ((240, 240), 0.9)]:
        assert replicates(holed(factor_table(*shape, 1, 0.0, rng)[0], share, rng)) is None


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_a_weight_is_as_good_as_copies(form):
    rng = np.random.default_rng(0)
    X, times = (
        holed(rng.standard_normal((30, 6)), [0.7, 0.2, 0.2, 0, 0, 0], rng),
        np.arange(30) % 3 + 1,
    )
    known = DiagonalCovariances(np.eye(3), np.full((6, 3), 0.01)) if form == "diagonal" else None
    model = FactorModel.standard(rng.standard_normal((6, 3)), np.full(6, 0.5), known)
    copies = X.repeat(times, axis=0)
    weighted, copied = (
        table.sum(full.statistics, model)
        if form == "full"
        else diagonal.infer_rows(table, model, np.isfinite(copies).mean(axis=0), len(copies))
        for table in (observe(X).apply(with_weights, 1.0 * times), observe(copies))
    )
    for ours, theirs in zip(weighted, copied, strict=True):
        assert_allclose(
            *(s if form == "full" or not isinstance(s, tuple) else s[0] for s in (ours, theirs))
        )


def test_labels_of_any_kind_are_groups_and_a_missing_one_is_none():
    for labels in (["b", "a", None, "b", "", ""], pd.Series([7, 3, np.nan, 7, np.nan, np.nan])):
        assert_array_equal(given_groups(labels, 6), [0, 1, 2, 0, 3, 4])
    assert_array_equal(given_groups(da.from_array(np.array([5, 5, 2]), 2), 3), [0, 0, 1])
    assert_array_equal(
        united(np.array([0, 0, 1, 2, 2]), np.array([0, 1, 1, 2, 3])), [0, 0, 0, 1, 1]
    )
    with pytest.raises(ValueError, match=r"groups has shape.*X has 6 rows"):
        given_groups([1, 2], 6)
    with pytest.warns(UserWarning, match="one group"):
        assert given_groups(["a"] * 6, 6) is None


@pytest.mark.parametrize("n_groups", [2, 3, 17])
def test_folds_keep_groups_whole_and_none_is_empty(n_groups):
    groups = given_groups(np.arange(60) % n_groups, 60)
    folds = Folds.of(observe(np.ones((60, 1))), 3, groups).assign(np.arange(60))
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.unique(folds).size == min(n_groups, 5)


@pytest.fixture(scope="module")
def batches():
    """Each batch has its own offsets and its own target, so only a leak can predict that."""
    rng, groups = np.random.default_rng(0), np.arange(120) % 20
    X = factor_table(120, 60, 2, 1.0, rng)[0] + rng.standard_normal((20, 60))[groups]
    return holed(X, 0.1, rng), rng.standard_normal(20)[groups], groups


@pytest.mark.parametrize("method", ["auto", "soft_impute"])
def test_groups_stop_a_leak(batches, method):
    X, y, groups = batches
    assert PCR(method=method).fit(X, y).cv_r2_ > 0.3
    assert PCR(method=method).fit(X, y, groups=groups).cv_r2_ < 0.15


def test_groups_work_on_sparse_and_dask_input(batches):
    X, y, groups = batches
    expected = PCR().fit(X, y, groups=groups).cv_rmse_
    for table in (to_cells(X), da.from_array(X, (50, -1))):
        assert PCR().fit(table, y, groups=groups).cv_rmse_ == pytest.approx(expected, rel=0.01)


def test_a_few_large_groups_cost_no_accuracy():
    rng, sites = np.random.default_rng(0), np.arange(600) % 3
    truth = factor_table(600, 20, 3, 0.3, rng)[0] + rng.standard_normal((3, 20))[sites]
    X = holed(truth, 0.3, rng)
    fills = (LowRankImputer().fit_transform(X, groups=groups) for groups in (None, sites))
    plain, grouped = (situations.rms(filled - truth) for filled in fills)
    assert grouped < 1.1 * plain


def test_groups_are_routed_unasked(batches):
    X, y, groups = batches
    options = {"cv": GroupKFold(2), "params": {"groups": groups}}
    with config_context(enable_metadata_routing=True):
        steps = make_pipeline(LowRankImputer(), PCA(4), SparsePCA(2), Ridge())
        found = cross_validate(steps, X, y, return_estimator=True, **options)
        assert np.isfinite(cross_val_score(PCR(), X, y, **options)).all()
    assert [step._groups.n_groups for step in found["estimator"][0][:2]] == [10, 10]


def test_replicates_do_not_make_a_sparse_component_of_noise():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 100))
    X[:, :5] += 2 * rng.standard_normal((60, 1))
    chosen = [SparsePCA().fit(table).selected_features_ for table in (X, X.repeat(4, axis=0))]
    assert chosen[1] == chosen[0]


def test_replicates_with_one_target_do_not_shrink_the_standard_errors():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 8))
    y, again = X[:, 0] + rng.standard_normal(60), X.repeat(4, axis=0)
    once = PCR(8).fit(X, y).coef_se_
    assert_allclose(PCR(8).fit(again, y.repeat(4)).coef_se_, once, rtol=0.05)
    measured_anew = again[:, 0] + rng.standard_normal(240)
    assert_allclose(PCR(8).fit(again, measured_anew).coef_se_, once / 2, rtol=0.35)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [LowRankImputer, PCR])
def test_gross_cells_neither_hide_replicates_nor_feign_them(kind):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 12))
    rows += 0.5 * rng.standard_normal(rows.shape)
    thrice = rows[:100].repeat(3, axis=0) + 0.02 * rng.standard_normal(rows.shape)
    are_gross = rng.random(rows.shape) < 0.01
    counts = [
        kind().fit(np.where(are_gross, -999, X), X[:, 0])._groups.n_replicates
        for X in (thrice, rows)
    ]
    assert counts[0] >= 290
    assert counts[1] <= 6
