"""Proofs of optimality on pitprops and on the colon genes."""

from itertools import combinations

import numpy as np
import pandas as pd

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, genes, timed
from rankfill import SparsePCA
from rankfill.sparse_pca import sparse_component

TIME_LIMIT = 30


def exhaustive(matrix, size):
    blocks = (matrix[np.ix_(support, support)] for support in combinations(range(13), size))
    return max(np.linalg.eigvalsh(block)[-1] for block in blocks)


def pitprops(folder):
    matrix = pd.read_csv(folder / "pitprops.csv", index_col=0).to_numpy()
    sizes = range(1, 14)
    quick = [sparse_component(matrix, size).variance for size in sizes]
    found = np.isclose(quick, [exhaustive(matrix, size) for size in sizes], rtol=1e-9).sum()
    proofs, seconds = timed(
        lambda: [sparse_component(matrix, size, exact=True) for size in sizes], repeats=2
    )
    proved = sum(proof.optimal for proof in proofs)
    print(f"pitprops: {found} of 13 optima found, {proved} proved in {seconds:.2f} s")

    results = []
    for objective in ("trace", "adjusted"):
        # The Cholesky factor is a table with this matrix as its second moments.
        model = SparsePCA(6, n_nonzero=4, objective=objective, center=False)
        rows = model.fit(np.linalg.cholesky(matrix).T).components_
        trace, error = np.trace(rows @ matrix @ rows.T) / 13, np.abs(rows @ rows.T - np.eye(6))
        results.append([objective, trace, model.explained_variance_ratio_.sum(), error.max()])
    header = ["objective", "tr(VᵀΣV)/13", "adjusted share", "max abs(VᵀV − I)"]
    print_table("Six 4-sparse components of pitprops", header, results)


def colon(folder):
    X = genes(folder, "colon")
    by_variance = X[:, np.argsort(-X.var(axis=0))]
    rows = []
    for count, size in [(300, 5), (2000, 10), (2000, 20), (2000, 100)]:
        matrix = np.corrcoef(by_variance[:, :count].T)
        quick = sparse_component(matrix, size)
        exact, seconds = timed(sparse_component, matrix, size, exact=True, time_limit=TIME_LIMIT)
        values = [quick.variance, quick.upper_bound, exact.variance, exact.upper_bound]
        gap = "proved" if exact.optimal else f"{exact.gap:.2%}"
        rows.append([count, size, *(f"{value:.4f}" for value in values), gap, seconds])
    header = ["genes", "s", "quick search", "its bound", "exact", "its bound", "gap", "seconds"]
    print_table("Correlations of the most variable colon genes", header, rows)


def main():
    folder = arguments(__doc__, data=True).data
    pitprops(folder)
    colon(folder)


if __name__ == "__main__":
    main()
