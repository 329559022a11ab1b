"""Simulated tables, and masks of uneven missingness. In every mask, True marks an observed cell."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfill._base.options import number, rank_within, whole_number
from rankfill._base.types import Bools, Floats

__all__ = ["diagonal_blocks_mask", "largest_values_mask", "low_rank", "rate_mask", "uneven_mask"]


def low_rank(
    shape: tuple[int, int],
    rank: int,
    *,
    condition: float = 1.0,
    noise: float = 0.0,
    random_state: Any = 0,
) -> tuple[Floats, Floats]:
    """Draw a table of low rank with random singular vectors, and add Gaussian noise.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and columns, n and d.
    rank : int
        The rank before noise.
    condition : float
        The largest singular value over the smallest. Those between fall geometrically.
    noise : float
        The noise's standard deviation.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    noisy : ndarray of shape (n, d)
        The table with noise.
    truth : ndarray of shape (n, d)
        The table without it. Its entries have a root mean square of 1.
    """
    rank = rank_within("rank", rank, shape)
    rng = _generator(random_state, stream=1)
    left, right = (np.linalg.qr(rng.standard_normal((size, rank))).Q for size in shape)
    singular = np.geomspace(number("condition", condition, zero=False), 1, rank)
    truth = (left * singular) @ right.T * np.sqrt(shape[0] * shape[1] / (singular @ singular))
    return truth + number("noise", noise) * rng.standard_normal(shape), truth


def rate_mask(shape: tuple[int, int], rate: ArrayLike, *, random_state: Any = 0) -> Bools:
    """Observe each cell independently.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and columns, n and d.
    rate : float, or array that broadcasts to (n, d)
        The chance of being observed: (d,) gives one per column, (n, 1) one per row.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    ndarray of bool, shape (n, d)
    """
    rates = np.broadcast_to(np.asarray(rate, dtype=np.float64), shape)
    _check_shares("rate", rates)
    return _generator(random_state, stream=2).random(shape) < rates


def uneven_mask(
    shape: tuple[int, int],
    *,
    rate: float = 0.4,
    block: tuple[float, float] = (0.9, 0.3),
    random_state: Any = 0,
) -> Bools:
    """Observe cells at random, and then a whole block in the top left corner.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and columns, n and d.
    rate : float
        The chance that a cell outside the block is observed.
    block : (float, float)
        The shares of the rows and of the columns that the block spans.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    ndarray of bool, shape (n, d)
    """
    _check_shares("block", block)
    mask = rate_mask(shape, rate, random_state=random_state)
    mask[: round(block[0] * shape[0]), : round(block[1] * shape[1])] = True
    return mask


def diagonal_blocks_mask(
    shape: tuple[int, int], *, rate: float = 0.1, n_blocks: int = 4, random_state: Any = 0
) -> Bools:
    """Observe cells at random, and then whole blocks along the diagonal.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and columns, n and d.
    rate : float
        The chance that a cell outside the blocks is observed.
    n_blocks : int
        The number of blocks, which are of equal size.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    ndarray of bool, shape (n, d)
    """
    n_blocks = whole_number("n_blocks", n_blocks)
    rows, columns = (np.arange(size) * n_blocks // size for size in shape)
    inside: Bools = rows[:, None] == columns
    return rate_mask(shape, rate, random_state=random_state) | inside


def largest_values_mask(
    X: ArrayLike, *, rate: float = 0.1, share: float = 0.3, random_state: Any = 0
) -> Bools:
    """Observe cells at random, and then all of the largest values.

    Parameters
    ----------
    X : array of shape (n, d)
        A complete table.
    rate : float
        The chance that one of the other cells is observed.
    share : float
        The share of the cells that count as largest, by signed value.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    ndarray of bool, shape (n, d)
    """
    _check_shares("share", share)
    table = np.asarray(X, dtype=np.float64)
    largest: Bools = table > np.quantile(table, 1 - share)
    return rate_mask(largest.shape, rate, random_state=random_state) | largest


def _generator(random_state: Any, stream: int) -> np.random.Generator:
    """Keep a table and a mask independent when both are given the same seed."""
    if isinstance(random_state, int | np.integer):
        return np.random.default_rng([int(random_state), stream])
    return np.random.default_rng(random_state)


def _check_shares(name: str, values: ArrayLike) -> None:
    shares = np.asarray(values)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"{name} is not valid. Give shares from 0 to 1.")
