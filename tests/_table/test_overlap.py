import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.situations import band, factor_table, filled, holed, rare_range, rms, two_labs
from benchmarks.tables import real_table, to_cells
from rankfill import LowRankImputer, datasets
from rankfill._factor.fit.covariance_selection import CovarianceSelection
from rankfill._factor.model import FactorModel
from rankfill._table import observe
from rankfill._table.overlap import find_overlap


def links_of(seen):
    return find_overlap(observe(np.where(seen, 1.0, np.nan)), seen.sum(axis=0).astype(float))


def simulated(seed, noise=0.3):
    return factor_table(300, 30, 3, noise, np.random.default_rng(seed))[0]


@pytest.mark.parametrize("d", [12, 1500])
def test_two_labs_are_named_with_their_shared_columns(d):
    seen = two_labs((200, d), 2) & datasets.rate_mask((200, d), 0.8)
    links = links_of(seen)
    assert [list(group) for group in links.groups()] == [
        list(range(d // 2 - 1)),
        list(range(d // 2 + 1, d)),
    ]
    assert links.n_shared() == 2


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5, [0.19, 0.01] * 100])
def test_random_holes_keep_no_columns_apart(rate):
    assert links_of(datasets.rate_mask((300, 200), rate)) is None


@pytest.mark.parametrize("seen", [two_labs((200, 12), 2), band((200, 12), 4)], ids=["labs", "band"])
def test_the_completion_is_that_of_largest_determinant(seen):
    """That one agrees where columns meet, and its inverse is zero where they do not."""
    loadings, links = np.random.default_rng(0).standard_normal((12, 3)), links_of(seen)
    order = np.argsort(links.classes, kind="stable")
    found = CovarianceSelection(links, 1.0)._completed(
        loadings[order], links.classes[order]
    ) + np.eye(12)
    apart = links.apart[np.ix_(links.classes[order], links.classes[order])]
    assert_allclose(found[~apart], (loadings[order] @ loadings[order].T + np.eye(12))[~apart])
    assert_allclose(np.linalg.inv(found)[apart], 0, atol=1e-12)


def test_untying_keeps_what_each_lab_has_shown():
    weights = np.random.default_rng(0).standard_normal((40, 4))
    model = FactorModel.standard(weights, np.full(40, 0.01))
    untied = CovarianceSelection(links_of(two_labs((200, 40), 0)), 0.1)(model)
    covariance, expected = untied.loadings @ untied.loadings.T, weights[:, :3] @ weights[:, :3].T
    expected[:20, 20:] = expected[20:, :20] = 0
    assert_allclose(covariance, expected, atol=1e-9)
    assert_allclose(untied.weights[:, -1], weights[:, -1])


@pytest.mark.parametrize(
    ("mask", "size"), [(two_labs, 0), (two_labs, 1), (two_labs, 3), (band, 3), (band, 4)]
)
def test_weak_links_give_no_false_fill_interval_or_figure(mask, size):
    runs = [filled(simulated(seed), mask((300, 30), size)) for seed in range(3)]
    assert all(run.rmse < 1.1 * run.of_means and run.warned for run in runs)
    assert np.isnan([run.claimed for run in runs]).all()
    assert np.mean([run.covered for run in runs]) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_eight_shared_columns_tie_three_components(seed):
    truth, seen = simulated(seed), two_labs((300, 30), 8)
    errors = LowRankImputer().fit_transform(np.where(seen, truth, np.nan)) - truth
    assert rms(errors[~seen]) < 1.25 * 0.3
    assert not filled(truth, seen).warned


def test_two_labs_on_crime(real_data):
    X = real_table(real_data, "crime")[0][::4, :60]
    run = filled(X, two_labs(X.shape, 3))
    assert run.rmse < run.of_means
    assert run.covered > 0.8
    assert run.warned


def test_a_range_of_a_spectrum_that_few_rows_have(real_data):
    X = real_table(real_data, "tecator")[0]
    run = filled(X[np.random.default_rng(0).permutation(215)], rare_range(X.shape, 20))
    assert run.covered > 0.8
    assert 0.5 < run.claimed / run.rmse < 2
    assert run.warned


@pytest.mark.filterwarnings("ignore:.*together")
def test_sparse_and_dask_input_are_untied_alike():
    X = np.where(two_labs((300, 30), 1), simulated(0), np.nan)
    expected = LowRankImputer().fit_transform(X)
    for table in (to_cells(X), da.from_array(X, ((100, 0, 200), -1))):
        assert_allclose(LowRankImputer().fit(table).transform(X), expected, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_fill_error_is_that_of_a_few_long_gaps(seed):
    rng = np.random.default_rng(0)
    truth = np.cumsum(rng.standard_normal((300, 30)), axis=1) + 5 * rng.standard_normal((300, 1))
    X = holed(truth, 0.002, rng)
    X[:20, :24] = np.nan
    imputer = LowRankImputer(random_state=seed).fit(X)
    errors = ((imputer.transform(X) - truth) / truth.std(axis=0))[np.isnan(X)]
    assert imputer.heldout_rmse_ == pytest.approx(rms(errors), rel=0.3)
