import numpy as np
import pytest

from rankfill._validation.comparison import are_accepted, is_accepted

ROWS = np.arange(300)


@pytest.mark.parametrize("n_candidates", [1, 30])
def test_steps_that_make_no_difference_are_seldom_accepted(n_candidates):
    rng, accepted = np.random.default_rng(0), []
    for _ in range(300):
        noise = rng.standard_t(5, 300)
        losses = (noise + 0.5 * rng.standard_normal((1 + n_candidates, 300))) ** 2
        accepted.append(are_accepted(losses[0], losses[1:], ROWS).any())
    # With long tails, one unlucky row of the common rival favours all candidates at once.
    assert np.mean(accepted) < (0.1 if n_candidates == 1 else 0.2)


def test_a_large_gain_in_two_rows_is_accepted_and_a_large_loss_refuses_a_small_gain():
    losses = np.random.default_rng(0).standard_normal(300) ** 2
    assert is_accepted(losses + 100 * (ROWS < 2), losses, ROWS)
    assert not is_accepted(losses, 0.8 * losses + 40 * (ROWS == 0), ROWS)
    assert is_accepted(losses, 0.8 * losses, ROWS)
    assert not is_accepted(losses, 0.995 * losses, ROWS)


@pytest.mark.filterwarnings("error")
def test_nothing_improves_on_a_loss_of_zero():
    assert not is_accepted(np.zeros(300), np.ones(300), ROWS)


def test_rows_of_a_group_count_as_one():
    gains = np.repeat([0.5, -0.4, 0.5, -0.3, 0.2], 60)
    assert is_accepted(1 + gains, np.ones(300), ROWS)
    assert not is_accepted(1 + gains, np.ones(300), ROWS // 60)
