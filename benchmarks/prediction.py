"""The regressor and the classifier against CatBoost at its defaults.

python -m benchmarks.prediction --data DIR [--keep DIR] [tables missingness large]
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import special
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import ordinary
from benchmarks.measure import AbsentError, machine
from benchmarks.output import print_table
from benchmarks.peers import trees
from rankfill import LowRankClassifier, LowRankRegressor

LARGER = {"diamonds": "price", "hotel": "avg_price_per_room", "hpc": "class"}
TARGETS = ordinary.TARGETS | LARGER
MASKS = ("none", *ordinary.MASKS)


def split(folder, name, mask, seed):
    """Return all rows, and which three quarters train. That is independent of the mask."""
    path = f"larger/{name}.csv.gz" if name in LARGER else f"mixed/{name}.csv"
    frame = pd.read_csv(folder / path, parse_dates=["arrival_date"] * (name == "hotel"))
    order, lots = map(np.random.default_rng(seed).permutation, [len(frame)] * 2)
    frame = frame.iloc[order].reset_index(drop=True)
    X, y = frame.drop(columns=TARGETS[name]), frame[TARGETS[name]]
    X = X if mask == "none" else ordinary.masked(X, mask, seed)
    return X, y, lots < 0.75 * len(X)


def loss(predicted, y, train):
    """The RMSE, or the log loss of the classes that the training rows have."""
    if predicted.ndim == 1:
        return np.sqrt(np.mean((predicted - y[~train]) ** 2))
    chances = predicted[y[~train].to_numpy()[:, None] == np.unique(y[train])]
    return -np.log(chances).mean()


def by_catboost(X, y, train):
    start = perf_counter()
    return loss(trees.catboost(X, y, train), y, train), perf_counter() - start


def scores(X, y, train, peer=by_catboost):
    is_number, start = pd.api.types.is_numeric_dtype(y), perf_counter()
    model = (LowRankRegressor if is_number else LowRankClassifier)().fit(X[train], y[train])
    predicted = (model.predict if is_number else model.predict_proba)(X[~train])
    found, truth = {"seconds": perf_counter() - start, "loss": loss(predicted, y, train)}, y[~train]
    if is_number:
        found["coverage"] = truth.between(*model.predict_interval(X[~train])).mean()
        found["optimism"] = model.cv_r2_ - r2_score(truth, predicted)
    else:
        is_right = model.classes_[predicted.argmax(axis=1)] == truth
        found["overconfidence"] = predicted.max(axis=1).mean() - is_right.mean()
    try:
        return found | dict(zip(["their loss", "their seconds"], peer(X, y, train), strict=True))
    except AbsentError:
        return found | {"their loss": np.nan, "their seconds": np.nan}


def tables(options):
    peer, seeds = Memory(options.keep, verbose=0).cache(by_catboost), range(options.seeds)
    cases = [(name, mask, seed) for name in TARGETS for mask in MASKS for seed in seeds]
    found = [scores(*split(options.data, *case), peer) for case in cases]
    found = pd.DataFrame(found, pd.MultiIndex.from_tuples(cases))
    if options.keep:
        found.to_csv(options.keep / "tables.csv")
    found = found.groupby(level=[0, 1]).mean()
    for key in ("loss", "seconds"):
        ratios = (found[key] / found[f"their {key}"]).unstack()[list(MASKS)]
        ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
        rows = [[name, *row] for name, row in ratios.iterrows()]
        print_table(f"Our {key} over CatBoost's", ["table", *MASKS], rows)
    honesty = found[["coverage", "optimism", "overconfidence"]].groupby(level=1).mean()
    print_table("Means", ["mask", *honesty], [[mask, *row] for mask, row in honesty.iterrows()])


def _correlated(n, d, rng):
    return rng.standard_normal((n, 3)) @ rng.standard_normal((3, d)) + rng.standard_normal((n, d))


def missingness(options):
    """Train on 1,000 rows, and test on 4,000."""
    rows = []
    for n_informative, rate in ((1, 0.8), (3, 0.6), (12, 0.35)):
        aucs = []
        for rng in map(np.random.default_rng, range(100, 110)):
            X, y = _correlated(5000, 12, rng), rng.random(5000) < 0.5
            holes = rng.random(X.shape) < np.where(
                np.outer(y, np.arange(12) < n_informative), rate, 0.2
            )
            X[holes] = np.nan
            ours = LowRankClassifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
            best = holes[1000:, :n_informative].sum(axis=1)
            aucs.append([roc_auc_score(y[1000:], each) for each in (ours, best)])
        rows.append([n_informative, *np.mean(aucs, axis=0), np.diff(aucs).max()])
    print_table("AUC from missingness alone", ["columns", "ours", "best", "widest gap"], rows)
    kept = []
    for rng in map(np.random.default_rng, range(100, 140)):
        X = _correlated(500, 12, rng)
        y = X[:, 0] - np.abs(X[:, 1]) + rng.standard_normal(500)
        X[rng.random(X.shape) < 0.3] = np.nan
        models = LowRankRegressor().fit(X, y), LowRankClassifier().fit(X, y > np.median(y))
        kept += [bool(model.informative_missingness_) for model in models]
    print(f"\nRandom missingness became a predictor in {sum(kept)} of {len(kept)} fits.")


def simulated(n, is_number, missing):
    """Twenty columns with rules and a product. Of the rows, `n` train and 20,000 test."""
    rng = np.random.default_rng(0)
    X = _correlated(n + 20_000, 20, rng) / 2
    y = 2 * (X[:, 0] > 0) * (X[:, 1] < 0.5) + np.sin(2 * X[:, 2]) + X[:, 3] * X[:, 4] / 2
    noisy = y + rng.normal(0, 0.5, y.size)
    y = noisy if is_number else np.where(rng.random(y.size) < special.expit(2 * y), "a", "b")
    X[rng.random(X.shape) < missing] = np.nan
    return pd.DataFrame(X), pd.Series(y), np.arange(y.size) < n


def large(options):
    rows = []
    for n, is_number in ((20_000, True), (20_000, False), (100_000, True)):
        found = scores(*simulated(n, is_number, 0.1))
        ratios = [found[key] / found[f"their {key}"] for key in ("loss", "seconds")]
        rows.append([f"{n:,}", "number" if is_number else "class", found["seconds"], *ratios])
    print_table("Over CatBoost's", ["rows", "target", "our seconds", "loss", "seconds"], rows)


def main():
    parts = {part.__name__: part for part in (tables, missingness, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the results; the peer's are reused")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
