"""Walk rows down decision trees.

A split node s has the feature `features[s]`, and the children `children[s]`: those of a value up to
`thresholds[s]`, of a greater one, and of NaN. Nodes beyond the splits are leaves.
"""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels.compiling import kernel


@kernel
def tree_sums(
    rows: Floats,
    roots: Ints,
    outputs: Ints,
    features: Ints,
    thresholds: Floats,
    children: Ints,
    values: Floats,
    sums: Floats,
) -> None:
    """Add the values of the rows' leaves to (n, outputs) `sums`."""
    nodes = np.empty(len(rows), np.intp)
    for tree in range(roots.size):
        # All rows take a step at once, so that the processor need not guess any branch.
        nodes[:], is_moving = roots[tree], True
        while is_moving:
            is_moving = False
            for i in range(len(rows)):
                node = nodes[i]
                split = min(node, features.size - 1)
                value = rows[i, features[split]]
                child = children[split, (value > thresholds[split]) + 2 * (value != value)]
                nodes[i] = child if node == split else node
                is_moving |= nodes[i] < features.size
        for i in range(len(rows)):
            sums[i, outputs[tree]] += values[nodes[i]]


@kernel
def path_parts(
    rows: Floats,
    roots: Ints,
    outputs: Ints,
    features: Ints,
    thresholds: Floats,
    children: Ints,
    values: Floats,
    parts: Floats,
) -> None:
    """Add each change of value along a path to its feature in (n, features, outputs) `parts`."""
    for tree in range(roots.size):
        for i in range(len(rows)):
            node = roots[tree]
            while node < features.size:
                value = rows[i, features[node]]
                child = children[node, (value > thresholds[node]) + 2 * (value != value)]
                parts[i, features[node], outputs[tree]] += values[child] - values[node]
                node = child
