"""The plots of a pooled regression. Each function gives a picture, if there is anything to draw."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from rankfill._files.names import plain
from rankfill._report.estimates import FAMILIES, INTERCEPT
from rankfill._report.figures import BLUE, GREY, MOST_PANELS, ORANGE, Picture, panels, tall_picture

# The table has all the terms. A plot of more would not fit on a screen.
_MOST_TERMS = 40
# The axis of ratios ends at about a million, where an interval is open for all purposes.
_LARGEST_LOG = 14
_STEPS = 1, 2, 5, 10


def forest(result: Any) -> list[Picture]:
    """The pooled estimates and those of the complete cases, with their intervals."""
    terms = [term for term in result.table.index if term != INTERCEPT]
    shown = terms[:_MOST_TERMS]
    remark = f" The bars are {100 * result.level:g}% intervals.{_cut(shown, terms, 'terms')}"
    draw = partial(_forest, result, shown)
    return [tall_picture("Forest plot", draw, len(shown), remark)] if shown else []


def _forest(result: Any, terms: list[str], ax: Axes) -> None:
    ratio, places = FAMILIES[result.family].ratio, np.arange(len(terms))
    series = [("pooled", result.table, BLUE)]
    if result.n_complete < result.n_rows and result.complete_cases.estimate.notna().any():
        series.append(("complete cases", result.complete_cases, GREY))
    for number, (label, table, colour) in enumerate(series):
        values = table.loc[terms, ["estimate", "lower", "upper"]].to_numpy().T
        middle, lower, upper = np.exp(values.clip(-_LARGEST_LOG, _LARGEST_LOG)) if ratio else values
        y = places + 0.3 * (number - (len(series) - 1) / 2)
        ax.hlines(y, lower, upper, color=colour)
        ax.plot(middle, y, "o", color=colour, markersize=4, label=label)
    ax.axvline(1 if ratio else 0, color=GREY, linewidth=0.8, linestyle=":")
    if ratio:
        _as_ratios(ax)
    ax.set_yticks(places, [plain(term) for term in terms])
    ax.set(xlabel=ratio or "estimate", ylim=(len(terms) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.1)


def _as_ratios(ax: Axes) -> None:
    """A log scale with plain numbers, however narrow its range is."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1.0, 2.0, 5.0) if decades < 2.5 else (1.0,)
    ax.xaxis.set_major_locator(MaxNLocator(6) if decades < 0.8 else LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def sensitivity(results: Sequence[Any]) -> list[Picture]:
    """Each estimate against the shift; with several columns, against the scenario's number."""
    if len(results) == 1:
        return []
    names = list(results[-1].shift)
    x, label = np.arange(1.0, len(results) + 1), "scenario"
    if len(names) == 1:
        x = np.array([each.shift.get(names[0], 0.0) for each in results])
        label = f"shift of {plain(names[0], 22)}"

    def draw(term: str, ax: Axes) -> None:
        rows = [each.table.loc[term, ["estimate", "lower", "upper"]] for each in results]
        middle, lower, upper = np.array(rows, np.float64).T
        colours = [BLUE, *[ORANGE] * (len(results) - 1)]
        ax.vlines(x, lower, upper, color=colours)
        ax.scatter(x, middle, 16, colours)
        if ax.get_ylim()[0] < 0 < ax.get_ylim()[1]:
            ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS, integer=len(names) > 1))
        ax.set_xlabel(label)
        ax.set_title(plain(term, 32), loc="left", fontsize=9)

    terms = sorted(results[0].table.index, key=lambda term: term == INTERCEPT)
    shown = terms[:MOST_PANELS]
    remark = f" Blue is without a shift.{_cut(shown, terms, 'terms')}"
    return [panels("Sensitivity to shifts", [partial(draw, term) for term in shown], remark)]


def traces(result: Any, first: Sequence[str]) -> list[Picture]:
    """The chain of each incomplete column, beginning with those in `first`."""

    def draw(name: str, ax: Axes) -> None:
        ax.axvspan(0.5, result.burn_in + 0.5, color=GREY, alpha=0.2, linewidth=0)
        ax.plot(np.arange(1, len(result.trace) + 1), result.trace[name], color=BLUE, linewidth=1)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS, integer=True))
        ax.set_xlabel("sweep")
        ax.set_title(plain(name, 32), loc="left", fontsize=9)

    names = sorted(result.trace, key=lambda name: name not in first)
    draws = [partial(draw, name) for name in names[:MOST_PANELS]]
    return [panels("Trace plots", draws, _cut(draws, names, "columns"))] if draws else []


def _cut(shown: Sequence[Any], every: Sequence[Any], noun: str) -> str:
    return f" These are the first {len(shown)} of {len(every):,} {noun}." * (
        len(shown) < len(every)
    )
