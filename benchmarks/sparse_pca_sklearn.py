"""Variance and time beside scikit-learn's SparsePCA, at the sparsity that it returns."""

import numpy as np
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import GENE_TABLES, arguments, genes, timed
from rankfill import SparsePCA

# Coordinate descent is its faster solver here. A loose tolerance trades variance for more speed.
PEER_SETTINGS = [{"method": "cd"}, {"method": "cd", "tol": 1e-4}]


def shares(X, components):
    """Return the scores' adjusted variance, and their summed variance, as shares of the total."""
    scores, total = X @ components.T, np.square(X).sum()
    adjusted = np.square(np.linalg.qr(scores, mode="r").diagonal()).sum()
    return adjusted / total, np.square(scores).sum() / total


def fits(X, count, alpha, settings, objectives):
    """Return the peer's and then our components, each with its time."""
    peer = decomposition.SparsePCA(count, alpha=alpha, random_state=0, **settings)
    results = [timed(peer.fit, X, repeats=2 if count == 1 else 1)]
    sizes = np.count_nonzero(peer.components_, axis=1).tolist()
    for objective in objectives:
        ours = SparsePCA(count, n_nonzero=sizes, objective=objective)
        results.append(timed(ours.fit, X, repeats=2))
    return sizes, [(*shares(X, model.components_), seconds) for model, seconds in results]


def one_component(name, X):
    for alpha in (1, 5, 7):
        default, loose = (fits(X, 1, alpha, settings, ["trace"]) for settings in PEER_SETTINGS)
        (size,), ((theirs, _, their_time), (ours, _, our_time)) = default
        loose_ratio = loose[1][0][2] / loose[1][1][2]
        ratios = [f"{ratio:.0f}×" for ratio in (their_time / our_time, loose_ratio)]
        yield [name, alpha, size, f"{theirs:.4f}", f"{ours:.4f}", their_time, our_time, *ratios]


def three_components(name, X):
    sizes, results = fits(X, 3, 5, PEER_SETTINGS[0], ["trace", "adjusted"])
    for label, result in zip(["scikit-learn", '"trace"', '"adjusted"'], results, strict=True):
        yield [name, ", ".join(map(str, sizes)), label, *result]


def main():
    folder = arguments(__doc__, data=True).data
    tables = {name: StandardScaler().fit_transform(genes(folder, name)) for name in GENE_TABLES}
    header = ["table", "alpha", "non-zeros", "their share", "our share", "their seconds", "ours"]
    rows = [row for name, X in tables.items() for row in one_component(name, X)]
    print_table("One component", [*header, "speed-up", "if their tol is 1e-4"], rows)
    header = ["table", "non-zeros", "estimator", "adjusted share", "summed share", "seconds"]
    rows = [row for name, X in tables.items() for row in three_components(name, X)]
    print_table("Three components", header, rows)


if __name__ == "__main__":
    main()
