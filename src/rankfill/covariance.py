"""Covariance matrices of tables with missing values."""

from typing import Any

import numpy as np

from rankfill._base.options import choice, number
from rankfill._kernels import threads
from rankfill._numerics.covariance.estimates import Tally, debiased, pairwise
from rankfill._table import Block, Observed, observe, summarize
from rankfill._table.numbers import is_lazy

__all__ = ["debiased_covariance", "pairwise_covariance"]


def debiased_covariance(
    X: Any, *, center: bool = True, rate: float | None = None, as_operator: bool = False
) -> Any:
    """Estimate the covariance by Lounici's formula, for values that are lost at one rate.

    With zeros in the missing cells of Y, and C = YᵀY/n, it is C/p² + (1/p − 1/p²)·diag(C). That is
    unbiased for data of zero mean whose cells are each observed with probability p. It may be
    indefinite.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask collection of shape (n, d)
        The table. NaN is missing, as is an absent entry of a sparse matrix.
    center : bool
        First subtract the mean of each column's observed cells.
    rate : float, optional
        p. By default, the share of the cells that are observed.
    as_operator : bool
        Return a `scipy.sparse.linalg.LinearOperator`, which holds no d×d array.

    Returns
    -------
    ndarray or LinearOperator of shape (d, d)
    """
    if rate is not None and number("rate", rate, zero=False) > 1:
        raise ValueError(f"rate={rate!r} is not valid. Give the share of cells seen, at most 1.")
    with threads(-1):
        cov = debiased(_tally(X, center), rate)
        return cov if as_operator else cov.array()


def pairwise_covariance(X: Any, *, center: bool = True, as_operator: bool = False) -> Any:
    """Estimate each covariance from the rows in which both of its columns are observed.

    Each entry of YᵀY is divided by the number of those rows, and is 0 if there are none. That is
    unbiased for data of zero mean, however unevenly values are lost. It may be indefinite.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask collection of shape (n, d)
        The table. NaN is missing, as is an absent entry of a sparse matrix.
    center : bool
        First subtract the mean of each column's observed cells.
    as_operator : bool
        Return a `scipy.sparse.linalg.LinearOperator`, which holds no d×d array. A product with a
        vector of s non-zeros takes time n·d·s.

    Returns
    -------
    ndarray or LinearOperator of shape (d, d)
    """
    with threads(-1):
        cov = pairwise(_tally(X, center))
        return cov if as_operator else cov.array()


def _tally(X: Any, center: bool) -> Tally:
    choice("center", center, (True, False))
    observed: Observed
    if is_lazy(X):
        from rankfill._table.distributed import observe_collection

        observed = observe_collection(X, count_rows=True, absent="missing")
    else:
        observed = observe(X)
    shift = summarize(observed).shift(center)
    return Tally.of(observed.apply(Block.standardized, shift, np.ones(len(shift))))
