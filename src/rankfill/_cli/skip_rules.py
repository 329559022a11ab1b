"""Read `--not-applicable COLUMN:OTHER=VALUE`, and find a saved model's rules in a new table."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rankfill._base.types import Bools
from rankfill._cli.console import note
from rankfill._files.column_options import TypedKind, TypedLimits
from rankfill._files.grid import cell_text
from rankfill._files.names import NameIndex, counted, listed, quoted
from rankfill._files.table import Cells, Table, are_known
from rankfill._model_file.habits import SkipRule
from rankfill._report.skips import MOST_VALUES
from rankfill._table.parser import with_either_mark

_OPTION = "--not-applicable"


def typed_rules(typed: Sequence[str], table: Table) -> list[SkipRule]:
    """One rule for each pair of OTHER and VALUE."""
    index = NameIndex(table.names)
    columns: dict[tuple[str, str], list[str]] = defaultdict(list)
    for text in typed:
        pattern, other, value = _split(text, index)
        other = table.names[index.find(other, _OPTION)]
        names = [table.names[j] for j in index.matching(pattern, _OPTION)[0]]
        if names == [other]:
            raise ValueError(f"{_OPTION} {shlex.quote(text)} has one column twice. Name two.")
        if (spelled := _as_in(cells := table.column(other), value)) is None:
            values = map(cell_text, np.unique(cells[are_known(cells)]).tolist())
            raise ValueError(
                f"{quoted(other)} is never {quoted(value)}, which {_OPTION} names. Its values are "
                f"{listed(values, 12)}."
            )
        columns[other, spelled] += [name for name in names if name != other]
    rules = [SkipRule(list(dict.fromkeys(names)), *key, 1.0) for key, names in columns.items()]
    for rule in rules:
        if count := int(
            np.sum(answered(table, rule) & holds(table.column(rule.other), rule.value))
        ):
            note(
                f"Warning: {quoted(rule.other)} is {quoted(rule.value)} in {counted(count, 'row')} "
                f"with a value in {listed(rule.columns)}. Those values stay; check {_OPTION}."
            )
    return [replace(rule, nonresponse=_nonresponse(table, rule)) for rule in rules]


def _split(text: str, index: NameIndex) -> tuple[str, str, str]:
    """Names and values may hold : and = too, so the columns decide where to cut."""
    colons, equals = ([m.start() for m in re.finditer(mark, text)] for mark in ":=")
    cuts = [(text[:i], text[i + 1 : j], text[j + 1 :]) for i in colons for j in equals if i < j]
    if not cuts:
        raise ValueError(
            f"{_OPTION} takes COLUMN:OTHER=VALUE, as in cigarettes:smoker=no, not {quoted(text)}."
        )
    possible = (cut for cut in cuts if index.matches(cut[0]) and index.get(cut[1]) is not None)
    return next(possible, cuts[0])


def _as_in(cells: Cells, value: str) -> str | None:
    """The value as a column spells it, if the column has it."""
    if cells.dtype != object:
        number = with_either_mark(value.strip(), ".")
        return cell_text(number) if number is not None and (cells == number).any() else None
    labels = set(cells) - {""}
    alike = [label for label in labels if label.casefold() == value.strip().casefold()]
    return value if value in labels else alike[0] if len(alike) == 1 else None


def holds(cells: Cells, value: str) -> Bools:
    """Which cells of a column of numbers or of text are the value."""
    if cells.dtype == object:
        return np.asarray(cells == value)
    return np.asarray(cells == with_either_mark(value, "."))


def answered(table: Table, rule: SkipRule) -> Bools:
    """Which rows have any of a rule's columns."""
    return np.asarray(np.any([are_known(table.column(name)) for name in rule.columns], axis=0))


def _nonresponse(table: Table, rule: SkipRule) -> float:
    """Estimate `SkipRule.nonresponse`."""
    cells, has = table.column(rule.other), answered(table, rule)
    is_known = are_known(cells)
    applies = is_known & ~holds(cells, rule.value)
    usual = (np.sum(applies & ~has) + 0.5) / (applies.sum() + 1)
    # Those who leave a question out tend to leave out what follows from it, so the rate can be
    # higher in their rows. It is at least so high that the value keeps its share there.
    expected = np.sum(~is_known) * applies.sum() / is_known.sum()
    return float(max(usual, 1 - np.sum(has & ~is_known) / expected if expected else 0))


def with_categories(table: Table, rules: Sequence[SkipRule]) -> Table:
    """Make a category of each modelled OTHER, since a fill of 0.3 is neither 0 nor 1."""
    others = [r.other for r in rules if r.other in table.numeric and r.other not in table.labels]
    for name in others:
        cells, typed = table.column(name), table.kinds.get(name)
        if (count := np.unique(cells[~np.isnan(cells)]).size) > MOST_VALUES:
            raise ValueError(
                f"{_OPTION} models {quoted(name)} as a category, and it has {count:,} different "
                f"numbers. Name a column with at most {MOST_VALUES}, or keep this one out of the "
                f"model with --drop {shlex.quote(name)}."
            )
        if typed and typed.is_named and typed.kind not in ("auto", "category"):
            raise ValueError(
                f"{_OPTION} models {quoted(name)} as a category. Leave its --kind out."
            )
    kinds = table.kinds | dict.fromkeys(others, TypedKind("category", True))
    # A limit that is given for all the numbers is not meant for their codes.
    below, above = (
        {name: limit for name, limit in side.items() if name not in others}
        for side in (table.limits.below, table.limits.above)
    )
    return replace(table, kinds=kinds, limits=TypedLimits(below, above))


def saved_rules(rules: Sequence[SkipRule], table: Table, allow_absent: bool) -> list[SkipRule]:
    """A model's rules, with the names and the spelling of a table that was read for it."""
    names = [*table.numeric, *table.carried]
    index, matched = NameIndex(names), []
    for rule in rules:
        columns = [names[j] for j in map(index.get, rule.columns) if j is not None]
        if (position := index.get(rule.other)) is None and not allow_absent:
            raise ValueError(
                f"{table.source} lacks {quoted(rule.other)}, which says where "
                f"{listed(rule.columns)} cannot exist. Add it, or give --allow-absent to impute "
                "those cells in every row."
            )
        if position is not None and columns:
            value = _as_in(table.column(names[position]), rule.value) or rule.value
            matched.append(replace(rule, columns=columns, other=names[position], value=value))
    return matched
