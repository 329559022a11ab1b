"""Weigh the estimates and size their intervals, by their errors in hidden gaps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution, wandering
from rankfill._stages.time.dynamics import Dynamics, Estimates
from rankfill._stages.time.gaps import GAP_CLASSES
from rankfill._stages.time.panel import UNKNOWN

# What all columns show counts as so many gaps of one, and as so many of its two ends.
_PRIOR_GAPS, _PRIOR_ENDS = 6, 2
# A column has two ends. As halves of one record, they have fewer degrees of freedom.
_ENDS, _DOF_OF_ENDS = 2, 1.25
# The usual level of an interval.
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
    depths: Floats
    """As `Horizon` has them."""
    weights: Floats
    """Their rows' sampling weights."""

    @classmethod
    def joined(cls, trials: Sequence["HeldOut"]) -> "HeldOut":
        """Put those of some trials together, and number their gaps from 0."""
        held = cls._make(np.concatenate(parts, axis=-1) for parts in zip(*trials, strict=True))
        keys = np.concatenate([each.gaps * len(trials) + k for k, each in enumerate(trials)])
        return held._replace(gaps=np.unique(keys, return_inverse=True)[1])

    def of_first(self, count: int) -> "HeldOut":
        """Keep only so many estimates."""
        return self._replace(means=self.means[:count], variances=self.variances[:count])


def calibrated(dynamics: Dynamics, held: HeldOut) -> tuple[Dynamics, Floats, Floats]:
    """Return the dynamics with their factors, and the held-out means and variances under those."""
    d, column_factors, gap_factors, scales = dynamics.column_factors.shape[1], [], [], []
    for means, variances in zip(held.means, held.variances, strict=True):
        made, of_cells = variances < UNKNOWN, np.ones(means.size)
        ratios, gaps = ((held.truth - means) ** 2 / variances)[made], held.gaps[made]
        of_columns, first = _factors(ratios, held.columns[made], gaps, d)
        of_gaps, second = _factors(ratios / first, held.classes[made], gaps, len(GAP_CLASSES) + 1)
        of_cells[made] = first * second
        column_factors.append(of_columns)
        gap_factors.append(of_gaps)
        scales.append(of_cells)
    _, means, variances = Estimates(held.means, held.variances).blended(np.array(scales))
    squares = (held.truth - means) ** 2
    of_columns, first = _factors(squares / variances, held.columns, held.gaps, d)
    of_gaps = _by_quantile(squares / (variances * first), held)
    variances = variances * first * of_gaps[held.classes]
    dynamics = replace(
        dynamics,
        column_factors=np.array([*column_factors, of_columns]),
        gap_factors=np.array([*gap_factors, of_gaps]),
        growth=np.zeros((len(scales) + 1, d)),
        errors=ErrorDistribution.of(np.sqrt(squares / variances), held.gaps),
    )
    return dynamics, means, variances


def usual_variance(errors: ErrorDistribution) -> float:
    """Return that of normal errors with the same interval. One wild error would decide an RMS."""
    return float((errors.half_width(_LEVEL) / special.ndtri((1 + _LEVEL) / 2)) ** 2)


def with_growth(dynamics: Dynamics, ends: HeldOut) -> list[Dynamics]:
    """Add what the hidden `ends` of columns show beyond the factors of short gaps.

    The first result is for the expected error. The second is for intervals, which must also allow
    for how few ends there are.
    """
    scales = dynamics.column_factors[:, ends.columns] * dynamics.gap_factors[:, ends.classes]
    growth, d = [], dynamics.column_factors.shape[1]
    for k, (means, variances) in enumerate(zip(ends.means, ends.variances, strict=True)):
        of_columns, factors = _growth((ends.truth - means) ** 2 / (variances * scales[k]), ends, d)
        growth.append(of_columns)
        scales[k] *= factors
    _, means, variances = Estimates(ends.means, ends.variances).blended(scales[:-1])
    ratios = (ends.truth - means) ** 2 / (variances * scales[-1] * usual_variance(dynamics.errors))
    measured = _growth(ratios, ends, d)[0]
    cautious = (1 + measured) * _for_few_errors(ends.truth - means, ends, d) - 1
    assert dynamics.horizon
    # In a panel, a column's record is that of many series, which do show whether they revert.
    lengths = (
        np.ptp(dynamics.horizon.records, axis=0) / dynamics.step * (not dynamics.horizon.is_panel)
    )
    hidden = [
        series.hidden_growth(n)
        for series, n in zip(dynamics.state_space.residual, lengths, strict=True)
    ]
    # A random walk that cannot be ruled out is about as likely as not.
    of_blend = np.maximum(measured, np.divide(hidden, 2)), np.maximum(cautious, hidden)
    return [replace(dynamics, growth=np.array([*growth, each])) for each in of_blend]


def _for_few_errors(errors: Floats, ends: HeldOut, d: int) -> Floats:
    """Return (d,) factors of a variance, by Student's t. An end that errs as one is one error."""
    totals, squares, sizes = (np.bincount(ends.gaps, each) for each in (errors, errors**2, None))
    shared = totals**2 / (sizes * squares + 1e-300)
    columns = ends.columns[np.unique(ends.gaps, return_index=True)[1]]
    shared = (np.bincount(columns, shared, d) + shared.mean()) / (np.bincount(columns, None, d) + 1)
    point = (1 + _LEVEL) / 2
    return np.asarray(
        (special.stdtrit(_DOF_OF_ENDS / shared.clip(min=1e-6), point) / special.ndtri(point)) ** 2
    )


def _growth(ratios: Floats, ends: HeldOut, d: int) -> tuple[Floats, Floats]:
    """Return (d,) the c under which the ratios are 1 + c·`wandering`, by their moments.

    Also return each cell's factor without its own gap.
    """
    reach = wandering(ends.depths)
    terms = np.array([ratios - 1, reach])
    by_column = np.array([np.bincount(ends.columns, each, d) for each in terms])
    by_gap = np.array([np.bincount(ends.gaps, each) for each in terms])
    logs, others = (
        np.log1p(excess.clip(min=0) / total.clip(min=1e-9))
        for excess, total in (by_column, by_column[:, ends.columns] - by_gap[:, ends.gaps])
    )
    n_ends = _ENDS * (by_column[1] > 0)
    overall = float(logs @ n_ends / max(n_ends.sum(), 1))
    without_own = _shrunk(others, overall, np.ones(others.size, np.intp), _PRIOR_ENDS) - 1
    return _shrunk(logs, overall, n_ends, _PRIOR_ENDS) - 1, 1 + without_own * reach


def _count_gaps(labels: Ints, gaps: Ints, count: int) -> Ints:
    return np.bincount(labels[np.unique(gaps, return_index=True)[1]], minlength=count)


def _shrunk(logs: Floats, overall: float, n_gaps: Ints, prior: int = _PRIOR_GAPS) -> Floats:
    return np.asarray(np.exp((n_gaps * logs + prior * overall) / (n_gaps + prior)))


def _factors(ratios: Floats, labels: Ints, gaps: Ints, count: int) -> tuple[Floats, Floats]:
    """The size of the ratios under each label, by a mean that one wild error does not decide.

    Also return each cell's factor without its own gap, which would flatter what is measured next.
    """

    def log_size(total: Any, cells: Ints) -> Floats:
        return np.asarray(2 * np.log(total.clip(min=0) / cells.clip(min=1) + 1e-3))

    if not ratios.size:
        return np.ones(count), ratios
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
