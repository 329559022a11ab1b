"""Hold out gaps like the real ones, to weigh the three estimates and size their intervals."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._stages.time.dynamics import GAP_CLASSES, Dynamics, Estimates, gap_lengths

# What all columns show counts as so many gaps of one.
_PRIOR_GAPS = 6
# The usual level of an interval.
_LEVEL = 0.9
# Of a column's observed cells: more would leave it much thinner, and less too few errors.
_MOST_HIDDEN, _LEAST_HIDDEN = 0.15, 0.06
# A day of hourly rows.
_LONGEST_MADE_UP = 24


class HeldOut(NamedTuple):
    """Hidden cells, which are along the last axis of each field."""

    means: Floats
    variances: Floats
    truth: Floats
    columns: Ints
    classes: Ints
    gaps: Ints
    """A number for each gap, since the errors in one are alike."""
    are_copies: Bools


def calibrated(dynamics: Dynamics, held: HeldOut) -> tuple[Dynamics, Floats, Floats]:
    """Return the dynamics with their factors, and the held-out means and variances under those."""
    d, column_factors, gap_factors, scales = dynamics.column_factors.shape[1], [], [], []
    for ratios in (held.truth - held.means) ** 2 / held.variances:
        of_columns, first = _factors(ratios, held.columns, held.gaps, d)
        of_gaps, second = _factors(ratios / first, held.classes, held.gaps, len(GAP_CLASSES) + 1)
        column_factors.append(of_columns)
        gap_factors.append(of_gaps)
        scales.append(first * second)
    _, means, variances = Estimates(held.means, held.variances).blended(np.array(scales))
    squares = (held.truth - means) ** 2
    of_columns, first = _factors(squares / variances, held.columns, held.gaps, d)
    of_gaps = _by_quantile(squares / (variances * first), held)
    variances = variances * first * of_gaps[held.classes]
    dynamics = replace(
        dynamics,
        column_factors=np.array([*column_factors, of_columns]),
        gap_factors=np.array([*gap_factors, of_gaps]),
        errors=ErrorDistribution.of(np.sqrt(squares / variances), held.gaps),
    )
    return dynamics, means, variances


def _count_gaps(labels: Ints, gaps: Ints, count: int) -> Ints:
    return np.bincount(labels[np.unique(gaps, return_index=True)[1]], minlength=count)


def _shrunk(logs: Floats, overall: float, n_gaps: Ints) -> Floats:
    return np.asarray(np.exp((n_gaps * logs + _PRIOR_GAPS * overall) / (n_gaps + _PRIOR_GAPS)))


def _factors(ratios: Floats, labels: Ints, gaps: Ints, count: int) -> tuple[Floats, Floats]:
    """The size of the ratios under each label, by a mean that one wild error does not decide.

    Also return each cell's factor without its own gap, which would flatter what is measured next.
    """

    def log_size(total: Any, cells: Ints) -> Floats:
        return np.asarray(2 * np.log(total.clip(min=0) / cells.clip(min=1) + 1e-3))

    roots, n_gaps = np.sqrt(ratios * np.pi / 2), _count_gaps(labels, gaps, count)
    totals, sizes = np.bincount(labels, roots, count), np.bincount(labels, minlength=count)
    overall = float(np.average(log_size(totals, sizes), weights=sizes > 0))
    others = log_size(
        totals[labels] - np.bincount(gaps, roots)[gaps], sizes[labels] - np.bincount(gaps)[gaps]
    )
    return _shrunk(log_size(totals, sizes), overall, n_gaps), _shrunk(
        others, overall, n_gaps[labels] - 1
    )


def _by_quantile(ratios: Floats, held: HeldOut) -> Floats:
    """Errors in short gaps have longer tails, so the classes are matched where intervals end."""
    overall, logs = np.quantile(ratios, _LEVEL) + 1e-12, np.zeros(len(GAP_CLASSES) + 1)
    for k in np.unique(held.classes):
        logs[k] = np.log((np.quantile(ratios[held.classes == k], _LEVEL) + 1e-12) / overall)
    return _shrunk(logs, 0.0, _count_gaps(held.classes, held.gaps, logs.size))


def hidden_gaps(holes: Bools, steps: Floats, rng: np.random.Generator) -> tuple[Bools, Bools]:
    """Return (n, d) the cells to hide, and those of them that copy real holes.

    The real holes are moved along in time, so gaps keep their lengths and outages their width. A
    column with few holes also gets made-up gaps, since new rows may have some.
    """
    n, d = holes.shape
    offset = rng.integers(n // 8, max(n - n // 8, 1))
    moved, room = np.roll(holes, offset, axis=0), (~holes).sum(axis=0)
    # Gaps with the same start have correlated errors, so an outage is held out whole.
    begun = np.arange(n)[:, None] - gap_lengths(moved, steps, causal=True)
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
