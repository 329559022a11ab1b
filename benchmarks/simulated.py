"""The defaults on simulated tables: against an oracle, against primePCA, and their coverage.

python -m benchmarks.simulated [grid] [prime] [coverage]
"""

import sys

import numpy as np
from scipy import stats

from benchmarks.output import print_table
from benchmarks.tables import oracle_factors, to_cells
from rankfill import PCA, PCR, LowRankImputer, datasets

N_DRAWS = 5


def cross_mask(shape, seed):
    seen = datasets.rate_mask(shape, 0.1, random_state=seed)
    seen[:12], seen[:, :12] = True, True
    return seen


MASKS = {
    "nothing": lambda X, seed: datasets.rate_mask(X.shape, 0.1, random_state=seed),
    "corner block": lambda X, seed: datasets.uneven_mask(X.shape, rate=0.1, random_state=seed),
    "diagonal blocks": lambda X, seed: datasets.diagonal_blocks_mask(X.shape, random_state=seed),
    "largest 30%": lambda X, seed: datasets.largest_values_mask(X, random_state=seed),
    "12 rows and columns": lambda X, seed: cross_mask(X.shape, seed),
}


def error_ratio(condition, noise, mask, seed):
    """Return the imputer's error over that of least squares begun at the truth."""
    noisy, truth = datasets.low_rank(
        (240, 240), 4, condition=condition, noise=noise, random_state=seed
    )
    holed = np.where(mask(noisy, seed), noisy, np.nan)
    u, singular, vt = np.linalg.svd(truth)
    left, right = oracle_factors(to_cells(holed), u[:, :4] * singular[:4], vt[:4].T)
    ours = LowRankImputer().fit(holed).denoise(holed)
    return np.linalg.norm(ours - truth) / np.linalg.norm(left @ right.T - truth)


def grid():
    rows = []
    for condition, noise in ((1, 0.01), (10, 0.01), (100, 0.001)):
        row = [f"{condition}, {noise:.1%}"]
        for mask in MASKS.values():
            ratios = [error_ratio(condition, noise, mask, seed) for seed in range(N_DRAWS)]
            row.append(f"{np.mean(ratios):.2f} ({max(ratios):.2f})")
        rows.append(row)
    print_table("Error over the oracle's: mean (worst)", ["condition, noise", *MASKS], rows)


def prime():
    n, d = 2000, 500
    loadings = np.array([np.ones(d), np.repeat([1.0, -1.0], d // 2)]) / np.sqrt(d)
    settings = {
        "5% everywhere": (0.174, lambda rng: 0.05),
        "random rates by row and column": (
            0.228,
            lambda rng: rng.uniform(0, 0.2, (n, 1)) * rng.uniform(0.05, 0.95, d),
        ),
        "columns alternate 19% and 1%": (0.298, lambda rng: np.resize([0.19, 0.01], d)),
        "rows alternate 18% and 2%": (0.114, lambda rng: np.resize([0.18, 0.02], (n, 1))),
    }
    rows = []
    for name, (theirs, rates) in settings.items():
        losses = []
        for seed in range(4 * N_DRAWS):
            rng = np.random.default_rng(seed)
            X = 20 * rng.standard_normal((n, 2)) @ loadings + rng.standard_normal((n, d))
            X[rng.random((n, d)) >= rates(rng)] = np.nan
            overlap = PCA(2).fit(X).components_ @ loadings.T
            losses.append(np.sqrt(2 - np.sum(overlap**2)))
        rows.append([name, f"{np.mean(losses):.4f} ± {stats.sem(losses):.4f}", theirs])
    print_table("‖sin Θ‖_F", ["observed", "PCA(2)", "primePCA"], rows)


def coverage():
    n, d, rank = 1000, 60, 5
    thin = np.arange(3 * n) % 2 == 0
    found = []
    for seed in range(N_DRAWS):
        rng = np.random.default_rng(seed)
        X, truth = datasets.low_rank((3 * n, d), rank, condition=3, noise=0.3, random_state=seed)
        y = truth @ rng.standard_normal(d) / np.sqrt(d) + 0.2 * rng.standard_normal(3 * n)
        holed = np.where(rng.random(X.shape) < np.where(thin, 0.1, 0.8)[:, None], X, np.nan)
        lower, upper = LowRankImputer().fit(holed[:n]).interval(holed[n:])
        hidden, held = np.isnan(holed[n:]), (lower <= X[n:]) & (X[n:] <= upper)
        low, high = PCR().fit(holed[:n], y[:n]).predict_interval(holed[n:])
        found.append(
            [
                [
                    held[rows][hidden[rows]].mean(),
                    (upper - lower)[rows][hidden[rows]].mean(),
                    ((low <= y[n:]) & (y[n:] <= high))[rows].mean(),
                    (high - low)[rows].mean(),
                ]
                for rows in (thin[n:], ~thin[n:])
            ]
        )
    rows = [[name, *row] for name, row in zip(("10%", "80%"), np.mean(found, axis=0), strict=True)]
    header = ["share of the row observed", "cells covered", "width", "y covered", "width"]
    print_table("90% intervals on new rows", header, rows)


if __name__ == "__main__":
    parts = {"grid": grid, "prime": prime, "coverage": coverage}
    for part in sys.argv[1:] or parts:
        parts[part]()
