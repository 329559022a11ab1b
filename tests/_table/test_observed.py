import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from rankfill._table import DenseBlock, observe, summarize, uniform_hash


def as_array(block):
    return block.overlay(np.full((block.n_rows, block.n_columns), np.nan))


@pytest.mark.parametrize("layout", [lambda block: block, DenseBlock.to_sparse])
@pytest.mark.parametrize("width", [1, 4, 7, 8, 13, 22])
def test_both_layouts_agree_with_numpy(layout, width):
    rng = np.random.default_rng(width)
    X = np.where(rng.random((30, 17)) < rng.random((30, 1)), rng.standard_normal((30, 17)), np.nan)
    block, zeros = layout(DenseBlock.from_array(X, np.arange(30))), np.nan_to_num(X)
    left, right = rng.standard_normal((30, width)), rng.standard_normal((17, width))
    assert_allclose(block.times(block.values, right), zeros @ right)
    assert_allclose(block.transposed_times(block.values, left), zeros.T @ left)
    product = block.with_values(block.sampled_product(left, right))
    assert_allclose(as_array(product), left @ right.T + 0 * X)
    rows, columns = rng.permutation(30)[:width], rng.random(17) < 0.5
    assert_array_equal(as_array(block.take_rows(rows).take_columns(columns)), X[rows][:, columns])
    assert_array_equal(as_array(block.keep(block.values > 0)), np.where(X > 0, X, np.nan))


def test_summaries_add_up_over_blocks():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((5000, 4)) < 0.5, rng.standard_normal((5000, 4)) + 1e6, np.nan)
    X[:4000, 0] = np.nan
    summary = summarize(observe(X))
    assert_allclose(summary.mean, np.nanmean(X, axis=0), rtol=1e-14)
    assert_allclose(summary.spread, np.nanstd(X, axis=0), rtol=1e-8)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_stored_zeros_are_observed_and_stored_nans_are_not(form):
    matrix = sparse.coo_array(([0.0, 2.0, np.nan], ([0, 1, 1], [1, 0, 1]))).asformat(form)
    assert_array_equal(as_array(observe(matrix).gather("")), [[np.nan, 0], [2, np.nan]])


def test_suspect_sparse_input_is_named():
    with pytest.raises(ValueError, match="row 0, column 1 twice"):
        observe(sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1]))))
    with pytest.warns(UserWarning, match='absent="zero"'):
        observe(sparse.csr_array(np.eye(3)))


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "differ in length"),
        ([[1, "two"]], ValueError, "Column 1 of X holds text"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), ValueError, "'day'.*dates"),
        (np.ones((2, 2), complex), ValueError, "Complex"),
        (np.ones((2, 2, 2)), ValueError, "2D"),
        ([[1, {}]], TypeError, "dict"),
    ],
)
def test_what_is_no_table_of_numbers_is_refused(table, error, message):
    with pytest.raises(error, match=message):
        observe(table)


def test_the_hash_is_uniform_and_its_streams_are_unrelated():
    rows, columns = np.arange(200)[:, None], np.arange(100)
    streams = [uniform_hash(*key, rows, columns) for key in [(0, "a"), (0, "b"), (1, "a")]]
    assert stats.kstest(streams[0].ravel(), "uniform").pvalue > 0.01
    streams += [np.roll(streams[0], 1, axis) for axis in (0, 1)]
    assert_allclose(np.corrcoef(np.reshape(streams, (5, -1))), np.eye(5), atol=0.03)


def test_a_sparse_block_can_repeat_its_rows():
    block = DenseBlock.from_array(np.array([[1, np.nan], [2, 3]]), np.arange(2)).to_sparse()
    assert list(block.take_rows(np.array([1, 1, 0, 1])).row_counts) == [2, 2, 1, 2]
