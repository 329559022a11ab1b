"""The variance that each method keeps when real tables lose cells to the uneven mask."""

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, genes
from benchmarks.tables import real_table
from rankfill import SparsePCA
from rankfill.datasets import uneven_mask

METHODS, SIZE, SEEDS = ["auto", "pairwise", "debiased"], 10, range(100, 105)


def variance_kept(X, scale):
    """Return for each method its component's variance, over that of the complete table's."""
    scaled = X / X.std(axis=0) if scale else X

    def variance(table, method):
        model = SparsePCA(n_nonzero=SIZE, method=method, scale=scale).fit(table)
        return np.var(scaled @ model.components_[0])

    variances = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        seen = rng.permutation(rng.permutation(uneven_mask(X.shape, random_state=seed)), axis=1)
        variances.append([variance(np.where(seen, X, np.nan), method) for method in METHODS])
    return np.mean(variances, axis=0) / variance(X, "auto")


def main():
    folder = arguments(__doc__, data=True).data
    digits = load_digits().data
    tables = {
        "digits": digits[:, digits.std(axis=0) > 1],
        "gasoline": real_table(folder, "gasoline")[0],
        "colon": genes(folder, "colon"),
        "riboflavin": genes(folder, "riboflavin"),
    }
    rows = [
        [name, scale, *(f"{share:.2f}" for share in variance_kept(X, scale))]
        for name, X in tables.items()
        for scale in (False, True)
    ]
    print_table("Variance kept", ["table", "scale", *METHODS], rows)


if __name__ == "__main__":
    main()
