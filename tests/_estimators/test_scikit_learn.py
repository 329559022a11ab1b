"""The estimators as citizens of scikit-learn."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, LowRankRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def inapplicable_checks(estimator):
    reason = "Repeated rows fall into other folds than one weighted row, and so tune differently."
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if hasattr(estimator, "predict") else {}


@checks.parametrize_with_checks(
    [LowRankImputer(), PCA(), PCR(), PCR(method="sdp"), LowRankClassifier(), LowRankRegressor()],
    expected_failed_checks=inapplicable_checks,
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [LowRankImputer(), PCA(2)], ids=str)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_global_set_output_transform_polars,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
    ],
)
def test_output_checks(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kind", [LowRankImputer, PCA, PCR, LowRankClassifier, LowRankRegressor])
def test_column_names_are_checked_and_options_documented(kind):
    checks.check_dataframe_column_names_consistency(kind.__name__, kind())
    assert all(f"{name} : " in kind.__doc__ for name in kind().get_params())


def test_frames_with_holes_keep_their_labels(holed_problem):
    frame = pd.DataFrame(holed_problem().X, index=range(500, 620)).add_prefix("c")
    filled = LowRankImputer().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    assert filled.notna().all(axis=None)
    scores = PCA(2).set_output(transform="polars").fit_transform(frame)
    assert scores.columns == ["pca0", "pca1"]


def test_grid_search_in_other_processes_finds_the_rank(holed_problem):
    problem = holed_problem()
    pipeline = make_pipeline(LowRankImputer(), PCA(), Ridge())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 3]}, cv=3, n_jobs=2)
    assert search.fit(problem.X, problem.y).best_params_ == {"pca__n_components": 3}
    assert search.best_score_ > 0.95


def coefficients(X, y):
    return PCR(n_jobs=2).fit(X, y).coef_


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_threads_and_forked_children_get_the_same_model(holed_problem):
    # Enough rows for several blocks, so that the thread pool is in use before the fork.
    problem = holed_problem(4200, 8)
    data = problem.X, problem.y
    expected = PCR(n_jobs=1).fit(*data).coef_
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(coefficients, *zip(data, data, strict=True)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results.append(pool.apply_async(coefficients, data).get(120))
    assert_array_equal(results, np.broadcast_to(expected, (len(results), 8)))


def test_a_wide_table_gives_the_same_model_on_any_number_of_threads(holed_problem):
    X = holed_problem(60, 3000).X
    assert_array_equal(*(PCA(2, n_jobs=n).fit(X).components_ for n in (1, 3)))
