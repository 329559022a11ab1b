"""Tables with categories and skew: fills against missForest, and the classifier against its peers.

python -m benchmarks.kinds --data DIR [--keep DIR] [fills] [classes] [possible] [speed]
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import AbsentError, best_of
from benchmarks.ordinary import MASKS, TARGETS, fill_errors, masked, ordinary_table, some_rows
from benchmarks.output import print_table
from benchmarks.peers import r_missforest
from benchmarks.peers.imputers import IMPUTERS
from benchmarks.peers.mixed_imputers import indicators_of
from benchmarks.tables import rank_five
from rankfill import LowRankClassifier, LowRankImputer

SEEDS = range(5)
CLASS_TABLES = ("mice_protein", "colon", "credit", "cells")
PEERS = ("mean", "KNNImputer", "IterativeImputer")


def as_frame(result, like):
    return pd.DataFrame(result, like.index, like.columns)


def coverage(imputer, truth, holed):
    lower, upper = (as_frame(end, holed) for end in imputer.interval(holed))
    numbers = truth.select_dtypes("number")
    inside = (lower[numbers.columns] <= numbers) & (numbers <= upper[numbers.columns])
    return inside.to_numpy()[(holed[numbers.columns].isna() & numbers.notna()).to_numpy()].mean()


def fill_case(folder, name, mask, seed, forest):
    truth = ordinary_table(folder, name, seed)[0]
    holed, start = masked(truth, mask, seed), perf_counter()
    imputer = LowRankImputer().fit(holed)
    filled, seconds = as_frame(imputer.transform(holed), holed), perf_counter() - start
    try:
        theirs, their_seconds = forest(holed)
        their_rmse, their_wrong = fill_errors(theirs, truth, holed)
    except AbsentError:
        their_rmse = their_wrong = their_seconds = np.nan
    rmse, wrong = fill_errors(filled, truth, holed)
    return {
        "RMSE": rmse,
        "over missForest's": rmse / their_rmse,
        "claimed over true": imputer.heldout_rmse_ / rmse,
        "wrong labels": wrong,
        "missForest's": their_wrong,
        "coverage": coverage(imputer, truth, holed),
        "times as fast": their_seconds / seconds,
    }


def fills(folder, memory):
    forest = memory.cache(r_missforest.filled)
    cases = [(name, mask, seed) for name in TARGETS for mask in MASKS for seed in SEEDS]
    found = pd.DataFrame(
        [fill_case(folder, *case, forest) for case in cases], pd.MultiIndex.from_tuples(cases)
    )
    by_case, ratios = found.groupby(level=[0, 1]).mean(), found["over missForest's"]
    rows = [[*case, *row.astype(object).fillna("")] for case, row in by_case.iterrows()]
    print_table("Fills", ["table", "mask", *found.columns], rows)
    if ratios.isna().all():
        print("\nmissForest is absent.")
    else:
        print(f"\nRMSE over missForest's, geometric mean: {np.exp(np.log(ratios).mean()):.3f}")
    print(f"Mean share of wrong labels: {found.iloc[:, 3:5].mean().round(4).to_dict()}")


def class_table(folder, name, seed):
    """Return the features, the classes and the groups of some rows."""
    if name == "mice_protein":
        frame = some_rows(pd.read_csv(folder / "mice_protein.csv"), seed)
        mice = frame["MouseID"].str.split("_").str[0].to_numpy()
        return frame.select_dtypes("number"), frame["Genotype"].to_numpy(), mice
    if name == "colon":
        frame = some_rows(pd.read_csv(folder / "colon.csv"), seed)
        X, y = frame.drop(columns="tumour"), frame["tumour"]
    else:
        X, y = ordinary_table(folder, name, seed)
    return X, y.to_numpy(), np.arange(len(X))


def class_split(folder, name, mask, seed):
    X, y, groups = class_table(folder, name, seed)
    train, test = next(StratifiedGroupKFold(4, shuffle=True, random_state=seed).split(X, y, groups))
    return masked(X, mask, seed), y, groups, train, test


def peer_loss(peer, X, y, groups, train, test):
    """The peer's folds keep the groups whole, and its penalty is chosen by the log loss."""
    indicators = indicators_of(X)
    scaled = StandardScaler().fit(indicators.iloc[train]).transform(indicators)
    filled = IMPUTERS[peer](scaled.shape[1]).fit(scaled[train]).transform(scaled)
    folds = list(StratifiedGroupKFold(5).split(train, y[train], groups[train]))
    model = LogisticRegressionCV(Cs=20, cv=folds, scoring="neg_log_loss", max_iter=2000)
    return log_loss(y[test], model.fit(filled[train], y[train]).predict_proba(filled[test]))


def class_case(folder, name, mask, seed, peer):
    X, y, groups, train, test = split = class_split(folder, name, mask, seed)
    model = LowRankClassifier().fit(X.iloc[train], y[train], groups=groups[train])
    chances = model.predict_proba(X.iloc[test])
    ours = {
        "log loss": log_loss(y[test], chances),
        "claimed": model.cv_log_loss_,
        "accuracy": model.score(X.iloc[test], y[test]),
        "confidence": chances.max(axis=1).mean(),
    }
    return ours | {name: peer(name, *split) for name in PEERS}


def classes(folder, memory):
    peer = memory.cache(peer_loss)
    cases = [(name, mask, seed) for name in CLASS_TABLES for mask in MASKS for seed in SEEDS]
    found = pd.DataFrame(
        [class_case(folder, *case, peer) for case in cases], pd.MultiIndex.from_tuples(cases)
    )
    rows = [[*case, *row] for case, row in found.groupby(level=[0, 1]).mean().iterrows()]
    print_table("Classes", ["table", "mask", *found.columns], [*rows, ["all", "", *found.mean()]])


def impossible_cells(imputer, holed):
    """Count the fills, bounds and draws that break a column's sign, few values or labels."""
    fills = [as_frame(imputer.transform(holed), holed)]
    ends = [as_frame(end, holed) for end in imputer.interval(holed)]
    draws, count = [as_frame(table, holed) for table in imputer.sample(holed, 3)], 0
    for name, column in holed.items():
        seen = column.dropna()
        if not pd.api.types.is_numeric_dtype(column):
            count += sum((~table[name].isin(seen)).sum() for table in fills + draws)
            continue
        values = pd.concat([table[name] for table in fills + ends + draws])
        count += (~np.isfinite(values)).sum()
        if len(seen) >= 20 and seen.min() >= 0:
            count += (values <= 0 if seen.min() > 0 else values < 0).sum()
        if seen.nunique() <= 10 and (seen % 1 == 0).all():
            count += (~values.between(seen.min(), seen.max())).sum()
            count += sum((~table[name].isin(seen)).sum() for table in draws)
    return int(count)


def possible(folder, _):
    tables = {name: pd.read_csv(folder / "mixed" / f"{name}.csv") for name in TARGETS}
    tables["bfi"] = pd.read_csv(folder / "bfi.csv").drop(columns="id")
    tables["colon"] = pd.read_csv(folder / "colon.csv").drop(columns="tumour")
    rows = []
    for name, table in tables.items():
        holed = [masked(table, mask, 0) for mask in MASKS]
        rows.append([name, *(impossible_cells(LowRankImputer().fit(X), X) for X in holed)])
    print_table("Impossible fills, bounds and draws", ["table", *MASKS], rows)


def speed(*_):
    rows = []
    for shape in ((200, 20), (2000, 100), (100, 5000), (100_000, 30)):
        X = rank_five(shape, 0.3, 0) + 20
        auto, real = (
            best_of(5, LowRankImputer(kinds=k).fit_transform, X)[1] for k in ("auto", "real")
        )
        rows.append([f"{shape[0]:,} × {shape[1]:,}", auto, auto / real])
    print_table("Clean Gaussian tables", ["table", "seconds", 'over kinds="real"'], rows)


def main():
    parts = {part.__name__: part for part in (fills, classes, possible, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the peers' results, to reuse them")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](options.data, Memory(options.keep, verbose=0))


if __name__ == "__main__":
    main()
