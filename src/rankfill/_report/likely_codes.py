"""Find the numbers in a table that probably stand for missing values."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from rankfill._base.types import Floats, Ints
from rankfill._files.grid import number_text
from rankfill._table.codes import NINES

# A rarer extreme is no code unless it looks like one, and fewer other levels give no scale for it.
_FEWEST_REPEATS, _FEWEST_OTHERS = 3, 5
# A long tail has wide gaps too, but none wider than so many of the steps before it.
_NEARBY_STEPS = 10
# In units of asinh, this is a factor of about a thousand.
_FAR_BELOW_INTENSITIES = 7.0
# Values at which so many cells are expected stay unused by chance once in a thousand columns.
_EXPECTED_CELLS = 7.0
# What questionnaires record for "refused", "don't know" and "not asked".
_NONRESPONSE = [7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 7777, 8888, 9997, 9998, 9999]
_NEGATIVE = [-1, *(-code for code in _NONRESPONSE)]
_NINES = re.compile(NINES)


def hole_codes(values: Floats) -> dict[float, list[int]]:
    """Each likely code of an (n, d) table, as −200 among concentrations, with its columns."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    codes: dict[float, set[int]] = defaultdict(set)
    for ends in (low, high):
        counts = (values == ends).sum(axis=0)
        for code, columns in pd.Series(ends)[low < high].groupby(ends[low < high]).groups.items():
            # A value may be repeated across the columns as well as within one.
            fewest = 1 if _NINES.fullmatch(number_text(code)) else _FEWEST_REPEATS
            if counts[columns].sum() < fewest:
                continue
            isolated = [j for j in columns if _is_isolated(code, values[:, j])]
            # A top that other columns reach in the ordinary way is a ceiling.
            if counts[isolated].sum() >= fewest and (code <= 0 or 2 * len(isolated) > len(columns)):
                alone = [j for j in columns if code < 0 and (values[:, j] < 0).sum() == counts[j]]
                codes[code].update(isolated, alone)
    for j in np.flatnonzero(np.isin(low, _NEGATIVE) | np.isin(high, _NONRESPONSE)).tolist():
        levels, counts = np.unique(values[~np.isnan(values[:, j]), j], return_counts=True)
        for code in [*_below_a_count(levels, counts), *_above_a_scale(levels, counts)]:
            codes[code].add(j)
    for code, named in codes.items():
        # What is a code in a third of the columns that hold it needs less evidence in the rest.
        holding = np.flatnonzero((values == code).any(axis=0)).tolist()
        if 3 * len(named) > len(holding):
            named.update([j for j in holding if _is_past_a_gap(code, values[:, j], list(codes))])
    return {code: sorted(codes[code]) for code in sorted(codes)}


def _is_isolated(code: float, column: Floats) -> bool:
    """Whether the gap to the other values is wider than their spread and their steps explain."""
    others = column[(column != code) & ~np.isnan(column)]
    levels = np.unique(others)
    if levels.size < _FEWEST_OTHERS:
        return bool(_NINES.fullmatch(number_text(code))) and np.abs(others).max() < abs(code) / 2
    if code <= 0 and np.arcsinh(others.min()) > _FAR_BELOW_INTENSITIES:
        return True
    nearby = (levels if code < levels[0] else levels[::-1])[: _NEARBY_STEPS + 1]
    gap, step = abs(nearby[0] - code), np.ptp(nearby) / (nearby.size - 1)
    lowest, lower, upper = np.quantile(others, [0.01, 0.25, 0.75])
    if code == 0 < levels[0] and _FEWEST_REPEATS <= (column == 0).sum() < others.size:
        # Zero is the usual code, so a few values on the way to it do not hide a pile there.
        # Where most cells are zero, that more often means "none".
        return bool(lowest > upper - lower and gap > 3 * step)
    return bool(gap > max(upper - lower, _NEARBY_STEPS * step))


def _below_a_count(levels: Floats, counts: Ints) -> list[float]:
    """A column's negative values, if they are codes such as −1 and no tail of the others."""
    is_negative, others = levels < 0, levels[levels >= 0]
    codes: list[float] = levels[is_negative].tolist()
    if counts[is_negative].sum() < _FEWEST_REPEATS or not set(codes) <= set(_NEGATIVE):
        return []
    if -1 not in codes or 0 not in others or (others % 1).any():
        return codes if others.size > 1 else []
    # A tail would go on below −1, at its rate from 0 or as the mirror image of the upper one.
    last, at_zero = counts[is_negative][-1], counts[~is_negative][0]
    median = levels[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    expected = max(last**2 / at_zero, counts[levels > 2 * median + 1].sum())
    is_count = others.size >= _FEWEST_OTHERS - 1
    return codes if is_count and expected >= _EXPECTED_CELLS else []


def _above_a_scale(levels: Floats, counts: Ints) -> list[float]:
    """The codes such as 7 and 9 above answers from 1 to 5, if chance does not explain the gap."""
    answers = np.flatnonzero(~np.isin(levels, _NONRESPONSE + _NEGATIVE))
    if answers.size < 2 or levels[answers[0]] > 1 or (levels % 1).any():
        return []
    # On a scale that reaches them without a gap, 7, 8 and 9 are answers too.
    gaps = np.flatnonzero(np.diff(levels[answers[-1] :]) > 1)
    if not gaps.size:
        return []
    top = answers[-1] + gaps[0]
    highest, code = levels[top : top + 2]
    is_scale = 2 * (top - answers[0]) > highest - levels[answers[0]] and highest < max(code / 2, 8)
    n_codes = counts[top + 1 :].sum()
    is_gap = np.sqrt(counts[top] * n_codes) * (code - highest - 1) >= _EXPECTED_CELLS
    return levels[top + 1 :].tolist() if is_scale and is_gap and n_codes >= _FEWEST_REPEATS else []


def _is_past_a_gap(code: float, column: Floats, codes: list[float]) -> bool:
    """Whether a code lies outside a column's values, by more than their smallest step."""
    levels = np.unique(column[(column != code) & ~np.isnan(column)])
    step = 1.5 * np.diff(levels).min(initial=1)
    sides = np.unique(levels[~np.isin(levels, codes)] > code)
    return sides.size < 2 and bool((np.abs(levels - code) > step).all())
