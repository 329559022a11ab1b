"""Rows in time order: fills, intervals and scores against interpolation and a dynamic factor model.

python -m benchmarks.timed --data DIR [--seeds N] [fills seasons peer scores growth cluster]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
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
    parts = {part.__name__: part for part in (fills, seasons, peer, scores, growth, cluster)}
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
