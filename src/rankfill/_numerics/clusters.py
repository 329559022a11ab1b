"""Rough clusters of filled rows."""

import numpy as np

from rankfill._base.types import Floats, Ints

# A model file holds no row of the table, so each centre in it is the mean of at least so many.
FEWEST_ROWS = 5
# The clusters are only a start for EM, or landmarks, so they need not converge.
_STEPS = 3


def nearest_centres(rows: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return (n,) each row's cluster, after a few steps of k-means from rows drawn at random.

    A fit calls this some twenty times, and on 777 rows scikit-learn's takes 3.5 times as long.
    """
    centres = rows[rng.choice(len(rows), count, replace=count > len(rows))]
    for _ in range(_STEPS):
        clusters: Ints = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        members = np.equal.outer(np.arange(count), clusters)
        centres = members @ rows / members.sum(axis=1, keepdims=True).clip(min=1)
    return clusters


def even_clusters(rows: Floats, most: int, rng: np.random.Generator) -> list[Ints]:
    """Cut the rows across their longest direction, again and again, into equal small clusters."""
    size, clusters, waiting = max(FEWEST_ROWS, -(-len(rows) // most)), [], [np.arange(len(rows))]
    while waiting:
        if (count := (members := waiting.pop()).size // size) < 2:
            clusters.append(members)
            continue
        centred, direction = (
            rows[members] - rows[members].mean(axis=0),
            rng.standard_normal(rows.shape[1]),
        )
        for _ in range(_STEPS):
            direction = centred @ direction @ centred
            direction /= np.abs(direction).max() or 1
        waiting += np.split(
            members[np.argsort(centred @ direction, kind="stable")], [count // 2 * size]
        )
    return clusters
