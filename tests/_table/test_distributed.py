import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from rankfill import PCA, PCR, LowRankImputer, SparsePCA

CUTS = (3, 0, 140, 57, 0, 100)


@pytest.fixture(scope="module")
def problem(holed_problem):
    problem = holed_problem(300, 12)
    # The third block never sees these columns, and the first has no target.
    problem.X[3:143, -2:] = np.nan
    problem.y[:3] = np.nan
    return problem


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as c,
    ):
        yield c


def output(model, X):
    return model.predict(X) if isinstance(model, PCR) else model.transform(X)


def test_worker_processes_give_the_model_of_one_process(client, problem):
    X, y = da.from_array(problem.X, (CUTS, -1)), da.from_array(problem.y, 110)
    for model in (PCR(), LowRankImputer(), PCA(2), SparsePCA(n_nonzero=4)):
        expected = output(clone(model).fit(problem.X, problem.y), problem.X)
        with dask.config.set(scheduler=client):
            result = output(model.fit(X, y), X)
            assert dask.is_dask_collection(result)
            assert_allclose(result.compute(), expected, atol=1e-3 * expected.std())


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_parquet_frames_with_empty_parts(problem, tmp_path, scheduler):
    frame = pd.DataFrame(problem.X).add_prefix("c").assign(fat=problem.y)
    for i, rows in enumerate(np.split(np.arange(300), np.cumsum(CUTS)[:-1])):
        frame.iloc[rows].to_parquet(tmp_path / f"{i}.parquet", index=False)
    lazy = dd.read_parquet(tmp_path)
    X, here = lazy.drop(columns="fat"), frame.drop(columns="fat")
    expected = PCR().fit(here, frame["fat"])
    with dask.config.set(scheduler=scheduler):
        model = PCR().fit(X, lazy["fat"])
        ends = dask.compute(*model.predict_interval(X))
        assert_allclose(ends, expected.predict_interval(here), rtol=1e-6)
        assert model.score(X, lazy["fat"]) == pytest.approx(expected.score(here, frame["fat"]))
        assert_allclose(model.diagnose(X).unusual.compute(), expected.diagnose(here).unusual)
    assert model.target_names_ == ["fat"]
    assert list(model.feature_names_in_) == list(here)
    assert model.cv_r2_ == pytest.approx(expected.cv_r2_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list(here)[::-1]])


def test_draws_and_chosen_cells_do_not_depend_on_the_blocks(problem):
    imputer, X = LowRankImputer().fit(problem.X), da.from_array(problem.X, (CUTS, 5))
    assert_allclose(imputer.sample(X, 2).compute(), imputer.sample(problem.X, 2))
    cells = [299, 0, 150], [11, 11, 10]
    assert_allclose(imputer.at(X, *cells), imputer.at(problem.X, *cells))


def test_nothing_is_collected_silently(problem):
    def refuse(part):
        raise AssertionError("computed")

    X = da.from_array(problem.X, (100, -1)).map_blocks(refuse, meta=np.empty((0, 0)))
    assert PCR().fit(problem.X, problem.y).predict(X).shape == (300,)
    with pytest.raises(ValueError, match="'sdp' needs the whole table in one process"):
        PCA(method="sdp").fit(X)


def test_text_in_a_lazy_frame_is_named(problem):
    frame = dd.from_pandas(pd.DataFrame(problem.X).add_prefix("c").assign(lab="A"), npartitions=2)
    with pytest.raises(ValueError, match="'lab' of X holds text"):
        PCA(kinds={"lab": "real"}).fit(frame)


def test_lazy_and_eager_parts_mix_or_are_refused_clearly(problem):
    X = da.from_array(problem.X, (100, -1))
    expected = PCR(2).fit(problem.X, problem.y).coef_
    assert_allclose(PCR(2).fit(problem.X, da.from_array(problem.y, 70)).coef_, expected)
    pca = PCA(2).fit(problem.X)
    scores = pca.transform(problem.X)
    lazy_scores = dd.from_pandas(pd.DataFrame(scores), npartitions=2)
    assert_allclose(pca.inverse_transform(lazy_scores).compute(), pca.inverse_transform(scores))
    for model in (pca, LowRankImputer().fit(problem.X), SparsePCA(n_nonzero=2).fit(problem.X)):
        with pytest.raises(ValueError, match="set_output would collect"):
            model.set_output(transform="pandas").transform(X)
