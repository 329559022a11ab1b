"""The motions of the columns, and their regressions on each other, by maximum likelihood."""

from itertools import product

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.dynamics import StateSpace, alone
from rankfill._kernels import run_in_order
from rankfill._kernels.series import borrowed, likeliest, whitened

# The least and greatest logarithms of a motion, and a weak normal prior for them.
_PRIOR = np.array(
    [[-30, -2, -22, -1, -20], [2, 8, 2, 8, 2], [-9, 2, -6, 2, -6], [6, 2, 5, 2, 5]], np.float64
)
# The shares of the slope, the swing and the noise in a step's variance, and how long those last.
_SHARES = np.log(
    [[1, 1e-2, 1e-3], [1e-2, 1e-2, 1e-2], [1e-3, 1, 0.05], [1e-5, 0.03, 0.5], [0.1, 0.3, 0.1]]
)
_LIVES = (1.0, 3.5)
_MOST_PARTNERS, _ROUNDS = 64, 2
# The degrees of freedom of a regression, as a share of its rows.
_MOST_USED = 0.25
_RIDGES = np.geomspace(1e-4, 1e5, 37)


def learn_motions(values: Floats, steps: Floats, start: StateSpace | None = None) -> StateSpace:
    """Learn from (n, d) consecutive rows, in which NaN is a hole."""
    n, d = values.shape
    columns, none, holes = np.ascontiguousarray(values.T), np.zeros(n), np.isnan(values)

    def own_motion(j: int) -> Floats:
        return _motion(columns[j], none, steps, None if start is None else start.own[j])

    own = np.array(list(run_in_order(own_motion, range(d))))
    means, variances, _ = alone(values, steps, own, False)
    correlation = _correlation(np.nan_to_num((values - means) / np.sqrt(variances)), ~holes)
    filled, spreads = np.where(holes, means, values), np.sqrt(variances) * holes
    partners = _partners(correlation, filled)

    def regression(j: int) -> tuple[Floats, Floats, float]:
        table = np.column_stack([filled[:, partners[j]], filled[:, j]])
        motion, extra = own[j], none
        for _ in range(_ROUNDS):
            slopes, doubt = _slopes(
                whitened(np.ascontiguousarray(table), columns[j], extra, steps, motion),
                n - holes[:, j].sum(),
            )
            offset, extra = borrowed(
                filled, spreads, partners[j].astype(np.int32), slopes, correlation
            )
            motion = _motion(columns[j] - offset, extra, steps, motion)
        return motion, slopes, doubt

    residual, slopes, doubts = map(np.array, zip(*run_in_order(regression, range(d)), strict=True))
    return StateSpace(own, residual, partners, slopes, doubts, correlation)


def _motion(values: Floats, extra: Floats, steps: Floats, start: Floats | None) -> Floats:
    changes = np.diff(values[~np.isnan(values)])
    size = np.log(np.mean(changes**2) + 1e-12) if changes.size else 0.0
    starts = [
        [a + size, life, b + size, life, c + size] for (a, b, c), life in product(_SHARES, _LIVES)
    ]
    tried = np.clip(starts + ([] if start is None else [list(start)]), _PRIOR[0], _PRIOR[1])
    found: Floats = likeliest(values, extra, steps, tried, _PRIOR)
    return found


def _correlation(errors: Floats, seen: Floats) -> Floats:
    """From the rows that each pair shares, made a proper correlation matrix."""
    errors, seen = errors.clip(-4, 4), seen.astype(np.float64)
    squares = (errors**2).T @ seen + 1
    pairs = errors.T @ errors / np.sqrt(squares * squares.T)
    np.fill_diagonal(pairs, 1)
    sizes, axes = np.linalg.eigh(pairs)
    root = axes * np.sqrt(sizes.clip(min=1e-6))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.ascontiguousarray(root @ root.T)


def _partners(correlation: Floats, filled: Floats) -> Ints:
    """The columns that are most alike, in their quick moves and in their slow ones."""
    centred = filled - filled.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    likeness = correlation**2 + (centred.T @ centred) ** 2 / 4
    np.fill_diagonal(likeness, -1)
    return np.argsort(-likeness, axis=1, kind="stable")[:, : min(len(likeness) - 1, _MOST_PARTNERS)]


def _slopes(errors: Floats, count: int) -> tuple[Floats, float]:
    """Regress the last column on the others, with the ridge that has the most evidence.

    Also return how much more of its variance new rows would leave, by generalised cross-validation.
    """
    # A row with a jump would decide the slopes alone.
    target = errors[:, -1]
    errors = (
        errors / np.sqrt(1 + target**2 / (16 * target @ target / max(count, 1) + 1e-300))[:, None]
    )
    sums = errors.T @ errors
    lengths = np.sqrt(sums.diagonal()) + 1e-150
    sums /= np.outer(lengths, lengths)
    sizes, axes = np.linalg.eigh(sums[:-1, :-1])
    along, shrunk = axes.T @ sums[:-1, -1], sizes.clip(min=0) + _RIDGES[:, None]
    left = np.maximum(1 - (along**2 / shrunk).sum(axis=1), 1e-14)
    used = (1 - _RIDGES[:, None] / shrunk).sum(axis=1) / max(count, 1)
    costs = count * np.log(left) + np.log(shrunk / _RIDGES[:, None]).sum(axis=1)
    best = np.argmin(np.where(used <= _MOST_USED, costs, np.inf))
    slopes = axes @ (along / shrunk[best]) * lengths[-1] / lengths[:-1]
    return slopes, float(left[best] * (1 / (1 - used[best]) ** 2 - 1))
