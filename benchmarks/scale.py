"""Large tables on one machine: time, peak memory and error of the default imputer.

python -m benchmarks.scale [sparse] [dense]
"""

import sys

import numpy as np

from benchmarks.measure import best_of, machine, measure
from benchmarks.output import print_table
from benchmarks.tables import oracle_factors, sparse_problem
from rankfill import LowRankImputer

RANK = 10


def fit_sparse(cells, rows, columns):
    imputer, seconds = best_of(3, LowRankImputer().fit, cells)
    return imputer.at(cells, rows, columns), seconds, imputer.rank_, imputer.n_iter_


def sparse():
    rows, small = [], sparse_problem((500, 300), 1e4, 2, seed=1)[0]
    for shape, n_cells in (((5000, 1000), 5e5), ((50_000, 10_000), 5e6)):
        cells, left, right = sparse_problem(shape, n_cells, RANK, seed=0)
        i, j = np.random.default_rng(0).integers(0, shape, (200_000, 2)).T
        holes = cells[i, j] == 0
        i, j = i[holes], j[holes]
        run = measure(fit_sparse, cells, i, j, warm_up=[small, [0], [0]])
        fills, seconds, rank, n_iter = run.result
        truth = (left[i] * right[j]).sum(axis=1)
        left, right = oracle_factors(cells, left, right, sweeps=8)
        ratio = np.linalg.norm(fills - truth) / np.linalg.norm((left[i] * right[j]).sum(1) - truth)
        rows.append([shape, cells.nnz, seconds, round(run.peak_mib), rank, n_iter, ratio])
    header = ["shape", "cells", "seconds", "peak MiB", "rank", "sweeps", "error over the oracle's"]
    print_table("Sparse input", header, rows)
    print(f"\nThe time grew {rows[1][2] / rows[0][2]:.1f}-fold.")


def fit_dense(n, d):
    rng = np.random.default_rng(0)
    X, right = np.empty((n, d)), rng.standard_normal((RANK, d)) / np.sqrt(RANK)
    for part in np.array_split(X, 100):
        part[:] = rng.standard_normal((len(part), RANK)) @ right
        part += 0.05 * rng.standard_normal(part.shape)
        part[rng.random(part.shape) < 0.3] = np.nan
    imputer, seconds = best_of(1, LowRankImputer().fit, X)
    return X.nbytes / 2**20, seconds, best_of(1, imputer.transform, X)[1], imputer.rank_


def dense():
    run = measure(fit_dense, 350_000, 250, warm_up=[300, 30])
    size, *rest = run.result
    header = ["MiB", "peak MiB", "ratio", "seconds to fit", "to transform", "rank"]
    row = [round(size), round(run.peak_mib), run.peak_mib / size, *rest]
    print_table("A dense 350,000×250 table with 30% holes", header, [row])


if __name__ == "__main__":
    print(machine())
    parts = {"sparse": sparse, "dense": dense}
    for part in sys.argv[1:] or parts:
        parts[part]()
