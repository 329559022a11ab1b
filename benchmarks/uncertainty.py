"""What the estimators say of themselves, against what happens on new rows.

python -m benchmarks.uncertainty --data DIR [replicates links rounding faults slopes]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks import situations
from benchmarks.output import print_table
from benchmarks.situations import band, factor_table, rare_range, two_labs
from benchmarks.tables import real_table

# The tests use the seeds from 0.
FIRST_SEED = 1000


def _quietly(function, seed):
    warnings.simplefilter("ignore")
    return function(FIRST_SEED + seed)


def over_seeds(count, function):
    return Parallel(-1)(delayed(_quietly)(function, seed) for seed in range(count))


def mean_of(runs, name):
    return np.mean([getattr(run, name) for run in runs])


def replicates(folder):
    X, y = real_table(folder, "gasoline")
    rows, repeated = [], situations.repeated_rows
    scans = partial(situations.repeated_scans, X=X, y=y)
    for name, function in {
        "each row three times": partial(repeated, times=3),
        "one to four times": partial(repeated, times=0),
        "three times, with other holes and noise 0.3": partial(
            repeated, times=3, own_holes=True, scatter=0.3
        ),
        "the same with noise 0.7, `groups` given": partial(
            repeated, times=3, own_holes=True, scatter=0.7, grouped=True
        ),
        "gasoline, three scans": partial(scans, noise=2e-4, grouped=False),
        "gasoline, noise 1e-3, `groups` given": partial(scans, noise=1e-3, grouped=True),
    }.items():
        once, often = (
            partial(mean_of, runs) for runs in zip(*over_seeds(20, function), strict=True)
        )
        changes = often("r2") - once("r2"), often("cv_r2") - once("cv_r2")
        ratios = often("rmse") / once("rmse"), often("cv_rmse") / often("rmse")
        rows.append([name, once("r2"), *changes, *ratios, often("covered")])
    header = ["R², once", "change", "change of `cv_r2_`", "RMSE ratio", "claimed / true", "covered"]
    print_table("Replicates", ["rows", *header], rows)


def _simulated(seed, noise):
    return factor_table(300, 30, 3, noise, np.random.default_rng(seed))[0]


def _shuffled(seed, X, columns):
    rng = np.random.default_rng(seed)
    X = X[rng.permutation(len(X))[:800]]
    return X[:, rng.permutation(X.shape[1])] if columns else X


def _filled(seed, table, mask, size):
    truth = table(seed)
    return situations.filled(truth, mask(truth.shape, size))


def links(folder):
    crime, tecator = (real_table(folder, name)[0] for name in ("crime", "tecator"))
    tables = {
        "simulated": partial(_simulated, noise=0.3),
        "noisy": partial(_simulated, noise=1.0),
        "crime": partial(
            _shuffled, X=crime[:, np.isfinite(crime).mean(axis=0) > 0.9], columns=True
        ),
        "tecator": partial(_shuffled, X=tecator, columns=False),
    }
    cases = [
        *((name, two_labs, size) for name in ("simulated", "crime") for size in (0, 1, 2, 3, 8)),
        ("noisy", two_labs, 3),
        *(("simulated", band, width) for width in (3, 4, 6, 10)),
        ("crime", band, 8),
        ("tecator", band, 15),
        *(("tecator", rare_range, size) for size in (10, 20, 40)),
        ("crime", rare_range, 15),
    ]
    words = {two_labs: "two labs, {} shared", band: "band of {}", rare_range: "range in {} rows"}
    rows = []
    for name, mask, size in cases:
        runs = over_seeds(10, partial(_filled, table=tables[name], mask=mask, size=size))
        worst = max(run.rmse / run.of_means for run in runs)
        error, *rest = (mean_of(runs, key) for key in ("rmse", "claimed", "covered", "warned"))
        rows.append([name, words[mask].format(size), error, worst, *rest])
    header = ["table", "holes", "error", "worst over means'", "claimed", "covered", "warned"]
    print_table("Columns that little links", header, rows)


def rounding(_):
    rows = []
    for n, d, holes in [(200, 8, 0.1), (60, 5, 0.2), (100, 20, 0.3), (500, 4, 0.02)]:
        exact, rounded = np.transpose(
            over_seeds(40, partial(situations.rounded_rows, n=n, d=d, holes=holes))
        )
        costs = exact - rounded
        rows.append([f"{n} × {d}, {holes:.0%} holes", exact.mean(), costs.mean(), costs.max()])
    print_table("Rounded new rows", ["table", "R²", "mean cost", "worst cost"], rows)


def faults(folder):
    rows, kinds = [], ("step", "spike", "noise", "target")
    for name in ("gasoline", "tecator"):
        X, y = real_table(folder, name)
        for count in (1, len(X) // 20):
            trial = partial(situations.faulty_spectra, X=X, y=y, count=count)
            found = np.array([np.mean(over_seeds(10, partial(trial, fault=f)), 0) for f in kinds])
            rows.append([name, count, *found[:, 0], found[:, 1].max()])
    print_table("Faulty rows named", ["table", "faulty rows", *kinds, "all rows named"], rows)


def slopes(_):
    rows = []
    for n, d, rank, holes in [
        (100, 50, 3, 0),
        (100, 50, 0, 0),
        (100, 50, 3, 0.3),
        (300, 10, 3, 0.3),
    ]:
        trial = partial(situations.zero_effects, n=n, d=d, rank=rank, holes=holes)
        rows.append([f"{n} × {d}", rank, f"{holes:.0%}", *np.mean(over_seeds(40, trial), axis=0)])
    header = ["table", "rank", "holes", "zero effects covered", "width over least squares'"]
    print_table("±2 coef_se_", header, rows)


def main():
    parts = {f.__name__: f for f in (replicates, links, rounding, faults, slopes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
