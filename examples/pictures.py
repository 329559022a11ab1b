"""Draw the pictures of the guides into docs/img: python examples/pictures.py [NAME ...]."""

import io
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tables
from PIL import Image
from scipy import sparse

from rankfill import (
    PCA,
    PCR,
    LowRankImputer,
    LowRankRegressor,
    OutlierWarning,
    SparsePCA,
    plot,
    regress,
)

FOLDER = Path(__file__).parents[1] / "docs" / "img"
BLUE, ORANGE, GREY = "#2a6fb0", "#d9641e", "#8c8c8c"


def diagonal(ax):
    middle = np.mean(ax.get_xlim())
    ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)


def impute(figure):
    towns, name = tables.census(), "officers per 100k"
    imputer, column = LowRankImputer().fit(towns), towns.columns.get_loc(name)
    rows = np.flatnonzero(towns[name].isna())[:60]
    fills, lower, upper = (
        cells[rows, column] for cells in (imputer.transform(towns), *imputer.interval(towns))
    )
    truth = tables.census(complete=True)[name].iloc[rows]
    left, right = figure.subplots(1, 2)
    plot.holes(towns, ax=left)
    right.vlines(truth, lower, upper, color=BLUE, alpha=0.3)
    right.plot(truth, fills, ".", color=BLUE)
    diagonal(right)
    right.set(xlabel=f"true {name}, in 60 towns that lack it", ylabel="imputed, with 90% interval")


def effects(figure):
    formula = "time ~ age + sex + C(ecog) + wt.loss + I(meal.cal / 1000)"
    result = regress(formula, tables.cohort(), family="cox", event="status == 2")
    ax, places = figure.subplots(), np.arange(len(result.table))
    for label, table, colour, y in [
        ("multiple imputation", result.table, BLUE, places - 0.15),
        ("complete cases", result.complete_cases, GREY, places + 0.15),
    ]:
        ax.hlines(y, np.exp(table.lower), np.exp(table.upper), color=colour)
        ax.plot(np.exp(table.estimate), y, "o", color=colour, label=label)
    ax.axvline(1, color="black", linewidth=0.6)
    ax.set(xscale="log", xlabel="hazard ratio, with 95% interval")
    ax.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
    ax.minorticks_off()
    ax.set_yticks(places, result.table.index)
    ax.invert_yaxis()
    ax.legend(frameon=False)


def predict(figure):
    X = tables.patients().drop(columns="outcome")
    cost = X.pop("cost")
    model = LowRankRegressor().fit(X[:300], cost[:300])
    left, right = figure.subplots(1, 2)
    plot.predicted(model, names=X.index[:300], ax=left)
    plot.contributions(model, X[300:], row=0, ax=right)


def spectra(figure):
    X = tables.spectra()
    fat = X.pop("fat")
    model = PCR().fit(X[:120], fat[:120])
    left, right = figure.subplots(1, 2)
    plot.coefficients(model, ax=left)
    plot.diagnostics(model, X[120:], names=X.index[120:], ax=right)


def pca(figure):
    X = tables.genes()
    tissue = X.pop("tissue")
    left, right = figure.subplots(1, 2)
    plot.scores(PCA(2).fit(X), X, labels=tissue, ax=left)
    plot.loadings(SparsePCA(n_nonzero=10).fit(X), ax=right)


def time_series(figure):
    X = tables.sensors()
    imputer, column = LowRankImputer(time="index").fit(X), X.columns.get_loc("inlet")
    shown, ax = slice(84, 252), figure.subplots()
    fills, lower, upper = (
        np.asarray(cells)[shown, column] for cells in (imputer.transform(X), *imputer.interval(X))
    )
    inlet, days = X.inlet[shown], np.arange(len(X))[shown] / 24
    ax.fill_between(days, lower, upper, color=ORANGE, alpha=0.3, linewidth=0)
    ax.plot(days, fills, color=ORANGE, label="imputed, with 90% interval")
    ax.plot(days, inlet.interpolate(), ":", color=GREY, label="linear interpolation")
    ax.plot(days, inlet, color=BLUE, linewidth=2, label="observed")
    ax.set(xlabel="day", ylabel="inlet, °C")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)


def large_tables(figure):
    scores, seen = tables.ratings()
    ratings = sparse.csr_array((scores[seen], np.nonzero(seen)), shape=seen.shape)
    rows, cols = (places[::500] for places in np.nonzero(~seen))
    fills = LowRankImputer().fit(ratings).at(ratings, rows, cols)
    left, right = figure.subplots(1, 2)
    left.imshow(seen[:80, :120], cmap="Blues", vmax=1.2, aspect="auto", interpolation="nearest")
    left.set(xlabel="the first 120 items", ylabel="the first 80 users")
    right.plot(scores[rows, cols], fills, ".", color=BLUE, markersize=3)
    diagonal(right)
    right.set(xlabel="true rating, of a sample of the missing ones", ylabel="imputed rating")


def outliers(figure):
    X = tables.typos()
    with warnings.catch_warnings(action="ignore", category=OutlierWarning):
        found = LowRankImputer().fit(X).diagnose(X)
    columns = np.flatnonzero(found.wrong_cells.any(axis=0))
    for ax, j in zip(figure.subplots(1, len(columns)), columns, strict=True):
        colours = np.where(found.wrong_cells[:, j], ORANGE, BLUE)
        ax.scatter(found.expected[:, j], X.iloc[:, j], s=12, c=colours, linewidths=0)
        for i in np.flatnonzero(found.wrong_cells[:, j]):
            ax.annotate(f"  {X.index[i]}", (found.expected[i, j], X.iloc[i, j]), va="center")
        ax.set(title=X.columns[j], xlabel="expected from the row", ylabel="found")


def missing_not_at_random(figure):
    truth, seen = tables.proteins()
    X, ax, bins = truth.where(seen), figure.subplots(), np.arange(16, 31, 0.33)
    ax.hist(truth.to_numpy()[seen], bins, color="#dddddd", label="observed")
    ax.hist(truth.to_numpy()[~seen], bins, color=GREY, alpha=0.6, label="missing: true values")
    for holes, colour in [("random", ORANGE), ("low", BLUE)]:
        fills = LowRankImputer(holes=holes).fit_transform(X)[~seen]
        label = f'imputed with holes="{holes}"'
        ax.hist(fills, bins, histtype="step", color=colour, linewidth=1.8, label=label)
    ax.set(xlabel="log intensity", ylabel="cells")
    ax.legend(frameon=False)


PICTURES = [
    impute,
    effects,
    predict,
    spectra,
    pca,
    time_series,
    large_tables,
    outliers,
    missing_not_at_random,
]


def save(draw):
    """A palette of 64 colours keeps each file small."""
    with plt.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        figure = plt.figure(figsize=(9, 3.6), layout="constrained")
        draw(figure)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    plt.close(figure)
    picture = Image.open(buffer).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE)
    picture.save(FOLDER / f"{draw.__name__.replace('_', '-')}.png", optimize=True)


if __name__ == "__main__":
    pictures = {draw.__name__: draw for draw in PICTURES}
    for name in sys.argv[1:] or pictures:
        save(pictures[name])
