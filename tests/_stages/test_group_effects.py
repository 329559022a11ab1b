"""Imputed values, intervals and draws that borrow from the other rows of a group."""

import warnings
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from rankfill import PCA, LowRankImputer, load, save
from rankfill._stages.groups.intercepts import Cells, RandomIntercepts
from rankfill._table.sampling import sampled_groups

CASES = Path(__file__).parents[1] / "cases"


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def kept(model):
    return set(model.steps_.step[model.steps_.kept]) & {"group effects", "constants within groups"}


def two_levels(seed, sizes, between=1.0, d=5):
    """Return rows of rank 1 plus noise of s.d. 0.5 plus each group's effects, in a random order."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    full = rng.standard_normal((groups.size, 1)) + 0.5 * rng.standard_normal((groups.size, d))
    full += between * rng.standard_normal((len(sizes), d))[groups]
    return full, np.where(rng.random(full.shape) < 0.25, np.nan, full), groups


def components(values, groups):
    """Return the standard deviations between and within groups of one size, by ANOVA."""
    by_group = pd.Series(np.asarray(values, float)).groupby(np.asarray(groups))
    within = by_group.var().mean()
    return np.sqrt([by_group.mean().var() - within / by_group.size().mean(), within])


@pytest.fixture(scope="module")
def fitted():
    full, X, groups = two_levels(0, np.tile([1, 2, 3, 6, 18], 30))
    return LowRankImputer().fit(X, groups=groups), full, X, groups


@pytest.fixture(scope="module")
def subjects():
    X, truth = (pd.read_csv(CASES / f"subject-constants{end}.csv") for end in ("", ".truth"))
    groups = X.pop("subject")
    return LowRankImputer().fit(X, groups=groups), truth, X, groups


def test_the_intercepts_agree_with_a_dense_two_level_normal_model():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(120), rng.integers(1, 8, 120))
    same = np.equal.outer(groups, groups)
    m = rng.standard_normal(groups.size) + rng.standard_normal(120)[groups]
    mean_m = same @ m / same.sum(axis=1)
    x = mean_m + 0.5 * (m - mean_m) + rng.normal(0, 0.8, 120)[groups] + rng.normal(0, 0.4, m.size)
    seen = rng.random(m.size) < 0.7
    cells = Cells(np.where(seen, x, np.nan)[:, None], m[:, None], np.ones((m.size, 1)))
    model = RandomIntercepts.of(cells, groups, np.array([False]))

    def moments(slope, within, between):
        pooled = same @ m / (1 + (same.sum(axis=1) - 1) * model.covariate_icc)
        return slope * m + (1 - slope) * pooled, between * same + within * np.eye(m.size)

    def deviance(point):
        mean, covariance = moments(*point)
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance[seen][:, seen]))
        return -stats.multivariate_normal.logpdf(x[seen], mean[seen], root)

    found = np.r_[model.slope, model.within, model.between]
    best = optimize.minimize(deviance, np.ones(3), bounds=[(0.01, 3)] * 3).x
    assert_allclose(found, best, rtol=0.05)
    (mean, covariance), ours = moments(*found), model.leave_one_out(cells, groups)
    for i in range(60):
        others = seen & same[i] & (np.arange(m.size) != i)
        gain = np.linalg.solve(covariance[others][:, others], covariance[others, i])
        assert ours[0][i, 0] == pytest.approx(mean[i] + gain @ (x - mean)[others])
        assert ours[1][i, 0] == pytest.approx(covariance[i, i] - gain @ covariance[others, i])


def test_new_groups_are_filled_nearly_as_well_as_by_the_true_model(fitted):
    full, X, groups = two_levels(1, np.tile([1, 2, 3, 6, 18], 30))
    holes, best = np.isnan(X), X.copy()
    for group in range(150):
        cells, n = X[groups == group].ravel(), np.sum(groups == group)
        covariance = np.kron(np.eye(n), 1 + np.eye(5) / 4) + np.kron(np.ones((n, n)), np.eye(5))
        seen = ~np.isnan(cells)
        means = covariance[:, seen] @ np.linalg.solve(covariance[seen][:, seen], cells[seen])
        best[groups == group] = means.reshape(n, 5)
    alone, grouped = (rms((fitted[0].transform(X, groups=g) - full)[holes]) for g in (None, groups))
    assert grouped < 0.75 * alone
    assert grouped < 1.1 * rms((best - full)[holes])


def test_a_group_stands_in_for_a_missing_partner():
    """Two columns are nearly equal. Rows with both holes gain, and those with one lose nothing."""
    rng, groups = np.random.default_rng(0), np.arange(1200) // 6
    within = rng.normal(0, 0.5, 1200)
    full = (rng.standard_normal(200)[groups] + within)[:, None] + rng.normal(0, 0.05, (1200, 2))
    holes = rng.random(full.shape) < 0.3
    filled = LowRankImputer().fit_transform(np.where(holes, np.nan, full), groups=groups)
    both = holes.all(axis=1, keepdims=True)
    # The best errors are 0.5·√(1 + 1/4.5), from the group's other rows, and 0.05·√2.
    assert rms((filled - full)[holes & both]) < 1.2 * 0.55
    assert rms((filled - full)[holes & ~both]) < 1.2 * 0.07


def test_intervals_cover_in_groups_of_every_size(fitted):
    full, X, groups = two_levels(2, np.tile([1, 2, 3, 6, 18], 200))
    lower, upper = fitted[0].interval(X, 0.9, groups=groups)
    covered, sizes = (lower <= full) & (full <= upper), np.bincount(groups)[groups]
    for size in (2, 3, 6, 18):
        assert covered[np.isnan(X) & (sizes == size)[:, None]].mean() == pytest.approx(
            0.9, abs=0.04
        )


def test_rows_without_company_are_filled_as_without_groups(fitted):
    model, _, X, groups = fitted
    labels = np.where(groups % 7 == 0, None, groups)
    alone = (groups % 7 == 0) | (np.bincount(groups)[groups] == 1)
    for method in (model.transform, model.denoise, model.interval, model.sample):
        plain, grouped = (np.array(method(X, groups=g)) for g in (None, labels))
        assert_allclose(grouped[..., alone, :], plain[..., alone, :], rtol=1e-12)
        assert not np.allclose(grouped, plain)


def test_one_group_can_be_filled_by_itself(fitted):
    model, _, X, groups = fitted
    rows = groups == 4
    expected = model.transform(X, groups=groups)[rows]
    assert_allclose(model.transform(X[rows], groups=["new"] * 18), expected)


def test_denoised_cells_move_towards_their_groups():
    rng, groups = np.random.default_rng(0), np.arange(400) // 8
    signal = rng.standard_normal((50, 4))[groups]
    X = signal + 0.5 * rng.standard_normal(signal.shape)
    model = LowRankImputer().fit(X, groups=groups)
    assert rms(model.denoise(X, groups=groups) - signal) < 0.6 * rms(X - signal)


@pytest.mark.parametrize("seed", range(5))
def test_groups_without_an_effect_change_nothing(seed):
    _, X, groups = two_levels(seed, [5] * 60, between=0)
    model = LowRankImputer().fit(X, groups=groups)
    assert "group effects" in set(model.steps_.step) - kept(model)
    with warnings.catch_warnings(action="error"):
        assert_array_equal(model.transform(X, groups=groups), model.transform(X))


@pytest.mark.parametrize("whole_groups", [False, True])
def test_draws_keep_the_variances_between_and_within_groups(whole_groups):
    full, X, groups = two_levels(3, [6] * 200)
    X[:, 0] = np.where((groups if whole_groups else np.arange(1200)) % 5 < 2, np.nan, full[:, 0])
    tables = LowRankImputer().fit(X, groups=groups).sample(X, 10, groups=groups)
    found = np.mean([components(table[:, 0], groups) for table in tables], axis=0)
    assert_allclose(found, components(full[:, 0], groups), rtol=0.1)


def test_the_sleep_study_gets_better_fills_and_keeps_its_variances(real_data):
    full = pd.read_csv(real_data / "inference" / "sleep.csv")
    groups, errors, spreads = full.pop("Subject"), [], []

    def about_trend(reaction):
        trend = np.polyval(np.polyfit(full.Days, reaction, 1), full.Days)
        return components(reaction - trend, groups)

    for seed in range(8):
        X = full.assign(Reaction=full.Reaction.mask(np.random.default_rng(seed).random(180) < 0.35))
        model = LowRankImputer().fit(X, groups=groups)
        errors.append([rms(model.transform(X, groups=g) - full.values) for g in (None, groups)])
        spreads += [about_trend(table[:, 0]) for table in model.sample(X, groups=groups)]
    assert np.mean(errors, axis=0)[1] < 0.8 * np.mean(errors, axis=0)[0]
    assert_allclose(np.mean(spreads, axis=0), about_trend(full.Reaction), rtol=0.1)


def test_labels_that_persist_in_groups_are_predicted_and_drawn_so():
    rng, groups = np.random.default_rng(0), np.arange(1600) // 8
    labels = np.where(
        rng.random(1600) < 0.8, rng.integers(0, 3, 200)[groups], rng.integers(0, 3, 1600)
    )
    X = pd.DataFrame({"ward": np.array(list("abc"))[labels], "x": rng.standard_normal(1600)})
    scattered, lacking = (np.arange(1600) % 4 == 0) & (groups >= 60), groups < 60
    X["ward"] = X.ward.mask(scattered | lacking)
    model = LowRankImputer().fit(X, groups=groups)
    chances = model.label_probabilities(X, "ward", groups=groups)[scattered]
    right = chances.argmax(axis=1) == labels[scattered]
    assert right.mean() > 0.8
    assert chances.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.07)
    drawn = np.array([table.ward[lacking] for table in model.sample(X, 10, groups=groups)])
    # Two rows agree if both keep their group's label, or else by chance.
    assert np.mean(drawn[:, ::2] == drawn[:, 1::2]) == pytest.approx(0.64 + 0.36 / 3, abs=0.08)


def test_constants_come_from_the_subjects_other_rows(subjects):
    model, truth, X, groups = subjects
    names = ["sex", "smoking", "height"]
    assert kept(model) == {"group effects", "constants within groups"}
    for table in (model.transform(X, groups=groups), *model.sample(X, 2, groups=groups)):
        assert_array_equal(table[names], truth[names])
    for end in model.interval(X, groups=groups):
        assert_array_equal(end[:, 3], truth.height)
    assert_allclose(model.denoise(X, groups=groups).height, truth.height)
    assert_array_equal(model.label_probabilities(X, "sex", groups=groups)[:, 1], truth.sex == "M")
    assert (model.transform(X).sex != truth.sex).any()


def test_a_subject_without_a_constant_gets_one_value(subjects):
    model, truth, X, groups = subjects
    names, lacking = ["sex", "smoking", "height"], groups < "S40"
    X = X.assign(**{name: X[name].mask(lacking) for name in names})
    tables = model.sample(X, 20, groups=groups)
    for table in (model.transform(X, groups=groups), *tables):
        assert table[names].groupby(groups).nunique().max(axis=None) == 1
    drawn = pd.concat([table[lacking] for table in tables])
    assert drawn.height.std() == pytest.approx(truth.height.std(), rel=0.15)
    assert (drawn.sex == "M").mean() == pytest.approx((truth.sex[lacking] == "M").mean(), abs=0.15)
    lower, upper = (end[lacking, 3] for end in model.interval(X, groups=groups))
    assert 0.75 < truth.height[lacking].between(lower, upper).mean() < 1


def test_conflicting_values_are_not_copied(subjects):
    model, _, X, _ = subjects
    X = X[:5].assign(height=[170, 176, 176, 174, np.nan], sex=["F", "M", "M", "M", None])
    assert model.transform(X, groups=[0] * 5).loc[4, ["height", "sex"]].tolist() == [
        pytest.approx(174),
        "M",
    ]
    lower, upper = model.interval(X, groups=[0] * 5)
    assert lower[4, 3] < 171 < 176 < upper[4, 3]


def test_rare_labels_are_copied_too(subjects):
    _, truth, X, groups = subjects
    rare = {"S02": "pipe", "S69": "snuff"}
    smoking = groups.map(rare).fillna(truth.smoking)
    holes = np.flatnonzero(groups.isin(rare) & X.visit.isin([1, 5]))
    X = X.assign(smoking=smoking.drop(holes))
    model = LowRankImputer().fit(X, groups=groups)
    assert "pipe" not in model.categories_["smoking"]
    assert_array_equal(model.transform(X, groups=groups).smoking, smoking)
    assert_array_equal(model.at(X, holes, 0 * holes + 2, groups=groups), smoking[holes])
    lazy = dd.from_pandas(X, npartitions=2)
    assert_array_equal(model.transform(lazy, groups=groups).compute().smoking, smoking)
    assert_array_equal(model.at(lazy, holes, 0 * holes + 2, groups=groups), smoking[holes])
    with pytest.warns(UserWarning, match="'smoking' cannot be copied.*one partition"):
        model.transform(lazy.repartition(divisions=[0, 11, 349]), groups=groups).compute()


def test_a_nearly_constant_column_is_filled_closely_and_still_varies():
    full, _, groups = two_levels(4, [5] * 80)
    rng = np.random.default_rng(4)
    full[:, 0] = rng.normal(170, 10, 80)[groups] + rng.normal(0, 0.1, 400)
    X, holes = full.copy(), np.unique(groups, return_index=True)[1]
    X[holes, 0] = np.nan
    model = LowRankImputer().fit(X, groups=groups)
    assert kept(model) == {"group effects"}
    assert rms((model.transform(X, groups=groups) - full)[holes, 0]) < 0.15
    drawn = model.sample(X, 1, groups=groups)[0, :, 0]
    assert components(drawn, groups)[1] == pytest.approx(0.1, rel=0.15)


def test_a_column_that_is_constant_by_chance_is_not_copied():
    _, X, groups = two_levels(5, [2] * 4 + [1] * 200, between=0)
    # Four pairs agree in a coin's toss once in 16 tables.
    X[:, 0] = groups % 2
    assert kept(LowRankImputer().fit(X, groups=groups)) == set()


@pytest.mark.parametrize("layout", ["sparse", "dask"])
def test_other_layouts_give_the_same_answers(layout):
    _, X, groups = two_levels(6, np.tile([1, 4, 7], 25))
    X[:, 0] = np.where(np.isnan(X[:, 0]), np.nan, np.sin(groups) + 2)
    i, j = np.nonzero(~np.isnan(X))
    other = sparse.csr_array((X[i, j], (i, j))) if layout == "sparse" else da.from_array(X, 70)
    model = LowRankImputer()
    filled = np.asarray(model.fit_transform(other, groups=groups))
    assert kept(model) == {"group effects", "constants within groups"}
    assert_allclose(filled, model.transform(X, groups=groups))
    if layout == "sparse":
        assert_allclose(model.sample(other, 2, groups=groups), model.sample(X, 2, groups=groups))
    else:
        with pytest.raises(ValueError, match="sample with groups"):
            model.sample(other, 2, groups=groups)
    holes = np.nonzero(np.isnan(X))
    assert_allclose(model.at(other, *holes, groups=groups), filled[holes])


def test_a_saved_model_keeps_the_effects(subjects, tmp_path):
    model, _, X, groups = subjects
    save(model, tmp_path / "model")
    with warnings.catch_warnings(action="error"):
        filled = load(tmp_path / "model").transform(X, groups=groups)
    pd.testing.assert_frame_equal(filled, model.transform(X, groups=groups))


def test_groups_for_a_model_without_them_get_a_warning(fitted):
    _, _, X, groups = fitted
    model = LowRankImputer().fit(X)
    with pytest.warns(UserWarning, match="Pass groups to fit too"):
        assert_array_equal(model.transform(X, groups=groups), model.transform(X))
    with pytest.raises(ValueError, match="one label for each row"):
        fitted[0].transform(X, groups=groups[1:])


def test_only_the_imputer_without_time_runs_the_stage(fitted):
    _, _, X, groups = fitted
    assert "group effects" not in set(PCA(2).fit(X, groups=groups).steps_.step)
    model = LowRankImputer(time="rows").fit(X[:200], groups=groups[:200])
    with warnings.catch_warnings(action="error"):
        assert_array_equal(model.transform(X, groups=groups), model.transform(X))


def test_a_sample_takes_small_groups_whole_and_thins_large_ones():
    groups = np.arange(100_000) // 5
    sizes = np.bincount(groups[sampled_groups(groups, 1000, 0)])
    assert (sizes.sum(), set(sizes)) == (1000, {0, 5})
    groups = np.arange(100_000) % 4
    assert_allclose(np.bincount(groups[sampled_groups(groups, 1000, 0)]), 250, rtol=0.2)


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_groups_on(fitted, routing):
    model, full, X, groups = fitted
    y, frame = full.sum(axis=1), pd.DataFrame(X, columns=list("abcde"))
    params = {"groups" if routing else "lowrankimputer__groups": groups}
    expected = Ridge().fit(filled := model.transform(X, groups=groups), y)
    with config_context(enable_metadata_routing=routing):
        steps = make_pipeline(LowRankImputer(), Ridge()).set_output(transform="pandas")
        assert_allclose(steps.fit(frame, y, **params)[1].coef_, expected.coef_)
        if routing:
            assert_allclose(steps.predict(frame, groups=groups), expected.predict(filled))
        options = {"params": params} | ({} if routing else {"groups": groups})
        found = cross_validate(steps, frame, y, cv=GroupKFold(2), return_estimator=True, **options)
    assert all(kept(each[0]) for each in found["estimator"])
    assert found["test_score"].min() > 0.8


@pytest.mark.parametrize("asked", [False, "site"])
def test_the_request_of_transform_follows_that_of_fit(fitted, asked):
    _, full, X, groups = fitted
    with config_context(enable_metadata_routing=True):
        steps = make_pipeline(LowRankImputer().set_fit_request(groups=asked), Ridge())
        steps.fit(X, full[:, 0], **({asked: groups} if asked else {}))
    assert bool(kept(steps[0])) == bool(asked)


def test_draws_follow_set_output(fitted):
    X = pd.DataFrame(fitted[2][:100], np.arange(100)[::-1], list("abcde"))
    model = LowRankImputer().fit(X)
    plain = model.sample(X, 2)
    for table, frame in zip(plain, model.set_output(transform="pandas").sample(X, 2), strict=True):
        pd.testing.assert_frame_equal(frame, pd.DataFrame(table, X.index, X.columns))
    frame = model.set_output(transform="polars").sample(X, 2)[1]
    assert frame.equals(pl.DataFrame(plain[1], schema=list("abcde")))
    with pytest.raises(ValueError, match="set_output would collect"):
        model.sample(dd.from_pandas(X, npartitions=2))


@pytest.mark.parametrize("seed", range(6))
def test_an_exact_total_does_not_hide_the_effects_of_another_column(seed):
    rng, groups = np.random.default_rng(seed), np.arange(200) // 4
    X = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 7))
    X += 0.2 * rng.standard_normal(X.shape)
    X[:, 0] += 2 * rng.standard_normal(50)[groups]
    X[:, 6] = X[:, 4] + X[:, 5]
    holes = rng.random(X.shape) < 0.15
    filled = LowRankImputer().fit_transform(np.where(holes, np.nan, X), groups=groups)
    # Without its group, a cell of the first column has an error of 2.
    assert np.sqrt(np.mean((filled - X)[holes[:, 0], 0] ** 2)) < 1
    assert np.abs(filled - X)[:, 4:].max() < 5
