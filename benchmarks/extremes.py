"""True extremes, rare states and exact totals: the data on which a guess of "wrong" is wrong.

python -m benchmarks.extremes [--seeds N] [--first-seed N] [regression] [classes] [mixed] [states]
    [totals] [limits]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from benchmarks.cells import moves
from benchmarks.output import print_table
from rankfill import PCA, PCR, LowRankClassifier, LowRankImputer, LowRankRegressor, datasets

N_SEEDS, N_TRAINING, N_NEW = 20, 500, 4000
N = N_TRAINING + N_NEW


def correlated(rng, d=6):
    """Normal columns of unit variance, half of which is two common factors."""
    loadings = rng.standard_normal((2, d))
    common = rng.standard_normal((N, 2)) @ (loadings / np.linalg.norm(loadings, axis=0))
    return (common + rng.standard_normal((N, d))) / 2**0.5


def exactly(share, rng):
    """Mark this share of the training rows, and of the new ones."""
    return np.concatenate([rng.permutation(n) < round(share * n) for n in (N_TRAINING, N_NEW)])


# A situation gives X, y, and which rows are extreme. The first rows are for training.


def far_new_rows(rng):
    X = rng.standard_normal((N, 6))
    far = exactly(0.02, rng) & (np.arange(N) >= N_TRAINING)
    X[far, 0] = rng.uniform(5, 10, far.sum())
    return X, 3 * X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(N), far


def far_beside_a_curve(rng):
    X, y, far = far_new_rows(rng)
    return X, y + 3 * np.sin(2 * X[:, 2]), far


def far_on_a_plateau(rng):
    X, y, far = far_new_rows(rng)
    return X, y - 3 * X[:, 0] + 4 * np.tanh(2 * X[:, 0]), far


def jump(share, rng):
    X, faults = correlated(rng), exactly(share, rng)
    X[:, 0] = 0.3 * X[:, 0] + faults * rng.normal(8, 1, N)
    return X, 10 * faults + 0.3 * X[:, 1] + 0.1 * rng.standard_normal(N), faults


def lognormal_predictors(rng):
    X = np.exp(correlated(rng))
    far = (X[:, :3] > np.exp(2.5)).any(axis=1)
    return X, X[:, :3] @ [3, 2, 1] + 0.3 * rng.standard_normal(N), far


def large_targets(rng):
    X, large = correlated(rng), exactly(0.03, rng)
    y = 10 + X[:, :3].sum(axis=1) + 0.5 * rng.standard_normal(N)
    return X, y + large * rng.uniform(50, 130, N), large


def skewed_noise(rng):
    X, noise = correlated(rng), np.exp(1.5 * rng.standard_normal(N))
    return X, 3 * X[:, :3].sum(axis=1) + noise, noise > 50


def rare_label(rng):
    X, rare = pd.DataFrame(correlated(rng)).add_prefix("x"), exactly(4 / N_TRAINING, rng)
    X["site"] = np.where(rare, "quarry", rng.choice(["east", "west"], N))
    return X, X["x0"].to_numpy() + 30 * rare + 0.3 * rng.standard_normal(N), rare


def alarm(rng):
    X, _, far = far_new_rows(rng)
    return 55 + 6 * X, X[:, 0] > 10 / 6, far


def long_tailed_alarm(rng):
    X = rng.standard_t(2, (N, 6))
    return X, X[:, 0] > 1, X[:, 0] > 6


def faults(share, rng):
    X, _, are_faults = jump(share, rng)
    return X, are_faults, are_faults


def faults_either_way(rng):
    X, are_faults = correlated(rng), exactly(0.05, rng)
    X[:, 0] += are_faults * rng.normal(15, 2, N) * rng.choice([-1, 1], N)
    return X, are_faults, are_faults


def typos_and_a_state(rng):
    """Return the table without and with typos in columns 1 to 3. Column 0 has the state."""
    X, _, are_faults = jump(0.04, rng)
    y = 8 * are_faults + X[:, 1:4].sum(axis=1) + 0.3 * rng.standard_normal(N)
    dirty = X.copy()
    dirty[:, 1:4] += moves((N, 3), 0.02, rng)
    return X, dirty, y, are_faults


SHARES = 0.01, 0.03, 0.1, 0.3
NUMBERS = {
    "far new rows": far_new_rows,
    "the same, beside a curve": far_beside_a_curve,
    "the same, on a plateau": far_on_a_plateau,
    **{f"a jump in {share:.0%}": partial(jump, share) for share in SHARES},
    "lognormal predictors": lognormal_predictors,
    "3% large targets": large_targets,
    "lognormal noise": skewed_noise,
    "a label of four rows": rare_label,
}
CLASSES = {
    "an alarm": alarm,
    "an alarm with long tails": long_tailed_alarm,
    **{f"faults in {share:.0%}": partial(faults, share) for share in SHARES},
    "faults either way": faults_either_way,
}


def trained(model, X, y):
    return model.fit(X[:N_TRAINING], y[:N_TRAINING])


def regression_case(situation, kind, seed):
    X, y, _ = situation(np.random.default_rng([seed, 20]))
    model, plain = (trained(kind(robust=robust), X, y) for robust in ("auto", False))
    predicted, truth = model.predict(X[N_TRAINING:]), y[N_TRAINING:]
    lower, upper = model.predict_interval(X[N_TRAINING:])
    r2 = r2_score(truth, predicted)
    return {
        "R²": r2,
        "behind robust=False": plain.score(X[N_TRAINING:], truth) - r2,
        "cv_r2_ ahead": model.cv_r2_ - r2,
        "bias in s.d.": (predicted - truth).mean() / truth.std(),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
    }


def class_case(situation, seed):
    X, y, far = situation(np.random.default_rng([seed, 21]))
    model, plain = (trained(LowRankClassifier(robust=robust), X, y) for robust in ("auto", False))
    right, theirs = (own.predict(X[N_TRAINING:]) == y[N_TRAINING:] for own in (model, plain))
    return {
        "extreme rows right": right[far[N_TRAINING:]].mean(),
        "with robust=False": theirs[far[N_TRAINING:]].mean(),
        "cv_accuracy_ ahead": model.cv_accuracy_ - right.mean(),
    }


def mixed_case(kind, seed):
    clean, dirty, y, are_faults = typos_and_a_state(np.random.default_rng([seed, 22]))
    new, truth = slice(N_TRAINING, None), y[N_TRAINING:]
    predicted = trained(kind(), dirty, y).predict(dirty[new])
    # The best that a screen can do is to turn just the typos into holes.
    known = np.where(clean == dirty, clean, np.nan)
    return {
        "R²": r2_score(truth, predicted),
        "with the typos known": trained(kind(robust=False), known, y).score(known[new], truth),
        "robust=False": trained(kind(robust=False), dirty, y).score(dirty[new], truth),
        "faults found": np.mean((predicted - truth > -4)[are_faults[new]]),
    }


def two_states(share, level, rng, n=1000, effect=0):
    """A pump that is off or on, and has this effect on another column. A third is hidden."""
    X = datasets.low_rank((n, 6), 2, noise=0.3, random_state=rng)[0]
    is_on = rng.permutation(n) < share * n
    X[:, 0] = np.where(is_on, level(rng, n), rng.normal(1, 0.1, n))
    X[:, 1] += effect * is_on
    hidden = np.zeros(n, bool)
    hidden[np.argsort(is_on, kind="stable")[1::3]] = True
    return X, hidden


LEVELS = {
    "about 45": lambda rng, n: rng.normal(45, 4, n),
    "exactly 50": lambda rng, n: np.full(n, 50.0),
    "20 to 100": lambda rng, n: rng.uniform(20, 100, n),
}


def state_case(share, level, seed, effect=0):
    X, hidden = two_states(share, level, np.random.default_rng([seed, 23]), effect=effect)
    holed = X.copy()
    holed[hidden, 0] = np.nan
    ratio = LowRankImputer().fit_transform(holed)[hidden, 0].mean() / X[hidden, 0].mean()
    return {"imputed mean over the true one": ratio, "its error": abs(ratio - 1)}


def with_a_total(n, n_others, rng):
    """Four skewed parts of unlike sizes, their total, and other skewed columns."""
    latent = datasets.low_rank((n, 4 + n_others), 2, noise=0.7, random_state=rng)[0]
    columns = np.exp(latent * rng.uniform(0.5, 1.2, 4 + n_others) + rng.normal(0, 1, 4 + n_others))
    return np.column_stack([columns[:, :4].sum(axis=1), columns])


def total_case(n, n_others, share, seed):
    rng = np.random.default_rng([seed, 24])
    X = with_a_total(n, n_others, rng)
    hidden = rng.random(X.shape) < share
    filled = LowRankImputer().fit_transform(np.where(hidden, np.nan, X))
    alone = hidden[:, :5] & (hidden[:, :5].sum(axis=1, keepdims=True) == 1)
    return {
        "error of a lone hole": np.abs(filled / X - 1)[:, :5][alone].max(),
        "sum over total, less 1": np.abs(filled[:, 1:5].sum(axis=1) / filled[:, 0] - 1).max(),
    }


def limit_case(n, d, rank, seed):
    X = datasets.low_rank((n + N_NEW, d), rank, noise=0.3, random_state=seed)[0]
    found = PCA().fit(X[:n]).diagnose(X[n:], level=0.99)
    return {
        "% beyond T²'s": 100 * np.mean(found.t2 > found.t2_limit),
        "% beyond the residual's": 100 * np.mean(found.residual > found.residual_limit),
    }


def print_cases(title, cases, seeds):
    """Print each figure's mean over the seeds, and its range."""
    rows = []
    for name, case in cases.items():
        found = pd.DataFrame([case(seed) for seed in seeds])
        texts = (
            f"{own.mean():.3g} ({own.min():.2g} to {own.max():.2g})" for _, own in found.items()
        )
        rows.append([name, *texts])
    print_table(title, ["situation", *found.columns], rows)


def regression(seeds):
    for kind in (PCR, LowRankRegressor):
        cases = {name: partial(regression_case, own, kind) for name, own in NUMBERS.items()}
        print_cases(kind.__name__, cases, seeds)


def classes(seeds):
    cases = {name: partial(class_case, own) for name, own in CLASSES.items()}
    print_cases("LowRankClassifier", cases, seeds)


def mixed(seeds):
    cases = {kind.__name__: partial(mixed_case, kind) for kind in (PCR, LowRankRegressor)}
    print_cases("Typos in three columns and a state in another", cases, seeds)


def states(seeds):
    cases = {
        f"{name} in {share:.0%}": partial(state_case, share, level)
        for name, level in LEVELS.items()
        for share in (0.02, 0.06, 0.12, 0.3)
    }
    cases |= {
        f"about 45 in {share:.0%}, moving another column by {effect}": partial(
            state_case, share, LEVELS["about 45"], effect=effect
        )
        for effect in (1, 3)
        for share in (0.02, 0.06, 0.12, 0.3)
    }
    print_cases("A column with two states", cases, seeds)


def totals(seeds):
    shapes = (100, 0, 0.1), (400, 0, 0.2), (400, 6, 0.2), (400, 40, 0.1), (3000, 15, 0.3)
    cases = {f"{n} × {5 + d}, {p:.0%} missing": partial(total_case, n, d, p) for n, d, p in shapes}
    print_cases("The worst row of a total of four parts", cases, seeds)


def limits(seeds):
    shapes = (15, 8, 2), (30, 8, 2), (30, 20, 5), (30, 200, 3), (100, 20, 5), (1000, 20, 5)
    cases = {f"{n} × {d} of rank {k}": partial(limit_case, n, d, k) for n, d, k in shapes}
    print_cases("New rows beyond the 99% limits", cases, seeds)


def main():
    by_name = {part.__name__: part for part in (regression, classes, mixed, states, totals, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(by_name))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=N_SEEDS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        by_name[name](range(options.first_seed, options.first_seed + options.seeds))


if __name__ == "__main__":
    main()
