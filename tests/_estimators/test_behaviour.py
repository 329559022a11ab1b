"""What holds for the imputer, PCA and PCR alike, under every method."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from rankfill import PCA, PCR, LowRankImputer

METHODS = ["auto", "sdp", "hsvt", "soft_impute", "factorized"]
KINDS = [LowRankImputer, PCA, PCR]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(
    params=[(kind, method) for kind in KINDS for method in METHODS],
    ids=lambda pair: f"{pair[0].__name__}-{pair[1]}",
)
def model(request):
    kind, method = request.param
    return kind(method=method)


@pytest.fixture(params=KINDS)
def default(request):
    return request.param()


@pytest.fixture
def problem(holed_problem):
    return holed_problem(60, 10)


def output(model, X):
    return model.predict(X) if isinstance(model, PCR) else model.transform(X)


def test_a_row_does_not_depend_on_its_batch_and_a_fit_repeats(model, problem):
    X, y = problem.X, problem.y
    before = X.copy()
    together = output(model.fit(X[:45], y[:45]), X[45:])
    alone = np.concatenate([output(model, X[i : i + 1]) for i in range(45, 60)])
    assert np.isfinite(together).all()
    assert together.std() > 0.1
    assert_allclose(alone, together, atol=1e-9)
    again = clone(model).set_params(n_jobs=1)
    if hasattr(model, "fit_transform"):
        assert_array_equal(again.fit_transform(X[:45]), output(model, X[:45]))
    else:
        assert_array_equal(output(again.fit(X[:45], y[:45]), X[45:]), together)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X[45:]), together)
    assert_array_equal(X, before)
    assert model.converged_
    assert min(model.n_iter_, model.n_components_) >= 1


def test_empty_and_constant_columns_and_an_empty_row(model, problem):
    frame = pd.DataFrame(problem.X, columns=list("abcdefghij"))
    frame["c"], frame["e"] = np.nan, frame["e"] * 0 + 0.1
    frame.iloc[7] = np.nan
    with pytest.warns(UserWarning, match="column.*'c'"):
        model.fit(frame, problem.y)
    result = output(model, frame)
    assert np.isfinite(result).all()
    if isinstance(model, LowRankImputer):
        assert_array_equal(result[:, [2, 4]], np.tile([0, 0.1], (60, 1)))
        assert_allclose(result[7], model.mean_, atol=1e-9)
        lower, upper = model.interval(frame)
        assert np.isinf(upper[:, 2]).all()
        widths = np.delete(upper - lower, 2, axis=1)
        assert (widths <= widths[7] + 1e-9).all()
    else:
        assert not model.components_[:, [2, 4]].any()
    if isinstance(model, PCA):
        assert_allclose(result[7], 0, atol=1e-9)
    if isinstance(model, PCR):
        assert not model.coef_[[2, 4]].any()
        assert_allclose(result[7], model.mean_ @ model.coef_ + model.intercept_)
        lower, upper = model.predict_interval(frame)
        assert np.argmax(upper - lower) == 7


def test_groups_never_seen_together_are_named(model, problem):
    frame = pd.DataFrame(problem.full, columns=list("abcdefghij"))
    frame.iloc[:30, :5] = frame.iloc[30:, 5:] = np.nan
    with pytest.warns(UserWarning, match=r"2 groups.*'a'.*; \['f'"):
        model.fit(frame, problem.y)
    assert np.isfinite(output(model, frame)).all()


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
def test_results_scale_with_the_input(model, problem, factor):
    warnings.filterwarnings("ignore", "explained_variance_ is too large")
    plain = output(clone(model).fit(problem.X, problem.y), problem.X)
    scaled = output(model.fit(problem.X * factor, problem.y * factor), problem.X * factor)
    assert_allclose(scaled / factor, plain, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["auto", "sdp", "soft_impute", "factorized"])
def test_the_iteration_limit_is_reported(kind, method, problem):
    with pytest.warns(ConvergenceWarning, match="gap of"):
        model = kind(method=method, max_iter=1).fit(problem.X, problem.y)
    assert model.converged_ is False
    assert np.isfinite(output(model, problem.X)).all()


@pytest.mark.parametrize("center", [True, False])
def test_tiny_and_degenerate_tables_give_finite_results(model, center):
    rng = np.random.default_rng(0)
    tables = [rng.standard_normal(shape) for shape in [(1, 1), (1, 4), (2, 2), (6, 1), (3, 7)]]
    tables += [np.zeros((5, 3)), np.ones((5, 3)), np.outer(range(8), [1.0, 2, 3]), np.diag([1, 2])]
    tables += [np.where(rng.random((7, 5)) < 0.3, rng.random((7, 5)), np.nan) for _ in range(3)]
    for X in tables:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model.set_params(center=center).fit(X, rng.standard_normal(len(X)))
        assert np.isfinite(output(model, X)).all()
        assert np.isfinite(model.diagnose(X).residual_limit).all()


@pytest.mark.parametrize("shape", [(12, 6000), (6000, 12)])
@pytest.mark.parametrize("method", METHODS)
def test_no_square_array_of_the_long_side(holed_problem, shape, method):
    problem = holed_problem(*shape)
    tracemalloc.start()
    for kind in (PCA, PCR):
        kind(3, method=method, noise=0.05, tol=1e-2).fit(problem.X, problem.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 8 * 6000**2


def test_every_kind_of_table_gives_the_same_result(default, problem):
    X = np.round(problem.X * 10)
    holes, (rows, columns) = np.isnan(X), np.nonzero(~np.isnan(X))
    expected = output(clone(default).fit(X, problem.y), X)
    tables = [
        X.astype(np.float32),
        np.asfortranarray(X),
        np.ma.array(np.nan_to_num(X).astype(np.int16), mask=holes),
        np.where(holes, None, X).tolist(),
        pd.DataFrame(X).astype("Int64"),
        pl.DataFrame(X).fill_nan(None),
        sparse.coo_array((X[rows, columns], (rows, columns)), shape=X.shape),
    ]
    for table in tables:
        result = output(default.fit(table, problem.y), table)
        assert result.dtype == np.float64
        assert_allclose(result, expected, atol=1e-6)


def test_absent_entries_can_mean_zero(default, problem):
    X = np.nan_to_num(problem.X)
    expected = output(clone(default).fit(X, problem.y), X)
    table = sparse.csr_array(X)
    assert_allclose(
        output(default.set_params(absent="zero").fit(table, problem.y), table), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 11}, "n_components=11.*at most 10"),
        ({"n_components": 0}, "n_components=0"),
        ({"n_components": 0.9}, "n_components=0.9"),
        ({"method": "svd"}, "method='svd'.*'sdp'"),
        ({"noise": -1}, "noise=-1"),
        ({"noise": [1, 2]}, "each of the 10 columns"),
        ({"penalty": 1.0}, "penalty=1.0 has no meaning"),
        ({"penalty": 0, "method": "soft_impute"}, "penalty=0"),
        ({"center": "yes"}, "center='yes'"),
        ({"max_rank": 0}, "max_rank=0"),
        ({"tol": 0}, "tol=0"),
        ({"max_iter": 0}, "max_iter=0"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"absent": "nan"}, "absent='nan'"),
        ({"random_state": "a"}, "random_state='a'"),
    ],
)
def test_a_bad_option_is_named(default, problem, options, message):
    with pytest.raises(ValueError, match=message):
        default.set_params(**options).fit(problem.X, problem.y)
    with pytest.raises(NotFittedError):
        output(default, problem.X)


def test_bad_tables_are_named_and_leave_the_earlier_fit(default, problem):
    frame = pd.DataFrame(problem.X, columns=list("abcdefghij"))
    expected = output(default.fit(frame, problem.y), frame)
    cases = {
        "'d'.*infinity": frame.assign(d=np.inf),
        "'b'.*text": frame.assign(b=frame["b"].astype(object).mask(frame.index == 3, "high")),
        "2D table": problem.X[:, 0],
        "no observed cell": frame * np.nan,
    }
    for message, table in cases.items():
        with pytest.raises(ValueError, match=message):
            default.fit(table, problem.y)
    assert_array_equal(output(default, frame), expected)
    with pytest.raises(ValueError, match="missing:\n- j"):
        output(default, frame.drop(columns="j"))


def test_a_given_noise_is_held_in_the_tables_units(model, problem):
    noise = 0.05 * problem.sizes
    assert_array_equal(model.set_params(noise=noise).fit(problem.X, problem.y).noise_, noise)
    assert_allclose(model._model.noise, noise)
