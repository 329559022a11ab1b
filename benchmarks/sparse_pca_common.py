"""What the sparse PCA benchmarks share."""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

GENE_TABLES = {"colon": ("colon.csv", "tumour"), "riboflavin": ("riboflavin.csv.gz", "y")}


def arguments(description, *, data=False, plot=None):
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of real tables")
    if plot:
        parser.add_argument("--plot", type=Path, default=Path("docs/img", plot))
    return parser.parse_args()


def genes(folder, name):
    file, outcome = GENE_TABLES[name]
    return pd.read_csv(folder / file).drop(columns=outcome).to_numpy()


def spiked(shape, size, strength, seed, *, rival=0.0):
    """Draw rows of covariance I + strength·θθᵀ + rival·φφᵀ, and return θ too.

    θ lies on `size` random columns. φ is θ with half of its signs turned, so orthogonal to it.
    """
    rng = np.random.default_rng(seed)
    spikes, support = np.zeros((2, shape[1])), rng.choice(shape[1], size, replace=False)
    spikes[:, support] = rng.choice([-1, 1], size) / np.sqrt(size)
    spikes[1, support[::2]] *= -1
    scores = rng.standard_normal((shape[0], 2)) * np.sqrt([strength, rival])
    return scores @ spikes + rng.standard_normal(shape), spikes[0]


def loss(estimate, truth):
    """Return ‖θ̂θ̂ᵀ − θθᵀ‖²_F, which is 2 for a wrong answer. An empty one counts as wrong."""
    return 2 - 2 * (estimate @ truth) ** 2


def timed(function, *args, repeats=1, **options):
    """Return the function's result and its least time in seconds."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = function(*args, **options)
        times.append(perf_counter() - start)
    return result, min(times)


def panels(count):
    figure = Figure(figsize=(1.5 + 3.2 * count, 3.5), dpi=90, layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes
