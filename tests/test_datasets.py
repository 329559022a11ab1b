import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rankfill import datasets


def test_low_rank_has_the_spectrum_and_the_noise_asked_for():
    noisy, truth = datasets.low_rank((200, 90), 3, condition=100, noise=0.2)
    singular = np.linalg.svdvals(truth)
    assert_allclose(singular[:4] / singular[0], [1, 0.1, 0.01, 0], atol=1e-12)
    assert np.mean(truth**2) == pytest.approx(1)
    assert np.std(noisy - truth) == pytest.approx(0.2, rel=0.03)


def test_each_mask_adds_its_pattern_to_the_same_random_cells():
    X = datasets.low_rank((100, 80), 2)[0]
    random = datasets.rate_mask(X.shape, 0.2)
    rows, columns = np.indices(X.shape)
    assert random.mean() == pytest.approx(0.2, abs=0.02)
    corner, diagonal = (rows < 90) & (columns < 24), rows // 25 == columns // 20
    assert_array_equal(datasets.uneven_mask(X.shape, rate=0.2), random | corner)
    assert_array_equal(datasets.diagonal_blocks_mask(X.shape, rate=0.2), random | diagonal)
    largest = np.quantile(X, 0.7) < X
    assert_array_equal(datasets.largest_values_mask(X, rate=0.2), random | largest)


def test_a_rate_outside_zero_to_one_is_refused():
    with pytest.raises(ValueError, match="rate is not valid"):
        datasets.rate_mask((3, 3), 40)
