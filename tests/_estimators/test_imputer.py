import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rankfill import LowRankImputer, datasets


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("method", ["auto", "sdp", "soft_impute", "factorized"])
def test_finds_the_rank_the_noise_and_the_fills(holed_problem, method):
    problem = holed_problem(200, 30)
    imputer = LowRankImputer(method=method)
    filled, holes = imputer.fit_transform(problem.X), np.isnan(problem.X)
    assert imputer.n_components_ == 3
    assert np.median(imputer.noise_ / problem.sizes) == pytest.approx(0.05, rel=0.2)
    assert_array_equal(filled[~holes], problem.X[~holes])
    error = rms(((filled - problem.full) / problem.full.std(axis=0))[holes])
    assert rms(((filled - problem.full) / problem.sizes)[holes]) < 0.07
    assert imputer.heldout_rmse_ == pytest.approx(error, rel=0.3)
    assert imputer.heldout_baseline_rmse_ == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("condition", "noise"), [(1, 0.01), (100, 0.001)])
def test_error_is_near_what_the_data_allow(condition, noise):
    noisy, truth = datasets.low_rank((150, 150), 3, condition=condition, noise=noise)
    seen = datasets.diagonal_blocks_mask(noisy.shape, rate=0.15)
    holed = np.where(seen, noisy, np.nan)
    allowed = noise * np.sqrt(3 * 300 / seen.sum())
    assert rms(LowRankImputer().fit(holed).denoise(holed) - truth) < 1.5 * allowed


def test_the_rank_grows_with_the_data_unless_it_is_capped():
    noisy, _ = datasets.low_rank((300, 120), 28, noise=0.05)
    holed = np.where(datasets.rate_mask(noisy.shape, 0.7), noisy, np.nan)
    assert LowRankImputer().fit(holed).rank_ == 28
    assert LowRankImputer(max_rank=20).fit(holed).rank_ == 20
    assert LowRankImputer(18).fit(holed).rank_ == 18


def test_noise_is_learned_per_column():
    rng = np.random.default_rng(0)
    noise = np.geomspace(0.02, 1, 30)
    X = datasets.low_rank((600, 30), 3)[1] + noise * rng.standard_normal((600, 30))
    X[rng.random(X.shape) < 0.3] = np.nan
    assert_allclose(LowRankImputer().fit(X).noise_, noise, rtol=0.3)


@pytest.mark.parametrize("method", ["auto", "sdp", "soft_impute", "factorized"])
def test_means_are_right_where_large_values_are_revealed(method):
    noisy, truth = datasets.low_rank((150, 60), 2, noise=0.01)
    holed = np.where(datasets.largest_values_mask(noisy, rate=0.3), noisy + 5, np.nan)
    imputer = LowRankImputer(2, method=method).fit(holed)
    means = truth.mean(axis=0) + 5
    assert rms(np.nanmean(holed, axis=0) - means) > 0.3
    assert rms(imputer.mean_ - means) < 0.02
    assert rms(imputer.denoise(holed) - truth - 5) < 0.02


def test_exact_data_are_completed_exactly():
    truth = datasets.low_rank((80, 40), 3)[1]
    holed = np.where(datasets.uneven_mask(truth.shape), truth, np.nan)
    assert_allclose(LowRankImputer().fit_transform(holed), truth, atol=1e-4)


def test_each_column_may_have_its_own_units(holed_problem):
    X, units = holed_problem().X, 2.0 ** np.arange(-80, 80, 10)
    expected = LowRankImputer().fit_transform(X)
    assert_allclose(LowRankImputer().fit_transform(X * units) / units, expected, atol=1e-8)


@pytest.fixture(scope="module")
def thin_and_full_rows():
    noisy, _ = datasets.low_rank((1600, 40), 4, noise=0.3)
    rates = np.resize([0.1, 0.8], (1600, 1))
    holed = np.where(datasets.rate_mask(noisy.shape, rates), noisy, np.nan)
    return LowRankImputer().fit(holed[:600]), holed[600:], noisy[600:]


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_and_widen_for_thin_rows(thin_and_full_rows, level):
    imputer, holed, noisy = thin_and_full_rows
    (lower, upper), holes = imputer.interval(holed, level), np.isnan(holed)
    covered, widths = (lower <= noisy) & (noisy <= upper), upper - lower
    thin, full = np.s_[::2], np.s_[1::2]
    for rows in (thin, full):
        assert covered[rows][holes[rows]].mean() == pytest.approx(level, abs=0.03)
    assert widths[thin][holes[thin]].mean() > 1.5 * widths[full][holes[full]].mean()
    assert_array_equal(lower[~holes], holed[~holes])
    with pytest.raises(ValueError, match="level=90"):
        imputer.interval(holed, 90)


def test_draws_spread_as_the_truth_does(thin_and_full_rows):
    imputer, holed, noisy = thin_and_full_rows
    holed, noisy = holed[:200], noisy[:200]
    draws, holes = imputer.sample(holed, 40), np.isnan(holed)
    assert draws.shape == (40, 200, 40)
    assert (draws[:, ~holes] == holed[~holes]).all()
    errors = (draws.mean(axis=0) - noisy)[holes] / draws.std(axis=0, ddof=1)[holes]
    assert rms(errors) == pytest.approx(1, abs=0.12)
    # The cells of a row share its scores, so their sum varies far more than independent ones would.
    along = (draws[:, ::2] - draws[:, ::2].mean(axis=0)) @ np.linalg.svd(noisy)[2][0]
    assert along.var() > 3 * draws[:, ::2].var(axis=0).mean()
    assert_array_equal(imputer.sample(holed, 2), imputer.sample(holed, 2))
    assert not np.array_equal(imputer.sample(holed, 2), imputer.sample(holed, 2, random_state=1))


def test_diagnosis_flags_the_right_rows_and_cells(thin_and_full_rows):
    imputer, holed, _ = thin_and_full_rows
    usual = imputer.diagnose(holed, 0.95)
    for rows in (np.s_[::2], np.s_[1::2]):
        assert (usual.t2 > usual.t2_limit)[rows].mean() == pytest.approx(0.05, abs=0.035)
        assert (usual.residual > usual.residual_limit)[rows].mean() == pytest.approx(0.05, abs=0.04)
    assert_allclose(usual.t2_contributions.sum(axis=1), usual.t2, atol=1e-8)
    assert_allclose(usual.residual_contributions.sum(axis=1), usual.residual)
    assert_allclose(usual.share_observed, (~np.isnan(holed)).mean(axis=1))

    wrong_cell, extreme = holed[1].copy(), 4 * imputer.denoise(holed[1:2])[0]
    wrong_cell[5] = 8
    found = imputer.diagnose(np.array([wrong_cell, extreme]))
    assert found.unusual.all()
    assert list(found.residual > found.residual_limit) == [True, False]
    assert found.residual_contributions[0].argmax() == 5


def test_chosen_cells_equal_the_dense_result(holed_problem):
    X = holed_problem(2500, 8).X
    X[:, 3] = 2.0
    imputer, rng = LowRankImputer().fit(X), np.random.default_rng(0)
    rows, cols = rng.integers(-2500, 2500, (30, 20)), rng.integers(0, 8, (30, 20))
    assert_allclose(imputer.at(X, rows, cols), imputer.transform(X)[rows, cols])
    assert imputer.at(X, [], []).shape == (0,)
    with pytest.raises(ValueError, match="cols is not valid"):
        imputer.at(X, [0], [8])


def test_a_dense_result_beyond_memory_is_refused_at_once():
    cells = np.arange(1.0, 4), ([0, 1, 2], [0, 1, 2])
    with pytest.raises(ValueError, match=r"GiB.*\.at\(X, rows, cols\)"):
        LowRankImputer().fit_transform(sparse.coo_array(cells, shape=(10**6, 10**7)))


def test_fertility_is_filled(real_data):
    frame = pd.read_csv(real_data / "fertility.csv").select_dtypes("number")
    with pytest.warns(UserWarning, match="No value is observed"):
        filled = LowRankImputer().fit_transform(frame)[:, frame.notna().any()]
    assert 0 < filled.min() < filled.max() < 10


def test_a_very_tall_table_keeps_its_rank_and_its_rarest_column():
    noisy, truth = datasets.low_rank((100_000, 20), 3, noise=0.1)
    holed = np.where(datasets.rate_mask(noisy.shape, [0.6] * 19 + [3e-4]), noisy, np.nan)
    imputer = LowRankImputer().fit(holed)
    assert imputer.rank_ == 3
    assert rms((imputer.denoise(holed) - truth)[:, -1]) < 0.1


def test_a_weak_component_is_kept_and_none_is_made_of_a_columns_noise():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = (rng.standard_normal((300, 3)) * [1, 1, 0.04]) @ rng.standard_normal((3, 40))
        noisy = truth + 0.1 * rng.standard_normal(truth.shape)
        seen = datasets.uneven_mask(truth.shape, random_state=seed)
        assert LowRankImputer().fit(np.where(seen, noisy, np.nan)).rank_ == 3


@pytest.mark.parametrize("method", ["auto", "sdp", "soft_impute", "factorized"])
def test_a_noise_of_zero_on_noisy_counts_is_overruled(method):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1 + 0.4 * datasets.low_rank((200, 20), 3)[1]))
    X = np.where(rng.random(counts.shape) < 0.3, np.nan, counts)
    with pytest.warns(UserWarning, match="far too small.*noise_"):
        imputer = LowRankImputer(noise=0, method=method).fit(X)
    assert imputer.converged_
    assert np.abs(imputer.transform(X)).max() <= counts.max()
    assert imputer.noise_.min() > 1


@pytest.mark.filterwarnings("error")
def test_a_noise_of_zero_is_held_on_exact_data():
    truth = datasets.low_rank((80, 40), 3)[1]
    imputer = LowRankImputer(noise=0)
    filled = imputer.fit_transform(np.where(datasets.uneven_mask(truth.shape), truth, np.nan))
    assert_allclose(filled, truth, atol=1e-4)
    assert not imputer.noise_.any()


@pytest.mark.parametrize("shape", [(5000, 500), (500, 50), (50, 500)])
def test_pure_noise_gets_the_least_rank(shape):
    assert LowRankImputer().fit(np.random.default_rng(0).standard_normal(shape)).rank_ == 1


def test_a_wide_table_is_started_from_some_of_its_columns():
    noisy, truth = datasets.low_rank((40, 3000), 3, noise=0.3)
    holed = np.where(datasets.rate_mask(noisy.shape, 0.7), noisy, np.nan)
    imputer = LowRankImputer().fit(holed)
    assert imputer.rank_ == 3
    assert rms(imputer.denoise(holed) - truth) < 1.2 * 0.3 * np.sqrt(4 / 28)


def band(X):
    X[np.abs(np.arange(40) - np.linspace(0, 39, 300)[:, None]) > 6] = np.nan


def two_batches(X):
    X[:150, 24:] = X[150:, :16] = np.nan


def late_sensors(X):
    X[:-10, 10:] = np.nan


@pytest.mark.parametrize("punch", [band, two_batches, late_sensors])
@pytest.mark.parametrize("seed", range(20))
def test_columns_that_few_rows_link_are_joined_up(punch, seed):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((300, 5)) @ rng.standard_normal((5, 40))
    X = truth + 0.01 * rng.standard_normal(truth.shape)
    punch(X)
    imputer = LowRankImputer().fit(X)
    assert imputer.rank_ == 5
    assert rms((imputer.transform(X) - truth)[np.isnan(X)]) < 0.06


def test_the_held_out_error_is_that_of_holes_like_the_real_ones():
    # Each cell is easy to fill from its twin, which a real hole takes with it.
    rng = np.random.default_rng(0)
    full = np.repeat(rng.standard_normal((400, 6)), 2, axis=1) + 0.05 * rng.standard_normal(
        (400, 12)
    )
    X = full.copy()
    X[::2, 6:] = np.nan
    assert LowRankImputer().fit(X).heldout_rmse_ == pytest.approx(1, abs=0.15)


def test_thin_columns_of_one_kind_borrow_their_mean_and_spread():
    rng = np.random.default_rng(0)
    ratings = np.clip(
        np.round(3 + 0.2 * rng.standard_normal(200) + rng.standard_normal((300, 200))), 1, 5
    )
    seen = datasets.rate_mask(ratings.shape, np.repeat([0.3, 0.0], 100))
    seen[rng.integers(0, 300, (2, 100)), np.arange(100, 200)] = True
    X = np.where(seen, ratings, np.nan)
    imputer = LowRankImputer().fit(X)
    lower, upper = imputer.interval(X)
    assert rms((imputer.transform(X) - ratings)[:, 100:]) < 1.03 * ratings.std()
    assert ((lower <= ratings) & (ratings <= upper))[:, 100:].mean() > 0.8


def test_thin_columns_of_other_kinds_keep_their_own_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 60))
    X[:, 30:] = rng.uniform(-3, 3, 30) + 0.01 * X[:, 30:]
    holed = np.where((np.arange(200)[:, None] < 6) | (np.arange(60) < 30), X, np.nan)
    assert rms((LowRankImputer().fit_transform(holed) - X)[:, 30:]) < 0.02


def test_one_value_does_not_make_a_column_certain(holed_problem):
    X = holed_problem().X
    X[:, 0], X[0, 0] = np.nan, 2.0
    imputer = LowRankImputer().fit(X)
    assert (imputer.transform(X)[:, 0] == 2).all()
    assert np.isinf(imputer.interval(X)[1][1:, 0]).all()


def test_noise_by_name_and_warnings_at_the_callers_line(holed_problem):
    frame = pd.DataFrame(holed_problem(40, 3).X, columns=list("abc"))
    noise = pd.Series({"c": 0.3, "a": 0.1, "b": 0.2})
    assert_array_equal(LowRankImputer(noise=noise).fit(frame).noise_, [0.1, 0.2, 0.3])
    with pytest.warns(UserWarning, match="Z = 0") as caught:
        LowRankImputer(method="soft_impute", penalty=1e4).fit_transform(frame)
    assert caught[0].filename == __file__
