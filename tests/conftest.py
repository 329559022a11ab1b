from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rankfill import datasets


@pytest.fixture(scope="session")
def real_data():
    """The folder of real tables, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def holed_problem():
    """Make a table of rank 3 with unlike columns, its uneven holes, and a linear target."""

    def make(n=120, d=16, *, noise=0.05, rate=0.6, seed=0):
        rng = np.random.default_rng(seed)
        noisy, truth = datasets.low_rank((n, d), 3, condition=2, noise=noise, random_state=seed)
        y = truth @ rng.standard_normal(d) / np.sqrt(d) + noise * rng.standard_normal(n) + 7
        sizes, means = rng.uniform(0.5, 2, d), rng.uniform(-3, 3, d)
        full = noisy * sizes + means
        seen = datasets.uneven_mask((n, d), rate=rate, random_state=seed)
        return SimpleNamespace(X=np.where(seen, full, np.nan), full=full, y=y, sizes=sizes)

    return make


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


@pytest.fixture(scope="session")
def mixed_problem():
    """Make a frame with a column of every sort from two factors, and the same with holes."""

    def make(n=400, seed=0, share=0.2):
        rng = np.random.default_rng(seed)
        a, b = rng.standard_normal((2, n))

        def noisy(values, size=0.3):
            return values + size * rng.standard_normal(n)

        full = pd.DataFrame(
            {
                "level": noisy(a - b),
                "height": noisy(b + a / 2) * 8 + 170,
                "titre": np.exp(noisy(a) * 1.3 + 5),
                "site": np.array(["north", "east", "west"])[np.digitize(noisy(a), [-0.5, 0.6])],
                "rain": np.maximum(noisy(b), 0),
                "percent": 100 / (1 + np.exp(-2 * noisy(a + b))),
                "visits": rng.poisson(np.exp(1 + b)).astype(float),
                "stage": np.array([1.0, 2, 4, 8])[np.digitize(noisy(a), [-1, 0, 1])],
                "sex": np.where(noisy(b) > 0, "F", "M"),
            }
        )
        return full, full.mask(rng.random(full.shape) < share)

    return make
