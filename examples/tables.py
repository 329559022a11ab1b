"""Simulated tables for the examples. Run this to save them as people save such tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from rankfill.datasets import low_rank, rate_mask, uneven_mask


def spectra():
    """Near-infrared spectra of 160 mixtures of fat, water and protein, with uneven holes."""
    rng = np.random.default_rng(0)
    nm = np.arange(850, 1050, 2)
    fat, protein = rng.uniform(2, 40, 160), rng.uniform(12, 22, 160)
    amounts = np.column_stack([fat, protein, 98 - fat - protein]) / 100
    bands = np.exp(-0.5 * ((nm - np.c_[[930, 1015, 975]]) / np.c_[[14, 20, 28]]) ** 2)
    baseline = rng.normal(2.5, 0.2, (160, 1)) + rng.normal(0, 0.05, (160, 1)) * (nm - 950) / 100
    absorbance = amounts @ bands + baseline + rng.normal(0, 0.005, (160, len(nm)))
    absorbance[157, 45:55] += 0.2  # A fault of the instrument.
    absorbance[~uneven_mask(absorbance.shape)] = np.nan
    samples = pd.Index([f"{i + 1:03}" for i in range(160)], name="sample")
    table = pd.DataFrame(absorbance.round(4), samples, nm.astype(str))
    return table.assign(fat=(fat + rng.normal(0, 0.4, 160)).round(1))


def census(complete=False):
    """Indicators of 400 towns. Only the larger towns report on their police."""
    rng = np.random.default_rng(1)
    size, wealth, age = rng.normal(size=(3, 400))
    # The mean, the standard deviation, and the weights of size, wealth and age.
    indicators = {
        "density": (2400, 600, 0.9, 0.1, -0.2),
        "median income": (52000, 9000, 0.2, 0.9, 0.1),
        "median rent": (950, 180, 0.5, 0.8, 0.0),
        "house price": (310000, 60000, 0.4, 0.8, 0.2),
        "poverty %": (14, 3.5, 0.2, -0.9, -0.2),
        "unemployed %": (6.5, 1.6, 0.2, -0.8, -0.3),
        "graduates %": (31, 7, 0.4, 0.7, -0.2),
        "median age": (41, 4, -0.2, 0.1, 0.9),
        "over 65 %": (18, 3.5, -0.2, 0.0, 0.9),
        "owners %": (64, 8, -0.5, 0.5, 0.6),
        "officers per 100k": (210, 45, 0.7, -0.3, -0.2),
        "police budget per head": (280, 60, 0.7, 0.4, -0.1),
        "calls per officer": (420, 90, 0.5, -0.6, -0.3),
        "burglaries": (480, 110, 0.5, -0.6, -0.4),
    }
    mean, spread, *weights = np.array(list(indicators.values())).T
    signal = np.column_stack([size, wealth, age]) @ weights
    values = mean + spread * (signal + rng.normal(0, 0.3, signal.shape))
    if not complete:
        values[rng.random(values.shape) < 0.08] = np.nan
        values[size < 0.5, 10:13] = np.nan
    towns = pd.Index([f"Town {i + 1}" for i in range(400)], name="town")
    return pd.DataFrame(values.round(1), towns, list(indicators))


def genes():
    """Log expression of 500 genes in 60 samples. G001 to G010 differ between the tissues."""
    rng = np.random.default_rng(2)
    is_tumour = np.arange(60) % 2 == 0
    levels = rng.normal(8, 1, 500) + rng.normal(0, 0.6, (60, 500))
    levels[is_tumour, :10] += rng.choice([-2, 2], 10)
    levels[~uneven_mask(levels.shape, rate=0.7)] = np.nan
    samples = pd.Index([f"S{i + 1}" for i in range(60)], name="gene")
    table = pd.DataFrame(levels.round(2), samples, [f"G{j + 1:03}" for j in range(500)])
    table.insert(0, "tissue", np.where(is_tumour, "tumour", "normal"))
    return table


def patients():
    """Records of 400 patients, with labels, a skewed marker, stages and a percentage."""
    rng = np.random.default_rng(3)
    illness, frailty = rng.normal(size=(2, 400))
    noise = rng.normal(0, 0.5, (7, 400))
    table = pd.DataFrame(
        {
            "age": (62 + 11 * (frailty + noise[0])).round(),
            "marker": np.exp(1 + illness + noise[1]).round(2),
            "oxygen %": (100 - np.exp(1 + (illness + frailty + noise[2]) / 2)).round(),
            "stage": np.digitize(illness + noise[3], [-0.8, 0.2, 1.1]) + 1,
            "ward": np.array(["day", "east", "west"])[np.digitize(frailty + noise[4], [-0.5, 0.7])],
        },
        pd.Index([f"P{i + 1:03}" for i in range(400)], name="patient"),
    )
    table = table.mask(rng.random(table.shape) < 0.15)
    table["outcome"] = np.where(illness + frailty / 2 + noise[5] > 0.4, "readmitted", "well")
    return table.assign(cost=np.exp(8 + (illness + frailty + noise[6]) / 2).round())


def cohort():
    """Survival of 300 patients with cancer. The frailer ones more often lack two measurements."""
    rng = np.random.default_rng(4)
    frailty, *noise = rng.normal(size=(6, 300))
    table = pd.DataFrame(
        {
            "age": (63 + 3 * frailty + 8 * noise[0]).round(),
            "sex": rng.choice(["female", "male"], 300),
            "ecog": np.digitize(frailty + noise[1] / 2, [-0.6, 0.8]),
            "karnofsky": (80 - 10 * frailty + 6 * noise[2]).round(-1).clip(max=100),
            "meal.cal": np.exp(6.7 - 0.15 * frailty + 0.3 * noise[3]).round(-1),
            "wt.loss": (np.exp(2.8 + 0.25 * frailty + 0.4 * noise[4]) - 10).round(),
        },
        pd.Index([f"C{i + 1:03}" for i in range(300)], name="patient"),
    )
    risks = 0.4 * table["ecog"] + 0.5 * (table["sex"] == "male") + 0.02 * table["wt.loss"]
    deaths, ends = rng.exponential(900 * np.exp(-risks)), rng.uniform(100, 1100, 300)
    table["time"], table["status"] = np.ceil(np.minimum(deaths, ends)), 1 + (deaths < ends)
    for name in ("meal.cal", "wt.loss"):
        table[name] = table[name].mask(rng.random(300) < 0.1 + 0.15 * table["ecog"])
    return table


def sensors():
    """Hourly readings of five thermometers, with an outage and a lost day."""
    rng, hours = np.random.default_rng(0), pd.date_range("2024-06-01", periods=336, freq="h")
    day, weather = np.sin((hours.hour - 9) * np.pi / 12), rng.normal(0, 0.3, 336).cumsum()
    readings = 20 + np.outer(day, [6, 4, 3, 2, 3]) + np.outer(weather, [1, 0.8, 0.6, 0.5, 0.7])
    readings += rng.normal(0, 0.1, readings.shape)
    readings[100:103], readings[200:224, 1] = np.nan, np.nan
    names = ["roof", "inlet", "tank", "cellar", "outlet"]
    return pd.DataFrame(readings.round(2), hours.rename("time"), names)


def typos():
    """The census with a slipped decimal mark, a doubled digit and a lost digit."""
    table = census()
    table.loc["Town 5", "median age"] = 412.0
    table.loc["Town 60", "owners %"] = 663.0
    table.loc["Town 210", "median income"] = 5210.0
    return table


def states():
    """Yearly sales in 20 states. A treatment lowers those of the first by 3 from 2012 on."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(2, 30)).cumsum(axis=1)
    sales = 100 + rng.normal(1, 0.5, (20, 2)) @ causes + rng.normal(0, 0.3, (20, 30))
    sales[0, 22:] -= 3
    levels = [f"S{i + 1:02}" for i in range(20)], range(1990, 2020)
    index = pd.MultiIndex.from_product(levels, names=["state", "year"])
    return pd.DataFrame({"sales": sales.ravel().round(2)}, index)


def ratings():
    """All ratings of 300 items by 2,000 users, and which of them are observed."""
    scores = low_rank((2000, 300), rank=3, noise=0.3)[0]
    return (5 + scores).round(1), rate_mask(scores.shape, 0.06)


def water():
    """Concentrations of six metals in 200 wells. Those below 0.5 are not detected."""
    metals = ["arsenic", "cadmium", "copper", "lead", "nickel", "zinc"]
    wells = pd.Index([f"W{i + 1:03}" for i in range(200)], name="well")
    table = pd.DataFrame(np.exp(low_rank((200, 6), rank=2, noise=0.3)[0]).round(2), wells, metals)
    return table.astype(object).mask(table < 0.5, "ND")


def proteins():
    """Log intensities of 100 proteins in 60 samples, and which are seen. Low ones are lost."""
    rng = np.random.default_rng(5)
    levels = rng.normal(24, 1.5, 100) + low_rank((60, 100), rank=2, noise=0.8)[0]
    samples = pd.Index([f"S{i + 1}" for i in range(60)], name="sample")
    table = pd.DataFrame(levels.round(2), samples, [f"P{j + 1:03}" for j in range(100)])
    return table, levels > rng.normal(22.5, 0.7, levels.shape)


def save():
    """Write the tables into the current folder."""
    scans = spectra()
    for name, rows in {"spectra.csv": scans[:120], "new-spectra.csv": scans[120:]}.items():
        text = "NIR export, cell at 20 °C\n\n" + rows.to_csv(sep=";", decimal=",")
        Path(name).write_text(text, encoding="cp1252", newline="")
    census().to_excel("census.xlsx", sheet_name="2024", na_rep="..", startrow=2)
    genes().T.to_csv("genes.tsv", sep="\t", na_rep="NA", index_label="gene")
    sensors().to_csv("sensors.csv")
    patients().to_csv("patients.csv")
    cohort().to_csv("cohort.csv")
    typos().to_csv("typos.csv")
    states().to_csv("states.csv")
    water().to_csv("water.csv")
    pd.DataFrame.where(*proteins()).to_csv("proteins.csv")
    scores, seen = ratings()
    users, items = np.nonzero(seen)
    cells = pd.DataFrame({"user": users, "item": items, "rating": scores[seen]})
    cells.to_csv("ratings.csv", index=False)
    pd.DataFrame({"user": [0, 0, 1999], "item": [5, 6, 299]}).to_csv("wanted.csv", index=False)


if __name__ == "__main__":
    save()
