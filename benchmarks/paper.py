"""Redraw the paper's three figures with the default added, and two that it does not have.

python -m benchmarks.paper [--out DIR] [FIGURE ...]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.output import print_table
from rankfill import PCR, LowRankImputer, completion, datasets

N, N_DRAWS = 100, 5
SIGMAS = np.geomspace(1e-5, 1e-2, 7)
COLOURS = {"program (5)": "C0", "program (9)": "C4", "HSVT": "C1", "default": "C2"}


def draw(n, rank, sigma, seed, rate=0.4, block=(0, 0)):
    """Return a table whose singular values are all 1, and its noisy cells under a mask."""
    unit = np.sqrt(rank) / n
    noisy, truth = datasets.low_rank((n, n), rank, noise=sigma / unit, random_state=seed)
    seen = datasets.uneven_mask((n, n), rate=rate, block=block, random_state=seed)
    return np.where(seen, noisy * unit, np.nan), truth * unit


def complete(method, X, rank, sigma):
    if method == "program (5)":
        return completion.sdp(X, noise=sigma).to_dense()
    if method == "program (9)":
        return completion.soft_impute(X, 5 * sigma * np.sqrt(0.4 * len(X))).to_dense()
    if method == "HSVT":
        return completion.hsvt(X, rank).to_dense()
    return LowRankImputer().fit(X).denoise(X)


def completion_error(method, n, rank, sigma, n_draws=N_DRAWS, **mask):
    draws = (draw(n, rank, sigma, seed, **mask) for seed in range(n_draws))
    errors = [np.linalg.norm(complete(method, X, rank, sigma) - truth) for X, truth in draws]
    return np.mean(errors) / np.sqrt(rank)


def regression_errors(method, rank, sigma, gamma, n_draws=N_DRAWS, **mask):
    """Return the mean of error (4), and of the error that the paper's proof bounds."""
    errors = []
    for seed in range(n_draws):
        X, truth = draw(N, rank, sigma, seed, **mask)
        rng = np.random.default_rng(seed)
        signal = truth @ rng.standard_normal(N)
        y = signal + gamma * rng.standard_normal(N)
        if method == "default":
            model = PCR().fit(X, y)
            at_truth, fitted = model.predict(truth), model.predict(X)
        else:
            u, singular, vt = np.linalg.svd(complete(method, X, rank, sigma))
            cut = (u[:, :rank] * singular[:rank]) @ vt[:rank]
            slopes = np.linalg.lstsq(cut, y, rcond=1e-10)[0]
            at_truth, fitted = truth @ slopes, cut @ slopes
        errors.append([np.mean((at_truth - signal) ** 2), np.mean((fitted - signal) ** 2)])
    return np.mean(errors, axis=0)


def chart(path, x, x_label, panels):
    """Plot and print {(title, y label): {line: values}}. A line named "..., block" is dashed."""
    columns = min(len(panels), 2)
    rows = len(panels) // columns
    figure = Figure(figsize=(4.8 * columns + 0.6, 3.7 * rows), dpi=85, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for ax, ((title, y_label), lines) in zip(axes, panels.items(), strict=True):
        for name, values in lines.items():
            method, *block = name.split(", ")
            style = "x--" if block else "o-"
            ax.loglog(x, values, style, color=COLOURS.get(method, "0.5"), label=name, markersize=4)
        ax.set(title=title, xlabel=x_label, ylabel=y_label)
        ax.spines[["top", "right"]].set_visible(False)
        header = [x_label, *(f"{value:.4g}" for value in x)]
        print_table(f"{title}: {y_label}", header, [[name, *row] for name, row in lines.items()])
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path)


def with_and_without(block):
    methods = "program (5)", "HSVT", "default"
    masks = {"": (0, 0), ", block": block}
    return [(method + name, method, mask) for method in methods for name, mask in masks.items()]


def random_holes(path):
    methods = "program (5)", "program (9)", "default"
    lines = {m: [completion_error(m, N, 5, sigma) for sigma in SIGMAS] for m in methods}
    chart(path, SIGMAS, "noise σ", {("Rank 5, random holes", "relative error"): lines})


def extra_block(path):
    panels = {
        (f"Rank {rank}", "relative error"): {
            name: [completion_error(method, N, rank, sigma, block=block) for sigma in SIGMAS]
            for name, method, block in with_and_without((0.9, 0.3))
        }
        for rank in (1, 5)
    }
    chart(path, SIGMAS, "noise σ", panels)


def regression(path):
    panels = {}
    for rank, rate, extra in ((1, 0.4, (0.9, 0.3)), (5, 0.5, (1.0, 0.1))):
        lines = {
            name: np.array(
                [regression_errors(method, rank, s, 1e-3, rate=rate, block=block) for s in SIGMAS]
            )
            for name, method, block in with_and_without(extra)
        }
        for i, error in enumerate(("error (4)", "error of the fitted values")):
            panels[f"Rank {rank}", error] = {name: both[:, i] for name, both in lines.items()}
    chart(path, SIGMAS, "noise σ", panels)


def growth(path):
    sizes, methods = (
        np.array([100, 200, 500, 1000, 2000]),
        ("program (5)", "program (9)", "default"),
    )
    lines = {}
    for method in methods:
        # The noise stays at 1% of the entries, so that no program shrinks to zero.
        sigmas = 0.01 * np.sqrt(5) / sizes
        errors = [completion_error(method, n, 5, s, 2) for n, s in zip(sizes, sigmas, strict=True)]
        lines[method] = np.sqrt(5) * np.array(errors) / sigmas
    chart(path, sizes, "n", {("Rank 5, 40% observed", "‖Z − M*‖_F / σ"): lines})
    slopes = [[name, np.log(row[-1] / row[2]) / np.log(4)] for name, row in lines.items()]
    print_table("Power of n, from 500 to 2,000", ["method", "slope"], slopes)


def floor(path):
    gammas = np.geomspace(1e-4, 1e-1, 4)
    lines = {
        name: [regression_errors(method, 5, 0.0, gamma, 20, block=block)[0] for gamma in gammas]
        for name, method, block in with_and_without((0.9, 0.3))
    }
    lines["γ²r/n"] = gammas**2 * 5 / N
    chart(path, gammas, "noise γ in y", {("Rank 5, σ = 0", "error (4)"): lines})


if __name__ == "__main__":
    figures = {f.__name__: f for f in (random_holes, extra_block, regression, growth, floor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/img"))
    parser.add_argument("figures", nargs="*", help=", ".join(figures))
    options = parser.parse_args()
    # At the largest noise, Z = 0 is the program's answer, and the figures show it.
    warnings.filterwarnings("ignore", "δ is at least")
    for name in options.figures or figures:
        figures[name](options.out / f"paper-{name.replace('_', '-')}.png")
