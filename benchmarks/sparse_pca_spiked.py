"""The loss on a planted component, under even and uneven holes, beside scikit-learn."""

import warnings

import numpy as np
from sklearn import decomposition

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, loss, spiked
from rankfill import SparsePCA
from rankfill.datasets import rate_mask, uneven_mask

SHAPE, SIZE, STRENGTH, DRAWS = (400, 400), 10, 5, 20
MASKS = {
    "complete": lambda seed: np.ones(SHAPE, dtype=bool),
    "40% seen": lambda seed: rate_mask(SHAPE, 0.4, random_state=seed),
    "40% and a block": lambda seed: uneven_mask(SHAPE, random_state=seed),
}
OPTIONS = [
    {"n_nonzero": SIZE},
    {},
    {"penalty": "auto"},
    {"n_nonzero": SIZE, "method": "pairwise"},
    {"n_nonzero": SIZE, "method": "debiased"},
]
ALPHAS = [1, 1.25, 1.5, 2, 2.5, 3, 4]


def tables(mask):
    for seed in range(DRAWS):
        X, truth = spiked(SHAPE, SIZE, STRENGTH, seed)
        yield np.where(mask(seed), X, np.nan), truth


def our_losses(mask, options):
    return [loss(SparsePCA(**options).fit(X).components_[0], truth) for X, truth in tables(mask)]


def peer_result(mask):
    """Fill the holes with zeros, and take the alpha with the least mean loss."""

    def losses(alpha):
        peer = decomposition.SparsePCA(1, alpha=alpha, method="cd", tol=1e-5, random_state=0)
        return [loss(peer.fit(np.nan_to_num(X)).components_[0], truth) for X, truth in tables(mask)]

    results = {alpha: losses(alpha) for alpha in ALPHAS}
    best = min(ALPHAS, key=lambda alpha: np.mean(results[alpha]))
    return f"{mean_and_error(results[best])} (alpha {best})"


def mean_and_error(losses):
    return f"{np.mean(losses):.3f} ± {np.std(losses, ddof=1) / np.sqrt(len(losses)):.3f}"


def main():
    arguments(__doc__)
    warnings.filterwarnings("ignore", module="sklearn")
    rows = []
    for options in OPTIONS:
        call = ", ".join(f"{name}={value!r}" for name, value in options.items())
        cells = [mean_and_error(our_losses(mask, options)) for mask in MASKS.values()]
        rows.append([f"`SparsePCA({call})`", *cells])
    cells = [peer_result(mask) for mask in MASKS.values()]
    rows.append(["scikit-learn, zero fill, best `alpha`", *cells])
    print_table("Mean loss and its standard error", ["estimator", *MASKS], rows)


if __name__ == "__main__":
    main()
