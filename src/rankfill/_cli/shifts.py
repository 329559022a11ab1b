"""The scenarios of a sensitivity analysis, from `--shift COLUMN=NUMBER`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from rankfill._files.column_options import typed_number
from rankfill._files.names import NameIndex, quoted

# Each is an analysis of all the draws, and a column of the report's table.
_MOST_SCENARIOS = 50


def scenarios(typed: Sequence[str], names: Sequence[str]) -> list[dict[str, float]]:
    """One shift or, if a column is repeated, no shift and then every combination."""
    index = NameIndex(names)
    amounts: dict[str, list[float]] = defaultdict(list)
    for text in typed:
        name, _, rest = text.rpartition("=")
        if not name or (amount := typed_number(rest.strip())) is None:
            raise ValueError(
                f"--shift takes COLUMN=NUMBER, as in age=-0.5 or pay=1000, not {quoted(text)}."
            )
        amounts[names[index.find(name, "--shift")]].append(amount)
    values = [sorted(set(each)) for each in amounts.values()]
    if (count := math.prod(map(len, values))) > _MOST_SCENARIOS:
        raise ValueError(
            f"These values of --shift combine into {count:,} scenarios, and the limit is "
            f"{_MOST_SCENARIOS}. Give fewer."
        )
    shifts = [dict(zip(amounts, each, strict=True)) for each in product(*values)]
    return shifts if count == 1 else [{}, *(shift for shift in shifts if any(shift.values()))]
