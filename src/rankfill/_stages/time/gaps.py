"""The gaps of consecutive rows, and gaps like them that a trial can hide."""

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.timeline import Window

# Gaps of up to these many rows, and longer ones, are calibrated apart.
GAP_CLASSES = (2, 8, 32)
# Of a column's observed cells: more would leave it much thinner, and less too few errors.
_MOST_HIDDEN, _LEAST_HIDDEN = 0.15, 0.06
# A day of hourly rows.
_LONGEST_MADE_UP = 24


def gap_lengths(holes: Bools, steps: Floats, causal: bool = False) -> Ints:
    """Return the number of rows in each hole's gap or, if `causal`, in it so far."""
    places, begins = np.arange(len(holes))[:, None], np.isinf(steps)[:, None]
    before = np.maximum.accumulate(np.where(holes, np.where(begins, places - 1, -1), places))
    if causal:
        return np.asarray(places - before)
    after = np.where(holes, np.where(np.roll(begins, -1), places + 1, len(holes)), places)
    return np.asarray((np.minimum.accumulate(after[::-1])[::-1] - before - 1) * holes)


def gap_classes(holes: Bools, steps: Floats, causal: bool) -> Ints:
    """Return the class of each hole's gap."""
    return np.searchsorted(GAP_CLASSES, gap_lengths(holes, steps, causal))


def distances(holes: Bools, window: Window) -> Floats:
    """Return (2, n, d) the times back and on to a known cell of the series; infinite if none."""
    places, sides = np.arange(len(holes))[:, None], []
    for order in (slice(None), slice(None, None, -1)):
        times, series = window.times[order], window.series[order]
        known = np.maximum.accumulate(np.where(holes[order], -1, places))
        has_one = (known >= 0) & (series[known] == series[:, None])
        sides.append(np.where(has_one, np.abs(times[:, None] - times[known]), np.inf)[order])
    return np.array(sides)


def hidden_gaps(
    holes: Bools, models: Bools, window: Window, rng: np.random.Generator
) -> tuple[Bools, Bools]:
    """Return (n, d) the cells to hide, and those of them that copy the `models` among the holes.

    Those are moved to other units of a panel or else along in time, so gaps keep their lengths and
    outages their width. A column with few holes also gets made-up gaps, as new rows may have some.
    """
    (n, d), room = holes.shape, (~holes).sum(axis=0)
    offset = rng.integers(n // 8, max(n - n // 8, 1))
    placebos, unmatched = _in_other_units(holes, models, window, rng)
    moved = placebos | np.roll(unmatched, offset, axis=0)
    # Gaps with the same start have correlated errors, so an outage is held out whole.
    begun = np.arange(n)[:, None] - gap_lengths(moved, window.steps, causal=True)
    shares = _MOST_HIDDEN * room / np.maximum((moved & ~holes).sum(axis=0), 1)
    copies = moved & (rng.random(n + 1)[begun] < shares) & ~holes
    made_up, longest = np.zeros((n, d), bool), max(min(_LONGEST_MADE_UP, n // 8), 1)
    for j in range(d):
        lacking = _LEAST_HIDDEN * room[j] - copies[:, j].sum()
        while lacking > 0:
            start, length = rng.integers(n), int((longest + 1) ** rng.random())
            made_up[start : start + length, j] = True
            lacking -= length
    hidden = (copies | made_up) & ~holes
    hidden[:, 2 * hidden.sum(axis=0) > room] = False
    return hidden, copies & hidden


def _in_other_units(
    holes: Bools, models: Bools, window: Window, rng: np.random.Generator
) -> tuple[Bools, Bools]:
    """Copy holes to the same times of other units. Also return those that found no known cell."""
    units = np.unique(window.series, return_inverse=True)[1]
    count, placebos = int(units.max()) + 1, np.zeros(holes.shape, bool)
    if count == 1:
        return placebos, models
    slots = np.unique(window.times, return_inverse=True)[1]
    keys, matched = units * slots.size + slots, np.zeros(holes.shape)
    # A single treated unit must have many placebos.
    wanted = _LEAST_HIDDEN * (~holes).sum(axis=0) / models.sum(axis=0).clip(min=1)
    rounds = np.ceil(wanted).clip(1, np.ceil(_MOST_HIDDEN * count)) * models.any(axis=0)
    for number, shift in enumerate(rng.permutation(count - 1)[: int(rounds.max())] + 1):
        sought = (units + shift) % count * slots.size + slots
        rows = np.searchsorted(keys, sought).clip(max=keys.size - 1)
        found = models & (keys[rows] == sought)[:, None] & ~holes[rows] & (number < rounds)
        i, j = np.nonzero(found)
        placebos[rows[i], j] = True
        matched += found
    return placebos, models & (matched == 0)
