"""Curves and clusters: the imputer, the regressor and the classifier against forests and boosting.

python -m benchmarks.flexible --data DIR [--keep DIR] [fills prediction spectra speed growth]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import AbsentError, best_of, machine, measure
from benchmarks.ordinary import MASKS, TARGETS, fill_errors, masked, ordinary_table, some_rows
from benchmarks.output import print_table
from benchmarks.peers import mixed_imputers, r_missforest, trees
from benchmarks.peers.imputers import IMPUTERS
from benchmarks.tables import real_table
from rankfill import PCR, LowRankClassifier, LowRankImputer, LowRankRegressor

SEEDS = range(3)
FILLERS = {
    "missForest": r_missforest.filled,
    "miceforest": mixed_imputers.miceforest,
    "KNNImputer": mixed_imputers.neighbours,
}


def filled(holed, **options):
    return pd.DataFrame(LowRankImputer(**options).fit_transform(holed), columns=holed.columns)


def by_case(names, measured, seeds=SEEDS):
    """Return the means over the seeds, for each table and mask."""
    cases = [(name, mask, seed) for name in names for mask in MASKS for seed in seeds]
    found = pd.DataFrame([measured(*case) for case in cases], pd.MultiIndex.from_tuples(cases))
    return found.groupby(level=[0, 1]).mean()


def show(title, found, total):
    rows = [[*case, *row] for case, row in found.iterrows()]
    print_table(title, ["table", "mask", *found.columns], [*rows, ["all", "", *total]])


def fills(folder, memory):
    def errors(name, mask, seed):
        if name == "mice_protein":
            truth = some_rows(pd.read_csv(folder / f"{name}.csv"), seed).select_dtypes("number")
        else:
            truth = ordinary_table(folder, name, seed)[0]
        holed = masked(truth, mask, seed)
        tables = {"rankfill": filled(holed), "linear": filled(holed, nonlinear=False)}
        for peer, fill in FILLERS.items():
            try:
                tables[peer] = memory.cache(fill)(holed)[0]
            except AbsentError:
                print(f"{peer} is absent.")
        return {key: fill_errors(table, truth, holed)[0] for key, table in tables.items()}

    for names, seeds in ((TARGETS, SEEDS), (["mice_protein"], SEEDS[:1])):
        found = by_case(names, errors, seeds)
        peer = next(peer for peer in FILLERS if peer in found)
        ratios = found.div(found.pop(peer), axis=0)
        show(f"RMSE of the hidden numbers, over {peer}'s", ratios, np.exp(np.log(ratios).mean()))


def prediction(folder, memory):
    def scores(name, mask, seed):
        X, y = ordinary_table(folder, name, seed)
        X, train = masked(X, mask, seed), np.arange(len(X)) < 0.75 * len(X)
        # The forest's fills have seen the features of the test rows.
        forest = memory.cache(trees.forest)(memory.cache(r_missforest.filled)(X)[0], y, train)
        peers = {"forest": forest, "boosting": memory.cache(trees.boosting)(X, y, train)}
        score = _numbers if pd.api.types.is_numeric_dtype(y) else _classes
        return score(X[train], y[train], X[~train], y[~train], peers)

    found = by_case(TARGETS, scores)
    found.insert(3, "lead", found["rankfill"] - found[["forest", "boosting"]].max(axis=1))
    for title, key in (("R² on new rows", "coverage"), ("Accuracy on new rows", "log loss")):
        own = found[found[key].notna()].dropna(axis=1)
        show(title, own, own.mean())
    print(
        f"\nLead on the better peer: {found['lead'].mean():+.3f}, least {found['lead'].min():+.3f}"
    )


def _numbers(X, y, new, truth, peers):
    model = LowRankRegressor().fit(X, y)
    lower, upper = model.predict_interval(new)
    guesses = {"rankfill": model.predict(new)} | peers | {"PCR": PCR().fit(X, y).predict(new)}
    scores = {key: r2_score(truth, guess) for key, guess in guesses.items()}
    return scores | {"claimed": model.cv_r2_, "coverage": truth.between(lower, upper).mean()}


def _classes(X, y, new, truth, peers):
    model = LowRankClassifier().fit(X, y)
    chances, known = {"rankfill": model.predict_proba(new)} | peers, truth.isin(model.classes_)
    scores = {key: np.mean(model.classes_[p.argmax(axis=1)] == truth) for key, p in chances.items()}
    ours, forest, boosting = (
        log_loss(truth[known], p[known], labels=model.classes_) for p in chances.values()
    )
    losses = {"log loss": ours, "the forest's": forest, "boosting's": boosting}
    return scores | losses | {"claimed loss": model.cv_log_loss_}


def tuned_pls(X, y, train):
    """PLS on IterativeImputer's fills, with its size chosen by cross-validation."""
    scaled = StandardScaler().fit(X[train]).transform(X)
    if np.isnan(X).any():
        scaled = IMPUTERS["IterativeImputer"](X.shape[1]).fit(scaled[train]).transform(scaled)
    folds, sizes = KFold(5, shuffle=True, random_state=0), {"n_components": range(1, 26)}
    search = GridSearchCV(PLSRegression(), sizes, cv=folds, scoring="neg_mean_squared_error")
    return search.fit(scaled[train], y[train]).predict(scaled[~train])


def spectra(folder, memory):
    def scores(name, mask, seed):
        X, y = real_table(folder, name)
        X = X if mask == "none" else masked(pd.DataFrame(X), mask, seed).to_numpy()
        train = np.random.default_rng(seed).permutation(len(X)) < 0.75 * len(X)
        models = LowRankRegressor(), PCR()
        guesses = [model.fit(X[train], y[train]).predict(X[~train]) for model in models]
        return [r2_score(y[~train], guess) for guess in [*guesses, pls(X, y, train)]]

    pls, masks = memory.cache(tuned_pls), ("none", *MASKS)
    cases = [(name, mask) for name in ("tecator", "gasoline") for mask in masks]
    rows = [[*case, *np.mean([scores(*case, seed) for seed in SEEDS], axis=0)] for case in cases]
    print_table("R² on new spectra", ["table", "mask", "LowRankRegressor", "PCR", "PLS"], rows)


def speed(folder, _):
    def their_seconds(fill, holed):
        try:
            return fill(holed)[1]
        except AbsentError:
            return np.nan

    rows, peers = [], [FILLERS["missForest"], FILLERS["miceforest"]]
    for name in TARGETS:
        holed = masked(ordinary_table(folder, name, 0)[0], "random", 0)
        ours = best_of(3, filled, holed)[1]
        rows.append([name, ours, *(their_seconds(fill, holed) / ours for fill in peers)])
        if name == "cells":
            ratio = their_seconds(mixed_imputers.iterated_forests, holed) / ours
    print_table("Times as fast as each peer", ["table", "seconds", *list(FILLERS)[:2]], rows)
    print(f"\nOn cells, {ratio:.0f} times as fast as IterativeImputer with forests.")


def fill_curved(n):
    """Twenty columns that are bent functions of three scores."""
    rng = np.random.default_rng(0)
    right, X = rng.standard_normal((3, 20)), np.empty((n, 20))
    for part in np.array_split(X, 100):
        lines = rng.standard_normal((len(part), 3)) @ right
        part[:] = np.where(np.arange(20) % 2, np.abs(lines), lines) + rng.normal(0, 0.2, part.shape)
        part[rng.random(part.shape) < 0.3] = np.nan
    imputer = LowRankImputer()
    imputer.fit_transform(X)
    return imputer.nonlinear_


def growth(*_):
    runs = {n: measure(fill_curved, n, warm_up=[500]) for n in (1000, 10_000, 100_000, 1_000_000)}
    rows = [[f"{n:,}", run.seconds, round(run.peak_mib), run.result] for n, run in runs.items()]
    print_table("A curved table of 20 columns", ["rows", "seconds", "peak MiB", "corrected"], rows)


def main():
    parts = {part.__name__: part for part in (fills, prediction, spectra, speed, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the peers' results, to reuse them")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    for name in options.parts:
        parts[name](options.data, Memory(options.keep, verbose=0))


if __name__ == "__main__":
    main()
