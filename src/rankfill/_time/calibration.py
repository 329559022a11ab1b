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
    d = dynamics.by_column.size
    ratios = (held.truth - held.means) ** 2 / held.variances
    scales = np.array([_factors(own, held.columns, held.gaps, d) for own in ratios])
    estimates = Estimates(held.means, held.variances)
    _, means, variances = estimates.blended(scales[:, held.columns])
    squares = (held.truth - means) ** 2
    by_column = _factors(squares / variances, held.columns, held.gaps, d)
    variances = variances * by_column[held.columns]
    by_gap = _by_quantile(squares / variances, held)
    variances = variances * by_gap[held.classes]
    errors = ErrorLaw.of(np.sqrt(squares / variances), held.gaps)
    found = replace(dynamics, scales=scales, by_column=by_column, by_gap=by_gap, errors=errors)
    return found, means, variances


def _shrunk(logs: Floats, overall: float, labels: Ints, gaps: Ints) -> Floats:
    counts = np.bincount(labels[np.unique(gaps, return_index=True)[1]], minlength=logs.size)
    return np.asarray(np.exp((counts * logs + _PRIOR_GAPS * overall) / (counts + _PRIOR_GAPS)))


def _factors(ratios: Floats, columns: Ints, gaps: Ints, d: int) -> Floats:
    """Each column's size of the ratios, by a mean that one wild error does not decide."""
    roots, counts = np.sqrt(ratios) / np.sqrt(2 / np.pi), np.bincount(columns, minlength=d)
    logs = 2 * np.log(np.bincount(columns, roots, d) / counts.clip(min=1) + 1e-3)
    return _shrunk(logs, float(logs[counts > 0].mean()), columns, gaps)


def _by_quantile(ratios: Floats, held: HeldOut) -> Floats:
    """Errors in short gaps have longer tails, so the classes are matched where intervals end."""
    overall, logs = np.quantile(ratios, _LEVEL) + 1e-12, np.zeros(len(GAP_CLASSES) + 1)
    for own in np.unique(held.classes):
        logs[own] = np.log((np.quantile(ratios[held.classes == own], _LEVEL) + 1e-12) / overall)
    return _shrunk(logs, 0.0, held.classes, held.gaps)
