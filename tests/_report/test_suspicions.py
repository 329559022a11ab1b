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


def codes_of(*columns):
    return hole_codes(np.column_stack(columns).astype(float))


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 6), [7, 8, 9]),
        (range(1, 8), [9]),
        (range(1, 3), [8]),
        (range(11), [77, 88, 99]),
        (range(1, 31), [77, 88]),
        (range(1, 5), [-9, -8]),
        (range(1, 5), [-1]),
    ],
)
def test_codes_beside_a_scale_are_found(scale, codes):
    rng = np.random.default_rng(0)
    answers = np.where(rng.random(400) < 0.1, rng.choice(codes, 400), rng.choice(scale, 400))
    assert codes_of(answers, rng.integers(1, 10, 400)) == {code: [0] for code in codes}


@pytest.mark.parametrize("mean", [0.7, 3, 20])
def test_minus_one_in_a_count_is_found(mean):
    rng = np.random.default_rng(0)
    assert codes_of(np.where(rng.random(400) < 0.1, -1, rng.poisson(mean, 400))) == {-1: [0]}


def test_counts_and_signed_scales_seldom_seem_to_have_codes():
    rng = np.random.default_rng(0)
    alarms = 0
    for n in [30, 100, 1000] * 100:
        columns = [
            rng.poisson(rng.uniform(1, 4), n),
            rng.geometric(0.4, n),
            rng.choice([-1, 1], n),
            rng.integers(-1, 2, n),
            rng.integers(-3, 4, n),
            rng.choice([4, 6, 8], n),
            rng.normal(rng.uniform(2, 8), 2, n).round(),
        ]
        alarms += sum(bool(codes_of(column)) for column in columns)
    assert alarms < 0.005 * 300 * 7


def test_zeros_are_codes_in_measurements_and_values_in_counts():
    rng = np.random.default_rng(0)
    pressure = np.r_[24, 30, rng.normal(72, 12, 598)]
    measured = [rng.normal(120, 25, 600), pressure, rng.normal(32, 6, 600)]
    measured += [7 + rng.gamma(4, 5, 600), 14 + rng.gamma(1.5, 90, 600)]
    shares = [0.01, 0.05, 0.02, 0.3, 0.5]
    pairs = zip(measured, shares, strict=True)
    coded = [np.where(rng.random(600) < share, 0, cells.round()) for cells, share in pairs]
    true = [rng.poisson(3, 600), rng.integers(2, size=600), rng.exponential(2, 600).round(1)]
    assert codes_of(*coded, *true) == {0: [0, 1, 2, 3, 4]}
    # Alone, the last could as well be an amount that many do not have.
    assert not codes_of(coded[-1], *true)
    assert not codes_of(
        np.where(rng.random(600) < 0.8, 0, np.r_[4, rng.normal(30, 7, 599)].round())
    )
