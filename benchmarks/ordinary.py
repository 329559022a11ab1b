"""The ordinary tables, with categories and skew, and how fills of them are scored."""

import numpy as np
import pandas as pd

from rankfill import datasets

TARGETS = {
    "auto": "mpg",
    "cells": "class",
    "churn": "churn",
    "college": "Outstate",
    "concrete": "compressive_strength",
    "credit": "Status",
    "fastfood": "calories",
    "glass": "type",
    "olive": "area",
    "pbc": "bili",
    "penguins": "body_mass_g",
    "saratoga": "price",
}
MASKS = ("random", "uneven")
MOST_ROWS = 1200


def some_rows(frame, seed):
    """Return up to 1,200 rows, in a random order."""
    rows = np.random.default_rng(seed).permutation(len(frame))[:MOST_ROWS]
    return frame.iloc[rows].reset_index(drop=True)


def ordinary_table(folder, name, seed):
    """Return the features and the target of some rows."""
    frame = some_rows(pd.read_csv(folder / "mixed" / f"{name}.csv"), seed)
    return frame.drop(columns=TARGETS[name]), frame[TARGETS[name]]


def masked(frame, mask, seed):
    """Hide 30% of the cells at random, or those that the uneven mask does."""
    if mask == "uneven":
        return frame.where(datasets.uneven_mask(frame.shape, random_state=seed))
    return frame.where(np.random.default_rng([seed, 1]).random(frame.shape) >= 0.3)


def fill_errors(filled, truth, holed):
    """Return the RMSE of hidden numbers in column s.d., and the share of hidden labels missed."""
    hidden = holed.isna() & truth.notna()
    numbers = truth.select_dtypes("number").columns
    labels = truth.columns.difference(numbers)
    errors = ((filled[numbers] - truth[numbers]) / truth[numbers].std()).to_numpy(float)
    wrong = (filled[labels].astype(object) != truth[labels].astype(object)).to_numpy(bool)
    return (
        float(np.sqrt(np.mean(errors[hidden[numbers].to_numpy()] ** 2))),
        float(wrong[hidden[labels].to_numpy()].mean()) if labels.size else np.nan,
    )
