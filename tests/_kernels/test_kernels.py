import numpy as np
import pytest
from numpy.testing import assert_allclose

from rankfill._kernels import packed, run_in_order, threads
from rankfill._kernels.cells import gram, gram_rows
from rankfill._kernels.descent import pull_cells


@pytest.mark.parametrize("size", [1, 2, 5, 8, 23])
@pytest.mark.parametrize("count", [0, 1, 8, 13])
def test_batched_inverses_equal_lapacks(size, count):
    rng = np.random.default_rng(size)
    roots = rng.standard_normal((count, size, size + 2))
    matrices, weights = roots @ roots.mT, rng.uniform(0.5, 2, (count, 2))
    expected = weights[:, :1, None] * matrices + weights[:, 1:, None] * np.eye(size)
    batch = packed.pack(matrices)
    log_dets = packed.invert_in_place(batch, size, packed.pack(np.eye(size)), weights)
    assert_allclose(packed.unpack(batch, size), np.linalg.inv(expected), atol=1e-12)
    assert_allclose(log_dets, np.linalg.slogdet(expected).logabsdet)


def test_the_box_loss_and_its_gradient():
    rng = np.random.default_rng(0)
    left, right, X = (rng.standard_normal(shape) for shape in [(9, 8), (6, 8), (9, 6)])
    seen, slack = rng.random(X.shape) < 0.6, rng.uniform(0, 2, (2, 6))
    errors = left @ right.T - X
    excess = seen * (errors - np.clip(errors, -slack[1], slack[0]))
    cells = np.r_[0, seen.sum(axis=1).cumsum()], np.nonzero(seen)[1].astype(np.int32), X[seen]
    gradients = np.zeros_like(left), np.zeros_like(right)
    loss = pull_cells(*cells, cells[1], -slack[0], slack[1], 3.0, left, right, *gradients)
    assert loss == pytest.approx(1.5 * np.sum(excess**2))
    assert_allclose(gradients[0], 3 * excess @ right)
    assert_allclose(gradients[1], 3 * excess.T @ left)


def test_the_pool_keeps_order_and_passes_errors_on():
    with threads(3):
        assert list(run_in_order(lambda i: i * i, range(50))) == [i * i for i in range(50)]
        with pytest.raises(ZeroDivisionError):
            list(run_in_order(lambda i: 1 / i, range(-20, 20)))


@pytest.mark.parametrize("n_columns", [1, 7, 400])
def test_the_sparse_gram_matrix_equals_the_dense_one(n_columns):
    """The widest table takes several bands."""
    rng = np.random.default_rng(0)
    seen = rng.random((30, n_columns)) < 0.3
    X = seen * rng.standard_normal(seen.shape)
    cells = np.r_[0, seen.sum(axis=1).cumsum()], np.nonzero(seen)[1].astype(np.int32), X[seen]
    wanted = rng.permutation(n_columns)[:3]
    assert_allclose(gram(*cells, n_columns), X.T @ X, atol=1e-12)
    assert_allclose(gram_rows(*cells, n_columns, wanted), (X.T @ X)[wanted], atol=1e-12)
