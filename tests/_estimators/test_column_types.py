"""Columns whose types only Dask, Arrow or Polars have."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.feature_selection import SelectFromModel

from rankfill import PCR, LowRankClassifier, LowRankImputer, load, save
from rankfill._estimators import frames

ORDER = ["low", "mid", "high"]


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    z, noise = np.sort(rng.normal(size=120)), rng.normal(size=(3, 120))
    labels = np.array(ORDER, object)[np.digitize(z, [-0.5, 0.5])]
    table = pd.DataFrame({"a": z + 0.1 * noise[0], "b": 2 * z + 0.1 * noise[1], "c": noise[2]})
    return table.assign(grade=labels).mask(rng.random((120, 4)) < 0.1)


@pytest.mark.parametrize("labels", [ORDER, [10, 5, 30]])
def test_dask_categoricals_with_unknown_labels(X, labels):
    X = X.assign(grade=X.grade.map(dict(zip(ORDER, labels, strict=True))), site=["x", "y"] * 60)
    lazy = dd.from_pandas(X, npartitions=3).astype({"grade": "category"})
    assert not lazy.grade.cat.known
    filled = LowRankImputer(2).fit_transform(lazy)
    expected = LowRankImputer(2).fit_transform(X.astype({"grade": "category"}))
    assert filled.grade.compute().tolist() == expected.grade.tolist()
    assert set(filled.grade.cat.as_known().cat.categories) == set(labels)
    assert set(filled.grade.compute().cat.categories) == set(labels)


def test_the_order_of_unknown_labels_comes_from_the_parts(X, tmp_path):
    X = X.astype({"grade": pd.CategoricalDtype(ORDER, ordered=True)})
    for number, part in enumerate([X[:60], X[60:]]):
        part = part.assign(grade=part.grade.cat.remove_unused_categories())
        part.to_parquet(tmp_path / f"{number}.parquet")
    model = LowRankImputer(2, kinds={"grade": "ordinal"})
    assert model.fit(dd.read_parquet(tmp_path)).categories_ == {"grade": ORDER}
    X.assign(grade=X.grade.cat.reorder_categories(ORDER[::-1])).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="'grade' in different orders"):
        model.fit(dd.read_parquet(tmp_path))


@pytest.mark.parametrize("kind", ["auto", "ordinal"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_an_ordered_arrow_dictionary_is_an_ordered_categorical(X, kind, is_lazy):
    plain = X.astype({"grade": pd.CategoricalDtype(ORDER, ordered=True)})
    X = X.assign(grade=pd.arrays.ArrowExtensionArray(pa.array(plain.grade)))
    model = LowRankImputer(2, kinds={"grade": kind})
    filled = model.fit_transform(dd.from_pandas(X, npartitions=2) if is_lazy else X)
    filled = filled.compute() if is_lazy else filled
    assert model.categories_ == {"grade": ORDER}
    assert filled.grade.dtype == X.grade.dtype
    assert filled.grade.tolist() == model.fit_transform(plain).grade.tolist()


def test_an_unordered_arrow_dictionary_is_no_ordinal(X):
    X["grade"] = pd.arrays.ArrowExtensionArray(pa.array(X.grade.astype("category")))
    with pytest.raises(ValueError, match="in no order"):
        LowRankImputer(kinds={"grade": "ordinal"}).fit(X)


def test_an_arrow_dictionary_of_numbers_is_a_category(X):
    codes = X.grade.map({"low": 30, "mid": 5, "high": 10}).astype("category")
    X["grade"] = pd.arrays.ArrowExtensionArray(pa.array(codes))
    assert set(LowRankImputer(2).fit_transform(X)[:, 3]) == {5, 10, 30}


def test_polars_integers_of_128_bits(X):
    narrow = pl.from_pandas(X).with_columns((pl.col("b") * 100).cast(pl.Int64))
    wide = narrow.cast({"b": pl.Int128})
    assert LowRankImputer(2).fit_transform(wide).equals(LowRankImputer(2).fit_transform(narrow))
    ids = pl.Series([2**100 + row // 2 for row in range(120)], dtype=pl.Int128)
    model = PCR(2).fit(wide.drop("b"), wide["b"], groups=ids)
    expected = PCR(2).fit(narrow.drop("b"), narrow["b"], groups=np.arange(120) // 2)
    assert_allclose(model.coef_, expected.coef_)
    classes = pl.Series(np.arange(120) // 60, dtype=pl.Int128)
    assert_array_equal(LowRankClassifier(nonlinear=False).fit(wide, classes).classes_, [0, 1])
    with pytest.raises(ValueError, match="would come back rounded"):
        LowRankImputer(2).fit_transform(wide.with_columns(b=ids))


@pytest.mark.parametrize("has_arrow", [True, False])
def test_polars_columns_keep_their_types_as_pandas(X, monkeypatch, has_arrow):
    X = X.assign(at=pd.date_range("2024-01-01", periods=120, freq="h"))
    monkeypatch.setattr(frames, "find_spec", lambda name: has_arrow)
    model = LowRankImputer(2, time="at").set_output(transform="pandas")
    filled = model.fit_transform(pl.from_pandas(X))
    assert_frame_equal(filled, model.transform(X))
    assert model.sample(pl.from_pandas(X), 1)[0].dtypes.equals(filled.dtypes)


def test_a_category_counts_once_among_the_importances(X, tmp_path):
    y = X.c.fillna(0) + 3 * (X.grade == "mid")
    selector = SelectFromModel(PCR(), importance_getter="feature_importances_").fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["c", "grade"]
    assert selector.transform(X).shape == (120, 2)
    save(selector.estimator_, tmp_path / "model")
    assert_allclose(
        load(tmp_path / "model").feature_importances_, selector.estimator_.feature_importances_
    )
