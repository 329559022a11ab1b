import numpy as np
import pytest

from rankfill._report.suspicions import hole_codes


@pytest.mark.parametrize("code", [-200, -1, 0, 777, 1e30])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_any_repeated_far_value_is_found(code, share):
    rng = np.random.default_rng(0)
    values = rng.normal(40, 3, (500, 3))
    values[rng.random(500) < share, 1] = code
    assert hole_codes(values) == {code: [1]}


def test_zeros_among_intensities_are_found_and_among_rainfall_are_not():
    rng = np.random.default_rng(0)
    is_zero = rng.random((300, 1)) < 0.3
    assert hole_codes(np.where(is_zero, 0, rng.lognormal(17, 2, (300, 1)))) == {0: [0]}
    assert not hole_codes(np.where(is_zero, 0, rng.exponential(5, (300, 1)).round(1)))


@pytest.mark.parametrize("seed", range(10))
def test_levels_tails_and_ceilings_are_no_codes(seed):
    rng = np.random.default_rng(seed)
    columns = [
        rng.integers(2, size=300),
        rng.integers(1, 8, 300),
        rng.poisson(0.7, 300),
        rng.choice([0, 1, 10, 100], 300),
        rng.lognormal(3, 1.5, 300).round(),
        rng.normal(90, 10, 300).clip(max=100),
        rng.standard_t(2, 300),
    ]
    assert not hole_codes(np.column_stack(columns).astype(float))
