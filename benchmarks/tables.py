"""The real tables and the simulated problems that the benchmarks share."""

import numpy as np
import pandas as pd
from scipy import sparse

from rankfill import datasets

# name: file, target, other columns that are not features
REAL = {
    "gasoline": ("gasoline.csv", "octane", []),
    "tecator": ("tecator.csv", "fat", ["water", "protein"]),
    "riboflavin": ("riboflavin.csv.gz", "y", []),
    "crime": ("crime.csv", "ViolentCrimesPerPop", []),
    "ozone": ("ozone.csv", "maxO3", ["date"]),
}


def real_table(folder, name):
    """Return the numeric features and the target, with the holes that they come with."""
    file, target, others = REAL[name]
    frame = pd.read_csv(folder / file).drop(columns=others).select_dtypes("number")
    return frame.drop(columns=target).to_numpy(float), frame[target].to_numpy(float)


def ames_with_indicators(folder, seed):
    """Return ames with 20% of its numbers hidden and a 0/1 column per label, and the log price."""
    frame = pd.read_csv(folder / "ames.csv.gz")
    y = np.log(frame.pop("Sale_Price").to_numpy(float))
    numbers = frame.select_dtypes("number").to_numpy(float, copy=True)
    numbers[np.random.default_rng(seed).random(numbers.shape) < 0.2] = np.nan
    labels = pd.get_dummies(frame.select_dtypes(exclude="number")).to_numpy(float)
    return np.hstack([numbers, labels]), y


def rank_five(shape, noise, seed):
    """Return a product of standard normal factors of rank 5, with noise and 30% holes."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((shape[0], 5)) @ rng.standard_normal((5, shape[1]))
    return np.where(rng.random(shape) < 0.3, np.nan, X + noise * rng.standard_normal(shape))


def shuffled_and_masked(X, y, seed):
    """Shuffle the rows and punch the uneven mask. Return the truth, the holed table and y."""
    order = np.random.default_rng(seed).permutation(len(X))
    X, y = X[order], y[order]
    return X, np.where(datasets.uneven_mask(X.shape, random_state=seed), X, np.nan), y


def hidden_rmse(filled, truth, holed, spread):
    """The error on the cells that the mask hid, in column standard deviations."""
    hidden = np.isnan(holed) & ~np.isnan(truth)
    return float(np.sqrt(np.mean(((filled - truth) / spread)[hidden] ** 2)))


def semi_random(size, rank, rate, seed, noise=0.05):
    """A square table of unit RMS under the paper's mask: a rate, plus the corner block."""
    noisy, truth = datasets.low_rank((size, size), rank, noise=noise, random_state=seed)
    seen = datasets.uneven_mask(noisy.shape, rate=rate, random_state=seed)
    return np.where(seen, noisy, np.nan), truth


def sparse_problem(shape, n_cells, rank, seed, *, noise=0.05, uneven=False):
    """Return about `n_cells` noisy cells of a table of unit RMS, and its two factors.

    With `uneven`, the rows' and the columns' chances each vary tenfold.
    """
    rng = np.random.default_rng(seed)
    left, right = (rng.standard_normal((size, rank)) / rank**0.25 for size in shape)
    chances = [rng.uniform(0.1, 1, size) if uneven else np.ones(size) for size in shape]
    counts = rng.poisson(n_cells * chances[0] / chances[0].sum())
    weights = chances[1] / chances[1].sum()
    columns = [np.sort(rng.choice(shape[1], count, replace=False, p=weights)) for count in counts]
    values = np.concatenate([right[j] @ row for row, j in zip(left, columns, strict=True)])
    values += noise * rng.standard_normal(values.size)
    cells = values, np.concatenate(columns).astype(np.int32), np.r_[0, np.cumsum(counts)]
    return sparse.csr_array(cells, shape=shape), left, right


def oracle_factors(cells, left, right, sweeps=30):
    """Alternating least squares at the true rank, begun at the truth."""
    ones = sparse.csr_array((np.ones(cells.nnz), cells.indices, cells.indptr), shape=cells.shape)

    def solve(values, seen, other):
        k = other.shape[1]
        grams = (seen @ (other[:, :, None] * other[:, None, :]).reshape(-1, k * k)).reshape(
            -1, k, k
        )
        return np.linalg.solve(grams + 1e-10 * np.eye(k), (values @ other)[:, :, None])[:, :, 0]

    for _ in range(sweeps):
        left = solve(cells, ones, right)
        right = solve(cells.T, ones.T, left)
    return left, right


def to_cells(holed):
    """Return a table's observed cells as a sparse matrix."""
    rows, columns = np.nonzero(~np.isnan(holed))
    return sparse.csr_array((holed[rows, columns], (rows, columns)), shape=holed.shape)
