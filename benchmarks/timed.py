"""Rows in time order: fills, intervals and scores against interpolation and a dynamic factor model.

python -m benchmarks.timed --data DIR [--seeds N] [PART ...]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.signal import lfilter

from benchmarks.measure import best_of, machine, measure
from benchmarks.output import print_table
from rankfill import PCR, LowRankImputer

TABLES = ("weather", "rates", "macro", "fertility")
MASKS = ("random", "gaps", "outages", "all three")
HIDDEN, LONG_GAP = 0.08, 9
SEASONAL = (
    ("air-passengers", "value", 12),
    ("nottingham", "value", 12),
    ("births", "births", 7),
    ("taylor", "value", 48),
    ("electricity", "Demand", 48),
    ("electricity", "Temperature", 48),
    ("calls", "value", 169),
    ("weather", "temp", 24),
    ("weather", "humid", 24),
)


def timed_table(folder, name):
    """A frame whose index is its time, or its unit and time."""
    if name == "weather":
        table = pd.read_csv(folder / "timed/weather.csv.gz", parse_dates=["time_hour"])
        return table.set_index(["origin", "time_hour"])
    if name == "fertility":
        table = pd.read_csv(folder / "fertility.csv", index_col=0).T.rename(index=int)
        return table.loc[:, table.count() > len(table) / 2]
    return pd.read_csv(folder / f"timed/{name}.csv")


def gaps(shape, mask, seed):
    """Return the length of the gap that hides each cell, or 0."""
    if mask == "all three":
        return np.max([gaps(shape, own, [seed, k]) for k, own in enumerate(MASKS[:3])], axis=0)
    rng, (n, d) = np.random.default_rng(seed), shape
    if mask == "random":
        return (rng.random(shape) < HIDDEN) * 1
    lengths, (shortest, longest) = np.zeros(shape, int), (3, 24) if mask == "gaps" else (1, 3)
    for _ in range(round(HIDDEN * n * (d if mask == "gaps" else 1) * 2 / (shortest + longest))):
        length = rng.integers(shortest, longest + 1)
        start, columns = (
            rng.integers(n - length),
            rng.integers(d) if mask == "gaps" else slice(None),
        )
        lengths[start : start + length, columns] = length
    return lengths


def interpolated(holed):
    def along_time(series):
        numbered = series.set_axis(series.index.get_level_values(-1))
        return numbered.interpolate("index", limit_direction="both").set_axis(series.index)

    if holed.index.nlevels == 1:
        return along_time(holed).fillna(holed.mean())
    return holed.groupby(level=0, group_keys=False).apply(along_time).loc[holed.index]


def error(filled, truth, hidden):
    """The RMSE of the hidden cells, in column standard deviations."""
    return np.sqrt(np.mean(((np.asarray(filled) - truth) / truth.std()).to_numpy()[hidden] ** 2))


def masked(truth, mask, seed):
    lengths = gaps(truth.shape, mask, seed) * truth.notna().to_numpy()
    return truth.mask(lengths > 0), lengths


def fill_case(truth, mask, seed):
    holed, lengths = masked(truth, mask, seed)
    hidden, model = lengths > 0, LowRankImputer(time="index").fit(holed)
    ours = error(model.transform(holed), truth, hidden)
    straight = error(interpolated(holed), truth, hidden)
    unordered = error(LowRankImputer().fit_transform(holed), truth, hidden)
    lower, upper = model.interval(holed)
    inside = (lower <= truth.to_numpy()) & (truth.to_numpy() <= upper)
    short, long = inside[hidden & (lengths < LONG_GAP)], inside[lengths >= LONG_GAP]
    covered = short.mean(), long.mean() if long.size else np.nan
    return ours, straight, unordered, model.heldout_rmse_, *covered


def fills(folder, seeds):
    rows = []
    for name in TABLES:
        truth = timed_table(folder, name)
        for mask in MASKS:
            found = np.mean([fill_case(truth, mask, seed) for seed in seeds], axis=0)
            rows.append([name, mask, *found[:3], found[0] / found[1:3].min(), *found[3:]])
    header = ["table", "mask", "rankfill", "interpolation", "unordered", "over the better"]
    print_table("RMSE, and coverage of 90% intervals", [*header, "claimed", "short", "long"], rows)
    print(f"\nGeometric mean of the ratios: {np.exp(np.mean(np.log([r[5] for r in rows]))):.3f}")


def dynamic_factors(holed, factors, differenced):
    """statsmodels' model with AR(1) residuals, for each series of a panel."""
    from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

    def smoothed(series):
        plain = series.reset_index(drop=True)
        model = DynamicFactorMQ(plain, factors=factors, factor_orders=1 + differenced)
        with warnings.catch_warnings(action="ignore"):
            found = model.fit(maxiter=50, disp=False).predict(information_set="smoothed")
        return plain.fillna(found).set_axis(series.index)

    if holed.index.nlevels == 1:
        return smoothed(holed)
    return holed.groupby(level=0, group_keys=False).apply(smoothed).loc[holed.index]


def peer(folder, seeds):
    """The peer gets whichever of four settings does best on the hidden cells."""
    rows = []
    for name in TABLES:
        truth = timed_table(folder, name)
        # The peer's time grows as the cube of the columns.
        truth = truth.iloc[:, :40] if name == "fertility" else truth
        for mask in MASKS:
            holed, lengths = masked(truth, mask, seeds[0])
            filled, seconds = best_of(2, LowRankImputer(time="index").fit_transform, holed)
            theirs = [(np.inf, np.nan)]
            for settings in ((1, False), (1, True), (3, False), (3, True)):
                try:
                    table, taken = best_of(1, dynamic_factors, holed, *settings)
                except (ValueError, np.linalg.LinAlgError):
                    continue
                theirs.append((error(table, truth, lengths > 0), taken))
            rows.append([name, mask, error(filled, truth, lengths > 0), seconds, *min(theirs)])
    header = ["table", "mask", "rankfill", "seconds", "DynamicFactorMQ", "seconds"]
    print_table("RMSE beside a dynamic factor model", header, rows)


def scores(folder, seeds):
    """The first three quarters of the year train, and the last one tests."""
    weather = timed_table(folder, "weather")
    hours = weather.index.get_level_values(-1)
    early, rows = hours < hours.min() + 0.75 * (hours.max() - hours.min()), {}
    for seed in seeds:
        X = masked(weather.drop(columns="temp"), "gaps", seed)[0]
        steps = np.random.default_rng(seed).standard_normal(hours.nunique())
        walk = pd.Series(steps.cumsum()[pd.factorize(hours, sort=True)[0]], X.index)
        for target, y in (("temp", weather.temp), ("a random walk", walk)):
            for time in ("index", None):
                model = PCR(time=time).fit(X[early], y[early])
                lower, upper = model.predict_interval(X[~early])
                covered = (
                    y[~early].dropna().between(*(end[y[~early].notna()] for end in (lower, upper)))
                )
                found = model.cv_r2_, model.score(X[~early], y[~early]), covered.mean()
                rows.setdefault((target, time), []).append(found)
    table = [[*case, *np.median(found, axis=0)] for case, found in rows.items()]
    print_table("Medians of R²", ["target", "time", "cv_r2_", "later rows", "covered"], table)


def seasonal_series(folder):
    """Yield each one's name, its values, and its shortest period."""
    for name, column, period in SEASONAL:
        table = pd.read_csv(folder / f"timed/{name}.csv.gz")
        if name == "weather":
            table = table[table.origin == "EWR"].set_index("time_hour")
            table = table.set_axis(pd.to_datetime(table.index)).asfreq("h")
        yield f"{name}, {column}".removesuffix(", value"), table[column].to_numpy(float), period


def seasonal_gaps(n, period, seed):
    """Gaps of a quarter to a whole period, which hide 12% of the rows."""
    rng, hidden = np.random.default_rng(seed), np.zeros(n, bool)
    while hidden.mean() < 0.12:
        length = rng.integers(-(-period // 4), period + 1)
        start = rng.integers(1, n - length)
        hidden[start : start + length] = True
    return hidden


def stl_filled(holed, period):
    """Take out STL's season, interpolate the rest, and put it back, as imputeTS's na_seadec."""
    from statsmodels.tsa.seasonal import STL

    def straight(values):
        return pd.Series(values).interpolate(limit_direction="both").to_numpy()

    # The jumps are R's. Those of statsmodels give nearly the same, many times slower.
    jump = -(-period // 10)
    stl = STL(straight(holed), period, 11, robust=True, trend_jump=jump, low_pass_jump=jump)
    season = stl.fit().seasonal
    return straight(holed - season) + season


def season_case(truth, period, seed):
    hidden = seasonal_gaps(truth.size, period, seed) & ~np.isnan(truth)
    holed = np.where(hidden, np.nan, truth)[:, None]
    model, seconds = best_of(1, LowRankImputer(time="rows").fit, holed)
    without = LowRankImputer(time="rows", periods=None).fit_transform(holed)
    tables = model.transform(holed)[:, 0], stl_filled(holed[:, 0], period), without[:, 0]
    errors = [np.mean((filled - truth)[hidden] ** 2) / np.nanvar(truth) for filled in tables]
    lower, upper = (end[:, 0] for end in model.interval(holed))
    covered = np.mean(((lower <= truth) & (truth <= upper))[hidden])
    return [*errors, model.heldout_rmse_**2, covered, seconds], model.periods_


def seasons(folder, seeds):
    """One column, with no dates and no period given."""
    rows = []
    for name, truth, period in seasonal_series(folder):
        found, periods = zip(*(season_case(truth, period, seed) for seed in seeds), strict=True)
        means = np.mean(found, axis=0)
        ours, stl, without, claimed = means[:4] ** 0.5
        named = " or ".join(sorted(set(map(str, periods))))
        rows.append([name, named, ours, ours / stl, ours / without, claimed / ours, *means[4:]])
    header = ["series", "periods", "RMSE", "over STL", "over periods=None", "claimed over true"]
    print_table("Gaps of a quarter to a whole period", [*header, "covered", "seconds"], rows)
    print(f"\nGeometric mean over STL: {np.exp(np.mean(np.log([r[3] for r in rows]))):.3f}")


def trending_tables(folder, seeds):
    """Yield the kind of each table, the table, and the columns that lose an end in turn."""
    for seed in seeds:
        for n, d in ((60, 3), (200, 5), (600, 8)):
            rng = np.random.default_rng([seed, n])
            walks = rng.standard_normal((n, d)).cumsum(axis=0)
            yield "unrelated random walks", pd.DataFrame(walks), [0]
            drifts = np.outer(np.arange(n), rng.normal(0.1, 0.1, d))
            yield "random walks with drift", pd.DataFrame(walks + drifts), [1]
            tied = walks[:, :1] * rng.normal(1, 0.3, d) + rng.standard_normal((n, d))
            yield "one shared random walk", pd.DataFrame(tied), [2]
    for name in ("macro", "rates"):
        table = timed_table(folder, name)
        yield name, table, table.columns
    sales = cigarettes(folder).sales.unstack(0)
    yield "cigarette sales, a column for each state", sales, sales.columns[::4]


def end_case(truth, column, is_late):
    """Half of one column is missing."""
    j, n = truth.columns.get_loc(column), len(truth)
    hidden = np.zeros(truth.shape, bool)
    hidden[:, j] = (np.arange(n) < n // 2) == is_late
    hidden &= truth.notna().to_numpy()
    holed, values = truth.mask(hidden), truth.to_numpy()
    model = LowRankImputer(time="rows").fit(holed)
    lower, upper = model.interval(holed)
    rmse = np.sqrt(np.mean((model.transform(holed) - values)[hidden] ** 2))
    claimed = model.heldout_rmse_ * holed[column].std() / rmse
    covered = ((lower <= values) & (values <= upper))[hidden].mean()
    width = np.median((upper - lower)[hidden])
    return covered, np.isnan(claimed), not claimed < 0.5, rmse / truth[column].std(), width / rmse


def ends(folder, seeds):
    found = {}
    for kind, table, columns in trending_tables(folder, seeds):
        cases = [end_case(table, column, late) for column in columns for late in (True, False)]
        found.setdefault(kind, []).extend(cases)
    rows = [
        [kind, len(cases), *np.mean(cases, axis=0)[:3], *np.median(cases, axis=0)[3:]]
        for kind, cases in found.items()
    ]
    header = ["tables", "cases", "covered", "unknown", "unknown or at least half"]
    print_table("Half of a column missing at one end", [*header, "RMSE", "width over RMSE"], rows)
    sales, rows = cigarettes(folder).sales.unstack(0), []
    for time in ("index", None):
        covered = []
        for state in sales:
            X, y = sales.drop(columns=state), sales[state].to_numpy()
            lower, upper = PCR(time=time).fit(X[:20], y[:20]).predict_interval(X[20:])
            widths = upper - lower
            covered.append([np.mean((lower <= y[20:]) & (y[20:] <= upper)), widths[-1] / widths[0]])
        rows.append([time, *np.mean(covered, axis=0)])
    header = ["time", "covered", "last width over first"]
    print_table("PCR of each state on the others, ten years ahead", header, rows)


def cigarettes(folder):
    return pd.read_csv(folder / "timed/cigarettes.csv", index_col=["state", "year"])


def simulated_panel(n_units, n_times, seed, persistence=0.7):
    """A row for each unit, which has a level, follows three wandering causes, and has a noise."""
    rng = np.random.default_rng(seed)
    causes = rng.standard_normal((3, n_times)).cumsum(axis=1)
    loadings = rng.normal([1, 0, 0], 0.5, (n_units, 3))
    noise = lfilter([0.5], [1, -persistence], rng.standard_normal((n_units, n_times)))
    return pd.DataFrame(rng.normal(0, 3, (n_units, 1)) + loadings @ causes + noise)


def panel_tables(folder):
    """Yield each one's name, and a complete table with a row for each unit."""
    table = cigarettes(folder)
    for column in ("sales", "price", "ndi", "pimin"):
        yield f"cigarettes, {column}", table[column].unstack()
    yield "fertility", timed_table(folder, "fertility").iloc[:50].T.dropna()
    yield "rates", timed_table(folder, "rates").iloc[::6].T
    yield "simulated, persistent noise", simulated_panel(40, 40, 0)
    yield "simulated, white noise", simulated_panel(100, 24, 0, persistence=0)


def simplex_weights(features, targets, ridge):
    """Ridge regression with an intercept, whose slopes are not negative and add up to 1."""
    features, targets = features - features.mean(axis=0), targets - targets.mean()
    k, heavy = features.shape[1], 1e3 * np.linalg.norm(features)
    rows = np.vstack([features, np.sqrt(ridge) * np.eye(k), np.full(k, heavy)])
    return nnls(rows, np.r_[targets, np.zeros(k), heavy], maxiter=100 * k)[0]


def synthetic_differences(controls, before):
    """Predict a unit's later values by synthetic difference-in-differences (Arkhangelsky 2021)."""
    early, late = np.hsplit(controls, [before.size])
    variance = np.diff(early).var(ddof=1)
    of_units = simplex_weights(early.T, before, late.shape[1] ** 0.5 * variance * before.size)
    of_times = simplex_weights(early, late.mean(axis=1), 1e-12 * variance * len(controls))
    return of_units @ late + of_times @ (before - of_units @ early)


def panel_case(wide, hidden):
    """Return the squared errors in long and in wide form, and the long form's figures."""
    holed, truth = wide.mask(hidden), wide.to_numpy()
    long = pd.DataFrame(holed.to_numpy().ravel(), pd.MultiIndex.from_product(holed.axes))
    model = LowRankImputer(time="index").fit(long)
    ours, lower, upper = (
        t.reshape(wide.shape) for t in (model.transform(long), *model.interval(long))
    )
    squares = [
        np.mean((t - truth)[hidden] ** 2) for t in (ours, LowRankImputer().fit_transform(holed))
    ]
    claimed = (model.heldout_rmse_ * long[0].std()) ** 2
    return *squares, claimed, ((lower <= truth) & (truth <= upper))[hidden].mean()


def panels(folder, seeds):
    """In a placebo, one unit loses its last quarter. Each seed picks four units."""
    placebos, scattered = [], []
    for name, wide in panel_tables(folder):
        found, values, first = [], wide.to_numpy(), wide.shape[1] * 3 // 4
        for unit in np.random.default_rng(seeds[0]).permutation(len(wide))[: 4 * len(seeds)]:
            hidden = np.zeros(wide.shape, bool)
            hidden[unit, first:] = True
            theirs = synthetic_differences(np.delete(values, unit, 0), values[unit, :first])
            found.append([*panel_case(wide, hidden), np.mean((theirs - values[hidden]) ** 2)])
        long, by_unit, claimed, covered, sdid = np.mean(found, axis=0)
        placebos.append(
            [name, *np.sqrt(long / np.array([by_unit, sdid])), (claimed / long) ** 0.5, covered]
        )
        masks = (np.random.default_rng(seed).random(wide.shape) < 0.2 for seed in seeds)
        long, by_unit, claimed, covered = np.mean([panel_case(wide, m) for m in masks], axis=0)
        scattered.append([name, (long / by_unit) ** 0.5, (claimed / long) ** 0.5, covered])
    for title, peers, rows in (
        ("Placebos", ["over wide", "over synthetic DiD"], placebos),
        ("A fifth of the cells at random", ["over wide"], scattered),
    ):
        print_table(
            f"{title}: RMSE in long form", ["panel", *peers, "claimed over true", "covered"], rows
        )
        means = np.exp(np.mean(np.log([row[1:-2] for row in rows]), axis=0))
        print(f"\nGeometric means: {means.round(3)}")


def plant(n, d=50, seed=0):
    """Sensors that follow five slow causes, each with a drift and a noise of its own."""
    rng = np.random.default_rng(seed)
    causes = lfilter([0.01], [1, -1.9, 0.9025], rng.standard_normal((n, 5)), axis=0)
    X = causes @ rng.standard_normal((5, d))
    for column in X.T:
        column += lfilter([0.03], [1, -0.98], rng.standard_normal(n)) + rng.normal(0, 0.02, n)
    return X


def fill_plant(n):
    X = plant(n)
    X[gaps(X.shape, "gaps", 0) > 0] = np.nan
    return best_of(1, LowRankImputer(time="rows").fit_transform, X)[1]


def growth(*_):
    runs = {n: measure(fill_plant, n, warm_up=[500]) for n in (10_000, 100_000, 1_000_000)}
    rows = [[f"{n:,}", run.result, round(run.peak_mib)] for n, run in runs.items()]
    print_table("fit_transform on 50 columns", ["rows", "seconds", "peak MiB"], rows)


def cluster(*_):
    import dask.array as da
    from distributed import Client

    truth = plant(100_000)
    hidden = gaps(truth.shape, "gaps", 0) > 0
    X = np.where(hidden, np.nan, truth)
    here = LowRankImputer(time="rows").fit_transform(X)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        there = LowRankImputer(time="rows").fit_transform(da.from_array(X, (12_345, -1))).compute()
    apart = np.linalg.norm((there - here)[hidden]) / np.linalg.norm((here - truth)[hidden])
    print(f"\nTwo workers differ from one process by {apart:.2%} of the fills' error.")


def main():
    parts = {
        part.__name__: part
        for part in (fills, seasons, ends, panels, peer, scores, growth, cluster)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    for name in options.parts:
        parts[name](options.data, range(options.seeds))


if __name__ == "__main__":
    main()
