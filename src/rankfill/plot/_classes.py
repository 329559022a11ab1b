"""The calibration of a classifier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rankfill._estimators.summary import summary_of
from rankfill.plot import _style as style
from rankfill.plot._style import BLUE, GREY

_MOST_BINS, _ROWS_PER_BIN = 10, 12


def calibration(model: Any, ax: Axes | None) -> Axes:
    """Draw how often a class is the true one, against its held-out probability."""
    held, count = summary_of(model).classes, len(model.classes_)
    assert held is not None
    # With two classes, the first would only mirror the second.
    shown = slice(int(count == 2), None)
    chances = held.probabilities[:, shown].ravel()
    truth = np.eye(count)[held.truth][:, shown].ravel()
    n_bins = int(np.clip(held.truth.size // _ROWS_PER_BIN, 2, _MOST_BINS))
    bins = np.unique(np.minimum(chances * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins)
    x, y = np.bincount(bins, chances) / sizes, np.bincount(bins, truth) / sizes
    ax = style.axes(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    ax.errorbar(x, y, 2 * np.sqrt(x * (1 - x) / sizes), fmt="o", color=BLUE, elinewidth=1)
    name = style.plain(model.classes_[1]) if count == 2 else "a class"
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=f"predicted probability of {name}")
    ax.set_ylabel("share of the rows that are of it")
    summary = (
        f"cross-validated\naccuracy {model.cv_accuracy_:.1%}\nlog loss {model.cv_log_loss_:.3f}"
    )
    ax.text(0.03, 0.97, summary, transform=ax.transAxes, va="top")
    return ax
