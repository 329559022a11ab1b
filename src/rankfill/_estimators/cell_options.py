"""The options that say what a cell tells: `robust`, the detection limits and `holes`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rankfill._base.options import by_position
from rankfill._base.types import Floats
from rankfill._table.kinds.asked import Asked
from rankfill._table.kinds.kind import ANGLE, CATEGORY, DATE
from rankfill._table.limits import Limits
from rankfill._table.table import column_name

CELL_PARAMETERS = """robust : bool or "auto"
        Whether cellwise outliers, which contradict their row, are set aside in the fit and in new
        rows, with an `OutlierWarning`. Under "auto", PCR, the regressor and the classifier do so
        only in columns where held-out targets are then predicted better. The imputer does, but
        keeps far values that recur. PCA, SparsePCA and the paper's methods do not, and warn of
        gross cells.
    censored_below : float, array of shape (d,) or mapping, optional
        Detection limits. A number at or below its column's limit means only "at most the limit".
        In a frame, text such as "<0.5" is a cell with a limit of its own, and "ND", "<LOD" or
        "BDL" has its column's.
    censored_above : float, array of shape (d,) or mapping, optional
        Upper limits, in the same way.
    holes : {"random", "low"}
        With "low", values may be missing not at random: the chance of being missing may rise as the
        value falls, along a learned curve."""


def asked_limits(below: Any, above: Any, names: Sequence[Any] | None, d: int) -> Limits | None:
    """Check the two options against a table with these d columns."""
    if below is None and above is None:
        return None
    limits = Limits(
        _per_column("censored_below", below, names, d),
        _per_column("censored_above", above, names, d),
    )
    for j in np.flatnonzero(limits.below >= limits.above).tolist():
        raise ValueError(
            f"Column {column_name(names, j)} has censored_below={limits.below[j]:g}, which is not "
            f"below its censored_above={limits.above[j]:g}. Swap or correct them."
        )
    return limits


def of_numbers(limits: Limits, texts: Sequence[int], asked: Asked) -> Limits:
    """Take the limits off the columns that hold labels, angles or dates."""
    d = limits.below.size
    has_labels = [
        j in texts or asked.single.get(j, asked.for_all) in (CATEGORY, ANGLE, DATE)
        for j in range(d)
    ]
    return Limits(*np.where(has_labels, np.nan, [limits.below, limits.above]))


def _per_column(option: str, given: Any, names: Sequence[Any] | None, d: int) -> Floats:
    if hasattr(given, "to_dict") and names is not None and set(given.keys()) <= set(names):
        given = given.to_dict()
    if isinstance(given, Mapping):
        single = by_position(option, given, names, d)
        cells = [single.get(j) for j in range(d)]
    else:
        cells = list(given) if np.ndim(given) == 1 else [given] * d
    is_number = [isinstance(cell, Real) and not isinstance(cell, bool) for cell in cells]
    if len(cells) != d or not all(
        ok or cell is None for ok, cell in zip(is_number, cells, strict=True)
    ):
        raise ValueError(
            f"{option}={given!r} is not valid. Give a number, one for each of the {d} columns with "
            "NaN where there is no limit, or a mapping from columns to numbers."
        )
    limits = np.array(cells, dtype=np.float64)
    return np.where(np.isfinite(limits), limits, np.nan)
