"""Quick versions of `benchmarks.extremes`, and the opposite cases."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks import extremes
from benchmarks.cells import moves
from benchmarks.tables import to_cells
from rankfill import PCR, LowRankClassifier, LowRankRegressor, OutlierWarning, load, save
from rankfill._table.folds import Folds

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.OutlierWarning")


def linear(seed, n=400, d=5):
    rng = np.random.default_rng([seed, 30])
    X = rng.standard_normal((n, d))
    return X, 3 * X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(n), rng


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
@pytest.mark.parametrize("name", extremes.NUMBERS)
def test_the_default_keeps_up_on_true_extremes_and_its_score_holds(name, kind):
    found = extremes.regression_case(extremes.NUMBERS[name], kind, 0)
    assert found["behind robust=False"] < 0.02
    assert found["cv_r2_ ahead"] < 0.15 or (kind is PCR and "plateau" in name)
    assert abs(found["bias in s.d."]) < 0.15


@pytest.mark.parametrize("name", extremes.CLASSES)
def test_extreme_rows_get_their_class(name):
    assert extremes.class_case(extremes.CLASSES[name], 0)["extreme rows right"] > 0.9


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
def test_typos_in_some_columns_and_a_state_in_another(kind):
    found = extremes.mixed_case(kind, 0)
    assert found["R²"] > found["with the typos known"] - 0.02
    assert found["faults found"] > 0.95


def test_the_classifier_also_tells_typos_from_a_state():
    clean, dirty, y, faults = extremes.typos_and_a_state(np.random.default_rng(0))
    classes = np.where(faults, "fault", np.where(y > 0, "high", "low"))
    model = LowRankClassifier().fit(dirty[:500], classes[:500])
    best = LowRankClassifier().fit(clean[:500], classes[:500]).score(clean[500:], classes[500:])
    assert model.robust_columns_ == [1, 2, 3]
    assert model.score(dirty[500:], classes[500:]) > best - 0.03
    assert np.mean(model.predict(dirty[500:][faults[500:]]) == "fault") > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [PCR(), PCR(5), LowRankRegressor()], ids=str)
def test_after_a_clean_fit_a_far_value_is_used_marked_and_doubted(model):
    X, y, _ = linear(0)
    rows = np.outer([1, 5, 50], np.eye(5)[0])
    found, (lower, upper) = model.fit(X, y).diagnose(rows), model.predict_interval(rows)
    assert (model.robust_, model.robust_columns_) == (False, [])
    assert_allclose(model.predict(rows), [3, 15, 150], rtol=0.03)
    assert found.unusual.tolist() == [False, True, True]
    assert not found.set_aside.any()
    assert (np.diff(upper - lower) > 0).all()


def test_the_interval_grows_with_leverage_as_that_of_least_squares_does():
    X, y, rng = linear(1)
    rows = 20 * rng.standard_normal((10, 5))
    lower, upper = PCR(5).fit(X, y).predict_interval(rows)
    ones = np.column_stack([np.ones(400), X]), np.column_stack([np.ones(10), rows])
    leverages = np.einsum("ij,jk,ik->i", ones[1], np.linalg.inv(ones[0].T @ ones[0]), ones[1])
    assert_allclose((upper - lower) / 2, 1.645 * 0.3 * np.sqrt(1 + leverages), rtol=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_typos_in_one_column_leave_an_extreme_in_another_as_it_is(seed):
    X, y, rng = linear(seed)
    X[:, 1] += moves((400,), 0.03, rng)
    model = PCR().fit(X, y)
    assert model.robust_columns_ == [1]
    assert_allclose(model.predict([[8, 0, 0, 0, 0], [1, 60, 0, 0, 0]]), [24, 3], rtol=0.05)


def test_scattered_typos_are_expected_in_the_columns_that_had_none():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((380, 3)) @ rng.standard_normal((3, 150)) + rng.normal(
        0, 0.3, (380, 150)
    )
    y, shifts = X[:, :10].sum(axis=1), moves(X.shape, 0.01, rng) * X.std(axis=0)
    assert (~shifts[:80].any(axis=0)).sum() > 40
    assert PCR().fit((X + shifts)[:80], y[:80]).score((X + shifts)[80:], y[80:]) > 0.95


def wide_with_typos(seed, n_new=500):
    """75 training rows of 150 columns. All but the first column have typos and missing values."""
    rng = np.random.default_rng([seed, 31])
    scores = rng.standard_normal((75 + n_new, 3))
    X = scores @ rng.standard_normal((3, 150)) + rng.normal(0, 0.5, (75 + n_new, 150))
    rest = X[:, 1:]
    rest += moves(rest.shape, 0.02, rng) * rest.std(axis=0)
    rest[rng.random(rest.shape) < 0.2] = np.nan
    return X, scores[:, 0] + rng.normal(0, 0.3, 75 + n_new), rng


@pytest.mark.parametrize("seed", range(6))
def test_widespread_typos_are_set_aside_although_a_wide_table_hides_their_harm(seed):
    X, y, _ = wide_with_typos(seed)
    model = PCR().fit(X[:75], y[:75])
    assert model.cv_r2_ > 0.8
    assert model.score(X[75:], y[75:]) > max(0.8, model.cv_r2_ - 0.1)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("signs", [[1], [-1, 1]], ids=["a state", "either way"])
def test_widespread_typos_leave_the_extremes_that_the_target_bears_out(signs, seed):
    X, y, rng = wide_with_typos(seed)
    sizes = rng.uniform(6, 15, len(X)) * np.resize(np.repeat(signs, 12), len(X))
    jumps = (np.arange(len(X)) % 12 == 0) * sizes
    X[:, 0] += jumps * X[:, 0].std()
    y += 0.3 * jumps
    model = PCR().fit(X[:75], y[:75])
    assert not model.diagnose(X[75:]).set_aside[jumps[75:] != 0, 0].any()
    assert model.score(X[75:], y[75:]) > max(0.8, model.cv_r2_ - 0.1)


@pytest.mark.parametrize("is_class", [False, True])
def test_a_held_out_typo_does_not_widen_its_own_scale(is_class):
    """The scores are those of whole fits without each fold."""
    claimed, refitted = [], []
    for seed in range(6):
        X, y, rng = wide_with_typos(seed, n_new=0)
        X = np.where(np.isnan(X), rng.standard_normal(X.shape), X)
        model = LowRankClassifier(robust=False, nonlinear=False) if is_class else PCR(robust=False)
        y, folds = y > 0 if is_class else y, PredefinedSplit(Folds(75, 0).assign(np.arange(75)))
        predicted = cross_val_predict(model, X, y, cv=folds)
        refitted.append(np.mean(predicted == y) if is_class else r2_score(y, predicted))
        claimed.append(getattr(model.fit(X, y), "cv_accuracy_" if is_class else "cv_r2_"))
    # With the scales of all rows, the gaps would be 0.12 and 1.2.
    assert abs(np.mean(claimed) - np.mean(refitted)) < (0.05 if is_class else 0.15)


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
def test_a_typo_in_a_long_tail_is_judged_as_the_predictor_sees_it(kind):
    X, _, rng = linear(0, 2600)
    X[:, 0] = np.exp(X[:, 0])
    y, spread = X[:, 0] + X[:, 1] + rng.standard_normal(2600), X[:, 0].std()
    X[:, 0] += moves((2600,), 0.02, rng) * spread
    X[-1, 0] = 17 * spread
    model = kind().fit(X[:600], y[:600])
    # A curve can learn by itself that far values tell nothing.
    assert model.diagnose(X[-1:]).set_aside[0, 0] or kind is LowRankRegressor
    assert model.score(X[600:], y[600:]) > 0.5


def test_a_recurring_value_is_set_aside_if_the_target_shows_it_to_be_wrong():
    X, y, rng = linear(0, 2400)
    X[rng.random(2400) < 0.03, 0] = 50
    assert PCR().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
@pytest.mark.parametrize("size", [1e2, 1e6, 1e150])
def test_a_mistyped_target_spoils_no_prediction_and_still_counts(kind, size):
    X, y, _ = linear(0, 1400)
    typed = y + size * (np.arange(1400) == 7)
    with pytest.warns(OutlierWarning, match=r"without 1 value.*'y' \(1\)"):
        model = kind().fit(X[:400], typed[:400])
    lower, upper = model.predict_interval(X[400:])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*negative")
        assert model.score(X[400:], y[400:]) > 0.985
    assert np.median(upper - lower) < 1.2
    assert_allclose(model.cv_observed_, typed[:400])
    assert_allclose(model.cv_r2_, r2_score(typed[:400] / size, model.cv_predicted_ / size))
    assert_allclose(model.cv_rmse_, size / 20, rtol=0.01)


def test_typos_in_the_target_and_in_the_cells_are_both_survived():
    X, y, rng = linear(0, 1400)
    dirty, typed = X + moves(X.shape, 0.02, rng), y + 1e6 * np.isin(np.arange(1400), [7, 90])
    typed[200] -= 1e6
    assert PCR().fit(dirty[:400], typed[:400]).score(dirty[400:], y[400:]) > 0.93


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
@pytest.mark.parametrize("n", [500, 12_000])
def test_large_targets_that_recur_stay_in_the_mean_the_scores_and_the_intervals(kind, n):
    X, y, rng = linear(0, n)
    y += 100 * (rng.random(n) < 0.03)
    model = kind().fit(X, y)
    predicted = model.predict(X)
    assert abs(np.mean(predicted - y)) < 0.05
    assert_allclose(model.cv_rmse_, np.std(y - predicted), rtol=0.02)
    assert np.median(model.predict_interval(X, 0.995)[1]) > 90


def test_each_target_is_judged_by_itself():
    X, y, rng = linear(0, 1400)
    both = np.column_stack([y, y + 100 * (rng.random(1400) < 0.04), y])
    typed = both[:400].copy()
    typed[7, 0], typed[::3, 2] = 1e5, np.nan
    errors = PCR().fit(X[:400], typed).predict(X[400:]) - both[400:]
    assert (errors[:, [0, 2]].std(axis=0) < 0.35).all()
    assert abs(errors[:, 1].mean()) < 2.5


@pytest.mark.parametrize("n", [400, 30_000])
def test_a_rare_label_is_kept_only_for_a_clear_effect(n):
    X, y, rng = linear(0, n)
    site = rng.choice(["east", "west"], n).astype(object)
    site[:4], site[8] = "quarry", "seen once"
    site[9:11] = "hamlet" if n < 1000 else "east"
    y[:4] += 30
    frame = pd.DataFrame(X).add_prefix("x").assign(site=site, shift=np.roll(site, 20))
    model = PCR().fit(frame, y)
    assert model.categories_["site"] == ["east", "quarry", "west", "(other)"]
    assert model.categories_["shift"] == ["east", "west", "(other)"]
    assert_allclose(model.predict(frame[:9]), y[:9], atol=1.2)


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
def test_a_rare_label_keeps_its_effect_when_its_rows_share_a_fold(kind):
    X, y, rng = linear(0)
    frame = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice(["east", "west"], 400))
    rows = np.flatnonzero(Folds(400, seed=0).assign(np.arange(400)) == 0)[:4]
    frame.loc[rows, "site"], y[rows] = "quarry", y[rows] + 30
    model = kind(random_state=0).fit(frame, y)
    assert (y - model.cv_predicted_)[rows].min() > 25
    assert_allclose(model.predict(frame.loc[rows]), y[rows], atol=2)


def test_the_logits_of_a_curve_go_on_beyond_the_data():
    X, _, rng = linear(0)
    model = LowRankClassifier(nonlinear=True).fit(X, X[:, 0] + np.abs(X[:, 1]) > 2.5)
    far = rng.standard_normal((50, 5)) + 12 * np.eye(5)[0]
    near, further = (model.predict_proba(far + k * np.eye(5)[0])[:, 0] for k in (0, 3))
    assert (near < 0.05).all()
    assert (further <= near).all()


def test_a_rare_label_keeps_its_class():
    X, y, rng = linear(0)
    frame = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice(["east", "west"], 400))
    rows = np.argsort(y)[40:44]
    frame.loc[rows, "site"], y[rows] = "quarry", 10
    assert "quarry" in LowRankClassifier().fit(frame, y > 3).categories_["site"]


def test_the_regressor_predicts_no_negative_amount_and_pcr_says_when_it_does(tmp_path):
    X, y, _ = linear(0)
    amounts, far = np.exp(y / 3), -4 * np.eye(5)[:1]
    for nonlinear in ("auto", False):
        save(model := LowRankRegressor(nonlinear=nonlinear).fit(X, amounts), tmp_path / "model")
        predicted, (lower, upper) = (
            load(tmp_path / "model").predict(far),
            model.predict_interval(far),
        )
        assert 0 <= lower < predicted < upper
        assert model.cv_predicted_.min() > 0
        assert_allclose(model.cv_r2_, r2_score(amounts, model.cv_predicted_))
    with pytest.warns(UserWarning, match='1 prediction.* negative.*target_kind="log"'):
        assert PCR().fit(X, amounts).predict(far) < 0
    with pytest.warns(UserWarning, match="training values. Use LowRankRegressor"):
        PCR().fit(X, np.maximum(y, 0)).predict(far)
    assert LowRankRegressor().fit(X, y).predict(far) < -11


def test_a_line_goes_on_beside_a_curve_and_a_plateau_stays_flat():
    X, _, rng = linear(0)
    y = 3 * X[:, 0] + 4 * np.tanh(2 * X[:, 1]) + 3 * np.sin(2 * X[:, 2]) + rng.normal(0, 0.2, 400)
    model = LowRankRegressor().fit(X, y)
    assert model.nonlinear_
    assert_allclose(model.predict(12 * np.eye(5)[:2]), [36, 4], rtol=0.15, atol=2.5)


@pytest.mark.parametrize("form", [to_cells, lambda X: da.from_array(X, (150, -1))])
def test_sparse_and_dask_tables_choose_the_same_columns(form, tmp_path):
    _, dirty, y, _ = extremes.typos_and_a_state(np.random.default_rng(1))
    save(PCR().fit(form(dirty[:500]), y[:500]), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.robust_columns_ == [1, 2, 3]
    with pytest.warns(OutlierWarning):
        predicted = np.asarray(model.predict(form(dirty[500:800])))
    assert_allclose(predicted, PCR().fit(dirty[:500], y[:500]).predict(dirty[500:800]), atol=0.01)


def test_a_discarded_fit_leaves_no_warning():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 1)) + 0.3 * rng.standard_normal((300, 4))
    dirty = np.where(rng.random(X.shape) < 0.1, np.nan, X + moves(X.shape, 0.05, rng))
    dirty[:, 3] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        PCR().fit(dirty, X[:, 0])
    assert [each.category for each in caught] == [UserWarning, OutlierWarning]


def test_r2_in_time_is_the_standard_statistic():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 4)), rng.standard_normal(400).cumsum()
    model = PCR(time="rows").fit(X, y)
    assert_allclose(model.cv_r2_, r2_score(y, model.cv_predicted_))
    assert model.cv_r2_ < -0.05


@pytest.mark.parametrize("kind", [PCR, LowRankRegressor])
def test_a_new_label_does_not_inherit_the_effect_of_a_rare_one(kind):
    X, y, rng = linear(0)
    frame = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice(list("xyz"), 400))
    frame.loc[:3, "site"] = "quarry"
    model = kind().fit(frame, y + 20 * (frame["site"] == "quarry"))
    with pytest.warns(UserWarning, match="did not see"):
        assert np.abs(model.predict(frame[10:30].assign(site="new")) - y[10:30]).mean() < 1


@pytest.mark.parametrize("seed", range(3))
def test_large_targets_that_their_rows_foretell_are_kept(seed):
    X, _, rng = linear(seed, 300)
    y = np.exp(X[:, 0] + 0.2 * rng.standard_normal(300))
    assert_allclose(*(PCR(robust=robust).fit(X, y).coef_ for robust in ("auto", False)))
