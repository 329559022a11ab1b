"""Wrong cells, detection limits, and holes that hide low values.

python -m benchmarks.cells --data DIR [--first-seed N] [fills] [regression] [components] [quiet]
    [limits] [low] [speed]
"""

import argparse
import warnings
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import pandas as pd
from scipy import linalg, special

from benchmarks.measure import AbsentError, best_of
from benchmarks.ordinary import TARGETS, fill_errors, ordinary_table, some_rows
from benchmarks.output import print_table
from benchmarks.peers import r_rrcov, r_zcompositions
from benchmarks.tables import ames_with_indicators, rank_five, real_table
from rankfill import PCA, PCR, LowRankImputer, LowRankRegressor, SparsePCA, datasets

N_SEEDS = 5
# name: shape, rank, noise
SIMULATED = {
    "500 × 30": ((500, 30), 4, 0.3),
    "100 × 200": ((100, 200), 3, 0.5),
    "2000 × 10": ((2000, 10), 2, 0.3),
}
TABLES = (*SIMULATED, "tecator", "mice_protein", *TARGETS)
RAIN = Path(__file__).parents[1] / "tests" / "cases" / "rain.csv"


def table(folder, name, seed):
    """Return a frame, and its target if that is a number."""
    if name in SIMULATED:
        shape, rank, noise = SIMULATED[name]
        X, truth = datasets.low_rank(shape, rank, noise=noise, random_state=seed)
        y = truth[:, :3].sum(axis=1) + 0.3 * np.random.default_rng(seed).standard_normal(len(X))
        return pd.DataFrame(X).add_prefix("x"), y
    if name == "tecator":
        X, y = real_table(folder, name)
        order = np.random.default_rng(seed).permutation(len(X))
        return pd.DataFrame(X[order]).add_prefix("x"), y[order]
    if name == "mice_protein":
        frame = some_rows(pd.read_csv(folder / "mice_protein.csv"), seed)
        return frame.select_dtypes("number"), None
    X, y = ordinary_table(folder, name, seed)
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), float))
    return X, y.to_numpy(float) if pd.api.types.is_numeric_dtype(y) else None


def moves(shape, share, rng):
    """Return 0 for most cells, and for a share 5 to 100 either way, even on a log scale."""
    sizes = 5 * 20 ** rng.random(shape) * rng.choice([-1, 1], shape)
    return sizes * (rng.random(shape) < share)


def holed_and_dirty(truth, seed):
    """Hide 20% of the cells. Then move 2% of the numbers, by multiples of their column's s.d."""
    rng, numbers = np.random.default_rng([seed, 2]), truth.select_dtypes("number")
    holed = truth.where(rng.random(truth.shape) >= 0.2)
    shifts = moves(numbers.shape, 0.02, rng) * numbers.std().to_numpy()
    return holed, holed.assign(**(holed[numbers.columns] + shifts))


def print_cases(title, case, names, folder, seeds, geometric=()):
    """Print each table's mean over the seeds, and the mean of those."""
    found = pd.DataFrame(
        [{"table": name} | row for name in names for s in seeds if (row := case(folder, name, s))]
    )
    means = found.groupby("table", sort=False).mean()
    means.loc["all"] = [
        np.exp(np.log(column).mean()) if key in geometric else column.mean()
        for key, column in means.items()
    ]
    rows = [[name, *row.astype(object).fillna("")] for name, row in means.iterrows()]
    print_table(title, ["table", *means.columns], rows)


def fill_case(folder, name, seed):
    truth = table(folder, name, seed)[0]
    holed, dirty = holed_and_dirty(truth, seed)

    def error(X, **options):
        model = LowRankImputer(**options).fit(X)
        filled = pd.DataFrame(model.transform(X), columns=X.columns)
        return fill_errors(filled, truth, holed)[0], model

    (clean, of_clean), (robust, model) = error(holed), error(dirty)
    moved, seen = (dirty.ne(holed) & holed.notna()).to_numpy(), holed.notna().to_numpy()
    return {
        "dirty over clean": robust / clean,
        "the same, robust=False": error(dirty, robust=False)[0] / clean,
        "clean over robust=False": clean / error(holed, robust=False)[0],
        "moved cells named": model.diagnose(dirty).wrong_cells[moved].mean(),
        "% of clean cells named": 100 * of_clean.diagnose(holed).wrong_cells[seen].mean(),
    }


def fills(folder, seeds):
    ratios = "dirty over clean", "the same, robust=False", "clean over robust=False"
    print_cases("Fills with 2% of wrong cells", fill_case, TABLES, folder, seeds, ratios)


def regression_case(folder, name, seed):
    truth, y = table(folder, name, seed)
    if y is None:
        return None
    (holed, dirty), cut = holed_and_dirty(truth, seed), len(y) * 3 // 4

    def score(X, kind=PCR, **options):
        return kind(**options).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])

    return {
        "clean": score(holed),
        "clean, robust=False": score(holed, robust=False),
        "dirty": score(dirty),
        "dirty, LowRankRegressor": score(dirty, LowRankRegressor),
        "clean, LowRankRegressor": score(holed, LowRankRegressor),
        "dirty, robust=False": score(dirty, robust=False),
    }


def regression(folder, seeds):
    print_cases("R² of PCR on new rows", regression_case, TABLES, folder, seeds)


def spoilt(X, fault, rng):
    """Spoil a tenth of the cells or of the rows."""
    rows = rng.random((len(X), 1)) < 0.1
    if fault == "cells":
        return X + moves(X.shape, 0.1, rng) * X.std(axis=0)
    if fault == "noisy rows":
        return np.where(rows, 5 * X.std(axis=0) * rng.standard_normal(X.shape), X)
    return X + rows * 5 * X.std(axis=0) * rng.standard_normal(X.shape[1])


def sine(components, basis):
    return float(np.linalg.norm(np.sin(linalg.subspace_angles(components.T, basis.T))))


def component_case(_, name, seed):
    size, fault = name.split(", ")
    (shape, rank, noise), rng = SIMULATED[size], np.random.default_rng([seed, 3])
    X, truth = datasets.low_rank(shape, rank, noise=noise, random_state=seed)
    basis, dirty = np.linalg.svd(truth, full_matrices=False).Vh[:rank], spoilt(X, fault, rng)
    holes = np.where(rng.random(shape) < 0.2, np.nan, 0)

    def error(X, **options):
        return sine(PCA(rank, **options).fit(X).components_, basis)

    try:
        peer = sine(r_rrcov.components(dirty, rank), basis)
    except AbsentError:
        peer = np.nan
    return {
        "robust": error(dirty, robust=True) / error(X),
        "with 20% holes": error(dirty + holes, robust=True) / error(X + holes),
        "not robust": error(dirty) / error(X),
        "rrcov's PcaHubert": peer / error(X),
    }


def spike_case(_, fault, seed):
    """300 × 200 with unit noise and 20% holes. The spike has 10 columns and a variance of 9."""
    rng, spike = np.random.default_rng([seed, 4]), (np.arange(200) < 10) / 10**0.5
    X = 3 * rng.standard_normal((300, 1)) * spike + rng.standard_normal((300, 200))
    dirty, holes = spoilt(X, fault, rng), np.where(rng.random(X.shape) < 0.2, np.nan, 0)

    def found(X, **options):
        model = SparsePCA(1, n_nonzero=10, **options).fit(X + holes)
        return float(np.mean(model.components_[0, :10] != 0))

    return {"clean": found(X), "robust": found(dirty, robust=True), "not robust": found(dirty)}


def components(folder, seeds):
    faults = "cells", "noisy rows", "shifted rows"
    names = [f"{size}, {fault}" for size in SIMULATED for fault in faults]
    print_cases("PCA's subspace error over the clean one", component_case, names, folder, seeds)
    print_cases("The share of a sparse spike that is found", spike_case, faults, folder, seeds)


def quiet(folder, seeds):
    ames, rain = ames_with_indicators(folder, seeds[0])[0], pd.read_csv(RAIN, index_col=0)
    indicators = np.isin(ames, [0, 1]).all(axis=0)
    named = [LowRankImputer().fit(X).diagnose(X).wrong_cells for X in (ames, rain)]
    rows = [["ames's indicators", named[0][:, indicators]], ["rain", named[1]]]
    print_table("Cells named", ["table", "%"], [[name, 100 * own.mean()] for name, own in rows])


def amounts(folder, name, seed):
    """Return the complete rows of the positive columns with many values, if there are three."""
    X = table(folder, name, seed)[0].select_dtypes("number")
    if name in SIMULATED:
        X = np.exp(X + 2 * np.random.default_rng([seed, 5]).standard_normal(X.shape[1]))
    X = X.loc[:, (X.min() > 0) & (X.nunique() >= 20) & (X.isna().mean() < 0.1)].dropna()
    return X.to_numpy() if X.shape[1] >= 3 else None


def log_errors(filled, X, hidden):
    """Return the RMSE and the bias of the logarithms, in their columns' s.d."""
    errors = (np.log(filled / X) / np.log(X).std(axis=0))[hidden]
    return float(np.sqrt(np.mean(errors**2))), float(errors.mean())


def limit_case(folder, name, seed):
    if (X := amounts(folder, name, seed)) is None:
        return None
    limits = np.quantile(X, 0.2, axis=0)
    hidden, reported = limits >= X, np.maximum(X, limits)
    model = LowRankImputer(kinds="log", censored_below=limits).fit(reported)
    filled, (lower, upper) = model.transform(reported), model.interval(reported)
    rmse, bias = log_errors(filled, X, hidden)
    best = min(log_errors(limits / divisor, X, hidden)[0] for divisor in (2, 2**0.5))
    found = {
        "RMSE": rmse,
        "over the substitute's": rmse / best,
        "bias": bias,
        "coverage": ((lower <= X) & (upper >= X))[hidden].mean(),
        "beyond the limit": float((filled > limits)[hidden].sum()),
    }
    for method in r_zcompositions.CALLS:
        try:
            theirs = log_errors(r_zcompositions.filled(method, X, limits), X, hidden)[0]
        except (AbsentError, CalledProcessError):
            theirs = np.nan
        found[f"over {method}'s"] = rmse / theirs
    return found


def limits(folder, seeds):
    ratios = "over the substitute's", "over lrEM's", "over multLN's"
    print_cases("The lowest fifth below a limit", limit_case, TABLES, folder, seeds, ratios)


def low_case(folder, name, seed):
    """The logarithms lose 5% of their cells at random, and about 20% for being low."""
    name, curve = name.split(", ")
    if (X := amounts(folder, name, seed)) is None:
        return None
    logs, luck = np.log(X), np.random.default_rng([seed, 6]).random(X.shape)
    levels = logs if curve == "one curve" else (logs - logs.mean(axis=0)) / logs.std(axis=0)
    chances = special.ndtr((np.quantile(levels, 0.2) - levels) / (0.3 * levels.std()))
    hidden = luck < 0.05 + 0.95 * chances
    seen = (~hidden).sum(axis=0) >= 3
    X, logs, luck, hidden = (each[:, seen] for each in (X, logs, luck, hidden))

    def errors(hidden, holes):
        filled = LowRankImputer(holes=holes).fit_transform(np.where(hidden, np.nan, logs))
        return log_errors(np.exp(filled), X, hidden)

    (rmse, bias), (their_rmse, their_bias) = errors(hidden, "low"), errors(hidden, "random")
    at_random = luck < 0.25
    return {
        "RMSE over the default's": rmse / their_rmse,
        "size of the bias": abs(bias),
        "the default's": abs(their_bias),
        "RMSE ratio, random holes": errors(at_random, "low")[0] / errors(at_random, "random")[0],
    }


def low(folder, seeds):
    names = [f"{name}, one curve" for name in (*SIMULATED, "mice_protein")]
    names += [f"{name}, by column" for name in TABLES]
    ratios = "RMSE over the default's", "RMSE ratio, random holes"
    print_cases("Holes that hide low values", low_case, names, folder, seeds, ratios)


def speed(folder, seeds):
    shapes = (200, 20), (2000, 100), (100, 5000), (100_000, 30)
    tables = {f"{n:,} × {d:,}": rank_five((n, d), 0.3, seeds[0]) for n, d in shapes}
    for name in ("tecator", "mice_protein", "cells", "credit", "penguins"):
        tables[name] = holed_and_dirty(table(folder, name, seeds[0])[0], seeds[0])[0]
    rows = []
    for name, X in tables.items():
        on, off = (
            best_of(5, LowRankImputer(robust=r).fit_transform, X)[1] for r in ("auto", False)
        )
        rows.append([name, on, on / off])
    print_table("Clean tables", ["table", "seconds", "over robust=False"], rows)
    rows = []
    for name in ("tecator", "auto", "college", "concrete", "saratoga"):
        truth, y = table(folder, name, seeds[0])
        times = [
            [best_of(3, PCR(robust=r).fit, X, y)[1] for r in ("auto", False)]
            for X in holed_and_dirty(truth, seeds[0])
        ]
        rows.append([name, *(on / off for on, off in times)])
    print_table("PCR's time over robust=False", ["table", "clean", "dirty"], rows)


def main():
    parts = fills, regression, components, quiet, limits, low, speed
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(by_name))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=N_SEEDS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        by_name[name](options.data, range(options.first_seed, options.first_seed + options.seeds))


if __name__ == "__main__":
    main()
