"""The map of holes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from rankfill._table.patterns import missing_shares, observed_pattern
from rankfill.plot._style import RED, axes, plain

_SEEN = "#DCE6EE"


def holes(X: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw where the holes are.

    A large table is drawn in tiles, each shaded by its share of holes.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        The table.
    names : sequence of d str, optional
        The names of the columns. A frame's own are the default.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    pattern = observed_pattern(X)
    n, d = pattern.shape
    labels = list(getattr(X, "columns", range(d)) if names is None else names)
    if len(labels) != d:
        raise ValueError(f"There are {len(labels)} names for {d} columns. Give one for each.")
    ax = axes(ax)
    ax.imshow(
        missing_shares(pattern, 400, 600),
        cmap=LinearSegmentedColormap.from_list("holes", [_SEEN, RED]),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, d - 0.5, n + 0.5, 0.5),
    )
    label_map(ax, labels)
    missing = 1 - pattern.nnz / (n * d)
    ax.legend(
        [Patch(color=_SEEN), Patch(color=RED)],
        [f"observed ({1 - missing:.1%})", f"hole ({missing:.1%})"],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        frameon=False,
        borderaxespad=0.1,
    )
    return ax


def label_map(ax: Axes, names: Sequence[Any]) -> None:
    """Name some columns and number some rows of a table that is drawn as it stands."""
    d = len(names)
    ticks = np.unique(np.linspace(0, d - 1, d if d <= 24 else 14).round().astype(int))
    texts = [plain(names[j], 18) for j in ticks]
    ax.set_xticks(ticks, texts, rotation=45, ha="right", rotation_mode="anchor", fontsize="small")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set_ylabel("row")
