"""Weigh the three estimates of a hole, and size their intervals, by held-out gaps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankfill._model.calibration import ErrorLaw
from rankfill._model.dynamics import GAP_CLASSES, Dynamics, Estimates
from rankfill._types import Bools, Floats, Ints

# What all columns show counts as so many gaps of one.
_PRIOR_GAPS = 6
_LEVEL = 0.9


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
    d, by_column, by_gap = dynamics.by_column.shape[1], [], []
    for ratios in (held.truth - held.means) ** 2 / held.variances:
        by_column.append(_factors(ratios, held.columns, held.gaps, d))
        ratios /= by_column[-1][held.columns]
        by_gap.append(_factors(ratios, held.classes, held.gaps, len(GAP_CLASSES) + 1))
    scales = np.array(by_column)[:, held.columns] * np.array(by_gap)[:, held.classes]
    _, means, variances = Estimates(held.means, held.variances).blended(scales)
    squares = (held.truth - means) ** 2
    by_column.append(_factors(squares / variances, held.columns, held.gaps, d))
    variances = variances * by_column[-1][held.columns]
    by_gap.append(_by_quantile(squares / variances, held))
    variances = variances * by_gap[-1][held.classes]
    errors = ErrorLaw.of(np.sqrt(squares / variances), held.gaps)
    found = replace(dynamics, by_column=np.array(by_column), by_gap=np.array(by_gap), errors=errors)
    return found, means, variances


def _shrunk(logs: Floats, overall: float, labels: Ints, gaps: Ints) -> Floats:
    counts = np.bincount(labels[np.unique(gaps, return_index=True)[1]], minlength=logs.size)
    return np.asarray(np.exp((counts * logs + _PRIOR_GAPS * overall) / (counts + _PRIOR_GAPS)))


def _factors(ratios: Floats, labels: Ints, gaps: Ints, count: int) -> Floats:
    """The size of the ratios under each label, by a mean that one wild error does not decide."""
    roots, sizes = np.sqrt(ratios * np.pi / 2), np.bincount(labels, minlength=count)
    logs = 2 * np.log(np.bincount(labels, roots, count) / sizes.clip(min=1) + 1e-3)
    return _shrunk(logs, float(np.average(logs, weights=sizes > 0)), labels, gaps)


def _by_quantile(ratios: Floats, held: HeldOut) -> Floats:
    """Errors in short gaps have longer tails, so the classes are matched where intervals end."""
    overall, logs = np.quantile(ratios, _LEVEL) + 1e-12, np.zeros(len(GAP_CLASSES) + 1)
    for own in np.unique(held.classes):
        logs[own] = np.log((np.quantile(ratios[held.classes == own], _LEVEL) + 1e-12) / overall)
    return _shrunk(logs, 0.0, held.classes, held.gaps)
