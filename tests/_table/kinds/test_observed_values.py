"""Observed values come back as they were, and a model file keeps no rare label."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import (
    PCA,
    PCR,
    LowRankClassifier,
    LowRankImputer,
    LowRankRegressor,
    SparsePCA,
    datasets,
    load,
    save,
)

CASES = Path(__file__).parents[2] / "cases"
FORMS = {
    "pandas": lambda X: X,
    "categorical": lambda X: X.astype({"site": "category"}),
    "polars": pl.from_pandas,
    "enum": lambda X: pl.from_pandas(X).cast(
        {"site": pl.Enum(X["site"].dropna().unique().tolist())}
    ),
    "dask": lambda X: dd.from_pandas(X, npartitions=3),
}


def sites(n_rare, n=300):
    """Every fifth site is a hole. The first few others are names that occur once."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((n, 1)) + rng.normal(0, 0.3, (n, 3))).add_prefix("x")
    site = np.where(X["x0"] > 0, "east", "west").astype(object)
    site[::5] = None
    site[np.flatnonzero(np.arange(n) % 5)[:n_rare]] = [f"Person {i}" for i in range(n_rare)]
    return X.assign(site=site)


def site_of(table):
    return np.asarray(
        (table.compute() if hasattr(table, "compute") else table)["site"].to_numpy(), object
    )


@pytest.mark.filterwarnings("ignore:Column 'site' has labels")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rare", [0, 1, 30])
def test_labels_that_the_model_does_not_list_come_back(form, n_rare):
    X = sites(n_rare)
    model, new = LowRankImputer().fit(X), X.copy()
    new.loc[[1, 151, 298], "site"] = "south", "north", "south"
    given, seen = FORMS[form](new), new["site"].notna().to_numpy()
    for table in (model.transform(given), *model.sample(given, 2)):
        assert_array_equal(site_of(table)[seen], new["site"][seen])
        assert set(site_of(table)[~seen]) <= set(new["site"][seen])
    assert model.at(given, [1, 151, 298, 0], [3] * 4).tolist()[:3] == ["south", "north", "south"]
    assert set(site_of(model.transform(given))[~seen]) == {"east", "west"}


def test_an_unseen_step_of_ordinal_text_comes_back():
    order = pd.CategoricalDtype(["west", "east", "far east"], ordered=True)
    X = sites(0).astype({"site": order})
    model = LowRankImputer(kinds={"site": "ordinal"}).fit(X)
    X.loc[1, "site"] = "far east"
    with pytest.warns(UserWarning, match="did not see.*'far east'"):
        filled, (lower, _) = model.transform(X), model.interval(X)
    assert filled.loc[1, "site"] == "far east"
    assert lower[1, 3] >= 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "kind", [LowRankImputer, PCA, SparsePCA, PCR, LowRankRegressor, LowRankClassifier]
)
@pytest.mark.parametrize("n_rare", [1, 30])
def test_a_model_file_has_no_pooled_label(kind, n_rare, tmp_path):
    X = sites(n_rare)
    X["number"] = pd.Categorical(np.where(X.index == 2, 4155550123, X.index % 2))
    y = X["x1"] > 0 if kind is LowRankClassifier else X["x1"] + np.sin(X.index)
    save(model := kind().fit(X, y), tmp_path / "model")
    arrays, again = dict(np.load(tmp_path / "model")), load(tmp_path / "model")
    assert b"Person" not in arrays.pop("header").tobytes()
    assert not any((array == 4155550123).any() for array in arrays.values())
    assert again.categories_ == model.categories_
    assert again.categories_ == {"site": ["east", "west", "(other)"], "number": [0, 1, "(other)"]}
    method = "predict" if hasattr(model, "predict") else "transform"
    assert_array_equal(getattr(again, method)(X), getattr(model, method)(X))


def test_the_pool_keeps_its_share_its_effect_and_its_warning():
    X = sites(60, 600)
    model, is_rare = LowRankImputer().fit(X), X["site"].str.startswith("Person", na=False)
    chances, holes = model.label_probabilities(X, "site"), X["site"].isna()
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances[~holes, 2], is_rare[~holes])
    drawn = pd.concat(table["site"][holes] for table in model.sample(X, 10))
    assert_allclose(drawn.str.startswith("Person").mean(), 60 / 480, atol=0.04)
    assert drawn.nunique() > 30
    assert PCR().fit(X, X["x0"] + 5 * is_rare).score(X, X["x0"] + 5 * is_rare) > 0.95
    with pytest.warns(UserWarning, match="'site' has labels .* in 20 of 20 cells"):
        model.transform(X[:20].assign(site="East"))


@pytest.mark.parametrize("form", ["pandas", "ordered", "dask", "polars"])
def test_a_categorical_of_numbers_gets_labels(form):
    X, truth = (pd.read_csv(CASES / f"numbered-labels{end}.csv") for end in ("", ".truth"))
    given = X.assign(use=pd.Categorical(X["use"].astype("Int64"), ordered=form == "ordered"))
    if form == "polars":
        texts = [None if np.isnan(code) else f"{code:.0f}" for code in X["use"]]
        given = pl.from_pandas(X).with_columns(use=pl.Series(texts, dtype=pl.Categorical))
    model = LowRankImputer().fit(given := FORMS["dask"](given) if form == "dask" else given)
    filled = np.asarray(model.transform(given))[:, 3].astype(float)[X["use"].isna()]
    assert model.kinds_["use"] == ("ordinal" if form == "ordered" else "category")
    assert set(filled) <= set(truth["use"])
    assert np.mean(filled != truth["use"][X["use"].isna()]) < 0.15 or form == "ordered"


def test_numbers_in_an_order_of_their_own_are_no_scale_and_a_kind_wins():
    X = sites(0).assign(site=pd.Categorical(np.arange(300) % 3, [2, 0, 1], ordered=True))
    assert LowRankImputer().fit(X).kinds_["site"] == "category"
    assert LowRankImputer(kinds={"site": "real"}).fit(X).kinds_["site"] == "real"


@pytest.mark.parametrize("form", ["int64", "Int64", "uint64", "object", "polars", "dask", "array"])
def test_integers_that_a_float_would_round_are_refused(form):
    X = sites(0).assign(site=1_700_000_000_000_000_001 + np.arange(300))
    if form == "array":
        given = np.column_stack([np.arange(300), X["site"]])
    else:
        given = FORMS[form](X) if form in FORMS else X.astype({"site": form})
    model = LowRankImputer().fit(given)
    for call in (model.transform, model.sample, lambda X: model.at(X, [0], [1])):
        with pytest.raises(ValueError, match=r"integers near 1.7e\+18.*leave the column out"):
            np.asarray(call(given))


def test_large_floats_and_a_long_time_are_not_refused():
    X = sites(0).assign(site=1_700_000_000_000_000_001 + 10**9 * np.arange(300))
    assert_array_equal(LowRankImputer(time="site").fit_transform(X)["site"], X["site"])
    assert_array_equal(LowRankImputer().fit_transform(X.astype(float)), X.astype(float))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m", "%d/%m/%Y", "%d %b %Y"]
)
def test_dates_as_text_are_refused_as_dates_are(form):
    days = pd.to_datetime("2024-01-15") + pd.to_timedelta(np.arange(300) // 30 * 31, "D")
    X = sites(0).assign(site=days.strftime(form))
    for given in (X, X.assign(site=days)):
        with pytest.raises(ValueError, match="'site' of X holds dates or times"):
            PCR().fit(given, X["x0"])
    assert len(PCR(kinds={"site": "category"}).fit(X, X["x0"]).categories_["site"]) == 10


@pytest.mark.parametrize(
    "labels", [["1-2", "3-5", "10-12"], ["2019-20", "2020-21"], ["1.2.3", "2.0.1"]]
)
def test_labels_that_only_resemble_dates_stay_labels(labels):
    assert PCA().fit(sites(0).assign(site=np.resize(labels, 300))).kinds_["site"] == "category"


@pytest.mark.parametrize(
    ("n_equal", "level", "is_known"), [(6, 0.9, 0), (6, 0.8, 1), (9, 0.9, 1), (50, 0.99, 0)]
)
def test_a_few_equal_values_promise_no_more_than_they_can(n_equal, level, is_known):
    X = sites(0).assign(site=np.where(np.arange(300) < n_equal, 7.0, np.nan))
    lower, upper = LowRankImputer().fit(X).interval(X, level)
    assert (lower[-1, 3] == upper[-1, 3] == 7) == is_known
    assert np.isinf(upper[-1, 3]) != is_known


@pytest.mark.parametrize("n_cells", [2, 3, 4])
def test_the_interval_of_a_column_with_very_few_cells_holds(n_cells):
    covered = []
    for seed in range(30):
        X = datasets.low_rank((60, 5), 2, noise=0.7, random_state=seed)[0] + 100 * np.arange(5)
        holed = X.copy()
        holed[n_cells:, 4] = np.nan
        lower, upper = LowRankImputer().fit(holed).interval(holed)
        covered.append(((lower <= X) & (upper >= X))[n_cells:, 4].mean())
    assert 0.8 < np.mean(covered) < 0.99
