"""What the suspect cells show together: the states of columns, and where errors are to be expected.

Errors differ in size by orders of magnitude, go either way, and strike any column. Far values that
recur at about one level of one column are a second state, as of a pump that is mostly off. They are
found by a scan statistic: the fullest window of distances, against a Poisson background of errors.
"""

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats
from rankfill._table.codes import look_like_codes
from rankfill._validation.contamination import Suspects

# In spreads. A nearer cell is an outlier only for its row, so it belongs to no second state.
_FAR = 3.0
# The ratios of the ends of the windows, from a set point to a varying level, each with the number
# of cells that a few errors would seldom put into it.
_SET_POINT, _WIDEST = 1.001, 6.0
_WINDOWS = {_SET_POINT: 2, 1.4: 3, 2.0: 4, 3.0: 5, _WIDEST: 7}
# Errors are taken to spread evenly over at least this ratio of sizes.
_SPAN = 20.0
# The errors that are expected on a side of a column, where no other suspect shows any.
_LEAST_BACKGROUND = 0.1
# The chance of finding a state among errors.
_FALSE_ALARM = 0.01
# New values of a state may go this factor beyond those that were seen.
_MARGIN = 1.5
# Errors in fewer columns than this cannot show that they strike any column alike.
_FEWEST_COLUMNS = 3
# In powers of ten: about a quarter either way.
_NEAR_A_POWER = 0.1


def state_ranges(suspects: Suspects, checked: Bools) -> Floats:
    """Return `Detector.states` for a table with these (d,) `checked` columns."""
    far = suspects.take((np.abs(suspects.distances) > _FAR) & ~look_like_codes(suspects.observed))
    sides = 2 * far.columns + (far.distances > 0)
    tried = np.flatnonzero(np.bincount(sides) > 1)
    states = np.full((2 * checked.size, 2), np.nan)
    level = _FALSE_ALARM / max(tried.size, 1) / len(_WINDOWS)
    for side in tried:
        left = far.take(far.columns == side // 2)
        while (members := _cluster(left, bool(side % 2), far, checked, level)).any():
            sizes = np.abs(left.distances[members])
            ends = sizes.min() / _MARGIN, sizes.max() * _MARGIN
            states[side] = np.fmin(states[side, 0], ends[0]), np.fmax(states[side, 1], ends[1])
            left = left.take(~members)
    return states.reshape(-1, 2, 2)


def _cluster(
    column: Suspects, is_above: bool, far: Suspects, checked: Bools, level: float
) -> Bools:
    """Tell which of one column's far cells make a cluster on one side, if any do."""
    on_side, sizes = (column.distances > 0) == is_above, np.abs(column.distances)
    rising, in_cluster = np.sort(sizes[on_side]), np.zeros(sizes.size, bool)
    for ratio, fewest in _WINDOWS.items() if rising.size > 1 else ():
        counts = np.searchsorted(rising, rising * ratio, side="right") - np.arange(rising.size)
        low, count = rising[counts.argmax()], counts.max()
        if count < fewest or (ratio > _SET_POINT and 2 * count < rising.size):
            continue
        inside = (sizes >= low) & (sizes <= low * ratio)
        members, mirrored = column.take(inside & on_side), np.sum(inside & ~on_side)
        # Rounding can make two errors equal, so no window counts as narrower than a few per cent.
        share = max(np.log(ratio) / np.log(_SPAN), 0.01)
        typical, outside = _in_most_columns(far, members, checked), np.sum(~inside)
        # The fullest window leaves few cells outside, so a standard error is added to them.
        outside += outside**0.5
        on_this_side = _in_most_columns(far.take((far.distances > 0) == is_above), members, checked)
        # Each is a guess at the errors that the window would hold.
        backgrounds = [
            share * max(outside / (2 - 2 * share), on_this_side, _LEAST_BACKGROUND),
            mirrored if ratio == _WIDEST else min(2 * mirrored, typical),
        ]
        if ratio > _SET_POINT:
            alike = (np.abs(far.distances) >= low) & (np.abs(far.distances) <= low * ratio)
            backgrounds.append(_in_most_columns(far.take(alike), members, checked))
        # The window begins at one of its cells, which is therefore no evidence.
        chance = special.pdtrc(count - 2, max(backgrounds)) * rising.size / count
        if chance <= level and not _are_decimal_slips(members, far):
            in_cluster |= inside & on_side
    return in_cluster


def _in_most_columns(cells: Suspects, members: Suspects, checked: Bools) -> float:
    """Return how many of the cells a typical column has, beside the members' column and rows."""
    others = checked & (np.arange(checked.size) != members.columns[0])
    if others.sum() < _FEWEST_COLUMNS:
        return 0.0
    columns = cells.columns[~np.isin(cells.rows, members.rows)]
    return float(np.median(np.bincount(columns, minlength=checked.size)[others]))


def _are_decimal_slips(members: Suspects, far: Suspects) -> bool:
    """Tell whether some cells are what their rows suggest, times a power of ten.

    A state can lie at such a level by chance. So they must also follow their rows closely, or
    most far cells of other rows and columns must be of their kind.
    """
    if (
        members.observed.size < 3
        or np.mean((misses := _from_a_power(members)) < _NEAR_A_POWER) < 0.5
    ):
        return False
    others = far.take((far.columns != members.columns[0]) & ~np.isin(far.rows, members.rows))
    if 2 * np.sum(_from_a_power(others) < _NEAR_A_POWER) > max(others.rows.size, _FEWEST_COLUMNS):
        return True
    return bool(np.mean(misses**2) < np.var(np.log10(np.abs(members.observed) + 1e-300)) / 2)


def _from_a_power(cells: Suspects) -> Floats:
    """Return how far log10(found / expected) is from a whole number other than 0."""
    with np.errstate(all="ignore"):
        powers = np.log10(cells.observed / cells.expected)
        return np.where(np.abs(powers) > 0.5, np.abs(powers - np.round(powers)), np.inf)


def error_prone(counts: Floats, sizes: Floats) -> Bools:
    """Tell in which columns to expect errors, from the (d,) `counts` of them among `sizes` cells.

    Those without any count too, if errors have struck as many columns as chance would have it.
    """
    struck, n = counts > 0, counts.sum()
    if struck.sum() < _FEWEST_COLUMNS:
        return struck
    expected = np.sum(1 - (1 - sizes / sizes.sum()) ** n)
    # The number of occupied columns varies less than that of the empty ones, or of the repeats.
    variance = max(min(np.count_nonzero(sizes) - expected, n - expected), 0)
    prone: Bools = sizes > 0 if expected - struck.sum() <= 3 * variance**0.5 else struck
    return prone
