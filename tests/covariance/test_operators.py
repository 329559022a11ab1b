import numpy as np
import pytest
from numpy.testing import assert_allclose

from rankfill._numerics.covariance.operators import Dense, Factored, Wrapped, project_out


def operators(size):
    rng = np.random.default_rng(0)
    factor, extra = rng.standard_normal((5, size)), rng.standard_normal(size)
    matrix = factor.T @ factor + np.diag(extra)
    basis = np.linalg.qr(rng.standard_normal((size, 2))).Q.T
    projector = np.eye(size) - basis.T @ basis
    yield Dense(matrix), matrix
    yield Factored(factor, extra), matrix
    yield Wrapped(matrix), matrix
    yield project_out(Factored(factor, extra), basis), projector @ matrix @ projector


def test_every_view_agrees_with_the_array():
    index = np.arange(10, 580)
    vectors = np.random.default_rng(1).standard_normal((2, len(index)))
    for operator, matrix in operators(600):
        assert_allclose(operator.array(), matrix, atol=1e-10)
        assert_allclose(operator.diagonal, matrix.diagonal(), atol=1e-10)
        assert_allclose(operator.rows(index[:3]), matrix[index[:3]], atol=1e-10)
        part, expected = operator.restrict(index), matrix[np.ix_(index, index)]
        assert_allclose(part.times(vectors), vectors @ expected, atol=1e-9)
        assert_allclose(part.diagonal, expected.diagonal(), atol=1e-10)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("kind", ["indefinite", "negative", "rank one", "zero", "identity"])
def test_leading_eigenpairs(kind, count):
    square = np.random.default_rng(0).standard_normal((130, 130))
    matrix = {
        "indefinite": square + square.T,
        "negative": square + square.T - 100 * np.eye(130),
        "rank one": np.outer(square[0], square[0]),
        "zero": 0 * square,
        "identity": np.eye(130),
    }[kind]
    values, vectors = Dense(matrix).leading(count)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:count], atol=1e-7)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-7)
    assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-10)
