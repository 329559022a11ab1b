"""The kinds that the options give to a table's columns."""

from typing import Any

from rankfill._io.table import Table
from rankfill._kinds.levels import whole_values
from rankfill._observed import observe
from rankfill._observed.columns import summarize_block


def kinds_of(table: Table) -> Any:
    """The value of an estimator's `kinds`."""
    kinds = {name: table.kinds[name].kind for name in table.numeric if name in table.kinds}
    if table.ordinals and table.values.size:
        cells = observe(table.values)
        few = whole_values(cells).are_few(cells.sum(summarize_block).count)
        numbers = (name for name, is_few in zip(table.numeric, few, strict=True) if is_few)
        kinds = {name: "ordinal" for name in numbers if name not in table.labels} | kinds
    if table.long:
        return {j: kinds[name] for j, name in enumerate(table.numeric) if name in kinds} or "auto"
    return kinds or "auto"
