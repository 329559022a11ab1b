"""A regression from a formula, pooled over imputed tables."""

from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.options import choice, is_auto, seed_from, share, whole_number
from rankfill._base.warn import warn
from rankfill._estimators.variables import Variables
from rankfill._inference.analysis import Analysis
from rankfill._inference.families import FAMILIES, Poisson
from rankfill._inference.formula import Formula
from rankfill._inference.result import Draws, Regression, checked_shift
from rankfill._inference.run import impute
from rankfill._kernels import threads

# Poisson standard errors are too small by the root of the dispersion; here, by a fifth.
_OVERDISPERSED = 1.5


def regress(
    formula: str,
    frame: Any,
    *,
    family: str = "gaussian",
    event: Any = None,
    weights: Any = None,
    groups: Any = None,
    auxiliary: Any = None,
    shift: Any = None,
    n_draws: int | str = "auto",
    level: float = 0.95,
    random_state: Any = 0,
    kinds: Any = "auto",
    censored_below: Any = None,
    censored_above: Any = None,
) -> Regression:
    """Fit a regression to a table with missing values, by multiple imputation.

    The draws agree with the formula, and the other columns help to make them. The estimates are
    valid if the values are missing at random, given all those columns.

    Parameters
    ----------
    formula : str
        Such as "y ~ x * z + I(x**2) + log(w) + bs(age, df=4) + ward". Text columns are categories,
        and C() makes one of numbers. It can name only columns and a fixed set of functions.
    frame : pandas or Polars frame of shape (n, d)
    family : {"gaussian", "binomial", "poisson", "cox"}
        For "cox", the left side of the formula is the time.
    event : str, optional
        For "cox": a column that is 1 where the time ends in an event, and 0 where it is censored;
        or a comparison such as "status == 2".
    weights : str, optional
        A column of sampling weights. The standard errors are then sandwich estimates.
    groups : str, optional
        A column whose labels mark rows that belong together, such as a subject's visits. The
        imputation gets random intercepts, and the standard errors are clustered.
    auxiliary : list of str, optional
        The columns that only help to impute. None takes all the others, but for ids, dates and
        columns that the incomplete rows mostly lack.
    shift : mapping, optional
        From columns to numbers that are added to their imputed values, as a sensitivity analysis.
    n_draws : int or "auto"
        "auto" takes as many as the largest percentage of missing information, and at least 20.
    level : float
        The share of the intervals that should hold the true value.
    random_state : int, numpy.random.Generator or None
    kinds, censored_below, censored_above
        As for `LowRankImputer`, by the columns' names.

    Returns
    -------
    Regression
        `table` and `complete_cases`, each of shape (terms, 7); `test` for several terms at once;
        the imputed `tables`; `shifted` for another shift; and a paragraph of `methods`.
    """
    choice("family", family, FAMILIES)
    if (family == "cox") != (event is not None):
        raise ValueError(
            'family="cox" and event= go together. Give both, with the column that is 1 where a '
            "time ends in an event, or neither."
        )
    level, rng = share("level", level), np.random.default_rng(seed_from(random_state))
    count = None
    if not is_auto(n_draws):
        count = whole_number("n_draws", n_draws, least=2, otherwise=', or "auto"')
    frame = _as_pandas(frame)
    parsed = Formula(formula, list(frame.columns), event)
    options = {"kinds": kinds, "censored_below": censored_below, "censored_above": censored_above}
    with threads(1):
        found = Variables.of(frame, parsed, weights, groups, auxiliary, family == "cox", options)
        are_open, are_shiftable = ~found.table.are_exact, found.are_shiftable
        checked_shift(shift or {}, parsed.columns, are_shiftable)
        analysis = Analysis(parsed, FAMILIES[family], found.labels, found.weights, found.groups)
        run = impute(found.table, found.are_labels, found.support, analysis, count, rng)
    _warn_of_overdispersion(analysis, run.fits[-1].coefficients, run.last)
    draws = Draws(found.names, are_open, are_shiftable, run, found.as_frame)
    result = Regression(
        formula=formula,
        family=family,
        event=event,
        weights=weights,
        groups=groups,
        level=level,
        auxiliary=[name for name in found.names[analysis.width :] if name != weights],
        imputed=pd.DataFrame(are_open, found.frame.index, found.names),
        trace=pd.DataFrame({found.names[j]: run.trace[j] for j in sorted(run.trace)}),
        _analysis=analysis,
        _draws=draws,
    )
    return result.shifted(shift) if shift else result


def _as_pandas(frame: Any) -> Any:
    if hasattr(frame, "get_columns"):
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"regress needs a pandas or Polars frame in memory, not a {type(frame).__name__}. Make "
            "one whose columns have names; of a Dask frame, with .compute()."
        )
    for name in frame.columns[frame.columns.astype(str).duplicated()]:
        raise ValueError(f"The table has several columns named {name!r}. Rename or drop one.")
    return frame


def _warn_of_overdispersion(analysis: Analysis, coefficients: Any, values: Any) -> None:
    family = analysis.family
    if isinstance(family, Poisson) and analysis.weights is None and analysis.groups is None:
        dispersion = family.dispersion(analysis.data(values), coefficients)
        if dispersion > _OVERDISPERSED:
            warn(
                f"The counts vary {dispersion:.1f} times as much as Poisson counts would, so the "
                "intervals are too narrow. For sandwich standard errors, give weights= a column of "
                "ones."
            )
