"""The bias and the coverage of pooled estimates, beside R's mice.

python -m benchmarks.inference --data DIR [sample regress speed] [--only TEXT] [--keep FOLDER]
"""

import argparse
import pickle
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import inference_cases
from benchmarks.measure import AbsentError
from benchmarks.output import print_table
from benchmarks.peers import r_mice
from rankfill import LowRankImputer, regress
from rankfill._inference.analysis import Analysis
from rankfill._inference.cox import nelson_aalen
from rankfill._inference.families import FAMILIES, Data
from rankfill._inference.formula import Formula
from rankfill._inference.pooling import pool

# The tests use the seeds from 0.
FIRST_SEED = 10_000
N_DRAWS = 10


def analysed(problem, tables):
    """Fit the problem's formula to each complete frame, and pool."""
    options, full = problem.options, problem.full
    formula = Formula(problem.formula, list(full), options.get("event"))
    family = FAMILIES[options.get("family", "gaussian")]
    weights, groups = (options.get(key) for key in ("weights", "groups"))
    labels = {
        j: (levels := np.unique(full[name]), levels)
        for j, name in enumerate(formula.columns)
        if name in formula.labelled
    }
    rows = (None if name is None else full[name].to_numpy() for name in (weights, groups))
    analysis = Analysis(formula, family, labels, *rows)
    values = [table[formula.columns].to_numpy(float) for table in tables]
    formula.settle(analysis.cells(values[0]), has_intercept="event" not in options)
    stacked, fits = analysis.data(np.vstack(values)), []
    for parts in zip(*(np.split(field, len(values)) for field in stacked[:3]), strict=True):
        fits.append(
            analysis.fit(Data(*parts, *stacked[3:]), fits[0].coefficients if fits else None)
        )
    return analysis.pooled(fits, 0.95)


def spreads(table):
    """The variances of x between and within groups, by the analysis of variance."""
    by_group = table.groupby("g").x
    within = by_group.var().mean()
    return by_group.mean().var() - within / by_group.size().mean(), within


def means_of(table):
    return table.x.mean(), table.x.var() / len(table)


def scored(problem, tables, result=None):
    """What one repetition leaves to be averaged."""
    result, full = result or analysed(problem, tables), problem.full
    found = result.table.join(analysed(problem, [full]).table, rsuffix="_full")
    means = [means_of(table) for table in tables]
    mean = pool(*np.transpose(means), dof=len(full) - 1).table
    mean = mean.join(pool([means_of(full)[0]] * 2, [means_of(full)[1]] * 2).table, rsuffix="_full")
    found = pd.concat([found, mean.set_axis(["mean"])]).loc[list(problem.truth)]
    seen = problem.holed.x
    beyond = max(max(t.x.max() - seen.max(), seen.min() - t.x.min()) for t in tables)
    scores = {"found": found.assign(truth=pd.Series(problem.truth))}
    scores["beyond"] = beyond / (seen.max() - seen.min())
    if problem.null:
        scores["rejects"] = result.test(problem.null).p < 0.05
    if "g" in full:
        scores["spreads"] = np.mean([spreads(table) for table in tables], axis=0), spreads(full)
    return scores


def by_sample(problem, seed):
    holed, groups = problem.holed, problem.holed.get("g")
    X = holed.drop(columns=["g", "one"], errors="ignore")
    imputer = LowRankImputer(n_jobs=1).fit(X, groups=groups)
    tables = imputer.sample(X, N_DRAWS, random_state=seed, groups=groups)
    tables = [pd.DataFrame(table, columns=X.columns).assign(g=groups) for table in tables]
    return scored(problem, tables)


def by_regress(problem, seed):
    options = problem.options | {"n_draws": N_DRAWS, "random_state": seed}
    result = regress(problem.formula, problem.holed, **options)
    return scored(problem, result.tables, result)


def _for_mice(problem):
    """As its authors advise: the cumulative hazard, and the best predictors of a wide table."""
    holed = problem.holed.drop(columns=["g", "one"], errors="ignore")
    if holed.shape[1] > 20:
        best = holed.iloc[:, 3:].corrwith(holed.x).abs().nlargest(5).index
        holed = holed[[*holed.columns[:3], *best]]
    if event := problem.options.get("event"):
        times = holed[problem.formula.split(" ~")[0]].to_numpy()
        holed = holed.assign(hazard=nelson_aalen(times, holed[event].to_numpy()))
    if "g" in problem.holed:
        means = holed.groupby(problem.holed.g).transform("mean")
        holed = holed.join(means.loc[:, holed.notna().all() & (means.std() > 0)], rsuffix="_mean")
    return holed


def by_mice(case, seeds):
    warnings.simplefilter("ignore")
    problems = [case(np.random.default_rng(seed)) for seed in seeds]
    frames = [_for_mice(problem) for problem in problems]
    # Bayesian linear regression is exact for a normal column.
    is_normal = np.mean([abs(problem.full.x.skew()) for problem in problems]) < 0.25
    drawn = r_mice.draws([f.to_numpy() for f in frames], N_DRAWS, "norm" if is_normal else "pmm")
    return [
        scored(
            problem,
            [pd.DataFrame(t, columns=f.columns).assign(g=problem.full.get("g")) for t in tables],
        )
        for problem, f, tables in zip(problems, frames, drawn, strict=True)
    ]


def by_ours(method, case, seeds):
    warnings.simplefilter("ignore")
    return [method(case(np.random.default_rng(seed)), seed) for seed in seeds]


def repeated(function, options, label):
    """Run the repetitions, unless `--keep` has them from a run that was broken off."""
    path = options.keep and options.keep / f"{label.replace('/', '')} {options.repetitions}"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    seeds = np.array_split(options.first_seed + np.arange(options.repetitions), 2)
    parts = Parallel(options.jobs)(delayed(function)(part.tolist()) for part in seeds)
    runs = [run for part in parts for run in part]
    if path:
        path.write_bytes(pickle.dumps(runs))
    return runs


def summary(runs):
    """Return the bias, the coverage and the width of each term, and the other figures as text."""
    found = pd.concat([run["found"] for run in runs])
    found["covers"] = (found.lower <= found.truth) & (found.truth <= found.upper)
    means = found.groupby(level=0, sort=False).mean()
    bias = (means.estimate - means.estimate_full) / means.truth
    notes, is_covered = [], (found.lower_full <= found.truth) & (found.truth <= found.upper_full)
    if (least := is_covered.groupby(level=0).mean().min()) < 0.925:
        notes.append(f"complete tables cover {least:.0%}")
    if "rejects" in runs[0]:
        notes.append(f"test rejects {np.mean([run['rejects'] for run in runs]):.1%}")
    if "spreads" in runs[0]:
        between, within = np.divide(*np.mean([run["spreads"] for run in runs], axis=0))
        notes.append(f"variances {between:.2f} and {within:.2f}")
    return bias, means.covers, means.upper - means.lower, notes


def _cells(bias, covers):
    return [" ".join(f"{b:+.1%}" for b in bias), " ".join(f"{c:.0%}" for c in covers)]


def compare(method, cases, options):
    rows = []
    for name, case in cases(options.data).items():
        if options.only not in name:
            continue
        ours, theirs, ratio, notes, beyond = ["", ""], ["", ""], "", [], ""
        if "rankfill" in options.methods:
            runs = repeated(partial(by_ours, method, case), options, f"{method.__name__} {name}")
            *ours, width, notes = summary(runs)
            ours, beyond = _cells(*ours), f"{max(run['beyond'] for run in runs):.2f}"
        try:
            if "mice" in options.methods and name != "detection limit":
                *theirs, their_width, _ = summary(repeated(partial(by_mice, case), options, name))
                is_valid = theirs[0].abs().max() < 0.05 and theirs[1].min() >= 0.9
                ratio = f"{(width / their_width).mean():.2f}" if is_valid and beyond else ""
                theirs = _cells(*theirs)
        except AbsentError:
            theirs = ["absent"] * 2
        terms = ", ".join(case(np.random.default_rng(0)).truth)
        rows.append([name, terms, *ours, *theirs, ratio, beyond, "; ".join(notes)])
        if options.keep:
            print(*rows[-1], sep=" | ", flush=True)
    header = ["case", "terms", "bias", "covered", "mice's bias", "covered", "width over mice's"]
    print_table(method.__name__, [*header, "furthest draw", "notes"], rows)


def speed(options):
    rows, terms = [], "age + sex + creatinine + kappa + lambda + mgus"
    frame = pd.read_csv(options.data / "inference/flchain.csv.gz")
    regress(f"futime ~ {terms}", frame, family="cox", event="death", n_draws=2)
    for name, table in (("without chapter", frame.drop(columns="chapter")), ("all", frame)):
        start = perf_counter()
        regress(f"futime ~ {terms}", table, family="cox", event="death", n_draws=20)
        ours = perf_counter() - start
        try:
            theirs = r_mice.seconds_for_cox(table, terms, 20)
            rows.append([name, ours, theirs, ours / theirs])
        except AbsentError:
            rows.append([name, ours, "absent", ""])
    print_table("Cox regression of flchain", ["columns", "seconds", "mice", "ratio"], rows)


def main():
    parts = {
        "sample": partial(compare, by_sample, inference_cases.sample_cases),
        "regress": partial(compare, by_regress, inference_cases.regress_cases),
        "speed": speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repetitions", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--methods", nargs="+", default=["rankfill", "mice"])
    parser.add_argument("--only", default="", help="Run the cases whose names have this text.")
    parser.add_argument("--keep", type=Path, help="Keep the repetitions here, and reuse them.")
    parser.add_argument("parts", nargs="*")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
