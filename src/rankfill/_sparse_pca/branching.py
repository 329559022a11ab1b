"""One node of the branch and bound: whether a partial support can grow to beat a level.

A support S beats the level τ exactly when τI − C[S, S] is not positive definite. Eliminating the
columns already chosen leaves a Schur complement on the free ones. Scaled to a unit diagonal it
reads I − N, so the question becomes whether N has a block of `room` columns with an eigenvalue
of at least 1.
"""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import kernel

CLOSED, BRANCH, BEATEN = range(3)


@kernel
def examine(matrix: Floats, level: float, chosen: Ints, free: Ints, room: int) -> tuple[int, Ints]:
    """Return a verdict, and some of the `free` columns.

    CLOSED: no `room` free columns beat `level` with the `chosen` ones. BEATEN: the returned ones
    do. BRANCH: only the returned ones can help, and the first is the one to branch on.
    """
    factor, slack = _eliminate(matrix, level, chosen, free)
    for i in range(free.size):
        if not slack[i] > 0:
            return BEATEN, free[i : i + 1].copy()
    if room == 1:
        return CLOSED, free
    coupling = _scaled_complement(matrix, free, factor, slack)
    if free.size <= 4 * room + 16 and _all_below_one(coupling):
        return CLOSED, free
    if free.size <= room:
        return BEATEN, free
    weights = np.ones(free.size)
    if not _drop_useless(coupling, room, weights):
        return CLOSED, free
    pivot = _pivot(coupling, room, weights)
    if pivot < 0:
        return CLOSED, free
    kept, count = np.empty(free.size, np.intp), 1
    kept[0] = free[pivot]
    for i in range(free.size):
        if weights[i] > 0 and i != pivot:
            kept[count] = free[i]
            count += 1
    return BRANCH, kept[:count]


@kernel
def _eliminate(matrix: Floats, level: float, chosen: Ints, free: Ints) -> tuple[Floats, Floats]:
    """Run Cholesky steps for the chosen columns; return their rows and the diagonal left."""
    depth = chosen.size
    factor = np.empty((depth, depth + free.size))
    slack = np.empty(depth + free.size)
    order = np.empty(depth + free.size, np.intp)
    for i in range(order.size):
        order[i] = chosen[i] if i < depth else free[i - depth]
        slack[i] = level - matrix[order[i], order[i]]
    for t in range(depth):
        for i in range(t + 1, order.size):
            entry = matrix[order[t], order[i]]
            for earlier in range(t):
                entry += factor[earlier, t] * factor[earlier, i]
            factor[t, i] = entry / np.sqrt(slack[t])
            slack[i] -= factor[t, i] ** 2
    return factor, slack[depth:]


@kernel
def _scaled_complement(matrix: Floats, free: Ints, factor: Floats, slack: Floats) -> Floats:
    depth, count = factor.shape[0], free.size
    coupling = np.empty((count, count))
    scale = np.empty(count)
    for i in range(count):
        scale[i] = 1 / np.sqrt(slack[i])
    for i in range(count):
        row, source = coupling[i], matrix[free[i]]
        for j in range(count):
            row[j] = source[free[j]]
        for t in range(depth):
            update, weight = factor[t, depth:], factor[t, depth + i]
            for j in range(count):
                row[j] += weight * update[j]
        for j in range(count):
            row[j] *= scale[i] * scale[j]
        row[i] = 0.0
    return coupling


@kernel
def _all_below_one(coupling: Floats) -> bool:
    """Tell whether I − coupling has a Cholesky factor."""
    lower = np.empty(coupling.shape)
    for i in range(coupling.shape[0]):
        rest = 1.0
        for j in range(i):
            entry = -coupling[i, j]
            for t in range(j):
                entry -= lower[i, t] * lower[j, t]
            lower[i, j] = entry / lower[j, j]
            rest -= lower[i, j] ** 2
        if not rest > 0:
            return False
        lower[i, i] = np.sqrt(rest)
    return True


@kernel
def _keep_largest(row: Floats, weights: Floats, top: Floats) -> float:
    """Fill `top` with the largest of |row|·weights, rising, and return their sum."""
    for t in range(top.size):
        top[t] = 0.0
    least = 0.0
    for j in range(row.size):
        value = abs(row[j]) * weights[j]
        if value > least:
            t = 1
            while t < top.size and top[t] < value:
                top[t - 1] = top[t]
                t += 1
            top[t - 1] = value
            least = top[0]
    total = 0.0
    for t in range(top.size):
        total += top[t]
    return total


@kernel
def _drop_useless(coupling: Floats, room: int, weights: Floats) -> bool:
    """Zero the weight of each column that no winning block can hold; say if one may exist.

    If the block's other columns have no eigenvalue above β, a column must bring entries whose
    squares sum to at least 1 − β.
    """
    top, strongest = np.empty(room - 1), np.empty(room)
    energy = np.zeros(weights.size)
    while True:
        beta, alive = 0.0, 0
        for i in range(weights.size):
            energy[i] = 0.0
            if weights[i] > 0:
                alive += 1
                beta = max(beta, _keep_largest(coupling[i], weights, top) - top[0])
                for t in range(top.size):
                    energy[i] += top[t] ** 2
        # A block's eigenvalues sum to zero, which limits the top one by the Frobenius norm.
        if _keep_largest(energy, weights, strongest) * (room - 1) < room:
            return False
        dropped = 0
        for i in range(weights.size):
            if weights[i] > 0 and energy[i] < 1 - beta:
                weights[i] = 0.0
                dropped += 1
        if 10 * dropped <= alive:
            return True


@kernel
def _pivot(coupling: Floats, room: int, weights: Floats) -> int:
    """Return the column most likely to lead a winning block, or −1 if none can.

    Scale a winning eigenvector to a largest entry of 1. `weights` bounds its entries, and
    Gershgorin's sums, weighted by those bounds, tighten them in turn.
    """
    top = np.empty(room - 1)
    pivot = -1
    for sweep in range(4):
        pivot, highest = -1, 1.0
        for i in range(weights.size):
            if weights[i] > 0.9 or (sweep == 0 and weights[i] > 0):
                total = _keep_largest(coupling[i], weights, top)
                weights[i] = min(weights[i], total)
                if total >= highest:
                    pivot, highest = i, total
        if pivot < 0:
            break
    return pivot
