"""Speed against every peer, in one run. Each piece of work has a fresh process and all cores.

python -m benchmarks.speed --data DIR [PART ...]
"""

import argparse
import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
from sklearn import decomposition
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import AbsentError, best_of, machine, measure
from benchmarks.output import print_table
from benchmarks.peers import cvxpy_scs, imputers, r_softimpute, statsmodels_pca, vbpca
from benchmarks.tables import (
    ames_with_indicators,
    hidden_rmse,
    rank_five,
    real_table,
    semi_random,
    shuffled_and_masked,
    sparse_problem,
)
from rankfill import PCR, LowRankImputer, completion
from rankfill._factor.fit.full import statistics
from rankfill._factor.model import FactorModel
from rankfill._kernels import cells as cell_loops
from rankfill._kernels import descent, packed, threads
from rankfill._numerics.solvers.descent import FactoredLoss
from rankfill._numerics.solvers.slack import Slack
from rankfill._table import observe

NOISE = 0.05
SMALL = semi_random(30, 2, 0.5, seed=1)[0]
HOT_KERNELS = [
    descent.pull_cells,
    descent.quasi_newton_direction,
    cell_loops.add_times,
    cell_loops.add_transposed_times,
    cell_loops.sampled_product,
    packed.invert_batches,
]
HEADER = ["solver", "seconds", "times ours", "peak MiB", "objective", "converged"]


def compare(title, runs, header=HEADER):
    """Print runs whose result is (a figure, whether it converged). The first run is ours."""
    ours, rows = next(iter(runs.values())), []
    for name, run in runs.items():
        if run is None:
            rows.append([name, "absent", "", "", "", ""])
            continue
        figure, converged = run.result
        ratio, said = run.seconds / ours.seconds, {True: "yes", False: "no", None: ""}[converged]
        shown = "" if figure is None else f"{figure:.6g}"
        rows.append([name, run.seconds, ratio, round(run.peak_mib), shown, said])
    print_table(title, header, rows)


def our_sdp(X):
    result = completion.sdp(X, noise=NOISE)
    return result.objective, result.converged


def dense_svd(X):
    np.linalg.svd(X, full_matrices=False)
    return None, None


def small_sdp(_):
    for seed in range(3):
        X, _ = semi_random(100, 5, 0.4, seed)
        runs = {
            "sdp": measure(our_sdp, X, warm_up=[SMALL], repeats=3),
            "CVXPY with SCS": measure(
                cvxpy_scs.solve, X, 4 * NOISE * np.sqrt(np.log(100)), warm_up=[SMALL[:8, :8], 0.1]
            ),
        }
        compare(f"Program (5), 100×100, draw {seed}", runs)


def large_sdp(_):
    X, truth = semi_random(1000, 10, 0.2, seed=0)
    noisy = truth + NOISE * np.random.default_rng(0).standard_normal(truth.shape)
    runs = {
        "sdp": measure(our_sdp, X, warm_up=[SMALL], repeats=3),
        "one dense SVD": measure(dense_svd, noisy, repeats=3),
    }
    compare("Program (5), 1000×1000", runs)
    cells, *_ = sparse_problem((20_000, 2000), 2e6, 10, seed=0)
    runs = {"sdp": measure(our_sdp, cells, warm_up=[SMALL])}
    compare("Program (5), 20,000×2,000, 2 million cells", runs)


def our_soft_impute(X, penalty, tol):
    result = completion.soft_impute(X, penalty, tol=tol)
    return result.objective, result.converged


def soft_impute(_):
    cells, *_ = sparse_problem((20_000, 2000), 2e6, 10, seed=0, uneven=True)
    penalty = 5 * NOISE * np.sqrt(cells.nnz / 2000)
    optimum = completion.soft_impute(cells, penalty, tol=1e-6)
    ours = measure(our_soft_impute, cells, penalty, 1e-3, warm_up=[SMALL, 1, 1e-3], repeats=3)
    excess = ours.result[0] / optimum.objective - 1
    rows = [["soft_impute, certified to 1e-3", ours.seconds, 1, round(ours.peak_mib), excess]]
    try:
        # The peer is told the optimum's rank, and its threshold falls until it is close enough.
        for threshold in 1e-5 / 2.0 ** np.arange(16):
            objective, seconds, peak = r_softimpute.solve(cells, penalty, optimum.rank, threshold)
            if (excess := objective / optimum.objective - 1) <= 1e-3:
                break
        name = f"R softImpute, thresh {threshold:.1e}"
        rows.append([name, seconds, seconds / ours.seconds, round(peak), excess])
    except AbsentError:
        rows.append(["R softImpute", "absent", "", "", ""])
    title = f"Program (9), 20,000×2,000, λ = {penalty:.2f}, rank {optimum.rank}"
    print_table(title, [*HEADER[:4], "above the optimum"], rows)


def our_fill(X):
    imputer = LowRankImputer()
    return imputer.fit_transform(X), imputer.converged_


def scored_fill(fill, holed, truth):
    filled, converged = fill(holed)
    return None if truth is None else hidden_rmse(
        filled, truth, holed, np.nanstd(truth, axis=0)
    ), converged


def compare_fills(title, fills, holed, truth):
    runs = {
        name: measure(
            scored_fill,
            *(fill, holed, truth),
            warm_up=[fill, SMALL, None],
            repeats=1 if fill is imputers.fill_iteratively else 3,
        )
        for name, fill in {"LowRankImputer": our_fill, **fills}.items()
    }
    compare(title, runs, [*HEADER[:4], "hidden-cell RMSE", "converged"])


def imputer(folder):
    for name in ("crime", "tecator", "riboflavin"):
        X, y = real_table(folder, name)
        truth, holed, _ = shuffled_and_masked(X, y, seed=0)
        # The peers do best on standardised columns.
        scaler = StandardScaler().fit(holed)
        truth, holed = scaler.transform(truth), scaler.transform(holed)
        fills = {"vbpca-py": vbpca.fill, "statsmodels": statsmodels_pca.fill}
        compare_fills(f"{name} under the uneven mask", fills, holed, truth)


def iterative(folder):
    X = real_table(folder, "crime")[0]
    compare_fills("crime as it is", {"IterativeImputer": imputers.fill_iteratively}, X, None)


def our_pcr(X, y):
    model = PCR().fit(X, y)
    return model.rank_, model.cv_r2_


def high_rank(folder):
    X, y = ames_with_indicators(folder, seed=0)
    ours = measure(our_pcr, X, y, warm_up=[X[:400, :40], y[:400]], repeats=2)
    svd = measure(dense_svd, np.nan_to_num(X), repeats=3)
    row = [ours.seconds, ours.seconds / svd.seconds, round(ours.peak_mib), *ours.result]
    print_table(f"PCR on ames, {X.shape}", ["seconds", "SVDs", "peak MiB", "rank", "cv R²"], [row])


def our_rank(X, method):
    return LowRankImputer(method=method).fit(X).rank_


def growth(_):
    rows = []
    for method, noise, shapes in [
        ("auto", 1.0, [(100, 2000), (100, 20_000)]),
        ("sdp", 1.0, [(500, 50), (500, 500)]),
        ("sdp", 0.1, [(500, 50), (500, 500)]),
    ]:
        tables = [rank_five(shape, noise, seed=0) for shape in shapes]
        small, large = (
            measure(our_rank, X, method, warm_up=[SMALL, method], repeats=2) for X in tables
        )
        svd = measure(dense_svd, np.nan_to_num(tables[1]), repeats=3)
        ratios = large.seconds / small.seconds, large.seconds / svd.seconds
        rows.append([method, noise, *shapes, small.seconds, large.seconds, *ratios, large.result])
    header = ["method", "noise", "small", "large", "seconds", "seconds", "ratio", "SVDs", "rank"]
    print_table("Ten times the columns", header, rows)


def kernels(_):
    cells, left, right = sparse_problem((20_000, 2000), 2e6, 12, seed=0)
    table, point = observe(cells), np.vstack([left, right])
    gradient = np.empty_like(point)
    cells = table.gather("A pass")
    loss = FactoredLoss(cells, Slack.of(cells, np.zeros(2000)), weight=1.0)
    model = FactorModel.standard(np.column_stack([right, np.zeros(2000)]), np.full(2000, NOISE**2))
    passes = {
        "loss and gradient": lambda: loss.evaluate(point, gradient),
        "statistics of a sweep": lambda: table.sum(statistics, model),
    }
    rows = []
    for name, one_pass in passes.items():
        # Taking turns gives both counts the same share of the machine's quiet spells.
        times = [np.inf, np.inf]
        for i in (0, 1) * 10:
            with threads(i + 1):
                times[i] = min(times[i], 1e3 * best_of(10, one_pass)[1])
        rows.append([name, *times, times[0] / times[1]])
    print_table("A pass over 2 million cells", ["pass", "ms, 1 thread", "ms, 2", "ratio"], rows)


def one_row(_):
    X, truth = semi_random(1000, 10, 0.4, seed=0)
    X, truth, y = X[:, -100:], truth[:, -100:], truth[:, 0]
    ours = PCR().fit(X, y)
    theirs = make_pipeline(decomposition.PCA(10), LinearRegression()).fit(truth, y)
    times = [
        1e6 * best_of(2000, *call)[1]
        for call in [(ours.predict, X[:1]), (theirs.predict, truth[:1])]
    ]
    header = ["µs, PCR with holes", "µs, scikit-learn without", "ratio"]
    print_table("One row of 100 columns", header, [[*times, times[0] / times[1]]])


def first_use():
    completion.sdp(SMALL, noise=NOISE)
    PCR().fit(SMALL, np.arange(30.0))


def compiling(_):
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        times = [measure(first_use).seconds for _ in range(2)]
    print_table(
        "First call in a process", ["seconds, compiling", "seconds, from the cache"], [times]
    )


def vectors(_):
    """Count the multiply-adds in each hot kernel's x86 code that work on whole vectors."""
    first_use()
    rows = []
    for kernel in HOT_KERNELS:
        # Code that was loaded from the cache cannot be inspected, so compile it anew.
        fresh = numba.jit(kernel.signatures[0], **kernel.targetoptions)(kernel.py_func)
        code = fresh.inspect_asm(kernel.signatures[0])
        counts = [
            len(re.findall(rf"vfn?m(add|sub)\d+{kind}", code)) for kind in (r"pd.*%[yz]mm", "sd")
        ]
        rows.append([kernel.__name__, *counts])
    print_table("Multiply-adds in the machine code", ["kernel", "vector", "scalar"], rows)


PARTS = [
    small_sdp,
    large_sdp,
    soft_impute,
    imputer,
    iterative,
    high_rank,
    growth,
    kernels,
    one_row,
    compiling,
    vectors,
]

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    options = parser.parse_args()
    print(machine())
    for name in options.parts or parts:
        if options.data is None and name in ("imputer", "iterative", "high_rank"):
            print(f"\nLeft out for lack of --data: {name}")
        else:
            parts[name](options.data)
