import numpy as np
import pytest


@pytest.fixture(scope="session")
def holed():
    def holed(table, share=0.2, seed=0):
        return np.where(np.random.default_rng([seed, 9]).random(table.shape) < share, np.nan, table)

    return holed


@pytest.fixture(scope="session")
def bent():
    """Make rows near a curve in six columns, which no line follows."""

    def bent(n, seed):
        rng = np.random.default_rng(seed)
        t = rng.uniform(-2, 2, n)
        curve = np.column_stack([t, t**2, np.sin(2 * t), np.abs(t - 0.5), np.cos(2 * t), t**3 / 4])
        return curve + 0.1 * rng.standard_normal(curve.shape)

    return bent
