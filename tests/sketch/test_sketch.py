from itertools import combinations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rankfill.sketch import hybrid_sample_size, hybrid_sketch, threshold_sketch


def table(shape, seed=0):
    rng = np.random.default_rng(seed)
    signal = np.outer(rng.standard_normal(shape[0]), rng.standard_t(3, shape[1]))
    return signal + rng.standard_t(4, shape)


def probabilities(X, alpha):
    return alpha * np.abs(X) / np.abs(X).sum() + (1 - alpha) * X**2 / (X**2).sum()


def bernstein_cost(X, alpha, epsilon):
    p, norm = np.where(X != 0, probabilities(X, alpha), np.inf), np.linalg.norm(X, 2)
    variance = max((X**2 / p).sum(axis=0).max(), (X**2 / p).sum(axis=1).max())
    return variance + ((np.abs(X) / p).max() + norm) * epsilon * norm / 3


def best_component(gram, size):
    supports = np.array(list(combinations(range(len(gram)), size)))
    values, vectors = np.linalg.eigh(gram[supports[:, :, None], supports[:, None, :]])
    best = values[:, -1].argmax()
    component = np.zeros(len(gram))
    component[supports[best]] = vectors[best, :, -1]
    return component


def test_hybrid_gram_is_unbiased_only_with_its_correction():
    X = table((15, 4))
    sketches = [hybrid_sketch(X, 0.3, alpha=0.6, random_state=seed) for seed in range(500)]

    def worst_z(draws):
        return np.abs((np.mean(draws, 0) - X.T @ X) / np.std(draws, 0)).max() * len(draws) ** 0.5

    assert worst_z([sketch.gram() for sketch in sketches]) < 3.5
    assert worst_z([(sketch.matrix.T @ sketch.matrix).toarray() for sketch in sketches]) > 10


@pytest.mark.parametrize("budget", [0.02, 0.3, 0.9])
def test_sketches_keep_the_share_asked_for(budget):
    X = table((900, 200))
    spread = np.sqrt(budget * (1 - budget) * X.size)
    assert hybrid_sketch(X, budget).matrix.nnz == pytest.approx(budget * X.size, abs=4 * spread)
    assert threshold_sketch(X, budget=budget).matrix.nnz == round(budget * X.size)
    tied = threshold_sketch(np.sign(X), budget=budget).matrix
    assert tied.nnz == round(budget * X.size)
    assert tied[:450].nnz == pytest.approx(tied.nnz / 2, rel=0.01)


def test_hybrid_cells_are_divided_by_the_stated_probability():
    X = table((60, 30))
    kept = hybrid_sketch(X, 0.4, alpha=0.3).matrix.toarray()
    chance, p = X[kept != 0] / kept[kept != 0], probabilities(X, 0.3)
    m = (chance / p[kept != 0]).max()
    assert_allclose(chance, np.minimum(1, m * p[kept != 0]))
    assert np.minimum(1, m * p).sum() == pytest.approx(0.4 * X.size, rel=1e-3)


@pytest.mark.parametrize("shape", [(80, 50), (30, 200), (300, 8)])
def test_alpha_minimises_the_bound(shape):
    X = table(shape)
    least = min(bernstein_cost(X, alpha, 0.05) for alpha in np.linspace(0.005, 1, 200))
    assert bernstein_cost(X, hybrid_sketch(X, 0.1).alpha, 0.05) <= least * 1.0001


def test_sample_size_follows_its_formula_and_delivers_its_accuracy():
    rng = np.random.default_rng(0)
    X = np.outer(rng.uniform(1, 2, 400), rng.uniform(1, 2, 300))
    norm = np.linalg.norm(X, 2)
    expected = 2 * bernstein_cost(X, 0.5, 0.4) * np.log(700 / 0.1) / (0.4 * norm) ** 2
    m = hybrid_sample_size(X, 0.4, failure=0.1, alpha=0.5)
    assert m == pytest.approx(expected, abs=1)
    assert hybrid_sample_size(X, 0.4, failure=0.1) <= m < X.size / 2
    kept = hybrid_sketch(X, m / X.size, alpha=0.5).matrix
    assert 0.05 < np.linalg.norm(X - kept, 2) / norm <= 0.4


@pytest.mark.parametrize("seed", range(6))
def test_sketch_theorem_on_exhaustively_solved_cases(seed):
    X = table((40, 9), seed) * np.linspace(1, 0.8, 9)
    gram = X.T @ X
    losses = []
    for sketch in (hybrid_sketch(X, 0.15, random_state=seed), threshold_sketch(X, budget=0.15)):
        bound = sketch.loss_bound(X)
        assert bound == pytest.approx(2 * np.linalg.norm(gram - sketch.gram(), 2))
        assert sketch.loss_bound(X, 3) == pytest.approx(3 * bound)
        for size in (2, 4):
            best, ours = best_component(gram, size), best_component(sketch.gram(), size)
            losses.append(best @ gram @ best - ours @ gram @ ours)
            assert losses[-1] <= bound
    assert max(losses) > 0


def test_loss_bound_on_a_wide_table():
    X = table((30, 600))
    sketch = hybrid_sketch(X, 0.2)
    expected = 2 * np.abs(np.linalg.eigvalsh(X.T @ X - sketch.gram())).max()
    assert sketch.loss_bound(X) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("X", [table((40, 12)), np.eye(10) + 0.001 * (1 - np.eye(10))])
@pytest.mark.parametrize("epsilon", [0.009, 0.3])
def test_epsilon_drops_all_that_it_may_and_bounds_the_loss(X, epsilon):
    sketch, norm = threshold_sketch(X, epsilon=epsilon), np.linalg.norm(X, 2)
    dropped = np.square(X - sketch.matrix).sum()
    assert dropped <= (epsilon * norm) ** 2 < dropped + sketch.threshold**2
    assert sketch.loss_bound(X) <= 2 * epsilon * (2 + epsilon) * norm**2


def test_threshold_keeps_large_cells_unchanged():
    X = table((20, 7))
    kept = threshold_sketch(X, threshold=1.0).matrix.toarray()
    assert_array_equal(kept, np.where(np.abs(X) >= 1, X, 0))


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_zeros_are_never_kept(wrap):
    X = np.maximum(table((30, 10)), 0)
    for sketch in (hybrid_sketch(wrap(X), 0.9), threshold_sketch(wrap(X), budget=0.9)):
        assert sketch.matrix.nnz == np.count_nonzero(X)
        assert_allclose(sketch.gram(), X.T @ X)
    assert hybrid_sketch(wrap(X), 0.2).alpha == pytest.approx(hybrid_sketch(X, 0.2).alpha)
    assert hybrid_sketch(wrap(0 * X), 0.5).matrix.nnz == 0
    assert threshold_sketch(wrap(0 * X), epsilon=0.5).matrix.nnz == 0


def test_same_seed_same_sketch_at_any_magnitude():
    X = table((30, 10))
    before, first = X.copy(), hybrid_sketch(X, 0.3).matrix.toarray()
    assert_allclose(hybrid_sketch(X * 1e200, 0.3).matrix.toarray() / 1e200, first, rtol=1e-4)
    assert (hybrid_sketch(X, 0.3, random_state=1).matrix.toarray() != first).any()
    assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hybrid_sketch(pd.DataFrame({"a": [1, 2], "b": [1, None]}), 0.5), "'b'.*complete"),
        (lambda: threshold_sketch([[1, np.inf]], budget=0.5), "Column 1.*complete"),
        (lambda: hybrid_sketch(np.eye(3), 9), "budget=9"),
        (lambda: hybrid_sketch(np.eye(3), 0), "budget=0"),
        (lambda: hybrid_sketch(np.eye(3), 0.5, alpha=0), "alpha=0"),
        (lambda: hybrid_sketch(np.eye(3), 0.5, alpha=2), "alpha=2"),
        (lambda: hybrid_sketch(np.ones(3), 0.5), "2D"),
        (lambda: hybrid_sketch(da.ones((3, 3)), 0.5), "one process"),
        (lambda: threshold_sketch(np.eye(3)), "exactly one"),
        (lambda: threshold_sketch(np.eye(3), budget=0.5, epsilon=0.1), "exactly one"),
        (lambda: hybrid_sketch(np.eye(3), 0.5).loss_bound(np.eye(4)), "was sketched"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
