"""The default imputer and PCR against today's tools, on real tables under the uneven mask.

python -m benchmarks.real_tables --data DIR [--keep DIR]
"""

import argparse
import multiprocessing
import warnings
from pathlib import Path

import numpy as np
from joblib import Memory
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from benchmarks.output import print_table
from benchmarks.peers.imputers import IMPUTERS
from benchmarks.tables import REAL, hidden_rmse, real_table, shuffled_and_masked
from rankfill import PCR, LowRankImputer

N_SPLITS = 5
TIME_LIMIT = 300
BOOSTING = "HistGradientBoosting"
PEERS = [*IMPUTERS, BOOSTING]


class Split:
    """A masked table, with a random quarter of its rows held out."""

    def __init__(self, X, y, seed):
        self.truth, self.X, self.y = shuffled_and_masked(X, y, seed)
        self.test = np.random.default_rng([seed, 1]).permutation(len(X)) < len(X) // 4
        self.train, self.labelled = ~self.test, ~np.isnan(self.y)

    def r2(self, predicted):
        scored = self.test & self.labelled
        return r2_score(self.y[scored], predicted[scored])

    def rmse(self, filled):
        """The error on the hidden cells of the held-out rows, and of the training rows."""
        spread = np.nanstd(self.truth, axis=0)
        parts = self.test, self.train
        return [hidden_rmse(filled[rows], self.truth[rows], self.X[rows], spread) for rows in parts]


def run_ours(split):
    X, train = split.X, split.train
    model, imputer = PCR().fit(X[train], split.y[train]), LowRankImputer().fit(X[train])
    (lower, upper), hidden = imputer.interval(X), np.isnan(X) & ~np.isnan(split.truth)
    cells = ((lower <= split.truth) & (split.truth <= upper))[split.test][hidden[split.test]]
    lower, upper = model.predict_interval(X)
    targets = ((lower <= split.y) & (split.y <= upper))[split.test & split.labelled]
    scores = split.r2(model.predict(X)), *split.rmse(imputer.transform(X))
    return *scores, cells.mean(), targets.mean(), imputer.rank_


def _run_peer(peer, split):
    warnings.simplefilter("ignore")
    rows = split.train & split.labelled
    scaler = StandardScaler().fit(split.X[split.train])
    X = scaler.transform(split.X)
    if peer == BOOSTING:
        # Its default leaf of 20 rows would leave it almost no split on the small tables.
        model = HistGradientBoostingRegressor(min_samples_leaf=min(20, rows.sum() // 10))
        return split.r2(model.fit(X[rows], split.y[rows]).predict(X)), np.nan, np.nan
    filled = IMPUTERS[peer](X.shape[1]).fit(X[split.train]).transform(X)
    ridge = RidgeCV(np.logspace(-6, 6, 37)).fit(filled[rows], split.y[rows])
    return split.r2(ridge.predict(filled)), *split.rmse(scaler.inverse_transform(filled))


def run_peer(peer, X, y, seed):
    with multiprocessing.Pool(1) as pool:
        try:
            return pool.apply_async(_run_peer, (peer, Split(X, y, seed))).get(TIME_LIMIT)
        except multiprocessing.TimeoutError:
            return np.nan, np.nan, np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the peers' results, to reuse them")
    options = parser.parse_args()
    kept_peer = Memory(options.keep, verbose=0).cache(run_peer)
    ours, peers = {}, {}
    for name in REAL:
        X, y = real_table(options.data, name)
        seeds = range(N_SPLITS)
        peers[name] = np.mean([[kept_peer(peer, X, y, s) for peer in PEERS] for s in seeds], axis=0)
        ours[name] = np.mean([run_ours(Split(X, y, seed)) for seed in seeds], axis=0)

    leads = [ours[name][0] - np.nanmax(peers[name][:, 0]) for name in REAL]
    rows = [[n, ours[n][0], *peers[n][:, 0], lead] for n, lead in zip(REAL, leads, strict=True)]
    print_table("R² on held-out rows", ["table", "rankfill", *PEERS, "lead"], rows)
    print(f"\nMean lead: {np.mean(leads):+.3f}")
    for i, which in ((1, "held-out"), (2, "training")):
        ratios = {name: ours[name][i] / np.nanmin(peers[name][:, i]) for name in REAL}
        rows = [[name, ours[name][i], *peers[name][:-1, i], ratios[name]] for name in REAL]
        print_table(
            f"Hidden-cell RMSE, {which} rows", ["table", "rankfill", *IMPUTERS, "ratio"], rows
        )
        print(f"\nGeometric mean ratio: {np.exp(np.mean(np.log(list(ratios.values())))):.2f}")
    rows = [[name, *ours[name][3:]] for name in REAL]
    print_table("Coverage of 90% intervals", ["table", "cells", "y", "mean rank"], rows)


if __name__ == "__main__":
    main()
