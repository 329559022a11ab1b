import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import extremes, situations
from benchmarks.situations import factor_table, holed
from benchmarks.tables import real_table, to_cells
from rankfill import PCA, PCR, LowRankImputer
from rankfill._factor.model import FactorModel
from rankfill._stages.factors import noise_factor
from rankfill._table import observe
from rankfill._table.folds import Folds
from rankfill._validation.fold_models import FoldModels


def problem(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X, scores = factor_table(n, d, 3, 0.3, rng)
    return X, scores.sum(axis=1) + 0.3 * rng.standard_normal(n), rng


@pytest.mark.parametrize("n", [60, 1000, 30_000])
def test_faulty_rows_and_targets_are_named_with_their_columns(n):
    X, y, rng = problem(n, 20)
    faulty = holed(X, 0.1, rng)
    faulty[7, 4], faulty[31, 10:], y[n - 2] = 40, X[31, 10:] + 4, y[n - 2] + 9
    model = PCR().fit(faulty, y)
    assert {7, 31} <= set(model.unusual_rows_)
    assert n - 2 in model.unusual_targets_
    assert np.union1d(model.unusual_rows_, model.unusual_targets_).size <= 5
    assert model._unusual_rows.columns[model.unusual_rows_ == 7][0, 0] == 4


def test_clean_tables_have_next_to_none():
    models = [PCR().fit(*problem(100, 20, seed)[:2]) for seed in range(8)]
    assert sum(m.unusual_rows_.size + m.unusual_targets_.size for m in models) <= 4


def test_rows_with_one_fault_do_not_hide_each_other():
    X = problem(200, 30)[0]
    X[:6, 15:] += 3
    assert_array_equal(PCA(2).fit(X).unusual_rows_, np.arange(6))


def test_every_kind_of_input_names_the_same_rows():
    X, y, _ = problem(100, 20)
    X[:, 0], X[90, 5], y[3] = 1.0, 30, 20
    for table in (X, to_cells(X), da.from_array(X, ((40, 0, 60), -1))):
        model = PCR().fit(table, np.column_stack([X[:, 1], y]))
        assert list(model.unusual_rows_) == [90]
        assert model._unusual_rows.columns[0, 0] == 5
        assert 3 in model.unusual_targets_


@pytest.mark.parametrize("fault", ["step", "spike", "noise", "target"])
def test_faulty_spectra_are_named(real_data, fault):
    found, named = situations.faulty_spectra(0, *real_table(real_data, "gasoline"), fault, 2)
    assert found == 1
    assert named < 0.1


def test_rounding_new_rows_costs_nothing_under_an_exact_relation():
    # Seed 17 once lost 0.74.
    costs = [np.subtract(*situations.rounded_rows(seed)) for seed in range(14, 20)]
    assert max(costs) < 0.02


def test_a_row_that_contradicts_an_exact_table_gets_its_own_noise():
    rng = np.random.default_rng(0)
    truth = (rng.standard_normal((300, 3)) * [1, 1, 1e-3]) @ rng.standard_normal((3, 8))
    truth[:, -1] = 1e3 * (
        truth[:, -1] - truth[:, :2] @ np.linalg.lstsq(truth[:, :2], truth[:, -1])[0]
    )
    imputer, new = LowRankImputer().fit(truth[:200]), truth[200:].copy()
    new[:, -1] = np.nan
    assert_allclose(imputer.transform(new)[:, -1], truth[200:, -1], atol=0.05)
    rounded = new.round(1)
    filled, (lower, upper) = imputer.transform(rounded), imputer.interval(rounded)
    assert situations.rms(filled[:, -1] - truth[200:, -1]) < 1.2 * truth[:, -1].std()
    assert ((lower <= truth[200:]) & (truth[200:] <= upper))[:, -1].mean() > 0.8
    assert np.abs(imputer.sample(rounded, 2)[:, :, -1]).max() < 8 * truth[:, -1].std()
    assert_allclose(imputer.transform(rounded[:1]), filled[:1])
    assert_allclose(imputer.at(rounded, [0, 5], [7, 7]), filled[[0, 5], 7])


@pytest.mark.parametrize("true_noise", [0.5, 1.0, 4.0])
def test_the_noise_is_raised_to_what_held_out_rows_show(true_noise):
    rng = np.random.default_rng(0)
    weights = np.column_stack([rng.standard_normal((50, 2)), np.zeros(50)])
    X = rng.standard_normal((300, 2)) @ weights[:, :2].T + true_noise**0.5 * rng.standard_normal(
        (300, 50)
    )
    table, model = observe(X), FactorModel.standard(weights, np.ones(50))
    models = FoldModels(table, Folds.of(table, 0), X.size, model, lambda _: model)
    assert noise_factor(models) == pytest.approx(max(true_noise, 1), rel=0.1)


def test_the_limit_of_t2_holds_after_few_rows():
    rates = [extremes.limit_case(30, 20, 5, seed)["% beyond T²'s"] for seed in range(12)]
    assert 0.2 < np.mean(rates) < 1.5


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(3))
def test_many_faulty_targets_do_not_pass_for_a_long_tail(seed, real_data):
    X, y = real_table(real_data, "tecator")
    assert situations.faulty_spectra(seed, X, y, "target", 10)[0] == 1
