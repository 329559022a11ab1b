"""A sum of decision trees as plain arrays, which need no library to be read."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import plain
from rankfill._kernels.trees import path_parts, tree_sums

# So many rows of features stay in the processor's cache.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Forest:
    """The splits are the first nodes, and the leaves follow. A child comes after its parent."""

    roots: Annotated[Ints, "trees"]
    outputs: Annotated[Ints, "trees"]
    features: Annotated[Ints, "splits"]
    thresholds: Annotated[Floats, "splits"]
    children: Annotated[Ints, "splits branches"]
    """For a value up to the threshold, for a greater one, and for NaN."""
    values: Annotated[Floats, "nodes"]
    """A leaf's output. A split has the mean of its leaves, over the training rows."""

    @classmethod
    def of(cls, dump: dict[str, Any], n_rounds: int, shifts: Floats) -> Self:
        """Take the first rounds of LightGBM's `dump_model`. It saw the features less `shifts`."""
        trees = dump["tree_info"][: n_rounds * dump["num_tree_per_iteration"]]
        splits: list[list[float]] = []
        leaves: list[float] = []

        def walk(node: dict[str, Any]) -> tuple[int, float, int]:
            """Return its place, which is negative for a leaf, its mean value, and its rows."""
            if "leaf_value" in node:
                leaves.append(node["leaf_value"])
                return -len(leaves), node["leaf_value"], node.get("leaf_count", 1)
            place, feature, threshold = len(splits), node["split_feature"], node["threshold"]
            splits.append([])
            (left, low, m), (right, high, n) = walk(node["left_child"]), walk(node["right_child"])
            mean = (m * low + n * high) / max(m + n, 1)
            of_nan = left if node["default_left"] else right
            splits[place] = [feature, threshold + shifts[feature], mean, left, right, of_nan]
            return place, mean, m + n

        roots = np.array([walk(tree["tree_structure"])[0] for tree in trees], np.intp)
        table = np.reshape(splits, (-1, 6))
        roots, children = (
            np.where(places < 0, len(splits) - 1 - places, places).astype(np.intp)
            for places in (roots, table[:, 3:])
        )
        outputs = np.arange(roots.size) % dump["num_tree_per_iteration"]
        features, values = table[:, 0].astype(np.intp), np.append(table[:, 2], leaves)
        return cls(roots, outputs, features, table[:, 1].copy(), children, values)

    def fits(self, n_features: int, n_outputs: int) -> bool:
        """Tell whether every walk stays within such tables, and ends."""
        places = np.arange(self.features.size)[:, None]
        ranges: list[tuple[Ints, Ints | int, int]] = [
            (self.roots, 0, self.values.size),
            (self.outputs, 0, n_outputs),
            (self.features, 0, n_features),
            (self.children, places + 1, self.values.size),
        ]
        return self.children.shape[1] == 3 and all(
            np.all((low <= each) & (each < high)) for each, low, high in ranges
        )

    def base(self, n_outputs: int) -> Floats:
        """Return (outputs,) the sums of the roots' values."""
        return np.bincount(self.outputs, self.values[self.roots], n_outputs).astype(np.float64)

    def sums(self, rows: Floats, n_outputs: int) -> Floats:
        """Return (n, outputs) for (n, features) rows."""
        if not self.features.size:
            return np.tile(self.base(n_outputs), (len(rows), 1))
        return self._walked(tree_sums, rows, np.zeros((len(rows), n_outputs)))

    def parts(self, rows: Floats, n_outputs: int) -> Floats:
        """Return (n, features, outputs) what each adds to the `base`, by Saabas's method."""
        return self._walked(path_parts, rows, np.zeros((*rows.shape, n_outputs)))

    def _walked(self, walk: Any, rows: Floats, out: Floats) -> Floats:
        arrays = (
            self.roots,
            self.outputs,
            self.features,
            self.thresholds,
            self.children,
            self.values,
        )
        cells, writable = plain(rows), [plain(each) for each in arrays]
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            span = slice(first, first + _ROWS_AT_ONCE)
            walk(cells[span], *writable, out[span])
        return out
