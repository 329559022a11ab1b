import numpy as np
import pytest

from rankfill import datasets
from rankfill.completion import factorized, hsvt, sdp, soft_impute


@pytest.mark.parametrize("shape", [(40, 15), (15, 40), (1100, 1010)])
def test_hsvt_is_the_cut_svd_of_the_rescaled_table(shape):
    X = datasets.low_rank(shape, 3, noise=0.1)[0]
    seen = datasets.rate_mask(shape, 0.6 if shape[0] < 100 else 0.05)
    u, s, vt = np.linalg.svd(X * seen / seen.mean(), full_matrices=False)
    result = hsvt(np.where(seen, X, np.nan), 3)
    np.testing.assert_allclose(result.to_dense(), (u[:, :3] * s[:3]) @ vt[:3], atol=1e-8)


def test_factorized_is_the_cut_svd_of_a_complete_table():
    X = datasets.low_rank((30, 20), 6, condition=5, noise=0.1)[0]
    u, s, vt = np.linalg.svd(X, full_matrices=False)
    for penalty in (0.0, 2.0):
        result = factorized(X, 3, penalty=penalty, tol=1e-7)
        assert result.converged
        expected = (u[:, :3] * (s[:3] - penalty)) @ vt[:3]
        np.testing.assert_allclose(result.to_dense(), expected, atol=1e-5)


def test_factorized_with_room_to_spare_solves_the_convex_program():
    X = datasets.low_rank((50, 40), 3, noise=0.05)[0]
    X[~datasets.uneven_mask(X.shape)] = np.nan
    objective = soft_impute(X, 1.0, tol=1e-7).objective
    assert factorized(X, 8, penalty=1.0).objective == pytest.approx(objective, rel=1e-5)


def test_a_block_of_extra_cells_ruins_hsvt_alone():
    X, truth = datasets.low_rank((100, 100), 5, noise=0.001)
    X[~datasets.uneven_mask(X.shape)] = np.nan

    def error(result):
        return np.linalg.norm(result.to_dense() - truth) / np.linalg.norm(truth)

    assert error(hsvt(X, 5)) > 0.4
    assert error(sdp(X, noise=0.001)) < 0.01
    assert error(factorized(X, 5)) < 0.001


def test_at_reads_cells_and_refuses_bad_positions():
    result = hsvt(datasets.low_rank((8, 6), 2)[0], 2)
    rows, cols = np.array([[0], [7]]), np.array([1, -1, 2])
    np.testing.assert_allclose(result.at(rows, cols), result.to_dense()[rows, cols])
    with pytest.raises(ValueError, match="cols is not valid"):
        result.at([0], [6])


@pytest.mark.parametrize("solver", [hsvt, factorized, soft_impute])
def test_a_table_of_zeros_is_completed_by_zero(solver):
    result = solver(np.array([[0, np.nan], [0, 0]]), 1)
    assert result.converged
    assert not result.to_dense().any()


@pytest.mark.parametrize("solver", [hsvt, factorized])
def test_a_rank_above_the_short_side_is_refused(solver):
    with pytest.raises(ValueError, match=r"rank=4 .* at most 3"):
        solver(np.ones((5, 3)), 4)


def test_factorized_finds_weak_components_beside_a_huge_offset():
    noisy, truth = datasets.low_rank((80, 30), 3, noise=0.05)
    X = np.where(datasets.rate_mask(noisy.shape, 0.6), noisy + 1e4, np.nan)
    assert np.std(factorized(X, 4).to_dense() - truth - 1e4) < 0.05
