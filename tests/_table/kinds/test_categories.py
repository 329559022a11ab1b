"""Categories, as things to fill and as predictors."""

from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

from benchmarks.tables import to_cells
from rankfill import PCA, PCR, LowRankImputer, SparsePCA

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TEXTS = ["site", "sex"]


@pytest.fixture(scope="module")
def fitted(mixed_problem):
    full, X = mixed_problem()
    return full, X, LowRankImputer().fit(X)


def famd(frame):
    """Return the table whose PCA is factor analysis of mixed data, and each column's source."""
    parts = {}
    for name, column in frame.items():
        cells = pd.get_dummies(column, dtype=float) if name in TEXTS else column.to_frame()
        parts[name] = (cells - cells.mean()) / (
            cells.mean() ** 0.5 if name in TEXTS else cells.std(ddof=0)
        )
    table = pd.concat(parts, axis=1)
    return table.to_numpy(), table.columns.get_level_values(0).to_numpy()


@pytest.mark.parametrize(
    "dtype", [object, "string", "category", pd.CategoricalDtype(["M", "X", "F"], ordered=True)]
)
def test_a_pandas_frame_comes_back_with_its_types(fitted, dtype):
    _, X, imputer = fitted
    new = X[:60].astype({"sex": dtype, "visits": "Int64"}).set_axis(np.arange(60) // 2)
    expected = new.astype({"visits": float})
    for table in (imputer.transform(new), *imputer.sample(new, 2)):
        pd.testing.assert_series_equal(table.dtypes, expected.dtypes)
        assert table.index.equals(new.index)
        assert table.notna().all(axis=None)
        assert (table.to_numpy() == expected.to_numpy(na_value=None))[new.notna()].all()
    assert_array_equal(imputer.transform(new)["sex"], imputer.transform(X[:60])["sex"])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["M", "F"])])
def test_a_polars_frame_comes_back_with_its_types(fitted, dtype):
    _, X, imputer = fitted
    frame = pl.from_pandas(X).cast({"sex": dtype})
    filled = LowRankImputer().fit_transform(frame)
    assert filled.schema == frame.schema
    assert filled["site"].to_list() == imputer.transform(X)["site"].tolist()


def test_labels_are_filled_about_as_well_as_a_discriminant_of_complete_rows_does(
    fitted, mixed_problem
):
    full, _, imputer = fitted
    new = mixed_problem(3000, seed=1)[0]
    numbers = ["level", "height", "percent", "stage"]
    peer = LinearDiscriminantAnalysis().fit(full[numbers], full["site"])
    assert imputer.categories_ == {"site": ["east", "north", "west"], "sex": ["F", "M"]}
    chances = imputer.label_probabilities(new.assign(site=np.nan), "site")
    assert log_loss(new["site"], chances) < 1.1 * log_loss(
        new["site"], peer.predict_proba(new[numbers])
    )
    filled = imputer.transform(new.assign(site=None))["site"]
    assert_array_equal(filled, peer.classes_[chances.argmax(axis=1)])
    assert_array_equal(imputer.label_probabilities(new, "site"), pd.get_dummies(new["site"]))
    empty = imputer.label_probabilities(new[:1].mask(lambda t: t.notna()), "site")[0]
    assert_allclose(empty, full["site"].value_counts(normalize=True).sort_index(), atol=0.04)


def test_the_claimed_share_of_wrong_labels_holds_on_new_rows(mixed_problem):
    gaps = []
    for seed in range(5):
        imputer = LowRankImputer().fit(mixed_problem(800, seed)[1])
        full, X = mixed_problem(3000, seed + 5)
        wrong = (imputer.transform(X)[TEXTS] != full[TEXTS]).to_numpy()[X[TEXTS].isna()].mean()
        sure = [imputer.label_probabilities(X, name).max(axis=1)[X[name].isna()] for name in TEXTS]
        gaps.append([imputer._model.labels.error_rate - wrong, 1 - np.hstack(sure).mean() - wrong])
    assert (np.abs(np.mean(gaps, axis=0)) < 0.03).all()


def test_intervals_hold_beside_categories_and_are_nan_for_them(fitted, mixed_problem):
    imputer, (full, X) = fitted[2], mixed_problem(3000, seed=1)
    lower, upper = imputer.interval(X)
    is_text = X.columns.isin(TEXTS)
    assert_array_equal(np.isnan(lower) | np.isnan(upper), np.broadcast_to(is_text, X.shape))
    truth, holes = full.loc[:, ~is_text].to_numpy(), X.loc[:, ~is_text].isna()
    assert (
        0.86 < ((lower[:, ~is_text] <= truth) & (truth <= upper[:, ~is_text]))[holes].mean() < 0.95
    )


def test_drawn_labels_and_numbers_agree_with_each_other(fitted):
    full, X, imputer = fitted
    table = imputer.sample(pd.concat([X] * 3).mask(lambda t: t.notna()), 1)[0]
    for frame in (table, full):
        assert frame.groupby("sex")["height"].mean().diff().iloc[1] < -9
    assert_allclose(
        *(f["site"].value_counts(normalize=True).sort_index() for f in (table, full)), atol=0.08
    )


def test_an_unseen_label_is_kept_and_tells_the_model_nothing(fitted):
    _, X, imputer = fitted
    with pytest.warns(UserWarning, match="'site' has labels that the fit did not see.*'south'"):
        filled = imputer.transform(X[:5].assign(site="south"))
    assert_array_equal(filled, imputer.transform(X[:5].assign(site=None)).assign(site="south"))
    cells = imputer.at(X, *np.indices(X.shape))
    assert_array_equal(cells[:, 3], imputer.transform(X)["site"])


def test_numbers_can_be_labels_in_arrays_and_sparse_tables(fitted):
    X = fitted[1].assign(site=lambda t: t["site"].map({"east": 3, "north": 7.5, "west": 20}))
    X = X.drop(columns="sex").to_numpy(float)
    imputer = LowRankImputer(kinds={3: "category"}).fit(X)
    filled = imputer.transform(X)
    assert set(filled[:, 3]) == set(imputer.sample(X, 1)[0, :, 3]) == {3, 7.5, 20}
    assert_allclose(imputer.transform(to_cells(X)), filled)
    X[:, 3] = 4
    with pytest.warns(UserWarning, match="Column 3 has labels .* 4.0"):
        assert set(imputer.transform(X)[:, 3]) == {4}


def test_ordered_text_can_be_ordinal(fitted):
    order = pd.CategoricalDtype(["north", "east", "west"], ordered=True)
    X = fitted[1].astype({"site": order})
    imputer = LowRankImputer(kinds={"site": "ordinal"}).fit(X)
    filled = imputer.transform(X)["site"]
    assert (filled.dtype, imputer.kinds_["site"]) == (order, "ordinal")
    assert np.mean((filled.astype(str) == fitted[0]["site"])[X["site"].isna()]) > 0.65
    some = X[X["site"] != "north"]
    assert (
        imputer.transform(some.assign(site=some["site"].cat.remove_unused_categories()))[
            "site"
        ].dtype
        == order
    )
    assert set(
        PCA(2, kinds=imputer.kinds).fit(X.drop(columns="sex")).inverse_transform(np.eye(2))["site"]
    ) <= set(order.categories)
    with pytest.raises(ValueError, match=r"'sex' .* in no order"):
        imputer.set_params(kinds={"sex": "ordinal"}).fit(X)


def test_bins_and_whole_labels_keep_their_types(fitted):
    X = fitted[1].astype({"stage": "Int64"}).assign(site=lambda t: pd.cut(t["level"], 3))
    X["wet"] = (X["rain"] > 0).astype("boolean").mask(X["rain"].isna())
    filled = LowRankImputer(
        kinds=dict.fromkeys(["site", "stage", "wet"], "category")
    ).fit_transform(X)
    pd.testing.assert_frame_equal(filled.where(X.notna()), X)
    assert filled.notna().all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_share_labels_are_no_replicates(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((300, 4))).add_prefix("x")
    X = X.assign(a=rng.choice(list("abcdef"), 300), b=rng.choice(list("pqrs"), 300))
    X = X.assign(c=X["a"].str.upper()).mask(rng.random((300, 7)) < 0.15)
    assert LowRankImputer().fit(X)._groups.n_replicates == 0
    assert LowRankImputer().fit(pd.concat([X, X]))._groups.n_replicates > 450


def test_a_dask_frame_stays_lazy_and_agrees(fitted):
    _, X, imputer = fitted
    lazy = dd.from_pandas(X, npartitions=2)
    filled = LowRankImputer().fit(lazy).transform(lazy)
    assert isinstance(filled, dd.DataFrame)
    pd.testing.assert_frame_equal(
        filled.compute(), imputer.transform(X), check_dtype=False, rtol=1e-3
    )


def test_rare_labels_share_a_column_and_ids_are_refused(fitted):
    full, X, _ = fitted
    rare = X["site"].mask(X.index < 90, pd.Series([f"village {i // 2}" for i in X.index]))
    model = PCR().fit(X.assign(site=rare).drop(columns="level"), full["level"])
    assert model.coef_names_[2:6] == ["site=east", "site=north", "site=west", "site=(other)"]
    assert model.coef_.shape == model.coef_se_.shape == (12,)
    for column, message in (
        ([f"S{i}" for i in X.index], "'name' holds ids or free text"),
        ([f"S{i // 3}" for i in X.index], "ids or free text"),
        ([f"{i % 20}.5" if i else "lost" for i in X.index], "'name' .* mostly numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            PCA().fit(X.assign(name=column))
    with pytest.raises(ValueError, match="must be a frame"):
        model.predict(np.zeros((2, 8)))


def test_pca_is_factor_analysis_of_mixed_data(fitted):
    full = fitted[0]
    table, pca = famd(full)[0], PCA(10, scale=True).fit(full)
    _, singular, axes = np.linalg.svd(table, full_matrices=False)
    assert_allclose(pca.explained_variance_ratio_, singular[:10] ** 2 / np.sum(singular**2))
    assert_allclose(np.abs(pca.components_ @ axes[:10].T), np.eye(10), atol=1e-6)
    assert_allclose(pca.transform(full), table @ pca.components_.T, atol=1e-8)
    back = pca.inverse_transform(pca.transform(full))
    pd.testing.assert_frame_equal(back, full, check_dtype=False, atol=1e-6)
    assert pca.diagnose(full).residual_contributions.shape == full.shape


def test_regression_on_all_components_is_least_squares_on_indicators(fitted):
    X, y = fitted[0].drop(columns="level"), fitted[0]["level"]
    model, dummies = PCR(9).fit(X, y), pd.get_dummies(X, prefix_sep="=", dtype=float)
    dummies = dummies[model.coef_names_]
    assert_allclose(model.predict(X), dummies @ model.coef_ + model.intercept_, atol=1e-9)
    assert_allclose(
        model.predict(X), LinearRegression().fit(dummies, y).predict(dummies), atol=1e-8
    )
    centred = dummies - dummies.mean()
    variance = np.sum((y - model.predict(X)) ** 2) / (len(y) - 10)
    # The two labels' effects differ by the usual slope, and each lies its rival's share from zero.
    slope_error = np.sqrt(
        variance
        * np.linalg.pinv(centred.T @ centred, hermitian=True, rcond=1e-15)[-2:, -2:].trace()
        * 2
    )
    assert_allclose(model.coef_se_[-2:].sum(), slope_error, rtol=0.02)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_sparse_pca_counts_a_category_once_and_finds_the_best(mixed_problem, size):
    for seed in range(3):
        full = mixed_problem(150, seed)[0]
        table, sources = famd(full)
        parts = (table[:, np.isin(sources, names)] for names in combinations(full.columns, size))
        best = max(np.linalg.norm(part, 2) ** 2 for part in parts) / (len(full) - 1)
        model = SparsePCA(n_nonzero=size, scale=True).fit(full)
        assert_allclose(model.explained_variance_, best)
        assert set(sources[model.components_[0] != 0]) == set(model.selected_features_[0])
        assert model.n_nonzero_.tolist() == [size]


@pytest.mark.parametrize("options", [{"n_nonzero": 4}, {}, {"penalty": 0.3}], ids=str)
def test_sparse_components_with_holes_keep_categories_whole(fitted, options):
    model = SparsePCA(2, scale=True, **options).fit(fitted[1])
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-9)
    used = model.components_[:, [name.startswith("site=") for name in model.coef_names_]] != 0
    assert_array_equal(used.all(axis=1), ["site" in names for names in model.selected_features_])
    assert_array_equal(used.all(axis=1), used.any(axis=1))
    assert model.explained_variance_ratio_.sum() > 0.45
