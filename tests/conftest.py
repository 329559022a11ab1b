from pathlib import Path
from types import SimpleNamespace

import numpy as np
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
