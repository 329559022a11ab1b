import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rankfill import PCR, LowRankImputer, completion, datasets


@pytest.mark.parametrize("shape", [(90, 12), (30, 600)])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("alpha", "last"), [("auto", LinearRegression()), (30.0, Ridge(30.0))])
def test_equals_scikit_learn_on_a_complete_table(holed_problem, shape, scale, alpha, last):
    problem = holed_problem(*shape, noise=0.3)
    X, y = problem.full, problem.y
    theirs = make_pipeline(StandardScaler(with_std=scale), PCA(5, svd_solver="full"), last)
    ours = PCR(5, scale=scale, alpha=alpha).fit(X[5:], y[5:])
    assert_allclose(ours.predict(X), theirs.fit(X[5:], y[5:]).predict(X), atol=1e-8)
    assert_allclose(ours.components_, theirs[1].components_, atol=1e-7)
    assert ours.alpha_ == pytest.approx(0 if alpha == "auto" else alpha)


def test_a_table_too_large_for_all_axes(holed_problem):
    problem = holed_problem(530, 520, noise=0.3)
    theirs = make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), LinearRegression())
    expected = theirs.fit(problem.full, problem.y).predict(problem.full)
    assert_allclose(PCR(3).fit(problem.full, problem.y).predict(problem.full), expected, atol=1e-7)
    assert PCR().fit(problem.X[:520], problem.y[:520]).score(problem.full, problem.y) > 0.85


def test_standard_errors_are_those_of_least_squares(holed_problem):
    problem = holed_problem(80, 6, noise=0.5)
    design = np.column_stack([problem.full, np.ones(80)])
    solution, squares, *_ = np.linalg.lstsq(design, problem.y)
    errors = np.sqrt(squares / (80 - 7) * np.diag(np.linalg.inv(design.T @ design)))
    model = PCR(6).fit(problem.full, problem.y)
    assert_allclose([*model.coef_, model.intercept_], solution)
    assert_allclose(model.coef_se_, errors[:6])


@pytest.mark.parametrize("method", ["sdp", "hsvt"])
@pytest.mark.parametrize("rank", [3, 8])
def test_is_algorithm_1_when_told_everything(method, rank):
    noisy, truth = datasets.low_rank((60, 40), 3, noise=0.02)
    X, y = np.where(datasets.uneven_mask(noisy.shape), noisy, np.nan), truth.sum(axis=1)
    solved = completion.sdp(X, noise=0.02) if method == "sdp" else completion.hsvt(X, rank)
    u, singular, vt = np.linalg.svd(solved.to_dense())
    cut = (u[:, :rank] * singular[:rank]) @ vt[:rank]
    model = PCR(rank, method=method, noise=0.02, center=False, scale=False).fit(X, y)
    assert_allclose(model.coef_, np.linalg.lstsq(cut, y, rcond=1e-8)[0], atol=1e-6)
    assert model.intercept_ == 0


def test_a_solution_of_zero_is_reported(holed_problem):
    problem = holed_problem()
    with pytest.warns(UserWarning, match="Z = 0"):
        model = PCR(2, method="sdp", noise=50, center=False, scale=False).fit(problem.X, problem.y)
    assert not model.coef_.any()


@pytest.mark.parametrize("method", ["auto", "sdp", "soft_impute", "factorized"])
def test_predicts_new_rows_where_large_values_are_revealed(method):
    noisy, truth = datasets.low_rank((200, 40), 3, noise=0.05)
    X = np.where(datasets.largest_values_mask(noisy, rate=0.3), noisy + 10, np.nan)
    y = truth[:, :5].sum(axis=1) + 3
    model = PCR(3, method=method).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.99


def test_prediction_is_the_filled_row_times_the_coefficients(holed_problem):
    problem = holed_problem()
    model, filled = PCR().fit(problem.X, problem.y), LowRankImputer().fit_transform(problem.X)
    assert_allclose(model.predict(problem.X), filled @ model.coef_ + model.intercept_)


def test_a_missing_target_helps_only_the_completion(holed_problem):
    problem = holed_problem()
    y = np.where(np.arange(120) % 3 == 0, problem.y, np.nan)
    known, model = ~np.isnan(y), PCR(3).fit(problem.X, y)
    steps = make_pipeline(LowRankImputer(), StandardScaler(with_std=False))
    scores = PCA(3).fit_transform(steps.fit_transform(problem.X) / model.scale_)
    expected = LinearRegression().fit(scores[known], y[known]).predict(scores)
    assert_allclose(model.predict(problem.X), expected, atol=1e-4)
    assert model.score(problem.X, y) == r2_score(y[known], model.predict(problem.X)[known])


def test_several_targets_with_their_own_holes_and_units(holed_problem):
    problem = holed_problem()
    targets = pd.DataFrame({"yield": problem.y, "cost": 1e6 * problem.full[:, 0]})
    targets.iloc[::4, 1] = np.nan
    model = PCR(3).fit(problem.X, targets)
    assert model.target_names_ == ["yield", "cost"]
    assert model.coef_se_.shape == (2, 16)
    for i, name in enumerate(targets):
        alone = PCR(3).fit(problem.X, targets[name])
        assert alone.target_names_ == [name]
        assert_allclose(model.coef_[i], alone.coef_)
        assert_allclose(model.cv_r2_[i], alone.cv_r2_)
        ends = np.array(model.predict_interval(problem.X))
        assert_allclose(ends[:, :, i], alone.predict_interval(problem.X))
    assert PCR().fit(problem.X, targets[["yield"]]).predict(problem.X).shape == (120, 1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(120, np.nan), "no observed value"),
        (np.column_stack([np.ones(120), np.full(120, np.nan)]), "Column 1 of y"),
        (np.r_[np.ones(119), np.inf], "infinity in row 119"),
        (np.ones(119), "but X has 120 rows"),
        (["low"] * 120, "holds text"),
    ],
)
def test_a_bad_target_is_named(holed_problem, y, message):
    with pytest.raises(ValueError, match=message):
        PCR().fit(holed_problem().X, y)


def test_a_constant_or_single_target_is_predicted_as_it_is(holed_problem):
    X = holed_problem().X
    for y in (np.full(120, 4.0), np.r_[4.0, np.full(119, np.nan)]):
        assert_allclose(PCR().fit(X, y).predict(X), 4)


def test_cross_validation_does_not_flatter_a_target_of_noise():
    scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = np.where(rng.random((40, 100)) < 0.6, rng.standard_normal((40, 100)), np.nan)
        scores.append(PCR().fit(X, rng.standard_normal(40)).cv_r2_)
    assert np.mean(scores) < 0


def test_intervals_and_cross_validation_hold_for_new_rows():
    rng = np.random.default_rng(0)
    noisy, truth = datasets.low_rank((4000, 40), 4, noise=0.3)
    y = truth[:, :6].sum(axis=1) + 0.3 * rng.standard_normal(4000)
    X = np.where(rng.random(noisy.shape) < np.resize([0.1, 0.8], (4000, 1)), noisy, np.nan)
    model = PCR().fit(X[:1000], y[:1000])
    (lower, upper), new = model.predict_interval(X[1000:]), y[1000:]
    covered, widths = (lower <= new) & (new <= upper), upper - lower
    assert_allclose([covered[::2].mean(), covered[1::2].mean()], 0.9, atol=0.035)
    assert widths[::2].mean() > 2 * widths[1::2].mean()
    assert model.cv_r2_ == pytest.approx(model.score(X[1000:], new), abs=0.04)
    assert_allclose(model.cv_observed_, y[:1000])
    assert r2_score(model.cv_observed_, model.cv_predicted_) == pytest.approx(model.cv_r2_)


def test_an_exact_target_is_not_shrunk():
    truth = datasets.low_rank((80, 40), 3)[1]
    X, y = np.where(datasets.uneven_mask(truth.shape), truth, np.nan), truth[:, :9].sum(axis=1)
    assert_allclose(PCR().fit(X, y).predict(truth), y, atol=1e-5)


def test_more_axes_are_tried_while_they_help():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1300, 520))
    y = X.sum(axis=1) + rng.standard_normal(1300)
    assert PCR().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.99


def test_few_labels_in_a_tall_table_are_all_used_for_the_interval():
    X = datasets.low_rank((40_000, 4), 2, noise=0.1)[0]
    y = X[:, 0] + np.random.default_rng(0).standard_normal(40_000)
    model = PCR().fit(X, np.where(np.arange(40_000) % 400, np.nan, y))
    assert np.isfinite(model.cv_observed_).sum() == 100
    lower, upper = model.predict_interval(X)
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.9, abs=0.07)


def test_a_barely_observed_target_does_not_spoil_another():
    rng = np.random.default_rng(0)
    X = datasets.low_rank((400, 40), 3, noise=0.2)[0]
    y, rare = X[:, 0] - X[:, 1], np.r_[rng.standard_normal(4), np.full(296, np.nan)]
    model = PCR().fit(X[:300], np.column_stack([y[:300], rare]))
    assert r2_score(y[300:], model.predict(X[300:])[:, 0]) > 0.999


def test_a_column_that_varies_only_by_rounding_is_constant(holed_problem):
    problem = holed_problem()
    problem.X[:, 0] = np.resize([0.1 + 0.2, 0.3], 120)
    assert PCR().fit(problem.X, problem.y).coef_[0] == 0


def test_unscaled_columns_of_wildly_different_size_get_a_warning(holed_problem):
    problem = holed_problem()
    problem.X[:, 0] *= 1e8
    with pytest.warns(UserWarning, match="scale=True"):
        PCR(scale=False).fit(problem.X, problem.y)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_the_score_does_not_depend_on_the_targets_unit(holed_problem, unit):
    X, y = holed_problem().X, holed_problem().y
    assert PCR(3).fit(X, y * unit).score(X, y * unit) == pytest.approx(PCR(3).fit(X, y).score(X, y))
