"""The variance that sketches keep on digits, and the time that they save on large tables."""

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, panels, spiked, timed
from rankfill import SparsePCA
from rankfill.sketch import Sketch, hybrid_sketch, threshold_sketch

BUDGETS = [0.01, 0.02, 0.04, 0.06, 0.09, 0.14, 0.2, 0.3, 0.5]
BUDGET, SIZE, DRAWS = 0.09, 10, 30


def uniform_sketch(X, budget, random_state):
    """Keep each cell with one probability. Its Gram matrix is corrected, like the hybrid one."""
    kept = np.random.default_rng(random_state).random(X.shape) < budget
    return Sketch(sparse.csr_array(X * kept / budget), np.full(X.shape[1], 1 - budget))


def component(table):
    return SparsePCA(n_nonzero=SIZE, center=False).fit(table).components_[0]


def digits(path):
    X = load_digits().data
    X -= X.mean(axis=0)
    best = np.var(X @ component(X))
    makers = {
        "hybrid": lambda budget: [hybrid_sketch(X, budget, random_state=s) for s in range(DRAWS)],
        "threshold": lambda budget: [threshold_sketch(X, budget=budget)],
        "uniform": lambda budget: [uniform_sketch(X, budget, s) for s in range(DRAWS)],
    }
    figure, (ax,) = panels(1)
    rows = []
    for name, make in makers.items():
        kept = np.array([[np.var(X @ component(s)) / best for s in make(b)] for b in BUDGETS])
        ax.semilogx(BUDGETS, kept.mean(axis=1), "o-", label=name)
        ax.fill_between(BUDGETS, *np.quantile(kept, [0.1, 0.9], axis=1), alpha=0.15)
        bound = np.mean([sketch.loss_bound(X) for sketch in make(BUDGET)]) / len(X) / best
        row = kept[BUDGETS.index(BUDGET)]
        rows.append([name, row.mean(), row.min(), bound])
    header = ["sketch", "variance kept, mean", "least", "loss bound / variance"]
    print_table(f"Digits, {BUDGET:.0%} of the cells", header, rows)
    ticks = [0.01, 0.02, 0.04, 0.09, 0.2, 0.5]
    ax.set_xticks(ticks, [f"{tick:.0%}" for tick in ticks])
    ax.minorticks_off()
    ax.set(xlabel="cells kept", ylabel="variance kept", title="Digits, one 10-sparse component")
    ax.legend(frameon=False)
    figure.savefig(path)


def speed():
    rows = []
    for shape in [(20_000, 2000), (4000, 10_000)]:
        X, _ = spiked(shape, SIZE, 20, seed=0)
        full, full_time = timed(component, X, repeats=2)
        gram_time = timed(np.matmul, X.T, X)[1]
        for budget in (BUDGET, 0.02):
            sketch, sketch_time = timed(hybrid_sketch, X, budget, repeats=2)
            found, fit_time = timed(component, sketch, repeats=2)
            ratios = [f"{full_time / spent:.1f}×" for spent in (fit_time, fit_time + sketch_time)]
            size, kept = f"{shape[0]:,} × {shape[1]:,}", np.var(X @ found) / np.var(X @ full)
            cells = [gram_time, full_time, f"{budget:.0%}", sketch_time, fit_time]
            rows.append([size, *cells, *ratios, f"{kept:.3f}"])
    header = ["table", "XᵀX alone", "full fit", "budget", "sketching", "fit to the sketch"]
    print_table("Seconds", [*header, "speed-up", "with sketching", "variance kept"], rows)


def main():
    digits(arguments(__doc__, plot="sparse-pca-sketches.png").plot)
    speed()


if __name__ == "__main__":
    main()
