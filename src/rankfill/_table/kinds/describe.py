"""Settle each column's kind, from what was asked and from the cells."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.types import Bools, Ints
from rankfill._table import ColumnSummary, Observed
from rankfill._table.identifiers import Identifier, are_identifiers
from rankfill._table.kinds.asked import Asked
from rankfill._table.kinds.category import Category, are_ids
from rankfill._table.kinds.coding import Coding
from rankfill._table.kinds.dates import calendars
from rankfill._table.kinds.kind import (
    ANGLE,
    AUTO,
    CATEGORY,
    DATE,
    IDENTIFIER,
    ORDINAL,
    REAL,
    Kind,
    guessed_kinds,
)
from rankfill._table.kinds.levels import MOST_LEVELS, Census, census, summary_and_whole_values
from rankfill._table.kinds.support import Support
from rankfill._table.kinds.transforms import Transforms

# More values than this are no steps on a scale, and a model file would list the whole column.
_MOST_STEPS = 1000

KeptLabels = dict[int, Ints]
"""By column, the places among its levels of rare labels that are not to be pooled."""


@dataclass(frozen=True, eq=False)
class Described:
    """A table's columns, before any working scale is chosen."""

    coding: Coding
    summary: ColumnSummary
    may_transform: Bools


def describe(
    table: Observed, asked: Asked, *, guess: bool, kept: KeptLabels | None = None
) -> Described:
    """Check the columns against their kinds. Without `guess`, the numbers left to us are real."""
    summary, whole = table.sum(summary_and_whole_values)
    kinds, d = _by_kind(table, asked), table.n_columns
    left = kinds.pop(AUTO, np.zeros(d, bool))
    guessed = guessed_kinds(summary, whole.are_few(summary.count)) if guess else {REAL: left}
    names, support = np.full(d, REAL.name, object), Support.unbounded(d)
    may_transform, is_log, listed = np.zeros((3, d), bool)
    for kind, chosen in [*kinds.items(), *((k, some & left) for k, some in guessed.items())]:
        if kind.has_levels:
            chosen = chosen & (summary.count > 0)
        for j in np.flatnonzero(chosen & kind.refuses(summary, whole.are_whole)).tolist():
            fractions = " and not all whole" * bool(kind.is_rounded and not whole.are_whole[j])
            raise ValueError(
                f"Column {table.name(j)} cannot have the kind given, whose values are {kind.rule}: "
                f"its own are from {summary.low[j]:g} to {summary.high[j]:g}{fractions}. Correct "
                "those cells, mark them as missing, or give the column another kind."
            )
        ends = support.low, support.high, support.floor
        for end, bound in zip(ends, kind.bounds(summary), strict=True):
            np.copyto(end, bound, where=chosen)
        names[chosen], may_transform[chosen] = kind.name, kind.may_transform
        is_log[chosen], listed[chosen] = kind.is_logarithm, kind.has_levels
        support.rounded[chosen] = kind.is_rounded

    for j in np.flatnonzero((names == ANGLE.name) & (summary.bounded > 0)).tolist():
        raise ValueError(
            f"Column {table.name(j)} has cells beyond a limit, and on a circle nothing is above or "
            "below one. Leave the limit out for this column, or mark those cells as missing."
        )
    tally = whole.census_of(listed & left)
    if (listed & ~left).any():
        tally += table.sum(census, listed & ~left)
    for j in np.flatnonzero(np.bincount(tally.levels.columns, minlength=d) > _MOST_STEPS).tolist():
        if names[j] == ORDINAL.name:
            raise ValueError(
                f"Column {table.name(j)} has over {_MOST_STEPS:,} different values, which are "
                'too many for the kind "ordinal". Use "count" or a range.'
            )
    labelled = np.flatnonzero((names == CATEGORY.name) & listed).tolist()
    categories = [_category(table, tally, j, (kept or {}).get(j)) for j in labelled]
    if categories and table.weights is not None:
        # Whether a label is rare depends on its rows, and its share on their weights.
        totals = table.sum(census, names == CATEGORY.name, True)
        by_label = (totals.counts[totals.levels.span(each.column)] for each in categories)
        pairs = zip(categories, by_label, strict=True)
        categories = [replace(each, shares=sums / sums.sum()) for each, sums in pairs]
    support = replace(support, levels=tally.levels)
    dates = calendars(table, np.flatnonzero(names == DATE.name), summary)
    coded = categories, table.labels, dates, table.identifiers
    coding = Coding(names.tolist(), Transforms.logarithms(is_log), support, *coded)
    return Described(coding, summary, may_transform)


def with_identifiers(table: Observed, asked: Asked) -> Observed:
    """Mark the categories that are identifiers. Their labels have no effects yet."""
    chosen = _by_kind(table, asked).get(CATEGORY)
    if chosen is None or not chosen.any():
        return table
    tally, columns, identifiers = table.sum(census, chosen), np.flatnonzero(chosen), []
    counts = [tally.counts[tally.levels.span(j)] for j in columns.tolist()]
    for j in columns[are_identifiers(counts)].tolist():
        values = tally.levels.values[tally.levels.span(j)]
        # Too many labels or digits are refused as they are in any category.
        if values.size <= MOST_LEVELS and np.abs(values).max() < 2**53:
            identifiers.append(Identifier(j, values, np.zeros((values.size, 1))))
    return replace(table, identifiers=identifiers)


def _by_kind(table: Observed, asked: Asked) -> dict[Kind, Bools]:
    texts = {j: ORDINAL if asked.of_text(j) is ORDINAL else CATEGORY for j in table.labels}
    coded = {
        j: ORDINAL if is_ordered else CATEGORY
        for j, is_ordered in table.categoricals.items()
        if asked.single.get(j, asked.for_all) is AUTO
    }
    texts |= {each.column: IDENTIFIER for each in table.identifiers}
    kinds = {asked.for_all: np.ones(table.n_columns, bool)}
    for j, kind in (asked.single | coded | texts).items():
        kinds[asked.for_all][j] = False
        kinds.setdefault(kind, np.zeros(table.n_columns, bool))[j] = True
    return kinds


def _category(table: Observed, tally: Census, j: int, kept: Ints | None) -> Category:
    counts = tally.counts[tally.levels.span(j)]
    if counts.size > MOST_LEVELS or are_ids(counts):
        others = " LowRankRegressor and LowRankClassifier take it as an identifier."
        others *= bool(counts.size <= MOST_LEVELS and are_identifiers([counts])[0])
        raise ValueError(
            f"Column {table.name(j)} holds ids or free text, and is no category: it has "
            f"{'over ' * (counts.size > MOST_LEVELS)}{min(counts.size, MOST_LEVELS):,} different "
            f"labels, and most cells have a rare one. Drop the column, or group its labels.{others}"
        )
    if np.abs(tally.levels.values[tally.levels.span(j)]).max() >= 2**53:
        raise ValueError(
            f"Column {table.name(j)} has labels with more digits than a float holds, so some may "
            "have run together. Give them as text."
        )
    return Category.of(j, counts, kept)
