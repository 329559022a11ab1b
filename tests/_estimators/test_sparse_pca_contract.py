"""SparsePCA as a scikit-learn estimator, and on awkward tables."""

import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from rankfill import SparsePCA, load, save

METHODS = ["auto", "pairwise", "debiased"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def table(shape=(60, 8), rate=0.75, seed=0):
    """Return a table in which the first four columns move together."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape) + np.arange(shape[1])
    X[:, :4] += 3 * rng.standard_normal((shape[0], 1))
    return np.where(rng.random(shape) < rate, X, np.nan)


@pytest.fixture(params=METHODS)
def model(request):
    return SparsePCA(2, n_nonzero=[4, 2], method=request.param)


def inapplicable_checks(estimator):
    reason = "The penalty follows the effective sample size, which repeated rows would overstate."
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if estimator.penalty == "auto" else {}


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [SparsePCA(), SparsePCA(method="debiased", penalty="auto", scale=True, absent="zero")],
    expected_failed_checks=inapplicable_checks,
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_output_and_name_checks(check):
    check("SparsePCA", SparsePCA(2, n_nonzero=2))


def test_a_row_does_not_depend_on_its_batch(model):
    new = table(seed=1)[:12]
    new[:3] = table(rate=1.0)[:3]
    together = model.fit(table()).transform(new)
    assert_allclose(np.vstack([model.transform(row[None]) for row in new]), together, atol=1e-10)
    assert_allclose(model.transform(new[::-1]), together[::-1], atol=1e-10)
    assert_allclose(together[:3], (new[:3] - model.mean_) @ model.components_.T, atol=1e-10)


def test_the_same_input_gives_the_same_output(model):
    X = table((700, 400))
    X.flags.writeable = False
    scores = model.fit_transform(X)
    assert scores[:, 0].std() > 4
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), scores)
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X).transform(X), scores)


def test_a_saved_model_gives_the_same_results(model, tmp_path):
    frame = pd.DataFrame(table()).add_prefix("c")
    save(model.fit(frame), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.selected_features_ == model.selected_features_
    assert_array_equal(loaded.explained_variance_, model.explained_variance_)
    assert_array_equal(loaded.transform(frame), model.transform(frame))


@pytest.mark.parametrize(
    ("shape", "rate", "options"),
    [
        ((90, 8), 0.75, {"n_nonzero": "auto"}),
        ((90, 8), 1.0, {"n_nonzero": "auto", "penalty": "auto", "scale": True}),
        ((90, 520), 0.9, {"n_components": 1, "n_nonzero": 4}),
    ],
)
def test_a_dask_array_gives_what_the_array_gives(model, shape, rate, options):
    X = table(shape, rate)
    lazy = da.from_array(X, chunks=((50, 0, 1, 39), -1))
    local = clone(model.set_params(**options)).fit(X)
    with dask.config.set(scheduler="synchronous"):
        scores = model.fit(lazy).transform(lazy).compute()
    assert_allclose(model.components_, local.components_, atol=1e-3)
    assert_allclose(model.explained_variance_, local.explained_variance_, rtol=1e-3)
    assert_allclose(scores, local.transform(X), atol=0.05)


def test_a_dask_frame_keeps_its_names_and_is_transformed_lazily(model):
    frame = pd.DataFrame(table()).add_prefix("c")
    lazy = dd.from_pandas(frame, npartitions=2)
    assert set(model.fit(lazy).selected_features_[0]) == {"c0", "c1", "c2", "c3"}
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("transform computed")):
        scores = model.transform(lazy)
    assert_allclose(scores.compute(), model.transform(frame), atol=1e-10)


def test_a_second_fit_forgets_the_first(model):
    fresh = clone(model).fit_transform(table())
    model.fit(pd.DataFrame(table((30, 11), seed=1)).add_prefix("c"))
    assert_array_equal(model.fit_transform(table()), fresh)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    "wrap",
    [
        np.asfortranarray,
        np.ma.masked_invalid,
        lambda X: X.astype(np.float16),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pl.DataFrame(X).fill_nan(None),
    ],
)
def test_every_kind_of_table_gives_the_same_floats(model, wrap):
    X = table().round()
    scores = clone(model).fit_transform(wrap(X))
    assert scores.dtype == np.float64
    assert_allclose(scores, model.fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("factor", [1e-140, 1e140])
@pytest.mark.parametrize("sparsity", [{}, {"n_nonzero": "auto", "penalty": "auto"}])
def test_results_scale_with_the_input(model, factor, sparsity):
    scaled = clone(model.set_params(**sparsity))
    scores = scaled.fit_transform(table() * factor) / factor
    assert_allclose(scores, model.fit_transform(table()), atol=1e-2)
    assert_allclose(scaled.explained_variance_ / factor**2, model.explained_variance_, rtol=1e-3)


def test_an_empty_column_keeps_its_place(model):
    frame = pd.DataFrame(table()).add_prefix("c")
    without = clone(model).fit(frame)
    frame.insert(1, "blank", np.nan)
    with pytest.warns(UserWarning, match="'blank'"):
        model.fit(frame)
    assert_allclose(model.components_, np.insert(without.components_, 1, 0, axis=1), atol=1e-9)
    assert_allclose(model.transform(frame.assign(blank=7.0)), model.transform(frame))
    assert not model.inverse_transform(model.transform(frame))[:, 1].any()


@pytest.mark.parametrize("scale", [False, True])
def test_a_constant_column_has_no_loading(model, scale):
    X = table()
    X[:, 5] = 0.1 + 0 * X[:, 5]
    scores = model.set_params(n_nonzero=8, scale=scale).fit_transform(X)
    assert not model.components_[:, 5].any()
    assert (model.inverse_transform(scores)[:, 5] == 0.1).all()


def test_an_empty_row_gets_the_means(model):
    X = table()
    X[3] = np.nan
    scores = model.fit_transform(X)
    assert_allclose(scores[3], 0, atol=1e-12)
    assert_allclose(model.inverse_transform(scores)[3], model.mean_)


def test_groups_never_seen_together_are_fitted_and_named(model):
    X = table((120, 8), rate=1.0)
    X[:60, :4] = X[60:, 4:] = np.nan
    with pytest.warns(UserWarning, match=r"\[0, 1, 2, 3\]; \[4, 5, 6, 7\]"):
        model.fit(X)
    assert set(model.selected_features_[0]) == {"x0", "x1", "x2", "x3"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(36))
def test_tiny_and_degenerate_tables_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 8, 2)
    X = rng.integers(0, 3, (n, 1)) * rng.integers(0, 3, d) + seed % 2 * rng.integers(0, 2, (n, d))
    X = np.where(rng.random((n, d)) < [0.4, 0.8, 1.0][seed % 3], X, np.nan)
    X[0, 0] = 1
    model = SparsePCA(rng.integers(1, min(n, d) + 1), method=METHODS[seed // 12])
    model.set_params(center=seed % 5 > 0, scale=seed % 7 < 3, penalty=rng.choice([None, "auto"]))
    assert np.isfinite(model.fit_transform(X)).all()
    assert (model.explained_variance_ >= 0).all()
    used = model.components_.any(axis=1)
    assert_allclose(model.components_ @ model.components_.T, np.diag(used * 1.0), atol=1e-8)


def test_the_iteration_limit_is_reported(model):
    with warnings.catch_warnings(action="error"):
        assert model.fit(table()).converged_
    with pytest.warns(ConvergenceWarning, match=r"after 3 steps at a gap of \d"):
        model.set_params(max_iter=3, tol=1e-12).fit(table())
    assert not model.converged_
    assert model.n_iter_ == 3


def test_a_grid_search_over_a_pipeline_finds_the_size():
    y = table((200, 8), rate=1.0)[:, :4].sum(axis=1)
    pipeline = make_pipeline(SparsePCA(), LinearRegression())
    search = GridSearchCV(pipeline, {"sparsepca__n_nonzero": [1, 4]}, cv=2).fit(table((200, 8)), y)
    assert search.best_params_ == {"sparsepca__n_nonzero": 4}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2, 3], "b": [1, np.inf, 2]}), "'b'.*infinity"),
        (pd.DataFrame({"a": [1, 2, 3], "b": ["1", "x", "y"]}), "'b'.*text"),
        (np.ones(4), "Reshape"),
        (np.full((4, 4), np.nan), "no observed cell"),
        (np.eye(5)[:1], "n_components=2.*at most 1"),
    ],
)
def test_a_bad_table_is_named_and_leaves_the_model_as_it_was(model, X, message):
    scores = model.set_params(n_nonzero=2).fit_transform(table())
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert_array_equal(model.transform(table()), scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_nonzero": 3, "penalty": 0.1}, "only one"),
        ({"n_nonzero": 9}, "at most 8"),
        ({"n_nonzero": 0}, "n_nonzero=0"),
        ({"n_nonzero": 2.5}, "n_nonzero=2.5"),
        ({"n_nonzero": [1, [2]], "n_components": 2}, r"n_nonzero=\[2\]"),
        ({"n_nonzero": [2, 2]}, "2 entries"),
        ({"n_components": "auto"}, "n_components='auto'"),
        ({"penalty": -1}, "penalty=-1"),
        ({"method": "sdp"}, "method='sdp'"),
        ({"objective": "sum"}, "objective='sum'"),
        ({"absent": "nan"}, "absent='nan'"),
        ({"max_iter": 0}, "max_iter=0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SparsePCA(**options).fit(table())
