"""The kinds and the limits that the options give to a table's columns."""

from typing import Any

from rankfill._files.table import Table
from rankfill._table import observe
from rankfill._table.kinds.levels import summary_and_whole_values


def kinds_of(table: Table) -> Any:
    """The value of an estimator's `kinds`."""
    kinds = {name: table.kinds[name].kind for name in table.numeric if name in table.kinds}
    if table.ordinals and table.values.size:
        cells = observe(table.values)
        summary, whole = cells.sum(summary_and_whole_values)
        few = whole.are_few(summary.count)
        numbers = (name for name, is_few in zip(table.numeric, few, strict=True) if is_few)
        others = {*table.labels, *table.limited}
        kinds = {name: "ordinal" for name in numbers if name not in others} | kinds
    return _keyed(table, kinds) or "auto"


def limits_of(table: Table) -> dict[str, Any]:
    """The values of an estimator's `censored_below` and `censored_above`."""
    limits = {"censored_below": table.limits.below, "censored_above": table.limits.above}
    return {option: _keyed(table, by_name) or None for option, by_name in limits.items()}


def _keyed(table: Table, by_name: dict[str, Any]) -> dict[Any, Any]:
    """A long table's columns are known by their positions."""
    pairs = [(j, name) for j, name in enumerate(table.numeric) if name in by_name]
    return {j if table.long else name: by_name[name] for j, name in pairs}
