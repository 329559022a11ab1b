"""Plot the loss of Lounici's estimator against its rate, the eigengap, and a block of cells."""

from itertools import product

import numpy as np

from benchmarks.output import print_table
from benchmarks.sparse_pca_common import arguments, loss, panels, spiked
from rankfill import SparsePCA
from rankfill.datasets import uneven_mask

DRAWS = 10


def mean_loss(shape, size, rate, *, rival=0.0, block=(0, 0), method="debiased"):
    losses = []
    for seed in range(DRAWS):
        X, truth = spiked(shape, size, 5, seed, rival=rival)
        X[~uneven_mask(shape, rate=rate, block=block, random_state=seed)] = np.nan
        model = SparsePCA(n_nonzero=size, method=method).fit(X)
        losses.append(loss(model.components_[0], truth))
    return float(np.mean(losses))


def plot_rate(ax):
    points = []
    for size, d, rate in [(5, 100, 0.3), (10, 100, 0.8), (10, 400, 0.4), (20, 200, 0.6)]:
        rows = np.array([400, 1000, 2500, 6400])
        rates = size * np.log(np.e * d) / (rate**2 * rows)
        losses = [mean_loss((n, d), size, rate) for n in rows]
        ax.loglog(rates, losses, "o-", label=f"s = {size}, d = {d}, p = {rate}")
        points.extend(zip(rates, losses, strict=True))
    x, y = np.log(points).T
    ends = np.exp([x.min(), x.max()])
    ax.loglog(ends, ends * np.exp(np.median(y - x)), "k:", label="slope 1")
    ax.set(xlabel="s·ln(e·d) / (p²n), for n from 6,400 to 400", title="More data, less loss")
    ax.set_ylabel("loss")
    print(f"Slope of log loss on log rate: {np.polyfit(x, y, 1)[0]:.2f}")


def plot_gap(ax):
    gaps = [0.1, 0.25, 0.5, 1, 2, 5]
    losses = [mean_loss((2000, 100), 10, 0.6, rival=5 - gap) for gap in gaps]
    ax.loglog(gaps, losses, "o-")
    ax.set_xticks(gaps, map(str, gaps))
    ax.set(xlabel="σ₁ − σ₂, with σ₁ = 6", title="A closing eigengap")
    print_table("A closing eigengap", ["eigengap", *gaps], [["loss", *losses]])


def plot_block(ax):
    heights, methods = [0, 0.15, 0.3, 0.5, 0.7, 0.9], ["debiased", "pairwise", "auto"]
    losses = [
        mean_loss((400, 400), 10, 0.4, block=(height, 0.3), method=method)
        for method, height in product(methods, heights)
    ]
    rows = []
    for method, line in zip(methods, np.reshape(losses, (len(methods), -1)), strict=True):
        ax.semilogy(heights, line, "o-", label=method)
        rows.append([method, *line])
    print_table("Uneven holes", ["rows in the block", *heights], rows)
    ax.set(xlabel="share of rows in the revealed block", title="Uneven holes")


def main():
    path = arguments(__doc__, plot="sparse-pca-rates.png").plot
    figure, (rate, gap, block) = panels(3)
    plot_rate(rate)
    plot_gap(gap)
    plot_block(block)
    for ax in (rate, gap, block):
        ax.minorticks_off()
        ax.set_ylim(7e-4, 2)
    for ax in (rate, block):
        ax.legend(frameon=False, fontsize=8)
    figure.savefig(path)


if __name__ == "__main__":
    main()
