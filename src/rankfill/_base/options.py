"""Checks of the options that users pass, with messages that name the option."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints


def is_auto(value: Any) -> bool:
    """Tell whether an option is left to us."""
    return isinstance(value, str) and value == "auto"


def whole_number(name: str, value: Any, *, least: int = 1, otherwise: str = "") -> int:
    """Return `value` if it is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(
            f"{name}={value!r} is not valid. Give a whole number of at least {least}{otherwise}."
        )
    return int(value)


def number(name: str, value: Any, *, zero: bool = True, otherwise: str = "") -> float:
    """Return `value` if it is finite and positive, or zero where that is allowed."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and np.isfinite(value) and (value > 0 or (zero and value == 0))):
        wanted = "a number of at least 0" if zero else "a number above 0"
        raise ValueError(f"{name}={value!r} is not valid. Give {wanted}{otherwise}.")
    return float(value)


def share(name: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name}={value!r} is not valid. Give a number between 0 and 1, like 0.9.")
    return float(value)


def choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is not valid. Use one of {listed}.")


def rank_within(name: str, value: Any, shape: tuple[int, int], otherwise: str = "") -> int:
    """Return `value` if it is a rank that a table of this shape can have."""
    rank = whole_number(name, value, otherwise=otherwise)
    if rank > min(shape):
        raise ValueError(
            f"{name}={rank} is more than a table with n_samples={shape[0]} and "
            f"n_features={shape[1]} can have. Give at most {min(shape)}."
        )
    return rank


def per_column(name: str, value: Any, n_columns: int) -> Floats:
    """Return (d,) non-negative numbers from one number, or from one per column."""
    values = np.asarray(value)
    valid = values.dtype.kind in "fiu" and values.shape in ((), (n_columns,))
    if not (valid and np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError(
            f"{name}={value!r} is not valid. Give one finite number of at least 0, or one for each "
            f"of the {n_columns} columns."
        )
    return np.full(n_columns, values, dtype=np.float64)


def by_position(
    option: str, given: Mapping[Any, Any], names: Sequence[Any] | None, d: int
) -> dict[int, Any]:
    """Key a mapping by positions. It comes with a frame's column names, or an array's positions."""
    places, positioned = {name: j for j, name in enumerate(names or ())}, {}
    for key, value in given.items():
        is_position = names is None and isinstance(key, Integral) and -d <= int(key) < d
        if not (is_position or key in places):
            keys = f"positions from 0 to {d - 1}" if names is None else "the frame's column names"
            raise ValueError(
                f"{option} names the column {key!r}, which X lacks. Its keys are {keys}."
            )
        positioned[int(key) % d if is_position else places[key]] = value
    return positioned


def seed_from(random_state: Any) -> int:
    """Return an integer seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("random_state", random_state, least=0, otherwise=", or a NumPy generator")


def cell_positions(rows: Any, cols: Any, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    """Return positions of one shape, with negative ones counted from the end."""
    positions = []
    for name, given, size in zip(("rows", "cols"), (rows, cols), shape, strict=True):
        places = np.asarray(given)
        if places.size and not (
            places.dtype.kind in "iu" and -size <= places.min() and places.max() < size
        ):
            raise ValueError(f"{name} is not valid. Give whole numbers from 0 to {size - 1}.")
        positions.append(places.astype(np.intp) % size)
    i, j = np.broadcast_arrays(*positions)
    return i, j
