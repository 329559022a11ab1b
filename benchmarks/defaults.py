"""The speed of the defaults, as ratios in one run. `make bench` runs this.

python -m benchmarks.defaults [--data DIR] [PART ...]
"""

import argparse
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import special
from sklearn.preprocessing import StandardScaler

from benchmarks import cluster, ordinary, prediction, speed, tables
from benchmarks.measure import AbsentError, machine, measure
from benchmarks.output import print_table
from benchmarks.peers import cvxpy_scs, first_release, mixed_imputers, r_missforest, trees, vbpca
from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, LowRankRegressor
from rankfill._table.distributed import Distributed


def fit(estimator, X, y=None):
    estimator().fit(X, y)


def fill(X):
    LowRankImputer().fit_transform(X)


def ours(function, *args, repeats=2):
    """The first call loads the kernels, so it is not timed."""
    return measure(function, *args, warm_up=args, repeats=repeats).seconds


def own_seconds(peer, *args):
    """The time that a peer reports of itself, without its start."""
    try:
        return peer(*args)[1]
    except AbsentError:
        return None


def ratio(work, aim, seconds, theirs, *, of_theirs=False):
    """Return a row of the table. The ratio is our time over theirs, or `of_theirs` over ours."""
    if theirs is None:
        return [work, seconds, "absent", "", aim]
    return [work, seconds, theirs, theirs / seconds if of_theirs else seconds / theirs, aim]


def svd_seconds(X):
    return measure(speed.dense_svd, np.nan_to_num(X), repeats=3).seconds


def wide(_):
    X = tables.rank_five((100, 20_000), 1.0, seed=0)
    seconds = ours(fit, LowRankImputer, X)
    yield ratio("Imputer, 100 × 20,000, in dense SVDs", "≤ 15", seconds, svd_seconds(X))


def high_rank(folder):
    X, y = tables.ames_with_indicators(folder, seed=0)
    yield ratio("PCR on ames, in dense SVDs", "≤ 70", ours(fit, PCR, X, y), svd_seconds(X))


def forests(folder):
    for name in ordinary.TARGETS:
        holed = ordinary.masked(ordinary.ordinary_table(folder, name, 0)[0], "random", 0)
        seconds, theirs = ours(fill, holed, repeats=3), own_seconds(r_missforest.filled, holed)
        yield ratio(f"Lead on missForest: {name}", "≥ 3", seconds, theirs, of_theirs=True)
        if name == "cells":
            theirs = own_seconds(mixed_imputers.iterated_forests, holed)
            yield ratio("Lead on iterated forests: cells", "≥ 60", seconds, theirs, of_theirs=True)


def variational(folder):
    for name in ("crime", "tecator", "riboflavin"):
        holed = tables.shuffled_and_masked(*tables.real_table(folder, name), seed=0)[1]
        holed = StandardScaler().fit_transform(holed)
        run = measure(vbpca.fill, holed, warm_up=[speed.SMALL], repeats=2)
        seconds, theirs = ours(fill, holed), run and run.seconds
        yield ratio(f"Lead on vbpca-py: {name}", "≥ 5", seconds, theirs, of_theirs=True)


def predict(X, y, train):
    if pd.api.types.is_numeric_dtype(y):
        LowRankRegressor().fit(X[train], y[train]).predict(X[~train])
    else:
        LowRankClassifier().fit(X[train], y[train]).predict_proba(X[~train])


def boosting(folder):
    cases = {name: prediction.split(folder, name, "random", 0) for name in prediction.LARGER}
    cases["churn"] = prediction.split(folder, "churn", "random", 0)
    for kind in ("number", "class"):
        cases[f"20,000 × 20, a {kind}"] = prediction.simulated(20_000, kind == "number", 0.3)
    for name, case in cases.items():
        small = [each[::10] for each in case]
        seconds = measure(predict, *case, warm_up=small).seconds
        run = measure(trees.catboost, *case, warm_up=small)
        yield ratio(f"Over CatBoost's time: {name}", "≤ 1", seconds, run and run.seconds)


def scaling_problem(rows=2000, columns=20, labels=0, classes=0):
    """A table of rank 5 with 30% missing. It can have a category, and a target of classes."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((rows, 5))
    X = scores @ rng.standard_normal((5, columns)) + rng.standard_normal((rows, columns))
    X = pd.DataFrame(np.where(rng.random(X.shape) < 0.3, np.nan, X)).add_prefix("x")

    def category(count):
        chances = special.softmax(scores @ rng.standard_normal((5, count)), axis=1)
        codes = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
        # Text of digits alone would be read as numbers.
        return np.char.add("label ", codes.astype(str))

    y = category(classes) if classes else scores[:, 0] + np.abs(scores[:, 1]) + rng.random(rows)
    return X.assign(label=category(labels)) if labels else X, y


def tenfold(_):
    """Only the estimator whose time grows most is shown. Memory includes the libraries."""
    every = LowRankImputer, PCA, PCR, LowRankRegressor, LowRankClassifier
    for size, count in {"rows": 2000, "columns": 20, "labels": 10, "classes": 3}.items():
        found = []
        for estimator in every[-1:] if size == "classes" else every:
            shape = {"classes": 2 * (estimator is LowRankClassifier)}
            small, large = (scaling_problem(**shape | {size: count * k}) for k in (1, 10))
            runs = [
                measure(fit, estimator, *each, warm_up=[estimator, *small])
                for each in (large, small)
            ]
            found.append((runs[0].seconds / runs[1].seconds, estimator.__name__, *runs))
        _, name, large, small = max(found)
        memory = max(large.peak_mib / small.peak_mib for *_, large, small in found)
        work = f"Ten times the {size}: {name}; memory at most {memory:.1f} times"
        yield ratio(work, "≤ 12", large.seconds, small.seconds)


def sparse(_):
    cells = tables.sparse_problem((50_000, 10_000), 5e6, 10, seed=0)[0]
    seconds, theirs = ours(fit, LowRankImputer, cells), own_seconds(first_release.fit, cells)
    yield ratio("Sparse 50,000 × 10,000, over commit 2438f20's time", "≤ 1", seconds, theirs)


def passes(_):
    import dask.dataframe as dd

    frame = dd.from_map(cluster.part, range(1, 13))
    with patch.object(Distributed, "sum", autospec=True, side_effect=Distributed.sum) as counter:
        PCR().fit(frame.drop(columns="y"), frame["y"])
    yield ["Passes of PCR over a Dask frame", "", "", counter.call_count, "≤ 19"]


def solver(_):
    X = tables.semi_random(100, 5, 0.4, seed=0)[0]
    delta, small = 4 * speed.NOISE * np.sqrt(np.log(100)), [speed.SMALL[:8, :8], 0.1]
    run, seconds = measure(cvxpy_scs.solve, X, delta, warm_up=small), ours(speed.our_sdp, X)
    yield ratio("Lead on SCS: `sdp`", "≥ 700", seconds, run and run.seconds, of_theirs=True)


SIMULATED = [wide, tenfold, sparse, passes, solver]
REAL = [high_rank, forests, variational, boosting]

if __name__ == "__main__":
    parts = {part.__name__: part for part in SIMULATED + REAL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    rows = []
    for name in options.parts or parts:
        if options.data is None and parts[name] in REAL:
            print(f"Left out for lack of --data: {name}")
        else:
            rows += parts[name](options.data)
    print_table("The defaults", ["work", "our seconds", "the other's", "ratio", "aim"], rows)
