"""For reports: the map of wrong cells, and the curve of the chance of a hole."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rankfill._model import LowRankModel
from rankfill._model.wrong_cells import WrongCells
from rankfill._types import Floats
from rankfill.plot._holes import label_map
from rankfill.plot._style import BLUE, GREY, RED, axes, dots


def wrong_cells(wrong: WrongCells, n_rows: int, names: Sequence[str], *, ax: Axes) -> None:
    """Mark each wrong cell where it is in the table."""
    ax, is_high = axes(ax), wrong.found > wrong.expected
    for own, marker, colour, label in [(is_high, "^", RED, "high"), (~is_high, "v", BLUE, "low")]:
        ax.scatter(
            wrong.columns[own],
            wrong.rows[own] + 1,
            c=colour,
            marker=marker,
            label=f"too {label} ({own.sum():,})",
            clip_on=False,
            **dots(is_high.size),
        )
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(n_rows + 0.5, 0.5))
    label_map(ax, names)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.1)


def hole_curve(model: LowRankModel, hole_shares: Floats, *, ax: Axes) -> None:
    """Draw the curve. If all columns share it, add each one's (d,) share of holes at its mean."""
    ax, curve, coding = axes(ax), model.hole_curve, model.coding
    assert curve is not None
    working = np.flatnonzero(curve.softness > 0)
    means = model.working_mean[working]
    spreads = model.units.restore_spreads(model.factors.marginal_variance**0.5)[working]
    if curve.is_shared:
        columns = coding.sources[working]
        values = np.linspace((means - 2 * spreads).min(), (means + 2 * spreads).max(), 200)
        ax.plot(coding.scales.back(values, columns[:1]), curve.chances(values, working[0]), c=RED)
        levels = coding.scales.back(means, columns)
        ax.scatter(levels, hole_shares[columns], c=GREY, label="a column", **dots(means.size))
        ax.set(xlabel="value", xscale="log" if coding.scales.used[columns].all() else "linear")
        ax.legend(frameon=False)
    else:
        steps = np.linspace(-3, 3, 200)
        ax.plot(steps, curve.chances(means[0] + steps * spreads[0], working[0]), c=RED)
        ax.set_xlabel("value, in standard deviations from its column's mean")
    ax.set(ylabel="chance of a hole", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
