import numpy as np
import pandas as pd
import pytest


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
