"""Calibrate the constant of Lounici's penalty, on draws that no other benchmark uses."""

import numpy as np

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, loss, spiked
from rankfill import SparsePCA
from rankfill._sparse_pca.penalised import LOUNICI_CONSTANT
from rankfill.covariance import debiased_covariance
from rankfill.datasets import rate_mask
from rankfill.sparse_pca import sparse_component

CONSTANTS = [0.05, 0.1, 0.2, 0.4, 1.0]
SEEDS = range(1000, 1005)
# Shape, non-zeros, strength of the spike, share observed.
SETTINGS = [
    ((400, 400), 10, 5, 0.4),
    ((400, 200), 10, 5, 1.0),
    ((1000, 100), 5, 5, 0.6),
    ((200, 50), 5, 5, 0.7),
    ((200, 200), 5, 20, 0.5),
    ((100, 300), 5, 10, 0.8),
    ((2000, 100), 20, 2, 0.7),
    ((2000, 50), 5, 1, 0.8),
]


def trial(shape, size, strength, rate, seed):
    """Return for each constant the loss, and whether the columns are exactly the true ones."""
    X, truth = spiked(shape, size, strength, seed)
    X[~rate_mask(shape, rate, random_state=seed)] = np.nan
    unit = SparsePCA(method="debiased", penalty="auto").fit(X).penalty_ / LOUNICI_CONSTANT
    cov = debiased_covariance(X)
    found = [sparse_component(cov, penalty=constant * unit).loadings for constant in CONSTANTS]
    return [(loss(row, truth), np.array_equal(row != 0, truth != 0)) for row in found]


def main():
    arguments(__doc__)
    results = np.array([trial(*setting, seed) for setting in SETTINGS for seed in SEEDS])
    losses, exact = results.mean(axis=0).T
    rows = [["mean loss", *losses], ["exactly the true columns", *(f"{e:.0%}" for e in exact)]]
    print_table(f"{len(results)} tables", ["c", *CONSTANTS], rows)


if __name__ == "__main__":
    main()
