"""Rubin's rules, which turn the results from several imputed tables into one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rankfill._base.options import number, share
from rankfill._base.types import Floats


@dataclass(frozen=True, eq=False)
class Pooled:
    """Pooled results. Each has the shape of one draw's estimates.

    Attributes
    ----------
    estimate, se : float or ndarray
        The mean of the estimates, and its standard error.
    lower, upper : float or ndarray
        The confidence interval.
    dof : float or ndarray
        The degrees of freedom of its t distribution.
    missing_information : float or ndarray
        The share of the information on this quantity that the holes have cost.
    """

    estimate: Any
    se: Any
    lower: Any
    upper: Any
    dof: Any
    missing_information: Any


def pool(
    estimates: ArrayLike, variances: ArrayLike, *, dof: float | None = None, level: float = 0.95
) -> Pooled:
    """Combine the results of one analysis on each table of `LowRankImputer.sample`.

    With m draws, the variance is the mean of `variances` plus (1 + 1/m) times the variance of
    `estimates`.

    Parameters
    ----------
    estimates : array of shape (m,) or (m, p)
        One estimate, or one row of them, from each of at least two draws.
    variances : array of the same shape
        Their squared standard errors.
    dof : float, optional
        The degrees of freedom that the analysis would have on a complete table, such as the rows
        less the coefficients. Without it they are taken to be many.
    level : float
        The share of the intervals that should hold the true value.

    Returns
    -------
    Pooled
        `estimate`, `se`, `lower`, `upper`, `dof` and `missing_information`. Each is a float, or
        of shape (p,).

    References
    ----------
    Rubin, "Multiple Imputation for Nonresponse in Surveys", 1987. Barnard and Rubin, "Small-sample
    degrees of freedom with multiple imputation", Biometrika 86, 1999.
    """
    values, squares = _by_draw("estimates", estimates), _by_draw("variances", variances)
    if values.shape != squares.shape:
        raise ValueError(
            f"estimates has shape {values.shape}, but variances has {squares.shape}. Give one "
            "variance for each estimate; of a covariance matrix, its diagonal."
        )
    if (squares < 0).any():
        raise ValueError("variances holds a negative number. Give the squared standard errors.")
    m, level = len(values), share("level", level)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = squares.mean(axis=0) + between
    from_holes = between / np.where(total > 0, total, 1)
    inverse_dof = from_holes**2 / (m - 1)
    with np.errstate(divide="ignore"):
        if dof is not None and dof != np.inf:
            complete = number("dof", dof, zero=False, otherwise=", or None")
            inverse_dof += (complete + 3) / ((complete + 1) * complete * (1 - from_holes))
        pooled_dof = 1 / inverse_dof
    quantile = np.where(pooled_dof > 0, special.stdtrit(pooled_dof, (1 + level) / 2), np.inf)
    estimate, se = values.mean(axis=0), np.sqrt(total)
    lost = from_holes + (1 - from_holes) * 2 / (pooled_dof + 3)
    return Pooled(
        estimate, se, estimate - quantile * se, estimate + quantile * se, pooled_dof, lost
    )


def _by_draw(name: str, given: ArrayLike) -> Floats:
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not valid. Give as many numbers for each draw.") from None
    if array.ndim == 0 or len(array) < 2:
        raise ValueError(
            f"{name} has shape {array.shape}. Give one number, or one row of them, for each of at "
            "least two draws."
        )
    for place in np.argwhere(~np.isfinite(array)):
        raise ValueError(
            f"{name} is not finite in draw {place[0]}. Check the analysis of that table."
        )
    return array
