"""What the imputer takes for data, and what is said of the cells that it does not."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks import extremes
from benchmarks.cells import moves
from rankfill import PCA, PCR, LowRankImputer, OutlierWarning, SparsePCA, datasets, load

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.OutlierWarning")

SAVED = Path(__file__).parents[1] / "_model_file" / "saved_models"


def table(seed, n=600, d=8):
    X = datasets.low_rank((n, d), 2, noise=0.2, random_state=seed)[0]
    return X, np.random.default_rng([seed, 31])


def set_aside(X):
    return LowRankImputer().fit(X).diagnose(X).set_aside


def messages(call, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*args)
    return [str(each.message) for each in caught if each.category is OutlierWarning]


@pytest.mark.parametrize("share", [0.02, 0.06, 0.12, 0.3])
@pytest.mark.parametrize("level", extremes.LEVELS)
def test_the_imputed_mean_of_two_states_is_right(level, share):
    assert extremes.state_case(share, extremes.LEVELS[level], 0)["its error"] < 0.2


def test_two_states_are_not_put_on_a_logarithmic_scale():
    X = extremes.two_states(0.3, extremes.LEVELS["about 45"], np.random.default_rng(0))[0]
    assert not LowRankImputer().fit(X)._model.coding.transforms.used.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_state_is_data_among_typos_even_in_its_own_column(seed):
    X, rng = table(seed)
    is_on, shifts = rng.random(600) < 0.04, moves(X.shape, 0.02, rng)
    X[:, 0] = np.where(is_on, rng.normal(45, 3, 600), rng.normal(1, 0.1, 600))
    shifts[:, 0], shifts[~is_on & (np.arange(600) < 3), 0] = 0, 900
    found = set_aside(X + shifts)
    assert not found[is_on & ~shifts.any(axis=1), 0].any()
    assert found[shifts != 0].mean() > 0.95


def test_a_state_in_several_columns_is_data():
    X, rng = table(0, d=6)
    X[:30, :4] += rng.normal(20, 1, (30, 4))
    assert not set_aside(X).any()


@pytest.mark.parametrize("share", [0.02, 0.25])
@pytest.mark.parametrize(
    ("value", "is_code"), [(-999, 1), (9999.9, 1), (-200, 1), (50, 0), (-80, 0)]
)
def test_a_repeated_value_is_set_aside_only_if_it_looks_like_a_code(value, is_code, share):
    X, rng = table(0)
    X[repeated := rng.random(600) < share, 0] = value
    assert (set_aside(X)[repeated, 0] == is_code).all()


@pytest.mark.parametrize("fault", ["one column", "one size", "one side", "decimal slips"])
def test_errors_that_look_alike_are_no_state(fault):
    shares = []
    for seed in range(6):
        X, rng = table(seed)
        wrong, sizes = rng.random(X.shape) < 0.02, moves(X.shape, 1, rng)
        wrong[:, 1:] &= fault != "one column"
        X += 10
        shifts = {
            "one column": sizes,
            "one size": 15 * np.sign(sizes),
            "one side": np.abs(sizes),
            "decimal slips": 9 * X,
        }
        shares.append(set_aside(X + wrong * shifts[fault])[wrong].mean())
    # Now and then, errors do make a cluster by chance.
    assert np.sort(shares)[1] > 0.9


def test_after_a_clean_fit_a_value_is_set_aside_only_if_its_row_contradicts_it():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 4))
    X[:, 3] = 3 * X[:, 0] + X[:, 1] + 0.1 * rng.standard_normal(500)
    rows = np.array([[8, 0, 0, np.nan], [8, np.nan, 0, 0], [-999, 0, 0, np.nan]])
    model = LowRankImputer().fit(X)
    assert model.diagnose(rows).set_aside.any(axis=1).tolist() == [False, True, True]
    assert_allclose(model.transform(rows)[[0, 2], 3], [24, 0], atol=0.5)


def test_a_state_that_lasts_one_row_is_no_spike():
    X, hidden = extremes.two_states(0.06, extremes.LEVELS["about 45"], np.random.default_rng(0))
    holed = np.where(hidden[:, None] & (np.arange(6) == 0), np.nan, X)
    filled = LowRankImputer(time="rows").fit_transform(holed)
    assert_allclose(filled[hidden, 0].mean(), X[hidden, 0].mean(), rtol=0.2)


@pytest.mark.parametrize("time", [None, "rows"])
def test_the_fill_error_counts_the_cells_that_are_set_aside(time):
    X, rng = table(0, 3000)
    X[:, :4] += moves((3000, 4), 0.02, rng)
    hidden = rng.random(X.shape) < 0.25
    model = LowRankImputer(time=time).fit(holed := np.where(hidden, np.nan, X))
    errors = (model.transform(holed) - X) / X.std(axis=0)
    assert_allclose(model.heldout_rmse_, errors[hidden].std(), rtol=0.12)
    assert_allclose(model.heldout_baseline_rmse_, 1, rtol=0.1)
    assert model._rmse_without_outliers[0] < 0.75 * model.heldout_rmse_


@pytest.mark.parametrize(
    "model", [LowRankImputer(), PCA(2, robust=True), SparsePCA(robust=True), PCR()], ids=str
)
def test_each_call_warns_once_with_the_columns_and_counts(model):
    X, _ = table(0, 3000, 60)
    y, frame = X[:, :3].sum(axis=1), pd.DataFrame(X).add_prefix("x")
    frame.loc[[5, 1500, 2900], "x1"], frame.loc[7, "x2"] = [300, -90, 2000], -400
    [said] = messages(model.fit, frame, y)
    assert said.startswith("4 cell(s) are set aside as outliers, in column(s) 'x1' (3), 'x2' (1).")
    use = model.predict if hasattr(model, "predict") else model.transform
    assert messages(use, frame) == [said]
    assert messages(use, frame[10:100]) == []
    if hasattr(model, "fit_transform"):
        assert messages(model.fit_transform, frame) == [said]


def test_a_spike_in_time_is_named_too():
    X = np.random.default_rng(0).standard_normal((500, 3)).cumsum(axis=0)
    X[200, 1] += 12
    model = LowRankImputer(time="rows")
    assert "1 cell(s) are set aside as outliers, in column(s) 1 (1)" in messages(model.fit, X)[0]
    assert "1 (1)" in messages(model.transform, X)[0]


@pytest.mark.parametrize(("kind", "method"), [("LowRankImputer", "transform"), ("PCR", "predict")])
def test_an_older_model_warns_too(kind, method):
    model = load(SAVED / f"{kind}-outliers-2.model")
    cells = np.load(SAVED / f"{kind}-outliers-2-answers.npz")["X"]
    [said] = messages(getattr(model, method), pd.DataFrame(cells, columns=model.feature_names_in_))
    assert "'a' (1), 'b' (1)" in said


def test_a_few_large_typos_on_one_side_are_seldom_a_state():
    found = []
    for seed in range(10):
        X, rng = table(seed, 400)
        X[:4, 0] = 10 * 100 ** rng.random(4)
        found.append(set_aside(X)[:4, 0].all())
    assert sum(found) >= 9


def test_a_predictor_that_is_told_to_screen_keeps_no_state():
    X, rng = table(0)
    y = X[:, 0].copy()
    X[:20, 0] = rng.normal(50, 1, 20)
    assert PCR(robust=True).fit(X, y).diagnose(X).set_aside[:20, 0].all()


@pytest.mark.parametrize("seed", range(3))
def test_two_typos_in_a_short_row_do_not_excuse_each_other(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 1)) + 0.3 * rng.standard_normal((300, 3))
    X += moves(X.shape, 0.03, rng)
    rows = np.array([[60, -1, 30], [np.nan, -30, 30], [-12, 10, 1]])
    assert (LowRankImputer().fit(X).diagnose(rows).set_aside == (np.abs(rows) > 5)).all()
