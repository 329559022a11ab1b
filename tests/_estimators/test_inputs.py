"""Frames and wrappers whose labels or types need care."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import PCA, PCR, LowRankImputer, SparsePCA, load, save

WAVELENGTHS = list(range(900, 912, 2))


@pytest.fixture(params=[LowRankImputer, PCA, PCR, SparsePCA])
def model(request):
    return request.param(2)


@pytest.fixture
def problem(holed_problem):
    return holed_problem(50, 6)


def output(model, X):
    return model.predict(X) if isinstance(model, PCR) else model.transform(X)


def test_a_data_array_is_its_values(model, problem):
    expected = output(model.fit(problem.X, problem.y), problem.X)
    X, y = xr.DataArray(problem.X), xr.DataArray(problem.y)
    assert_array_equal(output(model.fit(X, y), X), expected)
    lazy = output(model, X.chunk({"dim_0": 20}))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), expected, atol=1e-9)


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020", periods=50),
        pd.date_range("2020", periods=50, tz="UTC"),
        pd.date_range("2020", periods=50).date,
        pd.date_range("2020", periods=50, freq="h").time,
        pd.period_range("2020", periods=50, freq="M"),
        pd.interval_range(0, 50),
        pd.cut(np.arange(50), 3),
    ],
)
def test_a_column_of_dates_periods_or_intervals_is_named(problem, column):
    with pytest.raises(ValueError, match=r"Column 'when' of X holds.*Drop"):
        PCA().fit(pd.DataFrame(problem.X).add_prefix("c").assign(when=column))


@pytest.mark.parametrize("labels", [WAVELENGTHS, np.add(WAVELENGTHS, 0.5), range(6)])
def test_numbers_as_column_labels_are_checked(model, problem, labels, tmp_path):
    frame = pd.DataFrame(problem.X, columns=labels)
    expected = output(model.fit(frame, problem.y), frame)
    save(model, tmp_path / "model")
    for fitted in (model, load(tmp_path / "model")):
        with pytest.raises(ValueError, match="same order"):
            output(fitted, frame.iloc[:, ::-1])
    floats = frame.set_axis(frame.columns.astype(float), axis=1)
    for same in (problem.X, pd.DataFrame(problem.X), floats):
        assert_allclose(output(model, same), expected, atol=1e-12)


def test_other_wavelengths_are_refused_until_the_next_fit(problem):
    frame = pd.DataFrame(problem.X, columns=WAVELENGTHS)
    model, shifted = PCA().fit(frame), frame.rename(columns={904: 905})
    with pytest.raises(ValueError, match="column 905 where the fit had 904"):
        model.transform(shifted)
    assert model.fit(problem.X).transform(shifted).shape[0] == 50
